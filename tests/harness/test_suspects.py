"""Captures that pass the flat-image check but are suspect, and passes that drift."""

import random

from tests.commands import build_command_line, build_environment
from tests.harness.frames import (
    CHANGED,
    FOUR,
    ONE,
    THREE,
    TWO,
    WHITE,
    make_lfs_pointer,
    make_scene,
    paint_frame,
)
from tests.harness.producer import COMMAND, ProducerTest, parse_printed_command
from tests.harness.project import UPDATE
from tests.terminal import Terminal

LARGE = (320, 256)
COUNTER = ((2, 2, 14, 5), WHITE)


def make_frame_with_cells(count, seed=0, first=COUNTER):
    """Return a frame with detail in `count` central cells and in the overlay patch `first`."""
    positions = [(x, y) for x in range(4, 28) for y in range(4, 28)]
    cells = random.Random(seed).sample(positions, count)
    return paint_frame(
        first, *(((10 * x + 3, 8 * y + 3, 3, 3), WHITE) for x, y in cells), size=LARGE
    )


SCENE, COUNTER_ONLY = make_frame_with_cells(98), make_frame_with_cells(0)


class SuspectTest(ProducerTest):
    def assert_suspect(self, label, phrase):
        """Assert that update and accept refuse `label` until the printed command confirms it."""
        self.assert_refused(UPDATE, 1, f"{label} is suspect", phrase)
        self.assertNotRegex(self.verify().stdout, f"--accept.*{label}@")
        self.assert_refused(["--accept", label], 1, phrase, stdin="y\ny\n")
        result = self.assert_refused(["--accept", "--force"], 1, phrase)
        self.assert_exit(
            self.call(*parse_printed_command(result.stderr, "are right: ")), 0, "FRAME_SAVED"
        )
        self.assert_exit(self.verify(), 0)

    def assert_written(self):
        self.assert_exit(self.verify(*UPDATE), 0, "FRAME_SAVED")

    def test_detail_under_25_percent_of_reference_is_suspect(self):
        self.write_references(four=SCENE)
        self.set_frames(four=make_frame_with_cells(22))
        self.assert_suspect("four", "detail in 24 of 1024 cells, where its reference has 100")

    def test_capture_that_differs_from_unfetched_lfs_pointer_is_suspect(self):
        self.set_frames(four=SCENE)
        self.write_references(four=make_lfs_pointer(SCENE))
        self.assert_written()
        self.set_frames(four=make_frame_with_cells(22))
        self.write_references(four=make_lfs_pointer(SCENE))
        self.assert_suspect("four", "git lfs pull")

    def test_detail_at_25_percent_of_reference_is_not_suspect(self):
        self.write_references(four=SCENE)
        self.set_frames(four=make_frame_with_cells(23))
        self.assert_written()

    def test_new_capture_is_compared_with_every_other_backend(self):
        self.write_references("gpu-a", four=SCENE), self.write_references("gpu-b", one=ONE)
        self.set_frames(four=make_frame_with_cells(10))
        self.assert_suspect("four", "every other backend has at least 100")
        (self.references / "four.png").unlink()
        self.write_references("gpu-b", four=make_frame_with_cells(12))
        self.assert_written()

    def test_new_capture_with_empty_centre_is_suspect(self):
        self.set_frames(four=COUNTER_ONLY)
        self.assert_suspect("four", "no detail in its middle")

    def test_empty_centre_is_allowed_for_small_or_existing_shot(self):
        self.set_frames(four=paint_frame(COUNTER, size=(255, 256)), five=COUNTER_ONLY)
        self.write_references(five=make_frame_with_cells(1))
        self.assert_written()

    def test_new_flat_crop_is_suspect(self):
        self.write_manifest(crops={"two": ["c"]})
        self.set_frames(two__crop_c=paint_frame(size=(4, 4)))
        self.assert_suspect("two:c", "new crop, and flat")

    def test_frozen_frame_is_suspect_in_any_encoding(self):
        self.set_frames(three=CHANGED, two=make_scene(9, alpha=True))
        self.assert_suspect("two", "equals three, saved just before it")

    def test_equal_frames_with_equal_references_are_not_suspect(self):
        self.write_references(two=THREE)
        self.set_frames(three=CHANGED, two=CHANGED)
        self.assert_written()

    def test_equal_non_adjacent_frames_are_not_suspect(self):
        self.set_frames(one=CHANGED, two=CHANGED)
        self.assert_written()

    def test_lagging_frame_is_suspect(self):
        self.set_frames(one=make_scene(2, alpha=True))
        self.assert_suspect("one", "equals the reference of shot two")

    def test_lagging_frame_stays_suspect_after_matching_reference_is_replaced(self):
        self.set_frames(one=CHANGED, two=ONE)
        self.verify()
        self.assert_exit(self.verify("--accept", "one", "--force"), 0, "updated 1")
        self.assert_refused(["--accept", "--force"], 1, "two is suspect")

    def test_frozen_frame_with_changing_ignored_counter_is_suspect(self):
        self.write_manifest(overrides={"two": {"ignore": [[0, 0, 2, 2]]}})
        self.set_frames(three=CHANGED, two=make_scene(9, ((0, 0, 2, 2), WHITE)))
        self.assert_suspect("two", "equals three, saved just before it")

    def test_producer_output_directory_is_not_backend(self):
        self.write_manifest(command=[*COMMAND[:-1], "refs/out"], screenshot_subdir="refs/out")
        self.write_references("gpu", four=SCENE)
        self.set_frames(four=make_frame_with_cells(10))
        self.assert_exit(self.verify(*UPDATE), 1, "every other backend has at least 100")

    def test_change_within_thresholds_is_checked_for_suspects(self):
        faint = make_scene(2, ((0, 0, 1, 1), (1, 1, 1)))
        self.write_references(one=faint)
        self.set_frames(one=TWO)
        self.assert_refused(UPDATE, 1, "one is suspect")

    def test_allow_flat_is_exempt(self):
        self.write_manifest(allow_flat={"four": "a fade", "one": "a fade"})
        self.set_frames(four=COUNTER_ONLY, one=TWO)
        self.assert_written()

    def test_confirm_is_a_glob_that_must_match_each_suspect(self):
        self.set_frames(one=TWO, two=ONE)
        self.assert_refused([*UPDATE, "--confirm", "o*"], 1, "refused 1 suspect capture: two")
        self.assert_refused([*UPDATE, "--confirm", "*", "--confirm", "tow"], 2, "matches no shot")
        self.assert_exit(self.verify(*UPDATE, "--confirm", "o*", "--confirm", "two"), 0)

    def test_terminal_prompts_for_each_suspect(self):
        self.set_frames(one=TWO, two=FOUR)
        command = build_command_line("render-verify", "--manifest", "refs/manifest.json", UPDATE[0])
        for answers, code in ("n", 1), ("yn", 1), ("yy", 0):
            with Terminal(command, self.root, build_environment()) as terminal:
                terminal.expect("right all the same? [y/N]")
                for number, answer in enumerate(answers, 1):
                    terminal.expect("[y/N]", times=number)
                    terminal.answer(answer)
                self.assertEqual(terminal.wait(), code)
            self.assertEqual((self.references / "one.png").read_bytes(), ONE if code else TWO)


class DriftTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.drifted = paint_frame(COUNTER, ((300, 240, 5, 4), (20, 20, 20)), size=LARGE)
        self.write_references(four=COUNTER_ONLY)
        self.set_frames(four=self.drifted)

    def test_drift_passes_with_a_diff_a_page_and_a_command(self):
        result = self.verify("--quiet")
        self.assert_exit(result, 0, "drift in four: patch_px 20 > 16", "300,240,5,4", "review page")
        self.assertEqual(result.stdout.splitlines()[-1], "[render-verify] all 4 shots PASS")
        self.assertRegex(result.stdout, r"---\nfour +PASS.*drift\n\n")
        drifts = {name: check["measures"]["drift"] for name, check in result.checks.items()}
        self.assertEqual(drifts, {"four": True, "one": False, "three": False, "two": False})
        self.assert_refused(["--accept", "--force"], 0, "nothing to accept")
        self.assert_exit(self.call(*parse_printed_command(result.stdout), "--force"), 0)
        self.assertEqual((self.references / "four.png").read_bytes(), self.drifted)

    def test_optional_threshold_turns_drift_into_failure(self):
        self.write_manifest(thresholds={"patch_px": 19})
        self.assert_refused([], 1, "patch_px 20 > 19")
        self.write_manifest(thresholds={"patch_px": 20})
        self.assertNotIn("drift", self.assert_refused([], 0).stdout)

    def test_nearly_flat_frame_is_flat(self):
        self.set_frames(four=paint_frame(((9, 9, 31, 1), WHITE), size=LARGE))
        for arguments in (), [*UPDATE, "--confirm", "*"]:
            self.assert_refused(arguments, 1, "actual is flat")
