"""`run_process`, on real programs: their exit statuses, their children and their logs."""

import io
import json
import os
import random
import re
import subprocess
import sys
import threading
from unittest import mock

from render_verify.errors import RenderVerifyError
from render_verify.system import logs, secrets, shell, watchdog
from render_verify.system.logs import LOG_END_BYTES
from render_verify.system.process import ProcessResult, run_process
from tests.commands import REPOSITORY, TIMEOUT_SECONDS, CommandTest, needs_posix, needs_unix
from tests.harness.programs import WINDOWS, write_program
from tests.system.programs import LOCK_AND_SLEEP, START_LOCKING_CHILD, is_child_running

LOG_PATTERNS = (b"AutoScreenshot", b"ir-run:")
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def iter_random_chunks(data, rng):
    stream = io.BytesIO(data)
    while chunk := stream.read(rng.choice([1, 7, 200])):
        yield chunk


class ProcessTest(CommandTest):
    def run_program(self, *argv, timeout=TIMEOUT_SECONDS, path=None, env=(), **options):
        self.output = io.BytesIO()
        environment = {**os.environ, **dict(env), **({"PATH": path} if path else {})}
        result = run_process(
            argv, str(self.directory), environment, timeout, self.output, **options
        )
        self.duration_seconds = result.duration_seconds
        return result._replace(duration_seconds=0)

    def run_python(self, source, **options):
        return self.run_program(sys.executable, "-c", source, **options)


class ExitStatusTest(ProcessTest):
    def test_code_and_both_streams(self):
        source = "import os; os.write(1, b'out'); os.write(2, b'err'); exit(7)"
        self.assertEqual(self.run_python(source), ProcessResult(7))
        self.assertEqual(self.output.getvalue(), b"outerr")
        errors = io.BytesIO()
        self.run_python(source, errors=errors)
        self.assertEqual((self.output.getvalue(), errors.getvalue()), (b"out", b"err"))

    def test_real_crash_is_description(self):
        source, description = "import os; os.abort()", "was killed by SIGABRT"
        if WINDOWS:  # ctypes catches a fault in its own thread
            thread = "ctypes.windll.kernel32.CreateThread(None, 0, 8, None, 0, None)"
            source = f"import ctypes, time; {thread}; time.sleep(60)"
            description = "ended with an access violation (0xC0000005)"
        self.assertEqual(self.run_python(source).describe(), description)

    def test_windows_statuses(self):
        self.assertEqual(
            ProcessResult(0xC0000135).describe(), "ended with a missing DLL (0xC0000135)"
        )
        self.assertEqual(ProcessResult(0xC0001234).describe(), "exited with code 0xC0001234")
        self.assertEqual(ProcessResult(3).describe(), "exited with code 3")

    def test_exit_is_detected_without_pidfd(self):
        with mock.patch.object(os, "pidfd_open", side_effect=OSError, create=True):
            self.assertEqual(self.run_python("exit(7)"), ProcessResult(7))

    def test_callback_runs_in_the_callers_only_thread_while_a_silent_program_lives(self):
        thread_lists = []

        def record_threads():
            thread_lists.append(threading.enumerate())
            if len(thread_lists) == 5:
                self.write("go", "")

        source = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)"
        self.assertEqual(self.run_python(source, poll_callback=record_threads), ProcessResult(0))
        self.assertEqual(thread_lists[:5], [threading.enumerate()] * 5)


class ChildrenTest(ProcessTest):
    def test_child_that_holds_the_pipe_ends_with_its_parent(self):
        self.assertEqual(self.run_python(START_LOCKING_CHILD), ProcessResult(0))
        self.assertFalse(is_child_running(self.directory))

    def test_timeout_ends_a_child_with_no_help_from_path(self):
        def wait_for_child():
            self.wait_until((self.directory / "ready").exists)

        options = {"timeout": 0.1, "path": str(self.directory), "poll_callback": wait_for_child}
        self.assertEqual(
            self.run_python(START_LOCKING_CHILD + "time.sleep(120)", **options), ProcessResult(None)
        )
        self.assertFalse(is_child_running(self.directory))

    def test_callback_that_raises_ends_the_program(self):
        with self.assertRaises(ZeroDivisionError):
            self.run_python(
                LOCK_AND_SLEEP, poll_callback=lambda: (self.directory / "ready").exists() and 1 / 0
            )
        self.assertFalse(is_child_running(self.directory))

    def test_killing_the_caller_ends_the_program_and_its_child(self):
        source = (
            "import io, os, sys; from render_verify.system.process import run_process\n"
            "run_process(sys.argv[2:], sys.argv[1], os.environ, 0, io.BytesIO())"
        )
        program = [sys.executable, "-c", START_LOCKING_CHILD + "time.sleep(120)"]
        argv = [sys.executable, "-c", source, self.directory, *program]
        with subprocess.Popen(argv, cwd=REPOSITORY) as caller:
            self.wait_until((self.directory / "ready").exists)
            self.assertTrue(is_child_running(self.directory))
            caller.kill()
        self.wait_until(lambda: not is_child_running(self.directory))

    @needs_posix
    def test_killed_watchdog_is_restarted(self):
        self.run_program("true")
        (shell_process := watchdog.get_watchdog()._shell).kill()
        shell_process.wait()
        self.assertEqual(self.run_program("true"), ProcessResult(0))
        self.assertIsNone(watchdog.get_watchdog()._shell.poll())

    @needs_unix("a limit on descriptors")
    def test_descriptors_above_1023(self):
        import resource

        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1200, limits[1]))
        for _ in range(1024):
            self.addCleanup(os.close, os.open(os.devnull, os.O_RDONLY))
        self.assertEqual(self.run_program("sh", "-c", "sleep 0.02; echo hi"), ProcessResult(0))
        self.assertEqual(self.output.getvalue(), b"hi\n")


class LookupTest(ProcessTest):
    SPECIAL_ARGUMENTS = (
        *("plain", "", "a b", "a&b", "100%", "%PATH%", "a^b", "(x)", "a;b=c,d", "!OS!", "日本"),
        *("<a|b>", "C:\\a b\\", "it's", "$HOME", "*"),
    )

    def assert_echoes(self, name, *arguments, **options):
        result = self.run_program(name, *arguments, **options)
        self.assertEqual(result, ProcessResult(0), self.output.getvalue())
        self.assertEqual(json.loads(self.output.getvalue()), list(arguments))

    def test_python_is_the_one_on_the_childs_path(self):
        write_program(self.directory / "venv/python", ECHO)
        self.assert_echoes("python", "--version", path=str(self.directory / "venv"))
        self.assert_echoes("python", "--version", path="venv")

    def test_relative_program_starts_in_working_directory(self):
        write_program(self.directory / "bin/game", ECHO)
        self.assert_echoes("bin/game", *self.SPECIAL_ARGUMENTS, 'a"b')

    def test_npx_receives_its_arguments_intact(self):
        tools = self.directory / "R&D (new)"
        self.write(tools / "npx", "#!/bin/sh\nexit 1\n")  # npm installs one beside npx.cmd
        write_program(tools / ("npx.cmd" if WINDOWS else "npx"), ECHO)
        arguments = [
            argument
            for argument in self.SPECIAL_ARGUMENTS
            if "%" not in argument or self.can_scripts_pass_percent()
        ]
        self.assert_echoes("npx", *arguments, path=str(tools))

    def can_scripts_pass_percent(self):
        """Wine's cmd expands each line twice, so there no batch file can pass a % on."""
        probe = self.write("probe.cmd", '@set "share=5%%"\r\n@echo %share%\r\n')
        return not WINDOWS or b"5%" in subprocess.run([probe], capture_output=True).stdout

    def test_script_with_no_extension(self):
        write_program(self.directory / "my tools/fleet-run", ECHO)
        self.assert_echoes(
            "fleet-run", *self.SPECIAL_ARGUMENTS, 'a"b', path=str(self.directory / "my tools")
        )

    def test_script_whose_interpreter_is_on_path(self):
        write_program(self.directory / "msys/bash", ECHO.replace("1:", "2:"))
        self.write("tools/fleet-run", "#!/usr/bin/env bash\n").chmod(0o755)
        self.assert_echoes("fleet-run", "a b", path=f"tools{os.pathsep}msys")

    def test_missing_program(self):
        with self.assertRaisesRegex(RenderVerifyError, "cannot run python: .*installed"):
            self.run_program("python", path=str(self.directory))

    if WINDOWS:

        def test_bash_resolves_to_git_bash_not_wsl(self):
            self.write("tools/fleet-run", "#!/usr/bin/env bash\n")
            write_program(self.directory / "WindowsApps/bash", "exit(1)")
            with self.assertRaisesRegex(RenderVerifyError, "fleet-run: it needs bash on PATH"):
                self.run_program("fleet-run", path="tools;WindowsApps")
            write_program(self.directory / "Git/cmd/git", "")
            write_program(self.directory / "Git/bin/bash", ECHO.replace("1:", "2:"))
            self.assert_echoes("fleet-run", "a b", path="tools;WindowsApps;Git/cmd")

        def test_cmd_itself_passes_on_a_percent_and_a_quote(self):
            arguments = ["100%", "a%20b%20c", 'a"&b']
            echo = str(write_program(self.directory / "5%" / "echo", ECHO))
            command, environment = shell._build_batch_command([echo, *arguments], os.environ)
            result = subprocess.run(command, env=environment, capture_output=True)
            self.assertEqual(json.loads(result.stdout), arguments)

        def test_batch_file_refuses_a_line_break(self):
            write_program(self.directory / "npx.cmd", ECHO)
            with self.assertRaisesRegex(RenderVerifyError, "npx.cmd: .* line break"):
                self.run_program("npx", "a\nb")


class LogTest(ProcessTest):
    def test_flood_keeps_its_start_its_end_and_every_matching_line(self):
        source = """
from sys import stdout
noise = b"error: again\\n" * 250_000
stdout.buffer.writelines([b"first\\n", noise, b"AutoScreenshot 1/2: a\\r\\n", noise])
stdout.buffer.writelines([b"AutoScreenshot 1/2: a\\n", noise, b"[x] ir-run: last"])
"""
        result = self.run_python(source, log_patterns=LOG_PATTERNS)
        self.assertEqual(result, ProcessResult(0, (b"AutoScreenshot 1/2: a", b"[x] ir-run: last")))
        log = self.output.getvalue()
        self.assertTrue(log.startswith(b"first\nerror") and log.endswith(b"\n[x] ir-run: last"))
        omitted_bytes = 6 + 3 * 13 * 250_000 + 23 + 22 + 16 - 2 * LOG_END_BYTES
        note = f"\n[render-verify] {omitted_bytes:,} bytes left out here\n".encode()
        self.assertEqual(log[LOG_END_BYTES:-LOG_END_BYTES], note)

    def test_endless_flood_times_out(self):
        source = "import os\nwhile True: os.write(1, b'x' * 65536)"
        self.assertEqual(
            self.run_python(source, timeout=0.2, log_patterns=LOG_PATTERNS), ProcessResult(None)
        )
        self.assertGreaterEqual(self.duration_seconds, 0.2)
        self.assertLess(len(self.output.getvalue()), 2 * LOG_END_BYTES + 100)

    def test_endless_matching_lines_are_an_error(self):
        source = "for n in range(10**9): print('AutoScreenshot', n, 'x' * 1000)"
        with self.assertRaisesRegex(RenderVerifyError, "over 8 MiB .* AutoScreenshot or ir-run:"):
            self.run_python(source, log_patterns=LOG_PATTERNS)

    @mock.patch.multiple(logs, LOG_END_BYTES=150, MATCH_CONTEXT_BYTES=20)
    def test_chunk_boundaries_do_not_change_log_or_lines(self):
        rng = random.Random(13)
        for _ in range(300):
            tokens = [*LOG_PATTERNS, b"\n", b"\n", b"Auto", b"x", b"y" * 50]
            data = b"".join(rng.choices(tokens, k=rng.randrange(50))) + b"\n"
            file, scanner = io.BytesIO(), logs.LogPatternScanner("demo", LOG_PATTERNS)
            log = logs.BoundedLog(file)
            for chunk in iter_random_chunks(data, rng):
                log.write(chunk)
                scanner.scan_chunk(chunk)
                self.assertLessEqual(len(scanner.partial_line), 40)
            log.write_tail()
            note = f"\n[render-verify] {len(data) - 300:,} bytes left out here\n".encode()
            expected_log = data if len(data) <= 300 else data[:150] + note + data[-150:]
            self.assertEqual(file.getvalue(), expected_log)
            expected_lines = {}
            for line in data.split(b"\n"):
                if offsets := [line.index(pattern) for pattern in LOG_PATTERNS if pattern in line]:
                    expected_lines[line[max(0, min(offsets) - 20) : min(offsets) + 20]] = None
            self.assertEqual(list(scanner.lines), list(expected_lines))


class FailurePatternTest(ProcessTest):
    def test_lines_are_decoded_distinct_and_found_in_omitted_part(self):
        source = r"""
from sys import stdout
noise, long_line = b"no ERROR\n" * 250_000, b"x" * 200_000
stdout.buffer.writelines([noise, b"\x1b[1;31mERROR\x1b[0m: caf\xc3\xa9 \xff\r\n" * 2, noise])
stdout.buffer.writelines([long_line, b"VUID-12", long_line, b"\n50%\rERROR: last"])
"""
        result = self.run_python(source, failure_patterns=["^ERROR", r"VUID-\d+"])
        clipped_line = f"...{'x' * 100}VUID-12{'x' * 193}..."
        self.assertEqual(result.failure_lines, ("ERROR: café \ufffd", clipped_line, "ERROR: last"))
        self.assertNotIn(b"caf", self.output.getvalue())

    def test_only_first_lines_are_returned(self):
        result = self.run_python("for n in range(99): print('E', n)", failure_patterns=["E"])
        self.assertEqual(result.failure_lines, ("E 0", "E 1", "E 2", "E 3", "E 4"))

    @mock.patch.object(logs, "WINDOW_OVERLAP_LENGTH", 6)
    def test_windows_of_long_line_match_as_whole_line_does(self):
        rng = random.Random(5)
        for _ in range(600):
            line = "".join(rng.choices(["x", "é", "a", "b"], k=rng.randrange(1, 200)))
            pattern = rng.choice(["^a", "b$", "abéa"])
            scanner = logs.FailureScanner([pattern], {}, [])
            for chunk in iter_random_chunks(f"{line}\n".encode(), rng):
                scanner.scan_chunk(chunk)
            self.assertEqual(bool(scanner.lines), bool(re.search(pattern, line)), (pattern, line))


class SecretTest(ProcessTest):
    def test_log_and_failure_lines_are_masked_and_lines_are_not(self):
        variables = {"my_token": "child-secret", "A_KEY": "7 chars", "KEYBOARD": "not-secret"}
        variables["CREDENTIALS"] = "{\n  first-line\n  second-line\n}"
        text = "E child-secret our-secret 7 chars not-secret second-line {"
        options = {"env": variables, "failure_patterns": ["child-"], "log_patterns": [b"E "]}
        with mock.patch.dict(os.environ, MY_TOKEN="our-secret"):
            result = self.run_python(f"print({text!r}, end='')", **options)
        expected = "E *** *** 7 chars not-secret *** {"
        self.assertEqual(result, ProcessResult(0, (text.encode(),), (expected,)))
        self.assertEqual(self.output.getvalue(), expected.encode())

    @mock.patch.object(logs, "LOG_END_BYTES", 10)
    def test_secret_is_masked_before_log_is_cut_and_line_is_clipped(self):
        source = "print('E....', 'QQQQQQQQQQ' * 200, 'QQQQQQQQQQ', '...')"
        result = self.run_python(source, env={"PASSWORD": "Q" * 10}, failure_patterns=["E"])
        self.assertEqual(result.failure_lines, ("E.... " + "*" * 294 + "...",))
        self.assertRegex(self.output.getvalue(), rb"^E.... \*{4}\n[^Q]*$")

    def test_chunk_boundaries_do_not_change_masking(self):
        rng = random.Random(7)
        variables = {"A_KEY": "abababab", "B_KEY": "ababababcc", "C_KEY": "cc\nab\nab"}
        for _ in range(300):
            text = "".join(rng.choices([*variables.values(), "ab", "c", "\n"], k=rng.randrange(30)))
            masker = secrets.StreamMasker(secrets.find_secrets(variables))
            masked = b"".join(map(masker.mask_chunk, iter_random_chunks(text.encode(), rng)))
            masked += masker.mask_chunk(b"", is_last=True)
            self.assertEqual(masked.decode(), secrets.mask_secrets(text, variables))
            self.assertFalse(any(value.encode() in masked for value in variables.values()))
