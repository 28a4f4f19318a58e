import re
from pathlib import Path

PROJECT = Path(__file__).parents[1]
PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md"), *PROJECT.glob("studies/**/*.md")])
FENCED = r"(?s:^```.*?^```$)"


def headings(text):
    """Each heading's anchor as GitHub spells it, its level, and where it begins."""
    return [
        (re.sub(r"[^\w\- ]", "", found[2].lower()).replace(" ", "-"), len(found[1]), found.start())
        for found in re.finditer(rf"{FENCED}|^(#+) (.+)", text, re.MULTILINE)
        if found[1]
    ]


def text_of(page):
    """A page of docs/, or one at a full path. `page.md#anchor` gives that section alone."""
    name, _, anchor = str(page).partition(".md#")
    text = (PROJECT / "docs" / name).with_suffix(".md").read_text(encoding="utf-8")
    if not anchor:
        return text
    [(level, start)] = [(level, start) for found, level, start in headings(text) if found == anchor]
    end = next((at for _, other, at in headings(text) if at > start and other <= level), None)
    return text[start:end]


def blocks(page):
    """Each fenced block of a page: the file name above it, if any, its language and its text."""
    text = text_of(page)
    return re.findall(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def documented_function(page, name):
    [code] = [text for _, _, text in blocks(page) if text.startswith(f"def {name}(")]
    scope = {}
    exec(code, scope)
    return scope[name]
