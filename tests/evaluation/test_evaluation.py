"""Evaluating a bundle."""

import gc
from unittest import mock

from render_verify.compare.fingerprints import compute_fingerprint
from render_verify.formats import open_image
from render_verify.pipeline import scheduler
from render_verify.png.decode import Image
from tests.evaluation.fixture import BundleTest, make_frame_with_bad_checksum
from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, TWO, WHITE, make_scene
from tests.harness.project import make_extra_run

CORNER = (24, 16, 8, 8)
CLIP = {"metric": "clip", "min_occupancy": 0.01}


def make_frame_with_pixel(value):
    return make_scene(1, ((30, 22, 1, 1), (value,) * 3))


class PolicyTest(BundleTest):
    def test_frame_ignore_does_not_apply_to_crops(self):
        self.write_manifest(crops={"one": ["c"]}, overrides={"one": {"ignore": [CORNER]}})
        self.write_references(one=ONE, one__crop_c=ONE)
        statuses = self.get_statuses(
            {"one": make_frame_with_pixel(255), "one__crop_c": make_frame_with_pixel(255)}
        )
        self.assertEqual(statuses, {"one": "PASS", "one:c": "FAIL"})

    def test_crop_inherits_shot_thresholds(self):
        self.write_manifest(
            crops={"one": ["c"]}, overrides={"one": {"thresholds": {"max_delta": 0}}}
        )
        self.write_references(one=ONE, one__crop_c=ONE)
        self.assertEqual(
            self.get_statuses({"one": ONE, "one__crop_c": make_frame_with_pixel(1)})["one:c"],
            "FAIL",
        )

    def test_altered_capture_is_an_error(self):
        self.write_manifest()
        self.write_references(one=ONE)
        run = self.make_launch({"one": TWO})
        self.write("bundle/1/one.png", ONE)
        self.assertIn("altered since the run", self.evaluate(run)["one"].reasons[0])

    def test_corrupt_capture_is_detected_without_reference(self):
        self.write_manifest()
        row = self.evaluate({"one": make_frame_with_bad_checksum()})["one"]
        self.assertIn("Adler-32", row.reasons[0])

    def test_no_image_outlives_its_shot_without_a_garbage_collection(self):
        self.write_manifest(["equal", "changed", "new", "corrupt", "flat", "bad"])
        self.write_references(equal=ONE, changed=TWO, corrupt=ONE[:60], flat=ONE, bad=ONE)
        frames = {"equal": ONE, "changed": CHANGED, "new": FOUR, "corrupt": TWO, "flat": FLAT}
        gc.collect()
        gc.disable()
        self.addCleanup(gc.enable)
        before = sum(isinstance(item, Image) for item in gc.get_objects())
        self.evaluate({**frames, "bad": make_frame_with_bad_checksum()}, is_updating=True)
        self.assertEqual(sum(isinstance(item, Image) for item in gc.get_objects()), before)

    def test_size_that_differs_on_either_axis_alone_fails(self):
        self.write_references(one=ONE)
        for size in [31, 24], [32, 23]:
            self.write_manifest(size=size)
            self.assertIn("manifest size", self.evaluate({"one": ONE})["one"].reasons[0])

    def test_skipped_frame_does_not_affect_common_size(self):
        self.write_manifest(["one", "two"], skip={"two": "later"})
        self.write_references(one=ONE)
        self.assertEqual(
            self.get_statuses({"one": ONE, "two": make_scene(2, size=(40, 30))})["one"], "PASS"
        )


class RepeatTest(BundleTest):
    def setUp(self):
        super().setUp()
        self.write_manifest()

    def test_consecutive_runs_are_compared(self):
        self.write_references(one=make_frame_with_pixel(100))
        row = self.evaluate(*({"one": make_frame_with_pixel(value)} for value in (100, 108, 92)))[
            "one"
        ]
        self.assertEqual((row.status.value, row.metrics["runs"]), ("FLAKY", [2, 3]))

    def test_every_repeat_is_compared_with_first(self):
        self.write_references(one=make_frame_with_pixel(108))
        row = self.evaluate(*({"one": make_frame_with_pixel(value)} for value in (100, 108, 116)))[
            "one"
        ]
        self.assertEqual((row.status.value, row.metrics["runs"]), ("FLAKY", [1, 3]))

    def test_noise_in_an_ignored_region_is_not_flaky(self):
        self.write_manifest(overrides={"one": {"ignore": [CORNER]}})
        self.write_references(one=ONE)
        self.assertEqual(
            self.get_statuses(
                {"one": make_frame_with_pixel(9)}, {"one": make_frame_with_pixel(255)}
            ),
            {"one": "PASS"},
        )

    def test_runs_that_agree_but_lie_on_either_side_of_a_bound(self):
        self.write_references(one=make_frame_with_pixel(100))
        row = self.evaluate(
            {"one": make_frame_with_pixel(108)}, {"one": make_frame_with_pixel(109)}
        )["one"]
        self.assertIn("fails in run 2, but not in run 1", row.reasons[0])

    def test_later_blank_frame_without_reference_is_flaky(self):
        faint = make_scene(1, ((4, 4, 8, 8), (1, 1, 1)))
        self.assertEqual(self.get_statuses({"one": faint}, {"one": FLAT}), {"one": "FLAKY"})

    def test_failed_later_repeat_makes_no_shot_flaky(self):
        self.write_references(one=ONE)
        later = self.make_launch({"one": TWO}, directory="later", errors=["wrong order"])
        self.assertEqual(
            self.get_statuses({"one": ONE}, later), {"demo (run)": "FAIL", "one": "PASS"}
        )

    def test_remaining_diff_is_of_first_repeat(self):
        self.write_references(one=ONE)
        self.evaluate({"one": make_frame_with_pixel(50)})
        alone = (self.directory / "diffs/one.diff.png").read_bytes()
        self.evaluate({"one": make_frame_with_pixel(50)}, {"one": make_frame_with_pixel(52)})
        self.assertEqual((self.directory / "diffs/one.diff.png").read_bytes(), alone)


class RowNameTest(BundleTest):
    @mock.patch("render_verify.manifest.values.HOST_OS", "linux")  # Windows refuses a colon
    def test_only_names_that_collide_are_qualified(self):
        self.write_manifest(
            ["night", "demo (run)", "night:clip#structural"],
            crops={"night": ["four", "other"]},
            structural={"night": [CLIP, CLIP]},
            extra_runs=[make_extra_run("night", "four")],
        )
        self.evaluate(self.make_launch({}, errors=["too few"]))
        self.assertEqual(
            [check.name for check in self.suite_run.result.checks],
            [
                *("demo (run)2", "night", "night:four#crop", "night:other"),
                *("night:clip#structural2", "night:clip#structural3"),
                *("demo (run)", "night:clip#structural", "night:four#shot"),
            ],
        )


class DuplicateFrameTest(BundleTest):
    def test_only_another_shots_reference_is_named(self):
        self.write_manifest(["one", "two", "three"])
        self.write_references(one=ONE, two=TWO, three=FOUR)
        rows = self.evaluate({"one": make_scene(2, alpha=True), "two": CHANGED, "three": FOUR})
        self.assertEqual(
            [row.reasons[1:] for row in rows.values()],
            [["this capture equals the reference of shot two"], [], []],
        )

    def test_frame_that_differs_in_last_pixel_is_no_duplicate(self):
        self.write_manifest(["one", "two"])
        self.write_references(one=ONE, two=TWO)
        rows = self.evaluate({"one": make_scene(2, ((31, 23, 1, 1), WHITE)), "two": TWO})
        self.assertEqual(rows["one"].reasons[1:], [])


class IdleTimeTest(BundleTest):
    def test_only_task_with_no_backlog_precomputes_complete_fingerprints(self):
        self.write_manifest(["one", "two"])
        self.write_references(one=ONE, two=TWO)
        self.evaluate({"one": TWO, "two": ONE})
        pool = mock.Mock()
        tasks = self.plan.jobs[0].build_tasks(self.suite_run.stored.bundle.launches)
        scheduler._EarlyEvaluator(pool, {}, print)._submit_tasks(tasks)
        first, queued = (call.args[1]().fingerprints for call in pool.submit.call_args_list)
        for path, fingerprint in first.items():
            self.assertEqual(fingerprint, compute_fingerprint(open_image(path), True))
        for path, fingerprint in queued.items():
            self.assertLess(len(fingerprint), len(compute_fingerprint(open_image(path), True)))
        self.assertEqual((len(first), len(queued)), (2, 2))
