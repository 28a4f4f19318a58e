"""Users' text in a static figure: back from Plotly's markup, and in fonts that have its letters."""

import html
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

# It comes with Matplotlib, and has Latin, Greek, Cyrillic, Armenian, Georgian, Hebrew and Arabic.
FAMILY = "DejaVu Sans"
SIZE, SMALL, SMALLEST = 8.0, 7.0, 5.0

# No SVG file can hold these.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def plain(text: str) -> str:
    """Undoes `style.text`."""
    return "\n".join(_CONTROLS.sub(" ", html.unescape(line)) for line in text.split("<br>"))


def width(text: str, size: float) -> float:
    """In points."""
    font, measure = FontProperties(size=size), TextToPath().get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in text.split("\n"))


def wrapped(text: str, size: float, room: float) -> str:
    """Broken after spaces and commas, or else anywhere, into lines of at most `room` points."""
    lines = []
    for line in text.split("\n"):
        while len(line) > 1 and (needed := width(line, size)) > room:
            end = max(1, int(len(line) * room / needed))
            end = max(line.rfind(" ", 1, end + 1), line.rfind(",", 1, end)) + 1 or end
            lines.append(line[:end].rstrip())
            line = line[end:]
        lines.append(line)
    return "\n".join(filter(None, lines))


class Fonts(NamedTuple):
    families: list[str]
    missing: set[str]  # the letters that none has
    all_truetype: bool


def fonts_for(text: str) -> Fonts:
    """Installed fonts that between them have the text's letters. TrueType goes first."""
    missing = {letter for letter in text if unicodedata.category(letter)[0] != "C"}
    missing -= _letters_of(font_manager.findfont(FontProperties(family=[FAMILY])), missing)
    if not missing:
        return Fonts([FAMILY], missing, True)
    _add_new_fonts()
    useful = [
        font
        for font in font_manager.fontManager.ttflist
        # Matplotlib's "Last Resort" font has a placeholder for every letter.
        if (font.weight, font.style) == (400, "normal") and "Last Resort" not in font.name
        if _letters_of(font.fname, missing)
    ]
    used = []
    for font in sorted(
        useful, key=lambda font: (not _is_truetype(font.fname), "Sans" not in font.name, font.name)
    ):
        if letters := _letters_of(font.fname, missing):
            used.append(font)
            missing -= letters
    return Fonts(
        [FAMILY, *(font.name for font in used)], missing, all(_is_truetype(font.fname) for font in used)
    )


def _letters_of(path: str, letters: set[str]) -> set[str]:
    if not Path(path).exists():
        return set()
    font = font_manager.get_font(path)
    return {letter for letter in letters if font.get_char_index(ord(letter))}


def _is_truetype(path: str) -> bool:
    """This table has the version 0.5 in a font of PostScript outlines."""
    table = font_manager.get_font(path).get_sfnt_table("maxp")
    return table is not None and table["version"][0] > 0


def _add_new_fonts() -> None:
    """Matplotlib lists the fonts once, and would never see one that was installed on our advice."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        try:
            font_manager.fontManager.addfont(path)
        except (OSError, RuntimeError):
            continue  # A bitmap font, or a damaged file.
