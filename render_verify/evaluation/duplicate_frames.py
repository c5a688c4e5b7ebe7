"""Captures that equal another image: frozen, lagging, swapped, or of a scene that did not load."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from render_verify.capture.bundle import Bundle, FrameRecord
from render_verify.compare.fingerprints import (
    Fingerprint,
    find_equal_images,
    has_same_pixels,
    may_be_equal,
)
from render_verify.compare.pair import compare_images, estimate_ms, open_pair
from render_verify.compare.policy import Policy
from render_verify.compare.regions import Region
from render_verify.errors import PngError
from render_verify.evaluation.reference import Reference
from render_verify.manifest.model import Manifest
from render_verify.system.workers import run_jobs


class _Pair(NamedTuple):
    """A frozen frame's counter may still advance, so the regions in `ignore` do not count."""

    first: str
    second: str
    ignore: tuple[Region, ...] = ()


class DuplicateFinder:
    """`changed` has the path of each changed capture by stem, and `fingerprints` are by path.

    Each method returns the description of an equal image, by the stem of the changed capture.
    """

    def __init__(
        self,
        changed: Mapping[str, str],
        bundle: Bundle,
        manifest: Manifest,
        references: Mapping[str, Reference],
        fingerprints: Mapping[str, Fingerprint],
        cores: int,
    ) -> None:
        self._changed, self._bundle, self._manifest = changed, bundle, manifest
        self._references, self._fingerprints, self._cores = references, fingerprints, cores
        self._shots = {shot.id.stem: shot for shot in manifest.shots}

    def find_lagging_frames(self) -> dict[str, str]:
        """Find the captures that equal another shot's reference."""
        paths = {stem: self._references[stem].path for stem in self._shots}
        return {
            stem: f"the reference of shot {self._shots[other].id.title}"
            for stem, other in self._find_other_shots(self._changed, paths).items()
        }

    def find_frozen_frames(self) -> dict[str, str]:
        """Find the captures that equal the frame saved just before them."""
        previous = {
            stem: frame
            for stem, frame in iter_previous_frames(self._bundle, self._manifest)
            if stem in self._changed and frame.file
        }
        pairs = {
            stem: _Pair(self._changed[stem], self._bundle.get_path(frame.file), ignore)
            for stem, frame in previous.items()
            for ignore in [self._shots[stem].policy.ignore]
        }
        frozen = {stem: previous[stem].stem for stem in self._select_equal(pairs)}
        return {
            stem: f"{self._shots[other].id.title}, saved just before it"
            for stem, other in self._drop_equal_references(frozen).items()
        }

    def find_equal_scenes(self) -> dict[str, str]:
        """Find the captures that equal another scene's, as from a viewer that loads nothing."""
        frames = reversed(self._bundle.frames) if self._manifest.has_scenes else ()
        paths = {f.stem: self._bundle.get_path(f.file) for f in frames if f.stem in self._shots}
        equal = self._find_other_shots(self._changed, dict(sorted(paths.items())), by_scene=True)
        return {
            stem: f"the capture of another scene, {other}"
            for stem, other in self._drop_equal_references(equal).items()
        }

    def find_swaps_in_new_set(self) -> dict[str, str]:
        """Find the new captures that equal another shot, and not their own, on another backend."""
        paths_by_backend: dict[str, dict[str, str]] = {}
        for stem in self._shots:
            for backend, path in self._references[stem].other_backend_paths.items():
                paths_by_backend.setdefault(backend, {})[stem] = path
        new = {k: path for k, path in self._changed.items() if not self._references[k].sha256}
        descriptions = {}
        for backend, paths in paths_by_backend.items():
            swaps = self._find_other_shots(new, paths)
            correct = self._select_equal({k: _Pair(new[k], paths[k]) for k in swaps if k in paths})
            for stem in swaps.keys() - correct:
                title = self._shots[swaps[stem]].id.title
                descriptions[stem] = f"the reference of shot {title} on {backend}"
        return descriptions

    def _find_other_shots(
        self, captures: Mapping[str, str], images: Mapping[str, str], by_scene: bool = False
    ) -> dict[str, str]:
        """Return a shot among `images` that equals each capture. Its variants do not count."""

        def get_identity(stem: str) -> tuple[str, str]:
            shot_id = self._shots[stem].id
            return shot_id.pass_id.scene, "" if by_scene else shot_id.label

        if not (captures and images):
            return {}
        equal = find_equal_images(captures, images, self._fingerprints, self._cores)
        first_matches = {
            stem: next((other for other in others if get_identity(other) != get_identity(stem)), "")
            for stem, others in equal.items()
        }
        return {stem: other for stem, other in first_matches.items() if other}

    def _drop_equal_references(self, matches: dict[str, str]) -> dict[str, str]:
        """Drop the pairs of shots in `matches` whose references are equal too."""
        references = self._references
        pairs = {
            stem: _Pair(references[stem].path, references[other].path, ignore)
            for stem, other in matches.items()
            for ignore in [self._shots[stem].policy.ignore]
        }
        equal = self._select_equal(pairs)
        return {stem: other for stem, other in matches.items() if stem not in equal}

    def _select_equal(self, pairs: Mapping[str, _Pair]) -> set[str]:
        """Return the keys of the equal `pairs`. Those whose fingerprints differ are not read."""
        candidates = {
            key: pair
            for key, pair in pairs.items()
            if pair.ignore or may_be_equal(*(self._fingerprints.get(p, ()) for p in pair[:2]))
        }
        jobs = [partial(_has_equal_pixels, pair) for pair in candidates.values()]
        costs = [estimate_ms(*pair[:2]) for pair in candidates.values()]
        results: Sequence[bool] = run_jobs(jobs, costs, self._cores)
        return {key for key, is_equal in zip(candidates, results) if is_equal}


def iter_previous_frames(bundle: Bundle, manifest: Manifest) -> Iterator[tuple[str, FrameRecord]]:
    """Yield each shot's stem with the frame that its first launch saved just before it."""
    stems = {shot.id.stem for shot in manifest.shots}
    for first_launch, *_ in bundle.group_launches().values():
        frames = [frame for frame in first_launch.frames if frame.stem in stems]
        yield from ((frame.stem, previous) for previous, frame in zip(frames, frames[1:]))


def _has_equal_pixels(pair: _Pair) -> bool:
    try:
        images = open_pair(pair.first, pair.second)
        if not pair.ignore or images[0].size != images[1].size:
            return has_same_pixels(*images)
        return compare_images(*images, Policy.create_exact(pair.ignore)).passed
    except (PngError, FileNotFoundError):  # the file's own check names it
        return False
