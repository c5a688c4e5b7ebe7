"""Running the planned launches, and turning their records into an evaluated bundle."""

from __future__ import annotations

import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from render_verify.capture.bundle import Bundle, LaunchRecord, StoredRun, Verdicts
from render_verify.capture.bundle_format import save_run
from render_verify.capture.launch import Launch
from render_verify.capture.workspace import ALL_PASSES
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.bundles import evaluate_bundle
from render_verify.evaluation.tasks import ResultCache
from render_verify.manifest.discovery import SceneIndex
from render_verify.manifest.project import find_git_root
from render_verify.manifest.values import get_name_key
from render_verify.pipeline import diagnostics
from render_verify.pipeline.model import Observer, RunOptions, Suite, SuiteErrors, SuiteRun
from render_verify.pipeline.preparation import SuitePlan, prepare_suites
from render_verify.pipeline.scheduler import run_in_parallel, run_in_sequence
from render_verify.pipeline.selection import (
    describe_selection,
    require_globs_to_match,
    select_shots,
)
from render_verify.pipeline.suites import add_captured_shots, complete_references
from render_verify.references.history import read_head_commit
from render_verify.results import CheckResult, ReferenceStatus
from render_verify.system.files import get_relative_path
from render_verify.system.host import count_available_cores
from render_verify.system.lock import LockTable
from render_verify.text import format_count

JobResults = Sequence["list[LaunchRecord] | Exception"]


def run_suites(
    options: RunOptions, observer: Observer, errors: SuiteErrors, locks: LockTable
) -> list[SuiteRun]:
    """Run and evaluate what `options` select. A suite that cannot run goes to `errors`."""
    plans, runs = prepare_suites(options, observer, errors, locks), []
    stated_limits = [
        options.max_parallel or plan.suite.manifest.max_parallel or 1 for plan in plans
    ]
    for batch in [plans] if min(stated_limits, default=1) > 1 else [[plan] for plan in plans]:
        cache: ResultCache = {}
        with errors.record_errors(", ".join(plan.suite.name for plan in batch)):
            batch = batch if options.is_updating else list(map(_prepare_diff_directory, batch))
            for plan, results in zip(batch, run_launches(batch, options, observer, cache)):
                with errors.record_errors(plan.suite.name):
                    runs.append(finish_suite(plan, results, options, observer, cache))
                    observer.on_suite_evaluated(runs[-1])
    if runs and not errors.checks:  # a suite that could not run may have had the shot
        require_globs_to_match("--shot", options.shot_globs, (run.suite for run in runs))
    return runs


def _prepare_diff_directory(plan: SuitePlan) -> SuitePlan:
    directory = plan.suite.workspace.prepare_diff_directory(plan.output, plan.suite.manifest)
    evaluation = plan.evaluation._replace(diff_directory=directory)
    jobs = [job._replace(options=evaluation) for job in plan.jobs]
    return plan._replace(evaluation=evaluation, jobs=jobs)


def run_launches(
    plans: Sequence[SuitePlan], options: RunOptions, observer: Observer, cache: ResultCache
) -> list[JobResults]:
    """Run the jobs of `plans` together, and return the result of each job, by plan."""
    jobs, suites = [job for plan in plans for job in plan.jobs], [plan.suite for plan in plans]
    limit = min(len(jobs), *(_get_parallel_limit(suite, options) for suite in suites))
    for suite in suites:
        observer.log_message(f"{suite.name}, backend {suite.reference_set.backend}")
    shows_progress = limit > 1 or any(suite.manifest.has_scenes for suite in suites)
    if shows_progress and jobs:
        launches = format_count(len(jobs) * options.repeat_count, "launch", "es")
        observer.log_message(f"running {launches}, {limit} at a time")

    def report_progress(completed: int) -> None:
        observer.on_progress("running", completed, len(jobs))

    def report_launch(index: int, launch: Launch) -> None:
        if shows_progress:
            return report_progress(index)
        repeat = f"run {launch.repeat} of {options.repeat_count}" * (options.repeat_count > 1)
        parts = f"running {suites[0].driver.program}", launch.capture_pass.id.name, repeat
        observer.log_message(", ".join(filter(None, parts)))

    def report_check(check: CheckResult) -> None:
        if not (shows_progress or options.is_updating):
            observer.on_early_check(suites[0], check)

    results: Iterator[list[LaunchRecord] | Exception]
    if limit > 1:
        results = iter(run_in_parallel(jobs, limit, cache, report_progress))
    else:
        results = iter(run_in_sequence(jobs, options.cores, cache, report_launch, report_check))
    return [list(islice(results, len(plan.jobs))) for plan in plans]


def _get_parallel_limit(suite: Suite, options: RunOptions) -> int:
    default = count_available_cores() if suite.manifest.has_scenes else 1
    return options.max_parallel or suite.manifest.max_parallel or default


def finish_suite(
    plan: SuitePlan,
    results: JobResults,
    options: RunOptions,
    observer: Observer,
    cache: ResultCache,
) -> SuiteRun:
    """Collect the `results` of the jobs of `plan` into a bundle, evaluate it, and save both."""
    launches = []
    for job_result in results:
        if isinstance(job_result, Exception):
            raise job_result
        launches += job_result
    launches = _reject_foreign_frames(plan.suite, launches)
    suite = add_captured_shots(plan.suite, launches)
    references = complete_references(suite, plan.references)
    passes = [p for p in suite.manifest.passes if p.id in plan.pass_ids]
    shots = [shot for p in passes for shot in select_shots(p.shots, options.shot_globs)]
    bundle, notes = _create_bundle(suite, options)
    bundle = bundle._replace(shots=[shot.id.stem for shot in shots], launches=launches)

    on_progress = partial(observer.on_progress, "comparing")
    result = evaluate_bundle(
        bundle, suite.manifest, references, plan.evaluation, options.cores, cache, on_progress
    )
    rule_errors = diagnostics.check_rules_match(suite, bundle)
    notes += describe_selection(suite, plan.pass_ids, options)
    notes += diagnostics.list_notes(suite, bundle)
    result = result.replace(
        checks=[*result.checks, *rule_errors],
        notes=[*result.notes, *notes],
        metadata=get_metadata(bundle),
    )
    run = SuiteRun(suite, StoredRun(bundle, Verdicts((), {}, {})), references, result)
    stored = StoredRun(bundle, _collect_verdicts(run, options.is_updating))
    save_run(stored)
    failed_passes = [ALL_PASSES] if rule_errors else _find_failed_passes(plan, run, options)
    suite.workspace.write_failed_passes(failed_passes)
    return run._replace(
        stored=stored,
        diff_directory=plan.evaluation.diff_directory,
        missing_references_error=plan.missing_references_error,
    )


def get_metadata(bundle: Bundle) -> dict[str, str]:
    return {"commit": bundle.commit, "host": bundle.host, "time": bundle.time}


def _reject_foreign_frames(suite: Suite, launches: list[LaunchRecord]) -> list[LaunchRecord]:
    """Fail each launch that saved a frame whose name is another pass's, and drop that frame."""
    declared, scenes = suite.declared, SceneIndex([suite.declared])
    if not declared.discovers_shots:
        return launches
    owners = {get_name_key(s): shot.id.pass_id for shot in declared.shots for s in shot.stems}
    checked = []
    for launch in launches:
        frames, errors = [], list(launch.errors)
        for frame in launch.frames:
            owner = scenes.find_scene(frame.stem) or launch.pass_id
            if owners.setdefault(get_name_key(frame.stem), owner) == launch.pass_id:
                frames.append(frame)
            else:
                errors.append(f"{frame.source} is a shot of another pass too; rename one")
        checked.append(launch._replace(frames=frames, errors=errors))
    return checked


def _create_bundle(suite: Suite, options: RunOptions) -> tuple[Bundle, list[str]]:
    """Return a bundle with no launches, and a note if git refuses to name the commit."""
    demo, backend, notes = suite.demo, suite.reference_set.backend, []
    update_blocker = suite.driver.get_update_blocker(backend)
    if options.demo_args:
        update_blocker = "the run had --demo-arg, so no plain run would match its captures"
    commit, parents = "", list[str]()
    try:
        if find_git_root(demo.root):
            with suppress(FileNotFoundError):  # git is not installed
                commit, parents = read_head_commit(demo.root)
    except RenderVerifyError as error:
        notes.append(f"the run's commit is not known: {error}")
    bundle = Bundle(
        suite.workspace.bundle_directory,
        get_relative_path(demo.manifest.path, demo.root),
        suite.driver.program,
        backend,
        commit,
        parents,
        platform.node(),
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        update_blocker,
        options.warmup,
        options.shard,
    )
    return bundle, notes


def _collect_verdicts(run: SuiteRun, is_updating: bool) -> Verdicts:
    failed, hashes, suspect_reasons = [], {}, {}
    for shot, spec, check in run.iter_shot_checks():
        is_new = check.reference_status is ReferenceStatus.NEW
        is_selected = check.status.is_failure or is_new or (is_updating and check.differs)
        failed += [spec.title] * (is_selected and not shot.expected_failure)
        hashes[spec.stem] = run.references[spec.stem].sha256
        if check.suspect_reasons:
            suspect_reasons[spec.stem] = check.suspect_reasons
    return Verdicts(failed, hashes, suspect_reasons, run.result.checks)


def _find_failed_passes(plan: SuitePlan, run: SuiteRun, options: RunOptions) -> set[str]:
    """Return the titles of the passes that failed now, or earlier and were not fully run again."""
    failed = run.stored.bundle.failed_passes
    failed |= {shot.id.pass_id for shot, _, c in run.iter_shot_checks() if c.status.is_failure}
    for capture_pass in run.suite.manifest.passes:
        shots = capture_pass.shots
        is_covered = capture_pass.id in plan.pass_ids and len(shots) == len(
            select_shots(shots, options.shot_globs)
        )
        titles = ALL_PASSES, capture_pass.id.title
        if not is_covered and any(title in plan.previously_failed for title in titles):
            failed.add(capture_pass.id)
    return {pass_id.title for pass_id in failed}
