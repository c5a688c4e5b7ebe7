"""`--update-references`, `--accept` and `--init`: listing an update, asking, and applying it."""

from __future__ import annotations

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from typing import NamedTuple

from render_verify.cli import reporters
from render_verify.cli.console import print_error, print_line
from render_verify.cli.verify.arguments import Arguments
from render_verify.cli.verify.commands import build_command_prefix
from render_verify.cli.verify.observer import ConsoleObserver, log_error, log_info
from render_verify.cli.verify.prompts import prompt_confirmation
from render_verify.cli.verify.reporting import ReportWriter, merge_results
from render_verify.errors import RECOVERABLE_ERRORS, describe_error
from render_verify.evaluation.bundles import TOOL
from render_verify.manifest.values import make_unique_name
from render_verify.pipeline.accept import prepare_accept
from render_verify.pipeline.actions import build_retry_arguments, find_manifest_edits
from render_verify.pipeline.init import initialize_suite
from render_verify.pipeline.model import SuiteErrors
from render_verify.pipeline.run import run_suites
from render_verify.pipeline.stored_runs import open_exported_runs, open_last_runs
from render_verify.pipeline.update import (
    UpdatePlan,
    UpdateRequest,
    apply_update,
    plan_update,
    request_full_update,
)
from render_verify.report import table
from render_verify.report.references import format_update, iter_instructions
from render_verify.results import EXIT_ERROR, EXIT_OK, CheckResult, Status
from render_verify.system.files import is_within
from render_verify.system.lock import LockTable
from render_verify.system.shell import format_command_line
from render_verify.text import escape_newlines, format_count, format_list

_UNCHANGED = "the references are unchanged"


class _Outcome(NamedTuple):
    """`status` and `reason` make a row for an update that was stopped after it was planned."""

    is_applied: bool
    status: Status = Status.FAIL
    reason: str = ""
    has_output_failed: bool = False


def update_references(arguments: Arguments) -> int:
    with ExitStack() as exit_stack:
        observer = exit_stack.enter_context(closing(ConsoleObserver()))
        errors, unstarted, plan = SuiteErrors(observer), SuiteErrors(observer), UpdatePlan([])
        with errors.record_errors(arguments.title):
            requests = _collect_requests(arguments, observer, errors, unstarted, exit_stack)
            plan = plan_update(requests, () if errors.checks else arguments.confirm_globs)
        observer.close()
        if not (plan.suites or errors.checks or unstarted.checks):
            if arguments.accept_names is not None:
                log_info("nothing to accept: no shot failed in that run")
            outcome = _Outcome(True)
        elif errors.checks or plan.is_refused:
            outcome = _show_refusal(plan, arguments)
        else:
            outcome = _confirm_and_apply_update(plan, arguments)

        results = [suite.get_result(outcome.is_applied) for suite in plan.suites]
        results = errors.merge_into(unstarted.merge_into(results))
        if outcome.reason:
            log_error(f"{outcome.reason}; {_UNCHANGED}")
            name = make_unique_name("update", {check.name for check in results[0].checks})
            check = CheckResult(
                name, "run", outcome.status, [outcome.reason], demo=results[0].title
            )
            results[0] = results[0].replace(checks=[*results[0].checks, check])
        backends = [suite.request.run.stored.bundle.backend for suite in plan.suites]
        result, reports = merge_results(results, arguments, backends), ReportWriter(arguments)
        reports.write_reports(result)
        if results:
            reports.attempt_write(lambda: reporters.report_to_github(result))
        if arguments.html_path:
            reports.write_page(result, arguments.html_path)
    if arguments.is_multi_demo and plan.suites and not outcome.is_applied:
        print_line("\n".join(table.format_multi_demo_summary(results)))
    exit_code = EXIT_OK if outcome.is_applied and not result.failures else result.exit_code
    return reports.get_exit_code(
        exit_code or EXIT_ERROR * (outcome.has_output_failed or not outcome.is_applied)
    )


def _collect_requests(
    arguments: Arguments,
    observer: ConsoleObserver,
    errors: SuiteErrors,
    unstarted: SuiteErrors,
    exit_stack: ExitStack,
) -> list[UpdateRequest]:
    """Capture, or open stored runs. `unstarted` gets the suites that could not run in those."""
    options, locks = arguments.options, exit_stack.enter_context(LockTable())
    if arguments.should_init:
        run = initialize_suite(
            arguments.init_command, arguments.init_scenes, options, observer, locks
        )
        return [request_full_update(run)]
    if arguments.accept_names is None:
        return list(map(request_full_update, run_suites(options, observer, errors, locks)))
    if not arguments.source:
        return prepare_accept(
            open_last_runs(options, observer, locks), arguments.accept_names, options, observer
        )
    temp_directory = exit_stack.enter_context(tempfile.TemporaryDirectory())
    runs, checks = open_exported_runs(arguments.source, temp_directory, options, observer)
    for check in () if runs and arguments.accept_names else checks:
        unstarted.add_error(check)
    return prepare_accept(runs, arguments.accept_names, options, observer) if runs else []


def _show_refusal(plan: UpdatePlan, arguments: Arguments) -> _Outcome:
    for suite in plan.suites:
        result = suite.get_result(is_written=False)
        print_line()
        reporters.show_table(result, arguments.quiet)
        reporters.show_summary(result, is_multi_demo=True)
        run, backend = suite.request.run, arguments.options.backend
        prefix = build_command_prefix(arguments, [run.suite.demo], backend, reads_run=False)
        for instruction in iter_instructions(find_manifest_edits(run, prefix).values()):
            log_info(instruction)
    if plan.is_blocked_only_by_launches:
        command = _build_accept_prefix(plan, arguments)
        log_info(f"to take the captures of the other launches: {command}")
    if plan.suites:
        log_error(f"refused to update: {_UNCHANGED}")
    return _Outcome(False)


def _confirm_and_apply_update(plan: UpdatePlan, arguments: Arguments) -> _Outcome:
    for suite in plan.suites:
        print_line(format_update(suite, arguments.quiet))
    if not plan.writes:
        log_info("nothing to write: the references are up to date")
        return _Outcome(True)
    if error_message := _confirm_suspects(plan, arguments):
        return _Outcome(False, Status.FAIL, error_message)
    count = format_count(len(plan.writes), "reference")
    if not arguments.force and (error_message := prompt_confirmation(f"Write {count}?")):
        return _Outcome(False, Status.FAIL, error_message)
    output_errors: list[OSError] = []

    def print_saved_frame(line: str) -> None:
        try:
            print_line(line)
        except OSError as error:  # the files are written by now, so this is no refusal
            output_errors.append(error)

    try:
        apply_update(plan.confirm_suspects(), print_saved_frame)
    except RECOVERABLE_ERRORS as error:
        return _Outcome(False, Status.ERROR, describe_error(error))
    if output_errors:
        log_error(
            f"the references were updated, but printing failed: {describe_error(output_errors[0])}"
        )
    else:
        log_info(f"updated {count}")
    return _Outcome(True, has_output_failed=bool(output_errors))


def _confirm_suspects(plan: UpdatePlan, arguments: Arguments) -> str:
    """Return "" once each suspect capture is confirmed, otherwise the error message."""
    is_interactive, suspects = sys.stdin.isatty() and not arguments.force, plan.suspects
    for write in suspects:
        path, source = write.capture.path, arguments.source
        if source and not is_within(path, source):  # it is unpacked only while this runs
            path = f"{os.path.basename(path)} in {source}"
        reasons = escape_newlines(
            f"{write.spec.title} is suspect: {'; '.join(write.check.suspect_reasons)}"
        )
        (print_line if is_interactive else print_error)(
            f"[{TOOL}] {reasons}\n    {escape_newlines(path)}"
        )
        if is_interactive and prompt_confirmation("Is this capture right all the same?"):
            break
    else:
        if is_interactive or not suspects:
            return ""
    retry_arguments = format_command_line(build_retry_arguments(plan, arguments.confirm_globs))
    command = f"{_build_accept_prefix(plan, arguments)} {retry_arguments}"
    log_error(escape_newlines(f"if they are right: {command}"))
    titles = dict.fromkeys(write.spec.title for write in suspects)
    return f"refused {format_count(len(suspects), 'suspect capture')}: {format_list(titles)}"


def _build_accept_prefix(plan: UpdatePlan, arguments: Arguments) -> str:
    demos = (suite.request.run.suite.demo for suite in plan.suites)
    distinct_demos = list({demo.manifest.path: demo for demo in demos}.values())
    prefix = build_command_prefix(arguments, distinct_demos, arguments.options.backend)
    return f"{prefix}{' --force' * arguments.force} --accept"
