"""Reading a manifest, and refusing every one that could check less than it seems to."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from render_verify import jsonfile
from render_verify.errors import RenderVerifyError
from render_verify.jsonfile import Node
from render_verify.manifest import values
from render_verify.manifest.discovery import make_titles_unique
from render_verify.manifest.model import Manifest
from render_verify.manifest.passes import (
    PASS_KEYS,
    read_scene_passes,
    read_shot_passes,
    read_warmup,
)
from render_verify.manifest.scenes import read_scenes
from render_verify.manifest.values import Fields, read_entries, read_items
from render_verify.text import find_closest_match, matches_any_glob

DEFAULT_WARMUP = 10
SCREENSHOT_DIR, WARMUP, EXECUTABLE = "{screenshot_dir}", "{warmup}", "{executable}"
SCENE, ROOT = "{scene}", "{root}"

_MIN_TYPO_SIMILARITY = 0.8
_MAX_PARALLEL = 1024
_TOP_KEYS = (
    *("target", "demo", "notes", "screenshot_subdir", "command", "extra_runs", "backends"),
    *("scenes", "variants", "timeout", "max_parallel", "fail_on_log", "ignore", *PASS_KEYS),
)
_BACKEND_KEYS = ("skip", "expected_failures", "thresholds", "overrides", "directory")


class ManifestError(RenderVerifyError):
    """The manifests at `paths` could not be loaded. `root` is their project's."""

    def __init__(self, message: str, root: str, paths: Sequence[str]) -> None:
        super().__init__(message)
        self.root, self.paths = root, paths


def load_manifest(path: str, root: str) -> Manifest:
    """Load the file `path`. Scenes and metric scripts are relative to `root`."""
    try:
        return parse_manifest(jsonfile.load(path), path, root)
    except RenderVerifyError as error:
        raise ManifestError(str(error), root, [path]) from None


def parse_manifest(document: Node, path: str, root: str) -> Manifest:
    """Return the manifest without its `backends` blocks, each of which is validated too."""
    manifest = _read_manifest(document, path, root, [])
    for block in read_backend_blocks(document).values():
        _read_manifest(document, path, root, [block])
    return manifest


def apply_backend(manifest: Manifest, backend: str) -> Manifest:
    """Return `manifest` with the blocks that match `backend` applied."""
    blocks = read_backend_blocks(manifest.document)
    matching = [block for glob, block in blocks.items() if matches_any_glob([backend], [glob])]
    if not matching:
        return manifest
    return _read_manifest(manifest.document, manifest.path, manifest.root, matching)


def read_backend_blocks(document: Node) -> dict[str, Fields]:
    blocks = read_entries(document.read_entries(), "backends")
    return {glob: node.read_fields(_BACKEND_KEYS) for glob, node in blocks.items()}


def _read_manifest(document: Node, path: str, root: str, backends: list[Fields]) -> Manifest:
    for key in filter(values.THRESHOLD_KEYS.__contains__, document.read_entries()):
        raise document.make_error(f"unknown key {key!r}; put it under 'thresholds'")
    top = document.read_fields(_TOP_KEYS)
    if "scenes" in top:
        for key in {"shots", "extra_runs", "crops"}.intersection(top):
            raise top[key].make_error("this key cannot be used with 'scenes'")
        passes, rules = read_scene_passes(top, backends, root, read_scenes(top["scenes"], root))
    elif "variants" in top:
        raise top["variants"].make_error("this key needs 'scenes'; with 'shots', use 'extra_runs'")
    elif "shots" in top:
        passes, rules = read_shot_passes(top, backends, root)
    else:
        raise document.make_error("the key 'shots' is missing; give it, or 'scenes'")
    if "notes" in top:
        top["notes"].read_string()
    command = tuple(map(values.read_argument, read_items(top, "command")))
    target = values.read_file_name(top["target"]) if "target" in top else ""
    templates = {text or "" for p in passes for text in (*p.demo_args, *p.env.values())}
    templates.update(command, [target])
    placeholders = (SCREENSHOT_DIR, WARMUP, EXECUTABLE, *(SCENE, ROOT) * ("scenes" in top))
    used = frozenset(name for name in placeholders if any(name in text for text in templates))
    if "command" in top:
        _validate_command(top["command"], command, [p for p in placeholders if p not in used])
    if "scenes" in top and SCENE not in used:
        raise top["scenes"].make_error(f"put {SCENE} in 'command', 'demo_args', 'env' or 'target'")
    warmup = read_warmup(top)
    return Manifest(
        path,
        root,
        document,
        top["demo"].read_string() if "demo" in top else "",
        target,
        command,
        _read_screenshot_subdir(top),
        DEFAULT_WARMUP if warmup is None else warmup,
        top["timeout"].read_number(0, values.MAX_TIMEOUT_SECONDS) if "timeout" in top else None,
        top["max_parallel"].read_integer(1, _MAX_PARALLEL) if "max_parallel" in top else None,
        tuple(map(_read_regular_expression, read_items(top, "fail_on_log"))),
        _read_set_directories(document, os.path.dirname(path)),
        used,
        rules,
        make_titles_unique(passes),
    )


def _validate_command(node: Node, command: Sequence[str], unused: list[str]) -> None:
    """Refuse braces that nearly spell an `unused` placeholder. Others are the program's."""
    if not (command and command[0]):
        raise node.make_type_error("a program and its arguments")
    for text in re.findall(r"(?<!\$)\{[\w-]+\}", " ".join(command)):
        if closest_match := find_closest_match(text.lower(), unused, _MIN_TYPO_SIMILARITY):
            raise node.make_error(f"unknown placeholder {text}; did you mean {closest_match}?")


def _read_screenshot_subdir(top: Fields) -> str:
    if not (node := top.get("screenshot_subdir")):
        return ""
    expected = "a directory strictly inside the program's working directory"
    path = values.read_relative_path(node, expected)
    if path.split("/")[0] == ".." or (path == "." and "command" not in top):
        raise node.make_type_error(expected)
    return path


def _read_regular_expression(node: Node) -> str:
    try:
        matches_empty_line = re.search(node.read_string(), "")
    except (re.error, RecursionError, OverflowError) as error:
        raise node.make_error(f"not a valid regular expression: {error}") from None
    if matches_empty_line:
        raise node.make_type_error("a regular expression that does not match an empty line")
    return node.read_string()


def _read_set_directories(document: Node, manifest_directory: str) -> dict[str, str]:
    directories: dict[str, str] = {}
    backends_by_key: dict[str, str] = {}
    for backend, block in read_backend_blocks(document).items():
        if not (node := block.get("directory")):
            continue
        if values.is_glob(backend) or values.validate_file_name(backend):
            raise node.make_error("this key needs a block that names one backend, not a glob")
        path = values.read_relative_path(node, "a directory that is relative to the manifest")
        directories[backend] = os.path.normpath(os.path.join(manifest_directory, path))
        key = values.get_name_key(os.path.realpath(directories[backend]))
        if (other := backends_by_key.setdefault(key, backend)) != backend:
            raise node.make_error(f"{other} has this directory too; no two backends may share one")
    return directories
