"""Drives the stock Firefox by WebDriver BiDi. Playwright needs a build of its own."""

import json
import subprocess
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from websockets.sync.client import connect

PATIENCE_S = 60
PREFERENCES = {
    # It is to reach nothing but the test's own server.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "media.peerconnection.ice.obfuscate_host_addresses": False,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    # Without a sound card, a page would have no audio clock.
    "media.cubeb.force_mock_context": True,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def launched(program, profile):
    preferences = PREFERENCES | {"browser.download.dir": str(profile)}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *flags], **quiet) as process:
        try:
            told = profile / "WebDriverBiDiServer.json"
            wait_for(lambda: told.exists() and told.read_text().rstrip().endswith("}"))
            url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(told.read_text()))
            with connect(url, proxy=None, max_size=None) as socket:
                yield Firefox(socket, profile)
        finally:
            process.kill()


def wait_for(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"never true: {what}"
        time.sleep(0.05)


class Firefox:
    """One tab. Clicks and keys are real input, which a page needs before it may make a sound."""

    def __init__(self, socket, downloads):
        self.downloads = downloads
        self.errors = []
        self._socket = socket
        self._ids = count(1)
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        spy = Path(__file__).with_name("spy.js").read_text()
        self._ask("script.addPreloadScript", functionDeclaration=f"() => {{ {spy} }}")
        # In the first tab, the address bar has the focus.
        self._tab = self._ask("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, expression):
        return self._evaluate(expression).get("value")

    def until(self, expression):
        wait_for(lambda: self.evaluate(expression), expression)

    def until_text(self, selector, text):
        texts = f"[...document.querySelectorAll({selector!r})].map((each) => each.textContent)"
        self.until(f"{texts}.some((each) => each.includes({json.dumps(text)}))")

    def click(self, selector):
        find = f"document.querySelector({selector!r})"
        self.until(f"{find}?.checkVisibility() && !{find}.matches(':disabled')")
        element = self._evaluate(f"{find}.scrollIntoView({{block: 'center'}}), {find}")
        origin = {"type": "element", "element": {"sharedId": element["sharedId"]}}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *press])

    def type(self, selector, text):
        self.click(selector)
        keys = text.replace("\n", "\ue007").replace("\t", "\ue004")
        self._act("key", [{"type": way, "value": k} for k in keys for way in ("keyDown", "keyUp")])

    def select(self, selector, value):
        menu = f"document.querySelector({selector!r})"
        self.until(f"[...{menu}.options].some((option) => option.value === {value!r})")
        self.evaluate(f"{menu}.value = {value!r}, {menu}.dispatchEvent(new Event('change'))")

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._ask("input.performActions", context=self._tab, actions=[source])

    def _evaluate(self, expression):
        target = {"context": self._tab}
        done = self._ask("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return done["result"]

    def _ask(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_S))).get("id") != number:
            if message["params"].get("type") == "javascript":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]
