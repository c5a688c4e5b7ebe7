"""A run evaluates its own frames against its initial references, and a write is revalidated."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests import oracle
from tests.commands import (
    TIMEOUT_SECONDS,
    build_command_line,
    build_environment,
    needs_git,
    needs_unix,
)
from tests.harness.frames import CHANGED, DOUBLE_SIZE, FLAT, FOUR, ONE, THREE, TWO, make_scene
from tests.harness.producer import COMMAND, SCENES, ProducerTest, parse_printed_command
from tests.harness.project import (
    OS_NAME,
    UPDATE,
    Demo,
    ProjectTest,
    format_screenshot_log,
    make_save_action,
    read_files_under,
)
from tests.harness.repository import commit_all, run_git
from tests.harness.test_bundles import create_zip

ACCEPT = ("--accept", "--force")
PRODUCE = "exec(open('produce.py').read())"


def make_command(source, *arguments):
    return [sys.executable, "-S", "-c", f"import os, shutil, sys, time\n{source}", *arguments]


class FrameOriginTest(ProducerTest):
    def test_producer_that_overwrites_references_never_passes(self):
        self.set_frames(two=CHANGED, four=FOUR)
        copy = f"shutil.copytree('scenes', 'refs/{OS_NAME}', dirs_exist_ok=True)"
        self.write_manifest(command=make_command(f"{copy}\n{PRODUCE}"))
        result = self.verify()
        self.assert_exit(result, 2, "two.png has changed since the run started")
        self.assertEqual(result.statuses, dict.fromkeys(["four", "one", "three", "two"], "ERROR"))

    def test_producer_that_writes_equal_bytes_over_a_reference_never_passes(self):
        os.utime(self.references / "two.png", (1, 1))
        copy = f"shutil.copyfile('scenes/two.png', 'refs/{OS_NAME}/two.png')"
        self.write_manifest(command=make_command(f"{copy}\n{PRODUCE}"))
        self.assert_exit(self.verify(), 2, "two.png has changed", "restore the file")

    def test_old_frames_never_pass_after_a_wrapper_touches_them(self):
        shutil.copytree(self.root / "scenes", self.root / "out")
        self.write(self.root / "out/asset.png", FOUR)
        before = read_files_under(self.root / "out")
        touch = "os.chmod(e.path, 0o755), e.name == 'asset.png' or os.utime(e.path)"
        command = make_command(f"for e in os.scandir('out'): {touch}")
        self.write_manifest(command=command, screenshot_subdir="out")
        self.assert_refused([], 1, "3 of 3 shots FAIL", "from before this run")
        self.assertEqual(read_files_under(self.root / "out"), before)

    def test_producer_that_copies_with_old_times_is_seen_on_every_run(self):
        copy = "shutil.copytree('scenes', 'out', dirs_exist_ok=True)"
        self.write_manifest(command=make_command(copy), screenshot_subdir="out")
        self.set_frames(four=FOUR)
        for _ in range(2):
            self.assertEqual(list(self.verify().statuses), ["four", "one", "three", "two"])

    def test_run_with_another_build_directory_cannot_lend_its_frames(self):
        source = (
            "open(role := os.environ['ROLE'], 'w').close(); end = time.time() + 1\n"
            "while role == 'idle' and time.time() < end: time.sleep(0.01)\n"
            f"role == 'idle' or {PRODUCE}"
        )
        self.write_manifest(command=make_command(source, "out"), screenshot_subdir="out")

        def run_role(role):
            arguments = "--manifest", "refs/manifest.json", "--build-dir", f"build/{role}"
            return self.call(*arguments, env={"ROLE": role}).returncode

        with ThreadPoolExecutor() as pool:
            idle = pool.submit(run_role, "idle")
            self.wait_until((self.root / "idle").exists)
            self.assertEqual((run_role("drawing"), idle.result()), (0, 1))
        self.assertEqual(list(self.root.glob(".render_verify*")), [])

    def test_unreadable_image_is_an_error_or_a_counted_skip(self):
        self.write(self.root / "scenes/b.jpg", b"\xff\xd8\xff\xe0" + bytes(60))
        self.assert_refused([], 2, "b.jpg", "JPEG")
        self.write_manifest(skip={"b": "lossy"})
        self.assert_exit(self.verify(), 0, "all 3 shots PASS (1 skipped)")

    def test_misspelt_skip_label_is_an_error_unless_another_backend_has_that_shot(self):
        self.write_manifest(skip={"tow": "later"})
        self.assertNotIn("tow", self.assert_refused([], 2, "did you mean 'two'").statuses)
        self.write_references("gpu", tow=FOUR)
        self.assert_exit(self.verify(), 0)


class InitTest(ProducerTest):
    def run_init(self, *command):
        shutil.rmtree(self.root / "refs")
        return self.verify("--init", "--force", "--", *command)

    def test_absolute_path_under_the_root_is_stored_relative(self):
        self.assert_exit(self.run_init(*COMMAND[:2], self.root / "produce.py", COMMAND[3]), 0)
        manifest = json.loads((self.root / "refs/manifest.json").read_bytes())
        self.assertEqual(manifest["command"], COMMAND)

    def test_files_that_are_not_frames_are_named(self):
        result = self.run_init(*make_command("open('frame.raw', 'w').close()"))
        self.assert_exit(result, 2, "saved no frames, only", "frame.raw")

    def test_noise_everywhere_gets_thresholds_that_fail_a_dimmer_frame(self):
        def make_noisy_frame(seed, gain=1.0):
            rng = random.Random(seed)
            levels = [
                [int(gain * (60 + 2 * x + rng.gauss(0, 6))) for x in range(64)] for _ in range(64)
            ]
            return oracle.encode([[(level,) * 3 for level in row] for row in levels])

        self.set_frames(one=make_noisy_frame(1), two=make_scene(2, size=(64, 64)))
        self.write(self.root / "next/one.png", make_noisy_frame(2))
        self.write(
            self.root / "next/two.png", make_scene(2, ((0, 0, 3, 1), (99,) * 3), size=(64, 64))
        )
        swap = (
            "import atexit; atexit.register(shutil.copytree, 'next', 'scenes', dirs_exist_ok=True)"
        )
        output = self.run_init(*make_command(f"{swap}\n{PRODUCE}")).stdout
        (overrides,) = map(json.loads, re.findall(r'add "overrides": (.*)', output))
        self.assertEqual(overrides["two"], {"ignore": [[0, 0, 3, 1]]})
        self.write_manifest(overrides=overrides, thresholds={"patch_px": 16, "mean_shift": 0.5})
        self.assert_exit(self.verify(*UPDATE, "--confirm", "*"), 0)
        for gain, code in (1.0, 0), (0.95, 1):
            self.set_frames(one=make_noisy_frame(3, gain))
            self.assert_exit(self.verify(), code)


class RevalidationTest(ProducerTest):
    def answer_after(self, change, *arguments):
        """Call `change` while the command waits at its prompt. Return its exit code and output."""
        argv = build_command_line("render-verify", "--manifest", "refs/manifest.json", *arguments)
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            argv, cwd=self.root, env=build_environment(), encoding="utf-8", **streams
        ) as process:
            output = ""
            while not output.endswith("[y/N] "):
                output += process.stdout.read(1) or self.fail(output)
            change()
            before = self.read_stored_files()
            output = process.communicate("y\n", TIMEOUT_SECONDS)[0]
        self.assertEqual((process.returncode, self.read_stored_files()), (2, before), output)
        return output

    def test_reference_or_manifest_pulled_during_the_prompt_is_not_overwritten(self):
        self.set_frames(one=make_scene(5), two=CHANGED)
        for change, phrase in (
            (lambda: self.write_references(two=FOUR), "two.png has changed"),
            (lambda: self.write_manifest(env={"A": "1"}), "manifest.json has changed"),
        ):
            self.assertIn(phrase, self.answer_after(change, "--update-references"))

    def test_prune_keeps_reference_whose_shot_was_added_during_the_prompt(self):
        self.write_manifest(shots=["one", "two"])
        output = self.answer_after(lambda: self.write_manifest(shots=list(SCENES)), "--prune")
        self.assertIn("nothing was deleted", output)

    def test_prune_keeps_assets_in_directories_named_for_an_os(self):
        self.write_manifest(shots=list(SCENES))
        self.write_references("windows_xp_theme", button=FOUR)
        self.write_references("macos" if OS_NAME == "windows" else "windows", app_icon=FOUR)
        before, arguments = self.read_stored_files(), ("--manifest=refs/manifest.json", "--prune")
        self.assert_exit(self.call(*arguments, "--force"), 0, "nothing to prune")
        self.assertEqual(self.read_stored_files(), before)
        self.assert_exit(self.call(*arguments, f"--backend={OS_NAME}x"), 2, f"mean '{OS_NAME}'")

    def test_lack_of_memory_in_any_check_blocks_the_update(self):
        self.set_frames(two=CHANGED)
        for module, name in (
            ("evaluation.shots", "compare_images"),
            ("evaluation.shots", "find_suspect_content"),
            ("evaluation.duplicate_frames", "find_equal_images"),
        ):
            hook = (
                f"import render_verify.{module} as module\n"
                f"def fail(*_, **__): raise MemoryError\nmodule.{name} = fail"
            )
            hooks = self.write(f"{name}/sitecustomize.py", hook).parent
            path = os.pathsep.join(map(str, (hooks, Path(__file__).parents[2])))
            self.assert_refused(UPDATE, 2, "out of memory", env={"PYTHONPATH": path})

    def test_flat_and_suspect_frames_are_reported_in_one_run(self):
        self.set_frames(one=FLAT, two=THREE, three=CHANGED)
        result = self.assert_refused(UPDATE, 1, "actual is flat", "two: suspect: it equals")
        self.assertEqual(result.statuses, {"one": "FAIL", "three": "SKIP", "two": "FAIL"})
        self.assertNotRegex(result.stdout, r"\n\w+ +PASS")

    def test_swapped_shots_that_seed_a_backend_are_suspect(self):
        self.set_frames(one=TWO, two=ONE, three=None)
        phrases = f"reference of shot two on {OS_NAME}", "did not save: three", "refused 2 suspect"
        self.assert_refused([*UPDATE, "--backend", "gpu"], 1, *phrases)


class StaleCaptureTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))

    def test_accept_requires_the_inputs_that_produced_the_capture(self):
        self.verify("--warmup", "3")
        for keys in {"shots": ["two", "one", "three"]}, {"env": {"A": "1"}}, {"demo_args": ["-x"]}:
            self.demo.write_manifest(**keys)
            self.assert_fails(ACCEPT, 2, "that produced this capture")
        self.demo.write_manifest(notes="no effect", shots=["one", "two", "three", "four"])
        self.assert_exit(self.verify(*ACCEPT), 0, "updated 1 reference")

    def test_later_run_that_failed_on_its_manifest_leaves_nothing_to_accept(self):
        for arguments in (
            [],
            ["--manifest", self.write("other/m.json", self.demo.manifest.read_bytes())],
        ):
            manifest = Path(arguments[1]) if arguments else self.demo.manifest
            self.verify(*arguments, "--allow-missing")
            content = manifest.read_bytes()
            manifest.write_text("{")
            self.assert_fails(arguments, 2, "not valid JSON")
            manifest.write_bytes(content)
            self.assert_fails([*arguments, *ACCEPT], 2, "no finished run")

    def test_changed_shot_list_or_size_names_the_manifest_edit(self):
        self.demo.configure_stub(
            make_save_action(ONE, THREE, log=format_screenshot_log("one", "three")),
            make_save_action(ONE, DOUBLE_SIZE, THREE),
        )
        for edit in 'edit "shots" in', '"overrides": {"two": {"size": [64, 48]}} in':
            result = self.assert_fails([], 1, f"{edit} {self.demo.manifest}")
            self.assertNotIn("--accept", result.output)

    def test_bundle_of_a_run_in_which_a_demo_never_started_is_not_green(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE))
        Demo(self, "fog", "IRFog").executable.unlink()
        self.assert_fails(["--all", "--bundle", "out"], 2)
        for arguments in ACCEPT, ["--html", "page.html"]:
            result = self.assert_fails([*arguments, "--from", "out"], 2, "no executable IRFog")
            self.assertNotIn("no shot failed", result.output)

    def test_run_in_which_every_shot_was_skipped_is_not_green(self):
        self.demo.write_manifest(skip={"*": "later"})
        self.assert_fails(["--bundle", "out"], 2)
        self.assert_fails([*ACCEPT, "--from", "out"], 2, "nothing was checked in that run")

    @needs_unix("a limit on descriptors")
    def test_update_of_more_demos_than_descriptors(self):
        import resource

        command = ["/bin/cp", str(self.write("frame.png", ONE)), "{screenshot_dir}"]
        for index in range(40):
            manifest = json.dumps({"command": command, "shots": ["frame"]})
            self.write(f"creations/demos/d{index}/test/references/manifest.json", manifest)
        result = self.verify(
            "--all",
            *UPDATE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        )
        self.assert_exit(result, 0, "updated 41 references")


class UploadTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.set_frames(two=CHANGED)

    def test_secret_that_the_demo_prints_is_masked_in_every_output(self):
        source = f"print('Error', os.environ['API_TOKEN'], os.environ['My_Key'])\n{PRODUCE}"
        keys = {"env": {"My_Key": "from-the-manifest"}, "fail_on_log": ["^Error"]}
        self.write_manifest(command=make_command(source), **keys)
        summary = str(self.root / "bundle/summary.md")
        github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": summary}
        (self.root / "bundle").mkdir()
        arguments = "--bundle", "bundle", "--junit", "bundle/junit.xml"
        result = self.verify(*arguments, env={"API_TOKEN": "s3cr3t-value", **github})
        self.assert_exit(result, 1, "Error *** ***")
        files = read_files_under(self.root / "bundle")
        self.assertIn(Path(summary), files)
        for content in [result.output.encode(), *files.values()]:
            self.assertNotRegex(content, b"s3cr3t|from-the-manifest")

    def test_bundle_has_no_path_of_the_machine(self):
        self.set_frames(four=FOUR, three=None)
        bundle, build = self.directory / "artifacts", self.directory / "objects"
        self.assert_exit(self.verify("--bundle", bundle, "--build-dir", build), 1)
        for path, content in read_files_under(bundle).items():
            self.assertNotIn(self.directory.name.encode(), content, path)
        self.assertIn(b"--from bundle --accept", (bundle / "report.html").read_bytes())

    @needs_unix("a colon in a file name")
    def test_bundle_file_names_are_portable(self):
        frames = {"a:b": FOUR, "a?b": make_scene(5), "é": make_scene(6)}
        self.set_frames(**frames), self.write_references(**dict.fromkeys(frames, TWO))
        self.verify("--bundle", "bundle")
        self.assertRegex("".join(os.listdir(self.root / "bundle")), r"\A[A-Za-z0-9_.~]+\Z")
        archive = create_zip(self.root / "bundle", self.directory / "z")
        self.assert_exit(self.verify(*ACCEPT, "--from", archive), 0, "updated 4 references")
        self.assertEqual((self.references / "a:b.png").read_bytes(), FOUR)

    def test_corrupt_record_does_not_block_the_next_export_and_loses_nothing(self):
        self.verify("--bundle", "bundle")
        self.write(self.root / "bundle/run.json", '{"format": 2, "man')
        self.assert_exit(self.verify("--bundle", "bundle"), 1, "bundle.corrupt")
        self.assertEqual((self.root / "bundle.corrupt/two.png").read_bytes(), CHANGED)
        self.assert_exit(self.verify(*ACCEPT, "--from", "bundle"), 0, "updated 1 reference")

    @needs_git
    def test_captures_of_another_branch_are_suspect(self):
        commit_all(self.root)
        run_git(self.root, "switch", "-c", "other")
        commit_all(self.root)
        self.verify("--bundle", "bundle")
        run_git(self.root, "switch", "main")
        result = self.assert_refused([*ACCEPT, "--from", "bundle"], 1, "HEAD does not contain")
        self.assert_exit(self.call(*parse_printed_command(result.stderr, "are right: ")), 0)

    def test_bundle_of_another_project_is_refused(self):
        self.verify("--bundle", "bundle")
        self.write_manifest(command=["other-game", "{screenshot_dir}"])
        self.assert_refused([*ACCEPT, "--from", "bundle"], 2, "that produced this capture")

    def test_bundle_that_version_0_2_wrote_is_accepted(self):
        """Info-ZIP packed it, without the flag for UTF-8 names. No clone contains its commit."""
        path = Path(__file__).with_name("released") / "format-1.zip"
        with zipfile.ZipFile(path) as archive:
            self.write_references("gpu", **{n: archive.read(f"references/{n}.png") for n in SCENES})
            captured = archive.read("bundle/two.png")
        self.assert_exit(self.verify(*ACCEPT, "--from", path), 0, "1 new, 1 changed")
        stored = self.read_stored_files()
        self.assertEqual((stored["gpu/two.png"], "gpu/café.png" in stored), (captured, True))
