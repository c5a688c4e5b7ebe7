"""`render-audit producers`."""

from __future__ import annotations

import argparse

from render_verify.cli.console import Progress, print_line
from render_verify.errors import RenderVerifyError
from render_verify.report.files import write_report
from render_verify.results import EXIT_FAILURE, EXIT_OK
from render_verify.text import escape_newlines, format_count

_EPILOG = """\
render-audit.json, with paths relative to ROOT:
  {"guards": ["capture/frame_save.gd"],
   "guard_calls": ["save_frame"],
   "flat_checks": ["is_flat"],
   "write_calls": ["dump_texture"],
   "exempt": {"tools/icons.py": {"reason": "draws icons, not frames", "png_writes": 2}}}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument(
        "root",
        nargs="?",
        metavar="ROOT",
        help="the project (default: the nearest directory at or above the working directory "
        "that has render-audit.json or .git, otherwise the working directory)",
    )
    parser.add_argument("--strict", action="store_true", help="exit 1 on a finding")
    parser.add_argument(
        "--config", metavar="PATH", help="the configuration (default: ROOT/render-audit.json)"
    )


def run_audit(args: argparse.Namespace) -> int:
    from render_verify.audit.producers.config import find_root, load_config
    from render_verify.audit.producers.findings import audit_producers
    from render_verify.report.json import render

    root = find_root() if args.root is None else args.root
    config = load_config(root, args.config)
    with Progress("reading") as progress:
        result = audit_producers(root, config, progress)
    if args.json:
        write_report(args.json, render(result))

    # Findings come last, where the end of a long log shows them.
    checks = sorted(result.checks, key=lambda check: check.status.is_failure)
    lines = [reason for check in checks for reason in check.reasons]
    lines += [f"[{result.tool}] {note}" for note in result.notes]
    print_line("\n".join(map(escape_newlines, lines)))

    if not result.checks[0].metrics["files_read"]:
        raise RenderVerifyError(
            f"{escape_newlines(root)}: no source file was read; pass the project directory as ROOT"
        )
    finding_count = sum(len(check.reasons) for check in result.failures)
    advisory_note = (
        "; advisory, since only --strict fails on them" if finding_count and not args.strict else ""
    )
    summary = format_count(finding_count, "finding") if finding_count else "no findings"
    print_line(f"[{result.tool}] {summary}{advisory_note}")
    return EXIT_FAILURE if finding_count and args.strict else EXIT_OK
