"""A base class that opens a review page in each browser and operates it through input events."""

import atexit
import contextlib
import functools
import http.server
import json
import sys
import threading

from render_verify import write_png
from render_verify.report.page import writer
from render_verify.results import CheckResult, Status, SuggestedAction
from tests.commands import CommandTest, run_tool
from tests.external.browser import (
    PLAIN_HOST,
    Browser,
    configure_chromium,
    configure_firefox,
    poll_until,
)
from tests.report.test_html import result_of

WIDTH, HEIGHT = 320, 180
CHANGED = (200, 50, 5, 3)
RED = (250, 10, 20)
LAPTOP, PHONE, LANDSCAPE_PHONE = (1400, 860), (390, 844, 2.625), (844, 390, 2)
PANES = "#stage .surface:not(.magnifier) canvas"

IMPORTS = """const { comparison, loader, openRow, rows, viewer } = require("./page.js");
const { getElement } = require("./utilities.js");"""
WAIT_FOR_RENDER = """(async () => {
  do await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  while (document.querySelector("[aria-busy=true]"));
})()"""
GET_CENTER_ROW = """(canvas) => {
  const line = canvas.getContext("2d").getImageData(0, canvas.height >> 1, canvas.width, 1).data;
  return Array.from({ length: canvas.width }, (_, x) => [...line.subarray(4 * x, 4 * x + 3)]);
}"""
CREATE_TEXTAREA = """document.body.appendChild(Object.assign(document.createElement("textarea"), {
  id: "pasted", className: "offscreen", onkeydown: (event) => event.stopPropagation(),
})).focus()"""


def get_scene_colour(x, y):
    """Return a colour that is unique to the pixel (`x`, `y`)."""
    return x % 256, y, 100 + x // 256


@functools.cache
def _render_scene(width, height, alpha):
    return bytes(
        v for y in range(height) for x in range(width) for v in (*get_scene_colour(x, y), alpha)
    )


def write_scene(path, changed=None, alpha=255, size=(WIDTH, HEIGHT), paint=None, blue_offset=0):
    """Write the scene with the rectangle `changed` filled with `paint`, and return `path`."""
    left, top, width, height = changed or (0, 0, 0, 0)
    pixels = bytearray(_render_scene(*size, alpha))
    pixels[2::4] = pixels[2::4].translate(bytes((i + blue_offset) % 256 for i in range(256)))
    for y in range(top, top + height):
        offset = 4 * (y * size[0] + left)
        pixels[offset : offset + 4 * width] = bytes(paint or (*RED, alpha)) * width
    path.parent.mkdir(exist_ok=True)
    write_png(path, *size, bytes(pixels), 4)
    return str(path)


def make_failure(name, demo="cubes", kind="shot", **fields):
    return CheckResult(name, kind, Status.FAIL, demo=demo, shot=name.split(":")[0], **fields)


def make_acceptable_result(*checks, suspects=(), **details):
    actions = {}
    for check in checks:
        suspect_reasons = ["it has no detail"] if check.name in suspects else []
        argument = f"{check.name}@12" + (f" --confirm {check.name}" if suspect_reasons else "")
        actions[check.demo, check.name] = SuggestedAction(
            f"rv --demo {check.demo} --accept", argument, "", suspect_reasons
        )
    return result_of(*checks, actions=actions, **details)


@functools.cache
def _get_browser(kind):
    browser = Browser(kind)
    atexit.register(browser.close)
    return browser


def run_in_both_browsers(case):
    """Replace the test class `case` with one subclass for each browser."""
    for kind in (configure_chromium, configure_firefox):
        name = f"{case.__name__}In{kind.__name__.split('_')[1].title()}"
        fields = {"kind": staticmethod(kind), "__module__": case.__module__}
        setattr(sys.modules[case.__module__], name, type(name, (case,), fields))


class PageCheck(CommandTest):
    """Every test must end with no console error, and no request but for a page that it opened."""

    def setUp(self):
        super().setUp()
        self.browser, self.urls = _get_browser(self.kind), set()
        self.browser.events.clear()
        self.addCleanup(self._check_events)

    def _check_events(self):
        self.browser.evaluate("localStorage.clear()")
        sent = [event["params"] for event in self.browser.events]
        self.assertEqual([entry["text"] for entry in sent if entry.get("level") == "error"], [])
        requested = {entry["request"]["url"].split("#")[0] for entry in sent if "request" in entry}
        outside = {url for url in requested if not url.startswith(("data:", "blob:"))}
        self.assertLessEqual(outside, self.urls)

    def open(self, url, screen=LAPTOP, link=""):
        self.urls.add(url)
        self.browser.navigate("about:blank")
        self.browser.resize(*screen)
        self.browser.move_pointer((0, 0))
        self.browser.navigate(url + link)
        self.wait_for_render()

    @contextlib.contextmanager
    def open_second_tab(self, url):
        first_tab = self.browser.tab
        self.browser.tab = self.browser.send("browsingContext.create", type="tab")["context"]
        try:
            self.open(url)
            yield
        finally:
            self.browser.send_to_tab("close")
            self.browser.tab = first_tab
            self.browser.send_to_tab("activate")

    def write_page(self, result):
        with (self.directory / "page.html").open("wb") as file:
            writer.write(result, file)
        return (self.directory / "page.html").as_uri()

    def serve_page(self, headers=()):
        """Serve the written page over plain HTTP with `headers`, and return its URL."""
        page = (self.directory / "page.html").read_bytes()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response_only(200)
                for header in {"Content-Type": "text/html", **dict(headers)}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(page)

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://{PLAIN_HOST}:{server.server_port}/page.html"

    def open_result(self, result, **options):
        self.open(self.write_page(result), **options)

    def open_comparison(self, *flags, **options):
        flags = *flags, "--diff-out", "diffs", "--html", "page.html"
        self.assert_exit(
            run_tool("render-compare", "actual", "reference", *flags, cwd=self.directory), 1
        )
        self.open((self.directory / "page.html").as_uri(), **options)

    def write_pair(self, name, changed=CHANGED, **scene):
        return {
            "actual": write_scene(self.directory / "actual" / name, changed, **scene),
            "reference": write_scene(self.directory / "reference" / name, None, **scene),
        }

    def evaluate(self, expression):
        """Evaluate `expression` with the exports of page.js, and `getElement`, in scope."""
        return self.browser.evaluate(f"(() => {{ {IMPORTS} return ({expression}); }})()")

    def map_elements(self, selector, function):
        """Return the result of the JavaScript `function` for each visible match of `selector`."""
        value = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{value}.filter((e) => e.checkVisibility()).map({function})")

    def wait_for_render(self):
        self.evaluate(WAIT_FOR_RENDER)

    def press(self, *keys):
        for key in keys:
            self.browser.press(key)
            self.wait_for_render()

    def filter_by(self, text):
        self.browser.press("Escape", "/", *(key.replace(" ", "Space") for key in text), "Enter")
        self.wait_for_render()

    def get_box(self, selector):
        return self.map_elements(selector, "(e) => e.getBoundingClientRect()")[0]

    def get_center(self, selector, delta_x=0, delta_y=0):
        box = self.get_box(selector)
        return box["x"] + box["width"] / 2 + delta_x, box["y"] + box["height"] / 2 + delta_y

    def click(self, selector, **options):
        self.browser.drag([self.get_center(selector)], **options)
        self.wait_for_render()

    def shift_click(self, selector):
        with self.browser.hold_key("Shift"):
            self.click(selector)

    def point_at(self, selector, delta_x=0):
        self.browser.move_pointer(self.get_center(selector, delta_x))
        self.wait_for_render()

    def drag(self, selector, delta_x, delta_y, **options):
        path = [self.get_center(selector, delta_x * i / 4, delta_y * i / 4) for i in range(5)]
        self.browser.drag(path, **options)
        self.wait_for_render()

    def get_texts(self, selector):
        return self.map_elements(selector, "(e) => e.textContent")

    def assert_text(self, selector, *texts):
        """Assert that the visible matches of `selector` have exactly `texts`."""
        self.assert_eventually_equal(lambda: self.get_texts(selector), list(texts))

    def assert_contains(self, selector, phrase):
        poll_until(lambda: phrase in "".join(self.get_texts(selector)))
        self.assertIn(phrase, "".join(self.get_texts(selector)))

    def assert_eventually_equal(self, get_value, expected):
        if not poll_until(lambda: get_value() == expected):
            self.assertEqual(get_value(), expected)

    def assert_panes(self, *labels):
        self.assert_text("figcaption b", *labels)

    def assert_copies(self, key, text, toast):
        # The toast is short-lived, so the page must record its text.
        self.evaluate("""void new MutationObserver(([{ addedNodes }], observer) => {
          if (!addedNodes.length) return;
          window.toastText = addedNodes[0].data;
          observer.disconnect();
        }).observe(getElement("toast"), { childList: true }, (window.toastText = null))""")
        self.press(key)
        self.assert_eventually_equal(lambda: self.evaluate("toastText"), toast)
        self.assertEqual(self.paste_text(), text)

    def paste_text(self):
        self.evaluate(CREATE_TEXTAREA)
        self.browser.press("Control v")
        text = poll_until(lambda: self.evaluate("getElement('pasted').value"))
        self.evaluate("getElement('pasted').remove()")
        return text

    def get_center_rows(self, selector=PANES):
        """Return the colours in the middle pixel row of each canvas that matches `selector`."""
        self.wait_for_render()
        return [list(map(tuple, line)) for line in self.map_elements(selector, GET_CENTER_ROW)]

    def get_center_colours(self, *selector):
        return [line[len(line) // 2] for line in self.get_center_rows(*selector)]

    def get_zoom(self):
        self.wait_for_render()
        (label,) = self.get_texts("#zoom")
        return int(label[:-1]) / (100 if label.endswith("%") else 1)
