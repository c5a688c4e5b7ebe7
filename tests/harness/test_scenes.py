"""Suites with one launch for each scene and variant."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from tests.commands import (
    TIMEOUT_SECONDS,
    build_command_line,
    build_environment,
    needs_posix,
)
from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, THREE, TWO, make_scene
from tests.harness.producer import parse_printed_command
from tests.harness.project import OS_NAME, UPDATE
from tests.harness.scenes import FRAMES, VARIANTS, VIEWER_COMMAND, SceneTest
from tests.terminal import Terminal

FIVE = make_scene(5)


class NamingTest(SceneTest):
    def test_variants_and_labels_nest_in_rows_and_references(self):
        self.write_manifest(variants=VARIANTS)
        self.write_scene("b", {"front.png": TWO, "deep/back.png": FOUR})
        self.reset_references()
        names = [f"{v}/{n}" for v in VARIANTS for n in ("a", "b/deep/back", "b/front", "sub/c")]
        self.assertEqual(self.list_references(), names)
        result = self.verify()
        self.assertEqual(list(result.statuses.items()), [(name, "PASS") for name in names])
        calls = self.read_calls()
        self.assertEqual(len({call["argv"][1] for call in calls}), 6)
        self.assertEqual({Path(call["cwd"]) for call in calls}, {self.root})
        of_a = {(c["api"], *c["argv"][2:]) for c in calls if c["argv"][0] == "assets/a.scene"}
        self.assertEqual(of_a, {(None,), ("vk", "--validate")})

    def test_without_screenshot_dir_scene_runs_in_private_directory_with_absolute_paths(self):
        self.write(self.root / "out.png", FOUR)
        self.write_manifest(command=[*VIEWER_COMMAND[:-1], "--x=viewer.py", "out.png", "{root}"])
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        calls = self.read_calls()
        expected = [self.root / "assets/a.scene", f"--x={self.root / 'viewer.py'}", "out.png"]
        self.assertEqual(calls[0]["argv"], [*map(str, expected), str(self.root)])
        self.assertEqual(len({call["cwd"] for call in calls} - {str(self.root)}), 3)

    def test_entry_without_wildcard_is_a_name(self):
        for output in [], VIEWER_COMMAND[4:]:
            command = [*VIEWER_COMMAND[:3], "assets/{scene}.scene", *output]
            self.write_manifest(command=command, scenes=list(FRAMES))
            self.assert_exit(self.verify(), 0, "all 3 shots PASS")

    def test_invalid_scene_keys_are_refused_before_any_launch(self):
        self.write(self.root / "assets/A.other", "")
        cases = [
            ({"scenes": ["asets/*.scene"]}, "matches no file"),
            ({"scenes": ["assets/*.*"]}, "are both the scene"),
            ({"scenes": ["../up"]}, "cannot name a scene"),
            ({"scenes": []}, "at least one scene"),
            ({"variants": {"../up": {}}}, "must be a file name"),
            ({"variants": {"gl": {"evn": {}}}}, "did you mean 'env'"),
            ({"shots": ["a"]}, "cannot be used with 'scenes'"),
            ({"command": ["viewer"]}, "put {scene} in"),
            ({"command": ["viewer", "{scen}"]}, "did you mean {scene}"),
            ({"skip": {"sub/d": "later"}}, "did you mean 'sub/c'"),
            ({"fail_on_log": ["("]}, "not a valid regular expression"),
            ({"max_parallel": 0}, "from 1"),
            ({"backends": {"gpu-*": {"directory": "x"}}}, "names one backend"),
            ({"backends": {"a": {"directory": "x"}, "b": {"directory": "./X"}}}, "may share"),
        ]
        arguments = []
        for index, (keys, _) in enumerate(cases):
            self.write_manifest(f"{index}/manifest.json", **keys)
            arguments += "--manifest", f"{index}/manifest.json"
        result = self.call(*arguments)
        self.assertEqual((result.returncode, self.read_calls()), (2, []))
        for line, (_, phrase) in zip(result.stderr.splitlines(), cases):
            self.assertIn(phrase, line)

    def test_scene_cannot_save_the_shot_of_another_scene(self):
        self.write_scene("sub", {"c.png": FOUR, "d.png": FIVE})
        self.assert_refused(UPDATE, 1, "c.png is a shot of another pass too")

    def test_init_writes_scenes_and_log_patterns(self):
        shutil.rmtree(self.root / "refs")
        command = [*VIEWER_COMMAND[:2], str(self.root / "viewer.py"), *VIEWER_COMMAND[3:]]
        result = self.verify("--init", "--force", "--scenes", "assets/**/*.scene", "--", *command)
        self.assert_exit(result, 0, "3 new")
        manifest = json.loads((self.root / "refs/manifest.json").read_bytes())
        self.assertEqual(manifest["command"], VIEWER_COMMAND)
        for name, line in (
            ("a", "SHADER ERROR: Unknown identifier"),
            ("b", "Validation Error: [ VUID-vkCmdDraw-None-02699 ]"),
            ("sub/c", "==7==ERROR: AddressSanitizer: heap-use-after-free"),
        ):
            self.write_scene(name, FRAMES[name], log=f"start\n{line}")
        self.assert_refused([], 1, "3 runs FAILED", "matches fail_on_log: SHADER ERROR")

    def test_init_writes_nothing_if_every_scene_fails(self):
        shutil.rmtree(self.root / "refs")
        self.write_scene("a", {})
        result = self.verify("--init", "--scenes", "assets/a*.scene", "--", *VIEWER_COMMAND)
        self.assert_exit(result, 2, "every scene failed", "saved no image")
        self.assertFalse((self.root / "refs").exists())


class MissingTest(SceneTest):
    def run_prune(self, *arguments):
        return self.call("--manifest", "refs/manifest.json", "--prune", "--force", *arguments)

    def test_reference_of_deleted_scene_fails_until_pruned(self):
        (self.root / "assets/sub/c.scene").unlink()
        self.assertEqual(self.assert_refused([], 1, "missing").statuses["sub/c"], "FAIL")
        self.assert_exit(self.run_prune(), 0, "deleted 1 reference")
        self.assertFalse((self.references / "sub").exists())
        self.assert_exit(self.verify(), 0, "all 2 shots PASS")

    def test_references_from_before_variants_are_pruned_by_the_printed_command(self):
        self.write_manifest(variants=VARIANTS)
        result = self.assert_refused(UPDATE, 1, "missing")
        prune = parse_printed_command(result.stdout, "first run: ")
        self.assert_exit(self.call(*prune, "--force"), 0, "deleted 3 references")
        self.assert_exit(self.verify(*UPDATE), 0, "updated 6 references")

    def test_prune_spares_textures_where_golden_images_lie_beside_scenes(self):
        shutil.copytree(self.references, self.root / "assets", dirs_exist_ok=True)
        shutil.rmtree(self.references)
        texture = self.write(self.root / "assets/albedo.png", FOUR)
        self.write_manifest(backends={OS_NAME: {"directory": "../assets"}})
        self.assert_exit(self.run_prune(), 0, "alone")
        self.assertTrue(texture.exists())

    def test_prune_without_any_set_does_not_claim_that_references_are_used(self):
        self.write_manifest(scenes=["other"])
        self.assert_exit(self.run_prune(), 0, "found no reference set")

    def test_missing_label_is_removed_by_the_printed_command(self):
        self.write_scene("b", {"x.png": TWO, "y[1].png": FOUR, "y1.png": FIVE})
        self.reset_references()
        self.write_scene("b", {"x.png": TWO, "y1.png": FIVE})
        result = self.assert_refused([], 1)
        self.assert_exit(self.run_prune(), 0, "nothing to prune")
        self.assert_exit(self.call(*parse_printed_command(result.stdout, "run: "), "--force"), 0)
        self.assertEqual(self.list_references(), ["a", "b/x", "b/y1", "sub/c"])
        self.assert_exit(self.run_prune("--shot", "b/z"), 2, "matches no reference")

    def test_scene_that_saves_nothing_fails(self):
        self.write_scene("new", {"notes.txt": b"text"})
        self.assert_refused([], 1, "saved no image", "notes.txt")


class FailureTest(SceneTest):
    def test_crash_blocks_only_its_scene_from_accept(self):
        self.write_scene("a", CHANGED)
        self.write_scene("b", FOUR, exit=3)
        self.assert_refused(UPDATE, 1, "to take the captures of the other launches")
        result = self.assert_refused([], 1, "b (run): the demo exited with code 3")
        self.assertRegex(parse_printed_command(result.stdout)[-1], r"^a@\w+$")
        self.assert_refused(["--accept", "b", "--force"], 1, "CRASH")
        self.assert_exit(self.verify("--accept", "--force"), 1, "updated 1 reference", "CRASH b")
        stored = self.read_stored_files()
        self.assertEqual([stored[f"{OS_NAME}/{name}.png"] for name in "ab"], [CHANGED, TWO])
        self.assert_exit(self.verify("--accept", "a", "--force"), 0)

    def test_manifest_timeout_applies_to_each_launch_and_flag_overrides_it(self):
        self.write_scene("b", TWO, wait_for_calls=99)
        self.write_manifest(timeout=0.2)
        self.assert_refused(["--shot", "b"], 1, "timed out after 0.2 s")
        self.assert_refused(["--shot", "b", "--timeout", "0.1"], 1, "timed out after 0.1 s")

    def test_equal_frames_are_suspect_across_scenes_but_not_across_variants(self):
        self.write_manifest(variants=VARIANTS)
        self.reset_references()
        self.write_scene("a", FOUR), self.write_scene("b", FOUR), self.write_scene("sub/c", FIVE)
        result = self.assert_refused(UPDATE, 1, "refused 4 suspect", "capture of another scene")
        self.assertNotIn("sub/c is suspect", result.output)
        self.assert_exit(self.call(*parse_printed_command(result.stderr, "are right: ")), 0)
        self.assertEqual(self.read_calls(), [])
        self.write_scene("a", CHANGED), self.write_scene("b", CHANGED)
        self.assert_exit(self.verify(*UPDATE), 0, "updated 4 references")

    def test_unreadable_image_is_an_error_unless_skipped(self):
        self.write_scene("b", {"b.png": TWO, "b.exr": b"v/1\x01" + bytes(60)})
        self.assertEqual(self.assert_refused([], 2, "b.exr").statuses["b/b.exr"], "ERROR")
        self.write_manifest(skip={"*.exr": "depth"})
        self.assert_exit(self.verify(), 0, "all 3 shots PASS (1 skipped)")


class SelectionTest(SceneTest):
    def test_shot_flag_selects_launches(self):
        self.write_manifest(variants=VARIANTS)
        self.reset_references()
        for glob, expected in ("a", ["gl/a", "vk/a"]), ("vk/s*", ["vk/sub/c"]):
            self.assertEqual(list(self.verify("--shot", glob).statuses), expected)
            self.assertEqual(len(self.read_calls()), len(expected))
        self.assert_refused(["--shot", "sub/d"], 2, "did you mean 'sub/c'")

    def test_skipped_scene_is_not_launched(self):
        self.write_manifest(skip={"sub/*": "later"})
        self.assert_exit(self.verify(), 0, "all 2 shots PASS (1 skipped)")
        self.assertEqual(len(self.read_calls()), 2)

    def test_failed_flag_reruns_failed_launches_until_they_pass(self):
        self.assert_exit(self.verify("--failed"), 2, "no last run")
        self.write_scene("a", CHANGED), self.write_scene("b", TWO, exit=1)
        self.verify()
        self.verify("--shot", "sub/c")
        self.write_scene("a", ONE)
        result = self.assert_refused(["--failed"], 1, "--failed left out 1 of 3 launches")
        self.assertEqual(list(result.statuses), ["a", "b (run)", "b"])
        self.write_scene("b", TWO)
        self.assert_exit(self.verify("--failed"), 0, "all 1 shots PASS", "left out 2 of 3")
        self.assert_exit(self.verify("--failed"), 0, "no launch of refs failed last time")
        self.assertEqual(self.read_calls(), [])

    def test_failed_flag_reruns_everything_after_a_run_that_could_not_start(self):
        self.verify()
        self.write_manifest(oops=1)
        self.verify()
        self.write_manifest()
        self.assert_exit(self.verify("--failed"), 0, "all 3 shots PASS")


class ParallelTest(SceneTest):
    def test_limit_from_manifest_or_flag_runs_launches_at_once_in_fixed_order(self):
        for name, frame in FRAMES.items():
            self.write_scene(name, frame, wait_for_calls=3)
        for limit, arguments in (3, []), (1, ["--max-parallel", "3"]):
            self.write_manifest(max_parallel=limit)
            result = self.verify(*arguments)
            self.assert_exit(result, 0, "3 at a time")
            self.assertEqual(list(result.statuses), list(FRAMES))

    def test_limit_of_one_runs_launches_in_turn(self):
        self.write_scene("a", ONE, wait_for_calls=2)
        self.write_manifest(max_parallel=1, timeout=0.5)
        self.assertEqual(self.verify("--shot", "[ab]").statuses["a (run)"], "CRASH")

    def test_limit_opts_in_extra_runs_and_several_manifests(self):
        for name, frame in ("one", ONE), ("two", TWO), ("three", THREE):
            self.write_scene(name, {f"{name}.png": frame}, wait_for_calls=3)
        night = {"name": "night", "demo_args": ["assets/two.scene"], "shots": ["two"]}
        keys = {"command": VIEWER_COMMAND[:3], "env": {}, "max_parallel": 3}
        output = "--out={screenshot_dir}"
        night["demo_args"].append(output)
        for directory, name, extra_runs in ("x", "one", [night]), ("y", "three", []):
            own = {"shots": [name], "demo_args": [f"assets/{name}.scene", output]}
            manifest = json.dumps({**keys, **own, "extra_runs": extra_runs})
            self.write(self.root / directory / "manifest.json", manifest)
        manifests = "--manifest", "x/manifest.json", "--manifest", "y/manifest.json"
        self.assert_exit(self.call(*manifests, *UPDATE), 0, "updated 3 references")

    def test_rows_have_their_share_of_the_duration(self):
        self.write_scene("b", {"x.png": TWO, "y.png": FOUR})
        for index in range(7):
            self.write_scene(f"more{index}", ONE)
        result = self.verify("--junit", "junit.xml")
        self.assertIn("slowest launches: ", result.stdout)
        self.assertEqual(result.checks["b/x"]["duration"], result.checks["b/y"]["duration"])
        cases = ElementTree.parse(self.root / "junit.xml").iter("testcase")
        self.assertGreater(min(float(case.get("time")) for case in cases), 0)

    def prepare_command(self):
        self.calls.mkdir()
        argv = build_command_line(
            "render-verify", "--manifest=refs/manifest.json", "--max-parallel=2"
        )
        return argv, build_environment({"CALLS": str(self.calls)})

    def test_terminal_shows_progress(self):
        argv, environment = self.prepare_command()
        with Terminal(argv, self.root, environment) as terminal:
            terminal.expect("running 0/3")
            terminal.expect("all 3 shots PASS")

    @needs_posix
    def test_interrupt_ends_every_launch(self):
        for name, frame in FRAMES.items():
            self.write_scene(name, frame, wait_for_calls=99)
        argv, environment = self.prepare_command()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: None))
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(argv, cwd=self.root, env=environment, **streams) as process:
            self.wait_until(lambda: len(os.listdir(self.calls)) == 2)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(TIMEOUT_SECONDS), 130)
        self.assertEqual(len(pids := os.listdir(self.calls)), 2)
        for pid in pids:
            self.assertRaises(ProcessLookupError, os.kill, int(pid), 0)


class KeysTest(SceneTest):
    def test_expected_failure_is_measured_and_accepted_only_by_name(self):
        self.write_manifest(backends={OS_NAME: {"expected_failures": {"sub/*": "driver bug"}}})
        self.assert_refused([], 1, "expected_failures lists it (driver bug)")
        self.write_scene("sub/c", CHANGED)
        result = self.assert_refused([], 0, "all 2 shots PASS (1 expected failure)")
        self.assertEqual(result.statuses["sub/c"], "XFAIL")
        self.assertEqual(result.checks["sub/c"]["measures"]["max_delta"], 255)
        self.assert_refused(["--accept", "--force"], 0, "nothing to accept")
        self.assert_refused(UPDATE, 0, "only by name")
        self.assert_exit(self.verify("--accept", "sub/c", "--force"), 0, "updated 1 reference")

    def test_expected_failure_does_not_cover_flat_frame_or_crash(self):
        self.write_manifest(expected_failures={"*": "driver bug"})
        self.write_scene("a", FLAT), self.write_scene("b", CHANGED, exit=1)
        self.write_scene("sub/c", {})
        statuses = self.assert_refused([], 1).statuses
        self.assertEqual(
            [statuses[n] for n in ("a", "b (run)", "sub/c")], ["FAIL", "CRASH", "FAIL"]
        )

    def test_globs_apply_before_labels_and_ignore_applies_to_every_shot(self):
        self.write_scene("a", make_scene(1, ((30, 22, 1, 1), (255,) * 3)))
        self.write_scene("b", make_scene(2, ((30, 22, 1, 1), (255,) * 3), ((0, 0, 1, 1), (9,) * 3)))
        self.write_scene("sub/c", FLAT), self.write_references(**{"sub/c": FLAT})
        overrides = {"b": {"thresholds": {"max_delta": 9}}, "*": {"thresholds": {"max_delta": 0}}}
        keys = {"allow_flat": {"sub/*": "empty"}, "thresholds": {"match_pct": 99}}
        self.write_manifest(ignore=[[30, 22, 1, 1]], overrides=overrides, **keys)
        self.assert_exit(self.verify(), 0, "all 3 shots PASS", "sub/c is flat")

    def test_label_that_no_scene_saves_is_an_error(self):
        self.write_manifest(skip={"b/tow": "later"})
        self.assert_refused([], 2, "'b/tow' is not a shot")

    def test_backend_directory_adopts_golden_images(self):
        self.references.rename(self.root / "goldens")
        self.write_manifest(backends={OS_NAME: {"directory": "../goldens"}})
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        self.write_scene("a", CHANGED)
        self.assert_exit(self.verify(*UPDATE), 0)
        self.assertEqual((self.root / "goldens/a.png").read_bytes(), CHANGED)
        self.write_manifest(backends={"gpu": {"directory": OS_NAME}})
        self.assert_refused(UPDATE, 2, "no two backends may share one")

    def test_allow_edge_noise_is_a_boolean_threshold(self):
        self.write_manifest(thresholds={"allow_edge_noise": 1})
        self.assert_refused([], 2, "true or false")
        self.write_manifest(allow_edge_noise=True)
        self.assert_refused([], 2, "put it under 'thresholds'")
        self.write_manifest(thresholds={"allow_edge_noise": True})
        self.write_scene("a", make_scene(1, ((12, 7, 1, 1), (255,) * 3)))
        self.write_scene("b", CHANGED)
        self.assertEqual(self.verify().statuses, {"a": "PASS", "b": "FAIL", "sub/c": "PASS"})
