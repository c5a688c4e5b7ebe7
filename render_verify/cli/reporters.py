"""Printing a result."""

from __future__ import annotations

import os

from render_verify.cli.command import parse_report_path
from render_verify.cli.console import print_line, should_use_colour
from render_verify.report import table
from render_verify.report.descriptions import format_status
from render_verify.text import escape_ci_commands

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import _ActionsContainer
    from collections.abc import Iterable

    from render_verify.results import CheckResult, RunResult


def add_report_arguments(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--html", type=parse_report_path, metavar="PATH", help="write the review page"
    )
    parser.add_argument(
        "--junit", type=parse_report_path, metavar="PATH", help="write a JUnit XML report"
    )


class Table:
    """Prints each row once, and the header before the first row. `quiet` omits passes."""

    def __init__(self, names: Iterable[str], quiet: bool = False) -> None:
        self._width, self._quiet = table.get_name_width(names), quiet
        self._printed_rows: set[str] = set()

    def show(self, checks: Iterable[CheckResult]) -> None:
        lines, coloured = [], should_use_colour()
        for check in checks:
            is_plain_pass = format_status(check) == "PASS" and not check.drifts
            row = escape_ci_commands(table.format_row(check, self._width))
            if row in self._printed_rows or (self._quiet and is_plain_pass):
                continue
            lines += [] if self._printed_rows else [table.format_header(self._width)]
            lines.append(f"\x1b[{table.get_colour(check)}m{row}\x1b[0m" if coloured else row)
            self._printed_rows.add(row)
        if lines:
            print("\n".join(lines), flush=True)

    @property
    def is_empty(self) -> bool:
        return not self._printed_rows


def show_table(result: RunResult, quiet: bool = False, streamed_table: Table | None = None) -> None:
    """Print the rows of `result`, except those that `streamed_table` has already printed."""
    result_table = streamed_table or Table((check.name for check in result.checks), quiet)
    result_table.show(result.checks)
    if not result_table.is_empty:
        print_line()


def show_summary(result: RunResult, is_multi_demo: bool = False) -> None:
    if lines := table.format_summary(result, is_multi_demo):
        print_line("\n".join(lines) + ("\n" if is_multi_demo else ""))


def report_to_github(result: RunResult) -> None:
    """Under GitHub Actions, print the annotations of `result` and append its step summary."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    from render_verify.report import github

    for line in github.format_annotations(result):
        print(line, flush=True)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(github.format_summary(result))
