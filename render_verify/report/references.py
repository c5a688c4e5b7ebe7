"""Text about changing references: the next steps, an update's list, and a branch's changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from render_verify.compare.pair import format_metrics
from render_verify.evaluation.bundles import TOOL
from render_verify.pipeline.candidates import ALL_GROUPS
from render_verify.report import table
from render_verify.report.descriptions import MAX_LISTED
from render_verify.results import CheckResult, ReferenceStatus, RunResult, Status
from render_verify.text import escape_newlines, format_count

if TYPE_CHECKING:
    from render_verify.pipeline.update import SuiteUpdate


def iter_next_steps(result: RunResult) -> Iterator[str]:
    """Yield the instructions and the accept command that follow a run's table."""
    actions = result.actions.values()
    yield from iter_instructions(action.instruction for action in actions)
    if any(action.command and action.suspect_reasons for action in actions):
        yield (
            "look at each suspect capture on the review page, which has the command to confirm it"
        )
    # Where the summary has a command for each group, one for all would also take the odd groups.
    lists_groups = len(result.failures) > MAX_LISTED and len(result.group_failures()) > 1
    if not lists_groups and (action := result.group_actions.get((result.title, ALL_GROUPS))):
        yield f"if the new look is right: {action.accept_command}"


def iter_instructions(instructions: Iterable[str]) -> Iterator[str]:
    distinct = list(dict.fromkeys(filter(None, instructions)))
    yield from distinct[:MAX_LISTED]
    if distinct[MAX_LISTED:]:
        yield f"{len(distinct) - MAX_LISTED} more such steps are not shown here"


def format_update(suite: SuiteUpdate, quiet: bool) -> str:
    """List what `suite` would write, and the rows that it leaves out."""
    checks = [write.check for write in suite.selected]
    width = max((len(check.name) for check in checks), default=0)
    counts = Counter(check.reference_status for check in checks)
    totals = ", ".join(f"{counts[status]} {status.value}" for status in ReferenceStatus)
    lines = ["", f"[{TOOL}] {suite.request.run.suite.reference_set.directory}: {totals}"]
    for check in (check for check in checks if check.differs or not quiet):
        status = check.reference_status.value if check.reference_status else ""
        line = f"  {status:<9}  {check.name:<{width}}  {_describe_write(check)}".rstrip()
        lines.append(line + "  (suspect)" * bool(check.suspect_reasons))
    lines += (f"[{TOOL}] note: {note}" for note in suite.notes)
    for check in (*suite.checks, *suite.request.unresolved):
        if check.status is not Status.PASS:
            lines.append(
                f"[{TOOL}] {check.status.value} {check.name}: {'; '.join(check.reasons[:1])}"
            )
    return "\n".join(map(escape_newlines, lines))


def _describe_write(check: CheckResult) -> str:
    if check.reference_status is not ReferenceStatus.CHANGED:
        return ""
    if "match_pct" not in check.metrics:
        return check.reasons[0]
    # Where the three metrics hold, the reasons name the one that does not.
    reasons = check.reasons if "mean_shift" in check.metrics else []
    details = format_metrics(check.metrics), *reasons, check.metrics.get("change_description")
    return "  ".join(filter(None, details))


def iter_change_rows(checks: list[CheckResult]) -> Iterator[str]:
    """Yield a line for each of the `checks` of `--changes`."""
    names = ["/".join(filter(None, (check.demo, check.name))) for check in checks]
    width = table.get_name_width(names)
    for name, check in zip(names, checks):
        details = [check.status.value] * check.status.is_failure + ["; ".join(check.reasons)]
        if "changed_region" in check.metrics:
            details += format_metrics(check.metrics), table.describe_change(check)
        columns = f"{check.metrics['change']:<7}", f"{name:<{width}}", *filter(None, details)
        yield escape_newlines("  ".join(("", *columns)).rstrip())


def format_change_totals(result: RunResult) -> str:
    counts = Counter(check.metrics["change"] for check in result.checks)
    totals = [", ".join(f"{counts[change]} {change}" for change in ("added", "changed", "removed"))]
    if unknown_count := counts["unknown"]:
        paths = format_count(unknown_count, "path")
        totals[0] = f"cannot tell what changed in {paths}; elsewhere {totals[0]}"
    if failure_count := len(result.failures) - unknown_count:
        totals.append(f"{failure_count} of them did not pass the image checks")
    return "; ".join([*totals, *result.notes])
