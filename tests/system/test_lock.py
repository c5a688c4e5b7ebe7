"""Locks between real processes, and the descriptors that they use."""

import os
import subprocess
import sys
import textwrap

from render_verify.references.transaction import recover_transactions
from render_verify.system.lock import LockTable, hold_transient_lock
from tests.commands import REPOSITORY, TIMEOUT_SECONDS, CommandTest, needs_unix

PREAMBLE = """
import os, sys
from render_verify.references.transaction import Transaction, recover_transactions
from render_verify.system.git import compute_content_hash
from render_verify.system.lock import *
root = sys.argv[1]
def write_files(count, read=lambda path: b"new"):
    directories = [os.path.join(root, str(index)) for index in range(count)]
    files = [(os.path.join(d, "file"), compute_content_hash(b"new")) for d in directories]
    Transaction.create(files, directories).run(read, int)
"""


class LockTest(CommandTest):
    def start_python(self, source):
        argv = [sys.executable, "-c", PREAMBLE + textwrap.dedent(source), self.directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(argv, cwd=REPOSITORY, encoding="utf-8", **pipes)

    def get_output(self, process):
        return process.communicate(timeout=TIMEOUT_SECONDS)[0]

    def test_lock_table_excludes_only_same_key(self):
        source = "t = LockTable(); t.acquire(root, 'b'); print('got b'); t.acquire(root, 'a')"
        with LockTable() as table:
            table.acquire(str(self.directory), "a")
            table.acquire(str(self.directory), "a")
            output = self.get_output(self.start_python(source))
        self.assertIn("got b", output)
        self.assertIn(f"another run holds the lock on {self.directory / 'a'};", output)
        self.assertEqual(self.get_output(self.start_python(source)), "got b\n")

    def test_transient_lock_is_exclusive_and_leaves_no_file(self):
        counter = self.write("counter", "0")
        source = """
            print(flush=True); sys.stdin.readline()
            for _ in range(60):
                with hold_transient_lock(root + "/lock"), open(root + "/counter", "r+") as file:
                    count = int(file.read()); file.seek(0); file.write(str(count + 1))
        """
        processes = [self.start_python(source) for _ in range(3)]
        with hold_transient_lock(str(self.directory / "lock")):
            for process in processes:
                process.stdout.readline()
                print(file=process.stdin, flush=True)
        self.assertEqual([self.get_output(process) for process in processes], [""] * 3)
        self.assertEqual((counter.read_text(), os.listdir(self.directory)), ("180", ["counter"]))

    @needs_unix("a limit on descriptors")
    def test_locks_and_transaction_use_constant_descriptors(self):
        for index in range(60):
            self.write(f"{index}/file", "old")
        source = """
            import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
            with LockTable() as table:
                for index in range(1000): table.acquire(root, str(index))
                write_files(60)
        """
        self.assertEqual(self.get_output(self.start_python(source)), "")
        self.assertEqual([path.read_text() for path in self.directory.glob("*/*")], ["new"] * 60)

    def test_journals_have_linear_total_size(self):
        for index in range(60):
            self.write(f"{index}/file", "old")
        self.get_output(self.start_python("write_files(60, lambda path: os._exit(1))"))
        sizes = [path.stat().st_size for path in self.directory.glob("*/*.journal")]
        self.assertEqual(len(sizes), 60)
        self.assertLess(sum(sizes), 60 * 200)

    def test_recovery_in_any_directory_waits_for_writer_then_rolls_back(self):
        paths = [self.write(f"{index}/file", "old") for index in range(3)]
        writer = self.start_python("""
            replace = os.replace
            def replace_and_exit(*paths):
                replace(*paths); print(flush=True); sys.stdin.read(); os._exit(1)
            os.replace = replace_and_exit
            write_files(3)
        """)
        writer.stdout.readline()
        recovery = self.start_python("""
            import time; sleep = time.sleep
            time.sleep = lambda seconds: print("waiting", flush=True) or sleep(seconds)
            print(recover_transactions(root + "/2"))
        """)
        self.assertEqual(recovery.stdout.readline(), "waiting\n")
        self.assertEqual([path.read_text() for path in paths], ["new", "old", "old"])
        self.get_output(writer)
        self.assertEqual(self.get_output(recovery).split()[-1], "True")
        self.assertEqual([path.read_text() for path in self.directory.glob("*/*")], ["old"] * 3)
        self.assertFalse(recover_transactions(str(self.directory / "0")))
