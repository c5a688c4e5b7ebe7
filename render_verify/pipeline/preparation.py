"""Everything before the first launch: locking, building and planning each suite."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from render_verify.capture.output import OutputDirectory
from render_verify.capture.workspace import ALL_PASSES, find_workspaces
from render_verify.drivers import build_together, list_state_directories
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.reference import Reference
from render_verify.evaluation.shots import EvaluationOptions
from render_verify.manifest import project
from render_verify.manifest.loading import ManifestError
from render_verify.manifest.model import CapturePass, PassId
from render_verify.pipeline.launches import (
    locate_directories,
    plan_launches,
    refuse_output_among_references,
)
from render_verify.pipeline.model import Observer, RunOptions, Suite, SuiteErrors
from render_verify.pipeline.scheduler import PassJob
from render_verify.pipeline.selection import (
    describe_selection,
    needs_launch,
    require_globs_to_match,
    select_passes,
    select_shots,
)
from render_verify.pipeline.suites import (
    complete_references,
    create_evaluation_options,
    create_suite,
    resolve_demos,
    snapshot_references,
)
from render_verify.system.files import get_relative_path
from render_verify.system.lock import LockTable
from render_verify.text import format_count, format_list

Item = TypeVar("Item")


class SuitePlan(NamedTuple):
    """A built suite, and its `references` as they were before any launch.

    The diffs go in or beside `output`. `previously_failed` has titles of passes.
    """

    suite: Suite
    pass_ids: Collection[PassId]
    references: Mapping[str, Reference]
    jobs: Sequence[PassJob]
    evaluation: EvaluationOptions
    output: OutputDirectory
    previously_failed: Collection[str]
    missing_references_error: str = ""


def prepare_suites(
    options: RunOptions, observer: Observer, errors: SuiteErrors, locks: LockTable
) -> list[SuitePlan]:
    """Lock, build and plan what `options` select. A suite that fails goes to `errors`."""

    def map_suites(step: Callable[[Suite], Item], suites: Sequence[Suite]) -> list[Item]:
        results = []
        for suite in suites:
            with errors.record_errors(suite.name):
                results.append(step(suite))
        return results

    suites = _resolve_suites(options, observer, errors)
    failed = {suite.name: suite.workspace.read_failed_passes() for suite in suites}
    for name in (name for name in failed if failed[name] is None and options.only_failed):
        raise RenderVerifyError(f"--failed: {name} has no last run; run it without --failed first")
    failed_passes = {name: titles or set() for name, titles in failed.items()}
    selected = select_passes(suites, options, failed_passes)
    suites = _drop_unselected_suites(suites, selected, options, observer, errors)
    suites = map_suites(lambda s: start_suite(s, selected[s.name], options, locks), suites)
    if options.should_build:
        drivers = (
            s.get_driver(p) for s in suites for p in _list_launched(s, selected[s.name], options)
        )
        build_together(list(dict.fromkeys(drivers)), observer.log_message)
    built = map_suites(lambda s: build_suite(s, selected[s.name], options, observer), suites)
    if any(a.reference_set.backend != b.reference_set.backend for a, b in zip(suites, built)):
        selected = select_passes(built, options, failed_passes)  # each backend skips other shots
    return map_suites(
        lambda s: plan_suite(s, selected[s.name], options, observer, failed_passes[s.name]), built
    )


def _resolve_suites(options: RunOptions, observer: Observer, errors: SuiteErrors) -> list[Suite]:
    @contextmanager
    def guard_loading(name: str) -> Iterator[None]:
        with errors.record_errors(name):
            try:
                yield
            except ManifestError as error:
                for path in error.paths:
                    _invalidate_last_runs(path, error.root, options)
                raise

    suites = []
    for name, demo in resolve_demos(options, observer, guard_loading).items():
        with guard_loading(name):
            try:
                suites.append(create_suite(name, demo, options))
            except RenderVerifyError as error:
                raise ManifestError(str(error), demo.root, [demo.manifest.path]) from None
    return suites


def _invalidate_last_runs(manifest_path: str, root: str, options: RunOptions) -> None:
    """Make the last run of an invalid manifest stale, as any later run does."""
    name = project.get_demo_name_from_path(get_relative_path(manifest_path, root))
    for directory in list_state_directories(root, manifest_path, options.build_directory):
        for workspace in find_workspaces(directory, manifest_path, name):
            with suppress(RenderVerifyError), LockTable() as locks:  # else a run is replacing it
                locks.acquire(*workspace)
                workspace.discard_last_run()
                workspace.write_failed_passes([ALL_PASSES])


def _drop_unselected_suites(
    suites: list[Suite],
    selected: Mapping[str, Collection[PassId]],
    options: RunOptions,
    observer: Observer,
    errors: SuiteErrors,
) -> list[Suite]:
    """Return the suites that have a selected pass. A shard keeps all, so that a merge can tell."""
    may_discover = any(s.manifest.discovers_shots and selected[s.name] for s in suites)
    if not (may_discover or errors.checks):
        require_globs_to_match("--shot", options.shot_globs, suites)
    if options.shard and not options.only_failed:
        return suites
    for suite in (suite for suite in suites if not selected[suite.name]):
        if options.only_failed:
            notes = describe_selection(suite, (), options)
            message = f"nothing to run again: no launch of {suite.name} failed last time"
            observer.log_message(f"{message}; {notes[-1]}")
        else:
            count = format_count(len(suite.manifest.shots), "shot")
            observer.log_message(f"note: --shot left out all {count} of {suite.name}")
    return [suite for suite in suites if selected[suite.name]]


def _list_launched(
    suite: Suite, pass_ids: Collection[PassId], options: RunOptions
) -> list[CapturePass]:
    passes = (p for p in suite.manifest.passes if p.id in pass_ids)
    return [p for p in passes if needs_launch(p, options.shot_globs)]


def start_suite(
    suite: Suite, pass_ids: Collection[PassId], options: RunOptions, locks: LockTable
) -> Suite:
    """Lock the workspace and drop its last run. The passes count as failed until they pass."""
    workspace = suite.workspace
    workspace.create_directory()
    locks.acquire(*workspace)
    workspace.discard_last_run()
    titles = (pass_id.title for pass_id in pass_ids)
    workspace.write_failed_passes({*(workspace.read_failed_passes() or ()), *titles})
    _check_backend(suite, pass_ids, options)
    return suite


def _check_backend(suite: Suite, pass_ids: Collection[PassId], options: RunOptions) -> str:
    """Raise an error if the set cannot be used. With a bundle, return that it is empty instead."""
    reference_set = suite.reference_set
    if options.is_updating:
        if update_blocker := suite.driver.get_update_blocker(reference_set.backend):
            raise RenderVerifyError(update_blocker)
        return ""
    needs_references = any(
        capture_pass.discovers_shots or any(shot.comparisons and not shot.skip for shot in shots)
        for capture_pass in _list_launched(suite, pass_ids, options)
        for shots in [select_shots(capture_pass.shots, options.shot_globs)]
    )
    may_be_empty = options.allow_missing and not options.backend
    if reference_set.files or may_be_empty or not needs_references:
        return ""
    message = (
        f"no references found for backend '{reference_set.backend}' at {reference_set.directory}. "
        "Run with --update-references to capture them."
    )
    if options.backend and (others := [other.backend for other in suite.store.sets]):
        message += f"\nOther backends have some: {format_list(others)}"  # the name may be a typo
    if not options.exports_bundle:
        raise RenderVerifyError(message)
    return message


def build_suite(
    suite: Suite, pass_ids: Collection[PassId], options: RunOptions, observer: Observer
) -> Suite:
    """Build the programs, and return the suite for the backend that configuring has chosen."""
    passes = _list_launched(suite, pass_ids, options) if options.should_build else ()
    for driver in dict.fromkeys(map(suite.get_driver, passes)):
        driver.build(observer.log_message)
    if not (passes and suite.demo.target):
        return suite
    rebound = create_suite(suite.name, suite.demo, options)
    return rebound._replace(driver=suite.driver, scene_drivers=suite.scene_drivers)


def plan_suite(
    suite: Suite,
    pass_ids: Collection[PassId],
    options: RunOptions,
    observer: Observer,
    previously_failed: Collection[str] = (),
) -> SuitePlan:
    """Plan the launches of the selected passes, and record the references that they will meet."""
    passes, globs = suite.manifest.passes, options.shot_globs
    missing_references_error = _check_backend(suite, pass_ids, options)
    launched = {capture_pass.id for capture_pass in _list_launched(suite, pass_ids, options)}
    launches = {}
    for index, capture_pass in enumerate(passes):
        if capture_pass.id in launched:
            if options.should_build:  # a no-op, unless the backend's change has selected it
                suite.get_driver(capture_pass).build(observer.log_message)
            launches[index] = plan_launches(suite, index, options)

    output = OutputDirectory(suite.workspace.directory)  # a scene's directory is removed
    if launches and not suite.manifest.has_scenes:
        output = locate_directories(suite, 0)[1]
    refuse_output_among_references(suite, output)
    suite.workspace.register_user(output)
    evaluation = create_evaluation_options(suite, options, None)
    evaluation = evaluation._replace(
        allow_missing=options.allow_missing and not missing_references_error
    )

    shots = {p.id: select_shots(p.shots, globs) for p in passes if p.id in pass_ids}
    stems = [stem for pass_shots in shots.values() for shot in pass_shots for stem in shot.stems]
    references = complete_references(suite, snapshot_references(suite, stems, options.cores))
    jobs = [
        PassJob(
            repeats,
            [shot.id.stem for shot in shots[passes[index].id]],
            {stem: references[stem] for shot in passes[index].shots for stem in shot.stems},
            evaluation,
        )
        for index, repeats in launches.items()
    ]
    return SuitePlan(
        suite,
        pass_ids,
        references,
        jobs,
        evaluation,
        output,
        previously_failed,
        missing_references_error,
    )
