"""`--changes`: comparing and checking the references that a branch has changed."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from render_verify.capture.workspace import Workspace
from render_verify.compare.flat import describe_flat
from render_verify.compare.pair import Measured, build_ignore_mask, compare_images, estimate_ms
from render_verify.compare.policy import Policy
from render_verify.drivers import list_state_directories
from render_verify.errors import RECOVERABLE_ERRORS, RenderVerifyError, describe_error
from render_verify.evaluation.bundles import TOOL
from render_verify.evaluation.content_heuristics import find_suspect_content
from render_verify.formats import open_image
from render_verify.manifest import loading, project
from render_verify.manifest.discovery import discover_shots
from render_verify.manifest.model import CheckSpec, Manifest
from render_verify.manifest.values import CROP_SEPARATOR, get_name_key
from render_verify.pipeline.model import Observer, RunOptions
from render_verify.pipeline.suites import assign_distinct_names, resolve_demos
from render_verify.png.decode import Image
from render_verify.references.changes import ChangedReference, ReferenceDiff, VersionedReference
from render_verify.references.git_files import LINK_MODE, iter_contents, resolve_lfs_pointer
from render_verify.references.sets import ReferenceStore
from render_verify.results import CheckResult, RunResult, Status
from render_verify.system import git
from render_verify.system.files import (
    DIFF_SUFFIX,
    SUFFIX,
    is_within,
    write_file_atomically,
)
from render_verify.system.lock import lock_directory
from render_verify.system.workers import run_jobs
from render_verify.text import format_count

_WORKSPACE_KEY = "references.changes"


class _ContentRule(NamedTuple):
    spec: CheckSpec
    allow_flat: bool
    other_backend_paths: list[str]


@contextmanager
def evaluate_changes(
    options: RunOptions, revision: str, observer: Observer
) -> Iterator[tuple[RunResult, str]]:
    """Yield the changes since the merge base with `revision`, and the locked output directory."""
    is_selective = options.names_demos and not options.all_demos
    demos = list(resolve_demos(options, observer).values()) if is_selective else []
    root = _find_repository(demos[0].root if demos else os.getcwd())
    metadata = {"base": _find_base(root, revision), "commit": git.resolve_commit(root, "HEAD")}
    diff = ReferenceDiff(root, metadata["base"], [demo.manifest for demo in demos])
    state_directories = list_state_directories(
        root, os.path.join(root, ""), options.build_directory
    )
    workspace = Workspace(state_directories[0], _WORKSPACE_KEY)
    workspace.create_directory()
    with lock_directory(workspace.directory, wait=True):
        shutil.rmtree(directory := os.path.join(workspace.directory, "files"), ignore_errors=True)
        checks, notes = _evaluate_references(diff.changes, directory, options.cores, observer)
        checks += (
            CheckResult(path, "reference", Status.ERROR, [reason], metrics={"change": "unknown"})
            for path, reason in diff.unknown_paths.items()
        )
        title, notes = f"references since {revision}", notes + diff.notes
        yield RunResult(TOOL, title, checks, notes, metadata=metadata), workspace.directory


def _find_repository(directory: str) -> str:
    """Return the root above `directory`. A submodule yields to a superproject that we run in."""
    arguments = "rev-parse", "--show-toplevel", "--show-superproject-working-tree"
    root, *superprojects = os.fsdecode(git.get_git_output(directory, *arguments)).splitlines()
    if superprojects and not is_within(os.getcwd(), root):
        return _find_repository(superprojects[0])
    return os.path.realpath(root)


def _find_base(root: str, revision: str) -> str:
    if not (commit := git.resolve_commit(root, revision)):
        raise RenderVerifyError(f"--changes {revision}: git has no such commit; fetch it")
    if not (base := git.find_merge_base(root, commit)):
        raise RenderVerifyError(
            f"--changes {revision}: it shares no history with HEAD; "
            "in a shallow clone, run `git fetch --unshallow`"
        )
    return base


def _evaluate_references(
    changes: Sequence[ChangedReference], directory: str, cores: int, observer: Observer
) -> tuple[list[CheckResult], list[str]]:
    """Return a result for each of `changes` whose pixels differ, and notes on the others."""
    demo_names = _get_demo_names([change.versions[-1].manifest for change in changes])
    rules = _find_content_rules([change.new for change in changes if change.new])
    contents = iter_contents([version.file for change in changes for version in change.versions])
    jobs, costs = {}, []
    for index, change in enumerate(changes):
        versions, latest = change.versions, change.versions[-1]
        version_data = [next(contents) for _ in versions]
        hashes = [git.compute_content_hash(d) for d in version_data if isinstance(d, bytes)]
        if len(hashes) == 2 and hashes[0] == hashes[1]:
            continue
        prefix = os.path.join(directory, str(index), posixpath.basename(latest.stem))
        paths, errors = {}, []
        for version, data in zip(versions, version_data):
            role = "actual" if version is change.new else "reference"
            try:
                paths[role] = _export_image(version, data, f"{prefix}.{role}{SUFFIX}")
            except RECOVERABLE_ERRORS as error:
                errors.append(describe_error(error))
        check = CheckResult(latest.name, "reference", Status.PASS, errors).replace(
            demo=demo_names[latest.manifest.path],
            artifacts=paths,
            metrics={"change": change.change},
        )
        jobs[index] = partial(
            _evaluate_reference, check, rules.get(latest.path), prefix + DIFF_SUFFIX
        )
        costs.append(sum(map(estimate_ms, paths.values())))
    on_progress = partial(observer.on_progress, "comparing")
    results = dict(zip(jobs, run_jobs(list(jobs.values()), costs, cores, on_progress)))

    checks, resaved_count, move_counts = [], 0, Counter[str]()
    for index, change in enumerate(changes):
        old, new = change.versions[0], change.versions[-1]
        if result := results.get(index):
            origin = [f"moved from {old.path}"] * (old.path != new.path)
            checks.append(result.replace(reasons=[*result.reasons, *origin]))
        elif old.path != new.path:
            move_counts[_describe_move(old.path, new.path)] += 1
        else:
            resaved_count += index in results
    notes = [
        f"{format_count(n, 'reference')} moved {move} with the same pixels"
        for move, n in move_counts.items()
    ]
    if resaved_count:
        notes.append(f"{resaved_count} more were saved again with the same pixels")
    return checks, notes


def _describe_move(old_path: str, new_path: str) -> str:
    old_names, new_names = old_path.split("/"), new_path.split("/")
    while old_names[1:] and new_names[1:] and old_names[-1] == new_names[-1]:
        del old_names[-1], new_names[-1]
    return f"from {'/'.join(old_names)} to {'/'.join(new_names)}"


def _get_demo_names(manifests: Sequence[Manifest]) -> dict[str, str]:
    """Return a distinct name for each of `manifests`, by its path."""
    by_path = {manifest.path: manifest for manifest in manifests}
    demos = [project.create_demo(manifest, "unused") for manifest in by_path.values()]
    return {demo.manifest.path: name for name, demo in assign_distinct_names(demos).items()}


def _find_content_rules(references: Sequence[VersionedReference]) -> dict[str, _ContentRule]:
    """Return what the manifest requires of each of `references`, by path."""
    sets: dict[tuple[str, str], list[VersionedReference]] = {}
    for reference in references:
        sets.setdefault((reference.manifest.path, reference.backend), []).append(reference)
    rules = {}
    for (_, backend), members in sets.items():
        store, stems = ReferenceStore(members[0].manifest), [member.stem for member in members]
        declared = loading.apply_backend(members[0].manifest, backend)
        # A crop is recognized by its shot, which may be unchanged.
        shot_stems = [stem.partition(CROP_SEPARATOR)[0] for stem in stems]
        shots = discover_shots(declared, {}, {*stems, *shot_stems}).shots
        specs = {
            get_name_key(s.stem): (s, shot.allow_flat) for shot in shots for s in shot.comparisons
        }
        other_paths = store.find_other_backend_paths(backend, stems)
        for member, stem in zip(members, stems):
            default = CheckSpec(stem, stem, "shot", stem, Policy()), ""
            spec, allow_flat = specs.get(get_name_key(stem), default)
            rules[member.path] = _ContentRule(spec, bool(allow_flat), [*other_paths[stem].values()])
    return rules


def _export_image(reference: VersionedReference, data: bytes | Exception, path: str) -> str:
    """Return the path of a file with the image of `data`: its own, or else a copy at `path`."""
    file = reference.file
    if isinstance(data, Exception):
        raise data
    if file.mode == LINK_MODE and not file.is_on_disk:
        raise RenderVerifyError(f"{file.path}: git does not hold the target of this link")
    if file.is_on_disk and not git.parse_lfs_hash(data):
        return file.path
    write_file_atomically(path, resolve_lfs_pointer(file, data))
    return path


def _evaluate_reference(
    check: CheckResult, rule: _ContentRule | None, diff_path: str
) -> CheckResult | None:
    """Complete `check`, whose `reasons` are its errors so far. Return None for equal pixels."""
    errors, suspect_reasons, images = check.reasons, [], {}
    for role, path in check.artifacts.items() if rule else ():
        try:
            images[role] = open_image(path).validate_stream()
        except RECOVERABLE_ERRORS as error:
            errors.append(describe_error(error))
    try:
        if len(images) == 2:
            outcome = compare_images(
                images["actual"], images["reference"], Policy.create_exact(), diff_path
            )
            if outcome.passed:
                return None
            compared = outcome.to_check_result(check.name, "reference", check.artifacts)
            check = compared.replace(
                demo=check.demo,
                reasons=() if isinstance(outcome, Measured) else compared.reasons,
                metrics=compared.metrics | check.metrics,
                bounds={},
            )
        if rule and "actual" in images and not rule.allow_flat:
            suspect_reasons = _find_content_violations(rule, images)
    except RECOVERABLE_ERRORS as error:
        errors.append(describe_error(error))
    status = Status.ERROR if errors else Status.FAIL if suspect_reasons else Status.PASS
    return check.replace(
        status=status, reasons=dict.fromkeys(errors + suspect_reasons + check.reasons)
    )


def _find_content_violations(rule: _ContentRule, images: Mapping[str, Image]) -> list[str]:
    image, old_image, policy = images["actual"], images.get("reference"), rule.spec.policy
    mask, tolerance = build_ignore_mask(image, policy.ignore), policy.thresholds.per_pixel_tol
    if flat_description := not policy.allow_flat and describe_flat(image, mask, tolerance):
        return [f"it is flat: {flat_description}"]
    other_paths = () if old_image else rule.other_backend_paths
    return [f"suspect: {r}" for r in find_suspect_content(rule.spec, image, old_image, other_paths)]
