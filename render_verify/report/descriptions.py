"""The wording of results that several reports share."""

from __future__ import annotations

from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import format_count

MAX_LISTED = 10  # A summary groups or counts the entries of any longer list.
FAILURES_BY_SEVERITY = (Status.CRASH, Status.ERROR, Status.FAIL, Status.FLAKY)


def is_changed_reference(check: CheckResult) -> bool:
    """Return whether `check` is a valid row of an update or of `--changes` that differs."""
    return (
        check.status is Status.PASS
        and check.kind != "structural"  # a metric script may use any key
        and check.metrics.get("change", "unchanged") != "unchanged"
    )


def format_status(check: CheckResult) -> str:
    """Return the status of `check`, or its change: a changed reference did not pass a test."""
    if is_changed_reference(check):
        return str(check.metrics["change"]).upper()
    return check.status.value


def describe_change_kind(check: CheckResult) -> str:
    """Return the kind of change in `check` with its description, or "" if it has none."""
    keys = () if check.kind == "structural" else ("change_kind", "change_description")
    return ": ".join(str(check.metrics[key]) for key in keys if check.metrics.get(key))


def describe_check(check: CheckResult) -> str:
    """Return the reasons of `check`, followed by its kind of change."""
    return "; ".join(filter(None, [*check.reasons, describe_change_kind(check)]))


def describe_run_without_passes(result: RunResult) -> str:
    """Return the verdict for a `result` in which no check passed and none failed."""
    return "no check passed" if result.count(Status.XFAIL) else "nothing was checked"


def describe_group(result: RunResult, checks: list[CheckResult]) -> str:
    """Describe one group of `result.group_failures()` by the worst of its `checks`."""
    worst = checks[0]
    noun = "shot" if all(check.kind == "shot" for check in checks) else "check"
    text = f"{format_count(len(checks), noun)}, {'worst ' if checks[1:] else ''}{worst.name}"
    text += f": {describe_change_kind(worst) or describe_check(worst)}"
    if "max_delta" in worst.metrics:  # a small fault under a global change shows only here
        text += f"; max delta {worst.metrics['max_delta']}"

    actions = [result.get_action(check) for check in checks]
    suspect_count = sum(bool(action.suspect_reasons) for action in actions)
    if not get_group_command(result, worst):
        return text + (f" ({suspect_count} suspect)" if suspect_count else "")
    blocked_count = sum(not (action.command or action.suspect_reasons) for action in actions)
    counts = (suspect_count, "suspect"), (blocked_count, "not acceptable")
    omitted = ", ".join(f"{count} {label}" for count, label in counts if count)
    return text + (f" (the accept command omits {omitted})" if omitted else "")


def get_group_command(result: RunResult, check: CheckResult) -> str:
    """Return the command that accepts the change group of `check`, or "" if there is none."""
    action = result.group_actions.get((check.demo, check.change_group))
    return action.unreviewed_accept_command if action else ""
