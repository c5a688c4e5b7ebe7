"""render-audit frames."""

from __future__ import annotations

import argparse

from render_verify.cli.command import add_jobs_argument
from render_verify.cli.console import Progress, print_error, print_line
from render_verify.report.files import write_report
from render_verify.results import RunResult
from render_verify.system.shell import expand_wildcards
from render_verify.text import escape_newlines

_TOOL = "render-audit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="an image, or a directory to search")
    add("--size", type=_parse_size, metavar="WxH", help="the size that every frame must have")
    add_jobs_argument(parser)


def _parse_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal() and int(width) and int(height)):
        raise argparse.ArgumentTypeError(f"expected a size such as 1280x720, not {text!r}")
    return int(width), int(height)


def run_audit(args: argparse.Namespace) -> int:
    from render_verify.audit.frames import FrameAudit
    from render_verify.report import json
    from render_verify.report.audit import describe_unread_files, format_frame_findings

    with Progress("reading") as progress:
        audit = FrameAudit(expand_wildcards(args.paths), args.size, args.jobs, progress)
    result = RunResult(
        _TOOL, ", ".join(args.paths), audit.checks, [describe_unread_files(audit.ignored_counts)]
    )
    if args.json:
        write_report(args.json, json.render(result))
    print_line(format_frame_findings(result))
    if not result.checks:
        print_error(f"[{_TOOL}] no image under {escape_newlines(result.title)}; check the path")
    return result.exit_code
