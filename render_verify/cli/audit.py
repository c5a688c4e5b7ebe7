"""The `render-audit` command."""

from __future__ import annotations

import sys

from render_verify.cli import audit_frames, audit_producers
from render_verify.cli.command import Parser, parse_report_path, remove_old_reports, run_command
from render_verify.report.files import refuse_overwriting

TOOL = "render-audit"
_AUDITS = (
    ("frames", audit_frames, "find flat, wrongly sized and unreadable images"),
    (
        "producers",
        audit_producers,
        "find source code that writes an image without the guarded save",
    ),
)
_EPILOG = """\
examples:
  render-audit frames captures/ --size 1920x1080
  render-audit producers --strict
  render-audit producers ../game --config ci/render-audit.json --json audit.json

exit: 0 passed, 1 findings, 2 could not evaluate"""


def _build_parser() -> Parser:
    parser = Parser(
        prog=TOOL,
        description="Find blank captures, and the code that can save one.",
        epilog=_EPILOG,
    )
    audits = parser.add_subparsers(title="audits", required=True, dest="audit")
    for name, module, summary in _AUDITS:
        audit = audits.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        module.add_arguments(audit)
        audit.add_argument(
            "--json", type=parse_report_path, metavar="PATH", help="write the results as JSON"
        )
        audit.set_defaults(run=module.run_audit)
    return parser


def _parse_and_run(argv: list[str]) -> int:
    remove_old_reports(argv, ["--json"])
    args = _build_parser().parse_args(argv)
    refuse_overwriting({"--json": args.json}, [getattr(args, "config", None)])
    return int(args.run(args))


def main() -> int:
    return run_command(TOOL, lambda: _parse_and_run(sys.argv[1:]))
