"""Adding the shots that captures and references define, and giving each check a unique title."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from render_verify.manifest.model import CapturePass, CheckSpec, Manifest, PassId, Shot, ShotId
from render_verify.manifest.values import get_name_key, make_unique_name


class SceneIndex:
    """Finds the scene that a stem belongs to: the one with the longest matching title."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        pass_ids = (p.id for manifest in manifests for p in manifest.passes if p.scene_argument)
        self._by_key = {get_name_key(pass_id.title): pass_id for pass_id in pass_ids}

    def find_scene(self, stem: str) -> PassId | None:
        key = get_name_key(stem)
        while key and key not in self._by_key:
            key = key.rpartition("/")[0]
        return self._by_key.get(key)


def discover_shots(
    manifest: Manifest, captured: Mapping[PassId, Iterable[str]], stored: Iterable[str]
) -> Manifest:
    """Return `manifest` with a shot for each `captured` stem and each `stored` reference's stem.

    A reference goes to its scene, or to the first `by_name` pass. One whose scene is gone gets a
    pass that is never launched, so that it fails as missing.
    """
    if not manifest.discovers_shots:
        return manifest
    passes = {capture_pass.id: capture_pass for capture_pass in manifest.passes}
    discovering = [p.id for p in manifest.passes if p.discovers_shots]
    scenes, has_scenes = SceneIndex([manifest]), manifest.has_scenes
    candidates = [(pass_id, stem) for pass_id in discovering for stem in captured.get(pass_id, ())]
    candidates += (
        (scenes.find_scene(stem) or (PassId(scene=stem) if has_scenes else discovering[0]), stem)
        for stem in stored
    )
    used_keys = set(map(get_name_key, manifest.stems))
    added: dict[PassId, list[Shot]] = {}
    # The shortest stem is first, so that a shot claims its crops' files.
    for pass_id, stem in sorted(candidates, key=lambda candidate: len(candidate[1])):
        if pass_id not in passes:
            passes[pass_id] = CapturePass(pass_id, (), (), {}, 0, None, True, is_launched=False)
        is_skipped_scene = passes[pass_id].shots and not passes[pass_id].is_launched
        if get_name_key(stem) not in used_keys and not is_skipped_scene:
            prefix_depth = pass_id.title.count("/") + 1 if pass_id.scene else 0
            label = "/".join(stem.split("/")[prefix_depth:])
            shot = manifest.rules[pass_id.name].create_shot(ShotId(pass_id, label))
            used_keys.update(map(get_name_key, shot.stems))
            added.setdefault(pass_id, []).append(shot)
    for pass_id in (pass_id for pass_id in passes if passes[pass_id].discovers_shots):
        shots = sorted((*passes[pass_id].shots, *added.get(pass_id, ())), key=lambda s: s.id)
        passes[pass_id] = passes[pass_id]._replace(shots=tuple(shots))
    return manifest._replace(passes=make_titles_unique(list(passes.values())))


def make_titles_unique(passes: Sequence[CapturePass]) -> tuple[CapturePass, ...]:
    """Append its kind, and then a number, to each check that would share its title."""
    counts = Counter(check.title for p in passes for shot in p.shots for check in shot.checks)
    if max(counts.values(), default=1) == 1:
        return tuple(passes)
    used_titles = set(counts)

    def rename_check(check: CheckSpec) -> CheckSpec:
        if counts[check.title] == 1:
            return check
        return check._replace(title=make_unique_name(f"{check.title}#{check.kind}", used_titles))

    def rename_checks(shot: Shot) -> Shot:
        return shot._replace(checks=tuple(map(rename_check, shot.checks)))

    return tuple(p._replace(shots=tuple(map(rename_checks, p.shots))) for p in passes)
