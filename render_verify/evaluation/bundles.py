"""Evaluating a whole bundle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from render_verify.capture.bundle import Bundle, LaunchRecord
from render_verify.drivers import log
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.duplicate_frames import DuplicateFinder
from render_verify.evaluation.reference import Reference
from render_verify.evaluation.shots import EvaluationOptions, ShotResult
from render_verify.evaluation.tasks import (
    ProgressCallback,
    ResultCache,
    Task,
    build_tasks,
    run_tasks,
)
from render_verify.manifest.model import Manifest, Shot
from render_verify.manifest.values import make_unique_name
from render_verify.results import CheckResult, RunResult, Status
from render_verify.text import format_count, format_list

TOOL = "render-verify"


def evaluate_bundle(
    bundle: Bundle,
    manifest: Manifest,
    references: Mapping[str, Reference],
    options: EvaluationOptions,
    cores: int = 1,
    cache: ResultCache | None = None,
    on_progress: ProgressCallback = lambda *_: None,
) -> RunResult:
    """Evaluate `bundle.shots` and each failed launch. `references` has every stem."""
    tasks = list(build_tasks(bundle, manifest.passes, references, options))
    results = run_tasks(tasks, cache or {}, cores, on_progress)
    changed = {
        check.shot: check.artifacts["actual"]
        for result in results
        for check in result.checks
        if check.kind == "shot" and check.differs and options.may_write(check)
    }
    fingerprints = {path: f for result in results for path, f in result.fingerprints.items()}
    finder = DuplicateFinder(changed, bundle, manifest, references, fingerprints, cores)
    lagging = finder.find_lagging_frames()
    duplicates = finder.find_frozen_frames(), lagging, finder.find_equal_scenes()
    duplicates_by_rule = (*duplicates, finder.find_swaps_in_new_set())

    def add_duplicate_reasons(check: CheckResult, shot: Shot) -> CheckResult:
        rules = duplicates_by_rule if check.kind == "shot" else ()
        reasons = [f"it equals {rule[check.shot]}" for rule in rules if check.shot in rule]
        if rules and check.shot in lagging and check.status.is_failure:
            lag_reason = f"this capture equals {lagging[check.shot]}"
            check = check.replace(reasons=[*check.reasons, lag_reason])
        reasons = [] if shot.allow_flat else [*check.suspect_reasons, *reasons]
        return check.replace(suspect_reasons=reasons)

    checks_by_shot = {
        task.shot.id: [add_duplicate_reasons(c, task.shot) for c in _revalidate(task, result)]
        for task, result in zip(tasks, results)
    }
    titles = {check.name for checks in checks_by_shot.values() for check in checks}
    all_checks: list[CheckResult] = []
    notes, launches_by_pass = [], bundle.group_launches()
    for capture_pass in manifest.passes:
        launches = launches_by_pass.get(capture_pass.id, [])
        title = make_unique_name(f"{capture_pass.id.title or bundle.program} (run)", titles)
        checks = [
            _describe_failed_launch(bundle, launch, title, repeat).replace(demo=options.demo)
            for repeat, launch in enumerate(launches, 1)
            if launch.has_failed
        ]
        checks += (
            check for shot in capture_pass.shots for check in checks_by_shot.get(shot.id, ())
        )
        duration = sum(launch.duration_seconds for launch in launches)
        all_checks += (check.replace(duration_seconds=duration / len(checks)) for check in checks)
        if launches and (count := launches[0].unchecked_count):
            notes.append(f"{title}: {format_count(count, 'extra frame')} went unchecked")
    notes += _describe_flat_frames([task.shot for task in tasks], results)
    return RunResult(TOOL, options.demo, all_checks, notes)


def _revalidate(task: Task, result: ShotResult) -> list[CheckResult]:
    """Return the checks of `result`, as errors if a reference was replaced during the run."""
    try:
        for spec in () if task.shot.skip else task.shot.comparisons:
            task.references[spec.stem].require_unwritten()
    except RenderVerifyError as error:
        return [
            check.replace(status=Status.ERROR, reasons=[str(error)], reference_status=None)
            for check in (check.replace(cause="", metrics={}) for check in result.checks)
        ]
    return result.checks


def _describe_failed_launch(
    bundle: Bundle, launch: LaunchRecord, title: str, repeat: int
) -> CheckResult:
    first, *others = launch.crashes + launch.errors
    reasons = [f"in run {repeat}: {first}" if repeat > 1 else first, *others]
    with open(bundle.get_path(launch.log), "rb") as file:
        artifacts, log_tail = {"log": file.name}, log.read_tail(file)
    status = Status.CRASH if launch.crashes else Status.FAIL
    return CheckResult(title, "run", status, reasons, artifacts=artifacts, log_tail=log_tail)


def _describe_flat_frames(shots: Sequence[Shot], results: Sequence[ShotResult]) -> Iterator[str]:
    """Yield a note for each use of `allow_flat`, and one for its needless uses."""
    titles: dict[str, list[str]] = {}  # by reason, where "" stands for frames that are not flat
    for shot, result in zip(shots, results):
        if shot.allow_flat and result.is_flat is not None:
            titles.setdefault(shot.allow_flat if result.is_flat else "", []).append(shot.id.title)
    for reason, names in titles.items():
        is_one = len(names) == 1
        if reason:
            verb = "is" if is_one else "are"
            yield f"{format_list(names)} {verb} flat, as allow_flat says: {reason}"
        else:
            subject = "its frame is" if is_one else "their frames are"
            yield f"allow_flat is unneeded for {format_list(names)}: {subject} not flat"
