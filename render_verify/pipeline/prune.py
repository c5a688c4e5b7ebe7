"""Deciding which references `--prune` deletes, and deleting them."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from render_verify.errors import RenderVerifyError
from render_verify.evaluation.reference import Reference, snapshot_reference
from render_verify.manifest.model import Manifest
from render_verify.pipeline.model import Observer, RunOptions
from render_verify.pipeline.suites import resolve_demos
from render_verify.references.sets import ReferenceSet, ReferenceStore
from render_verify.system.files import iter_ancestors
from render_verify.text import format_list, format_suggestion, matches_any_glob


class PrunePlan(NamedTuple):
    """`set_directories` has the set of each path that is to be deleted."""

    references: list[Reference]
    set_directories: dict[str, str]
    notes: list[str]


def plan_prune(options: RunOptions, observer: Observer) -> PrunePlan:
    """Plan to delete the unused references or, with `shot_globs`, those of discovered shots."""
    candidates: dict[str, str] = {}
    notes, all_sets, backends = [], [], list[str]()
    for demo in resolve_demos(options, observer).values():
        store, manifest = ReferenceStore(demo.manifest), demo.manifest
        all_sets += store.sets
        backends += (reference_set.backend for reference_set in store.sets)
        named_sets = [store.get_set(options.backend)] if options.backend else []
        for reference_set in (s for s in named_sets or store.sets if s.files):
            all_sets += named_sets
            paths = _find_deletable_paths(store, manifest, reference_set, options.shot_globs)
            if named_sets or store.is_safe_to_prune(reference_set):
                candidates |= dict.fromkeys(paths, reference_set.directory)
            elif paths:
                notes.append(
                    f"note: left {reference_set.directory} alone; if it is this manifest's set, "
                    "name it with --backend"
                )
    if options.backend and all(s.backend != options.backend for s in all_sets):
        hint = format_suggestion(options.backend, backends)
        raise RenderVerifyError(f"--backend {options.backend} has no references; {hint}")
    if options.shot_globs and not (candidates or notes):
        raise RenderVerifyError(f"--shot {format_list(options.shot_globs)} matches no reference")
    if not all_sets:
        notes.append("note: found no reference set; if there is one, name it with --backend")
    used = (path for s in all_sets for path in s.paths if path not in candidates)
    link_targets = set(map(os.path.realpath, used))  # a link to a file or a set may lead to one
    paths = [p for p in candidates if os.path.islink(p) or os.path.realpath(p) not in link_targets]
    return PrunePlan(list(map(snapshot_reference, paths)), candidates, notes)


def _find_deletable_paths(
    store: ReferenceStore, manifest: Manifest, reference_set: ReferenceSet, globs: Collection[str]
) -> list[str]:
    if not globs:
        return store.find_unused_paths(reference_set)
    if not manifest.discovers_shots:
        raise RenderVerifyError(
            f"{manifest.path} lists its shots; remove it from 'shots', and prune without --shot"
        )
    stems = set(store.list_discovered_stems(reference_set)).difference(
        stem for p in manifest.passes if not p.discovers_shots for s in p.shots for stem in s.stems
    )
    patterns = [glob for glob in globs if glob not in stems]  # a stem names only itself
    return [
        path
        for path, stem in reference_set.paths.items()
        if stem in stems and (stem in globs or matches_any_glob([stem], patterns))
    ]


def apply_prune(plan: PrunePlan, options: RunOptions, observer: Observer) -> None:
    """Delete what `plan` lists, or nothing if a manifest or one of those files has changed."""
    current = {
        reference.path: reference.sha256 for reference in plan_prune(options, observer).references
    }
    for path, sha256, *_ in plan.references:
        if os.path.lexists(path) and current.get(path) != sha256:
            raise RenderVerifyError(
                f"{path} has changed or come into use since it was listed; nothing was deleted"
            )
    for path in filter(os.path.lexists, (reference.path for reference in plan.references)):
        os.remove(path)
        with suppress(OSError):  # a scene's directory goes with its last reference
            for directory in iter_ancestors(os.path.dirname(path)):
                if directory == plan.set_directories[path]:
                    break
                os.rmdir(directory)
