import json
import os
import select
import shutil
import subprocess
import time
from itertools import count

import pytest

TIMEOUT_SECONDS = 90


class Browser:
    """One Chromium tab, driven by the DevTools protocol over a pair of pipes."""

    def __init__(self, command_descriptor, reply_descriptor):
        self._command_descriptor, self._reply_descriptor = command_descriptor, reply_descriptor
        self._buffer, self._message_ids, self._session = b"", count(1), {}
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        self.send_command("Page.enable")
        self.send_command("Runtime.enable")
        self.send_command(
            "Emulation.setDeviceMetricsOverride", width=1440, height=1200, deviceScaleFactor=1, mobile=False
        )

    def send_command(self, method, **parameters):
        message_id = next(self._message_ids)
        message = {"id": message_id, "method": method, "params": parameters, **self._session}
        os.write(self._command_descriptor, json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._buffer:
                assert select.select([self._reply_descriptor], [], [], TIMEOUT_SECONDS)[0], f"{method} timed out"
                chunk = os.read(self._reply_descriptor, 1 << 20)
                assert chunk, "Chromium exited"
                self._buffer += chunk
            data, _, self._buffer = self._buffer.partition(b"\0")
            if (reply := json.loads(data)).get("id") == message_id:
                assert "error" not in reply, reply
                return reply["result"]
            assert reply.get("method") != "Runtime.exceptionThrown", reply

    def evaluate(self, expression):
        reply = self.send_command("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def open_page(self, path):
        self.evaluate("window.isPreviousPage = true")
        self.send_command("Page.navigate", url=path.absolute().as_uri())
        self.wait_until(lambda: self.evaluate("!window.isPreviousPage && document.readyState === 'complete'"))

    def press_keys(self, *keys):
        for key in keys:
            self.send_command("Input.dispatchKeyEvent", type="keyDown", key=key, text=key if len(key) == 1 else "")
            self.send_command("Input.dispatchKeyEvent", type="keyUp", key=key)

    def click_element(self, selector):
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        for event_type in ("mousePressed", "mouseReleased"):
            position = {"x": box["x"] + 5, "y": box["y"] + 5}
            self.send_command("Input.dispatchMouseEvent", type=event_type, button="left", clickCount=1, **position)


def start_browser(profile_directory):
    """The process and its tab. Chromium reads commands from descriptor 3, and replies on descriptor 4."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={profile_directory}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["sh", "-c", 'exec chromium --remote-debugging-pipe "$@" 3<&0 4>&1 >&2', "sh", *flags]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return process, Browser(process.stdin.fileno(), process.stdout.fileno())


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    process, tab = start_browser(tmp_path_factory.mktemp("profile"))
    with process:  # Chromium exits when its pipes close
        yield tab
