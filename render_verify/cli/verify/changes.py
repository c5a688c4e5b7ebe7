"""`--changes`: printing what a branch has done to the references."""

from __future__ import annotations

import os
from contextlib import closing

from render_verify.capture.workspace import PAGE_FILE
from render_verify.cli.console import print_line
from render_verify.cli.verify.arguments import Arguments
from render_verify.cli.verify.observer import ConsoleObserver, log_info
from render_verify.cli.verify.reporting import ReportWriter
from render_verify.pipeline.changes import evaluate_changes
from render_verify.report.references import format_change_totals, iter_change_rows
from render_verify.results import EXIT_OK


def list_changes(arguments: Arguments, revision: str) -> int:
    reports, observer = ReportWriter(arguments), ConsoleObserver()
    changes = evaluate_changes(arguments.options, revision, observer)
    with closing(observer), changes as (result, directory):
        observer.close()
        for line in iter_change_rows(result.checks):
            print_line(line)
        reports.write_reports(result)
        reports.write_page(result, arguments.html_path or os.path.join(directory, PAGE_FILE))
    base = result.metadata["base"][:12]
    log_info(f"since {base}, the merge base with {revision}: {format_change_totals(result)}")
    return reports.get_exit_code(EXIT_OK)
