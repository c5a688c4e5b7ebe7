"""The reference sets of a manifest: one directory for each backend."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable
from functools import cached_property

from render_verify.capture.bundle_format import RECORD_FILE
from render_verify.errors import RenderVerifyError
from render_verify.manifest import loading
from render_verify.manifest.discovery import SceneIndex
from render_verify.manifest.model import Manifest
from render_verify.manifest.values import get_name_key
from render_verify.system.files import (
    SUFFIX,
    find_files,
    get_relative_path,
    has_png_suffix,
    is_same_file,
    is_within,
)
from render_verify.system.host import KNOWN_OSES

_MAX_MANIFEST_BYTES = 1 << 20
_SHOT_KEYS = ("shots", "scenes")


def _list_visible_names(directory: str) -> list[str]:
    names = sorted(os.listdir(directory)) if os.path.isdir(directory) else []
    return [name for name in names if not name.startswith(".")]


def _get_top_key(path: str) -> str:
    return get_name_key(path.partition("/")[0])


def get_set_directory(manifest: Manifest, backend: str) -> str:
    return manifest.directories.get(backend) or os.path.join(
        os.path.dirname(manifest.path), backend
    )


class ReferenceSet:
    """One backend's references. They nest only where captures define the manifest's shots."""

    def __init__(self, manifest: Manifest, backend: str) -> None:
        self.backend, self.directory = backend, get_set_directory(manifest, backend)
        self._is_nested = manifest.discovers_shots
        self._excluded_prefixes = tuple(
            get_relative_path(path, self.directory) + "/" for path in manifest.directories.values()
        )

    @cached_property
    def paths(self) -> dict[str, str]:
        """The stem of each PNG, by path."""
        is_nested = self._is_nested and os.path.isdir(self.directory)
        names = find_files(self.directory) if is_nested else _list_visible_names(self.directory)
        return {
            os.path.join(self.directory, *name.split("/")): name[: -len(SUFFIX)]
            for name in filter(has_png_suffix, names)
            if "/." not in f"/{name}" and not name.startswith(self._excluded_prefixes)
        }

    @cached_property
    def files(self) -> dict[str, str]:
        """The path of each stem. The names are sorted, so `.png` wins over `.PNG`."""
        return {stem: path for path, stem in self.paths.items()}

    @cached_property
    def _paths_by_key(self) -> dict[str, str]:
        return {get_name_key(stem): path for stem, path in self.files.items()}

    def find_path(self, stem: str) -> str | None:
        """Find the reference of `stem`, in any letter case on every OS, as macOS and Windows do."""
        return self.files.get(stem) or self._paths_by_key.get(get_name_key(stem))

    def get_path(self, stem: str) -> str:
        return self.find_path(stem) or os.path.join(self.directory, *(stem + SUFFIX).split("/"))


class ReferenceStore:
    """A manifest's sets, and the other manifests in its directory, which may share them."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self.directory = os.path.dirname(manifest.path)

    @cached_property
    def _siblings(self) -> tuple[list[Manifest], list[RenderVerifyError]]:
        """The other manifests, and the errors of those that cannot be loaded."""
        manifests, errors = [], []
        for name in _list_visible_names(self.directory):
            path = os.path.join(self.directory, name)
            if may_be_manifest(path) and not is_same_file(path, self._manifest.path):
                try:
                    manifests.append(loading.load_manifest(path, self._manifest.root))
                except RenderVerifyError as error:
                    errors.append(error)
        return manifests, errors

    @property
    def _manifests(self) -> list[Manifest]:
        return [self._manifest, *self._siblings[0]]

    @cached_property
    def _stem_keys(self) -> set[str]:
        return set(map(get_name_key, self._manifest.stems))

    @cached_property
    def _sibling_stem_keys(self) -> set[str]:
        return {get_name_key(stem) for manifest in self._siblings[0] for stem in manifest.stems}

    @cached_property
    def _scenes(self) -> SceneIndex:
        return SceneIndex(self._manifests)

    @cached_property
    def _scene_keys(self) -> set[str]:
        return {get_name_key(p.id.scene) for p in self._manifest.passes if p.id.scene}

    def is_shot(self, stem: str) -> bool:
        """Return whether a manifest in the directory lists `stem`, or has a scene that saves it.

        A scene's name counts without its variant, as in a set from before there were variants.
        """
        key = get_name_key(stem)
        is_listed = key in self._stem_keys or key in self._sibling_stem_keys
        return is_listed or key in self._scene_keys or bool(self._scenes.find_scene(stem))

    def belongs_to_other_manifest(self, stem: str) -> bool:
        key = get_name_key(stem)
        return key in self._sibling_stem_keys and key not in self._stem_keys

    def get_set(self, backend: str) -> ReferenceSet:
        reference_set = ReferenceSet(self._manifest, backend)
        key = get_name_key(os.path.realpath(reference_set.directory))
        for other, directory in self._manifest.directories.items():
            if other != backend and get_name_key(os.path.realpath(directory)) == key:
                raise RenderVerifyError(
                    f"{self._manifest.path}: {directory} is the directory of backend {other}, so "
                    f"{backend} cannot use it; no two backends may share one"
                )
        return reference_set

    @cached_property
    def sets(self) -> list[ReferenceSet]:
        """The stated sets, and each directory beside the manifest that holds a shot's image."""
        manifest, stated = self._manifest, self._manifest.directories
        inputs = [m.screenshot_subdir for m in self._manifests if m.command and m.screenshot_subdir]
        inputs += {os.path.dirname(p.scene_argument) for p in manifest.passes} - {""}
        paths = [*(os.path.join(manifest.root, path) for path in inputs), *stated.values()]
        excluded = set(map(os.path.realpath, paths))
        stems = (s for m in self._manifests for s in (*m.stems, *(p.id.title for p in m.passes)))
        top_keys = set(map(_get_top_key, (*stems, *self._scene_keys)))
        is_by_name = manifest.discovers_shots and not manifest.has_scenes

        def holds_shots(reference_set: ReferenceSet) -> bool:
            names = _list_visible_names(reference_set.directory)
            if RECORD_FILE in names or os.path.realpath(reference_set.directory) in excluded:
                return False
            stems = [name[: -len(SUFFIX)] for name in names if has_png_suffix(name)]
            if is_by_name:  # a tree of any size may lie beside the manifest, so few are searched
                is_os = reference_set.backend.lower().startswith(KNOWN_OSES)
                return bool(stems or (is_os and reference_set.files))
            has_candidate = not top_keys.isdisjoint(map(get_name_key, (*names, *stems)))
            return has_candidate and any(map(self.is_shot, reference_set.files))

        entries = os.scandir(self.directory) if os.path.isdir(self.directory) else ()
        names = [e.name for e in entries if e.is_dir() and not e.name.startswith(".")]
        sets = (ReferenceSet(manifest, backend) for backend in sorted({*names, *stated}))
        return [s for s in sets if (s.files if s.backend in stated else holds_shots(s))]

    def is_safe_to_prune(self, reference_set: ReferenceSet) -> bool:
        """Require more than `sets` does: a directory of assets may hold a PNG named as a shot."""
        manifest, stems = self._manifest, reference_set.files
        shot_count = len(manifest.passes) if manifest.has_scenes else len(self._stem_keys)
        is_mostly_shots = 2 * sum(map(self.is_shot, stems)) > min(len(stems), shot_count)
        if (
            manifest.discovers_shots and not manifest.has_scenes
        ):  # it does not say what its shots are
            is_mostly_shots = (
                reference_set.backend.lower() in KNOWN_OSES
                or bool(re.match(f"(?i)({'|'.join(KNOWN_OSES)})-", reference_set.backend))
                or reference_set.backend in manifest.directories
            )
        if reference_set.backend in manifest.directories:
            # Beside scene files, an image may be a texture.
            scene_paths = (os.path.join(manifest.root, p.scene_argument) for p in manifest.passes)
            return is_mostly_shots and not any(
                os.path.isfile(path) and is_within(path, reference_set.directory)
                for path in scene_paths
            )
        is_in_root = is_same_file(self.directory, manifest.root)
        return (
            is_mostly_shots
            and is_within(reference_set.directory, self.directory)  # else it is a link
            and (not is_in_root or reference_set.backend.lower().startswith(KNOWN_OSES))
        )

    def _find_sharing_manifests(self, reference_set: ReferenceSet) -> list[Manifest]:
        backend, directory = reference_set.backend, reference_set.directory
        return [m for m in self._siblings[0] if get_set_directory(m, backend) == directory]

    def list_discovered_stems(self, reference_set: ReferenceSet) -> list[str]:
        """List the stems in `reference_set` that define shots of the manifest."""
        if not self._manifest.discovers_shots:
            return []
        for other in (m for m in self._find_sharing_manifests(reference_set) if m.discovers_shots):
            raise RenderVerifyError(
                f"{self._manifest.path} and {other.path} both take their shots by name, so each "
                "would miss the other's references; give each its own directory"
            )
        return [stem for stem in reference_set.files if not self.belongs_to_other_manifest(stem)]

    def refuse_shared_shots(self, captured_stems: Iterable[str]) -> None:
        """Refuse a discovered shot that another manifest lists, since it could vanish unnoticed."""
        stems = captured_stems if self._manifest.discovers_shots else ()
        for stem in filter(self.belongs_to_other_manifest, stems):
            raise RenderVerifyError(
                f"{self._manifest.path}: {stem} is a shot of another manifest in that directory; "
                "give each its own directory"
            )

    def find_unused_paths(self, reference_set: ReferenceSet) -> list[str]:
        """Find the files that no manifest uses. Raises the error of one that cannot be loaded."""
        for error in self._siblings[1]:
            raise error
        if any(m.discovers_shots and not m.has_scenes for m in self._manifests):
            return []
        specs = (spec for m in self._manifests for shot in m.shots for spec in shot.comparisons)
        used = {reference_set.find_path(spec.stem) for spec in specs}
        paths = reference_set.paths.items()
        return [path for path, stem in paths if not (path in used or self._scenes.find_scene(stem))]

    def find_other_backend_paths(
        self, backend: str, stems: Collection[str]
    ) -> dict[str, dict[str, str]]:
        """Return the references that other backends have for each of `stems`, by backend."""
        others = [s for s in self.sets if s.backend != backend] if stems else []
        return {
            stem: {other.backend: path for other in others if (path := other.find_path(stem))}
            for stem in stems
        }


def may_be_manifest(path: str) -> bool:
    """Return True also for an invalid manifest, since its references must not count as unused."""
    if not (path.lower().endswith(".json") and os.path.isfile(path)):
        return False
    with open(path, "rb") as file:
        return has_shots(file.read(_MAX_MANIFEST_BYTES))


def has_shots(data: bytes) -> bool:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        text = data.replace(b"\0", b"")  # it may be UTF-16
        return any(f'"{key}"'.encode() in text for key in _SHOT_KEYS)
    if not isinstance(document, dict) or {"format", "runs"} <= document.keys():  # a bundle's record
        return False
    shots = [document[key] for key in _SHOT_KEYS if key in document]
    items = (item for value in shots for item in (value if isinstance(value, list) else [value]))
    return bool(shots) and all(isinstance(item, str) for item in items)
