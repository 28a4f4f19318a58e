"""Drawing Plotly's traces on Matplotlib's axes, so that they differ in grey as they do in colour."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .. import style
from ..style import Trace
from .lettering import SMALL, plain

Look = dict[str, Any]  # Matplotlib's keywords

# Points for each of the page's pixels.
_SCALE = 0.55
_DASHES: dict[str, Any] = {
    "solid": "solid",
    "dot": (0, (1, 1.3)),
    "dash": (0, (4, 2)),
    "longdash": (0, (7, 2)),
    "dashdot": (0, (4, 1.5, 1, 1.5)),
    "longdashdot": (0, (7, 1.5, 1, 1.5, 1, 1.5)),
}
# Each with the size that makes it look as large as the circle.
_SYMBOLS: dict[str, tuple[Any, float]] = {
    "circle": ("o", 1), "diamond": ("D", 0.85), "square": ("s", 0.9), "triangle-up": ("^", 1.1),
    "triangle-down": ("v", 1.1), "pentagon": ("p", 1.1), "hexagram": ((6, 1, 0), 1.25), "cross": ("P", 1.1),
    "bowtie": ("<", 1.1), "hourglass": (">", 1.1), "star": ("*", 1.45), "x": ("X", 1), "x-thin": ("x", 1),
    "line-ns": ("|", 1),
}  # fmt: skip
_HATCHES = ("", "//////", "......")
# Greys closer than this, from 0 for black to 1 for white, are not told apart in print.
_ALIKE = 0.3


@dataclass
class Pen:
    """Gives a colour another dash, symbol or hatching where its own is taken by one that prints alike."""

    taken: dict[Any, list[str]] = field(default_factory=dict)

    def choose(self, kind: str, colour: str, wanted: str, others: Sequence[str]) -> str:
        for choice in (wanted, *others):
            users = self.taken.setdefault((kind, choice), [])
            if colour in users or all(abs(_grey(colour) - _grey(user)) > _ALIKE for user in users):
                users.append(colour)
                return choice
        return wanted


def draw(trace: Trace, axes: Axes, x: np.ndarray, y: np.ndarray, pen: Pen, **where: Any) -> Artist | None:
    """Returns what stands for the trace in a legend."""
    if trace["type"] == "heatmap":
        return _heat_map(trace, axes, x, y)
    if trace["type"] == "bar":
        colour = trace["marker"]["color"]
        hatch = pen.choose("bar", colour, "", _HATCHES)
        # Hatched bars are paler too, since some viewers draw a hatching very thin.
        fill = (colour, 0.35 if hatch else 1)
        look: Look = {"facecolor": fill, "edgecolor": colour, "hatch": hatch, "linewidth": 0.4 * bool(hatch)}
        known = np.isfinite(y)
        axes.bar(x[known], y[known], 0.75, zorder=2, **look)
        return Patch(**look)
    if trace["type"] != "scatter":
        raise NotImplementedError(f"A static figure has no {trace['type']} traces.")
    if trace.get("fill") == "toself":
        *channels, alpha = map(float, trace["fillcolor"].removeprefix("rgba(").rstrip(")").split(","))
        look = {"color": (*(channel / 255 for channel in channels), alpha), "linewidth": 0}
        axes.fill(x, y, zorder=1.8, **look)
        return Patch(**look)
    line: Look = _line(trace, pen) if "lines" in trace["mode"] else {"linestyle": "none"}
    if trace.get("fill") == "tozeroy":
        axes.fill_between(x, y, step="pre", color=trace["fillcolor"], linewidth=0)
    if "error_y" in trace:
        spread = np.array(trace["error_y"]["array"], dtype=float)
        axes.errorbar(x, y, spread, fmt="none", ecolor=line["color"], elinewidth=0.7, capsize=2, capthick=0.7)
    if "lines" in trace["mode"]:
        axes.plot(x, y, **line, **where)
    if "markers" not in trace["mode"]:
        return Line2D([], [], **line)
    symbols = np.broadcast_to(trace["marker"].get("symbol", "circle"), len(x))
    looks = {symbol: _marker(trace, symbol, pen) for symbol in sorted(set(symbols))}
    for symbol, look in looks.items():
        shown = symbols == symbol
        clip = trace.get("cliponaxis", True)
        axes.plot(x[shown], y[shown], linestyle="none", zorder=3, clip_on=clip, **look, **where)
    look = next(iter(looks.values()))
    look["markersize"] = min(look["markersize"], 6)
    return Line2D([], [], **line, **look)


def _line(trace: Trace, pen: Pen) -> Look:
    line = trace["line"]
    dash = line.get("dash", "solid")
    # Markers tell a line apart by themselves, and a lane has its name beside it.
    if trace["mode"] == "lines" and dash != "solid":
        dash = pen.choose("line", line["color"], dash, style.DASHES[1:])
    return {
        "color": line["color"],
        "linewidth": line.get("width", 2) * _SCALE,
        "linestyle": _DASHES[dash],
        "drawstyle": "steps-pre" if line.get("shape") == "vh" else "default",
    }


def _marker(trace: Trace, symbol: str, pen: Pen) -> Look:
    marker, shape = trace["marker"], symbol.removesuffix("-open")
    colour, outline = marker.get("color") or trace["line"]["color"], marker.get("line", {})
    if "symbol" not in marker or (shape == "circle" and "opacity" in marker):
        shape = pen.choose("marker", colour, shape, list(_SYMBOLS))
    sign, size = _SYMBOLS[shape]
    is_open = symbol.endswith("-open")
    return {
        "marker": sign,
        "markersize": marker.get("size", 8) * size * _SCALE,
        "markerfacecolor": "none" if is_open else colour,
        "markeredgecolor": colour if is_open else outline.get("color", colour),
        "markeredgewidth": 0.8 if is_open else outline.get("width", 0) * 0.35,
        "alpha": marker.get("opacity"),
    }


def _heat_map(trace: Trace, axes: Axes, x: np.ndarray, y: np.ndarray) -> Artist | None:
    colours = LinearSegmentedColormap.from_list("", [tuple(stop) for stop in trace["colorscale"]])
    cells, edges = np.array(trace["z"], dtype=float), (_edges(x), _edges(y))
    # As a picture, since a PDF viewer would show a seam around each cell.
    mesh = axes.pcolormesh(
        *edges, cells, cmap=colours, vmin=trace["zmin"], vmax=trace["zmax"], rasterized=True
    )
    if bar := trace.get("colorbar"):
        scale = axes.figure.colorbar(mesh, ax=axes, location="bottom", aspect=30, pad=0.02, fraction=0.05)
        scale.set_ticks(bar["tickvals"], labels=bar["ticktext"])
        scale.set_label(plain(bar["title"]["text"]).replace("\n", " "), size=SMALL)
        scale.outline.set_visible(False)
        return None
    # A second layer would print as one more grey of the first.
    hatched: Look = {"hatch": "xxxxxx", "hatchcolor": "black", "linewidth": 0}
    for row, known in enumerate(np.isfinite(cells)):
        ends = edges[0][np.flatnonzero(np.diff(known, prepend=False, append=False))].reshape(-1, 2)
        if len(ends):
            spans = [(first, last - first) for first, last in ends]
            axes.broken_barh(spans, (y[row] - 0.5, 1), facecolor="none", **hatched)
    return Patch(facecolor=colours(1.0), **hatched)


def _edges(middles: np.ndarray) -> np.ndarray:
    if len(middles) == 1:
        return np.array([middles[0] - 0.5, middles[0] + 0.5])
    inner = (middles[1:] + middles[:-1]) / 2
    return np.r_[2 * middles[0] - inner[0], inner, 2 * middles[-1] - inner[-1]]


def _grey(colour: str) -> float:
    return float(np.dot(to_rgb(colour), (0.299, 0.587, 0.114)))
