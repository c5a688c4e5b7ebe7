"""--update-references and --accept."""

import hashlib
import os
import shutil
import signal
import subprocess

from tests.commands import TIMEOUT_SECONDS, needs_links, needs_posix, run_tool
from tests.harness.frames import CHANGED, DOUBLE_SIZE, FLAT, FOUR, ONE, THREE, TWO, make_scene
from tests.harness.producer import parse_printed_command
from tests.harness.project import (
    OTHER_OS,
    UPDATE,
    Demo,
    ProjectTest,
    make_extra_run,
    make_save_action,
)

# Runs an action just before the Nth file operation in the reference directory.
FAULT_INJECTION_HOOK = """
import errno, os, signal, sys
seen = []
def hook(event, args):
    writes = event == "open" and args[1] == "x"
    if (writes or event in ("os.rename", "os.remove")) and "references" in str(args[0]):
        seen.append(event)
        if len(seen) == {step}:
            print("sabotaged", file=sys.stderr)
            {action}
sys.addaudithook(hook)
"""


class UpdateTest(ProjectTest):
    def test_first_set_is_the_captures_bytes_and_then_passes(self):
        shutil.rmtree(self.demo.references)
        self.demo.configure_stub(make_save_action(ONE + b"after IEND", TWO, THREE))
        result = self.verify(*UPDATE)
        digest = hashlib.sha256(TWO).hexdigest()
        saved = f"FRAME_SAVED {self.demo.references / 'two.png'} sha256={digest}"
        self.assert_exit(result, 0, "3 new, 0 changed, 0 unchanged", saved)
        self.assertEqual(self.demo.read_reference("one"), ONE + b"after IEND")
        self.assert_passes()

    def test_update_lists_changes_and_skips_equal_pixels(self):
        (self.demo.references / "three.png").unlink()
        self.demo.configure_stub(make_save_action(make_scene(1, alpha=True), CHANGED, THREE))
        result = self.verify("--update-references", stdin="y\n")
        self.assert_exit(result, 0)
        self.assertRegex(
            result.stdout,
            r"(?s)unchanged +one\n +changed +two +match=.*max_delta=255.*new +three\n.*\[y/N\]",
        )
        self.assertEqual(
            [*map(self.demo.read_reference, ("one", "two", "three"))], [ONE, CHANGED, THREE]
        )

    def test_change_within_the_thresholds_is_still_written(self):
        faint = make_scene(2, ((0, 0, 1, 1), (1, 0, 0)))
        self.demo.configure_stub(make_save_action(ONE, faint, THREE))
        self.assert_exit(self.verify(*UPDATE), 0, "1 changed")
        self.assertEqual(self.demo.read_reference("two"), faint)

    def test_new_size_and_unreadable_reference_are_changes(self):
        self.demo.write_references(
            one=DOUBLE_SIZE, two=b"version https://git-lfs.github.com/spec/v1\n"
        )
        self.assert_exit(self.verify(*UPDATE), 0, "2 changed", "64x48", "git lfs pull")
        self.assert_passes()

    def test_update_without_changes_does_not_prompt(self):
        self.assert_exit(self.verify("--update-references"), 0, "up to date")

    def test_nothing_is_deleted_and_unused_references_are_named(self):
        self.demo.write_references(retired=FOUR, **{"other_tool/kept": FOUR})
        before = self.read_committed_files()
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        for result in (self.verify(), self.verify(*UPDATE), self.verify("--shot", "one")):
            self.assertRegex(result.stdout, r"unused references in .*: retired.png\n")
        self.assertEqual(self.read_committed_files().keys(), before.keys())

    def test_flags_incompatible_with_update_are_refused(self):
        self.assert_fails([*UPDATE, "--demo-arg", "--fog"], 2, "--demo-arg")
        self.assert_fails([*UPDATE, "--backend", f"{OTHER_OS}-debug"], 2, OTHER_OS)
        self.assert_fails([*UPDATE, "--backend", "../elsewhere"], 2, "separator")
        self.assertEqual(self.get_calls(), [])

    def test_named_backend_gets_separate_reference_set(self):
        self.assert_exit(self.verify(*UPDATE, "--backend", "gpu-a"), 0, "3 new")
        self.assertEqual((self.demo.manifest.parent / "gpu-a/two.png").read_bytes(), TWO)


class PromptTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE, read_input=True))

    def test_anything_but_yes_declines(self):
        for answer in ("n\n", "\n", "yes please\n"):
            self.assert_fails(["--update-references"], 1, "declined", stdin=answer)

    def test_piped_yes_is_not_consumed_by_demo(self):
        self.assert_exit(self.verify("--update-references", stdin="YES\r\n"), 0, "updated 1")

    def test_empty_or_closed_input_declines_and_mentions_force(self):
        self.assert_fails(["--update-references"], 1, "--force")
        self.preload("import os, sys; os.close(0); sys.stdin = None")  # as Python starts without it
        self.assert_fails(["--update-references"], 1, "--force")

    def start_until_prompt(self):
        process, output = self.start("--update-references"), ""
        while not output.endswith("[y/N] "):
            output += process.stdout.read(1) or self.fail(output)
        return process

    @needs_posix
    def test_ctrl_c_at_prompt_writes_nothing(self):
        process = self.start_until_prompt()
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(TIMEOUT_SECONDS), 130)
        self.assertEqual(self.demo.read_reference("two"), TWO)

    def test_capture_that_is_swapped_during_the_prompt_is_refused(self):
        process = self.start_until_prompt()
        self.write(self.demo.last_run / "two.png", FLAT)
        self.assertIn("altered", process.communicate("y\n", TIMEOUT_SECONDS)[0])
        self.assertEqual((process.returncode, self.demo.read_reference("two")), (2, TWO))


class AtomicUpdateTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.demo.configure_stub(make_save_action(FOUR, CHANGED, THREE))

    def assert_atomic_at_every_step(self, action):
        """Inject `action` at each step. Return the (exit code, references updated) pairs."""
        outcomes = set()
        for step in range(1, 99):
            self.demo.write_references(one=ONE, two=TWO)
            self.preload(FAULT_INJECTION_HOOK.format(step=step, action=action))
            result = self.verify(*UPDATE)
            if "sabotaged" not in result.stderr:
                return outcomes
            pair = self.demo.read_reference("one"), self.demo.read_reference("two")
            self.assertIn(pair, [(ONE, TWO), (FOUR, CHANGED)], result.output)
            is_new = pair != (ONE, TWO)
            self.assertEqual("FRAME_SAVED" in result.stdout, is_new, result.output)
            if not is_new:
                self.assertEqual(len(os.listdir(self.demo.references)), 3)
            for temporary_file in self.demo.references.glob(".*"):
                temporary_file.unlink()
            outcomes.add((result.returncode, is_new))

    def test_update_is_atomic_under_ctrl_c_at_any_step(self):
        outcomes = self.assert_atomic_at_every_step("signal.raise_signal(signal.SIGINT)")
        self.assertEqual(outcomes, {(130, False), (130, True)})

    def test_update_is_atomic_under_write_error_at_any_step(self):
        outcomes = self.assert_atomic_at_every_step("raise OSError(errno.EIO, 'I/O error')")
        self.assertEqual(outcomes, {(2, False), (0, True)})

    def test_kill_at_any_step_is_undone_or_finished_by_the_next_run_of_any_demo(self):
        fog = Demo(self, "fog", "IRFog")
        fog.configure_stub(make_save_action(ONE, TWO, FOUR))
        paths = [self.demo.references / "one.png", self.demo.references / "two.png"]
        paths.append(fog.references / "three.png")
        paths[2].unlink()
        old, new, outcomes = self.read_committed_files(), [FOUR, CHANGED, FOUR], set()
        for step in range(1, 99):
            self.preload(
                FAULT_INJECTION_HOOK.format(step=step, action="sys.stderr.flush(); os._exit(9)")
            )
            if self.verify("--all", *UPDATE).returncode == 0:
                break
            now = self.read_committed_files()
            for path, frame in zip(paths, new):
                self.assertIn(now.get(path), (old.get(path), frame))
            self.preload("")
            self.verify("--prune", "--demo", ("fog", "shape_debug")[step % 2])
            recovered_files = self.read_committed_files()
            self.verify("--prune", "--all")
            self.assertIn(self.read_committed_files(), (old, {**old, **dict(zip(paths, new))}))
            self.assertEqual(
                *(
                    [files.get(p) for p in paths]
                    for files in (recovered_files, self.read_committed_files())
                )
            )
            outcomes.add(recovered_files.get(paths[0]))
            self.demo.write_references(one=ONE, two=TWO), paths[2].unlink(missing_ok=True)
        self.assertEqual(outcomes, {ONE, FOUR})

    def test_concurrent_run_waits_for_update_in_progress(self):
        paused, go = self.directory / "paused", self.directory / "go"
        self.preload(
            "import os, sys, time\n"
            "def hook(event, args):\n"
            "    if event == 'os.rename' and str(args[1]).endswith('two.png'):\n"
            f"        open({str(paused)!a}, 'w').close()\n"
            f"        while not os.path.exists({str(go)!a}): time.sleep(0.01)\n"
            "sys.addaudithook(hook)"
        )
        self.addCleanup(go.touch)
        updating = self.start(*UPDATE)
        self.wait_until(paused.exists)
        self.preload("")
        other = self.start("--prune")
        with self.assertRaises(subprocess.TimeoutExpired):
            other.wait(2)
        go.touch()
        self.assertEqual((updating.wait(TIMEOUT_SECONDS), other.wait(TIMEOUT_SECONDS)), (0, 0))
        self.assertEqual(
            (self.demo.read_reference("one"), self.demo.read_reference("two")), (FOUR, CHANGED)
        )

    def test_file_that_was_edited_after_the_kill_is_not_undone(self):
        kill = "event == 'os.rename' and str(args[1]).endswith('two.png') and os._exit(9)"
        self.preload(f"import os, sys; sys.addaudithook(lambda event, args: {kill})")
        self.verify(*UPDATE)
        self.assertEqual(self.demo.read_reference("one"), FOUR)
        self.demo.write_references(one=THREE)
        self.preload("")
        self.assertIn("undid an update", self.verify().stdout)
        self.assertEqual(self.demo.read_reference("one"), THREE)

    def test_output_error_after_renames_does_not_report_failed_update(self):
        self.preload(
            "import builtins\nshow = print\n"
            "def print(text='', **options):\n"
            "    if 'FRAME_SAVED' in text: raise OSError(28, 'No space left on device')\n"
            "    show(text, **options)\n"
            "builtins.print = print"
        )
        result = self.verify(*UPDATE)
        self.assert_exit(result, 2, "the references were updated, but printing failed")
        self.assertNotIn("are unchanged", result.output)
        self.assertEqual(self.demo.read_reference("two"), CHANGED)

    @needs_links
    def test_linked_reference_stays_a_link_and_its_target_changes(self):
        target, links = self.write("store/two.png", TWO), self.demo.references.glob("[ot][nw]?.png")
        for link in (links := sorted(links)):
            link.unlink(), link.symlink_to(target)
        self.assert_fails(UPDATE, 2, "a link makes it one file")
        links[0].unlink()
        self.assert_exit(self.verify(*UPDATE), 0)
        self.assertEqual((links[1].is_symlink(), target.read_bytes()), (True, CHANGED))

    def test_directory_at_reference_path_is_refused(self):
        (self.demo.references / "two.png").unlink()
        (self.demo.references / "two.png").mkdir()
        self.assert_fails(UPDATE, 2, "two.png", "a directory has that name", "unchanged")


class AcceptTest(ProjectTest):
    def run_failing_verification(self, *args, first=FOUR):
        self.demo.configure_stub(make_save_action(first, CHANGED, THREE))
        return self.assert_fails(args, 1)

    def test_named_shot_alone_changes_and_nothing_is_run(self):
        self.install("tools/cmake")
        self.run_failing_verification()
        expected = {**self.read_committed_files(), self.demo.references / "two.png": CHANGED}
        self.assert_exit(self.verify("--accept", "two", build=True, stdin="y\n"), 0, "[y/N]")
        self.assertEqual(self.read_committed_files(), expected)
        self.assertEqual(len(self.get_calls()), 1)

    def test_accept_without_names_updates_only_failing_shots(self):
        self.run_failing_verification(first=make_scene(1, ((0, 0, 1, 1), (1, 0, 0))))
        self.assert_fails(["--accept"], 1, "--force")
        self.assert_exit(self.verify("--accept", "--force"), 0, "updated 1 reference")
        self.assertEqual(self.demo.read_reference("one"), ONE)
        self.assert_passes()

    def test_printed_command_names_backend_and_omits_unacceptable_shots(self):
        self.demo.write_manifest(shots=["one", "-it's $two", "three"])
        self.demo.write_references(**{"-it's $two": TWO})
        self.demo.references.rename(self.demo.references.with_name("my gpu"))
        result = self.run_failing_verification(
            "--backend", "my gpu", "--build-dir", "build", first=FLAT
        )
        accepted = run_tool(
            "render-verify", *parse_printed_command(result.stdout), cwd=self.directory, stdin="y"
        )
        self.assert_exit(accepted, 0, "updated 1 reference")

    def test_flat_capture_is_refused_and_blocks_no_other(self):
        self.run_failing_verification(first=FLAT)
        self.assert_fails(["--accept", "one", "--force"], 1, "flat")
        self.assert_exit(self.verify("--accept", "two", "--force"), 0)

    def test_modified_or_deleted_capture_is_refused(self):
        self.run_failing_verification()
        self.write(self.demo.last_run / "two.png", FOUR)
        self.assert_fails(["--accept", "two", "--force"], 2, "altered since the run")
        (self.demo.last_run / "two.png").unlink()
        self.assert_fails(["--accept", "two", "--force"], 2, "two.png", "run the demo again")

    def test_run_with_demo_arg_is_refused(self):
        self.assertNotIn("--accept", self.run_failing_verification("--demo-arg=--fog").output)
        self.assert_fails(["--accept", "--force"], 2, "--demo-arg")

    def test_run_of_another_backend_or_target_is_refused(self):
        self.run_failing_verification()
        self.assert_fails(["--accept", "--force", "--backend", "gpu-a"], 2, "backend")
        self.install(self.demo.executable_directory / "IROther")
        self.assert_fails(["--demo=shape_debug", "--target=IROther", "--accept"], 2, "IRShapeDebug")

    def test_accept_works_after_checkout_is_moved_and_executable_is_deleted(self):
        self.run_failing_verification()
        shutil.rmtree(self.demo.executable_directory)
        moved = self.directory / "moved"
        moved.mkdir()
        for name in "build", "creations":
            (self.directory / name).rename(moved / name)
        self.assert_exit(self.verify("--accept", "two", "--force", cwd=moved), 0, "updated 1")
        self.assertEqual(next(moved.glob("creations/**/two.png")).read_bytes(), CHANGED)

    def test_accept_without_candidates_reports_the_cause(self):
        self.assert_fails(["--accept"], 2, "run the demo first")
        self.assert_passes("--shot", "one", verdict="all 1 shots PASS")
        self.assert_exit(self.verify("--accept"), 0, "nothing to accept")
        self.assert_fails(["--accept", "two"], 2, "left out two")
        self.assert_fails(["--accept", "tow"], 2, "did you mean 'two'")
        self.write(self.demo.last_run / "run.json", "[]")
        self.assert_fails(["--accept"], 2, "corrupt")

    def test_failed_structural_check_blocks_its_shot(self):
        self.demo.write_manifest(structural={"two": [{"metric": "clip", "min_occupancy": 0.5}]})
        self.assertRegex(self.run_failing_verification().stdout, r"--accept \W?one@\w{8}\W?\n")
        self.assert_fails(["--accept", "two", "--force"], 1, "occupancy")

    def test_shot_of_extra_run_is_accepted_with_its_crops(self):
        self.demo.write_manifest(
            extra_runs=[make_extra_run("night", "four", crops={"four": ["c"]})]
        )
        night = make_save_action(FOUR, files={"screenshot_1_four__crop_c.png": TWO})
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE), night)
        self.assert_fails([], 2, "missing reference")
        self.assert_exit(self.verify("--accept", "night:four", "--force"), 0, "2 new")
        self.assertEqual(self.demo.read_reference("four__crop_c"), TWO)
