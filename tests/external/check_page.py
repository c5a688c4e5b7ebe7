"""The review page's views, its pixels and its kinds of row, in Chromium and in Firefox."""

import json
import random
import shlex
import struct
import sys
import zlib

from render_verify import read_png
from render_verify.png.chunks import SAMPLES, SIGNATURE, build_chunk
from render_verify.results import CheckResult, Status, SuggestedAction
from tests import oracle, pictures
from tests.commands import run_tool
from tests.external.page_case import (
    CHANGED,
    HEIGHT,
    LAPTOP,
    PANES,
    PHONE,
    RED,
    WIDTH,
    PageCheck,
    get_scene_colour,
    run_in_both_browsers,
    write_scene,
)
from tests.report.test_html import HOSTILE_SHOWN, hostile_result, result_of

# Each pass as its left, top, column step and row step.
ADAM7 = [
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4),
    (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2),
]  # fmt: skip
DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}

# Saves one frame, then exits with the code in its second argument.
DEMO = """
import os, shutil, sys
shutil.copy("actual/shot.png", os.path.join(sys.argv[1], "screenshot_1.png"))
os.write(1, b"<b>log</b> tail \\xff")
sys.exit(int(sys.argv[2]))
"""


def build_noise_png(colour_type, depth, interlaced, keyed, width=13, height=11):
    """Random bytes behind every filter type are a legal image, if the palette is full."""
    noise = random.Random(1)
    stream = bytearray()
    for left, top, column_step, row_step in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        length = (len(range(left, width, column_step)) * SAMPLES[colour_type] * depth + 7) // 8
        for line, _ in enumerate(range(top, height, row_step)):
            # The first line is all zeros, to match the colour key.
            stream += bytes([line % 5]) + (noise.randbytes(length) if stream else bytes(length))
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    chunks = [(b"IHDR", header), (b"gAMA", struct.pack(">I", 100_000))]
    if colour_type == 3:
        chunks.append((b"PLTE", noise.randbytes(3 << depth)))
    if keyed:
        chunks.append((b"tRNS", b"\x40" if colour_type == 3 else bytes(2 * SAMPLES[colour_type])))
    deflated = zlib.compress(stream)
    chunks += [(b"IDAT", deflated[:9]), (b"IDAT", deflated[9:]), (b"IEND", b"")]
    return SIGNATURE + b"".join(build_chunk(*chunk) for chunk in chunks)


@run_in_both_browsers
class Views(PageCheck):
    def open_shot(self, **options):
        self.write_pair("shot.png")
        self.open_comparison(**options)

    def test_row_opens_on_changed_region_with_metrics_and_bounds(self):
        self.open_shot()
        self.assert_panes("Reference", "Capture", "Diff")
        self.assertEqual(self.get_zoom(), 24)
        self.assertEqual(
            self.get_center_colours(), [get_scene_colour(202, 51), RED, (192, 164, 255)]
        )
        self.assert_text(".metric.violated > *", "Max delta ≤ 64", "80 ✕")
        self.assert_text(".metric.satisfied dt", "Match ≥ 99.9%", "PSNR ≥ 35 dB")

    def test_zoomed_pixels_are_unblended_and_equally_wide(self):
        for screen in (LAPTOP, PHONE):
            self.open_shot(screen=screen)
            self.evaluate("viewer.selectPixel(null)")
            self.press("o", "z", "+", "+")
            line = self.get_center_rows()[0]
            displayed = line[len(line) // 2 - 60 : len(line) // 2 + 60]
            self.assertLessEqual(set(displayed), {get_scene_colour(x, 51) for x in range(WIDTH)})
            self.assertEqual({displayed.count(colour) for colour in displayed[3:-3]}, {3})

    def test_slider(self):
        self.open_shot()
        self.press("2")
        self.assert_panes("Reference", "Capture")
        for handle in (PANES, ".knob"):  # the divider starts in the center of the pane
            self.drag(handle, 100, 0)
            self.assertEqual(self.get_center_colours(), [get_scene_colour(202, 51)])
            self.press(*"[[[")
            self.assertEqual(self.get_center_colours(), [RED])

    def test_zoom_gestures_work_on_the_divider(self):
        self.open_shot()
        self.press("2")
        center = self.get_center(PANES)
        self.browser.scroll_wheel(center, 240)
        self.assert_eventually_equal(self.get_zoom, 12)
        self.browser.double_click(center)
        self.assert_eventually_equal(self.get_zoom, 24)
        paths = (
            [self.get_center(PANES, 0, side * gap) for gap in (20, 40, 80)] for side in (-1, 1)
        )
        self.browser.drag(*paths, device="touch")
        self.assertGreater(self.get_zoom(), 24)

    def test_shift_arrow_moves_the_boxed_pixel(self):
        self.open_shot()
        self.browser.drag([self.get_center(PANES, 24 * 4)])
        self.browser.move_pointer((0, 0))
        self.press("Shift ArrowUp", "Shift ArrowRight")
        self.assert_text(".position code", "207, 50")
        self.press("w", *["Shift ArrowRight"] * 12)
        self.assert_text(".position code", "212, 52")

    def test_exposure_and_grid(self):
        self.open_shot()
        self.press("e")
        self.assertEqual(self.get_center_colours()[:2], [(255, 102, 200), (255, 20, 40)])
        self.assert_text("#readings .actual code", "250 10 20 255")
        self.press(*"Eo")
        self.evaluate("viewer.selectPixel(null)")
        scene_colours = {get_scene_colour(x, 51) for x in range(WIDTH)}
        self.assertFalse(set(self.get_center_rows()[0]) <= scene_colours)
        self.press("p")
        self.assertLessEqual(set(self.get_center_rows()[0]), scene_colours)

    def open_frame_wide_drift(self, reason):
        """Open a drift of 1 in blue, whose worst pixel, (5, 5), is outside its patch."""
        reference = write_scene(self.directory / "before.png")
        actual = write_scene(self.directory / "after.png", (5, 5, 1, 1), blue_offset=1)
        metrics = {"drift": True, "patch_region": CHANGED, "changed_region": (0, 0, WIDTH, HEIGHT)}
        artifacts = {"reference": reference, "actual": actual}
        check = CheckResult(
            "a", "shot", Status.PASS, [reason], metrics=metrics, artifacts=artifacts
        )
        self.open_result(result_of(check))

    def test_frame_wide_drift_opens_on_the_frame_with_a_visible_diff_and_divider(self):
        self.open_frame_wide_drift("mean_shift 1.000 > 0.5")
        self.assertEqual(self.get_zoom(), 1)
        self.assertEqual(self.get_center_colours()[2], (0, 0, 64))
        self.assert_contains("figcaption .diff", "64 \N{MULTIPLICATION SIGN} delta")
        self.press("d")
        self.assertEqual(self.get_center_colours()[2], (0, 0, 4))
        self.press("2")
        (row,) = self.get_center_rows()
        self.assertIn((255, 255, 255), row[len(row) // 2 - 2 : len(row) // 2 + 3])

    def test_readout_describes_only_a_visible_pixel(self):
        self.open_frame_wide_drift("patch_px 25 > 16")
        for keys, pixel in (("", "200, 52"), ("w", "5, 5"), ("r", "200, 52")):
            self.press(*keys)
            self.assert_text(".position code", pixel)
        self.drag(PANES, -300, 0)
        self.browser.move_pointer((0, 0))
        self.assert_text(".position code", "\N{EN DASH}")

    def test_flip_automatically_and_manually(self):
        self.open_shot()
        self.click("button[data-view=flip]")
        self.assert_panes("Reference")
        self.assert_panes("Capture")
        seen = set()
        for _ in range(2):
            self.press("Space")
            seen.add((*self.get_texts("figcaption b"), *self.get_center_colours()))
        self.assertEqual(seen, {("Reference", get_scene_colour(202, 51)), ("Capture", RED)})

    def test_diff_and_highlight(self):
        self.open_shot()
        self.press("V")
        self.assert_panes("Diff")
        self.press("h")
        self.assertEqual(self.get_center_colours(), [(255, 64, 224)])
        self.press("v")
        self.assert_panes("Reference", "Capture", "Diff")

    def test_panes_pan_and_zoom_together_by_mouse_and_keys(self):
        self.open_shot()
        self.drag(PANES, 24 * 5, -24 * 3)
        self.assertEqual(self.get_center_colours(), [get_scene_colour(197, 54)] * 2 + [(0, 0, 0)])
        self.press("ArrowUp", "ArrowLeft")
        self.assertEqual(self.get_center_colours(), [get_scene_colour(195, 52)] * 2 + [(0, 0, 0)])
        self.assert_text(".position code", "195, 52")
        for key, zoom in (("+", 32), ("-", 24), ("0", 1), ("r", 24), ("z", 1), ("w", 24)):
            self.press(key)
            self.assertEqual(self.get_zoom(), zoom, key)

    def test_wheel_zooms_about_the_pointer(self):
        self.open_shot()
        self.point_at(PANES, 24 * 4)
        self.assert_text(".position code", "206, 51")
        self.browser.scroll_wheel(self.get_center(PANES, 24 * 4), -240)
        self.assert_eventually_equal(self.get_zoom, 48)
        self.assert_text(".position code", "206, 51")

    def test_magnifier_follows_the_pointer(self):
        self.open_shot()
        self.press("m", "0")
        self.assertEqual(self.get_center_colours(".magnifier canvas")[1], RED)
        self.point_at(PANES)
        pixel = map(int, self.get_texts(".position code")[0].split(","))
        self.assertEqual(
            self.get_center_colours(".magnifier canvas")[:2], [get_scene_colour(*pixel)] * 2
        )

    def test_key_guide(self):
        self.open_shot()
        self.press("?")
        self.assert_contains("dialog", "Next row to review")
        self.press("Escape")
        self.assert_text("dialog")


@run_in_both_browsers
class Pixels(PageCheck):
    def get_layers(self, role):
        """Return the RGBA bytes of the layer `role`, by row name."""
        layers = self.evaluate(f"""(async () => {{
          const layers = [];
          for (const row of rows) {{
            openRow(row);
            while (comparison.isLoading) await new Promise((resolve) => setTimeout(resolve));
            const {{ pixels }} = comparison.images.{role}.layer;
            layers.push([row.name, [...new Uint8Array(pixels.buffer)]]);
          }}
          return layers;
        }})()""")
        return dict(layers)

    def test_colour_under_zero_alpha_is_preserved(self):
        self.write_pair("shot.png", alpha=0)
        self.open_comparison()
        self.assertEqual(self.get_center_colours()[:2], [get_scene_colour(202, 51), RED])
        self.point_at(PANES)
        self.assert_text("#readout code", "202, 51", "202 51 100 0", "250 10 20 0", "+48 -41 -80 0")
        self.press("a")
        self.assertEqual(self.get_center_colours()[:2], [(0, 0, 0)] * 2)

    def test_every_png_format_decodes_like_read_png(self):
        files = [
            build_noise_png(colour_type, depth, interlaced, keyed)
            for colour_type, depths in DEPTHS.items()
            for depth in depths
            for interlaced in (False, True)
            for keyed in {False, colour_type < 4}
        ]
        for colour_type in (oracle.RGB, oracle.RGBA):  # with runs of equal pixels
            form = pictures.Format(random.Random(2), colour_type, 8)
            files += (form.encode(form.bands(23, 40), [kind]) for kind in oracle.FILTERS)
        paths = [self.write(f"{i}.png", data) for i, data in enumerate(files)]
        checks = (
            CheckResult(p.name, "shot", Status.FAIL, artifacts={"actual": str(p)}) for p in paths
        )
        self.open_result(result_of(*checks))
        layers = self.get_layers("actual")
        for path in paths:
            *_, bytes_per_pixel, pixels = read_png(path)
            displayed = layers[path.name]
            if bytes_per_pixel == 3:
                self.assertEqual(set(displayed[3::4]), {255}, path.name)
                del displayed[3::4]
            self.assertEqual(bytes(displayed), bytes(pixels), path.name)

    def test_computed_diff_equals_diff_file(self):
        form = pictures.Format(random.Random(3), oracle.RGBA, 8)
        for side in ("actual", "reference"):
            self.write(f"{side}/dense.png", form.encode(form.gradient(40, 30), [oracle.PAETH]))
            self.write(f"{side}/noise.png", form.encode(form.opaque_noise(40, 30), [oracle.SUB]))
        self.open_comparison("--ignore", "3,4,10,5")
        layers = self.get_layers("diff")
        self.assertEqual(len(layers), 2)
        for name, displayed in layers.items():
            del displayed[3::4]
            written = self.directory / "diffs" / name.replace(".png", ".diff.png")
            self.assertEqual(
                bytes(min(255, 4 * delta) for delta in displayed), bytes(read_png(written)[-1])
            )

    def test_ignored_pixels_are_outlined_and_never_the_worst(self):
        self.write_pair("shot.png")
        self.open_comparison("--ignore", "200,50,4,3")
        self.assert_text(".position code", "204, 52")
        ignored_outline = (0xB4, 0xB9, 0xC4)
        self.assertIn(ignored_outline, self.get_center_rows()[0])
        self.press("o")
        self.assertNotIn(ignored_outline, self.get_center_rows()[0])


@run_in_both_browsers
class FailedRun(PageCheck):
    def open_run(self, exit_code):
        """Open the page that render-verify writes by default."""
        self.write_pair("shot.png")
        command = [sys.executable, "-c", DEMO, "{screenshot_dir}", str(exit_code)]
        self.write("manifest.json", json.dumps({"shots": ["shot"], "command": command}))
        flags = "--manifest", "manifest.json", "--backend", "reference"
        result = run_tool("render-verify", *flags, cwd=self.directory)
        self.assert_exit(result, 1, "review page: ")
        self.open(
            (self.directory / result.stdout.split("review page: ")[1].splitlines()[0]).as_uri()
        )

    def test_command_on_the_page_accepts_the_capture(self):
        self.open_run(exit_code=0)
        self.assertEqual(self.get_center_colours()[:2], [get_scene_colour(202, 51), RED])
        _python, _script, *flags = shlex.split(*self.get_texts("#command"))
        self.assert_exit(run_tool("render-verify", *flags, cwd=self.directory, stdin="y\n"), 0)
        accepted, capture = (self.directory / side / "shot.png" for side in ("reference", "actual"))
        self.assertEqual(accepted.read_bytes(), capture.read_bytes())

    def test_crash_is_first_with_its_log_and_blocks_accepting(self):
        self.open_run(exit_code=3)
        self.assert_text("#status", "CRASH")
        self.assert_contains("#log pre", "<b>log</b> tail")
        self.press("j")
        self.assert_panes("Reference", "Capture", "Diff")
        self.assert_text("#accept")


@run_in_both_browsers
class Rows(PageCheck):
    def test_keys_step_through_failures_and_the_filter_narrows_them(self):
        self.write_pair("a_same.png", changed=None)
        for name in ("b_cube.png", "c_cone.png", "d_cube.png"):
            self.write_pair(name)
        self.open_comparison()
        self.assert_text("h1", "3 of 4 checks failed")
        self.assert_text(".row .name", "b_cube.png", "c_cone.png", "d_cube.png", "a_same.png")
        for key, name in zip("jjjk", ("c_cone.png", "d_cube.png", "b_cube.png", "d_cube.png")):
            self.press(key)
            self.assert_text("#name", name)
        self.filter_by("CUBE.png")
        self.press("k")
        self.assert_text(".row .name", "b_cube.png", "d_cube.png")
        self.assert_text("#name", "b_cube.png")
        self.click("#show-all")
        self.click(".chip[data-result=PASS]")
        self.assert_text("#name", "a_same.png")
        self.assert_text("#viewer, #next-step")

    def test_flat_resized_missing_and_corrupt_images(self):
        for name in ("blank.png", "lfs.png", "lost.png", "short.png", "small.png"):
            self.write_pair(name)
        write_scene(self.directory / "actual/blank.png", (0, 0, WIDTH, HEIGHT))
        self.write("reference/lfs.png", "version https://git-lfs.github.com/spec/v1")
        (self.directory / "actual/lost.png").unlink()
        self.write("actual/short.png", (self.directory / "actual/short.png").read_bytes()[:-30])
        write_scene(self.directory / "actual/small.png", size=(160, 90))
        self.open_comparison()
        self.assertRegex(self.get_texts(".row .summary")[-1], "^Capture: truncated")
        for selector, phrase in (
            ("figcaption .actual", "one colour"),
            (".error", "No capture"),
            ("figcaption .actual", "160\N{MULTIPLICATION SIGN}90"),
            (".error", "git lfs pull"),
            (".error", "truncated"),
        ):
            self.assert_contains(selector, phrase)
            self.browser.press(*"234whma1j")

    def test_crashed_flaky_structural_and_bare_rows(self):
        pair = self.write_pair("shot.png")
        structural_fields = {
            "metrics": {"hole_ratio": 0.3, "roi": CHANGED},
            "bounds": {"max_hole_ratio": 0.1},
        }
        capture, gone = {"actual": pair["actual"]}, {"actual": str(self.directory / "gone.png")}
        result = result_of(
            CheckResult("run", "run", Status.CRASH, ["SIGSEGV"], log_tail="log tail"),
            CheckResult("jitter", "shot", Status.FLAKY, metrics={"runs": [1, 3]}, artifacts=pair),
            CheckResult(
                "floor:shadow", "structural", Status.FAIL, artifacts=capture, **structural_fields
            ),
            CheckResult("gone", "shot", Status.FAIL, artifacts=gone),
            notes=["1 frame went unchecked"],
        )
        self.open_result(result)
        self.assert_text("#notes li", "1 frame went unchecked")
        self.assert_text("#log pre", "log tail")
        self.press(*"24w+0cxj1")
        self.assert_panes("Run 1", "Run 3", "Diff")
        self.press("j")
        self.assert_text(".metric.violated dt", "hole_ratio ≤ 0.1")
        self.assertIn((0x3D, 0xD6, 0xF5), self.get_center_rows()[0])
        self.press("j")
        self.assert_contains(".error", "did not exist")

    def test_header_has_commit_host_and_time(self):
        metadata = {
            "commit": "0123456789abcdef" * 2,
            "host": "ci-7",
            "time": "2026-03-04T05:06:07Z",
        }
        self.open_result(result_of(CheckResult("a", "shot", Status.PASS), metadata=metadata))
        self.assert_text("#metadata span", "commit 0123456789", "ci-7", "2026-03-04 05:06 UTC")

    def test_drifting_pass_is_reviewed_after_the_failures(self):
        pair = self.write_pair("shot.png")
        drift = {"drift": True, "patch_px": 15, "mean_shift": 0.6, "patch_region": CHANGED}
        drift["changed_region"] = 0, 0, WIDTH, HEIGHT
        same = CheckResult("same", "shot", Status.PASS, metrics={"drift": False})
        drifts = CheckResult("drifts", "shot", Status.PASS, metrics=drift, artifacts=pair)
        actions = {("", "drifts"): SuggestedAction("rv --from ci.zip --accept", "drifts@12")}
        self.open_result(
            result_of(same, drifts, CheckResult("fails", "shot", Status.FAIL), actions=actions)
        )
        self.assert_text(".row .result", "FAIL", "DRIFT", "PASS")
        self.press("j")
        self.assert_text("#status, #position", "DRIFT", "2 of 2")
        self.assertEqual(self.get_center_colours()[:2], [get_scene_colour(202, 51), RED])
        self.assert_text("#command", "rv --from ci.zip --accept drifts@12")
        self.open_result(result_of(same, drifts))
        self.assert_text("h1", "2 checks passed, 1 drifting")

    def test_expected_failure_is_neither_a_pass_nor_a_failure(self):
        fields = {"metrics": {"max_delta": 80}, "bounds": {"max_max_delta": 64}}
        check = CheckResult("a", "shot", Status.XFAIL, artifacts=self.write_pair("a.png"), **fields)
        actions = {("", "a"): SuggestedAction("rv --accept", "a@12")}
        self.open_result(result_of(CheckResult("b", "shot", Status.PASS), check, actions=actions))
        self.assert_text("h1, #status", "1 check passed, 1 expected failure", "XFAIL")
        self.assert_panes("Reference", "Capture", "Diff")
        self.assert_text(".metric.violated dd, #command", "80 ✕", "rv --accept a@12")
        self.press("A")
        self.assert_text(".row.marked, #mark-listed")

    def test_changed_references_are_neither_passes_nor_failures(self):
        pair = self.write_pair("shot.png")

        def make_change(how, *roles):
            files = {role: pair[role] for role in roles}
            return CheckResult(
                f"linux/{how}", "reference", Status.PASS, metrics={"change": how}, artifacts=files
            )

        checks = (
            make_change("added", "actual"),
            make_change("removed", "reference"),
            make_change("changed", *pair),
        )
        unreadable = CheckResult("linux/lfs", "reference", Status.ERROR, ["not fetched"])
        metadata = {"base": "abcdef0123456789"}
        self.open_result(result_of(*checks, metadata=metadata))
        self.assert_text("h1, #metadata", "3 references changed", "since abcdef0123")
        self.assert_text(".row .result", "ADDED", "REMOVED", "CHANGED")
        for absent in ("No file before the change", "No file after the change"):
            self.assert_panes("Before", "After")
            self.assert_text(".error", absent)
            self.press("j")
        self.assert_panes("Before", "After", "Diff")
        self.assertNotRegex(self.evaluate("document.body.innerText"), "(?i)pass|fail|next step")
        self.open_result(result_of(checks[0], unreadable, metadata=metadata))
        self.assert_text("h1, #status", "1 reference changed, 1 unreadable", "ERROR")
        self.open_result(result_of(metadata=metadata))
        self.assert_text("h1", "No reference changed")

    def test_users_text_stays_text(self):
        self.open_result(hostile_result())
        for selector in (
            "#log pre",
            "#reasons",
            "#suspect-reasons",
            "#instruction",
            "#notes li",
            "#metadata span",
        ):
            self.assertEqual(self.get_texts(selector)[0][-len(HOSTILE_SHOWN) :], HOSTILE_SHOWN)
        self.assert_text("#command", f"{HOSTILE_SHOWN} {HOSTILE_SHOWN}")
        self.click("#files summary")
        self.assert_text("#files code", HOSTILE_SHOWN, HOSTILE_SHOWN)
        self.assertEqual(self.evaluate("document.images.length"), 0)

    def test_run_without_checks_is_reported_as_failed(self):
        self.open_result(result_of())
        self.assert_text("#summary[data-result=FAIL] h1", "Nothing was checked")
        self.press(*"jk234wrxcCgA0+", "Space", "ArrowUp")

    def test_two_thousand_rows(self):
        pair = self.write_pair("shot.png")
        checks = (CheckResult(f"shot{i}", "shot", Status.FAIL, artifacts=pair) for i in range(2000))
        self.open_result(result_of(*checks))
        self.press("k")
        self.assert_text("#position", "2000 of 2000")
        self.assertLessEqual(
            self.get_box(".row[aria-current]")["bottom"], self.get_box("#rows")["bottom"] + 1
        )
        self.filter_by("shot50")
        self.assert_text("#position", "1 of 11")
