"""GitHub Actions: error annotations and the step summary."""

import re
from collections import Counter
from collections.abc import Iterable

from render_verify.report.descriptions import (
    FAILURES_BY_SEVERITY,
    MAX_LISTED,
    describe_check,
    describe_group,
    describe_run_without_passes,
    format_status,
    get_group_command,
)
from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import escape_control_characters, escape_newlines, format_count, format_list

_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_PROPERTY_ESCAPES = {**_MESSAGE_ESCAPES, ":": "%3A", ",": "%2C"}
_MAX_ANNOTATIONS = 10  # GitHub drops a step's later errors
_MAX_MESSAGE_UNITS = 4096  # and cuts a message at this many UTF-16 units
_MAX_LINE_CHARS = 1000
_MAX_LOG_CHARS = 2500
# GitHub drops a summary over 1 MiB. Six sections of this size leave room for the step's own text.
_MAX_SECTION_BYTES = 128 * 1024
# Markdown and HTML syntax. An underscore inside a word is not syntax, and is common in labels.
_MARKUP = re.compile(r"[&<>|`*~\[\]\\$]|:(?=[:/])|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")
_TABLE_HEAD = ["| result | check | details |", "| --- | --- | --- |"]


def format_annotations(result: RunResult) -> list[str]:
    """Return escaped `::error` commands for the worst failures, and a count of the others."""
    if not result.passed and not result.failures:
        return [_format_error_command(result.tool, describe_run_without_passes(result))]
    failures = sorted(result.failures, key=_get_rank)
    annotated = failures if len(failures) <= _MAX_ANNOTATIONS else failures[: _MAX_ANNOTATIONS - 1]
    commands = [_format_annotation(result, check) for check in annotated]
    if omitted := [_format_label(check) for check in failures[len(annotated) :]]:
        commands.append(
            _format_error_command(
                result.tool, _truncate_line(f"{len(omitted)} more failed: {format_list(omitted)}")
            )
        )
    return commands


def _get_rank(check: CheckResult) -> tuple[int, float]:
    """Return the sort key of `check`: its status, then its `match_pct`, or 0 if it has none."""
    match_pct = check.metrics.get("match_pct")
    severity = FAILURES_BY_SEVERITY.index(check.status)
    return severity, match_pct if isinstance(match_pct, (int, float)) else 0


def _format_annotation(result: RunResult, check: CheckResult) -> str:
    # The job's log shows the message without its title, so both name the row.
    message = _truncate_line(
        f"{_format_label(check)}: {describe_check(check) or check.status.value}"
    )
    if command := result.get_action(check).unreviewed_accept_command:
        message += "\n" + _truncate_line(f"accept: {command}")
    if check.log_tail:
        log = _truncate_log(check)
        while log and _count_utf16_units(f"{message}\n{log}") > _MAX_MESSAGE_UNITS:
            log = log[len(log) // 8 + 1 :]
        message += f"\n{log}"
    return _format_error_command(
        _truncate_line(f"{result.tool} {check.status.value}: {_format_label(check)}"), message
    )


def _count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _format_error_command(title: str, message: str) -> str:
    title = title.translate(str.maketrans(_PROPERTY_ESCAPES))
    return f"::error title={title}::{message.translate(str.maketrans(_MESSAGE_ESCAPES))}"


def format_summary(result: RunResult) -> str:
    """Return the Markdown to append to the file that `GITHUB_STEP_SUMMARY` names."""
    failures = result.failures
    others = [check for check in result.checks if not check.status.is_failure]
    groups = list(result.group_failures().values()) if len(failures) > MAX_LISTED else []
    # A group's command replaces the commands of its members.
    commands = [
        result.get_action(check).unreviewed_accept_command
        for check in failures
        if not (groups and get_group_command(result, check))
    ]
    by_status = sorted(result.checks, key=lambda check: list(Status).index(check.status))
    totals = [f"{n} {status}" for status, n in Counter(map(format_status, by_status)).items()]
    blocks = [
        f"### {'✅' if result.passed else '❌'} {result.tool}: {_format_verdict(result)}",
        " · ".join(filter(None, [_format_code(result.title), *totals])),
        _join_within_limit(f"- {_format_code(note)}" for note in result.notes),
        _join_within_limit(_format_group(result, checks) for checks in groups),
        _format_table(sorted(failures, key=lambda check: bool(groups and check.change_group))),
        _join_within_limit(_format_log(check) for check in failures if check.log_tail),
        _format_collapsed(
            "Commands that accept these captures",
            _join_within_limit(f"- {_format_code(c)}" for c in commands if c),
        ),
        _format_collapsed(
            f"{format_count(len(others), 'check')} that did not fail", _format_table(others)
        ),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _format_verdict(result: RunResult) -> str:
    if result.failures:
        return f"{len(result.failures)} of {format_count(len(result.checks), 'check')} failed"
    if result.passed:
        return f"{format_count(result.count(Status.PASS), 'check')} passed"
    return describe_run_without_passes(result)


def _format_group(result: RunResult, checks: list[CheckResult]) -> str:
    demo, command = checks[0].demo, get_group_command(result, checks[0])
    description = (demo and f"{demo}: ") + describe_group(result, checks)
    entry = f"1. {_format_code(description)}"
    return entry + (command and f"<br>accept: {_format_code(command)}")


def _format_table(checks: list[CheckResult]) -> str:
    rows = _join_within_limit(map(_format_row, checks))
    return rows and "\n".join([*_TABLE_HEAD, rows])


def _format_row(check: CheckResult) -> str:
    details = describe_check(check)
    if not details or check.status is Status.XFAIL:
        metrics = " ".join(f"{name}={value}" for name, value in check.metrics.items())
        details = "; ".join(filter(None, [*check.reasons, metrics]))
    label = _format_code(_format_label(check))
    return f"| {format_status(check)} | {label} | {_format_code(details)} |"


def _format_log(check: CheckResult) -> str:
    heading = f"End of the log of {_format_code(_format_label(check))}"
    return (
        _format_collapsed(heading, f"<pre>\n{_escape_markup(_truncate_log(check))}\n</pre>") + "\n"
    )


def _format_collapsed(heading: str, body: str) -> str:
    return body and f"<details><summary>{heading}</summary>\n\n{body}\n\n</details>"


def _join_within_limit(entries: Iterable[str]) -> str:
    """Join the `entries` that fit in `_MAX_SECTION_BYTES`, and count the others."""
    included = []
    remaining_bytes = _MAX_SECTION_BYTES
    remaining = iter(entries)
    for entry in remaining:
        remaining_bytes -= len(entry.encode()) + 1
        if remaining_bytes < 0:
            included.append(f"\n{1 + sum(1 for _ in remaining)} more did not fit in this summary.")
            break
        included.append(entry)
    return "\n".join(included)


def _format_label(check: CheckResult) -> str:
    return f"{check.demo}/{check.name}" if check.demo else check.name


def _truncate_line(text: str) -> str:
    line = escape_newlines(text)
    return line if len(line) <= _MAX_LINE_CHARS else f"{line[:_MAX_LINE_CHARS]}..."


def _truncate_log(check: CheckResult) -> str:
    log = escape_control_characters(check.log_tail).rstrip()
    return log if len(log) <= _MAX_LOG_CHARS else f"...{log[-_MAX_LOG_CHARS:]}"


def _format_code(text: str) -> str:
    """Wrap `text` in a code element, in which GitHub creates no mentions or emoji."""
    return text and f"<code>{_escape_markup(_truncate_line(text))}</code>"


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(lambda match: f"&#{ord(match[0])};", text)
