"""What an update would write."""

from render_verify import FrameRefused, RenderVerifyError
from render_verify.compare.policy import Policy
from render_verify.references.writer import PendingWrite, save_frames
from tests.evaluation.fixture import BundleTest, make_frame_with_bad_checksum
from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, THREE, TWO, WHITE, make_scene
from tests.harness.project import make_extra_run

LARGE, PATCH = (256, 256), (200, 200, 5, 4)
SCENE = make_scene(1, size=LARGE)


class PlanTest(BundleTest):
    def test_accept_writes_the_named_rows_alone(self):
        self.write_manifest(crops={"one": ["a", "b"]})
        self.write_references(one=ONE, one__crop_a=TWO, one__crop_b=THREE)
        frames = {"one": CHANGED, "one__crop_a": FOUR, "one__crop_b": FOUR}
        self.assertEqual(self.list_written_stems(frames, accept=["one:a"]), ["one__crop_a"])
        self.assertEqual(self.list_written_stems(frames, accept=["one"]), list(frames))
        frames |= {"one": ONE, "one__crop_a": TWO}
        self.assertEqual(self.list_written_stems(frames, accept=[]), ["one__crop_b"])

    def test_rows_that_would_share_a_name_are_accepted_apart(self):
        self.write_manifest(
            ["night"], crops={"night": ["four"]}, extra_runs=[make_extra_run("night", "four")]
        )
        runs = {"night": ONE, "night__crop_four": TWO}, self.make_launch({"four": FOUR}, "night")
        self.assertEqual(
            self.list_written_stems(*runs, accept=["night:four#crop"]), ["night__crop_four"]
        )
        for name in "night:four#shot", "four":
            self.assertEqual(self.list_written_stems(*runs, accept=[name]), ["four"])
        with self.assertRaisesRegex(RenderVerifyError, "did you mean 'night:four#"):
            self.list_written_stems(*runs, accept=["night:four"])

    def test_corrupt_capture_equal_to_reference_blocks_update(self):
        corrupt = make_frame_with_bad_checksum()
        self.write_manifest()
        self.write_references(one=corrupt)
        self.assert_update_refused({"one": corrupt}, "Adler-32")

    def test_change_in_ignored_region_is_written(self):
        self.write_manifest(overrides={"one": {"ignore": [[24, 16, 8, 8]]}})
        self.write_references(one=ONE)
        self.assertEqual(
            self.list_written_stems({"one": make_scene(1, ((30, 22, 1, 1), WHITE))}), ["one"]
        )
        self.assertEqual(self.list_written_stems({"one": make_scene(1, alpha=True)}), [])

    def test_guarded_save_applies_ignored_regions(self):
        path, policy = self.directory / "frame.png", Policy(ignore=[(4, 4, 8, 8)])
        with self.assertRaisesRegex(FrameRefused, "the frame is flat"):
            save_frames([PendingWrite(str(path), "", lambda: ONE, policy)])
        self.assertFalse(path.exists())

    def test_flat_reference_is_replaced(self):
        self.write_manifest()
        self.write_references(one=FLAT)
        self.assertEqual(self.list_written_stems({"one": ONE}), ["one"])

    def test_failed_launch_blocks_valid_frames(self):
        self.write_manifest()
        for key in "crashes", "errors":
            self.assert_update_refused(self.make_launch({"one": ONE}, **{key: ["oops"]}), "oops")


class SuspectTest(BundleTest):
    def get_suspect_reasons(self, *launches):
        return [" ".join(check.suspect_reasons) for check in self.evaluate(*launches).values()]

    def test_drifting_pass_may_be_suspect(self):
        self.write_manifest(["one", "two"])
        self.write_references(
            one=SCENE, two=(drifted := make_scene(1, (PATCH, (20, 20, 20)), size=LARGE))
        )
        self.assertIn(
            "the reference of shot two",
            self.get_suspect_reasons({"one": drifted, "two": drifted})[0],
        )

    def test_large_capture_over_corrupt_reference_is_treated_as_new(self):
        self.write_manifest()
        self.write_references(one=ONE[:-9])
        self.assertIn("no detail in its middle", self.get_suspect_reasons({"one": SCENE})[0])

    def test_allow_flat_exempts_a_shots_crops(self):
        self.write_manifest(allow_flat={"one": "a fade"}, crops={"one": ["c"]})
        self.assertEqual(self.get_suspect_reasons({"one": SCENE, "one__crop_c": FLAT}), ["", ""])

    def test_detail_and_flatness_go_by_the_shots_tolerance(self):
        faint = make_scene(1, ((100, 100, 9, 9), (5, 5, 5)), size=LARGE)
        self.write_manifest(thresholds={"per_pixel_tol": 4})
        self.assertEqual(self.get_suspect_reasons({"one": faint}), [""])
        self.write_manifest(thresholds={"per_pixel_tol": 255})
        self.assert_update_refused({"one": faint}, "actual is flat")

    def test_frozen_frame_rule_uses_order_of_first_repeat(self):
        self.write_manifest(["one", "two"])
        statuses = self.get_suspect_reasons({"one": ONE, "two": ONE}, {"two": ONE, "one": ONE})
        self.assertEqual(list(map(bool, statuses)), [False, True])
