"""What a finished run can say about its manifest and its reference set."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from render_verify.capture.bundle import Bundle
from render_verify.errors import RenderVerifyError
from render_verify.manifest import loading
from render_verify.manifest.discovery import discover_shots
from render_verify.manifest.model import Manifest, ShotId
from render_verify.manifest.rules import Rule, find_unmatched_rules
from render_verify.pipeline.model import Suite
from render_verify.results import CheckResult, Status
from render_verify.text import format_list, format_suggestion, matches_any_glob

_LONG_RUN_LAUNCHES = 10
_LONG_RUN_SECONDS = 10
_SLOWEST_COUNT = 3


def check_rules_match(suite: Suite, bundle: Bundle) -> list[CheckResult]:
    """Return an error for the labels and globs that match no shot of any backend.

    Where captures define the shots, that is known only once the launches have run.
    """
    manifest, completed = suite.manifest, bundle.group_launches().keys() - bundle.failed_passes
    if not manifest.discovers_shots:
        return []
    unknown_passes = [p.id for p in manifest.passes if p.discovers_shots and p.id not in completed]
    rules: list[Rule] = [rule for rules in manifest.rules.values() for rule in rules.rules]
    names = _list_shot_names(manifest)
    if unmatched := list(find_unmatched_rules(rules, names, unknown_passes)):
        stems = [stem for reference_set in suite.store.sets for stem in reference_set.files]
        other_names = _list_shot_names(discover_shots(suite.declared, {}, stems))
        unmatched = list(find_unmatched_rules(unmatched, other_names))
    reasons = dict.fromkeys(str(rule.make_unmatched_error(names)) for rule in unmatched)
    title = f"{suite.name} (manifest)"
    return [CheckResult(title, "run", Status.ERROR, reasons, demo=suite.name)] if reasons else []


def _list_shot_names(manifest: Manifest) -> dict[str, None]:
    scene_ids = (ShotId(capture_pass.id) for capture_pass in manifest.passes)
    shot_ids = (*(shot.id for shot in manifest.shots), *scene_ids)
    return dict.fromkeys(name for shot_id in shot_ids for name in shot_id.names)


def list_notes(suite: Suite, bundle: Bundle) -> Iterator[str]:
    reference_set, store, manifest = suite.reference_set, suite.store, suite.manifest
    with suppress(RenderVerifyError):  # another manifest's own run names its errors
        paths = [] if manifest.discovers_shots else store.find_unused_paths(reference_set)
        if names := [path[len(reference_set.directory) + 1 :] for path in paths]:
            yield f"unused references in {reference_set.directory}: {', '.join(names)}"
    for glob in loading.read_backend_blocks(manifest.document):
        if not matches_any_glob([bundle.backend], [glob]):
            backends = [other.backend for other in store.sets]
            if not matches_any_glob(backends, [glob]):
                hint = format_suggestion(glob, backends)
                yield f"backends: {glob!r} matches no backend that has references; {hint}"
    if manifest.discovers_shots and not (reference_set.files or manifest.has_scenes):
        stems = set(manifest.stems)
        for other in store.sets:
            if absent := [stem for stem in store.list_discovered_stems(other) if stem not in stems]:
                yield f"{other.backend} has shots that this run did not save: {format_list(absent)}"
    yield from describe_slowest_launches(bundle)


def describe_slowest_launches(bundle: Bundle) -> Iterator[str]:
    durations = {
        pass_id.title or bundle.program: sum(launch.duration_seconds for launch in launches)
        for pass_id, launches in bundle.group_launches().items()
    }
    is_slow = len(durations) > 1 and sum(durations.values()) >= _LONG_RUN_SECONDS
    if is_slow or len(durations) >= _LONG_RUN_LAUNCHES:
        slowest = sorted(durations, key=durations.__getitem__, reverse=True)[:_SLOWEST_COUNT]
        yield f"slowest launches: {', '.join(f'{t} ({durations[t]:.2f} s)' for t in slowest)}"
