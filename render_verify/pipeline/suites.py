"""Resolving the demos that the options name, and binding each to a backend's references."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from render_verify.capture.bundle import LaunchRecord
from render_verify.capture.workspace import get_workspace
from render_verify.drivers import create_driver
from render_verify.drivers.base import Driver
from render_verify.drivers.command import may_be_artifact
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.metric_script import ScriptRunner
from render_verify.evaluation.reference import Reference, snapshot_reference
from render_verify.evaluation.shots import EvaluationOptions
from render_verify.manifest import loading, project
from render_verify.manifest.discovery import discover_shots
from render_verify.manifest.loading import ROOT, SCENE
from render_verify.manifest.model import PassId
from render_verify.manifest.project import Demo
from render_verify.pipeline.model import DEFAULT_TIMEOUT_SECONDS, Observer, RunOptions, Suite
from render_verify.references.sets import ReferenceStore
from render_verify.references.transaction import recover_transactions
from render_verify.system.files import get_file_signature, get_relative_path
from render_verify.system.workers import run_jobs

_HASHED_BYTES_PER_MS = 1_000_000

Guard = Callable[[str], AbstractContextManager[object]]


def resolve_demos(
    options: RunOptions, observer: Observer, guard: Guard = nullcontext
) -> dict[str, Demo]:
    """Return the demos by distinct names. Each loads inside `guard(name)`, which may catch."""
    demos: dict[str, Demo] = {}
    for name, load_demo in _get_loaders(options, observer).items():
        with guard(name):
            demo = load_demo()
            first = demos.setdefault(os.path.realpath(demo.manifest.path), demo)
            if first.target != demo.target:
                raise RenderVerifyError(f"{first.target} and {demo.target} have one manifest")
            if recover_transactions(os.path.dirname(demo.manifest.path)):
                observer.log_message(f"note: undid an update of {demo.name} that was interrupted")
    return assign_distinct_names(demos.values())


def assign_distinct_names(demos: Collection[Demo]) -> dict[str, Demo]:
    """Return `demos` by name, or by the manifest's path where several have one name."""
    counts = Counter(demo.name for demo in demos)
    return {
        demo.name if counts[demo.name] == 1 else get_relative_path(demo.manifest.path, "."): demo
        for demo in demos
    }


def _get_loaders(options: RunOptions, observer: Observer) -> dict[str, Callable[[], Demo]]:
    target = next(iter(options.targets), None)
    if options.manifests:
        return {p: partial(project.load_demo_from_path, p, target) for p in options.manifests}
    root = project.find_root()
    if options.demos:
        return {name: partial(project.select_demo, root, name, target) for name in options.demos}
    if not options.all_demos:
        targets = options.targets or [project.DEFAULT_TARGET]
        return {name: partial(project.select_demo, root, None, name) for name in targets}
    if target:
        observer.log_message(f"note: --all ignores --target {target}")
    if not (names := project.list_demo_names(root)):
        raise RenderVerifyError(f"no demo in {os.path.join(root, project.DEMOS)} has a manifest")
    return {name: partial(project.load_demo, root, name) for name in names}


def create_suite(name: str, demo: Demo, options: RunOptions, backend: str | None = None) -> Suite:
    """Create the suite of `demo` for `backend`, which defaults to the options' or the driver's."""
    driver, store = create_driver(demo, options.build_directory), ReferenceStore(demo.manifest)
    reference_set = store.get_set(backend or options.backend or driver.get_backend())
    declared = loading.apply_backend(demo.manifest, reference_set.backend)
    manifest = discover_shots(declared, {}, store.list_discovered_stems(reference_set))
    drivers, workspace = _create_scene_drivers(driver), get_workspace(driver)
    return Suite(name, demo, driver, drivers, workspace, store, reference_set, declared, manifest)


def _create_scene_drivers(driver: Driver) -> dict[str, Driver]:
    """Create a driver for each scene that chooses the target, or a binary that may need a build."""
    demo, drivers = driver.demo, {}
    command, passes = (
        demo.manifest.command,
        demo.manifest.passes if demo.manifest.has_scenes else (),
    )
    chooses_program = any(SCENE in text for text in (demo.target, *command[:1]))
    for argument, scene in {p.scene_argument: p.id.scene for p in passes}.items():
        filled = tuple(text.replace(ROOT, demo.root).replace(SCENE, argument) for text in command)
        paths = (os.path.join(demo.root, text) for text in set(filled).difference(command))
        if chooses_program or any(
            os.path.isfile(p) and may_be_artifact(p, demo.root) for p in paths
        ):
            target = demo.target.replace(SCENE, scene.rpartition("/")[2])
            scene_demo = demo._replace(
                target=target, manifest=demo.manifest._replace(command=filled)
            )
            drivers[argument] = create_driver(scene_demo, driver.build_directory)
    return drivers


def add_captured_shots(suite: Suite, launches: Sequence[LaunchRecord]) -> Suite:
    """Return `suite` with the shots that `launches` saved by name."""
    captured: dict[PassId, list[str]] = {}
    for launch in launches:
        captured.setdefault(launch.pass_id, []).extend(frame.stem for frame in launch.frames)
    suite.store.refuse_shared_shots(stem for stems in captured.values() for stem in stems)
    stored = suite.store.list_discovered_stems(suite.reference_set)
    return suite._replace(manifest=discover_shots(suite.declared, captured, stored))


def snapshot_references(suite: Suite, stems: Collection[str], cores: int) -> dict[str, Reference]:
    """Record the present content of the reference of each of `stems`."""
    paths = list(map(suite.reference_set.get_path, stems))
    costs = [get_file_signature(path)[1] / _HASHED_BYTES_PER_MS for path in paths]
    references = run_jobs([partial(snapshot_reference, path) for path in paths], costs, cores)
    return dict(zip(stems, references))


def complete_references(suite: Suite, snapshot: Mapping[str, Reference]) -> dict[str, Reference]:
    """Return a reference for each stem of `suite`. One that `snapshot` lacks has only its path."""
    reference_set, stems = suite.reference_set, suite.manifest.stems
    references = {s: snapshot.get(s) or Reference(reference_set.get_path(s)) for s in stems}
    missing = [stem for stem in stems if not reference_set.find_path(stem)]
    for stem, paths in suite.store.find_other_backend_paths(reference_set.backend, missing).items():
        references[stem] = references[stem]._replace(other_backend_paths=paths)
    return references


def get_timeout(suite: Suite, options: RunOptions) -> float:
    timeouts = options.timeout, suite.manifest.timeout, DEFAULT_TIMEOUT_SECONDS
    return next(timeout for timeout in timeouts if timeout is not None)


def create_evaluation_options(
    suite: Suite, options: RunOptions, diff_directory: str | None
) -> EvaluationOptions:
    scripts = ScriptRunner(suite.demo.root, suite.driver.environment, get_timeout(suite, options))
    return EvaluationOptions(
        suite.name, diff_directory, scripts, options.allow_missing, options.is_updating
    )
