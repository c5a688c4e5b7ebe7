"""Evaluating a shot that was captured more than once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from render_verify.compare.pair import compare_images, open_pair
from render_verify.compare.policy import Policy
from render_verify.errors import RECOVERABLE_ERRORS, PngError, describe_error
from render_verify.evaluation.reference import Reference
from render_verify.evaluation.shots import (
    EvaluationOptions,
    ShotAttempt,
    ShotResult,
    evaluate_attempt,
)
from render_verify.manifest.model import CheckSpec, Shot
from render_verify.results import CheckResult, Status


def evaluate_attempts(
    shot: Shot,
    attempts: Sequence[ShotAttempt],
    references: Mapping[str, Reference],
    options: EvaluationOptions,
) -> ShotResult:
    """Return the first attempt's result, with FLAKY for each check on which `attempts` disagree."""
    distinct: dict[object, tuple[int, ShotAttempt]] = {}
    for repeat, attempt in enumerate(attempts, 1):
        hashes = frozenset((stem, capture.sha256) for stem, capture in attempt.captures.items())
        distinct.setdefault(hashes, (repeat, attempt))
    later_options = options._replace(diff_directory=None)  # only the first attempt writes diffs
    results = {
        repeat: evaluate_attempt(
            shot, attempt, references, later_options if repeat > 1 else options
        )
        for repeat, attempt in distinct.values()
    }
    checks = []
    for index, spec in enumerate(shot.checks):
        by_repeat = {repeat: result.checks[index] for repeat, result in results.items()}
        flaky = _find_flaky_pair(spec, by_repeat, options) or _find_disagreement(by_repeat)
        checks.append(flaky or by_repeat[1])
    return results[1]._replace(checks=checks)


def _mark_flaky(check: CheckResult, prefix: str) -> CheckResult:
    first, *others = check.reasons
    reasons = [f"{prefix}: {first}", *others]
    return check.replace(
        status=Status.FLAKY, reasons=reasons, reference_status=None, suspect_reasons=()
    )


def _find_disagreement(by_repeat: dict[int, CheckResult]) -> CheckResult | None:
    """Return a result if only some repeats fail, or if only some could be references."""
    for failing in (
        [repeat for repeat, check in by_repeat.items() if check.status.is_failure],
        [repeat for repeat, check in by_repeat.items() if check.blocks_update],
    ):
        if failing and (others := sorted(set(by_repeat).difference(failing))):
            prefix = f"fails in run {failing[0]}, but not in run {others[0]}"
            return _mark_flaky(by_repeat[failing[0]], prefix)
    return None


def _find_flaky_pair(
    spec: CheckSpec, by_repeat: dict[int, CheckResult], options: EvaluationOptions
) -> CheckResult | None:
    """Return a result for the first two repeats that break the thresholds against each other.

    Each repeat meets the first and the one before it, so the work is linear in the repeats.
    """
    captures = [(n, c.artifacts["actual"]) for n, c in by_repeat.items() if "actual" in c.artifacts]
    pairs = [(captures[0], later) for later in captures[1:]] + [*zip(captures[1:], captures[2:])]
    policy = Policy(spec.policy.thresholds, spec.policy.ignore, allow_flat=True)
    for (earlier, reference), (later, actual) in () if spec.structural else pairs:
        try:
            images = open_pair(actual, reference)
            if compare_images(*images, policy):
                continue
            outcome = compare_images(*images, policy, options.get_diff_path(spec))
        except PngError:  # that repeat's own result names it
            continue
        except RECOVERABLE_ERRORS as error:
            reasons = [describe_error(error)]
            return by_repeat[1].replace(status=Status.ERROR, reasons=reasons, reference_status=None)
        artifacts = {"actual": actual, "reference": reference}
        check = outcome.to_check_result(spec.title, spec.kind, artifacts)
        metrics = {**check.metrics, "runs": [earlier, later]}
        metrics.pop("change_group", None)  # groups are of changes to references
        check = check.replace(demo=options.demo, shot=spec.shot, metrics=metrics)
        return _mark_flaky(check, f"runs {earlier} and {later} differ")
    return None
