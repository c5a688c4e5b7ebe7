"""The text of the frames audit."""

from __future__ import annotations

from collections import Counter

from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import escape_newlines, format_count, format_list


def describe_unread_files(counts: Counter[str]) -> str:
    """Describe the files that are no images. `counts` are by extension."""
    extension_counts = format_list([f"{count} {kind}" for kind, count in counts.most_common()])
    ignored_total = format_count(sum(counts.values()), "other file")
    return f"{ignored_total} not read" + (f" ({extension_counts})" if counts else "")


def format_frame_findings(result: RunResult) -> str:
    flat, wrong_size = (
        sum(check.metrics.get(key, False) for check in result.checks)
        for key in ("flat", "wrong_size")
    )
    noun = "PNG" if all(check.name.lower().endswith(".png") for check in result.checks) else "image"
    counts = (
        f"{format_count(len(result.checks), noun)}: {result.count(Status.PASS)} drawn, "
        f"{flat} flat, {wrong_size} wrongly sized, {result.count(Status.ERROR)} unreadable"
    )
    summary = f"[{result.tool}] {counts}; {escape_newlines(result.notes[0])}"
    return "\n".join([*map(_format_finding, result.failures), summary])


def _format_finding(check: CheckResult) -> str:
    reasons = "; ".join(check.reasons)
    if check.status is Status.ERROR:
        reasons = f"unreadable: {reasons.removeprefix(f'{check.name}: ')}"
    return escape_newlines(f"{check.name}: {reasons}")
