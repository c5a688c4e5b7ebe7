"""The command line of render-verify."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from render_verify.capture.bundle import Shard
from render_verify.capture.workspace import PAGE_FILE
from render_verify.cli.command import (
    Parser,
    add_jobs_argument,
    get_flag_values,
    make_integer_parser,
    parse_report_path,
    remove_old_reports,
)
from render_verify.cli.reporters import add_report_arguments
from render_verify.evaluation.bundles import TOOL
from render_verify.manifest.project import DEFAULT_TARGET
from render_verify.manifest.values import MAX_TIMEOUT_SECONDS, validate_file_name
from render_verify.pipeline.model import DEFAULT_TIMEOUT_SECONDS, RunOptions
from render_verify.report.files import refuse_overwriting

_DEMO_ARG = "--demo-arg"
_EXAMPLES = """\
examples:
  render-verify --init --manifest refs/manifest.json -- ./shots {screenshot_dir}
  render-verify --init --manifest refs/manifest.json --scenes 'assets/*.gltf' -- viewer {scene}
  render-verify --manifest refs/manifest.json                   build, capture and compare
  render-verify --manifest refs/manifest.json --accept menu     make that capture the reference
  render-verify --manifest refs/manifest.json --shard 1/4 --bundle bundle    one of four CI jobs
  render-verify --accept --from bundle.zip                      take what failed in CI
  render-verify --changes origin/main                           review a branch's references
  render-verify --target IRShapeDebug                           a demo under creations/demos

exit codes: 0 passed or updated, 1 a verdict against the render, 2 could not evaluate"""

_REPORT_FLAGS = ("--json", "--junit", "--html")
_LAUNCHING = ("repeat", "warmup", "bundle", "shard", "failed", "max_parallel")
_ACTIONS = ("accept", "changes", "prune")
# Each option, and those that cannot be used with it.
_CONFLICTS = {
    "all": ("demo", "manifest"),
    "manifest": ("demo",),
    "accept": ("update_references", "shot", *_LAUNCHING),
    "from": ("update_references", "init", "changes", "prune", "shot", *_LAUNCHING),
    "update_references": ("bundle",),
    "init": (*_ACTIONS, "all", "demo", "shot", "repeat", "bundle", "shard", "failed"),
    "changes": ("update_references", "accept", "prune", "backend", "shot", *_LAUNCHING),
    "prune": ("update_references", "accept", "json", "junit", "html", *_LAUNCHING),
}
# Each option, and those of which it needs one.
_REQUIREMENTS = {
    "force": ("update_references", "accept", "prune", "init"),
    "confirm": ("update_references", "accept", "init"),
    "init": ("manifest",),
    "scenes": ("init",),
}


class Arguments(NamedTuple):
    """`accept_names` is None without `--accept`. `source` is the value of `--from`."""

    options: RunOptions
    should_init: bool
    init_command: Sequence[str]
    init_scenes: Sequence[str]
    accept_names: Sequence[str] | None
    source: str | None
    confirm_globs: Sequence[str]
    force: bool
    changes_revision: str | None
    should_prune: bool
    html_path: str | None
    junit_path: str | None
    json_path: str | None
    bundle_directory: str | None
    quiet: bool

    @property
    def requested_names(self) -> Sequence[str]:
        options = self.options
        return options.demos or options.manifests or options.targets or [DEFAULT_TARGET]

    @property
    def title(self) -> str:
        """The name of the row for an error that stops every suite."""
        return "--all" if self.options.all_demos else ", ".join(self.requested_names)

    @property
    def is_multi_demo(self) -> bool:
        return self.options.all_demos or len(self.requested_names) > 1


def _create_parser() -> Parser:
    description = "Build a program, capture its frames and compare them with their references."
    parser = Parser(prog=TOOL, description=description, epilog=_EXAMPLES)
    add = parser.add_argument_group("what to run").add_argument
    add("--manifest", action="append", metavar="PATH", help="a manifest in any project; repeatable")
    add("--shot", action="append", metavar="GLOB", help="only these shots or scenes; repeatable")
    add("--shard", type=_parse_shard, metavar="K/N", help="only every Nth launch, from the Kth")
    add("--failed", action="store_true", help="only the launches that failed last time")
    target_help = f"a CMake target; alone, it selects a demo ({DEFAULT_TARGET}); repeatable"
    add("--target", action="append", type=_parse_name, metavar="NAME", help=target_help)
    add = parser.add_argument_group("demos under creations/demos").add_argument
    add("--demo", action="append", metavar="DIR", help="a demo's directory; repeatable")
    add("--all", action="store_true", help="every demo that has a manifest")

    execution = parser.add_argument_group("how to run it")
    add, positive = execution.add_argument, make_integer_parser(1)
    add("--build-dir", metavar="DIR", help="the build directory (build/)")
    add("--no-build", action="store_true", help="run the existing executable, even if out of date")
    add("--backend", type=_parse_name, metavar="NAME", help="the reference set (by OS and CMake)")
    add("--warmup", type=make_integer_parser(0), metavar="N", help="frames before the first shot")
    timeout_help = (
        f"the limit for each launch; 0 is none (the manifest's, or {DEFAULT_TIMEOUT_SECONDS})"
    )
    add("--timeout", type=_parse_seconds, metavar="S", help=timeout_help)
    add(_DEMO_ARG, metavar="ARG", help="an argument for the first pass or each scene; repeatable")
    add("--repeat", type=positive, metavar="N", help="capture N times to find flaky shots")
    add("--allow-missing", action="store_true", help="skip shots that have no reference yet")
    add("--max-parallel", type=positive, metavar="N", help="launches at once (scenes: one a core)")
    add_jobs_argument(execution)

    add = parser.add_argument_group("references").add_argument
    init_help = "write --manifest and its first set, for --target, `-- COMMAND` or both"
    add("--init", action="store_true", help=init_help)
    add("--scenes", action="append", metavar="GLOB", help="with --init: the scenes; repeatable")
    add("--update-references", action="store_true", help="capture, list the changes, ask, write")
    accept_help = "the same from the last run: these shots, or all that failed"
    add("--accept", nargs="*", action="extend", metavar="SHOT", help=accept_help)
    add("--from", metavar="PATH", help="bundles to accept from, or to merge into one report")
    confirm_help = "let these suspect captures be written; repeatable"
    add("--confirm", action="append", metavar="GLOB", help=confirm_help)
    add("--force", action="store_true", help="do not ask; every check still applies")
    add("--changes", metavar="REV", help="show those changed since the merge base with REV")
    add("--prune", action="store_true", help="delete those that no shot uses, or those of --shot")

    reports = parser.add_argument_group("reports")
    add_report_arguments(reports)
    add = reports.add_argument
    add("--json", type=parse_report_path, metavar="PATH", help="write a JSON report")
    add("--bundle", metavar="DIR", help="write what --from needs, with the review page")
    add("--quiet", action="store_true", help="leave out passing and unchanged rows")
    return parser


def _parse_name(text: str) -> str:
    if error_message := validate_file_name(text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be a file name: {error_message}")
    return text


def _parse_seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > MAX_TIMEOUT_SECONDS:
        raise argparse.ArgumentTypeError(
            f"expected seconds up to {MAX_TIMEOUT_SECONDS}, not {text!r}"
        )
    return float(text)


def _parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise argparse.ArgumentTypeError(f"expected K/N with K from 1 to N, not {text!r}")
    return Shard(int(match[1]), int(match[2]))


def parse_arguments(argv: Sequence[str]) -> Arguments:
    tool_arguments, demo_args, command = _split_arguments(argv)
    bundles = filter(None, get_flag_values("--bundle", tool_arguments))
    pages = [f"--html={os.path.join(directory, PAGE_FILE)}" for directory in bundles]
    remove_old_reports(tool_arguments + pages, _REPORT_FLAGS)
    parser = _create_parser()
    args, unknown = parser.parse_known_args(tool_arguments)
    if unknown:
        hint = "; put `--` before the command" if args.init else ""
        hint = "; put the glob of --scenes in quotes" if args.scenes and command else hint
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")

    def list_values(key: str) -> list[str]:
        return list(dict.fromkeys(getattr(args, key) or ()))

    options = RunOptions(
        targets=list_values("target"),
        demos=list_values("demo"),
        manifests=list_values("manifest"),
        all_demos=args.all,
        shot_globs=list_values("shot"),
        shard=args.shard,
        only_failed=args.failed,
        build_directory=args.build_dir,
        should_build=not args.no_build,
        backend=args.backend,
        warmup=args.warmup,
        timeout=args.timeout,
        demo_args=demo_args,
        repeat_count=args.repeat or 1,
        allow_missing=args.allow_missing,
        cores=args.jobs,
        max_parallel=args.max_parallel,
        is_updating=args.update_references or args.init or args.accept is not None,
        exports_bundle=bool(args.bundle),
    )
    if error_message := _find_usage_error(vars(args), options, command):
        parser.error(error_message)
    refuse_overwriting({flag: getattr(args, flag[2:]) for flag in _REPORT_FLAGS}, options.manifests)
    return Arguments(
        options,
        should_init=args.init,
        init_command=command,
        init_scenes=list_values("scenes"),
        accept_names=args.accept,
        source=getattr(args, "from"),
        confirm_globs=list_values("confirm"),
        force=args.force,
        changes_revision=args.changes,
        should_prune=args.prune,
        html_path=args.html,
        junit_path=args.junit,
        json_path=args.json,
        bundle_directory=args.bundle,
        quiet=args.quiet,
    )


def _split_arguments(argv: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """Return our arguments, the values of `--demo-arg`, and what follows `--`.

    argparse would take a value such as `--only` for a flag.
    """
    tool_arguments, demo_args, remaining = [], [], iter(argv)
    for argument in remaining:
        if argument == "--":
            break
        if argument.startswith(f"{_DEMO_ARG}="):
            demo_args.append(argument.partition("=")[2])
        elif argument == _DEMO_ARG and (value := next(remaining, None)) is not None:
            demo_args.append(value)
        else:
            tool_arguments.append(argument)
    return tool_arguments, demo_args, list(remaining)


def _find_usage_error(values: dict[str, object], options: RunOptions, command: list[str]) -> str:
    def format_flags(*keys: str) -> str:
        return " or ".join(f"--{key.replace('_', '-')}" for key in keys)

    used = {key for key, value in values.items() if value is not None and value is not False}
    for key in sorted(used):
        if conflicts := sorted(used.intersection(_CONFLICTS.get(key, ()))):
            return f"{format_flags(key)} cannot be used with {format_flags(*conflicts)}"
        if key in _REQUIREMENTS and not used.intersection(_REQUIREMENTS[key]):
            return f"{format_flags(key)} needs {format_flags(*_REQUIREMENTS[key])}"
    if empty := [key for key in ("from", "bundle", "changes") if values[key] == ""]:
        return f"{format_flags(*empty)} was given an empty value"
    if "from" in used and not used.intersection(("accept", "html", "json", "junit")):
        return "--from needs --accept, or --html, --json or --junit for a merged report"
    if {"all", "accept"} <= used and "from" not in used:
        return "--all cannot be used with --accept, unless --from is given"
    if options.is_updating and options.demo_args:
        return f"references cannot be made with {_DEMO_ARG}: no plain run would match them"
    if len(options.targets) > 1 and (options.demos or options.manifests):
        return "--target can be repeated only without --demo and --manifest"
    if command and "init" not in used:
        return "a command after `--` needs --init; for the demo's arguments, use --demo-arg"
    if "init" in used and (len(options.manifests) > 1 or not (options.targets or command)):
        return "--init needs one --manifest, and --target NAME, `-- COMMAND` or both"
    return ""
