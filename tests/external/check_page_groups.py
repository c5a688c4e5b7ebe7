"""The review page's groups, contact sheets and bulk marking, in Chromium and in Firefox."""

import json
import random
import shlex
import sys

from render_verify import write_png
from render_verify.results import Status, SuggestedAction
from tests.commands import run_tool
from tests.external.page_case import (
    LANDSCAPE_PHONE,
    PHONE,
    PageCheck,
    make_acceptable_result,
    make_failure,
    run_in_both_browsers,
    write_scene,
)

GET_MAX_LEVEL = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.reduce((maximum, level, i) => (i % 4 < 3 ? Math.max(maximum, level) : maximum));
}"""
# Copies the frames in "frames" to the directory in its argument.
PRODUCER = "import shutil, sys; shutil.copytree('frames', sys.argv[1], dirs_exist_ok=True)"
COMMAND = "rv --demo cubes --accept"


def get_tile_selector(name, child):
    return f".tile:has([aria-label='Mark {name}']) .{child}"


@run_in_both_browsers
class Groups(PageCheck):
    def open_groups(self, large_count=12, suspects=(), extra_checks=(), **options):
        """Open the groups "small" and "large". In "large/3", one pixel has a much larger delta."""
        reference = write_scene(self.directory / "reference.png")
        uniform = write_scene(self.directory / "uniform.png", blue_offset=1)
        outlier = write_scene(self.directory / "outlier.png", (9, 9, 1, 1), blue_offset=1)
        checks = []
        for group, count, kind in (("large", large_count, "global"), ("small", 2, "edge_noise")):
            metrics = {"change_group": group, "change_kind": kind, "change_description": "darker"}
            for name in (f"{group}/{index}" for index in range(count)):
                actual = outlier if name == "large/3" else uniform
                artifacts = {"reference": reference, "actual": actual}
                checks.append(make_failure(name, metrics=metrics, artifacts=artifacts))
        group_actions = {("cubes", "large"): SuggestedAction(COMMAND, "large@34")}
        result = make_acceptable_result(
            *checks, *extra_checks, suspects=suspects, group_actions=group_actions
        )
        self.open_result(result, **options)

    def test_overview_has_a_sheet_for_each_group_in_which_an_outlier_is_brightest(self):
        self.open_groups(extra_checks=[make_failure("lost", reasons=["not captured"])])
        self.assert_text(
            ".sheet h2",
            "Not in a group · 1 failure",
            "Group 1 · 2 failures",
            "Group 2 · 12 failures",
        )
        self.assert_text(".sheet .change-kind", "edge noise", "global")
        self.assert_text(".preview:not(:has(canvas))", "Not captured")
        levels = self.map_elements(".preview canvas", GET_MAX_LEVEL)
        self.assertEqual(levels, [32] * 5 + [255] + [32] * 8)

    def test_tile_opens_its_row_and_back_returns_to_the_overview(self):
        self.open_groups()
        self.click(get_tile_selector("large/3", "open"))
        self.assert_text("#name, #change-kind, #change p", "cubes / large/3", "global", "Darker")
        self.assertEqual(self.evaluate("location.hash"), "#cubes/large/3")
        self.evaluate("history.back()")
        self.assert_text("#name, .sheet:last-child h2", "Group 2 · 12 failures")
        self.press("g")
        self.assert_text("#name, .sheet", "cubes / large/3")

    def test_few_failures_open_on_the_first_row(self):
        self.open_groups(large_count=8)
        self.assert_text("#name, .sheet", "cubes / small/0")

    def test_group_argument_is_used_only_while_all_of_the_group_is_marked(self):
        self.open_groups()
        self.click(".sheet:last-child .mark-group")
        self.assert_copies("C", f"{COMMAND} large@34", "Copied 1 command")
        self.click(get_tile_selector("large/3", "checkbox"))
        arguments = " ".join(f"large/{index}@12" for index in range(12) if index != 3)
        self.assert_copies("C", f"{COMMAND} {arguments}", "Copied 1 command")
        self.press("A")
        self.assert_copies("C", f"{COMMAND} small/0@12 small/1@12 large@34", "Copied 1 command")
        self.press("A")
        self.assert_text(".row.marked, #marked")

    def test_bulk_marking_never_confirms_a_suspect(self):
        self.open_groups(suspects=["large/3"], link="#cubes/large/0")
        self.filter_by("large")
        for keys in ("G", "A", "xkX"):
            self.press(*keys)
            self.assert_copies("C", f"{COMMAND} large@34", "Copied 1 command")
            self.click("#clear-marks")
        self.press("g")
        self.click(get_tile_selector("large/0", "checkbox"))
        self.shift_click(get_tile_selector("large/11", "checkbox"))
        self.assert_text("#copy-marked, #marked-suspects", "Copy 11 marked")
        self.click(get_tile_selector("large/3", "checkbox"))
        command = f"{COMMAND} large@34 large/3@12 --confirm large/3"
        self.assert_copies("C", command, "Copied 1 command")

    def test_range_and_group_marks_skip_rows_that_the_filter_hides(self):
        self.open_groups()
        self.filter_by("-large/3")
        self.shift_click(get_tile_selector("large/2", "open"))
        self.assert_text(".row.marked .name", "large/2")
        self.shift_click(get_tile_selector("large/5", "open"))
        self.assert_text(".row.marked .name", "large/2", "large/4", "large/5")
        self.click(".sheet:last-child .mark-group")
        self.assert_text(".sheet:last-child h2", "Group 2 · 11 of 12 failures")
        self.assert_text("#copy-marked", "Copy 11 marked")

    def test_shift_click_in_the_list_marks_from_the_open_row(self):
        checks = *map(make_failure, "abcd"), make_failure("e").replace(status=Status.XFAIL)
        self.open_result(make_acceptable_result(*checks), link="#b")
        self.shift_click(".row:last-child")
        self.assert_text(".row.marked .name, #name", "b", "c", "d", "cubes / b")

    def test_only_visible_thumbnails_are_decoded_among_two_thousand(self):
        self.open_groups(large_count=2000)
        self.assert_eventually_equal(lambda: self.evaluate("loader.requestedThumbnails.size"), 0)
        canvas_count = self.evaluate("document.querySelectorAll('.preview canvas').length")
        self.assertIn(canvas_count, range(20, 200))
        self.click(".sheet:last-child .mark-group")
        self.assert_copies("C", f"{COMMAND} large@34", "Copied 1 command")

    def test_phone_can_mark_a_group_and_copy_without_scrolling(self):
        for width, height, pixel_ratio in (PHONE, LANDSCAPE_PHONE):
            self.open_groups(screen=(width, height, pixel_ratio))
            self.click(".mark-group", device="touch")
            self.assert_text("#copy-marked", "Copy 2 marked")
            self.assertLessEqual(self.get_box("#copy-marked")["bottom"], height)
            self.assertLessEqual(self.evaluate("document.documentElement.scrollWidth"), width)
            self.click("#clear-marks", device="touch")
            self.assert_text("#marked")


@run_in_both_browsers
class BulkReview(PageCheck):
    def write_frame(self, index, darkening=0, patch_colour=None):
        """Write a distinct 96x64 frame of 8x8 blocks, with an optional 16x16 patch."""
        generator = random.Random(index)
        rows = []
        for _ in range(8):
            blocks = ([generator.randrange(60, 180) - darkening for _ in "rgb"] for _ in range(12))
            row = b"".join(bytes(colour) * 8 for colour in blocks)
            rows += (bytearray(row) for _ in range(8))
        for row in rows[16:32] if patch_colour else ():
            row[3 * 24 : 3 * 40] = bytes(patch_colour) * 16
        path = self.directory / f"frames/screenshot_{index + 1:06}.png"
        path.parent.mkdir(exist_ok=True)
        write_png(path, 96, 64, b"".join(rows), 3)

    def run_verify(self, *flags):
        arguments = "--manifest", "manifest.json", "--backend", "test", *flags
        return run_tool("render-verify", *arguments, cwd=self.directory)

    def write_references(self, count):
        """Create a project with `count` shots and their references, and return their names."""
        names = [f"shot{index:03}" for index in range(count)]
        command = [sys.executable, "-c", PRODUCER, "{screenshot_dir}"]
        self.write("manifest.json", json.dumps({"shots": names, "command": command}))
        for index in range(count):
            self.write_frame(index)
        self.assert_exit(self.run_verify("--update-references", "--force"), 0)
        return names

    def run_pasted_command(self):
        """Run the command on the clipboard, and return its arguments."""
        _python, _script, *flags = shlex.split(self.paste_text())
        self.assert_exit(run_tool("render-verify", *flags, cwd=self.directory, stdin="y\n"), 0)
        return flags

    def get_failed_names(self):
        self.run_verify("--json", "report.json")
        checks = json.loads((self.directory / "report.json").read_text())["checks"]
        return [check["name"] for check in checks if check["status"] != "PASS"]

    def test_command_for_a_suspect_and_a_group_is_accepted(self):
        names = self.write_references(4)
        for index in (1, 2):
            self.write_frame(index, darkening=12)
        for index in (0, 3):
            pixels = bytes([200 + index] * 3 * 200).ljust(96 * 64 * 3, b"\0")
            write_png(self.directory / f"frames/screenshot_{index + 1:06}.png", 96, 64, pixels, 3)
        self.assert_exit(self.run_verify("--html", "page.html"), 1)
        self.open((self.directory / "page.html").as_uri(), link=f"#{names[0]}")
        self.assert_text("#suspect", "SUSPECT")
        self.press(*"xAC")
        self.run_pasted_command()
        self.assertEqual(self.get_failed_names(), [names[3]])

    def test_ten_outliers_among_150_are_found_and_the_others_accepted_in_three_actions(self):
        names = self.write_references(150)
        outliers = random.Random(1).sample(range(150), 10)
        patch_colours = dict(zip(outliers, [(255, 0, 255), (0, 255, 0)] * 5))
        for index in range(150):
            self.write_frame(index, 0 if index in outliers else 12, patch_colours.get(index))
        self.assert_exit(self.run_verify("--html", "page.html"), 1)
        outlier_names = [names[index] for index in outliers]

        # The outliers are the first thumbnails, in groups of their own, and need no scrolling.
        self.open((self.directory / "page.html").as_uri())
        self.assertCountEqual(self.get_texts(".sheet:not(:last-child) .name"), outlier_names)
        self.assert_text(".sheet:last-child .mark-group", "Mark 140")
        self.assert_eventually_equal(
            lambda: len(self.get_texts(".sheet:not(:last-child) canvas")), 10
        )
        self.click(".sheet:last-child .mark-group")  # action 1
        self.click("#copy-marked")  # action 2
        flags = self.run_pasted_command()  # action 3
        self.assertEqual(len(flags[flags.index("--accept") :]), 2, flags)
        self.assertCountEqual(self.get_failed_names(), outlier_names)
