"""Reviewing a run on the page: stepping, links, marks, copying, small changes and small screens."""

import functools
import itertools

from render_verify.results import SuggestedAction
from tests.external.browser import configure_chromium, poll_until
from tests.external.page_case import (
    CHANGED,
    GET_CENTER_ROW,
    HEIGHT,
    LANDSCAPE_PHONE,
    LAPTOP,
    PANES,
    PHONE,
    RED,
    WIDTH,
    PageCheck,
    get_scene_colour,
    make_acceptable_result,
    make_failure,
    run_in_both_browsers,
    write_scene,
)
from tests.report.test_html import result_of

# Delays the workers' jobs until `release()`.
PAUSE_DECODING = """(() => {
  const post = Worker.prototype.postMessage, pending = [];
  Worker.prototype.postMessage = function (...job) { pending.push(() => post.apply(this, job)); };
  window.release = () => {
    Worker.prototype.postMessage = post;
    for (const job of pending) job();
  };
})()"""
IS_IDLE = "loader.requestedRows.every((row) => loader.cache.has(row))"
# The colours that a pane shows within `radius` of an image pixel, or none if an element covers it.
GET_PIXELS_NEAR = """(pixel, radius) => (canvas) => {
  const [left, top, side] = viewer.camera.toPane([...pixel, 1, 1]);
  const [x, y] = [left, top].map((value) => Math.floor(value + side / 2));
  const box = canvas.getBoundingClientRect(), span = 2 * radius + 1;
  const topElement = document.elementFromPoint(box.x + x, box.y + y);
  if (topElement !== canvas) return [];
  return [...canvas.getContext("2d").getImageData(x - radius, y - radius, span, span).data];
}"""
GET_TEXT_BOX = """(e) => {
  const range = document.createRange();
  range.selectNodeContents(e);
  return range.getBoundingClientRect();
}"""


def are_overlapping(first, second):
    spans = ("left", "right"), ("top", "bottom")
    return all(min(first[b], second[b]) - max(first[a], second[a]) > 1 for a, b in spans)


@run_in_both_browsers
class Navigation(PageCheck):
    def open_shades(self):
        """Open nine rows. The red value of a row's change is its index, to identify its pixels."""
        reference, metrics = write_scene(self.directory / "before.png"), {"changed_region": CHANGED}
        checks = []
        for number in range(9):
            actual = write_scene(
                self.directory / f"{number}.png", CHANGED, paint=(number, 0, 0, 255)
            )
            files = {"reference": reference, "actual": actual}
            checks.append(make_failure(str(number), "", metrics=metrics, artifacts=files))
        self.open_result(result_of(*checks))
        self.assertTrue(poll_until(lambda: self.evaluate(IS_IDLE)))

    def test_adjacent_rows_are_prefetched_and_stale_pixels_are_cleared(self):
        self.open_shades()
        self.evaluate(PAUSE_DECODING)
        for number in (1, 2, 3):
            self.browser.press("j")
            displayed = self.get_texts("#name, #readings .actual code")
            self.assertEqual(displayed, [str(number), f"{number} 0 0 255"])
        self.browser.press(*"j2w+1j")
        self.assertEqual(self.get_texts("#name, #stage *"), ["5"])
        self.assertEqual(set(self.get_texts("#readings code, #zoom")), {"\N{EN DASH}"})
        self.assertEqual(self.map_elements("#minimap", GET_CENTER_ROW)[0][30], [0, 0, 0])
        self.evaluate("release()")
        self.assertEqual(self.get_center_colours()[1], (5, 0, 0))

    def test_server_that_forbids_workers_still_shows_the_images(self):
        self.open_shades()
        self.open(self.serve_page({"Content-Security-Policy": "worker-src 'none'"}))
        self.press("k")
        self.assertEqual(self.get_center_colours()[1], (8, 0, 0))
        self.assertFalse(
            self.evaluate("[...loader.jobs.keys()].some((job) => job instanceof Worker)")
        )
        self.browser.events.clear()  # the browser's errors about the workers

    def test_focus_follows_the_open_row(self):
        self.open_result(result_of(*map(make_failure, "abc")))
        self.evaluate("document.querySelector('.row').focus()")
        self.press("j", "Enter")
        self.assert_text(".row:focus .name, #name", "b", "cubes / b")

    def test_key_repeat_adds_no_history_entries(self):
        self.open_shades()
        self.press("j j j j")
        self.assertEqual(self.get_center_colours()[1], (4, 0, 0))
        self.assertEqual(self.evaluate("location.hash"), "#4")
        self.evaluate("history.back()")
        self.assert_text("#name", "1")


@run_in_both_browsers
class Search(PageCheck):
    def test_escape_clears_filter_and_enter_keeps_it(self):
        self.open_result(result_of(make_failure("cube"), make_failure("cone")))
        self.press("/", *"cone", "Enter")
        self.assertEqual(self.evaluate("getElement('filter').value"), "cone")
        self.assert_text("#hidden-count, .row .name", "1 of 2 rows hidden", "cone")
        self.press("/", *"cone", "Escape")
        self.assertEqual(self.evaluate("getElement('filter').value"), "")
        self.assert_text("#hidden-count, .row .name", "cube", "cone")
        self.press("k")
        self.assert_text("#name", "cubes / cube")

    def test_typing_opens_no_row_and_adds_no_history_entry(self):
        self.open_result(result_of(*map(make_failure, ("cube", "cone", "torus"))))
        get_location = "[location.hash, history.length]"
        initial_location = self.evaluate(get_location)
        self.assertEqual(initial_location[0], "#cubes/cube")
        self.press("/", *"tor")
        self.assert_text(".row .name, #name", "torus", "cubes / cube")
        self.assertEqual(self.evaluate(get_location), initial_location)
        self.press("Enter")
        self.assert_text("#name", "cubes / torus")

    def test_filter_excludes_terms_and_ignores_labels(self):
        reasons = {"a/day": "psnr 30dB < 35dB", "a/night": "max_delta 99 > 64", "b/night": "psnr 9"}
        checks = (
            make_failure(name, reasons=[reason], metrics={"psnr_db": 30})
            for name, reason in reasons.items()
        )
        self.open_result(result_of(*checks))
        for text, names in (
            ("psnr", ["a/day", "b/night"]),
            ("-night -", ["a/day"]),
            ("night -b/", ["a/night"]),
        ):
            self.filter_by(text)
            self.assert_text(".row .name", *names)

    def test_links_open_their_row_however_they_are_spelled(self):
        odd = "a#b:c@d/e f%41é"
        names = "first", "zoom2_origin", odd, "100%", "twin"
        checks = [
            *(make_failure(name, "shape_debug") for name in names),
            make_failure("twin", "fog"),
        ]
        url = self.write_page(result_of(*checks))
        self.open(url, link="#shape_debug/zoom2_origin")
        self.assert_text("#name, #bad-link", "shape_debug / zoom2_origin")
        self.press("j")
        written = self.evaluate("location.hash")
        self.assertEqual(written, "#shape_debug/a%23b:c@d/e%20f%2541%C3%A9")
        self.filter_by("first")
        for link, name in (
            (written, f"shape_debug / {odd}"),
            ("#shape_debug%2Fzoom2_origin", "shape_debug / zoom2_origin"),
            ("#shape_debug/100%", "shape_debug / 100%"),
            ("#fog/twin", "fog / twin"),
            ("#zoom2_origin", "shape_debug / zoom2_origin"),
        ):
            self.evaluate(f"location.hash = {link!r}")
            self.assert_text("#name, #bad-link", name)
            self.assert_text(".row[aria-current] .name", name)
        for link in ("shape_debug/gone", "twin"):
            self.open(url, link=f"#{link}")
            self.assert_contains("#bad-link", f"“{link}” matches no row")
        self.press("j")
        self.assert_text("#bad-link")

    def test_worst_row_is_first_and_has_the_longest_bar(self):
        for name, side in (("a_small.png", 3), ("b_worst.png", 90), ("c_medium.png", 30)):
            self.write_pair(name, (10, 10, side, side))
        self.open_comparison()
        self.assert_text(".row .name", "b_worst.png", "c_medium.png", "a_small.png")
        worst, medium, small = self.map_elements(".change-bar i", "(bar) => bar.offsetWidth")
        self.assertTrue(worst > medium > small > 0)

    def test_long_names_are_not_truncated(self):
        names = [f"canvas_stress_{'very' * 12}_long_pan16_yaw{angle}_pivot" for angle in (45, 90)]
        self.open_result(result_of(*map(make_failure, names)))
        self.assert_text(".row .name", *names)
        boxes = self.map_elements(".row .name", "(e) => e.getBoundingClientRect()")
        for text, container in zip(self.map_elements(".row .name", GET_TEXT_BOX), boxes):
            self.assertLessEqual(text["right"], container["right"] + 1)
            self.assertLessEqual(text["bottom"], container["bottom"] + 1)

    def test_filter_finds_any_text_that_a_row_shows(self):
        metrics = {"match_pct": 96.5562, "max_delta": 141, "changed_px": 262408}
        checks = (
            make_failure("zoom_in", metrics=metrics),
            make_failure("b", cause="flat"),
            make_failure("c", log_tail="ouch"),
        )
        result = make_acceptable_result(*checks, suspects=["c"])
        self.open_result(result)
        for text, name in (
            ("96.5562%", "zoom_in"),
            ("141", "zoom_in"),
            ("262,408 px", "zoom_in"),
            ("cubes/zoom_in", "zoom_in"),
            ("blank frame", "b"),
            ("b@12", "b"),
            ("suspect ouch", "c"),
        ):
            self.filter_by(text)
            self.assert_text(".row .name", name)


@run_in_both_browsers
class AcceptCommands(PageCheck):
    def test_history_marks_and_theme_persist(self):
        checks = [make_failure(name) for name in "abc"]
        self.open_result(make_acceptable_result(*checks, metadata={"time": "2026-01-01T00:00:00Z"}))
        background = "getComputedStyle(document.body).backgroundColor"
        light = self.evaluate(background)
        self.press(*"xjjxt")
        dark = self.evaluate(background)
        self.assertNotEqual(dark, light)
        for move, name in (("back", "b"), ("back", "a"), ("forward", "b")):
            self.evaluate(f"history.{move}()")
            self.assert_text("#name", f"cubes / {name}")
        self.browser.send_to_tab("reload", wait="complete")
        self.assert_text(".row.marked .name, #name", "a", "c", "cubes / b")
        self.assertEqual(self.evaluate(background), dark)
        self.open_result(make_acceptable_result(*checks, metadata={"time": "2026-01-02T00:00:00Z"}))
        self.assert_text(".row.marked, #marked")
        self.assertEqual(self.evaluate(background), dark)

    def test_marked_rows_give_one_command_a_demo_and_crops_go_with_their_shot(self):
        crops = make_failure("a:edge", kind="crop"), make_failure("a:edge", "fog", "crop")
        structural_fields = make_failure("a:holes", kind="structural")
        self.open_result(
            make_acceptable_result(
                crops[0], make_failure("a"), crops[1], make_failure("b"), structural_fields
            )
        )
        self.press(*"xjx")
        self.assert_text(".row.marked .name", "cubes / a:edge", "cubes / a")
        self.press(*"jxjx")
        commands = "rv --demo cubes --accept a@12 b@12 && rv --demo fog --accept a:edge@12"
        self.assert_copies("C", commands, "Copied 2 commands")
        self.click("#clear-marks")
        self.press(*"kkx")
        self.assert_text(".row.marked .name", "cubes / a:edge", "cubes / a")
        self.press("x")
        self.assert_text(".row.marked")

    def test_suspect_capture_is_confirmed_only_when_marked_individually(self):
        checks = make_failure("a"), make_failure("b:flat", kind="crop"), make_failure("c")
        self.open_result(make_acceptable_result(*checks, suspects=["b:flat"]))
        self.assert_text(".row .summary", "SUSPECT it has no detail")
        self.press(*"xkx")
        self.assert_text(".row.marked .name, #marked-suspects, #suspect, #next-step", "a", "c")
        self.press(*"kx")
        self.assert_text("#suspect, #suspect-reasons", "SUSPECT", "it has no detail")
        self.assert_contains("#next-step.warning", "do not accept it unless")
        self.assert_contains("#confirm-warning", "confirms a suspect capture")
        self.assert_text("#marked-suspects", "Confirms 1 suspect capture")
        command = "rv --demo cubes --accept a@12 b:flat@12 --confirm b:flat --accept c@12"
        self.assert_copies("C", command, "Copied 1 command")

    def test_marks_are_shared_between_tabs(self):
        url = self.write_page(make_acceptable_result(*map(make_failure, "abc")))
        self.open(url)
        with self.open_second_tab(url):
            self.press(*"jx")
        self.assert_text(".row.marked .name", "b")
        self.press("x")
        with self.open_second_tab(url):
            self.press(*"kx")
        self.browser.send_to_tab("reload", wait="complete")
        self.assert_text(".row.marked .name", "a", "b", "c")

    def test_instruction_is_above_the_images_and_replaces_the_default(self):
        check = make_failure("a", cause="shape", artifacts=self.write_pair("a.png"))
        actions = {("cubes", "a"): SuggestedAction(instruction="edit 'size' in the manifest")}
        for screen in (LAPTOP, PHONE):
            self.open_result(result_of(check, actions=actions), screen=screen)
            self.assert_text(".warning #instruction, #accept", "Edit 'size' in the manifest")
            self.assertLessEqual(
                self.get_box("#next-step")["bottom"], self.get_box("#stage")["top"]
            )

    def test_every_row_to_review_has_a_next_step(self):
        capture = write_scene(self.directory / "capture.png")
        checks = {
            "why it was not captured": make_failure("lost", cause="missing"),
            "add it to the references": make_failure(
                "new", cause="missing", artifacts={"actual": capture}
            ),
            "why nothing was drawn": make_failure("blank", cause="flat"),
            "the reference's size": make_failure("small", cause="shape"),
            "the check's bounds": make_failure("a:holes", kind="structural"),
            "The run had --demo-arg": make_failure("odd", cause="metrics"),
        }
        actions = {("cubes", "odd"): SuggestedAction(instruction="The run had --demo-arg.")}
        self.open_result(result_of(*checks.values(), actions=actions))
        for phrase in checks:
            self.assert_contains("#next-step", phrase)
            self.assert_text("#accept")
            self.press("j")

    def copy_from_both_kinds_of_row(self, url):
        self.open(url)
        self.assert_copies("c", "rv --demo cubes --accept a@12", "Copied 1 command")
        self.press("j")
        self.assert_copies("c", "# nothing to accept", "This row has no accept command")

    def write_two_rows(self):
        actions = make_acceptable_result(make_failure("a")).actions
        return self.write_page(result_of(make_failure("a"), make_failure("b"), actions=actions))

    def test_copying_never_leaves_another_rows_command(self):
        self.copy_from_both_kinds_of_row(self.write_two_rows())

    def test_copying_over_plain_http(self):
        self.write_two_rows()
        self.copy_from_both_kinds_of_row(self.serve_page())
        self.assertEqual(self.evaluate("typeof navigator.clipboard"), "undefined")


@run_in_both_browsers
class SmallChanges(PageCheck):
    def get_pixels_near(self, pixel, radius=0):
        return self.map_elements(PANES, f"({GET_PIXELS_NEAR})({list(pixel)}, {radius})")

    def test_nothing_covers_one_changed_pixel(self):
        # Under the slider's line and knob, and where a map in the picture's corner would be.
        for pixel in ((WIDTH // 2, HEIGHT // 2), (1, HEIGHT - 2)):
            self.write_pair("shot.png", (*pixel, 1, 1))
            self.open_comparison("--threshold-max-delta", "1")
            sides = [[*get_scene_colour(*pixel), 255], [*RED, 255]]
            self.assertEqual(self.get_pixels_near(pixel)[:2], sides)
            for key in "2z0":
                self.press(key)
                self.assertIn(self.get_pixels_near(pixel)[0], sides, (pixel, key))
            self.press(*"4hz")
            for _ in range(2):
                self.press("-")
                self.assertIn(
                    bytes([255, 64, 224, 255]), bytes(*self.get_pixels_near(pixel, radius=1))
                )

    def test_outline_of_another_region_leaves_a_changed_pixel_clear(self):
        metrics = {"ignored_regions": [[100, 40, 50, 50]]}
        pair = self.write_pair("shot.png", (150, 60, 1, 1))
        self.open_result(result_of(make_failure("a", metrics=metrics, artifacts=pair)))
        self.press("z")
        self.assertEqual(self.get_pixels_near((150, 60))[1], [*RED, 255])
        self.assertEqual(self.get_pixels_near((150, 80))[1], [0xB4, 0xB9, 0xC4, 255])

    def test_zooming_by_key_or_button_keeps_the_marked_pixel(self):
        pixel = WIDTH - 9, 7
        self.write_pair("shot.png", (*pixel, 1, 1))
        self.open_comparison("--threshold-max-delta", "1")
        self.press("0")
        self.point_at(PANES)
        self.click("#zoom-in")
        for key in "+" * 14 + "z":
            self.press(key)
            self.assertEqual(self.get_pixels_near(pixel)[1], [*RED, 255], self.get_zoom())

    def test_change_mostly_in_alpha_opens_on_alpha_despite_one_strong_colour_change(self):
        reference = write_scene(self.directory / "before.png")
        actual = write_scene(self.directory / "after.png", (5, 5, 1, 1), alpha=200)
        artifacts = {"reference": reference, "actual": actual}
        self.open_result(result_of(make_failure("a", artifacts=artifacts)))
        self.assert_text("#channels", "Alpha")

    def test_change_in_alpha_alone_opens_on_alpha_and_the_next_row_on_colour(self):
        self.write_pair("a.png", (202, 51, 1, 1), paint=(*get_scene_colour(202, 51), 40))
        self.write_pair("b.png", (202, 51, 1, 1))
        self.open_comparison(link="#a.png")
        self.assertEqual(self.get_center_colours()[:2], [(255, 255, 255), (40, 40, 40)])
        self.assert_contains("figcaption .actual", "alpha as grey")
        self.press("j")
        self.assertEqual(self.get_center_colours()[:2], [get_scene_colour(202, 51), RED])


@run_in_both_browsers
class Downloads(PageCheck):
    def open_files(self, name):
        self.write_pair(name)
        self.open_comparison()
        self.click("#files summary")
        self.assert_text("#files a", "Save", "Save", "Save")
        self.evaluate("getElement('files').scrollIntoView()")
        self.addCleanup(self.close_other_tabs)

    def get_other_tabs(self):
        tabs = self.browser.send("browsingContext.getTree")["contexts"]
        return [
            tab
            for tab in tabs
            if tab["url"].startswith(("blob:", "file:")) and tab["context"] != self.browser.tab
        ]

    def close_other_tabs(self):
        for tab in self.get_other_tabs():
            self.browser.send("browsingContext.close", context=tab["context"])
        self.browser.send_to_tab("activate")

    def is_downloaded(self, name, original):
        saved = self.browser.downloads / name
        return saved.exists() and saved.read_bytes() == (self.directory / original).read_bytes()

    def test_downloads_are_unmodified_and_have_distinct_names(self):
        self.open_files("left.png")
        for side, role in (("actual", "capture"), ("reference", "reference")):
            self.click(f"#files a[download*={role}]")
            self.assert_eventually_equal(
                functools.partial(self.is_downloaded, f"left.{role}.png", f"{side}/left.png"), True
            )

    def test_middle_click_gives_the_image(self):
        self.open_files("middle.png")
        (link,) = self.map_elements("#files a[download*=capture]", "(a) => a.href")
        self.browser.drag([self.get_center("#files a[download*=capture]")], button=1)

        def is_downloaded_or_opened():
            is_opened = link.startswith("blob:") and link in [
                tab["url"] for tab in self.get_other_tabs()
            ]
            return is_opened or self.is_downloaded("middle.capture.png", "actual/middle.png")

        self.assert_eventually_equal(is_downloaded_or_opened, True)


@run_in_both_browsers
class SmallScreens(PageCheck):
    def open_run(self, screen, **details):
        pair = self.write_pair("shot.png", (0, 0, 300, 170), alpha=128)
        metrics = {"match_pct": 12.3456, "max_delta": 255, "psnr_db": 9.87, "changed_px": 51000}
        fields = {"reasons": ["max_delta 255 > 64"], "metrics": metrics, "artifacts": pair}
        checks = (make_failure(f"zoom4_pan16_yaw{angle}_pivot", **fields) for angle in range(12))
        metadata = {"commit": "a" * 40, "host": "runner-12", "time": "2026-03-04T05:06:07Z"}
        self.open_result(
            make_acceptable_result(*checks, metadata=metadata, **details), screen=screen
        )

    def assert_no_overlap(self, selector):
        for first, second in itertools.combinations(self.map_elements(selector, GET_TEXT_BOX), 2):
            self.assertFalse(are_overlapping(first, second), (first, second))

    def assert_in_view(self, selector, height):
        box = self.get_box(selector)
        self.assertTrue(box["top"] >= 0 and box["bottom"] <= height, (selector, box))

    def test_portrait_phone_keeps_controls_visible_without_overlap(self):
        self.open_run(PHONE)
        self.click("#mark", device="touch")
        self.assert_text("#copy-marked", "Copy 1 marked")
        self.assert_no_overlap("h1, #run-title, #metadata span, #summary button, #marked button")
        self.assertLessEqual(self.evaluate("document.documentElement.scrollWidth"), PHONE[0])
        for scrolled in (0, 400, 9999):
            self.evaluate(f"scrollTo(0, {scrolled})")
            for selector in ("#mark", "#next", "#name"):
                self.assert_in_view(selector, PHONE[1])

    def test_swipe_scrolls_until_the_pictures_are_zoomed_and_then_pans_them(self):
        self.open_run(PHONE)
        camera_center = "[viewer.camera.x, viewer.camera.y]"
        touch_action = "(canvas) => getComputedStyle(canvas).touchAction"
        opened_at, opened_zoom = self.evaluate(camera_center), self.get_zoom()
        self.drag(PANES, 80, 0, device="touch")
        self.assertEqual(
            (self.evaluate(camera_center), self.map_elements(PANES, touch_action)[0]),
            (opened_at, "pan-y"),
        )

        fingers = ([self.get_center(PANES, side * gap) for gap in (20, 40, 80)] for side in (-1, 1))
        self.browser.drag(*fingers, device="touch")
        self.assertGreater(self.get_zoom(), opened_zoom)
        zoomed_at = self.evaluate(camera_center)
        self.drag(PANES, 0, -40, device="touch")
        self.assertGreater(self.evaluate(camera_center)[1], zoomed_at[1])
        self.assertEqual(self.evaluate("scrollY"), 0)

        self.press("0")
        self.drag(PANES, 0, -120, device="touch")
        self.assertEqual(self.evaluate(camera_center), [WIDTH / 2, HEIGHT / 2])
        if self.kind is configure_chromium:  # the touches that Firefox synthesizes never scroll
            self.assert_eventually_equal(lambda: self.evaluate("scrollY > 0"), True)

    def test_landscape_phone_layout_is_mostly_image(self):
        self.open_run(LANDSCAPE_PHONE)
        self.assertGreater(self.get_box(PANES)["height"], 390 / 2)
        for selector in (PANES, "#mark", "#next", "#name"):
            self.assert_in_view(selector, 390)

    def test_landscape_phone_shows_zoom_and_list_and_resets_the_scroll_position(self):
        self.open_run(LANDSCAPE_PHONE, notes=["a long note " * 9] * 5)
        self.press(*"x3")
        self.assertGreater(self.get_box("#rows")["height"], 100)
        self.evaluate("document.querySelector('main').scrollTop = 300")
        self.click("#next", device="touch")
        for selector in (PANES, "#zoom-in", "#zoom-out", "#views", "#copy-marked"):
            self.assert_in_view(selector, 390)

    def test_readout_text_never_overlaps(self):
        self.open_run(PHONE)
        for width in (320, 390, 768, 820, 900, 960, 1100):
            self.browser.resize(width, 800)
            self.wait_for_render()
            longest = ["12345, 12345", *["255 255 255 255"] * 2, "-255 -255 -255 -255"]
            self.map_elements(
                "#readings code", f"(code, index) => (code.textContent = {longest}[index])"
            )
            self.assert_no_overlap("#readings span, #readings code")
            self.assertLessEqual(
                self.map_elements("#readings .delta code", GET_TEXT_BOX)[0]["right"], width
            )
