"""render-compare: compare two images, or two directories of them."""

from __future__ import annotations

import argparse
import os
import sys

from render_verify.cli import reporters
from render_verify.cli.command import Parser, add_jobs_argument, remove_old_reports, run_command
from render_verify.cli.console import Progress, print_line
from render_verify.compare.pair import compare_images, format_metrics, open_pair
from render_verify.compare.policy import Policy, Thresholds
from render_verify.errors import RECOVERABLE_ERRORS, RenderVerifyError, describe_error
from render_verify.report.files import refuse_overwriting, write_reports
from render_verify.report.table import format_pair
from render_verify.results import CheckResult, RunResult, Status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

TOOL = "render-compare"

# Scripts read these after a flat or shape failure, which has no metrics.
_PLACEHOLDER_METRICS = {"match_pct": 0.0, "max_delta": 255, "psnr_db": 0.0}

_EXAMPLES = """\
examples:
  render-compare shot.png reference.png --diff-out diff.png
  render-compare captures/ references/ --diff-out diffs/ --html report.html
  render-compare shot.png reference.png --ignore 0,0,200,40 --json

exit codes: 0 passed, 1 a mismatch or a flat frame, 2 could not be evaluated"""


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(TOOL, lambda: _run_comparison(sys.argv[1:] if argv is None else argv))


def _build_parser() -> Parser:
    description = "Compare two images (PNG, PPM, PGM, BMP or TGA), or two directories of them."
    parser = Parser(prog=TOOL, description=description, epilog=_EXAMPLES)
    add, defaults = parser.add_argument, Thresholds()
    add("actual", metavar="ACTUAL", help="the capture, or a directory of captures")
    add("reference", metavar="REFERENCE", help="the reference, or a directory of references")
    for flag, default, text in (
        ("--per-pixel-tol", defaults.per_pixel_tol, "the maximum delta of a byte that matches"),
        ("--threshold-match-pct", defaults.match_pct, "the minimum percentage of matching bytes"),
        ("--threshold-max-delta", defaults.max_delta, "the maximum delta of any byte"),
        ("--threshold-psnr", defaults.psnr_db, "the minimum PSNR in dB"),
    ):
        add(flag, type=type(default), default=default, metavar="N", help=f"{text} ({default})")
    add("--allow-edge-noise", action="store_true",
        help="replace those three thresholds with the edge-noise rule")  # fmt: skip
    add("--threshold-patch-px", type=int, metavar="N",
        help="the maximum connected area over the tolerance (none; a drift above 16)")  # fmt: skip
    add("--threshold-mean-shift", type=float, metavar="N",
        help="the maximum mean signed delta of a channel (none; a drift above 0.5)")  # fmt: skip
    add("--ignore", type=_parse_region, action="append", default=[], metavar="X,Y,W,H",
        help="ignore a region; repeatable")  # fmt: skip
    add("--allow-flat", action="store_true", help="compare images of one colour too")
    add("--diff-out", metavar="PATH", help="the diff's path; for two directories, a directory")
    add("--json", action="store_true", help="print JSON instead of text")
    reporters.add_report_arguments(parser)
    add_jobs_argument(parser)
    return parser


def _parse_region(text: str) -> tuple[int, ...]:
    numbers = text.replace(" ", "").split(",")
    if len(numbers) != 4 or not all(map(str.isdecimal, numbers)) or 0 in map(int, numbers[2:]):
        raise argparse.ArgumentTypeError(f"expected x,y,w,h in whole pixels, not {text!r}")
    return tuple(map(int, numbers))


def _run_comparison(argv: Sequence[str]) -> int:
    remove_old_reports(argv, ("--html", "--junit"))
    args = _build_parser().parse_args(argv)
    bounds = args.threshold_match_pct, args.threshold_max_delta, args.threshold_psnr
    optional = args.threshold_patch_px, args.threshold_mean_shift, args.allow_edge_noise
    thresholds = Thresholds(args.per_pixel_tol, *bounds, *optional)
    policy = Policy(thresholds, args.ignore, allow_flat=args.allow_flat)
    refuse_overwriting({"--html": args.html, "--junit": args.junit}, (args.actual, args.reference))
    result = RunResult(TOOL, f"{args.actual} against {args.reference}")
    try:
        if _are_directories(args.actual, args.reference):
            _compare_directories(args, policy, result)
        else:
            _compare_files(args, policy, result)
    except RECOVERABLE_ERRORS as error:
        result.checks = [CheckResult(args.actual, "shot", Status.ERROR, [describe_error(error)])]
        write_reports(result, args.html, args.junit)
        if not args.json:
            reporters.report_to_github(result)
        raise
    write_reports(result, args.html, args.junit)
    return result.exit_code


def _are_directories(actual: str, reference: str) -> bool:
    for path in (actual, reference):
        os.stat(path)
    if os.path.isdir(actual) != os.path.isdir(reference):
        raise RenderVerifyError(f"{actual} and {reference}: give two files or two directories")
    return os.path.isdir(actual)


def _compare_directories(args: argparse.Namespace, policy: Policy, result: RunResult) -> None:
    from render_verify.compare.directories import compare_directories

    with Progress("comparing") as progress:
        result.checks = compare_directories(
            args.actual, args.reference, policy, args.diff_out, args.jobs, progress
        )
    if args.json:
        from render_verify.report import json

        print(json.render(result), end="")
        return
    reporters.report_to_github(result)
    reporters.show_table(result)
    reporters.show_summary(result)


def _compare_files(args: argparse.Namespace, policy: Policy, result: RunResult) -> None:
    pair = open_pair(args.actual, args.reference, args.diff_out)
    outcome = compare_images(*pair, policy, args.diff_out, args.jobs)
    images = {"actual": args.actual, "reference": args.reference}
    check = outcome.to_check_result(os.path.basename(args.actual), "shot", images)
    result.checks = [check]
    metrics = check.metrics or _PLACEHOLDER_METRICS
    if args.json:
        from render_verify.report import json

        details = {"reason": outcome.reason, "diff_path": outcome.diff_path}
        present_details = {key: value for key, value in details.items() if value}
        print(json.dumps({"pass": outcome.passed, **metrics, **present_details}), end="")
        return
    reporters.report_to_github(result)
    print_line(format_pair(check, format_metrics(metrics), outcome.reason))
