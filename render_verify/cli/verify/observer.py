"""Showing the pipeline's progress on the console."""

from __future__ import annotations

import sys

from render_verify.cli.console import Progress, print_error, print_line
from render_verify.evaluation.bundles import TOOL
from render_verify.pipeline.model import Suite, SuiteRun
from render_verify.report import table
from render_verify.results import CheckResult
from render_verify.text import escape_newlines


def log_info(message: str) -> None:
    print_line(f"[{TOOL}] {escape_newlines(message)}")


def log_error(message: str) -> None:
    print_error(f"[{TOOL}] {message}")


class ConsoleObserver:
    """An `Observer` that prints messages, errors and one progress line. Close it to erase that."""

    def __init__(self) -> None:
        self._verb, self._progress = "", Progress("")

    def close(self) -> None:
        self._progress.clear()

    def log_message(self, message: str) -> None:
        self.close()
        log_info(message)

    def on_progress(self, verb: str, completed: int, total: int) -> None:
        if verb != self._verb or not completed:
            self.close()
            self._verb, self._progress = verb, Progress(verb)
        self._progress(completed, total)

    def on_early_check(self, suite: Suite, check: CheckResult) -> None:
        """Ignore it: only a verifying run shows results early."""

    def on_suite_evaluated(self, run: SuiteRun) -> None:
        self.close()

    def on_error(self, check: CheckResult) -> None:
        self.close()
        sys.stdout.flush()
        message = "\n".join(check.reasons)
        print_error("\n".join([*table.quote_log_tail(check.log_tail), f"[{TOOL}] {message}"]))
