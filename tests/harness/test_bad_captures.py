"""Runs that must neither pass nor become references."""

from tests.harness.frames import (
    CHANGED,
    DOUBLE_SIZE,
    FLAT,
    FOUR,
    ONE,
    THREE,
    TWO,
    WHITE,
    paint_frame,
    truncate_zlib_stream,
)
from tests.harness.programs import WINDOWS
from tests.harness.project import (
    UPDATE,
    ProjectTest,
    format_screenshot_log,
    make_extra_run,
    make_save_action,
    number_frames,
)

RUN_ROW = "IRShapeDebug (run)"


class BlankFrameTest(ProjectTest):
    def test_flat_frame_error_suggests_allow_flat(self):
        self.demo.configure_stub(make_save_action(CHANGED, FLAT, THREE))
        result = self.assert_reference_not_updated(
            1, "actual is flat", "rgb(0, 0, 0) at 32x24", '"allow_flat": {"two": '
        )
        self.assertEqual(result.statuses, {"one": "FAIL", "two": "FAIL", "three": "PASS"})

    def test_flat_frame_fails_against_an_identical_reference(self):
        self.demo.configure_stub(make_save_action(ONE, FLAT, THREE))
        self.demo.write_references(two=FLAT)
        self.assert_reference_not_updated(1, "actual is flat")

    def test_flat_frame_without_reference_is_not_skipped(self):
        self.demo.configure_stub(make_save_action(ONE, FLAT, THREE))
        (self.demo.references / "two.png").unlink()
        self.assert_fails(["--allow-missing"], 1, "actual is flat")

    def test_flat_reference_fails_regardless_of_thresholds(self):
        self.demo.write_manifest(thresholds={"match_pct": 0, "max_delta": 255, "psnr_db": 0})
        self.demo.write_references(two=FLAT)
        self.assert_fails([], 1, "reference is flat")

    def test_frame_with_content_only_in_ignored_region_is_flat(self):
        self.demo.write_manifest(overrides={"two": {"ignore": [[0, 0, 32, 12]]}})
        self.assert_reference_not_updated(1, "every pixel that is not ignored")

    def test_flat_frame_fails_its_crops_and_structural_checks(self):
        structural_check = {"metric": "shadow", "min_hole_ratio": 0.98}
        self.demo.write_manifest(
            structural_only=["two"], structural={"two": [structural_check]}, crops={"two": ["c"]}
        )
        self.demo.write_references(two__crop_c=FOUR)
        self.demo.configure_stub(
            make_save_action(ONE, FLAT, THREE, files={"screenshot_2_two__crop_c.png": FOUR})
        )
        result = self.assert_reference_not_updated(1, "actual is flat")
        self.assertEqual(
            (result.statuses["two:c"], result.statuses["two:shadow"]), ("FAIL", "FAIL")
        )

    def test_frame_with_one_foreground_pixel_is_not_flat(self):
        self.demo.configure_stub(make_save_action(ONE, paint_frame(((31, 23, 1, 1), WHITE)), THREE))
        self.assert_exit(self.verify(*UPDATE, "--confirm", "two"), 0, "FRAME_SAVED")


class UncleanExitTest(ProjectTest):
    def test_nonzero_exit_after_last_shot_fails_run(self):
        self.demo.configure_stub(
            make_save_action(ONE, CHANGED, THREE, exit=3, log="lost the device \udcff\n")
        )
        result = self.assert_reference_not_updated(
            1, "exited with code 3", "| lost the device \\xff"
        )
        self.assertEqual(
            result.statuses, {RUN_ROW: "CRASH", "one": "PASS", "two": "FAIL", "three": "PASS"}
        )
        self.assertNotIn("--accept", result.output)
        self.assertEqual((self.demo.last_run / "run.log").read_bytes(), b"lost the device \xff\n")

    def test_signal_after_last_shot_fails_run(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, signal="SIGKILL"))
        self.assert_reference_not_updated(
            1, "access violation (0xC0000005)" if WINDOWS else "by SIGKILL"
        )

    def test_signal_reported_as_shell_exit_code_fails_run(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, exit=139))
        self.assert_fails([], 1, "139 (SIGSEGV)")

    def test_failure_line_in_log_fails_run_despite_exit_zero(self):
        for result in ("CRASH exe=IRShapeDebug exit=139 signal=SIGSEGV", "ALIVE-TIMEOUT after=5"):
            with self.subTest(result):
                self.install_fleet_tools(
                    log=f"\x1b[31mir-run: RESULT={result}\x1b[0m\n" + "more\n" * 99
                )
                self.assert_reference_not_updated(1, f"ir-run: RESULT={result}")

    def test_large_log_is_truncated_without_losing_screenshot_entries(self):
        large_log = "GL error\n" * 700_000
        self.demo.configure_stub(
            make_save_action(
                ONE,
                TWO,
                THREE,
                log=f"start\n{large_log}{format_screenshot_log('two')}{large_log}end\n",
            )
        )
        self.assert_fails([], 1, "wrong order", "| end")
        log = (self.demo.last_run / "run.log").read_bytes()
        self.assertEqual((log[:5], len(log) < 5 << 20), (b"start", True))

    def test_crash_in_last_pass_blocks_update_of_first_pass(self):
        self.demo.write_manifest(extra_runs=[make_extra_run("night", "four")])
        self.demo.write_references(four=FOUR)
        self.demo.configure_stub(
            *[make_save_action(ONE, CHANGED, THREE), make_save_action(FOUR, exit=1)] * 2
        )
        result = self.assert_reference_not_updated(1, "night (run)", "exited with code 1")
        self.assertEqual(result.statuses["night (run)"], "CRASH")
        self.assert_fails(["--accept", "two", "--force"], 1, "CRASH")

    def test_crash_takes_precedence_over_missing_reference(self):
        (self.demo.references / "two.png").unlink()
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, exit=1))
        self.assert_fails([], 1, "missing reference", "exited with code 1")


class CorruptFrameTest(ProjectTest):
    def test_corrupt_frame_is_error_row_and_other_shots_are_checked(self):
        corrupt_frames = {"truncated": TWO[:-20], "empty": b"", "zlib": truncate_zlib_stream(TWO)}
        for cause, frame in corrupt_frames.items():
            with self.subTest(cause):
                self.demo.configure_stub(make_save_action(ONE, frame, THREE))
                result = self.assert_reference_not_updated(2, cause, "screenshot_000002.png")
                self.assertEqual(result.statuses, {"one": "PASS", "two": "ERROR", "three": "PASS"})

    def test_corrupt_crop_blocks_update(self):
        self.demo.write_manifest(crops={"two": ["c"]})
        self.demo.write_references(two__crop_c=FOUR)
        crop = {"screenshot_2_two__crop_c.png": truncate_zlib_stream(FOUR)}
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, files=crop))
        self.assert_reference_not_updated(2, "two__crop_c")

    def test_mismatch_with_corrupt_frame_exits_1(self):
        self.demo.configure_stub(make_save_action(CHANGED, TWO[:-20], THREE))
        self.assert_fails([], 1, "truncated", "max_delta")


class FrameSequenceTest(ProjectTest):
    def test_missing_last_frame_fails(self):
        self.demo.configure_stub(make_save_action(ONE, CHANGED))
        result = self.assert_reference_not_updated(
            1, "too few frames: 2 saved, but the manifest needs 3"
        )
        self.assertEqual(result.statuses["three"], "FAIL")

    def test_frames_of_an_earlier_run_do_not_count(self):
        self.assert_passes()
        self.demo.configure_stub(make_save_action())
        self.assert_fails([], 1, f"no screenshot_<number>.png in {self.demo.screenshots}")

    def test_frames_of_an_earlier_pass_do_not_count(self):
        self.demo.write_manifest(extra_runs=[make_extra_run("night", "four")])
        self.demo.write_references(four=ONE)
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE), make_save_action())
        self.assertEqual(self.assert_fails([], 1).statuses["night:four"], "FAIL")

    def test_gap_in_frame_numbers_fails(self):
        self.demo.configure_stub(make_save_action(ONE, files=number_frames(TWO, THREE, first=3)))
        self.assert_reference_not_updated(1, "misnumbered: 1 number missing before 4 (2)")

    def test_frame_numbers_from_zero_fail(self):
        self.demo.configure_stub(
            make_save_action(ONE, TWO, THREE, files=number_frames(FOUR, first=0))
        )
        self.assert_reference_not_updated(1, "numbers start at 1")

    def test_duplicate_frame_number_fails(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, files={"screenshot_2.png": TWO}))
        self.assert_reference_not_updated(1, "have one number")

    def test_huge_frame_number_fails(self):
        self.demo.configure_stub(
            make_save_action(ONE, TWO, THREE, files=number_frames(FOUR, first=10**30))
        )
        self.assert_fails([], 1, "misnumbered")

    def test_reordered_shots_show_both_orders(self):
        self.demo.configure_stub(
            make_save_action(TWO, ONE, THREE, log=format_screenshot_log("two", "one", "three"))
        )
        self.assert_reference_not_updated(
            1, "wrong order", "1=one, 2=two, 3=three", "1=two, 2=one, 3=three"
        )

    def test_fewer_frames_than_logged_fails(self):
        self.demo.configure_stub(
            make_save_action(
                ONE, TWO, THREE, log=format_screenshot_log("one", "two", "three", "four")
            )
        )
        self.assert_reference_not_updated(1, "3 saved, but the demo announced 4")

    def test_frame_order_is_numeric_and_unlogged_labels_are_allowed(self):
        later = {f"screenshot_{number}.png": FLAT for number in range(4, 13)}
        first = {f"screenshot_{n}.png": frame for n, frame in enumerate((ONE, TWO, THREE), 1)}
        self.demo.configure_stub(
            make_save_action(files={**first, **later}, log=format_screenshot_log("one", "other"))
        )
        self.assertIn("9 extra frames went unchecked", self.assert_passes().stdout)


class FrameSizeTest(ProjectTest):
    def test_frame_size_that_differs_from_manifest_fails(self):
        self.demo.write_manifest(size=[16, 12])
        self.assert_reference_not_updated(1, "shape mismatch: actual=32x24", "16x12", "HiDPI")

    def test_frame_size_that_differs_from_other_frames_fails(self):
        self.demo.configure_stub(make_save_action(DOUBLE_SIZE, TWO, THREE))
        result = self.assert_reference_not_updated(1, "shape mismatch: actual=64x48", "32x24")
        self.assertEqual(result.statuses, {"one": "FAIL", "two": "PASS", "three": "PASS"})
        self.assert_fails(["--shot", "one", *UPDATE], 1, "shape mismatch")

    def test_two_frames_of_different_sizes_both_block_update(self):
        self.demo.write_manifest(shots=["one", "two"])
        self.demo.configure_stub(make_save_action(DOUBLE_SIZE, TWO))
        self.assert_fails(["--shot", "one", *UPDATE], 1, "shape mismatch")
        self.assertNotIn("--accept", self.assert_fails([], 1).output)
        self.assert_fails(["--accept", "one", "--force"], 1, "shape mismatch")

    def test_frame_size_that_differs_from_reference_fails(self):
        self.demo.configure_stub(make_save_action(*[DOUBLE_SIZE] * 3))
        self.assert_fails([], 1, "shape mismatch: actual=64x48, reference=32x24")

    def test_override_lets_one_frame_differ(self):
        self.demo.write_references(two=DOUBLE_SIZE)
        self.demo.configure_stub(make_save_action(ONE, DOUBLE_SIZE, THREE))
        for size in (None, [32, 24]):
            self.demo.write_manifest(size=size, overrides={"two": {"size": [64, 48]}})
            self.assert_passes()
