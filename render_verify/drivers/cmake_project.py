"""Find a demo's CMake project and its default build directory, and validate a build directory."""

from __future__ import annotations

import os
import re

from render_verify.drivers.cmake_cache import is_configured, read_cache, read_codemodel
from render_verify.drivers.cmake_presets import read_presets
from render_verify.drivers.memo import read_once
from render_verify.errors import RenderVerifyError
from render_verify.manifest.project import Demo
from render_verify.system.files import is_same_file, is_within, iter_ancestors, read_file
from render_verify.system.host import HOST_OS

_LISTS_FILE = "CMakeLists.txt"
_PROJECT_CALL = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]*project[ \t]*\(")


def has_lists_file(directory: str) -> bool:
    return os.path.isfile(os.path.join(directory, _LISTS_FILE))


def _has_project_call(directory: str) -> bool:
    return bool(_PROJECT_CALL.search(read_file(os.path.join(directory, _LISTS_FILE))))


def _find_subproject(root: str, manifest_path: str) -> str:
    """Return the nearest project above `manifest_path` that is not part of that of `root`."""
    directory = os.path.dirname(manifest_path)
    in_root = is_within(directory, root)
    if in_root and has_lists_file(root):
        return ""
    for ancestor in filter(has_lists_file, iter_ancestors(directory)):
        if in_root and not is_within(ancestor, root):
            break
        if read_once(_has_project_call, ancestor, _LISTS_FILE):
            return "" if ancestor == os.path.join(root, "creations") else ancestor
    return ""


def _find_demo_project(demo: Demo) -> str:
    return "" if demo.is_in_demos else _find_subproject(demo.root, demo.manifest.path)


def _get_root_project(root: str) -> str:
    return root if has_lists_file(root) else os.path.join(root, "creations")


def get_source_directory(demo: Demo) -> str:
    return _find_demo_project(demo) or _get_root_project(demo.root)


def _list_candidates(root: str, subproject: str) -> list[str]:
    """List a project's default build directories: that of its debug preset, and then `build`."""
    preset = read_presets(subproject or _get_root_project(root)).get(f"{HOST_OS}-debug")
    paths = preset.build_directory if preset else "", os.path.join(subproject or root, "build")
    return list(filter(None, paths))


def list_build_directories(root: str, manifest_path: str) -> list[str]:
    """List every directory that may be the default for `manifest_path`, whatever it contains."""
    subproject = _find_subproject(root, manifest_path)
    return list(dict.fromkeys([*_list_candidates(root, ""), *_list_candidates(root, subproject)]))


def get_default_build_directory(demo: Demo) -> str:
    """Return the first candidate that is configured, else the first candidate."""
    subproject, root_build = _find_demo_project(demo), os.path.join(demo.root, "build")
    if subproject and is_same_file(read_cache(root_build).source, subproject):
        return root_build
    candidates = _list_candidates(demo.root, subproject)
    return next(filter(is_configured, candidates), candidates[0])


def _is_checkout_source(demo: Demo, directory: str, source_directory: str) -> bool:
    """Return whether a build that reads the CMakeLists.txt of `directory` builds this checkout."""
    if is_same_file(directory, source_directory):
        return True
    in_root = is_within(directory, demo.root)
    has_manifest = is_within(demo.manifest.path, directory)
    if demo.target and has_lists_file(source_directory):
        return in_root and has_manifest
    return in_root or has_manifest  # the references may be a repository of their own


def validate_build_directory(demo: Demo, build_directory: str, may_have_moved: bool) -> None:
    """Refuse a copied or shared `build_directory`, which builds the tree that it was made for.

    If `may_have_moved` is true, the cache may name other directories if they do not exist.
    """
    cache, source_directory = read_cache(build_directory), get_source_directory(demo)
    is_checkout = _is_checkout_source(demo, cache.source, source_directory) or any(
        _is_checkout_source(demo, directory, source_directory)
        for directory in read_codemodel(build_directory).source_directories
    )
    is_original = is_same_file(cache.original_directory, build_directory)
    for path, is_expected, expected in (
        (cache.source, is_checkout, source_directory),
        (cache.original_directory, is_original, build_directory),
    ):
        if path and not is_expected and (os.path.exists(path) or not may_have_moved):
            raise RenderVerifyError(
                f"{cache.path} was made for {path}, not {expected}, so another tree would be "
                "checked; remove the build directory, or use another --build-dir"
            )
    if cache.is_multi_config and "debug" not in (cache.configurations or "debug").split(";"):
        raise RenderVerifyError(
            f"{cache.path}: a multi-config build directory runs Debug, but this one has only "
            f"{cache.configurations}; add Debug to CMAKE_CONFIGURATION_TYPES, or use a "
            "single-config --build-dir"
        )
