"""--init."""

import json
import shutil
import sys
from unittest import mock

from tests.harness.frames import CHANGED, DOUBLE_SIZE, FLAT, FOUR, ONE, TWO
from tests.harness.producer import COMMAND, SCENES, ProducerTest
from tests.harness.project import OS_NAME, ProjectTest, format_screenshot_log, make_save_action

THRESHOLDS = {"patch_px": 16, "mean_shift": 0.5}


class InitCommandTest(ProducerTest):
    def setUp(self):
        super().setUp()
        shutil.rmtree(self.root / "refs")
        self.manifest = self.root / "refs/manifest.json"

    def run_init(self, *command, **options):
        return self.verify("--init", "--", *command, stdin="y\n", **options)

    def test_init_creates_passing_suite_that_detects_change(self):
        result = self.run_init(*COMMAND)
        self.assert_exit(result, 0, "3 new", "[y/N]")
        self.assertEqual(result.stdout.count("running"), 2)
        expected = {
            "command": COMMAND,
            "shots": "by_name",
            "thresholds": THRESHOLDS,
            "fail_on_log": mock.ANY,
        }
        self.assertEqual(json.loads(self.manifest.read_bytes()), expected)
        self.assertEqual(self.read_stored_files()[f"{OS_NAME}/two.png"], TWO)
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        self.set_frames(two=CHANGED)
        self.assert_exit(self.verify(), 1)
        self.assert_refused(["--init", "--", *COMMAND], 2, "never overwrites")

    def test_output_directory_of_producer_without_placeholder_is_detected(self):
        logo = self.write(self.root / "logo.png", FOUR)
        for output_directory in "out/shots", ".":
            self.assert_exit(self.run_init(*COMMAND[:-1], output_directory), 0, "3 new")
            self.assertEqual(
                json.loads(self.manifest.read_bytes())["screenshot_subdir"], output_directory
            )
            self.assert_exit(self.verify(), 0, "all 3 shots PASS")
            shutil.rmtree(self.root / "refs")
        self.assertTrue(logo.exists())

    def test_flaky_shots_are_reported_with_region_and_not_written(self):
        self.write(self.root / "next.png", CHANGED)
        script = "import shutil, atexit; atexit.register(shutil.copy, 'next.png', 'scenes/two.png')"
        result = self.run_init(sys.executable, "-c", f"{script}; exec(open('produce.py').read())")
        self.assert_exit(result, 1, "two is not deterministic: 128 pixels", "x,y,w,h = 6,4,22,8")
        self.assertNotIn("one is not deterministic", result.output)
        self.assertEqual(list(self.read_stored_files()), ["manifest.json"])

    def test_blank_frame_is_refused_as_in_any_update(self):
        self.set_frames(two=FLAT)
        self.assert_exit(self.run_init(*COMMAND), 1, "actual is flat")
        self.assertEqual(list(self.read_stored_files()), ["manifest.json"])

    def test_no_frames_or_a_crash_writes_nothing(self):
        self.write(self.root / "crash", "")
        self.assert_exit(self.run_init(*COMMAND), 2, "exited with code 1")
        (self.root / "crash").unlink()
        self.set_frames(**dict.fromkeys(SCENES))
        self.assert_exit(
            self.run_init(*COMMAND), 2, "saved no frames", "<label>.png", "{screenshot_dir}"
        )
        self.assertFalse(self.manifest.exists())

    def test_producer_that_saves_into_reference_directory_gets_no_manifest(self):
        self.assert_exit(self.run_init(*COMMAND[:-1], f"refs/{OS_NAME}"), 2, "over the references")
        self.assertFalse(self.manifest.exists())

    def test_invalid_init_arguments_are_usage_errors(self):
        for arguments in ["--init"], ["--", "program"], ["--init", "--all", "--target", "x"]:
            self.assert_exit(self.verify(*arguments), 2, "--help")


class InitTargetTest(ProjectTest):
    def test_numbered_frames_get_a_list_with_their_labels_crops_and_sizes(self):
        crop = {"screenshot_000002_close__crop_edge.png": FOUR}
        self.demo.configure_stub(
            make_save_action(ONE, TWO, DOUBLE_SIZE, files=crop, log=format_screenshot_log("wide"))
        )
        arguments = "--manifest", "refs/manifest.json"
        self.assert_exit(
            self.verify(*arguments, "--init", "--target", "IRShapeDebug", "--force"), 0
        )
        self.assertEqual(
            json.loads((self.directory / arguments[1]).read_bytes()),
            {
                "target": "IRShapeDebug",
                "shots": ["wide", "close", "shot_3"],
                "thresholds": THRESHOLDS,
                "fail_on_log": mock.ANY,
                "crops": {"close": ["edge"]},
                "overrides": {"shot_3": {"size": [64, 48]}},
            },
        )
        self.assertEqual(len(self.get_calls()), 2)
        self.assert_passes(*arguments, verdict="all 4 checks PASS")
