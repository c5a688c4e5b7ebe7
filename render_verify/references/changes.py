"""Finding the references whose files differ between a base commit and the work tree."""

from __future__ import annotations

import glob
import json
import os
import posixpath
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from render_verify import jsonfile
from render_verify.capture.bundle_format import RECORD_FILE
from render_verify.errors import RenderVerifyError
from render_verify.manifest import loading, project
from render_verify.manifest.discovery import SceneIndex
from render_verify.manifest.model import Manifest
from render_verify.manifest.values import get_name_key
from render_verify.references.git_files import (
    LINK_MODE,
    SUBMODULE_MODE,
    GitFile,
    get_repository_path,
    iter_contents,
    list_files,
)
from render_verify.references.sets import ReferenceStore, has_shots, may_be_manifest
from render_verify.system.files import DIFF_SUFFIX, SUFFIX, get_relative_path, has_png_suffix
from render_verify.system.host import KNOWN_OSES
from render_verify.text import format_count

_DEMO_MANIFEST_DEPTH = 6  # creations/demos/<name>/test/references/manifest.json
_UNTRACKED = "ignored by git, or outside the repository"


class VersionedReference(NamedTuple):
    """`path` is relative to the repository's root, and may lead through links."""

    manifest: Manifest
    backend: str
    stem: str
    path: str
    file: GitFile

    @property
    def name(self) -> str:
        return f"{self.backend}/{self.stem}"


class ChangedReference(NamedTuple):
    """`old` is None if it was added, and `new` is None if it was removed."""

    old: VersionedReference | None
    new: VersionedReference | None

    @property
    def versions(self) -> list[VersionedReference]:
        return list(filter(None, self))

    @property
    def change(self) -> str:
        return "changed" if all(self) else "added" if self.new else "removed"


class ReferenceDiff:
    """The `changes` since `base`, of the `selected` manifests' directories or else of all.

    `unknown_paths` has the reason for each directory of which git cannot tell whether it changed.
    """

    def __init__(self, root: str, base: str, selected: Sequence[Manifest]) -> None:
        self._root = root
        self.notes: list[str] = []
        self.unknown_paths: dict[str, str] = {}
        self._trees = old_files, new_files = list_files(root, base), list_files(root)
        self._png_paths: dict[str, list[str]] = {}
        for path in sorted(filter(has_png_suffix, {*old_files, *new_files})):
            for directory in _iter_parents(path):
                self._png_paths.setdefault(directory, []).append(path)

        named = {get_repository_path(manifest.path, root): manifest for manifest in selected}
        self._selected_directories = set(map(posixpath.dirname, named))
        self._paths = {manifest.path: path for path, manifest in named.items()}
        new_manifests = self._load_manifests(new_files, named) | named
        unchanged = {p for p, file in old_files.items() if file.has_same_object(new_files.get(p))}
        old_manifests = self._load_manifests(old_files, unchanged)
        old = self._find_references(new_manifests | old_manifests, old_files)
        new = self._find_references(old_manifests | new_manifests, new_files)
        if not (old or new):
            self.notes.append(f"git holds no reference of any manifest in {root}")

        manifests = list(
            filter(self._is_selected, (*new_manifests.values(), *old_manifests.values()))
        )
        unlisted_paths = self._find_unlisted_submodules(manifests)
        for manifest in filter(self._is_selected, new_manifests.values()):
            self._find_untracked_references(manifest, unlisted_paths)
        if not selected:
            self._find_untracked_manifests()
        changes: dict[tuple[str, ...], ChangedReference] = {}
        pairs = list(_match_references(old, new))
        if selected:  # a manifest that moved also covers its former directory
            self._selected_directories |= {
                self._get_directory(before.manifest)
                for before, after in pairs
                if before and after and self._is_selected(after.manifest)
            }
        for change in pairs:
            versions = change.versions
            is_known = all(unlisted_paths.isdisjoint(_iter_parents(f"{v.path}/")) for v in versions)
            if is_known and any(self._is_selected(version.manifest) for version in versions):
                key = change.change, versions[-1].name, *(v.file.path for v in versions)
                changes.setdefault(key, change)  # a link to a manifest's directory repeats it
        self.changes = list(changes.values())

    def _get_directory(self, manifest: Manifest) -> str:
        return posixpath.dirname(self._paths[manifest.path])

    def _is_selected(self, manifest: Manifest) -> bool:
        directories = self._selected_directories
        return not directories or self._get_directory(manifest) in directories

    def _get_stated_directories(self, manifest: Manifest) -> dict[str, str]:
        start, directory = os.path.dirname(manifest.path), self._get_directory(manifest)
        return {
            backend: posixpath.normpath(posixpath.join(directory, get_relative_path(path, start)))
            for backend, path in manifest.directories.items()
        }

    def _load_manifests(
        self, files: Mapping[str, GitFile], excluded_paths: Collection[str]
    ) -> dict[str, Manifest]:
        paths = [p for p in files if p.lower().endswith(".json") and p not in excluded_paths]
        manifests = {}
        for path, data in zip(paths, iter_contents([files[path] for path in paths])):
            if isinstance(data, RenderVerifyError):
                if files[path].mode != LINK_MODE:
                    self.unknown_paths[path] = f"it may be a manifest: {data}"
            elif has_shots(data):
                manifest, error = _parse_manifest(data, os.path.join(self._root, *path.split("/")))
                manifests[path], self._paths[manifest.path] = manifest, path
                if error and not files[path].commit and self._is_selected(manifest):
                    self.notes.append(f"{error} (its references were found as under by_name)")
        return manifests

    def _find_references(
        self, manifests: Mapping[str, Manifest], files: Mapping[str, GitFile]
    ) -> dict[str, VersionedReference]:
        """Return the references by path. Of several manifests, the most specific one owns each."""
        claims = []
        for manifest in manifests.values():
            keys, scenes = set(map(get_name_key, manifest.stems)), SceneIndex([manifest])
            is_selected, directory = self._is_selected(manifest), self._get_directory(manifest)
            for backend, stems in self._iter_sets(manifest):
                for path in filter(files.__contains__, stems):
                    stem = stems[path]
                    is_listed = get_name_key(stem) in keys or bool(scenes.find_scene(stem))
                    rank = is_selected, is_listed, len(directory), manifest.discovers_shots
                    claims.append((rank, manifest, backend, stem, path))
        return {
            path: VersionedReference(manifest, backend, stem, path, files[path])
            for _, manifest, backend, stem, path in sorted(claims, key=lambda claim: claim[0])
        }

    def _iter_sets(self, manifest: Manifest) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each backend and its stems by path. `ReferenceStore.sets` sees only the disk."""
        store = ReferenceStore(manifest)
        directory, stated = self._get_directory(manifest), self._get_stated_directories(manifest)
        prefix = directory and f"{directory}/"
        relative_paths = (path[len(prefix) :] for path in self._png_paths.get(directory, ()))
        names = {path.partition("/")[0] for path in relative_paths if "/" in path}
        inputs = {os.path.dirname(p.scene_argument) for p in manifest.passes}
        inputs.add(manifest.screenshot_subdir if manifest.command else "")
        excluded = {
            get_repository_path(os.path.join(manifest.root, p), self._root) for p in inputs - {""}
        }
        excluded.update(stated.values())
        sets = {n: prefix + n for n in sorted(names) if prefix + n not in excluded and n[0] != "."}
        is_by_name = manifest.discovers_shots and not manifest.has_scenes
        for backend, set_directory in (sets | stated).items():
            set_prefix = "" if set_directory == "." else f"{set_directory}/"
            inner_sets = tuple(
                f"{d}/" for d in stated.values() if d.startswith(set_prefix) and d != set_directory
            )
            stems = {
                path: stem
                for path in self._png_paths.get(set_prefix[:-1], ())
                if "/." not in "/" + (stem := path[len(set_prefix) : -len(SUFFIX)])
                and (manifest.discovers_shots or "/" not in stem)
                and not path.startswith(inner_sets)
            }
            # In the root, `by_name` would otherwise claim every image of the repository.
            may_nest = bool(directory) or backend.lower().startswith(KNOWN_OSES)
            holds_shots = any(
                (may_nest or "/" not in stem) if is_by_name else store.is_shot(stem)
                for stem in stems.values()
            )
            is_bundle = set_prefix + RECORD_FILE in self._trees[1]
            if backend in stated or (holds_shots and not is_bundle):
                yield backend, stems

    def _find_unlisted_submodules(self, manifests: Sequence[Manifest]) -> set[str]:
        """Return their paths, and record each one that may hold a change for `manifests`."""
        directories = {
            directory
            for m in manifests
            for directory in (self._get_directory(m), *self._get_stated_directories(m).values())
        }
        parents = {parent for directory in directories for parent in _iter_parents(f"{directory}/")}
        paths, reported = set(), set()
        for files, other_files in self._trees, self._trees[::-1]:
            for path, file in files.items():
                if file.mode != SUBMODULE_MODE or file.has_same_object(other_files.get(path)):
                    continue
                paths.add(path)
                is_related = path in parents or not directories.isdisjoint(_iter_parents(path))
                if (is_related or not self._selected_directories) and file.path not in reported:
                    reported.add(file.path)
                    self.unknown_paths[path] = (
                        f"the submodule {file.path} is not checked out at its recorded commit, or "
                        "lacks the base's; run `git submodule update --init`, and `git fetch` in it"
                    )
        return paths

    def _find_untracked_references(self, manifest: Manifest, unlisted_paths: set[str]) -> None:
        directory, stated = self._get_directory(manifest), self._get_stated_directories(manifest)
        for reference_set in ReferenceStore(manifest).sets:
            backend, count = reference_set.backend, 0
            set_directory = stated.get(backend) or posixpath.join(directory, backend)
            for real_path in reference_set.paths:
                name = get_relative_path(real_path, reference_set.directory)
                file = self._trees[1].get(path := posixpath.normpath(f"./{set_directory}/{name}"))
                is_untracked = not file or (file.mode == LINK_MODE and os.path.exists(real_path))
                is_reported = not unlisted_paths.isdisjoint(_iter_parents(path))
                count += is_untracked and not is_reported and not name.endswith(DIFF_SUFFIX)
            if count:
                self.unknown_paths[set_directory] = (
                    f"{format_count(count, 'reference')} {_UNTRACKED}"
                )

    def _find_untracked_manifests(self) -> None:
        for path, file in self._trees[1].items():
            if file.mode == LINK_MODE:
                json_paths = glob.iglob(os.path.join(glob.escape(file.path), "*.json"))
                if any(map(may_be_manifest, json_paths)):
                    self.unknown_paths[path] = f"it links to a manifest that is {_UNTRACKED}"


def _iter_parents(path: str) -> Iterator[str]:
    """Yield the directories above the relative `path`. The last one is ""."""
    while path:
        yield (path := path.rpartition("/")[0])


def _parse_manifest(data: bytes, path: str) -> tuple[Manifest, str]:
    """Return the manifest and "", or else a `by_name` manifest in its place and the error.

    A valid manifest fails here too if its scenes are deleted, or outside a sparse checkout.
    """
    root, *names = path.rsplit(os.sep, _DEMO_MANIFEST_DEPTH)
    if not project.get_demo_name_from_path("/".join(names)):
        root = project.find_root_above(os.path.dirname(path))
    fallback: dict[str, object] = {"shots": "by_name"}
    try:
        document = jsonfile.Node(json.loads(data), path)
        blocks = loading.read_backend_blocks(document).items()
        fallback["backends"] = {
            name: {"directory": block["directory"].value}
            for name, block in blocks
            if "directory" in block
        }
        return loading.parse_manifest(document, path, root), ""
    except RenderVerifyError as error:
        message = str(error)
    except (ValueError, RecursionError) as error:
        message = f"{path}: not valid JSON: {error}"
    with suppress(RenderVerifyError):
        return loading.parse_manifest(jsonfile.Node(fallback, path), path, root), message
    return loading.parse_manifest(jsonfile.Node({"shots": "by_name"}, path), path, root), message


def _match_references(
    old: Mapping[str, VersionedReference], new: Mapping[str, VersionedReference]
) -> Iterator[ChangedReference]:
    """Yield the references that moved or may differ, sorted by path."""
    moves = _find_moves(old, new)
    for path in sorted({*old, *new}.difference(moves.values())):
        before, after = old.get(moves.get(path, path)), new.get(path)
        if path in moves or not (before and after and before.file.has_same_object(after.file)):
            yield ChangedReference(before, after)


def _find_moves(old_paths: Collection[str], new_paths: Collection[str]) -> dict[str, str]:
    """Map each path in a new directory to the one in a vanished directory that ends most alike."""

    def list_exclusive_paths(paths: Iterable[str], other_paths: Iterable[str]) -> list[str]:
        other_directories = set(map(posixpath.dirname, other_paths))
        return [path for path in paths if posixpath.dirname(path) not in other_directories]

    def build_suffix_index(paths: Collection[str], depth: int) -> dict[tuple[str, ...], str]:
        suffixes = [tuple(path.split("/")[-depth:]) for path in paths]
        counts = Counter(suffixes)
        return {suffix: path for suffix, path in zip(suffixes, paths) if counts[suffix] == 1}

    removed = set(list_exclusive_paths(old_paths, new_paths))
    added = set(list_exclusive_paths(new_paths, old_paths))
    moves = {}
    for depth in range(max((path.count("/") + 1 for path in removed), default=0), 0, -1):
        sources = build_suffix_index(removed, depth)
        for suffix, path in build_suffix_index(added, depth).items():
            if suffix in sources:
                moves[path] = sources[suffix]
                removed.remove(sources[suffix])
                added.remove(path)
    return moves
