"""Expanding the `scenes` list of a manifest."""

from __future__ import annotations

import glob
import os
import posixpath

from render_verify.jsonfile import Node
from render_verify.manifest import values


def read_scenes(node: Node, root: str) -> dict[str, str]:
    """Return the value of `{scene}` for each scene's name. Globs are relative to `root`."""
    scenes: dict[str, tuple[str, str]] = {}
    for item in node.read_items():
        entry = values.read_argument(item)
        for name, argument in _expand_glob(item, root) if values.is_glob(entry) else [(entry,) * 2]:
            if error_message := values.validate_nested_name(name):
                raise item.make_error(f"{argument!r} cannot name a scene: {error_message}")
            if (key := values.get_name_key(name)) in scenes:
                raise item.make_error(
                    f"{scenes[key][1]!r} and {argument!r} are both the scene {name!r}; rename one"
                )
            scenes[key] = name, argument
    if not scenes:
        raise node.make_type_error("at least one scene")
    return dict(scenes.values())


def _expand_glob(node: Node, root: str) -> list[tuple[str, str]]:
    """Return the name and the path of each match. The name is below the fixed directories."""
    pattern = values.read_relative_path(node, "a glob that is relative to the root")
    fixed_prefix, separator, _ = values.get_literal_prefix(pattern).rpartition("/")
    directory = os.path.join(root, fixed_prefix, "")
    paths = glob.glob(
        glob.escape(directory) + pattern[len(fixed_prefix + separator) :], recursive=True
    )
    matches = []
    for path in sorted(set(paths) - {directory}):
        relative_path = path[len(directory) :].replace(os.sep, "/")
        name = relative_path if os.path.isdir(path) else posixpath.splitext(relative_path)[0]
        argument = fixed_prefix + separator + relative_path
        matches.append((name, f"./{argument}" if argument.startswith("-") else argument))
    if not matches:
        raise node.make_error(f"{pattern!r} matches no file in {root}")
    return matches
