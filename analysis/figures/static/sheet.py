"""Laying a figure out at its printed size: panels, axes and legend. A paper's caption replaces the title."""

import io
import json
import math
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure as Sheet
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from .. import style
from ..style import Figure, Trace
from . import lettering, marks
from .lettering import SIZE, SMALL, SMALLEST, plain

Options = dict[str, Any]

_DPI = 400
# In points. The tallest leaves room on a page for a caption.
_PER_PIXEL, _TALLEST = 0.4, 620
# What an axis's numbers and title take from the panel beside them.
_MARGIN = 40
_SETTINGS = {
    "font.size": SIZE, "xtick.labelsize": SMALL, "ytick.labelsize": SMALL, "axes.titlesize": SIZE,
    "axes.titlepad": 3, "axes.labelpad": 2.5, "axes.linewidth": 0.5, "axes.axisbelow": True,
    "axes.spines.top": False, "axes.spines.right": False, "grid.color": "#e2e5e9", "grid.linewidth": 0.4,
    "xtick.major.size": 2, "ytick.major.size": 2, "xtick.major.width": 0.5, "ytick.major.width": 0.5,
    "xtick.major.pad": 2, "ytick.major.pad": 2, "hatch.linewidth": 0.5, "axes.formatter.useoffset": False,
    "figure.constrained_layout.w_pad": 0.02, "figure.constrained_layout.h_pad": 0.02,
    "text.parse_math": False,
    # Text stays text, and the same figure gives the same bytes.
    "svg.fonttype": "none", "svg.hashsalt": "replay",
}  # fmt: skip
_UNDATED: dict[str, Options] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def render(figure: Figure, kind: str, inches: float) -> tuple[bytes, list[str]]:
    """The file, and warnings."""
    fonts, file = lettering.fonts_for(plain(json.dumps(_texts(figure), ensure_ascii=False))), io.BytesIO()
    settings: Options = _SETTINGS | {
        "font.family": fonts.families + ["sans-serif"] * (kind == "svg"),
        # Matplotlib would declare any font to be TrueType, which some viewers refuse.
        "pdf.fonttype": 42 if fonts.all_truetype else 3,
    }
    # "default" sets a user's own matplotlibrc aside.
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing = Drawing(figure, inches * 72)
        title = {"Title": plain(figure["layout"]["title"]["text"])}
        drawing.sheet.savefig(file, format=kind, dpi=_DPI, metadata=_UNDATED[kind] | title)
    if kind == "pdf" and not fonts.all_truetype:
        drawing.warnings.append(
            "Some letters are in no installed TrueType font, so the PDF has Type 3 fonts, which some "
            "publishers refuse. Install a .ttf font for the script."
        )
    if fonts.missing and kind != "svg":
        drawing.warnings.append(
            f"No installed font has {' '.join(sorted(fonts.missing)[:12])}, so boxes stand in. "
            "Install a font for the script, such as Noto Sans, or write .svg, whose viewer chooses the font."
        )
    return file.getvalue(), drawing.warnings


def _texts(figure: Figure) -> list[Any]:
    layout = {key: part for key, part in figure["layout"].items() if key not in ("title", "sliders")}
    return [layout, *(trace.get("name") for trace in figure["data"])]


class Drawing:
    """Lengths are in points."""

    def __init__(self, figure: Figure, width: float) -> None:
        self.layout, self.width = figure["layout"], width
        self.warnings: list[str] = []
        self.sheet = Sheet(layout="constrained")
        traces = [trace for trace in figure["data"] if trace.get("visible", True) is True]
        self.panels = self._panels()
        self.height = self._height()
        entries = self._draw(traces)
        for (x, y), axes in self.panels.items():
            self._dress(axes, x, y)
        self._headings()
        above = 0.0
        if entries and self.layout["showlegend"]:
            hidden = len(figure["data"]) - len(traces)
            above = self._legend(entries, f"{hidden} more policies are not marked" if hidden else None)
        self.sheet.set_size_inches(width / 72, (self.height + above) / 72)

    def _axis(self, name: str) -> Options:
        return self.layout[f"{name[0]}axis{name[1:]}"]

    def _domain(self, name: str) -> tuple[float, float]:
        return tuple(self._axis(name).get("domain", (0, 1)))

    def _share(self, name: str) -> float:
        low, high = self._domain(name)
        return high - low

    def _panels(self) -> dict[tuple[str, str], Axes]:
        """One for each y axis that overlays no other, by the names of its axes."""
        names = ["y" + key.removeprefix("yaxis") for key in self.layout if key.startswith("yaxis")]
        pairs = [(self._axis(y).get("anchor", "x"), y) for y in names if "overlaying" not in self._axis(y)]
        columns = sorted({self._domain(x) for x, _ in pairs})
        rows = sorted({self._domain(y) for _, y in pairs}, reverse=True)
        grid = self.sheet.add_gridspec(
            len(rows), len(columns), height_ratios=[high - low for low, high in rows]
        )
        panels: dict[tuple[str, str], Axes] = {}
        for x, y in pairs:
            shared = next((axes for (other, _), axes in panels.items() if other == x), None)
            place = grid[rows.index(self._domain(y)), columns.index(self._domain(x))]
            panels[x, y] = self.sheet.add_subplot(place, sharex=shared)
        return panels

    def _height(self) -> float:
        """Without the legend. It follows the page's, less the title and the slider."""
        pixels = self.layout["height"] - 64 - 160 * ("sliders" in self.layout)
        height = pixels * _PER_PIXEL * min(1.25, max(1, self.width / 300))
        for _, y in self.panels:
            axis = self._axis(y)
            rows = len(axis.get("categoryarray") or axis.get("ticktext") or ())
            height = max(height, rows * (SMALL + 1.5) / self._share(y) + _MARGIN * (1 + _is_named(axis)))
        if _is_named(self._axis("x")) and (size := self._upright_size(self._axis("x"))):
            height += max(lettering.width(name, size) for name in _names(self._axis("x")))
        return min(height, _TALLEST)

    def _upright_size(self, axis: Options) -> float | None:
        """The type size for names that must stand upright. None if they fit lying, or not at all."""
        names = _names(axis)
        room = (self.width - _MARGIN) / len(names)
        if room < SMALLEST or max(lettering.width(name, SMALL) for name in names) + 3 < room:
            return None
        return min(SMALL, room)

    def _draw(self, traces: list[Trace]) -> dict[str, tuple[Artist, ...]]:
        """Returns the legend's entries. One stands for all the traces of its group."""
        pen, groups, names = marks.Pen(), dict[Any, list[Artist]](), {}
        for at, trace in enumerate(traces):
            x, y = trace.get("xaxis", "x"), trace.get("yaxis", "y")
            under = self._axis(y).get("overlaying")
            axes = self.panels[x, under or y]
            # An overlay runs from 0 to 1, whatever the scores.
            where = {"transform": axes.get_xaxis_transform()} if under else {}
            places = (_places(trace[name[0]], self._axis(name)) for name in (x, y))
            handle = marks.draw(trace, axes, next(places), next(places), pen, **where)
            group = trace.get("legendgroup", at)
            # The page keeps such a trace for the slider's other stops.
            is_idle = any(at is not None for at in trace["x"]) and all(at is None for at in trace["y"])
            if handle is not None and not is_idle:
                groups.setdefault(group, []).insert(0, handle)
                if trace.get("showlegend", True) and "name" in trace:
                    names[group] = plain(trace["name"])
        return {name: tuple(groups[group][-2:]) for group, name in names.items()}

    def _dress(self, axes: Axes, x: str, y: str) -> None:
        across, up = self._axis(x), self._axis(y)
        wide = self.width * self._share(x) - _MARGIN
        tall = (self.height - _MARGIN * (0.6 + _is_named(up))) * self._share(y)
        if across.get("type") == "log":
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
        for options, limit, zero in (
            (across, axes.set_xlim, axes.axvline),
            (up, axes.set_ylim, axes.axhline),
        ):
            if options.get("zeroline") or options.get("rangemode") == "tozero":
                zero(0, color=style.MUTED, linewidth=0.5 * bool(options.get("zeroline")), zorder=1.9)
            if options.get("range") and len(set(options["range"])) > 1:
                limit(options["range"])
        self._ticks(axes.xaxis, across, wide, 34)
        self._ticks(axes.yaxis, up, tall, 15)
        if "title" in up:
            axes.set_ylabel(lettering.wrapped(plain(up["title"]["text"]), SIZE, max(tall + 15, 60)))
        if across.get("anchor", "y") != y:
            axes.tick_params(labelbottom=False)
        elif "title" in across:
            room = wide - max((lettering.width(name, SMALL) for name in _names(up)), default=0)
            axes.set_xlabel(lettering.wrapped(plain(across["title"]["text"]), SIZE, max(room, 60)))

    def _ticks(self, axis: Axis, options: Options, length: float, between: float) -> None:
        axis.grid(options.get("showgrid", True))
        names = _names(options)
        if not _is_named(options):
            if "tickvals" in options and isinstance(axis, XAxis):
                names = names or [_number(at) for at in options["tickvals"]]
                axis.set_ticks(options["tickvals"])
                axis.set_ticklabels(_apart(axis, names, length))
            elif "tickvals" in options:
                axis.set_ticks(options["tickvals"], names or None)
            else:
                low, high = sorted(axis.get_view_interval())
                bins = max(2, min(8, int(length / between)))
                axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=high - low > 3))
            if not names:
                axis.set_major_formatter(FuncFormatter(lambda at, _: _number(at)))
            return
        axis.set_tick_params(length=0)
        if length / len(names) < SMALLEST:
            axis.set_ticks([])
            axis.set_label_text(f"{len(names):,} languages")
            self.warnings.append(
                f"There is no room for the names of {len(names):,} languages, so they are left out. "
                "Choose fewer with --language, or try a larger --width."
            )
        elif isinstance(axis, XAxis) and (size := self._upright_size(options)):
            axis.set_ticks(range(len(names)), names, rotation=90, size=size)
        else:
            axis.set_ticks(range(len(names)), names, size=min(SMALL, length / len(names)))

    def _headings(self) -> None:
        for note in self.layout.get("annotations", ()):
            x, y = (note[ref].removesuffix(" domain") for ref in ("xref", "yref"))
            room = self.width * self._share(x) - _MARGIN / 2
            self.panels[x, y].set_title(
                lettering.wrapped(plain(note["text"]), SMALL, room), loc="left", size=SMALL
            )
        for slider in self.layout.get("sliders", ()):
            stop = f"at {slider['currentvalue']['prefix']}{int(slider['steps'][slider['active']]['label']):,}"
            self.panels["x", "y"].set_title(stop, loc="left", size=SMALL)

    def _legend(self, entries: dict[str, tuple[Artist, ...]], title: str | None) -> float:
        """Above the panels, in as many columns as fit. Returns its height."""
        handle, gap = 2.6 * SMALL, SMALL
        labels = [lettering.wrapped(name, SMALL, self.width - handle - gap) for name in entries]
        widths = np.array([lettering.width(label, SMALL) + handle + gap for label in labels])
        columns = max(
            count
            for count in range(1, len(labels) + 1)
            if count == 1 or sum(map(max, np.array_split(widths, count))) <= self.width
        )
        handles: list[Any] = list(entries.values())  # Matplotlib's annotations leave out tuples.
        legend = self.sheet.legend(
            handles, labels, ncols=math.ceil(len(labels) / math.ceil(len(labels) / columns)),
            loc="outside upper left", title=title, alignment="left", frameon=False, fontsize=SMALL,
            title_fontsize=SMALL, handlelength=2.2, handletextpad=0.4, columnspacing=1, labelspacing=0.25,
            borderpad=0.1, borderaxespad=0.2,
        )  # fmt: skip
        return legend.get_window_extent().height * 72 / self.sheet.dpi + 3


def _number(value: float) -> str:
    return f"{round(value, 12) + 0:,.10g}".replace("-", "−")


def _apart(axis: Axis, labels: list[str], length: float) -> list[str]:
    """A label that would touch the one on its right is left empty."""
    scale = axis.get_transform()
    low, high = scale.transform(axis.get_view_interval())
    places = (scale.transform(axis.get_majorticklocs()) - low) / (high - low) * length
    kept, free_until = [], math.inf
    for place, label in zip(places[::-1], labels[::-1], strict=True):
        half = lettering.width(label, SMALL) / 2 + 1.5
        fits = place + half <= free_until
        kept.append(label if fits else "")
        free_until = place - half if fits else free_until
    return kept[::-1]


def _is_named(axis: Options) -> bool:
    return axis.get("type") == "category"


def _names(axis: Options) -> list[str]:
    aliases = axis.get("labelalias", {})
    return [
        plain(aliases.get(name, name)) for name in axis.get("categoryarray") or axis.get("ticktext") or ()
    ]


def _places(values: list[Any], axis: Options) -> np.ndarray:
    if _is_named(axis):
        positions = {name: at for at, name in enumerate(axis["categoryarray"])}
        values = [positions.get(name) for name in values]
    return np.array(values, dtype=float)
