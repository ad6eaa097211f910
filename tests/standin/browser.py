"""Headless Chromium on a local file, driven over its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    "disable-back-forward-cache"
)


class Page:
    def __init__(self, process):
        self._process, self._session, self._count, self._buffer = process, {}, 0, b""
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target, flatten=True)
        self.send("Page.enable")
        self.send("Network.enable")

    def open(self, path, width=1200, height=900, scheme="light", scripts=True, fragment=""):
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._navigate("about:blank")  # a new fragment of the same page would load nothing
        self._navigate(path.resolve().as_uri() + fragment)

    def go_back(self):
        """Return to the last page that was opened, and wait until it is shown."""
        history = self.send("Page.getNavigationHistory")
        earlier = [
            each for each in history["entries"][: history["currentIndex"]] if each["url"] != "about:blank"
        ]
        self.events.clear()
        self.send("Page.navigateToHistoryEntry", entryId=earlier[-1]["id"])
        self._wait_for_load()

    def step_back(self):
        """Go back one entry of the history, without waiting for a page to load."""
        history = self.send("Page.getNavigationHistory")
        earlier = history["entries"][history["currentIndex"] - 1]
        self.send("Page.navigateToHistoryEntry", entryId=earlier["id"])

    def _navigate(self, url):
        self.events.clear()
        self.send("Page.navigate", url=url)
        self._wait_for_load()

    def _wait_for_load(self):
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self.events.append(self._receive())

    def evaluate(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def send(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._count:
            self.events.append(reply)
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            if not (chunk := self._process.stdout.read1()):
                raise EOFError("Chromium has exited")
            self._buffer += chunk
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)


@contextmanager
def browser():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [f"--{flag}" for flag in (*_FLAGS.split(), "disable-sync", "remote-debugging-pipe")]
        flags += [f"--user-data-dir={profile}", "--proxy-server=127.0.0.1:9"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        # Chromium wants its pipe on descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Page(process)
            finally:
                process.terminate()
