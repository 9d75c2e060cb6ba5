"""Headless Chromium, driven over the DevTools protocol on a pair of pipes."""

import itertools
import json
import os
import shutil
import subprocess

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# The browser itself acts on these keys only if it is told this much.
_NATIVE_KEYS = {"Enter": {"text": "\r"}, "Tab": {"windowsVirtualKeyCode": 9}}


def find_chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


class Browser:
    def __init__(self, program, profile):
        self.events = []
        self._ids = itertools.count(1)
        self._unread = b""
        self._session = None
        flags = [*_FLAGS, f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium does not start as root otherwise.
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()  # Chromium ends when its pipe does.
        try:
            self._process.wait(20)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params}
        if self._session:
            message["sessionId"] = self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != message["id"]:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1(1 << 20)
            assert chunk, "Chromium ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, url, *, width=1440, height=900):
        self.resize(width, height)
        scheme = {"name": "prefers-color-scheme", "value": "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        for address in ("about:blank", url):
            self.events.clear()
            self.call("Page.navigate", url=address)
            while not self._seen("Page.loadEventFired"):
                self.events.append(self._receive())

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def _seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    @property
    def problems(self):
        """Exceptions, policy violations and dialogs since the page was opened."""
        self.evaluate("0")
        return self._seen(
            "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"
        )

    @property
    def requested(self):
        return [sent["request"]["url"] for sent in self._seen("Network.requestWillBeSent")]

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((e) => {expression})")

    def boxes(self, selector):
        return self.each(selector, "e.getBoundingClientRect().toJSON()")

    def reachable(self, selector):
        """For each element, whether a click at its centre would land on it."""
        return self.each(
            selector,
            "{ const { x, y, width, height } = e.getBoundingClientRect();"
            " return e.contains(document.elementFromPoint(x + width / 2, y + height / 2)) }",
        )

    def click(self, selector):
        assert self.reachable(selector)[:1] == [True], f"{selector} is not there to be clicked"
        box = self.boxes(selector)[0]
        centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.drag(centre, centre)

    def drag(self, start, end):
        for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **_NATIVE_KEYS.get(key, {}))
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def search(self, text):
        self.press("/")
        self.call("Input.insertText", text=text)
