"""Consuming a program's output in bounded memory: the log file, and the lines that match."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import IO

from render_verify.errors import RenderVerifyError
from render_verify.system.secrets import mask_secrets

LOG_END_BYTES = 2 << 20  # kept from the start of a log, and again from its end
MAX_MATCHED_BYTES = 8 << 20
MATCH_CONTEXT_BYTES = 8 << 10  # kept on each side of a line's first log pattern
MAX_FAILURE_LINES = 5
FAILURE_LINE_LENGTH = 300
WINDOW_OVERLAP_LENGTH = 8 << 10

_ANSI_ESCAPE = re.compile(r"\x1b\[[0-?]{0,64}[@-~]")


class BoundedLog:
    """Writes the start of a stream to `file` as it arrives, and the end once it is known."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._length = 0
        self._tail = bytearray()

    def write(self, data: bytes) -> None:
        remaining_bytes = max(0, LOG_END_BYTES - self._length)
        self._length += len(data)
        self._file.write(data[:remaining_bytes])
        self._file.flush()
        self._tail += data[remaining_bytes:]
        del self._tail[:-LOG_END_BYTES]

    def write_tail(self) -> None:
        if (omitted_bytes := self._length - 2 * LOG_END_BYTES) > 0:
            self._file.write(f"\n[render-verify] {omitted_bytes:,} bytes left out here\n".encode())
        self._file.write(self._tail)
        self._file.flush()


class LogPatternScanner:
    """Collects the distinct lines that contain one of `patterns`, which are literal.

    Too many lines are an error, so that none is dropped silently.
    """

    def __init__(self, program: str, patterns: Sequence[bytes]) -> None:
        self._program, self._patterns = program, patterns
        self._remaining_bytes = MAX_MATCHED_BYTES
        self.partial_line = b""
        self.lines: dict[bytes, None] = {}

    def scan_chunk(self, chunk: bytes) -> None:
        complete_lines, _, partial_line = (self.partial_line + chunk).rpartition(b"\n")
        if self._find_first_match(complete_lines) is not None:
            for line in dict.fromkeys(complete_lines.split(b"\n")):
                if (offset := self._find_first_match(line)) is not None:
                    self._add_line(_get_context(line, offset).rstrip(b"\r"))
        if (offset := self._find_first_match(partial_line)) is None:
            self.partial_line = partial_line[-2 * MATCH_CONTEXT_BYTES :]
        else:
            self.partial_line = _get_context(partial_line, offset)

    def _find_first_match(self, data: bytes) -> int | None:
        return min(
            (offset for offset in map(data.find, self._patterns) if offset >= 0), default=None
        )

    def _add_line(self, line: bytes) -> None:
        if line not in self.lines:
            self.lines[line] = None
            self._remaining_bytes -= len(line)
        if self._remaining_bytes < 0:
            raise RenderVerifyError(
                f"{self._program} printed over {MAX_MATCHED_BYTES >> 20} MiB of different lines "
                f"with {' or '.join(map(bytes.decode, self._patterns))} in them; is it in a loop?"
            )


def _get_context(line: bytes, offset: int) -> bytes:
    return line[max(0, offset - MATCH_CONTEXT_BYTES) : offset + MATCH_CONTEXT_BYTES]


class FailureScanner:
    """Collects the first distinct lines that match one of the regular expressions `patterns`.

    CR ends a line, as LF does. A very long line is searched in windows, which overlap by more than
    the longest of `secrets`, so that a reported line has no secret cut by a window's edge.
    """

    def __init__(
        self, patterns: Sequence[str], environment: Mapping[str, str], secrets: list[str]
    ) -> None:
        self._patterns, self._environment = list(map(re.compile, patterns)), environment
        self._overlap = WINDOW_OVERLAP_LENGTH + max(map(len, secrets), default=0)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial_line = ""
        self._search_start = 0  # in `_partial_line`; above 0, `^` cannot match
        self.lines: dict[str, None] = {}

    def scan_chunk(self, chunk: bytes) -> None:
        if not self._patterns or len(self.lines) >= MAX_FAILURE_LINES:
            return
        text = _ANSI_ESCAPE.sub("", self._partial_line + self._decoder.decode(chunk))
        *lines, partial_line = text.replace("\r", "\n").split("\n")
        if lines:
            self._search_line(lines[0], self._search_start, len(lines[0]))
            self._search_start = 0
            for line in dict.fromkeys(lines[1:]):
                self._search_line(line, 0, len(line))
        if len(partial_line) > 8 * self._overlap:
            self._search_line(partial_line, self._search_start, len(partial_line) - self._overlap)
            partial_line, self._search_start = partial_line[-2 * self._overlap :], self._overlap
        self._partial_line = partial_line

    def _search_line(self, line: str, start: int, end: int) -> None:
        """Record `line` if a match begins between the offsets `start` and `end`."""
        for pattern in self._patterns:
            if line and (match := pattern.search(line, start)) and match.start() <= end:
                if len(self.lines) < MAX_FAILURE_LINES:
                    self.lines[self._mask_and_clip(line, match.start())] = None
                return

    def _mask_and_clip(self, line: str, match_offset: int) -> str:
        masked = mask_secrets(line, self._environment)
        if len(masked) <= FAILURE_LINE_LENGTH:
            return masked
        masked_offset = min(len(masked), len(mask_secrets(line[:match_offset], self._environment)))
        start = max(0, masked_offset - FAILURE_LINE_LENGTH // 3)
        end = start + FAILURE_LINE_LENGTH
        return ("..." if start else "") + masked[start:end] + ("..." if end < len(masked) else "")
