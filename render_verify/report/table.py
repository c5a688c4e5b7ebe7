"""The table, and the summary under it."""

from __future__ import annotations

from render_verify.report.descriptions import (
    FAILURES_BY_SEVERITY,
    MAX_LISTED,
    describe_change_kind,
    describe_group,
    describe_run_without_passes,
    format_status,
    get_group_command,
    is_changed_reference,
)
from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import escape_newlines, format_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MIN_NAME_WIDTH = 30
_NUMBER_WIDTHS = (8, 7, 8, 7)
_MAX_LOG_TAILS = 3
_RED, _GREEN, _YELLOW, _MAGENTA, _CYAN = 31, 32, 33, 35, 36  # ANSI
_COLOURS = {
    Status.PASS: _GREEN,
    Status.SKIP: _YELLOW,
    Status.XFAIL: _YELLOW,
    Status.FLAKY: _MAGENTA,
}


def format_header(name_width: int) -> str:
    titles = _format_cells("shot", name_width, "result", "match%", "max_d", "psnr")
    return f"{titles}\n{'-' * len(titles)}"


def get_colour(check: CheckResult) -> int:
    return _CYAN if is_changed_reference(check) else _COLOURS.get(check.status, _RED)


def get_name_width(names: Iterable[str]) -> int:
    return max([_MIN_NAME_WIDTH, *(len(escape_newlines(name)) for name in names)])


def _format_cells(name: str, name_width: int, status: str, *numbers: object) -> str:
    columns = " ".join(f"{number:>{width}}" for number, width in zip(numbers, _NUMBER_WIDTHS))
    return f"{escape_newlines(name):<{name_width}}  {status:<8} {columns}".rstrip()


def format_row(check: CheckResult, name_width: int) -> str:
    first_cells, metrics = (check.name, name_width, format_status(check)), check.metrics
    if check.kind == "structural" and metrics:
        fields = " ".join(
            f"{key}={str(value).replace(', ', ',')}" for key, value in metrics.items()
        )
        return f"{_format_cells(*first_cells):<{name_width + 10}} {escape_newlines(fields)}"
    numbers = (metrics.get(key, "-") for key in ("match_pct", "max_delta", "psnr_db"))
    remarks = [
        "" if is_changed_reference(check) else metrics.get("change", ""),
        "drift" if check.drifts else "",
        _find_violation_without_column(check),
        f"{metrics['ignored_pct']}% ignored" if "ignored_pct" in metrics else "",
    ]
    return "  ".join(filter(None, [_format_cells(*first_cells, *numbers), *remarks]))


def _find_violation_without_column(check: CheckResult) -> str:
    """Return the reason that `check` failed if its three columns are all within their bounds."""
    metrics, bounds = check.metrics, check.bounds
    if check.status is Status.PASS or "match_pct" not in metrics or "min_match_pct" not in bounds:
        return ""
    if (
        metrics["match_pct"] < bounds["min_match_pct"]
        or metrics["max_delta"] > bounds["max_max_delta"]
        or float(metrics["psnr_db"]) < bounds["min_psnr_db"]
    ):
        return ""
    reasons = check.reasons[1:] if check.status is Status.XFAIL else check.reasons
    return escape_newlines(reasons[0]) if reasons else ""


def format_summary(result: RunResult, is_multi_demo: bool = False) -> list[str]:
    """Return the lines of the notes, the verdict and the failures of `result`.

    If `is_multi_demo` is true, a later demo may still fail, so a passing verdict is omitted.
    """
    prefix = f"[{result.tool}]"
    lines = [f"{prefix} note: {escape_newlines(note)}" for note in result.notes]
    remarks: dict[str, list[CheckResult]] = {
        "skipped": [],
        "expected failure of": [],
        "drift in": [],
    }
    for check in result.checks:
        if label := _get_remark_label(check):
            remarks.setdefault(label, []).append(check)
    for label, checks in remarks.items():
        for check in checks[:MAX_LISTED]:
            lines += _format_entry(f"{prefix} {label}", check, ["; ".join(check.reasons)])
        if checks[MAX_LISTED:]:
            lines.append(f"{prefix} {label} {len(checks) - MAX_LISTED} more")
    if not (is_multi_demo and result.passed):
        lines.append(f"{prefix} {_format_verdict(result)}")
    if len(result.failures) > MAX_LISTED:
        return lines + _format_many_failures(result)
    return lines + _format_failures(result, result.failures)


def _get_remark_label(check: CheckResult) -> str:
    """Return the text that introduces `check` above the verdict, or "" if it is not listed."""
    if is_changed_reference(check):
        return f"{check.metrics['change']} reference" if check.reasons else ""
    if check.drifts:
        return "drift in"
    return {Status.SKIP: "skipped", Status.XFAIL: "expected failure of"}.get(check.status, "")


def _format_verdict(result: RunResult) -> str:
    rows = [check for check in result.checks if check.kind != "run"]
    noun = "shots" if all(check.kind == "shot" for check in rows) else "checks"
    skip_count, xfail_count = result.count(Status.SKIP), result.count(Status.XFAIL)
    other_counts = [f"{skip_count} skipped"] if skip_count else []
    other_counts += [format_count(xfail_count, "expected failure")] if xfail_count else []
    suffix = f" ({', '.join(other_counts)})" if other_counts else ""
    if result.passed:
        return f"all {result.count(Status.PASS)} {noun} PASS{suffix}"
    if not result.failures:
        return describe_run_without_passes(result) + suffix
    failed_row_count = sum(check.status.is_failure for check in rows)
    failed_run_count = len(result.failures) - failed_row_count
    parts = [f"{failed_row_count} of {len(rows)} {noun} FAIL"] if failed_row_count else []
    if failed_run_count:
        parts.append(f"{format_count(failed_run_count, 'run')} FAILED")
    return ", ".join(parts) + suffix


def _format_entry(prefix: str, check: CheckResult, reasons: list[str]) -> list[str]:
    """Return a line with the name of `check` and the first of `reasons`, then detail lines."""
    diff = f"  diff={check.artifacts['diff']}" if "diff" in check.artifacts else ""
    details = filter(None, [describe_change(check), *reasons[1:]])
    lines = [f"{prefix} {check.name}: {reasons[0]}{diff}", *(f"    {line}" for line in details)]
    return list(map(escape_newlines, lines))


def _format_failures(result: RunResult, failures: list[CheckResult]) -> list[str]:
    lines, log_tail_count = [], 0
    for check in failures:
        lines += _format_entry("  -", check, check.reasons or [check.status.value])
        if "log" in check.artifacts:
            lines.append(f"    log: {escape_newlines(check.artifacts['log'])}")
        if check.log_tail and log_tail_count < _MAX_LOG_TAILS:
            lines += quote_log_tail(check.log_tail)
            log_tail_count += 1
        suspect_reasons = result.get_action(check).suspect_reasons
        lines += (f"    suspect: {escape_newlines(reason)}" for reason in suspect_reasons)
    return lines


def _format_many_failures(result: RunResult) -> list[str]:
    """Return the most severe failures that have no change group, then an entry for each group."""
    ungrouped = [check for check in result.failures if not check.change_group]
    ungrouped.sort(key=lambda check: FAILURES_BY_SEVERITY.index(check.status))
    lines = _format_failures(result, ungrouped[:MAX_LISTED])
    if omitted := ungrouped[MAX_LISTED:]:
        lines.append(f"  - {format_count(len(omitted), 'more failure')}")

    # The largest group is always listed, since its command accepts the most.
    groups = list(result.group_failures().values())
    for checks in groups[:-1][: MAX_LISTED - 1] + groups[-1:]:
        lines.append(f"  - {escape_newlines(describe_group(result, checks))}")
        if command := get_group_command(result, checks[0]):
            lines.append(f"    accept: {escape_newlines(command)}")
    if omitted_groups := groups[MAX_LISTED - 1 : -1]:
        failure_count = format_count(sum(map(len, omitted_groups)), "failure")
        lines.append(f"  - {format_count(len(omitted_groups), 'more group')}, with {failure_count}")
    return [*lines, "  The review page (--html) has the details of every failure."]


def quote_log_tail(log_tail: str) -> list[str]:
    return [f"    | {line}" for line in log_tail.splitlines()]


def describe_changed_region(check: CheckResult) -> str:
    """Return where the pixels of `check` changed, or "" if that was not measured."""
    metrics = check.metrics
    if check.kind == "structural" or "changed_region" not in metrics:
        return ""

    def format_region(key: str) -> str:
        return f"within x,y,w,h = {','.join(map(str, metrics[key]))}"

    pixel_count = format_count(metrics["changed_px"], "pixel")
    text = f"{pixel_count} changed, {format_region('changed_region')}"
    if "patch_region" in metrics:
        text += f"; the largest patch is {format_region('patch_region')}"
    return text


def describe_change(check: CheckResult) -> str:
    """Return where the pixels of `check` changed and how, or "" if that was not measured."""
    region, kind = describe_changed_region(check), describe_change_kind(check)
    if region and check.metrics.get("change_kind") == "local":
        kind = kind.rpartition(" in ")[0] or kind  # its sentence ends with the same region
    return "; ".join(filter(None, [region, kind]))


def format_pair(check: CheckResult, metrics_text: str, reason: str) -> str:
    """Return what render-compare prints for two files. `reason` is empty for a pass."""
    lines = [f"{check.status.value}  {metrics_text}"]
    if reason:
        lines.append(f"  reason: {reason}")
    if check.drifts:
        lines.append(f"  drift:  {check.reasons[0]}")
    if "diff" in check.artifacts:
        lines.append(f"  diff:   {escape_newlines(check.artifacts['diff'])}")
    if "changed_region" in check.metrics:
        lines.append(f"  where:  {describe_changed_region(check)}")
        lines.append(f"  change: {describe_change_kind(check)}")
    if "ignored_pct" in check.metrics:
        lines.append(f"  note:   {check.metrics['ignored_pct']}% ignored")
    return "\n".join(lines)


def format_multi_demo_summary(results: list[RunResult]) -> list[str]:
    """Return a table with a row for each of `results`, and a line with the totals."""
    name_width = get_name_width(result.title for result in results)
    counts = [
        (len(r.checks), len(r.failures), r.count(Status.SKIP), r.count(Status.XFAIL))
        for r in results
    ]
    check_count, failure_count, skip_count, xfail_count = map(sum, zip(*counts))
    columns = ["checks", "failed", "skipped"] + (["xfail"] if xfail_count else [])
    titles = _format_cells("demo", name_width, "result", *columns)
    lines = [titles, "-" * len(titles)]
    for result, numbers in zip(results, counts):
        is_changed = result.passed and any(map(is_changed_reference, result.checks))
        status = "CHANGED" if is_changed else result.status.value
        lines.append(_format_cells(result.title, name_width, status, *numbers[: len(columns)]))
    total = f"{check_count} checks across {len(results)} demos"
    total += f", {failure_count} FAIL, {skip_count} skipped"
    total += f", {format_count(xfail_count, 'expected failure')}" if xfail_count else ""
    return [*lines, "", f"[{results[0].tool}] total: {total}"]
