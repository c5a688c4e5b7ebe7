"""What the three commands share: the argument parser, errors and signals."""

from __future__ import annotations

import argparse
import os
import signal
import sys

from render_verify import __version__
from render_verify.cli.console import print_error
from render_verify.errors import RECOVERABLE_ERRORS, describe_error
from render_verify.report.files import remove_old_report
from render_verify.results import EXIT_ERROR
from render_verify.system.host import count_available_cores, tune_memory
from render_verify.system.signals import keep_exit_codes, raise_on_stop_signals
from render_verify.system.streams import prepare_streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, NoReturn

_SIGNAL_EXIT_BASE = 128


class _StoreOnceAction(argparse.Action):
    """Stores one value. A second, different value is an error, not a silent override."""

    _previous_value: object = None

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self._previous_value not in (None, value):
            parser.error(
                f"{flag} takes one value, but was given {self._previous_value} and {value}"
            )
        self._previous_value = value
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    """Accepts no abbreviations, so a typo never selects another flag. Errors take two lines."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=_create_help_formatter, **options)
        self.register("action", None, _StoreOnceAction)
        self.add_argument("--version", action="version", version=f"%(prog)s {__version__}")

    def error(self, message: str) -> NoReturn:
        print_error(f"{self.prog}: {message}\nRun `{self.prog} --help` for the options.")
        sys.exit(EXIT_ERROR)


def _create_help_formatter(prog: str) -> argparse.HelpFormatter:
    # Without a width, argparse imports shutil and three compressors to find one.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=30, width=96)


def run_command(tool: str, body: Callable[[], int]) -> int:
    """Run a command's body, and turn errors and signals into a line and an exit code."""
    prepare_streams()
    keep_exit_codes()
    raise_on_stop_signals()
    try:
        try:
            tune_memory()
            return body()
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        print_error(f"[{tool}] interrupted")
        return _SIGNAL_EXIT_BASE + getattr(interrupt, "signal_number", signal.SIGINT)
    except BrokenPipeError:  # the reader has closed the pipe
        return EXIT_ERROR
    except RECOVERABLE_ERRORS as error:
        print_error(f"[{tool}] {describe_error(error)}")
        return EXIT_ERROR


def make_integer_parser(minimum: int) -> Callable[[str], int]:
    """Return an argument type for integers of at least `minimum`."""

    def parse_integer(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) < 1 << 31:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {minimum}, not {text!r}"
            )
        return int(text)

    return parse_integer


def add_jobs_argument(parser: argparse._ActionsContainer) -> None:
    cores = count_available_cores()
    help_text = f"processes to read images with (one a core: {cores})"
    parser.add_argument(
        "--jobs", type=make_integer_parser(1), default=cores, metavar="N", help=help_text
    )


def parse_report_path(text: str) -> str:
    """Return the argument `text`, unless it is the path of an image or a manifest."""
    name = os.path.basename(os.path.realpath(text)).lower()
    if name.endswith(".png") or name in ("manifest.json", "render-audit.json"):
        raise argparse.ArgumentTypeError(f"{text}: a report there could overwrite an input")
    return text


def get_flag_values(flag: str, arguments: Sequence[str]) -> list[str]:
    values = [value for argument, value in zip(arguments, arguments[1:]) if argument == flag]
    return values + [
        argument[len(flag) + 1 :] for argument in arguments if argument.startswith(f"{flag}=")
    ]


def remove_old_reports(arguments: Sequence[str], flags: Iterable[str]) -> None:
    """Delete the reports that `flags` name in `arguments`.

    This runs before parsing, so that no stale report remains however the run ends.
    """
    if {"-h", "--help", "--version"}.intersection(arguments):
        return
    for flag in flags:
        for path in get_flag_values(flag, arguments):
            remove_old_report(path, flag)
