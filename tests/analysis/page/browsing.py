"""Driving the report as a reader does."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest

from benchmarks import browsers

LAPTOP = {"width": 1366, "height": 768}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = browsers.launch_chromium(playwright)
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, link="", dark=False):
    page = browser.new_page(viewport=LAPTOP, color_scheme="dark" if dark else "light")
    page.set_default_timeout(120_000)
    page.complaints = []
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    own = (path.as_uri(), "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or page.complaints.append(request.url))
    page.goto(path.as_uri() + link)
    yield page
    page.close()
    assert page.complaints == []


def settle(page):
    page.wait_for_selector("body[aria-busy=false]")


def choose(page, **labels):
    for select, label in labels.items():
        settle(page)
        if texts(page, f"#{select} option:checked") != [label]:
            page.select_option(f"#{select}", label=label)
    settle(page)


def follow(page, section="", **choices):
    """Goes to a link within the page."""
    settle(page)
    page.evaluate(
        """link => new Promise((arrive) => {
            addEventListener("hashchange", arrive, { once: true });
            location.hash === link ? arrive() : (location.hash = link);
        }).then(() => {})""",
        f"#{section}?{urlencode(choices)}",
    )
    settle(page)


def rows(page, part):
    return page.eval_on_selector_all(
        f"#{part} tbody tr", "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    )


def traces(page, part):
    return page.eval_on_selector(f"#{part} .js-plotly-plot", "plot => plot.data")


def point_at(page, part, x, y):
    """Moves the mouse to a figure's point. A category is given by its position."""
    page.locator(f"#{part} .js-plotly-plot").evaluate("plot => plot.scrollIntoView({block: 'center'})")
    left, top = page.eval_on_selector(
        f"#{part} .js-plotly-plot",
        """(plot, [x, y]) => {
            const { xaxis, yaxis } = plot._fullLayout, box = plot.getBoundingClientRect();
            return [box.left + xaxis._offset + xaxis.l2p(x), box.top + yaxis._offset + yaxis.l2p(y)];
        }""",
        [x, y],
    )
    page.mouse.move(left, top)
    page.wait_for_selector(f"#{part} .hovertext", state="attached")
    return left, top


def saved(page, part):
    """The file's name and its bytes."""
    with page.expect_download() as download:
        page.click(f"#{part} button.save")
    return download.value.suggested_filename, download.value.path().read_bytes()


def texts(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(one => one.textContent)")
