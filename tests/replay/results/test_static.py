"""Figures as PDF, SVG and PNG files."""

import re
from xml.etree import ElementTree

import pytest
from matplotlib.collections import QuadMesh
from matplotlib.container import BarContainer
from PIL import Image

import replay
from analysis.figures import style
from analysis.figures.static import lettering
from analysis.figures.static.sheet import Drawing
from analysis.report import FIGURES, static_file

from . import rivals
from .studies import ODD_NAMES, POLICIES, views


def titled(figure):
    return figure | {"layout": figure["layout"] | {"title": {"text": "A title"}}}


def texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")}


def bars(*names):
    trace = {"type": "bar", "x": [style.text(name) for name in names], "y": [1] * len(names)}
    traces = [trace | {"marker": {"color": "#000000"}}]
    return titled(style.figure(traces, 300, xaxis=style.languages_across(names), yaxis=style.axis()))


@pytest.fixture(scope="module")
def described(written, rival_systems):
    """A figure of each kind, with awkward names and runs."""
    in_page = {
        key.partition("/")[0]: view["figure"] for key, view in views(written).items() if "figure" in view
    }
    for name in ("trials", "search-cost", "window", "ranking", "curves"):
        where = {"warehouse": rival_systems, "task": None if name == "ranking" else "ours"}
        figure = replay.figure(
            name, *rivals.POLICIES[2 * (name == "window") :][:2], language=["x", "y"], **where
        )
        in_page["panels" if name == "curves" else name] = figure.to_plotly_json()
    return in_page


@pytest.mark.parametrize("name", [*FIGURES, "ranking", "panels"])
def test_every_point_of_a_figure_is_drawn(described, name):
    figure = described[name]
    drawn = set()
    for axes in Drawing(figure, 218).panels.values():
        drawn.update(*(line.get_ydata() for line in axes.lines))
        drawn.update(*(bars.datavalues for bars in axes.containers if isinstance(bars, BarContainer)))
        drawn.update(*(mesh.get_array().compressed() for mesh in axes.findobj(QuadMesh)))
    wanted = set()
    for trace in figure["data"]:
        values = [z for row in trace["z"] for z in row] if "z" in trace else trace["y"]
        wanted |= {value for value in values if isinstance(value, int | float)}
    assert wanted and wanted <= drawn


def test_the_command_writes_a_column_of_text_and_vectors(cli, study, tmp_path):
    cli(
        "report",
        *POLICIES[:2],
        "--figure",
        "differences",
        "--task",
        "a <i>",
        "-w",
        study,
        "-o",
        tmp_path / "f.SVG",
    )
    svg = (tmp_path / "f.SVG").read_bytes()
    assert texts(svg) >= {*ODD_NAMES, "devset better", "no score: censored"}
    assert float(ElementTree.fromstring(svg).get("width").removesuffix("pt")) == pytest.approx(
        7.7 / 2.54 * 72
    )


def test_a_width_is_kept_and_fonts_are_embedded(tmp_path):
    pdf, _ = static_file(bars("a"), "pdf", 4)
    assert re.search(rb"/MediaBox \[ 0 0 288 ", pdf) and b"/FontFile2" in pdf and b"/Type3" not in pdf
    (tmp_path / "f.png").write_bytes(static_file(bars("a"), "png", 2)[0])
    assert Image.open(tmp_path / "f.png").width == 800


def test_what_cannot_be_shown_is_announced(monkeypatch):
    monkeypatch.setattr(lettering, "_add_new_fonts", lambda: None)
    monkeypatch.setattr(lettering.font_manager.fontManager, "ttflist", [
        font for font in lettering.font_manager.fontManager.ttflist if font.name == lettering.FAMILY
    ])  # fmt: skip
    [warning] = static_file(bars("中", "Русский"), "png", 2)[1]
    assert "No installed font has 中," in warning
    svg, [warning] = static_file(bars(*map(str, range(1000, 1060))), "svg", 3)
    assert "60 languages" in texts(svg) and "--width" in warning


def test_colours_that_print_alike_get_other_dashes():
    line = {"type": "scatter", "mode": "lines", "x": [0, 1], "y": [0, 1]}
    traces = [
        line | {"line": {"color": colour, "dash": "dash"}} for colour in ("#0072b2", "#d55e00", "#0072b2")
    ]
    svg, _ = static_file(titled(style.figure(traces, 300, xaxis=style.axis(), yaxis=style.axis())), "svg", 3)
    first, second, third = re.findall(rb"stroke-dasharray: ([^;]*)", svg)
    assert first == third != second
