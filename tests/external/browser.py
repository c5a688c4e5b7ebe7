"""Chromium and Firefox behind one small WebDriver BiDi client."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import websocket

from tests.commands import TIMEOUT_SECONDS

# The only host name that the browsers can resolve. Unlike localhost, it is not a secure context.
PLAIN_HOST = "ci.test"
KEYS = {
    "Enter": "\ue006", "Shift": "\ue008", "Control": "\ue009", "Escape": "\ue00c", "Space": " ",
    "ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015",
}  # fmt: skip
POLL_INTERVAL_SECONDS = 0.02
POLL_TIMEOUT_SECONDS = 60  # only a test that fails waits this long


def poll_until(get_value):
    """Return the first true result of `get_value`, or its last result after the timeout."""
    deadline = time.monotonic() + POLL_TIMEOUT_SECONDS
    while not (value := get_value()) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


def configure_chromium(directory):
    """Return a command line, the pattern of the port that it prints, and the capabilities."""
    names = f"MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND"
    flags = "--headless", "--no-sandbox", "--no-proxy-server", f"--host-resolver-rules={names}"
    options = {"args": [*flags, "--disable-dev-shm-usage", f"--user-data-dir={directory}/profile"]}
    options["prefs"] = {"download.default_directory": f"{directory}/downloads"}
    return (
        ["chromedriver", "--port=0"],
        r"successfully on port (\d+)",
        {"goog:chromeOptions": options},
    )


def configure_firefox(directory):
    settings = {
        "network.dns.disabled": True,
        "network.dns.localDomains": PLAIN_HOST,
        "network.proxy.type": 0,
        "dom.security.https_first": False,
        "browser.download.folderList": 2,
        "browser.download.dir": f"{directory}/downloads",
        "browser.download.alwaysOpenPanel": False,
    }
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (directory / "profile").mkdir()
    (directory / "profile/user.js").write_text("".join(lines))
    flags = "--headless", "--no-remote", "--remote-debugging-port=0"
    return ["firefox-esr", *flags, "--profile", directory / "profile"], r"ws://127.0.0.1:(\d+)", {}


class Browser(ExitStack):
    """A running browser with one `tab`. `events` contains the events that it has sent."""

    def __init__(self, kind):
        super().__init__()
        self.events, self._command_id = [], 0
        self.directory = Path(
            self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )
        self.downloads = self.directory / "downloads"
        self.downloads.mkdir()
        try:
            self._start_session(*kind(self.directory))
        except BaseException:
            self.close()
            raise

    def _start_session(self, command, port_pattern, capabilities):
        log = self.directory / "log"
        with log.open("wb") as out:
            process = subprocess.Popen(command, stdout=out, stderr=out, start_new_session=True)
        self.callback(process.wait)
        self.callback(os.killpg, process.pid, signal.SIGKILL)
        port = poll_until(lambda: re.search(port_pattern, log.read_text(errors="replace")))
        assert port, log.read_text(errors="replace")
        self._socket = websocket.create_connection(
            f"ws://127.0.0.1:{port[1]}/session",
            timeout=TIMEOUT_SECONDS,
            suppress_origin=True,
            skip_utf8_validation=True,
            http_no_proxy=["127.0.0.1"],
        )
        self.callback(self._socket.shutdown)
        self.send(
            "session.new", capabilities={"alwaysMatch": {"webSocketUrl": True, **capabilities}}
        )
        self.tab = self.send("browsingContext.create", type="tab")["context"]
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])

    def send(self, method, **params):
        self._command_id += 1
        self._socket.send(json.dumps({"id": self._command_id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != self._command_id:
            self.events.append(message)
        assert message["type"] == "success", (method, message)
        return message["result"]

    def send_to_tab(self, method, **params):
        return self.send(f"browsingContext.{method}", context=self.tab, **params)

    def navigate(self, url):
        self.send_to_tab("navigate", url=url, wait="complete")

    def resize(self, width, height, pixel_ratio=1):
        size = {"width": width, "height": height}
        self.send_to_tab("setViewport", viewport=size, devicePixelRatio=pixel_ratio)

    def evaluate(self, expression):
        """Return the awaited value of the JavaScript `expression`, which must be valid JSON."""
        response = self.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify([await ({expression})]))()",
            target={"context": self.tab},
            awaitPromise=True,
        )
        assert response["type"] == "success", response["exceptionDetails"]["text"]
        return json.loads(response["result"]["value"])[0]

    def press(self, *chords):
        """Press `chords`: keys held together, as in "Shift ArrowUp". "j j" is a key repeat."""
        actions = []
        for chord in chords:
            keys = [KEYS.get(name, name) for name in chord.split()]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in dict.fromkeys(reversed(keys))]
        self._perform_actions({"type": "key", "id": "keys", "actions": actions})

    @contextmanager
    def hold_key(self, name):
        def send_key(action_type):
            action = {"type": action_type, "value": KEYS[name]}
            self._perform_actions({"type": "key", "id": "keys", "actions": [action]})

        send_key("keyDown")
        try:
            yield
        finally:
            send_key("keyUp")

    def move_pointer(self, position):
        self._perform_actions(_build_pointer("mouse", 0, [_build_move(position)]))

    def drag(self, *paths, device="mouse", button=0):
        """Move one pointer along each of `paths`, pressed. A path of one position is a click."""
        press, release = ({"type": kind, "button": button} for kind in ("pointerDown", "pointerUp"))
        strokes = (
            [_build_move(start), press, *map(_build_move, tail), release] for start, *tail in paths
        )
        self._perform_actions(*(_build_pointer(device, *stroke) for stroke in enumerate(strokes)))

    def double_click(self, position):
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform_actions(_build_pointer("mouse", 0, [_build_move(position), *click, *click]))

    def scroll_wheel(self, position, distance):
        turn = {**_build_move(position), "type": "scroll", "deltaX": 0, "deltaY": distance}
        self._perform_actions({"type": "wheel", "id": "wheel", "actions": [turn]})

    def _perform_actions(self, *sources):
        self.send("input.performActions", context=self.tab, actions=sources)


def _build_move(position):
    return {"type": "pointerMove", "x": round(position[0]), "y": round(position[1])}


def _build_pointer(device, number, actions):
    source = {"type": "pointer", "id": f"{device}{number}", "actions": actions}
    return {**source, "parameters": {"pointerType": device}}
