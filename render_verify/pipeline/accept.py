"""Evaluating stored runs against the references here: for `--accept`, and for a merged report."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from render_verify.capture.launch import compute_frame_hashes
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.bundles import evaluate_bundle
from render_verify.manifest.model import CheckSpec
from render_verify.pipeline.candidates import AcceptCandidates, Selection, select_checks
from render_verify.pipeline.diagnostics import describe_slowest_launches
from render_verify.pipeline.launches import compute_input_hash
from render_verify.pipeline.model import Observer, RunOptions, SuiteRun
from render_verify.pipeline.run import get_metadata
from render_verify.pipeline.stored_runs import OpenedRun
from render_verify.pipeline.suites import (
    complete_references,
    create_evaluation_options,
    snapshot_references,
)
from render_verify.pipeline.update import UpdateRequest
from render_verify.results import CheckResult, Status
from render_verify.text import format_list


def prepare_accept(
    runs: Sequence[OpenedRun], arguments: Sequence[str], options: RunOptions, observer: Observer
) -> list[UpdateRequest]:
    """Evaluate the checks of `runs` that `arguments` name, or else those that failed."""
    candidates = [run.create_candidates() for run in runs]
    selections = select_checks(candidates, arguments)
    if not arguments and (unknown := [t for c in candidates for t in c.list_unknown_titles()]):
        message = (
            f"{format_list(unknown)} failed in that run, but the manifest here has no such row"
        )
        if not any(selections):
            raise RenderVerifyError(f"{message}; merge the branch that has it")
        observer.log_message(f"note: {message}")
    requests = []
    for opened, run_candidates, selection in zip(runs, candidates, selections):
        bundle, suite = opened.stored.bundle, opened.suite
        failures = _find_unresolved_failures(opened, run_candidates, selection)
        unresolved = [] if arguments else list(failures)
        for check in opened.shard_errors if arguments else ():
            observer.log_message(f"note: {check.reasons[0]}")
        if not (selection or unresolved or (bundle.failed_passes and not arguments)):
            continue
        if bundle.update_blocker:
            raise RenderVerifyError(f"cannot accept: {bundle.update_blocker}")
        origin = f"commit {bundle.commit[:12] or 'unknown'}, on {bundle.host} at {bundle.time}"
        observer.log_message(f"{suite.demo.name}, backend {bundle.backend}: the run of {origin}")
        shots = {run_candidates.specs_by_title[title].shot for title in selection}
        run = _evaluate_stored_run(opened, shots, options, observer, None)
        # A failed launch blocks the update only if one of its shots was asked for.
        blocks = not shots.isdisjoint(run_candidates.shots_of_failed_launches)
        failed_launches = [check for check in run.result.checks if check.kind == "run"]
        if not arguments:
            unresolved = list(
                {check.name: check for check in unresolved + failed_launches}.values()
            )
        checks = [check for check in run.result.checks if blocks or check.kind != "run"]
        checks = _refuse_stale_captures(
            run._replace(result=run.result.replace(checks=checks)), selection
        )
        run = run._replace(result=run.result.replace(checks=checks))
        requests.append(UpdateRequest(run, run_candidates, selection, unresolved))
    return requests


def _find_unresolved_failures(
    opened: OpenedRun, candidates: AcceptCandidates, selection: Selection
) -> Iterator[CheckResult]:
    """Yield what was wrong with the run, and remains so after `selection` is accepted."""
    (bundle, verdicts), name = opened.stored, opened.suite.name
    yield from opened.shard_errors
    unknown = set(candidates.list_unknown_titles())
    for check in verdicts.checks:
        if check.status.is_failure and check.name not in selection and check.name not in unknown:
            yield check.replace(demo=name)
    has_frames = any(launch.frames for launch in bundle.launches)  # format 1 stores no checks
    has_result = any(
        check.status.is_failure or check.status is Status.PASS for check in verdicts.checks
    )
    if not (
        verdicts.failed or bundle.failed_passes or (has_result if verdicts.checks else has_frames)
    ):
        yield CheckResult(name, "run", Status.ERROR, ["nothing was checked in that run"], demo=name)


def _evaluate_stored_run(
    opened: OpenedRun,
    shots: Collection[str],
    options: RunOptions,
    observer: Observer,
    diff_directory: str | None,
) -> SuiteRun:
    """Evaluate `shots`. A capture that was suspect in its run stays so."""
    suite, (bundle, verdicts) = opened.suite, opened.stored
    stems = [stem for shot in suite.manifest.shots if shot.id.stem in shots for stem in shot.stems]
    references = complete_references(suite, snapshot_references(suite, stems, options.cores))
    evaluation = create_evaluation_options(suite, options, diff_directory)._replace(
        is_accepting=True
    )
    result = evaluate_bundle(
        bundle._replace(shots=shots),
        suite.manifest,
        references,
        evaluation,
        options.cores,
        on_progress=partial(observer.on_progress, "comparing"),
    )
    run = SuiteRun(suite, opened.stored, references, result, diff_directory)
    checks = {check.name: check for check in result.checks}
    for shot, spec, check in run.iter_shot_checks():
        if check.differs:
            recorded = () if shot.allow_flat else verdicts.suspect_reasons.get(spec.stem, ())
            reasons = (*check.suspect_reasons, *recorded, opened.ancestry_reason)
            checks[check.name] = check.replace(suspect_reasons=filter(None, reasons))
    return run._replace(
        result=result.replace(checks=checks.values(), metadata=get_metadata(bundle))
    )


def _refuse_stale_captures(run: SuiteRun, selection: Selection) -> list[CheckResult]:
    """Return the checks of `run`, with an error for each selected capture that is out of date."""
    verdicts = run.stored.verdicts
    changed_inputs = set(_find_changed_inputs(run))

    def find_error(spec: CheckSpec) -> str:
        reference = run.references[spec.stem]
        if verdicts.reference_hashes.get(spec.stem) != reference.sha256:
            return f"{reference.path} has changed since that run; run the demo again with that file"
        if spec.stem in changed_inputs:
            return (
                f"{run.suite.manifest.path} no longer has the command, arguments, env, warm-up "
                "or position in 'shots' that produced this capture; run the demo again"
            )
        return ""

    checks = {check.name: check for check in run.result.checks}
    for _, spec, check in run.iter_shot_checks():
        if spec.title in selection and check.differs and (reason := find_error(spec)):
            checks[check.name] = check.replace(
                status=Status.ERROR, reasons=[reason], cause="", metrics={}, reference_status=None
            )
    return list(checks.values())


def _find_changed_inputs(run: SuiteRun) -> Iterator[str]:
    """Yield the stems of the frames that the manifest would now produce in another way."""
    bundle, launches_by_pass = run.stored.bundle, run.stored.bundle.group_launches()
    for capture_pass in (p for p in run.suite.manifest.passes if p.id in launches_by_pass):
        launch = launches_by_pass[capture_pass.id][0]
        input_hash = compute_input_hash(run.suite, capture_pass, bundle.warmup)
        numbered = {} if launch.is_named else compute_frame_hashes(capture_pass, input_hash)
        for frame in launch.frames:
            if frame.input_hash not in ("", numbered.get(frame.stem, input_hash)):
                yield frame.stem


def restore_run(opened: OpenedRun, options: RunOptions, observer: Observer) -> SuiteRun:
    """Return a stored run with the verdicts that it had, and with new diffs for its page."""
    suite, (bundle, verdicts) = opened.suite, opened.stored
    suite.workspace.create_directory()
    diff_directory = os.path.join(suite.workspace.directory, f"merged-{bundle.backend}")
    shutil.rmtree(diff_directory, ignore_errors=True)
    run = _evaluate_stored_run(opened, set(bundle.shots), options, observer, diff_directory)
    current = {check.name: check for check in run.result.checks}
    for _, spec, check in run.iter_shot_checks():
        if verdicts.reference_hashes.get(spec.stem) != run.references[spec.stem].sha256:
            # The run compared another reference, so only its capture can be shown.
            artifacts = {role: path for role, path in check.artifacts.items() if role == "actual"}
            current[check.name] = check.replace(artifacts=artifacts)
    checks = [
        check.replace(demo=suite.name, artifacts=new.artifacts, suspect_reasons=new.suspect_reasons)
        for check in verdicts.checks
        for new in [current.get(check.name, check)]
    ]
    order = {title: index for index, title in enumerate(opened.create_candidates().specs_by_title)}
    checks.sort(
        key=lambda check: (check.kind != "run", order.get(check.name, len(order)), check.name)
    )
    notes = [*run.result.notes, *describe_slowest_launches(bundle)]
    if absent := order.keys() - {check.name for check in checks or current.values()}:
        notes.append(f"the bundles have no result for {format_list(sorted(absent))}")
    result = run.result.replace(
        checks=[*opened.shard_errors, *(checks or current.values())], notes=notes
    )
    return run._replace(result=result)
