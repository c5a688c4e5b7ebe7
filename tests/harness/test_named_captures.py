"""Captures that are mapped by name, and the manifest's keys for third-party producers."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from render_verify.capture.mapping import map_frames
from tests.evaluation.fixture import BundleTest
from tests.harness.frames import (
    CHANGED,
    DOUBLE_SIZE,
    FOUR,
    ONE,
    THREE,
    TWO,
    WHITE,
    make_scene,
    paint_frame,
)
from tests.harness.producer import COMMAND, ProducerTest, parse_printed_command
from tests.harness.project import (
    OS_NAME,
    SHOTS,
    UPDATE,
    Demo,
    ProjectTest,
    format_screenshot_log,
    make_extra_run,
    make_save_action,
)

LAX = {"match_pct": 0, "max_delta": 255, "psnr_db": 0}


def make_named_files(**frames):
    return make_save_action(files={f"{label}.png": frame for label, frame in frames.items()})


class ListedNamesTest(ProducerTest):
    def test_named_frames_match_in_any_order_size_and_letter_case(self):
        self.write_manifest(shots=["two", "one"])
        self.set_frames(one=None, two=None)
        self.write(self.root / "scenes/One.PNG", ONE)
        self.set_frames(two=DOUBLE_SIZE)
        self.write_references(two=DOUBLE_SIZE)
        self.assert_exit(self.verify(), 0, "all 2 shots PASS", "1 extra frame went unchecked")

    def test_shot_that_was_not_saved_fails_alone(self):
        self.write_manifest(shots=["one", "two", "four"])
        result = self.assert_refused([], 1, "the demo saved no four.png")
        self.assertEqual(result.statuses, {"one": "PASS", "two": "PASS", "four": "FAIL"})

    def test_error_lists_files_when_no_frame_maps(self):
        self.write_manifest(shots=["menu"])
        self.assert_refused([], 1, "it holds one.png, three.png, two.png")

    def test_reference_in_another_letter_case_is_used_and_not_unused(self):
        self.write_manifest(shots=["one"])
        (self.references / "one.png").rename(self.references / "One.png")
        self.assertRegex(
            self.verify().stdout, r"unused references in .*: three.png, two.png\n.*PASS"
        )


class MappingTest(BundleTest):
    def map_frames(self, saved):
        self.write_manifest("by_name")
        return map_frames(self.manifest.passes[0], saved)

    def test_named_frames_are_in_the_order_of_saving(self):
        self.assertEqual(
            list(self.map_frames({"a.png": 3, "b.png": 1, "c.png": 2}).files), [*"bca"]
        )

    def test_undecodable_file_name_is_reported(self):
        self.assertIn("not valid text", self.map_frames({"caf\udce9.png": 1}).errors[0])

    def test_two_files_for_one_label_are_reported(self):
        self.assertIn("are one shot", self.map_frames({"a.png": 1, "A.PNG": 2}).errors[0])


class ByNameTest(ProducerTest):
    def test_one_new_scene_among_200_fails_one_row_until_accepted(self):
        scenes = {f"s{n}": paint_frame(((n % 32, n // 32, 1, 1), WHITE)) for n in range(200)}
        self.set_frames(**scenes), self.write_references(**scenes)
        self.set_frames(s100b=FOUR)
        result = self.assert_refused([], 2, "1 of 204 shots FAIL")
        self.assertEqual(result.statuses["s100b"], "ERROR")
        self.assert_exit(
            self.call(*parse_printed_command(result.stdout), "--force"), 0, "updated 1 ref"
        )
        self.assert_exit(self.verify(), 0, "all 204 shots PASS")

    def test_reference_with_no_capture_is_missing(self):
        self.set_frames(two=None)
        for arguments in (), UPDATE:
            self.assertEqual(
                self.assert_refused(arguments, 1, "no two.png").statuses["two"], "FAIL"
            )
        command = parse_printed_command(self.verify().stdout, "two is gone for good, run: ")
        self.assert_exit(self.call(*command, "--force"), 0, "deleted 1 reference")
        self.assert_exit(self.verify(), 0, "all 2 shots PASS")

    def test_no_capture_at_all_never_passes(self):
        self.set_frames(one=None, two=None, three=None)
        for arguments in (), UPDATE, [*UPDATE, "--backend", "gpu"]:
            self.assert_refused(arguments, 1, "saved no image")

    def test_misspelt_label_in_a_key_fails_as_missing(self):
        self.write_manifest(overrides={"tow": {"thresholds": LAX}})
        self.assertEqual(self.assert_refused([], 1).statuses["tow"], "FAIL")

    def test_keys_apply_to_shots_that_no_list_names(self):
        self.write_manifest(skip={"one": "later"}, crops={"two": ["c"]})
        self.set_frames(one=CHANGED, two__crop_c=FOUR), self.write_references(two__crop_c=FOUR)
        expected = {"one": "SKIP", "three": "PASS", "two": "PASS", "two:c": "PASS"}
        self.assertEqual(self.verify().statuses, expected)

    def test_shot_flag_selects_named_captures(self):
        self.assert_exit(self.verify("--shot", "t*"), 0, "all 2 shots PASS")
        self.assert_refused(["--shot", "one", "--shot", "tow"], 2, "did you mean 'two'")

    def test_capture_in_subdirectory_is_a_nested_shot(self):
        save = "import os, shutil, sys; shutil.copytree('scenes', sys.argv[1], dirs_exist_ok=True)"
        self.write_manifest(command=[sys.executable, "-c", save, "{screenshot_dir}"])
        self.write(self.root / "scenes/deep/four.png", FOUR)
        self.assertEqual(self.assert_refused([], 2).statuses["deep/four"], "ERROR")
        self.write(self.root / "out/old/five.png", FOUR)
        self.write_manifest(command=[sys.executable, "-c", save, "out"], screenshot_subdir="out")
        self.assertEqual(list(self.assert_refused([], 2).statuses), ["deep/four", *sorted(SHOTS)])
        self.assert_exit(self.verify(*UPDATE), 0, "1 new")
        self.assertEqual((self.references / "deep/four.png").read_bytes(), FOUR)
        self.assert_exit(self.verify(), 0, "all 4 shots PASS")

    def test_file_without_matching_reference_is_never_removed(self):
        self.write_manifest(command=[*COMMAND[:-1], "out"], screenshot_subdir="out")
        self.set_frames(logo=FOUR)
        self.assert_refused([], 2, "missing reference")
        self.set_frames(logo=None)
        self.assert_refused([], 0)
        self.assertTrue((self.root / "out/logo.png").exists())

    def test_two_passes_cannot_save_one_name(self):
        self.write_manifest(extra_runs=[{"name": "night", "demo_args": [], "shots": "by_name"}])
        self.assert_refused([], 1, "one.png is a shot of another pass too")

    def test_two_by_name_manifests_cannot_share_directory(self):
        self.write_manifest("refs/other.json")
        self.assert_refused([], 2, "give each its own directory")
        self.write_manifest("refs/other.json", shots=["four"])
        self.write_references(four=FOUR)
        self.write(self.root / "refs/package.json", '{"scripts": {"shots": "x"}}')
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        self.write_manifest("refs/other.json", shots=["two"])
        self.assert_refused([], 2, "two is a shot of another manifest")

    def test_producer_output_directory_keeps_other_files_and_stale_frames_never_pass(self):
        self.write_manifest(command=[*COMMAND[:-1], "out"], screenshot_subdir="out")
        logo = self.write(self.root / "out/screenshot_7.png", FOUR)
        for _ in range(2):
            self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        self.set_frames(two=None)
        self.assert_refused([], 1, "no two.png")
        self.write(self.root / "out/two.png", TWO)
        self.assert_refused([], 1, "no two.png")
        self.assertEqual(logo.read_bytes(), FOUR)

    def test_frames_are_never_saved_over_the_references(self):
        self.write_manifest(command=COMMAND[:-1], screenshot_subdir=f"refs/{OS_NAME}")
        self.assert_refused([], 2, "over the references")

    def test_name_invalid_on_windows_is_refused_as_new_reference(self):
        if OS_NAME == "windows":
            self.write_manifest(shots=["aux"])
            self.assert_refused([], 2, "reserves the name 'aux'")
            return
        self.set_frames(**{"aux": FOUR})
        self.assert_refused(UPDATE, 2, "reserves the name 'aux'")
        self.write_references(aux=CHANGED)
        self.assert_exit(self.verify(*UPDATE), 0, "updated 1 reference")


class KeysTest(ProducerTest):
    def test_env_and_demo_args_reach_producer(self):
        show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
        self.write_manifest(
            command=[sys.executable, "-c", show],
            demo_args=["--frames={warmup}"],
            env={"OUT": "{screenshot_dir}", "__GL_VSYNC": "0", "GONE": None, "_why": ["comment"]},
            extra_runs=[{**make_extra_run("night", "four"), "env": {"__GL_VSYNC": "1"}}],
        )
        self.verify("--demo-arg=--fog", env={"GONE": "here"})
        logs = sorted(self.root.glob("build/**/run*.log"))
        (arguments, first), (night_arguments, night) = (json.loads(log.read_text()) for log in logs)
        self.assertEqual((arguments, night_arguments), (["--frames=10", "--fog"], ["--night"]))
        self.assertEqual((first["__GL_VSYNC"], night["__GL_VSYNC"]), ("0", "1"))
        self.assertEqual(night["OUT"], night["RENDER_VERIFY_SCREENSHOT_DIR"])
        self.assertEqual({"GONE", "_why"} & first.keys(), set())

    def test_command_with_no_target_may_have_the_runner_start_any_program(self):
        script = "print('ir-run: produce.py --auto-screenshot 10'); exec(open('produce.py').read())"
        self.write_manifest(command=[sys.executable, "-c", script])
        self.assert_exit(self.verify(), 0)

    def test_backend_overrides_apply_only_to_matching_backends(self):
        self.write_references("gpu-a", **SHOTS)
        self.set_frames(one=CHANGED, two=FOUR, three=make_scene(3, ((30, 0, 1, 1), WHITE)))
        block = {
            "skip": {"one": "driver fault"},
            "thresholds": LAX,
            "overrides": {"three": {"ignore": [[30, 0, 1, 1]]}},
        }
        overrides = {"three": {"thresholds": {"max_delta": 0}}}
        for shots in "by_name", list(SHOTS):
            self.write_manifest(shots=shots, overrides=overrides, backends={"gpu-*": block})
            self.assert_exit(self.verify("--backend", "gpu-a"), 0, "all 2 shots PASS (1 skipped)")
            self.assert_refused([], 1, "3 of 3 shots FAIL")

    def test_block_that_matches_no_backend_is_named(self):
        self.write_references("gpu-a", **SHOTS)
        self.write_manifest(backends={"gpu-*": {}, "gup-a": {}, OS_NAME: {}})
        notes = [line for line in self.verify().stdout.splitlines() if "note:" in line]
        self.assertEqual(len(notes), 1)
        self.assertIn(
            "'gup-a' matches no backend that has references; did you mean 'gpu-a'", notes[0]
        )

    def test_error_in_other_backend_block_is_reported_on_every_backend(self):
        for block, phrase in (
            ({"skip": {"tow": "why"}}, "did you mean 'two'"),
            ({"size": [1, 1]}, "unknown key 'size'"),
            ({"thresholds": {"match_pct": 0.999}}, "did you mean 99.9"),
        ):
            self.write_manifest(shots=list(SHOTS), backends={"other": block})
            self.assert_refused([], 2, phrase)


class ConcurrentManifestsTest(ProducerTest):
    def test_manifests_in_same_named_directories_run_concurrently(self):
        barrier_script = (
            "import os, sys, time; open(sys.argv.pop(), 'w').close(); end = time.time() + 60\n"
            "while not all(map(os.path.exists, 'AB')) and time.time() < end: time.sleep(0.01)\n"
            "exec(open('produce.py').read())"
        )
        paths = {"A": "one/refs/manifest.json", "B": "two/refs/manifest.json"}
        for marker, path in paths.items():
            self.write_manifest(
                path, command=[sys.executable, "-c", barrier_script, "{screenshot_dir}", marker]
            )
        with ThreadPoolExecutor() as pool:
            for result in pool.map(lambda p: self.call("--manifest", p, *UPDATE), paths.values()):
                self.assert_exit(result, 0, "updated 3 references")
        both = self.call(
            *(argument for path in paths.values() for argument in ("--manifest", path))
        )
        self.assert_exit(both, 0, "6 checks across 2 demos", *paths.values())


class SharedExecutableDirectoryTest(ProjectTest):
    def test_named_captures_preserve_other_files(self):
        unrelated_file = self.write(self.demo.screenshots / "holiday.png", FOUR)
        self.demo.write_manifest(shots="by_name")
        self.demo.configure_stub(make_named_files(**SHOTS), make_named_files(one=ONE, three=THREE))
        self.assert_passes()
        self.assert_fails([], 1, "no two.png")
        self.assertTrue(unrelated_file.exists())

    def test_existing_file_counts_once_it_is_saved_again(self):
        self.write(self.demo.screenshots / "two.png", TWO)
        self.demo.configure_stub(make_named_files(**SHOTS))
        self.assert_passes()

    def test_numbered_frames_take_precedence_over_named_file(self):
        self.demo.configure_stub(
            make_save_action(ONE, CHANGED, THREE, files={f"{k}.png": v for k, v in SHOTS.items()})
        )
        self.assert_fails([], 1, "1 of 3 shots FAIL")

    def test_fewer_named_frames_than_logged_fails(self):
        self.demo.configure_stub(
            {**make_named_files(**SHOTS), "log": format_screenshot_log(*SHOTS, "four")}
        )
        self.assert_fails([], 1, "3 saved, but the demo announced 4")

    def test_second_manifest_waits_for_lock_and_keeps_separate_diffs(self):
        fog = Demo(self, "fog", "IRFog", executable_directory=self.demo.executable_directory)
        fog.configure_stub(make_save_action(ONE, FOUR, THREE))
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE, hang=True))
        first = self.start_until_hung()
        second = self.start("--demo", "fog")
        self.assertIn("fog, backend", second.stdout.readline())
        self.release()
        for process in first, second:
            self.assertIn("1 of 3 shots FAIL", process.communicate()[0])
        self.assertEqual(len(list(fog.screenshots.rglob("two.diff.png"))), 2)
