"""Cores, priority, portable names, locks and signal handlers."""

import os
import subprocess
import sys
from subprocess import PIPE
from unittest import mock

from render_verify.system import host
from render_verify.system.lock import lock_directory
from tests.commands import REPOSITORY, TIMEOUT_SECONDS, CommandTest, build_environment, needs_posix

SAVE = "import sys, render_verify; render_verify.save_frame(sys.argv[1], b'abcxyz', (2, 1))\n"


def run_python(source, *args, **variables):
    return subprocess.run(
        [sys.executable, "-c", source, *args],
        cwd=REPOSITORY,
        env=build_environment(variables),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )


class CoresTest(CommandTest):
    def count_cores(self, groups, files):
        self.write("proc/self/cgroup", groups)
        for name, content in files.items():
            self.write(f"sys/fs/cgroup/{name}", f"{content}\n")
        affinity = mock.patch.object(os, "sched_getaffinity", lambda _: range(16), create=True)
        with affinity, mock.patch.object(sys, "platform", "linux"):
            return host.count_available_cores(f"{self.directory}/")

    def test_version_2_takes_the_least_quota_above_it_rounded_up(self):
        self.assertEqual(self.count_cores("0::/a/b\n", {"a/b/cpu.max": "max 100000"}), 16)
        self.assertEqual(self.count_cores("0::/a/b\n", {"a/b/cpu.max": "6400000 100000"}), 16)
        self.assertEqual(self.count_cores("0::/a/b\n", {"a/cpu.max": "250000 100000"}), 3)
        self.assertEqual(self.count_cores("0::/\n", {"cpu.max": "5000 100000"}), 1)

    def test_version_1_in_a_container_whose_group_is_mounted_at_the_top(self):
        groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n"
        files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 50000}
        self.assertEqual(self.count_cores(groups, files), 16)
        self.assertEqual(self.count_cores(groups, {"cpu/cpu.cfs_quota_us": 200000}), 4)

    def test_lower_priority(self):
        expression, expected = {
            "linux": ("os.sched_getscheduler(0) == os.SCHED_IDLE", b"True"),
            "windows": ("ctypes.windll.kernel32.GetPriorityClass(ctypes.c_void_p(-1))", b"64"),
        }.get(host.HOST_OS, ("os.nice(0) >= 19", b"True"))
        command = [sys.executable, "-c", f"import ctypes, os; input(); print({expression})"]
        child = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        host.lower_priority(child.pid)
        self.assertEqual(child.communicate(b"\n")[0].strip(), expected)


class NamesTest(CommandTest):
    def test_names_invalid_on_windows_are_rejected(self):
        for cause, names in {
            "device": ["aux", "NUL.x", "con.tar.gz", "Com1.png", "lpt².png", "prn .png", "CONIN$"],
            "forbids": [f"a{character}b" for character in '<>:"|?*\\/\n'],
            "at the end": ["a.", "a "],
        }.items():
            for name in names:
                self.assertIn(cause, host.validate_portable_name(name), name)

    def test_names_valid_on_windows_are_accepted(self):
        for name in ("auxiliary", "com10.png", "a.nul", ".con", "a..png", " a", "日本", "a&b;$%"):
            self.assertEqual(host.validate_portable_name(name), "", name)


class LockTest(CommandTest):
    def test_waiting_ends_on_release_or_interrupt(self):
        source = """
import _thread, signal, sys, threading
from render_verify.system.lock import lock_directory
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.2, _thread.interrupt_main).start()
    lock_directory(sys.argv[1], wait=True)
except KeyboardInterrupt:
    print("interrupted", flush=True)
lock_directory(sys.argv[1], wait=True).close()
print("locked")
"""
        argv = [sys.executable, "-c", source, self.directory]
        with lock_directory(str(self.directory)):
            waiter = subprocess.Popen(argv, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
            self.assertEqual(waiter.stdout.readline(), "interrupted\n")
        self.assertEqual(waiter.communicate(timeout=TIMEOUT_SECONDS)[0], "locked\n")


class HostProgramTest(CommandTest):
    def test_save_frame_logs_name_that_stdout_cannot_encode(self):
        result = run_python(SAVE, self.directory / "日本.png", PYTHONIOENCODING="cp1252")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        self.assertRegex(result.stdout, rb"FRAME_SAVED .*\\u65e5\\u672c\.png sha256=")

    @needs_posix
    def test_save_frame_keeps_a_handler_that_was_installed_from_c(self):
        handler = "import faulthandler, signal; faulthandler.register(signal.SIGTERM)\n"
        source = f"{handler}{SAVE}signal.raise_signal(signal.SIGTERM)"
        result = run_python(source, self.directory / "a.png")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn(b"most recent call first", result.stderr)

    def test_save_frame_where_python_started_under_a_c_handler(self):
        # Python then reports the handler as None, and refuses to install None.
        c_handler_source = """
import signal
install = signal.signal
signal.getsignal = lambda number: None
signal.signal = lambda number, handler: install(number, handler) and None
"""
        result = run_python(c_handler_source + SAVE, self.directory / "a.png")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
