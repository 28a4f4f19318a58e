import re

import pytest

from .docs import FENCED, PAGES, PROJECT, headings


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.is_file():
        return target.exists()
    # Of two equal headings, a link reaches only the first, which may not be the one meant.
    return [found for found, _, _ in headings(target.read_text(encoding="utf-8"))].count(anchor) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_every_relative_link_resolves(page):
    prose = re.sub(rf"{FENCED}|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]
    assert [link for link in links if not resolves(link, page)] == []
