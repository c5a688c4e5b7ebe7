"""Everything that the commands put on a terminal or a pipe."""

from __future__ import annotations

import os
import sys
import time

from render_verify.system.host import supports_terminal_colour
from render_verify.text import escape_ci_commands

_PROGRESS_INTERVAL_SECONDS = 0.1
_MIN_ESTIMATE_SECONDS = 2  # a rate measured over less time is too noisy


def print_line(text: str = "") -> None:
    print(escape_ci_commands(text), flush=True)


def print_error(text: str) -> None:
    print(escape_ci_commands(text), file=sys.stderr, flush=True)


def should_use_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and supports_terminal_colour()


class Progress:
    """A `done/total` line on a terminal's stderr that erases itself. A pipe gets nothing."""

    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._is_terminal = sys.stderr.isatty()
        self._start_time = self._next_draw_time = time.monotonic()
        self._line_length = 0

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, done: int, total: int) -> None:
        if self._is_terminal and (now := time.monotonic()) >= self._next_draw_time:
            self._next_draw_time = now + _PROGRESS_INTERVAL_SECONDS
            line = f"{self._verb} {done}/{total}"
            if 0 < done < total and (elapsed := now - self._start_time) >= _MIN_ESTIMATE_SECONDS:
                seconds = max(1, round(elapsed / done * (total - done)))
                estimate = f"{seconds} s" if seconds < 120 else f"{round(seconds / 60)} min"
                line += f", about {estimate} left"
            print(f"\r{line.ljust(self._line_length)}", end="", file=sys.stderr, flush=True)
            self._line_length = len(line)

    def clear(self) -> None:
        """Erase the line, so that other output can be printed. The next call draws it again."""
        if self._line_length:
            print(f"\r{' ' * self._line_length}\r", end="", file=sys.stderr, flush=True)
        self._line_length, self._next_draw_time = 0, self._start_time
