"""Hangs, signals, and two runs at once."""

import signal

from tests.commands import TIMEOUT_SECONDS, needs_posix
from tests.harness.frames import CHANGED, ONE, THREE, TWO
from tests.harness.project import UPDATE, Demo, ProjectTest, make_save_action

HANGING_ACTION = make_save_action(ONE, CHANGED, THREE, hang=True)
SHORT_TIMEOUT = ("--timeout", "0.3")


class HangTest(ProjectTest):
    def test_hang_is_a_crash(self):
        self.demo.configure_stub(HANGING_ACTION)
        result = self.assert_reference_not_updated(1, "timed out after 0.3 s", args=SHORT_TIMEOUT)
        self.assertEqual(result.statuses["IRShapeDebug (run)"], "CRASH")
        self.assertTrue(self.have_stubs_exited())

    def test_runner_that_never_stops_a_demo_that_left_its_group_and_ignores_sigterm(self):
        self.install_fleet_tools(detach="setpgrp")
        self.demo.configure_stub({**HANGING_ACTION, "stubborn": True})
        self.assert_fails([*SHORT_TIMEOUT, *UPDATE], 1, "timed out")
        self.assertTrue(self.have_stubs_exited())

    def test_runner_that_leaves_the_demo_running(self):
        self.install_fleet_tools(abandon=True, log="ir-run: RESULT=ALIVE-TIMEOUT\n")
        self.demo.configure_stub(HANGING_ACTION)
        self.assert_fails([], 1, "ALIVE-TIMEOUT")
        self.assertTrue(self.have_stubs_exited())

    @needs_posix
    def test_demo_in_another_group_is_killed_without_proc(self):
        self.preload("from render_verify.system import process_tree; process_tree.HAS_PROC = False")
        self.install_fleet_tools(
            abandon=True, detach="setpgrp", log="ir-run: RESULT=ALIVE-TIMEOUT\n"
        )
        self.demo.configure_stub(HANGING_ACTION)
        self.assert_fails([], 1, "ALIVE-TIMEOUT")
        self.assertTrue(self.have_stubs_exited())

    def test_timeout_of_zero_is_none(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, hang=True))
        process = self.start_until_hung("--timeout", "0")
        self.release()
        self.assertEqual(process.wait(TIMEOUT_SECONDS), 0)


@needs_posix
class SignalTest(ProjectTest):
    def test_parent_that_ignores_sigchld_hides_no_failure(self):
        ignore_sigchld = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, signal="SIGSEGV"))
        self.assert_fails([], 1, "SIGSEGV", **ignore_sigchld)
        self.install("tools/cmake", {"exit": 1})
        self.assert_fails([], 2, "cmake exited with code 1", build=True, **ignore_sigchld)

    def assert_stops(self, signal_number, *args):
        before = self.read_committed_files()
        process = self.start_until_hung(*args)
        process.send_signal(signal_number)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        self.assertEqual(process.returncode, 128 + signal_number, output)
        self.assertEqual(output.splitlines()[-1], "[render-verify] interrupted")
        self.assertTrue(self.have_stubs_exited())
        self.assertEqual(self.read_committed_files(), before)

    def test_signals_end_the_demo(self):
        self.demo.configure_stub(HANGING_ACTION)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            for args in ((), UPDATE):
                with self.subTest(signal_number=signal_number, args=args):
                    self.assert_stops(signal_number, *args)

    def test_signal_ends_a_demo_under_its_runner(self):
        self.install_fleet_tools(detach="setsid")
        self.demo.configure_stub(HANGING_ACTION)
        self.assert_stops(signal.SIGINT)

    def test_signal_ends_the_metric_scripts_of_every_worker(self):
        self.install("hang", {"hang": True})
        self.write("scripts/render-slow-metric.py", "import os; os.execv('hang', ['hang'])")
        structural_checks = [{"metric": "slow", "max": 1}]
        self.demo.write_manifest(structural={"one": structural_checks, "two": structural_checks})
        self.assert_stops(signal.SIGTERM, "--jobs", "2")

    def test_interrupted_run_leaves_nothing_to_accept(self):
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE), HANGING_ACTION)
        self.assert_fails([], 1)
        self.assert_stops(signal.SIGINT)
        self.assert_fails(["--accept", "--force"], 2, "no finished run")


class LockTest(ProjectTest):
    def test_second_run_exits_2_and_leaves_the_first_alone(self):
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, hang=True))
        first = self.start_until_hung()
        for args in ((), UPDATE, ("--accept", "--force")):
            self.assert_fails(args, 2, "another run")
        self.release()
        self.assertEqual(first.wait(TIMEOUT_SECONDS), 0)
        self.assertEqual(len(self.get_calls()), 1)

    def test_multi_demo_run_locks_pending_demos(self):
        Demo(self, "early", "IREarly").configure_stub(make_save_action(ONE, TWO, THREE, hang=True))
        multi_demo_run = self.start_until_hung("--all")
        self.assert_fails([], 2, "another run")
        self.release()
        self.assertEqual(multi_demo_run.wait(TIMEOUT_SECONDS), 0)

    def test_killed_run_leaves_no_lock_and_no_demo(self):
        self.demo.configure_stub(HANGING_ACTION, make_save_action(ONE, TWO, THREE))
        killed = self.start_until_hung()
        killed.kill()
        killed.wait()
        self.assert_passes()
        self.wait_until(self.have_stubs_exited)
