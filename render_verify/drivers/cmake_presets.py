"""Read configure presets without running CMake, which remains the one to validate them."""

from __future__ import annotations

import json
import os
import platform
import re
from functools import cache
from typing import Any, NamedTuple

from render_verify.drivers.memo import read_once
from render_verify.system.files import get_modification_time, read_file

_PRESET_FILES = ("CMakePresets.json", "CMakeUserPresets.json")
_MACRO = re.compile(r"\$(p?env|)\{([^}]*)\}")
_MERGED_FIELDS = ("cacheVariables", "environment")
_SCALAR_SETTINGS = ("generator", "architecture", "toolset", "toolchainFile", "installDir")


class Preset(NamedTuple):
    """A configure preset, with what it inherits.

    `build_directory` is "" if the preset has no `binaryDir`.
    `settings` has what affects a configure, with macros unexpanded, under keys such as "generator"
    and "cacheVariables.CMAKE_C_FLAGS". `edit_time` is the last change of any preset file.
    """

    build_directory: str
    environment: dict[str, str]
    settings: dict[str, Any]
    edit_time: int


def has_presets(source_directory: str) -> bool:
    return any(os.path.isfile(os.path.join(source_directory, name)) for name in _PRESET_FILES)


def read_presets(source_directory: str) -> dict[str, Preset]:
    """Return the presets that are not hidden, by name. Invalid preset files give none."""
    return read_once(_load_presets, source_directory, *_PRESET_FILES)


def _load_presets(source_directory: str) -> dict[str, Preset]:
    definitions: dict[str, Any] = {}
    paths: set[str] = set()

    def load_file(path: str) -> None:
        if os.path.isfile(path) and path not in paths:
            paths.add(path)
            content, directory = json.loads(read_file(path)), os.path.dirname(path)
            for fields in content.get("configurePresets", ()):
                definitions[fields["name"]] = {**fields, "fileDir": directory}
            for name in content.get("include", ()):
                expanded = _expand_macros(name, {"fileDir": directory}, source_directory)
                load_file(os.path.normpath(os.path.join(directory, expanded)))

    @cache
    def resolve_inheritance(name: str) -> dict[str, Any]:
        parents = definitions[name].get("inherits", [])
        parents = [parents] if isinstance(parents, str) else parents
        # An earlier parent overrides a later one, and the preset overrides them all.
        layers = [*map(resolve_inheritance, reversed(parents)), definitions[name]]
        fields = {key: value for layer in layers for key, value in layer.items()}
        for field in _MERGED_FIELDS:
            fields[field] = {k: v for layer in layers for k, v in layer.get(field, {}).items()}
        return fields

    try:
        for name in _PRESET_FILES:
            load_file(os.path.join(source_directory, name))
        edit_time = max(map(get_modification_time, paths), default=0)
        return {
            name: _create_preset(resolve_inheritance(name), source_directory, edit_time)
            for name, fields in definitions.items()
            if not fields.get("hidden")
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _create_preset(fields: dict[str, Any], source_directory: str, edit_time: int) -> Preset:
    def expand_macros(text: str) -> str:
        return _expand_macros(text, fields, source_directory)

    settings = {key: fields.get(key) for key in _SCALAR_SETTINGS}
    for field in _MERGED_FIELDS:
        settings.update((f"{field}.{name}", value) for name, value in fields[field].items())
    binary_directory = expand_macros(fields.get("binaryDir", ""))
    return Preset(
        binary_directory and os.path.abspath(os.path.join(source_directory, binary_directory)),
        {k: expand_macros(v) for k, v in fields["environment"].items() if v is not None},
        {key: value for key, value in settings.items() if value is not None},
        edit_time,
    )


def _expand_macros(text: str, fields: dict[str, Any], source_directory: str) -> str:
    """Expand the macros in `text` for the preset that has these `fields`."""
    macros = {
        "sourceDir": source_directory.replace(os.sep, "/"),
        "sourceParentDir": os.path.dirname(source_directory).replace(os.sep, "/"),
        "sourceDirName": os.path.basename(source_directory),
        "fileDir": fields["fileDir"].replace(os.sep, "/"),
        "presetName": fields.get("name", ""),
        "generator": fields.get("generator", ""),
        "dollar": "$",
        "pathListSep": os.pathsep,
    }

    def get_value(match: re.Match[str]) -> str:
        namespace, name = match.groups()
        if not namespace:
            return platform.system() if name == "hostSystemName" else macros.get(name, match[0])
        value = fields.get("environment", {}).get(name) if namespace == "env" else None
        return os.environ.get(name, "") if value is None else _MACRO.sub(get_value, value)

    return _MACRO.sub(get_value, text)
