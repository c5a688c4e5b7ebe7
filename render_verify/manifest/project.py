"""Finding the project's root and its demos."""

from __future__ import annotations

import glob
import os
import re
from typing import NamedTuple

from render_verify import jsonfile
from render_verify.errors import RenderVerifyError
from render_verify.manifest import loading, values
from render_verify.manifest.model import Manifest
from render_verify.system.files import has_png_suffix, iter_ancestors
from render_verify.text import format_list, format_suggestion

DEFAULT_TARGET = "IRShapeDebug"
DEMOS = os.path.join("creations", "demos")
_MANIFEST_IN_DEMO = os.path.join("test", "references", "manifest.json")
_TARGET_PREFIX = "IR"


class Demo(NamedTuple):
    """`name` is for reports. `target` is "" if a `command` needs nothing built."""

    name: str
    root: str
    target: str
    manifest: Manifest

    @property
    def is_in_demos(self) -> bool:
        return self.manifest.path == _get_manifest_path(self.root, self.name)


def find_root() -> str:
    for directory in iter_ancestors(os.getcwd()):
        if os.path.isdir(os.path.join(directory, DEMOS)):
            return directory
    raise RenderVerifyError(
        f"no {DEMOS} directory at or above {os.getcwd()}; give --manifest, or run this there"
    )


def _get_manifest_path(root: str, name: str) -> str:
    return os.path.join(root, DEMOS, name, _MANIFEST_IN_DEMO)


def get_demo_name_from_path(path: str) -> str:
    """Return the demo whose manifest has the `/`-separated `path` from the root, or ""."""
    name = [*path.split("/"), "", ""][2]
    return name if _get_manifest_path("", name) == path.replace("/", os.sep) else ""


def list_demo_names(root: str) -> list[str]:
    """List the directories of `creations/demos` that have a manifest, or references only."""
    paths = {name: _get_manifest_path(root, name) for name in os.listdir(os.path.join(root, DEMOS))}
    return sorted(n for n, path in paths.items() if os.path.lexists(path) or _has_references(path))


def _has_references(manifest_path: str) -> bool:
    in_sets = os.path.join(glob.escape(os.path.dirname(manifest_path)), "*", "*")
    return any(map(has_png_suffix, glob.iglob(in_sets)))


def load_demo(root: str, name: str, target: str | None = None) -> Demo:
    path = _get_manifest_path(root, name)
    if not os.path.lexists(path):
        raise RenderVerifyError(
            f"{path}: no such file, though there are references beside it; add it, or move them"
        )
    manifest = loading.load_manifest(path, root)
    if manifest.command and not manifest.target:
        return Demo(name, root, "", manifest)
    if manifest.target and not target:
        _refuse_borrowed_target(root, name, manifest.target)
    return Demo(name, root, target or manifest.target or _get_default_target(name), manifest)


def _refuse_borrowed_target(root: str, name: str, target: str) -> None:
    """Refuse a copied manifest, which would check the original demo's program."""
    tokens = _read_cmake_tokens(root, name)
    if not tokens or target in tokens:
        return
    for other in list_demo_names(root):
        declared = _read_declared_target(_get_manifest_path(root, other))
        if declared == target and target in _read_cmake_tokens(root, other):
            raise RenderVerifyError(
                f"{_get_manifest_path(root, name)}: target: {target} is the program of {other}; "
                f"name the one that the CMakeLists.txt of {name} builds"
            )


def _read_cmake_tokens(root: str, name: str) -> list[str]:
    path = os.path.join(root, DEMOS, name, "CMakeLists.txt")
    if not os.path.isfile(path):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        return re.findall(r"[\w.+-]+", re.sub("#.*", "", file.read()))


def select_demo(root: str, directory: str | None, target: str | None) -> Demo:
    names = list_demo_names(root)
    if directory is None:
        target = target or DEFAULT_TARGET
        return load_demo(root, _find_demo_name(root, names, target), target)
    name = os.path.normpath(directory)
    if os.path.dirname(os.path.realpath(directory)) == os.path.realpath(os.path.join(root, DEMOS)):
        name = os.path.basename(os.path.realpath(directory))
    if name not in names:
        raise RenderVerifyError(
            f"unknown demo {directory!r}: no {_get_manifest_path(root, name)}; "
            + format_suggestion(name, names)
        )
    return load_demo(root, name, target)


def load_demo_from_path(path: str, target: str | None) -> Demo:
    """Load the manifest at `path`. The root is its git root, else the working directory."""
    path = os.path.abspath(path)
    if not os.path.isfile(path):
        error_message = "not a file" if os.path.exists(path) else "no such file"
        raise RenderVerifyError(
            f"{path}: {error_message}; give --manifest the manifest's JSON file"
        )
    return create_demo(loading.load_manifest(path, find_root_above(os.path.dirname(path))), target)


def find_git_root(directory: str) -> str:
    return next(
        (f for f in iter_ancestors(directory) if os.path.exists(os.path.join(f, ".git"))), ""
    )


def find_root_above(directory: str) -> str:
    return find_git_root(directory) or os.getcwd()


def create_demo(manifest: Manifest, target: str | None) -> Demo:
    path = manifest.path
    if not (manifest.command or manifest.target or target):
        raise loading.ManifestError(
            f"{path}: nothing to run; add a 'command' or a 'target'", manifest.root, [path]
        )
    demo_directory = path.removesuffix(os.sep + _MANIFEST_IN_DEMO)
    names = [os.path.basename(demo_directory)] if demo_directory != path else []
    names += (
        manifest.demo,
        ("" if loading.SCENE in manifest.target else manifest.target),
        os.path.basename(os.path.dirname(path)),
    )
    name = next((name for name in names if not values.validate_file_name(name)), "demo")
    return Demo(name, manifest.root, target or manifest.target, manifest)


def _get_default_target(name: str) -> str:
    return _TARGET_PREFIX + name.title().replace("_", "")


def _to_snake_case(target: str) -> str:
    boundary = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return re.sub(boundary, "_", target.removeprefix(_TARGET_PREFIX)).lower()


def _read_declared_target(path: str) -> str | None:
    """Return None for an unreadable manifest, whose errors are reported when its demo runs."""
    try:
        top = jsonfile.load(path).read_entries()
        return top["target"].read_string() if "target" in top else ""
    except (RenderVerifyError, OSError):
        return None


def _find_demo_name(root: str, names: list[str], target: str) -> str:
    declared = {name: _read_declared_target(_get_manifest_path(root, name)) for name in names}
    declaring = [name for name in names if declared[name] == target]
    if _to_snake_case(target) in (declaring or names):
        return _to_snake_case(target)
    if len(declaring) == 1:
        return declaring[0]
    if declaring:
        raise RenderVerifyError(
            f"{format_list(declaring)} all declare {target}; choose one with --demo"
        )
    targets = sorted(
        {t or _get_default_target(name) for name, t in declared.items() if t is not None}
    )
    unreadable_paths = [_get_manifest_path(root, name) for name in names if declared[name] is None]
    raise loading.ManifestError(
        f"unknown target {target!r}; known targets: {', '.join(targets) or 'none'}"
        + (
            f"\nThese manifests could not be read: {format_list(unreadable_paths)}"
            if unreadable_paths
            else ""
        ),
        root,
        unreadable_paths,
    )
