"""The commands' output: its encoding, and streams that are closed or lose their reader."""

import os
import subprocess

from tests.commands import (
    TIMEOUT_SECONDS,
    CommandTest,
    build_command_line,
    build_environment,
    run_tool,
)
from tests.harness.frames import FLAT, ONE, TWO
from tests.harness.programs import WINDOWS


class StreamsTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("one.png", ONE)
        self.write("two.png", TWO)

    def get_code_and_stderr(self, tool, *args, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        argv = build_command_line(tool, *args)
        result = subprocess.run(argv, cwd=self.directory, timeout=TIMEOUT_SECONDS, **streams)
        return result.returncode, result.stderr or b""

    def create_broken_pipe(self):
        read_fd, write_fd = os.pipe()
        os.close(read_fd)
        self.addCleanup(os.close, write_fd)
        return write_fd

    def test_piped_names_are_utf8(self):
        self.write("shots/日本é.png", FLAT)
        self.assert_exit(
            run_tool("render-audit", "frames", self.directory / "shots"), 1, "日本é.png"
        )
        self.assert_exit(
            run_tool("render-compare", "無.png", "one.png", cwd=self.directory), 2, "無.png"
        )

    def test_explicit_encoding_is_respected(self):
        result = run_tool("render-compare", "無.png", "無.png", env={"PYTHONIOENCODING": "ascii"})
        self.assert_exit(result, 2, "\\u7121.png")

    def test_ci_runner_commands_are_escaped(self):
        self.write("shots/##vso[task.complete]##[error].png", FLAT)
        result = run_tool("render-audit", "frames", self.directory / "shots")
        self.assert_exit(result, 1, "##vso\\[task.complete]##\\[error].png")

    def test_broken_stdout_pipe_exits_2_silently(self):
        for argv in (
            ["render-compare", "one.png", "one.png"],
            ["render-compare", "one.png", "one.png", "--json"],
            ["render-audit", "frames", "."],
        ):
            self.assertEqual(
                self.get_code_and_stderr(*argv, stdout=self.create_broken_pipe()), (2, b""), argv
            )

    def test_error_with_no_reader_keeps_its_code(self):
        argv = "render-compare", "one.png", "absent.png"
        self.assertEqual(
            self.get_code_and_stderr(*argv, stderr=self.create_broken_pipe()), (2, b"")
        )

    def test_closed_streams_change_no_exit_code(self):
        for fds in ([1], [2], [0, 1, 2]):
            options = {"preexec_fn": lambda fds=fds: [os.close(n) for n in fds]}
            if WINDOWS:  # no parent can close them, but under pythonw.exe they are None like this
                names = [("stdin", "stdout", "stderr")[fd] for fd in fds]
                hook = "".join(f"import sys; sys.{name} = None\n" for name in names)
                hooks = self.write(f"hooks{fds[0]}/sitecustomize.py", hook).parent
                options = {"env": build_environment({"PYTHONPATH": str(hooks)})}
            for code, argv in (
                (0, ["render-compare", "one.png", "one.png"]),
                (1, ["render-compare", "one.png", "two.png"]),
                (0, ["render-audit", "frames", "."]),
            ):
                self.assertEqual(
                    self.get_code_and_stderr(*argv, **options), (code, b""), (fds, argv)
                )

    def test_stdout_that_is_not_open_for_writing(self):
        with open(self.directory / "two.png", "rb") as file:
            result = self.get_code_and_stderr("render-compare", "one.png", "one.png", stdout=file)
        self.assertEqual(result, (0, b""))
