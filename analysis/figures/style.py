"""What all figures share. A figure is a dictionary in Plotly's format: quick to build by the hundred."""

import colorsys
import html
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, cycle
from typing import Any

Figure = dict[str, Any]
Trace = dict[str, Any]

INK, MUTED, FAINT, GRID = "#1c2530", "#5b6775", "#a9b3be", "#edf0f3"
FIXED_COLOUR = "#6b7a8c"
UNSCORED_COLOUR = "#d1495b"
DASHES = ("solid", "dot", "longdash", "dashdot", "dash", "longdashdot")
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
_OWN_LOOKS = {
    "devset": ("#0072b2", "circle"),
    "devlang": ("#d55e00", "diamond"),
    "oracle": ("#000000", "star"),
}
_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933")
_SYMBOLS = ("square", "triangle-up", "triangle-down", "pentagon", "hexagram", "cross", "bowtie", "hourglass")
_LONGEST_LABEL = 27
# Between the colours of one symbol, in RGB.
_FAR_APART = 110
# Plotly keeps categories and groups in JavaScript objects, which have these members from the start.
_INHERITED = re.compile(
    r"__\w+__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
)


@dataclass(frozen=True)
class Look:
    """How a policy appears, wherever it does."""

    name: str
    colour: str
    symbol: str


def looks(upper_bounds: Mapping[str, bool]) -> dict[str, Look]:
    """For each policy, given whether it is an upper bound."""
    # The first of a family, such as vote:10 to vote:200, lends it its look, so those choose first.
    seen, turns = Counter[str](), {}
    for policy in upper_bounds:
        if policy not in _OWN_LOOKS:
            family = re.sub(r"[\d.]+", "", policy, count=1)
            turns[policy] = seen[family]
            seen[family] += 1
    given = _OWN_LOOKS | dict(zip(sorted(turns, key=turns.__getitem__), _marks(), strict=False))
    return {
        policy: Look(policy + " (upper bound)" * bound, *given[policy])
        for policy, bound in upper_bounds.items()
    }


def _marks() -> Iterator[tuple[str, str]]:
    """Colours and symbols. A symbol that comes round again gets a colour far from its last two."""
    colours, worn = _colours(), {symbol: list[bytes]() for symbol in _SYMBOLS}
    for symbol in cycle(_SYMBOLS):
        for colour in colours:
            if all(math.dist(_channels(colour), other) > _FAR_APART for other in worn[symbol][-2:]):
                worn[symbol].append(_channels(colour))
                yield colour, symbol
                break


def _channels(colour: str) -> bytes:
    return bytes.fromhex(colour[1:])


def paler(colour: str) -> str:
    return "#" + bytes((channel + 255) // 2 for channel in _channels(colour)).hex()


def _colours() -> Iterator[str]:
    """No two alike. After the palette, each hue lies a golden angle from the last."""
    yield from _COLOURS
    for at in count():
        channels = colorsys.hls_to_rgb((0.97 + at * 0.381966) % 1, (0.55, 0.3, 0.42)[at % 3], 0.62)
        yield "#" + bytes(round(255 * channel) for channel in channels).hex()


def nested(places: Sequence[Any], smallest: float) -> list[float]:
    """Sizes for markers. Those of one place nest, the first outermost, so that none hides another."""
    return [
        smallest + places[at + 1 :].count(place) * min(7, 28 / places.count(place))
        for at, place in enumerate(places)
    ]


def not_drawn(look: Look, why: str, scored: bool = False) -> Trace:
    """An entry of the legend for a policy that has no place in the figure. A cross means no score."""
    marker = {"color": look.colour, "symbol": look.symbol if scored else "x"}
    name = text(f"{look.name} ({why})")
    return {"mode": "markers", "name": name, "x": [None], "y": [None], "marker": marker}


def text(value: str) -> str:
    """A name as Plotly must be given it. It would read tags, $mathematics$ and %{templates}."""
    if _INHERITED.fullmatch(value):
        return f"&#{ord(value[0])};{value[1:]}"
    return html.escape(value, quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def short(value: str) -> str:
    """As `text`, where there is little room. Long names tend to differ at their ends."""
    half = _LONGEST_LABEL // 2
    return text(value if len(value) <= _LONGEST_LABEL else f"{value[:half]}…{value[-half:]}")


def hover(heading: str, *lines: str) -> str:
    return "<br>".join([f"<b>{text(heading)}</b>", *(text(line) for line in lines if line)])


def axis(title: str | None = None, **options: Any) -> dict[str, Any]:
    shared = {"gridcolor": GRID, "zeroline": False, "automargin": True, "tickfont": {"color": MUTED}}
    titled = {"title": {"text": title, "font": {"size": 12, "color": MUTED}, "standoff": 8}} if title else {}
    return shared | titled | options


def difference_axis(title: str, **options: Any) -> dict[str, Any]:
    return axis(title, zeroline=True, zerolinecolor=FAINT, zerolinewidth=1, **options)


def language_axis(languages: Sequence[str], **options: Any) -> dict[str, Any]:
    return axis(
        type="category",
        categoryorder="array",
        categoryarray=[text(name) for name in languages],
        labelalias={text(name): short(name) for name in languages if len(name) > _LONGEST_LABEL},
        showgrid=False,
        tickfont={"color": MUTED, "size": 12 if len(languages) <= 40 else 9},
        **options,
    )


def languages_across(languages: Sequence[str]) -> dict[str, Any]:
    # Trying out angles for many labels is slow, and the slider redraws them at every move.
    angles = {"autotickangles": [0, -45, -90]} if len(languages) <= 40 else {"tickangle": -90}
    return language_axis(languages, range=[-0.7, len(languages) - 0.3], **angles)


def figure(traces: Sequence[Trace], height: int, **layout: Any) -> Figure:
    shared = {
        "height": height,
        "template": {"layout": {}},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": "#ffffff",
        "plot_bgcolor": "#ffffff",
        "margin": {"l": 56, "r": 12, "t": 12, "b": 40},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "#ffffff", "bordercolor": FAINT, "align": "left", "font": {"color": INK}},
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.01,
            "yanchor": "bottom",
            "traceorder": "normal",
            "bgcolor": "rgba(0,0,0,0)",
            "itemsizing": "constant",
        },
    }
    if any(layout.get(name, {}).get("type") == "category" for name in ("xaxis", "yaxis")):
        # From 20 pixels away, a marker would take the pointer from the language that it is on.
        shared["hoverdistance"] = 1
    return {"data": list(map(_completed, traces)), "layout": shared | layout}


def _completed(trace: Trace) -> Trace:
    """A trace is a scatter unless it says otherwise, and its `hovertext` is all that the pointer shows."""
    is_plain = "hovertext" in trace and "hovertemplate" not in trace
    return {"type": "scatter"} | ({"hoverinfo": "text"} if is_plain else {}) | trace
