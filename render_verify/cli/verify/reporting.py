"""The report files of a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from render_verify.cli.verify.arguments import Arguments
from render_verify.cli.verify.observer import log_error, log_info
from render_verify.errors import RECOVERABLE_ERRORS, describe_error
from render_verify.pipeline.model import combine_results
from render_verify.report import json
from render_verify.report.files import write_report, write_reports
from render_verify.report.page.draft import PageDraft
from render_verify.results import EXIT_ERROR, RunResult


def merge_results(
    results: Sequence[RunResult], arguments: Arguments, backends: Sequence[str]
) -> RunResult:
    """Combine the results of the suites, which ran on `backends`, into one for the reports."""
    title = "all demos" if arguments.options.all_demos else ", ".join(r.title for r in results)
    is_multi_demo = arguments.is_multi_demo or len(results) > 1
    title += f" on {', '.join(sorted(set(backends)))}" if backends else ""
    return combine_results(results, title, is_multi_demo)


class ReportWriter:
    """A report that cannot be written stops no other, and turns exit code 0 into an error."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self.page = PageDraft()
        self.has_failed = False

    def write_reports(self, result: RunResult) -> None:
        if json_path := self._arguments.json_path:
            self.attempt_write(lambda: write_report(json_path, json.render(result)))
        self.attempt_write(lambda: write_reports(result, None, self._arguments.junit_path))

    def write_page(self, result: RunResult, path: str, redact: Callable[[str], str] = str) -> None:
        self.attempt_write(lambda: self._write_page(result, path, redact))

    def _write_page(self, result: RunResult, path: str, redact: Callable[[str], str]) -> None:
        self.page.finish(result, path, redact)
        log_info(f"review page: {path}")

    def attempt_write(self, write: Callable[[], object]) -> None:
        try:
            write()
        except BrokenPipeError:
            raise
        except RECOVERABLE_ERRORS as error:
            log_error(f"cannot write a report: {describe_error(error)}")
            self.has_failed = True

    def get_exit_code(self, exit_code: int) -> int:
        return exit_code or EXIT_ERROR * self.has_failed
