"""Running a program so that nothing it started outlives the run, and keeping a bounded log."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from render_verify.errors import RenderVerifyError
from render_verify.system.logs import LOG_END_BYTES, BoundedLog, FailureScanner, LogPatternScanner
from render_verify.system.pipes import MAX_PIPE_BYTES, create_pipe, wait_for_readable
from render_verify.system.process_tree import ProcessTree
from render_verify.system.secrets import StreamMasker, find_secrets
from render_verify.system.shell import build_launch_command
from render_verify.system.signals import DeferredSignals, keep_exit_codes

__all__ = ["LOG_END_BYTES", "ProcessResult", "run_process"]

_CALLBACK_INTERVAL_SECONDS = 0.01
_POLL_SECONDS = 0.001  # where the OS cannot wake us when a process ends

_NT_STATUSES = {
    0x80000003: "a breakpoint",
    0xC0000005: "an access violation",
    0xC0000017: "a lack of memory",
    0xC000001D: "an illegal instruction",
    0xC000007B: "a DLL that is corrupt or for another processor",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000135: "a missing DLL",
    0xC0000139: "a function missing from a DLL",
    0xC000013A: "Ctrl-C",
    0xC0000142: "a DLL that failed to start",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort or a failed security check",
    0xE06D7363: "an uncaught C++ exception",
}


class ProcessResult(NamedTuple):
    """`code` is negative for a signal, and None after a timeout.

    `lines` are the distinct output lines that contain a log pattern, in order and unmasked.
    `failure_lines` are the first distinct lines that match a failure pattern, masked and clipped.
    """

    code: int | None
    lines: tuple[bytes, ...] = ()
    failure_lines: tuple[str, ...] = ()
    duration_seconds: float = 0.0

    def describe(self) -> str:
        if self.code is None:
            return "timed out"
        if self.code < 0:
            return f"was killed by {_get_signal_name(-self.code)}"
        if self.code in _NT_STATUSES:
            return f"ended with {_NT_STATUSES[self.code]} (0x{self.code:08X})"
        if self.code >> 31:
            return f"exited with code 0x{self.code:08X}"
        if self.code - 128 in signal.valid_signals():  # how a shell in between reports a signal
            return f"exited with code {self.code} ({_get_signal_name(self.code - 128)})"
        return f"exited with code {self.code}"


def _get_signal_name(number: int) -> str:
    return {s.value: s.name for s in signal.Signals}.get(number, f"signal {number}")


def run_process(
    argv: Sequence[str],
    working_directory: str,
    environment: Mapping[str, str],
    timeout: float,
    output: IO[bytes],
    errors: IO[bytes] | None = None,
    *,
    log_patterns: Sequence[bytes] = (),
    failure_patterns: Sequence[str] = (),
    poll_callback: Callable[[], object] = lambda: None,
) -> ProcessResult:
    """Run `argv` for at most `timeout` seconds, or without a limit if it is 0.

    `output` receives the start and the end of stdout, with secrets masked, and of stderr unless
    `errors` is given. `log_patterns` are literal, and `failure_patterns` are regular expressions.
    `poll_callback` is called about every 10 ms, and may fork, since no thread is started here.
    """
    keep_exit_codes()
    secrets = find_secrets(environment)
    pipes: list[_OutputPipe] = []
    tree = None
    try:
        with DeferredSignals():
            for file in (output, errors) if errors else (output,):
                pattern_scanner = LogPatternScanner(argv[0], log_patterns)
                failure_scanner = FailureScanner(failure_patterns, environment, secrets)
                pipes.append(_OutputPipe(file, secrets, pattern_scanner, failure_scanner))
            start_time = time.monotonic()
            tree = _start_process(argv, working_directory, environment, pipes)
        code = _wait_for_exit(tree.leader, timeout, pipes, poll_callback)
        duration_seconds = time.monotonic() - start_time
    finally:
        with DeferredSignals(), ExitStack() as exit_stack:
            for pipe in pipes:
                exit_stack.callback(pipe.close)
            if tree:
                tree.terminate()
    lines = {line: None for pipe in pipes for line in pipe.pattern_scanner.lines}
    failure_lines = {line: None for pipe in pipes for line in pipe.failure_scanner.lines}
    return ProcessResult(code, tuple(lines), tuple(failure_lines), duration_seconds)


def _start_process(
    argv: Sequence[str],
    working_directory: str,
    environment: Mapping[str, str],
    pipes: list[_OutputPipe],
) -> ProcessTree:
    try:
        command, environment = build_launch_command(argv, working_directory, environment)
        return ProcessTree(
            command,
            cwd=working_directory,
            env=environment,
            stdin=subprocess.DEVNULL,  # piped input is for our own prompt
            stdout=pipes[0].write_fd,
            stderr=pipes[-1].write_fd,
        )
    except OSError as error:
        raise RenderVerifyError(
            f"cannot run {argv[0]}: {error.strerror}; check that it is installed and executable"
        ) from None


def _wait_for_exit(
    process: subprocess.Popen[bytes],
    timeout: float,
    pipes: list[_OutputPipe],
    poll_callback: Callable[[], object],
) -> int | None:
    deadline = time.monotonic() + (timeout or float("inf"))
    next_callback_time = 0.0
    fds, wait_seconds = [pipe.read_fd for pipe in pipes], _POLL_SECONDS
    with ExitStack() as exit_stack:
        if sys.platform == "linux":
            with suppress(AttributeError, OSError):  # Linux has pidfds from 5.3
                fds.append(os.pidfd_open(process.pid))
                exit_stack.callback(os.close, fds[-1])
                wait_seconds = _CALLBACK_INTERVAL_SECONDS
        while process.poll() is None:
            if (now := time.monotonic()) >= deadline:
                return None
            if now >= next_callback_time:
                next_callback_time = now + _CALLBACK_INTERVAL_SECONDS
                poll_callback()
            readable_fds = wait_for_readable(fds, wait_seconds)
            for pipe in pipes:
                if pipe.read_fd in readable_fds:
                    pipe.read_chunk()
    return process.returncode


class _OutputPipe:
    """One stream of a program's output. We keep the write end open, so it never reports EOF."""

    def __init__(
        self,
        file: IO[bytes],
        secrets: list[str],
        pattern_scanner: LogPatternScanner,
        failure_scanner: FailureScanner,
    ) -> None:
        self._log, self._masker = BoundedLog(file), StreamMasker(secrets)
        self.pattern_scanner, self.failure_scanner = pattern_scanner, failure_scanner
        self.read_fd, self.write_fd = create_pipe()

    def read_chunk(self) -> None:
        """Consume the buffered output. The pipe must be readable."""
        chunk = os.read(self.read_fd, MAX_PIPE_BYTES)
        self._log.write(self._masker.mask_chunk(chunk))
        self._scan_chunk(chunk)

    def _scan_chunk(self, chunk: bytes) -> None:
        self.pattern_scanner.scan_chunk(chunk)
        self.failure_scanner.scan_chunk(chunk)

    def close(self) -> None:
        try:
            if wait_for_readable([self.read_fd], 0):
                self.read_chunk()
            self._scan_chunk(b"\n")
        finally:
            os.close(self.read_fd)
            os.close(self.write_fd)
            self._log.write(self._masker.mask_chunk(b"", is_last=True))
            self._log.write_tail()
