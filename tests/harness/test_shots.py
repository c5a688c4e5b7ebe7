"""Comparing shots: thresholds, extra runs, crops, skips, --shot and --repeat."""

import shutil

from tests.harness.frames import (
    CHANGED,
    FLAT,
    FOUR,
    ONE,
    THREE,
    TWO,
    WHITE,
    make_scene,
    paint_frame,
)
from tests.harness.project import (
    UPDATE,
    ProjectTest,
    format_screenshot_log,
    make_extra_run,
    make_save_action,
)

TWO_WITH_PATCH = make_scene(2, ((20, 16, 3, 2), WHITE))
LAX = {"match_pct": 99, "max_delta": 255, "psnr_db": 20}


class ComparisonTest(ProjectTest):
    def test_failure_gives_the_bounds_the_diff_and_the_region(self):
        self.demo.configure_stub(make_save_action(ONE, TWO_WITH_PATCH, THREE))
        diff = self.demo.screenshots / "diffs/two.diff.png"
        self.assertEqual(
            self.assert_fails([], 1).stdout.splitlines()[-3:],
            [
                "[render-verify] 1 of 3 shots FAIL",
                "  - two: max_delta 255 > 64; match_pct 99.219% < 99.9%; psnr 21.07dB < 35.0dB"
                f"  diff={diff}",
                "    6 pixels changed, within x,y,w,h = 20,16,3,2;"
                " local: brighter by 255.0 levels on average",
            ],
        )
        self.assertEqual(list(diff.parent.glob("*.png")), [diff])

    def test_swapped_shots_are_recognised_in_any_encoding(self):
        for alpha in (False, True):
            self.demo.configure_stub(
                make_save_action(make_scene(2, alpha=alpha), make_scene(1, alpha=alpha), CHANGED)
            )
            checks = self.assert_fails([], 1).checks
            self.assertEqual(
                [check["reasons"][1:] for check in checks.values()],
                [[f"this capture equals the reference of shot {s}"] for s in ("two", "one")] + [[]],
            )

    def test_thresholds_of_one_shot_merge_over_the_manifests(self):
        self.demo.configure_stub(
            make_save_action(make_scene(1, ((20, 16, 3, 2), WHITE)), TWO_WITH_PATCH, THREE)
        )
        self.demo.write_manifest(
            thresholds=LAX, overrides={"two": {"thresholds": {"max_delta": 254}}}
        )
        result = self.assert_fails([], 1, "1 of 3 shots FAIL")
        self.assertEqual(result.checks["two"]["reasons"], ["max_delta 255 > 254"])

    def test_ignored_region_is_left_out_and_its_share_is_shown(self):
        self.demo.configure_stub(make_save_action(ONE, TWO_WITH_PATCH, THREE))
        self.demo.write_manifest(overrides={"two": {"ignore": [[16, 12, 16, 12]]}})
        self.assertIn("25.0% ignored", self.assert_passes().stdout)
        self.demo.write_manifest(overrides={"two": {"ignore": [[21, 12, 11, 12]]}})
        self.assert_fails([], 1, "2 pixels changed")

    def test_ignoring_entire_frame_is_error(self):
        self.demo.write_manifest(overrides={"two": {"ignore": [[0, 0, 16, 99], [16, 0, 16, 24]]}})
        self.assert_reference_not_updated(2, "whole 32x24 frame")

    def test_bad_references_are_error_rows(self):
        (self.demo.references / "one.png").unlink()
        self.demo.write_references(two=TWO[:40])
        result = self.assert_fails([], 2, "missing reference", "--update-references", "truncated")
        self.assertEqual(result.statuses, {"one": "ERROR", "two": "ERROR", "three": "PASS"})
        self.assertEqual(self.assert_fails(["--allow-missing"], 2).statuses["two"], "ERROR")

    def test_allow_missing_counts_skips_but_never_passes_on_them_alone(self):
        (self.demo.references / "one.png").unlink()
        self.assert_passes("--allow-missing", verdict="all 2 shots PASS (1 skipped)")
        shutil.rmtree(self.demo.references)
        self.assert_fails(["--allow-missing"], 2, "nothing was checked (3 skipped)")

    def test_allow_missing_still_fails_named_backend_without_references(self):
        self.demo.write_manifest(structural={"one": [{"metric": "clip", "min_occupancy": 0}]})
        self.assert_fails(["--backend", "linx", "--allow-missing"], 2, "no references found")


class ExtraRunTest(ProjectTest):
    def configure_night_pass(self, action, **keys):
        self.demo.write_manifest(extra_runs=[make_extra_run("night", "four", "five", **keys)])
        self.demo.write_references(four=FOUR, five=CHANGED)
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE), action)

    def test_capture_offset_counts_from_either_end(self):
        log = format_screenshot_log("x", "four", "five", "y")
        for offset in (1, -3):
            self.configure_night_pass(
                make_save_action(FLAT, FOUR, CHANGED, FLAT, log=log), capture_offset=offset
            )
            result = self.assert_passes(verdict="all 5 shots PASS")
            self.assertEqual(list(result.checks)[3:], ["night:four", "night:five"])

    def test_capture_offset_out_of_range_fails(self):
        for offset in (1, -3):
            self.configure_night_pass(make_save_action(FOUR, CHANGED), capture_offset=offset)
            self.assert_fails([], 1, "2 saved, but the manifest needs 3")

    def test_capture_offset_that_contradicts_log_fails(self):
        log = format_screenshot_log("four", "five", "y")
        self.configure_night_pass(make_save_action(FOUR, CHANGED, ONE, log=log), capture_offset=-2)
        self.assert_fails(UPDATE, 1, "captures four as frame 1, but the manifest has it as frame 2")

    def test_diffs_of_every_pass_are_written_outside_screenshot_directory(self):
        self.configure_night_pass(make_save_action(FOUR, ONE))
        self.demo.write_references(one=make_scene(7))
        self.assert_fails([], 1)
        diffs = self.demo.screenshots.with_name("render_verify_diffs").glob("*.png")
        self.assertEqual(sorted(path.name for path in diffs), ["five.diff.png", "one.diff.png"])

    def test_thresholds_are_inherited_and_size_is_not(self):
        night = make_extra_run("night", "four", thresholds={"max_delta": 255})
        self.demo.write_manifest(
            size=[32, 24], thresholds={**LAX, "max_delta": 0}, extra_runs=[night]
        )
        self.demo.write_references(four=make_scene(4, size=(40, 30)))
        self.demo.configure_stub(
            make_save_action(ONE, TWO, THREE),
            make_save_action(make_scene(4, ((0, 0, 2, 2), WHITE), size=(40, 30))),
        )
        self.assert_passes(verdict="all 4 shots PASS")

    def test_shot_flag_skips_the_passes_that_it_does_not_need(self):
        self.configure_night_pass({})
        self.demo.configure_stub(make_save_action(FOUR, CHANGED))
        result = self.assert_passes(
            "--shot", "f*r", "--shot", "night:five", verdict="all 2 shots PASS"
        )
        self.assertIn("left out 3 of 5 shots", result.stdout)
        self.assertEqual(self.get_arguments(), [["--auto-screenshot", "10", "--night"]])

    def test_shot_flag_with_unknown_label_is_error(self):
        self.assert_fails(["--shot", "one", "--shot", "tow"], 2, "did you mean 'two'?")

    def test_shot_flag_narrows_an_update(self):
        self.demo.configure_stub(make_save_action(FOUR, CHANGED, THREE))
        self.assert_exit(self.verify("--shot", "t*", *UPDATE), 0, "left out 1 of 3")
        self.assertEqual(
            (self.demo.read_reference("one"), self.demo.read_reference("two")), (ONE, CHANGED)
        )


class CropTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.demo.write_manifest(size=[32, 24], crops={"two": ["edge"]})

    def configure_crop(self, crop, *frames):
        self.demo.configure_stub(
            make_save_action(*frames, files={"screenshot_000002_two__crop_edge.png": crop})
        )

    def test_flat_crop_is_saved_and_compared_under_crop_name(self):
        self.configure_crop(paint_frame(size=(4, 4)), ONE, TWO, THREE)
        self.assert_exit(self.verify(*UPDATE, "--confirm", "two"), 0, "two__crop_edge.png")
        result = self.assert_passes(verdict="all 4 checks PASS")
        self.assertEqual(result.checks["two:edge"]["kind"], "crop")
        self.configure_crop(paint_frame(size=(4, 4), background=WHITE), ONE, TWO, THREE)
        self.assert_fails([], 1, "1 of 4 checks FAIL", "two__crop_edge.diff.png")

    def test_crop_is_not_counted_as_frame(self):
        self.configure_crop(THREE, ONE, TWO)
        self.assert_fails([], 1, "2 saved")

    def test_missing_crop_fails(self):
        self.assert_reference_not_updated(1, "saved no screenshot_<number>_two__crop_edge.png")


class SkipAndAllowFlatTest(ProjectTest):
    def test_skipped_shot_keeps_its_index_and_never_becomes_reference(self):
        self.demo.write_manifest(skip={"two": "driver bug"})
        (self.demo.references / "two.png").unlink()
        self.demo.configure_stub(make_save_action(ONE, FLAT, THREE))
        result = self.assert_passes(verdict="all 2 shots PASS (1 skipped)")
        self.assertIn("skipped two: driver bug", result.stdout)
        self.assert_fails(["--accept", "two", "--force"], 2, "two")
        self.assert_exit(self.verify(*UPDATE), 0, "nothing to write")
        self.demo.configure_stub(make_save_action(ONE, THREE))
        self.assert_fails([], 1, "too few frames")

    def test_run_with_only_skips_fails(self):
        self.demo.write_manifest(shots=["one"], skip={"one": "driver bug"})
        for args in ((), UPDATE):
            self.assert_fails(args, 2, "nothing was checked")

    def test_allow_flat_is_shown_when_used_and_when_unneeded(self):
        self.demo.write_manifest(allow_flat={"two": "lights out", "three": "once was"})
        self.demo.configure_stub(make_save_action(ONE, FLAT, THREE))
        for result in (self.verify(*UPDATE), self.assert_passes()):
            self.assert_exit(result, 0, "lights out", "allow_flat is unneeded for three")
        self.demo.configure_stub(make_save_action(FLAT, paint_frame(background=WHITE), THREE))
        self.assert_fails([], 1, "one: actual is flat", "two: max_delta")


class RepeatTest(ProjectTest):
    def configure_attempts(self, *second_frames):
        self.demo.configure_stub(
            *(make_save_action(ONE, second, THREE) for second in second_frames)
        )

    def test_deterministic_demo_passes_and_deterministic_change_is_not_flaky(self):
        self.assert_passes("--repeat", "3")
        self.assertEqual(len(self.get_calls()), 3)
        self.configure_attempts(CHANGED)
        self.assertEqual(self.assert_fails(["--repeat", "2"], 1).statuses["two"], "FAIL")

    def test_jitter_is_flaky_with_metrics_and_region(self):
        self.configure_attempts(TWO, TWO, TWO_WITH_PATCH)
        result = self.assert_fails(["--repeat=3"], 1, "runs 1 and 3 differ: max_delta", "20,16,3,2")
        self.assertEqual(result.statuses, {"one": "PASS", "two": "FLAKY", "three": "PASS"})

    def test_jitter_within_the_bounds_passes(self):
        self.demo.write_manifest(thresholds=LAX)
        self.configure_attempts(TWO, TWO_WITH_PATCH)
        self.assert_passes("--repeat", "2")

    def test_flaky_shot_never_becomes_a_reference(self):
        self.configure_attempts(*[CHANGED, FOUR] * 2)
        self.assert_fails(["--repeat", "2", *UPDATE], 1, "FLAKY")
        self.assertNotIn("--accept", self.assert_fails(["--repeat", "2"], 1).output)
        self.assert_fails(["--accept", "two", "--force"], 1, "FLAKY", "runs 1 and 2 differ")

    def test_flat_or_corrupt_frame_of_later_attempt_fails(self):
        faint = paint_frame(((0, 0, 1, 1), (1, 1, 1)))
        self.demo.write_references(two=faint)
        for later, cause in ((FLAT, "actual is flat"), (faint[:-20], "truncated")):
            self.configure_attempts(faint, later)
            self.assert_fails(["--repeat", "2"], 1, "fails in run 2", cause)

    def test_crash_of_a_later_run_makes_no_shot_flaky(self):
        self.demo.configure_stub(
            make_save_action(ONE, CHANGED, THREE), make_save_action(ONE, exit=1)
        )
        result = self.assert_fails(["--repeat", "3"], 1, "exited with code 1", "run 2 of 3")
        self.assertEqual(list(result.statuses.values()), ["CRASH", "PASS", "FAIL", "PASS"])
        self.assertIn("in run 2", result.checks["IRShapeDebug (run)"]["reasons"][0])
        self.assert_fails(["--accept", "--force"], 1, "CRASH")
