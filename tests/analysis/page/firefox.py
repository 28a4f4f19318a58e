"""The system's Firefox, over WebDriver BiDi, with the few methods of Playwright's Page that the tests use.

Playwright's own channel for it sends a command that Firefox ESR does not know.
"""

import base64
import json
import re
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from websockets.sync.client import connect

PREFERENCES = {
    # The pages are files, so no name needs resolving.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.css.prefers-color-scheme.content-override": 0,  # dark
    "browser.download.folderList": 2,  # the one in browser.download.dir
    "browser.download.alwaysOpenPanel": False,
}
KEYS = {"ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowDown": "\ue015"}
PATIENCE = 120
FIND = r"""(selector) => {
    const [, css, text] = selector.match(/^(.*?)(?::has-text\('(.*)'\))?$/);
    return [...document.querySelectorAll(css)].filter((node) => node.textContent.includes(text ?? ""));
}"""


@contextmanager
def opened(program, folder, url, viewport):
    preferences = PREFERENCES | {"browser.download.dir": str(folder)}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (folder / "user.js").write_text("\n".join(lines))
    log = folder / "log"
    command = [program, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = until(lambda: re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", log.read_text()))[0]
            with connect(
                f"{address}/session", proxy=None, max_size=None, open_timeout=PATIENCE, ping_interval=None
            ) as socket:
                page = Page(socket, folder)
                page.set_viewport_size(viewport)
                page.send("browsingContext.navigate", context=page.context, url=url, wait="complete")
                yield page
        finally:
            process.terminate()


def until(found):
    deadline = time.monotonic() + PATIENCE
    while not (result := found()):
        assert time.monotonic() < deadline, "Firefox took too long"
        time.sleep(0.1)
    return result


class Page:
    def __init__(self, socket, downloads):
        self.socket, self.downloads, self.complaints = socket, downloads, []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(PATIENCE)))["type"] == "event":
            if reply["params"]["source"].get("context") == getattr(self, "context", ""):
                self.complaints.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, function, argument=None):
        call = f"Promise.resolve(({function})({json.dumps(argument)})).then(it => JSON.stringify(it ?? null))"
        reply = self.send(
            "script.evaluate", expression=call, target={"context": self.context}, awaitPromise=True
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return json.loads(reply["result"]["value"])

    def eval_on_selector_all(self, selector, function):
        return self.evaluate(f"selector => ({function})(({FIND})(selector))", selector)

    def eval_on_selector(self, selector, function):
        return self.eval_on_selector_all(selector, f"([node]) => ({function})(node)")

    def wait_for_selector(self, selector):
        until(lambda: self.eval_on_selector_all(selector, "all => all.length"))

    def select_option(self, selector, label):
        index = f"[...node.options].findIndex(option => option.text === {json.dumps(label)})"
        self.eval_on_selector(
            selector, f"node => {{ node.selectedIndex = {index}; node.dispatchEvent(new Event('change')) }}"
        )

    def fill(self, selector, value):
        self.eval_on_selector(
            selector,
            f"node => {{ node.value = {json.dumps(value)}; node.dispatchEvent(new Event('input')) }}",
        )

    def click(self, selector):
        box = self._in_view(selector)
        move = {"x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", {"type": "pointerMove"} | move, *presses)

    def press(self, selector, key):
        self.eval_on_selector(selector, "node => node.focus()")
        self._act("key", *({"type": kind, "value": KEYS[key]} for kind in ("keyDown", "keyUp")))

    def reload(self):
        self.send("browsingContext.reload", context=self.context, wait="complete")

    def set_viewport_size(self, viewport):
        self.send("browsingContext.setViewport", context=self.context, viewport=viewport)

    def screenshot(self, clip):
        reply = self.send(
            "browsingContext.captureScreenshot", context=self.context, clip={"type": "box"} | clip
        )
        return base64.b64decode(reply["data"])

    @contextmanager
    def expect_download(self):
        def files():
            return {path for path in self.downloads.glob("*.*") if path.suffix in (".csv", ".svg")}

        download, before = SimpleNamespace(), files()
        yield download
        # An empty file holds the name until the download is whole.
        [path] = until(lambda: [path for path in files() - before if path.stat().st_size])
        download.value = SimpleNamespace(suggested_filename=path.name, path=lambda: path)

    def _in_view(self, selector):
        return self.eval_on_selector(
            selector, "node => (node.scrollIntoView({ block: 'center' }), node.getBoundingClientRect())"
        )

    def _act(self, device, *actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[source])
