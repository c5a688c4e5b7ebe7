"""Opening the runs that `--accept` and `--from` read, and matching each to its suite here."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from render_verify.capture.bundle import Bundle, StoredRun, Verdicts
from render_verify.capture.bundle_format import load_run
from render_verify.capture.bundle_io import open_runs
from render_verify.capture.workspace import get_workspace
from render_verify.drivers import create_driver
from render_verify.errors import RenderVerifyError
from render_verify.manifest import project
from render_verify.manifest.project import Demo
from render_verify.pipeline.candidates import AcceptCandidates
from render_verify.pipeline.model import Observer, RunOptions, Suite
from render_verify.pipeline.suites import add_captured_shots, create_suite, resolve_demos
from render_verify.references.history import is_ancestor_of_head
from render_verify.results import CheckResult, Status
from render_verify.system.files import get_relative_path, is_within
from render_verify.system.lock import LockTable
from render_verify.text import format_list


class OpenedRun(NamedTuple):
    """A stored run with its suite. `parts` are the verdicts of the shards that it merges.

    `ancestry_reason` says why all of its captures are suspect, or is "". `shard_errors` name the
    shards that are absent.
    """

    suite: Suite
    stored: StoredRun
    parts: Sequence[Verdicts] = ()
    ancestry_reason: str = ""
    shard_errors: Sequence[CheckResult] = ()

    def create_candidates(self) -> AcceptCandidates:
        return AcceptCandidates(self.stored, self.suite.manifest, self.parts)


def open_last_runs(options: RunOptions, observer: Observer, locks: LockTable) -> list[OpenedRun]:
    runs = []
    for name, demo in resolve_demos(options, observer).items():
        workspace = get_workspace(driver := create_driver(demo, options.build_directory))
        workspace.create_directory()
        locks.acquire(*workspace)
        bundle = (stored := load_run(workspace.bundle_directory)).bundle
        for subject, recorded, requested in (
            ("program", bundle.program, driver.program),
            ("backend", bundle.backend, options.backend or bundle.backend),
        ):
            if recorded != requested:
                raise RenderVerifyError(
                    f"the last run's {subject} was {recorded}, not {requested}; run it again"
                )
        if bundle.commit and not is_ancestor_of_head(demo.root, bundle.commit):
            raise RenderVerifyError(
                f"the last run was of commit {bundle.commit[:12]}, which HEAD does not contain; "
                "run the demo again"
            )
        runs.append(OpenedRun(_create_suite(name, demo, bundle, options), stored))
    return runs


def open_exported_runs(
    source: str, temp_directory: str, options: RunOptions, observer: Observer
) -> tuple[list[OpenedRun], list[CheckResult]]:
    """Return a run for each demo and backend in `source`, and the suites that could not start."""
    stored_runs = open_runs(source, temp_directory)
    errors = [c for s in stored_runs if not s.bundle.manifest_path for c in s.verdicts.checks]
    errors = [check.replace(demo=check.name) for check in errors]
    if not (stored_runs := [stored for stored in stored_runs if stored.bundle.manifest_path]):
        return [], errors
    if not options.names_demos:
        options = _name_demos_of_bundles(source, [s.bundle for s in stored_runs], options)
    runs = []
    for name, demo in resolve_demos(options, observer).items():
        by_backend: dict[str, list[StoredRun]] = {}
        for stored in (stored for stored in stored_runs if _is_bundle_of(stored.bundle, demo)):
            if options.backend in (None, stored.bundle.backend):
                by_backend.setdefault(stored.bundle.backend, []).append(stored)
        for backend, parts in by_backend.items():
            title = f"{name} on {backend}" if len(by_backend) > 1 else name
            stored, shard_errors = _merge_shards(source, title, parts)
            suite = _create_suite(title, demo, stored.bundle, options)
            reason = _describe_foreign_commit(demo.root, stored.bundle)
            runs.append(OpenedRun(suite, stored, [p.verdicts for p in parts], reason, shard_errors))
    if not runs:
        contents = format_list([f"{b.manifest_path} on {b.backend}" for b, _ in stored_runs])
        raise RenderVerifyError(f"{source}: no bundle is of what was asked for; it has {contents}")
    return runs, errors


def _create_suite(name: str, demo: Demo, bundle: Bundle, options: RunOptions) -> Suite:
    return add_captured_shots(create_suite(name, demo, options, bundle.backend), bundle.launches)


def _merge_shards(
    source: str, name: str, parts: list[StoredRun]
) -> tuple[StoredRun, list[CheckResult]]:
    """Merge the shards of one run. Return it, and an error if a shard is absent."""
    first, shards = parts[0].bundle, [part.bundle.shard for part in parts]
    origins = {(b.commit, b.warmup, b.shard and b.shard.total) for b, _ in parts}
    if len(set(shards)) < len(parts) or len(origins) > 1:
        raise RenderVerifyError(
            f"{source}: {len(parts)} bundles are of {name} on {first.backend}, and they are not "
            "distinct shards of one run; give one run's"
        )
    if not first.shard:
        return parts[0], []
    launches = [
        launch._replace(
            log=launch.log and os.path.abspath(bundle.get_path(launch.log)),
            frames=[
                frame._replace(file=frame.file and os.path.abspath(bundle.get_path(frame.file)))
                for frame in launch.frames
            ],
        )
        for bundle, _ in parts
        for launch in bundle.launches
    ]
    merged = first._replace(
        shard=None,
        shots=[stem for bundle, _ in parts for stem in bundle.shots],
        launches=launches,
        update_blocker=max(bundle.update_blocker for bundle, _ in parts),
    )
    verdicts = Verdicts(
        [title for _, part in parts for title in part.failed],
        {stem: digest for _, part in parts for stem, digest in part.reference_hashes.items()},
        {stem: reasons for _, part in parts for stem, reasons in part.suspect_reasons.items()},
        [check for _, part in parts for check in part.checks],
    )
    total, present = first.shard.total, {shard.number for shard in shards if shard}
    absent = [f"{number}/{total}" for number in range(1, total + 1) if number not in present]
    reason = f"{source} has no bundle of shard {format_list(absent)}, so the run is incomplete"
    error = CheckResult(f"{name} (shards)", "run", Status.ERROR, [reason], demo=name)
    return StoredRun(merged, verdicts), [error] if absent else []


def _describe_foreign_commit(root: str, bundle: Bundle) -> str:
    """Return why the run is not of this branch, or "". CI merges a branch as the last parent."""
    if not bundle.commit or bundle.parents is None:
        return ""
    commits = (bundle.commit, *bundle.parents[1:][-1:])
    if project.find_git_root(root) and any(is_ancestor_of_head(root, c) for c in commits):
        return ""
    return f"it comes from commit {bundle.commit[:12]}, which HEAD does not contain"


def _name_demos_of_bundles(source: str, bundles: list[Bundle], options: RunOptions) -> RunOptions:
    """Return `options` that name the manifests here that `bundles` were made from."""
    paths = list(dict.fromkeys(bundle.manifest_path for bundle in bundles))
    if all(names := list(map(project.get_demo_name_from_path, paths))):
        return options._replace(demos=names)
    root = project.find_root_above(os.getcwd())
    manifests = [os.path.join(root, path) for path in paths]
    if not all(is_within(path, root) for path in manifests):
        raise RenderVerifyError(f"{source}: its manifest is not in {root}; give --manifest")
    return options._replace(manifests=manifests)


def _is_bundle_of(bundle: Bundle, demo: Demo) -> bool:
    """Compare the manifests' paths. Outside git the root varies, so only their ends must agree."""
    paths = get_relative_path(demo.manifest.path, demo.root), bundle.manifest_path
    local, recorded = (f"/{path}".rpartition("/..")[2] for path in paths)
    is_suffix = local.endswith(recorded) or recorded.endswith(local)
    return local == recorded or (not bundle.commit and is_suffix)
