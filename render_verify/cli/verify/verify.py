"""A run that only verifies, and the report that `--from` merges from bundles."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from render_verify.capture.bundle_io import clear_export
from render_verify.capture.workspace import PAGE_FILE
from render_verify.cli import reporters
from render_verify.cli.console import print_line
from render_verify.cli.verify.arguments import Arguments
from render_verify.cli.verify.commands import DEFAULT_BUNDLE_NAME, build_command_prefix
from render_verify.cli.verify.observer import ConsoleObserver, log_error, log_info
from render_verify.cli.verify.reporting import ReportWriter, merge_results
from render_verify.pipeline import export
from render_verify.pipeline.actions import is_offered, suggest_actions
from render_verify.pipeline.model import Suite, SuiteErrors, SuiteRun
from render_verify.pipeline.run import run_suites
from render_verify.report import table
from render_verify.report.references import iter_next_steps
from render_verify.results import EXIT_OK, CheckResult, RunResult
from render_verify.system.lock import LockTable


class _VerifyObserver(ConsoleObserver):
    """Also shows rows as they are evaluated, and each demo's table in a run of several."""

    def __init__(self, arguments: Arguments, reports: ReportWriter) -> None:
        super().__init__()
        self._arguments, self._reports = arguments, reports
        self._streamed_tables: dict[str, reporters.Table] = {}
        self.results: list[RunResult] = []
        self.is_multi_demo = arguments.is_multi_demo

    def on_early_check(self, suite: Suite, check: CheckResult) -> None:
        self._reports.page.embed(check, suite.workspace.directory)
        if sys.stdout.isatty():
            if suite.name not in self._streamed_tables:
                titles = (spec.title for shot in suite.manifest.shots for spec in shot.checks)
                self._streamed_tables[suite.name] = reporters.Table(titles, self._arguments.quiet)
            self._streamed_tables[suite.name].show([check])

    def on_suite_evaluated(self, run: SuiteRun) -> None:
        super().on_suite_evaluated(run)
        self.results.append(result := _add_actions(run, self._arguments))
        if self.is_multi_demo and result.checks:
            self.show_table(result, run.suite.name)
            reporters.show_summary(result, is_multi_demo=True)

    def show_table(self, result: RunResult, name: str) -> None:
        streamed_table = self._streamed_tables.get(name)
        if not streamed_table or streamed_table.is_empty:
            print_line()
        reporters.show_table(result, self._arguments.quiet, streamed_table)


def verify_suites(arguments: Arguments) -> int:
    with ExitStack() as exit_stack:
        reports = ReportWriter(arguments)
        exit_stack.enter_context(closing(reports.page))
        observer = exit_stack.enter_context(closing(_VerifyObserver(arguments, reports)))
        errors, bundle_directory = SuiteErrors(observer), None
        runs: list[SuiteRun] = []
        with errors.record_errors(arguments.title):
            if arguments.source:
                runs = _merge_bundles(arguments, arguments.source, observer, errors, exit_stack)
            else:
                bundle_directory = _prepare_bundle_directory(arguments)
                runs = run_suites(
                    arguments.options, observer, errors, exit_stack.enter_context(LockTable())
                )
        results = errors.merge_into([r for r in observer.results if r.checks] or observer.results)
        result = merge_results(results, arguments, [run.stored.bundle.backend for run in runs])
        shows_one_table = bool(observer.results) and not observer.is_multi_demo
        if shows_one_table:
            observer.show_table(result, observer.results[0].title)

        reports.write_reports(result)
        if results:
            reports.attempt_write(lambda: reporters.report_to_github(result))
        if arguments.html_path:
            reports.write_page(result, arguments.html_path)
        if bundle_directory:
            _export_bundle(runs, errors.checks, result, arguments, bundle_directory, reports)
        elif not arguments.html_path:  # it goes beside the diffs of the first demo that needs it
            reviewable = (run for run in runs if any(c.needs_review for c in run.result.checks))
            if directory := next((run.diff_directory for run in reviewable), None):
                reports.write_page(result, os.path.join(directory, PAGE_FILE))

    for step in (step for suite_result in results for step in iter_next_steps(suite_result)):
        log_info(step)
    # The verdict comes last, so that it is what a reader of the log's end sees.
    if shows_one_table and not (reports.has_failed and result.passed):
        reporters.show_summary(result)
    elif observer.is_multi_demo and results and all(r.title != arguments.title for r in results):
        print_line("\n".join(table.format_multi_demo_summary(results)))
    for run in (run for run in runs if run.missing_references_error):
        log_error(run.missing_references_error)
    has_nothing_to_rerun = arguments.options.only_failed and not results
    return reports.get_exit_code(EXIT_OK if has_nothing_to_rerun else result.exit_code)


def _merge_bundles(
    arguments: Arguments,
    source: str,
    observer: _VerifyObserver,
    errors: SuiteErrors,
    exit_stack: ExitStack,
) -> list[SuiteRun]:
    import tempfile  # a run that launches needs none of these

    from render_verify.pipeline.accept import restore_run
    from render_verify.pipeline.stored_runs import open_exported_runs

    temp_directory = exit_stack.enter_context(tempfile.TemporaryDirectory())
    opened, unstarted = open_exported_runs(source, temp_directory, arguments.options, observer)
    for check in unstarted:
        errors.add_error(check)
    runs = [restore_run(run, arguments.options, observer) for run in opened]
    observer.is_multi_demo = len(runs) > 1
    for run in runs:
        observer.on_suite_evaluated(run)
    return runs


def _add_actions(run: SuiteRun, arguments: Arguments) -> RunResult:
    if not any(map(is_offered, run.result.checks)):
        return run.result
    demos, backend = [run.suite.demo], arguments.options.backend
    accept_backend = (
        run.stored.bundle.backend if arguments.bundle_directory or arguments.source else backend
    )
    accept_prefix = build_command_prefix(arguments, demos, accept_backend)
    prune_prefix = build_command_prefix(arguments, demos, backend, reads_run=False)
    return suggest_actions(run, accept_prefix, prune_prefix)


def _prepare_bundle_directory(arguments: Arguments) -> str | None:
    if directory := arguments.bundle_directory:
        report_paths = arguments.json_path, arguments.junit_path, arguments.html_path
        if backup := clear_export(directory, list(filter(None, report_paths))):
            log_info(f"note: the bundle in {directory} was corrupt, and is now in {backup}")
    return directory


def _export_bundle(
    runs: Sequence[SuiteRun],
    errors: Sequence[CheckResult],
    result: RunResult,
    arguments: Arguments,
    directory: str,
    reports: ReportWriter,
) -> None:
    redact = export.create_path_redactor(runs, {directory: DEFAULT_BUNDLE_NAME})
    for run in runs:
        subdirectory = os.path.join(
            directory, run.suite.workspace.key if arguments.is_multi_demo else ""
        )
        reports.attempt_write(partial(export.export_suite, run, subdirectory, redact))
    if errors:
        reports.attempt_write(lambda: export.export_errors(errors, directory, redact))
    reports.write_page(result, os.path.join(directory, PAGE_FILE), redact)
