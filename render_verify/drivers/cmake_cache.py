"""Read a CMake build directory's cache and File API reply."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from render_verify.drivers.memo import read_once
from render_verify.errors import RenderVerifyError
from render_verify.system.files import write_file_atomically
from render_verify.system.host import HOST_OS, OS_NAMES

CACHE_FILE = "CMakeCache.txt"

_API = os.path.join(".cmake", "api", "v1")
_REPLY = os.path.join(_API, "reply")
_QUERY = os.path.join(_API, "query", "client-render-verify", "codemodel-v2")
_STANDARD_CONFIGURATIONS = ("debug", "release", "relwithdebinfo", "minsizerel")
_MULTI_CONFIG_GENERATOR = re.compile("Visual Studio|Xcode|.*Multi-Config")
_CACHE_ENTRY = re.compile(r"^((?:CMAKE|IRREDEN)_\w+)(?::\w+)?=(.*)", re.MULTILINE)
_SET_COMMAND = re.compile(r'^set\((CMAKE_\w+) "(.*)"\)', re.MULTILINE)


def is_configured(directory: str) -> bool:
    return os.path.exists(os.path.join(directory, CACHE_FILE))


def read_cache(build_directory: str) -> BuildCache:
    return read_once(BuildCache, build_directory, CACHE_FILE)


def read_codemodel(build_directory: str) -> Codemodel:
    return read_once(Codemodel, build_directory, CACHE_FILE, _REPLY)


def read_pairs(path: str, pattern: re.Pattern[str]) -> dict[str, str]:
    """Map the first group of each match of `pattern` in `path` to the second, if `path` exists."""
    if not os.path.exists(path):
        return {}
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        return {key: value.strip() for key, value in pattern.findall(file.read())}


class BuildCache:
    """A build directory's settings. An unconfigured one reads as a Debug build for this host."""

    def __init__(self, build_directory: str) -> None:
        self.path = os.path.join(build_directory, CACHE_FILE)
        self.entries = entries = read_pairs(self.path, _CACHE_ENTRY)
        self.source = entries.get("CMAKE_HOME_DIRECTORY", "")
        self.original_directory = entries.get("CMAKE_CACHEFILE_DIR", "")
        self.generator = entries.get("CMAKE_GENERATOR", "")
        self.configurations = entries.get("CMAKE_CONFIGURATION_TYPES", "").lower()
        # A toolchain file's variables are not cached; CMake saves those of the system here.
        parts = (entries.get(f"CMAKE_CACHE_{p}_VERSION", "") for p in ("MAJOR", "MINOR", "PATCH"))
        versioned = os.path.join(glob.escape(build_directory), "CMakeFiles", ".".join(parts) + "*")
        paths = glob.glob(os.path.join(versioned, "CMakeSystem.cmake"))
        system = read_pairs(min(paths), _SET_COMMAND) if paths else {}
        self.is_cross_compiling = system.get("CMAKE_CROSSCOMPILING") == "TRUE"
        name = (system if self.is_cross_compiling else entries).get("CMAKE_SYSTEM_NAME", "").lower()
        self.os_name = OS_NAMES.get(name, name or HOST_OS)

    @property
    def is_multi_config(self) -> bool:
        """Projects set CMAKE_CONFIGURATION_TYPES under any generator, so the generator decides."""
        if self.generator:
            return bool(_MULTI_CONFIG_GENERATOR.match(self.generator))
        return bool(self.configurations)

    @property
    def configuration(self) -> str:
        """A multi-config generator ignores CMAKE_BUILD_TYPE, and always builds Debug here."""
        build_type = "" if self.is_multi_config else self.entries.get("CMAKE_BUILD_TYPE")
        return (build_type or "debug").lower()

    @property
    def other_configurations(self) -> set[str]:
        return {*_STANDARD_CONFIGURATIONS, *self.configurations.split(";")} - {self.configuration}

    @property
    def backend(self) -> str:
        graphics = self.entries.get("IRREDEN_GRAPHICS_BACKEND", "").lower()
        default = "metal" if self.os_name == "macos" else "opengl"
        parts = self.os_name, self.configuration, "" if graphics == default else graphics
        return "-".join(filter(None, parts))


def write_codemodel_query(build_directory: str) -> bool:
    """Make CMake write the codemodel whenever it generates. Return whether it already did."""
    if not (was_requested := os.path.exists(query := os.path.join(build_directory, _QUERY))):
        write_file_atomically(query, b"")
    return was_requested


def get_program_key(path: str) -> str:
    """Normalize `path`, so that all spellings of one executable are equal."""
    return os.path.normcase(os.path.realpath(path)).removesuffix(".exe")


class Codemodel:
    """The targets of the configuration that runs. There are none if CMake wrote no reply."""

    def __init__(self, build_directory: str) -> None:
        self._build_directory = build_directory
        self._replies: dict[str, Any] = {}
        self.targets: dict[str, str] = {}  # the reply file of each name
        self._files_by_id: dict[str, str] = {}
        self.source_directories: list[str] = []  # the top-level one first
        # CMake keeps the reply to a query that was removed, and never updates it.
        is_requested = os.path.isdir(os.path.join(build_directory, _API, "query"))
        pattern = os.path.join(glob.escape(build_directory), _REPLY, "index-*.json")
        indexes = glob.glob(pattern) if is_requested else []
        objects = self._read_reply(max(indexes))["objects"] if indexes else []
        for entry in (o for o in objects if (o["kind"], o["version"]["major"]) == ("codemodel", 2)):
            model = self._read_reply(entry["jsonFile"])
            selected = read_cache(build_directory).configuration
            for configuration in model["configurations"]:
                if len(model["configurations"]) == 1 or configuration["name"].lower() == selected:
                    self.targets = {t["name"]: t["jsonFile"] for t in configuration["targets"]}
                    self._files_by_id = {t["id"]: t["jsonFile"] for t in configuration["targets"]}
                    self.source_directories = [
                        os.path.normpath(os.path.join(model["paths"]["source"], item["source"]))
                        for item in configuration["directories"]
                    ]

    def get_type(self, target: str) -> str:
        """Return the type of `target`, such as "EXECUTABLE", or "" if there is no such target."""
        return str(self._read_target(target).get("type", ""))

    def get_artifact(self, target: str) -> str:
        """Return the path of the main file that `target` produces, or "" if it has none."""
        for artifact in self._read_target(target).get("artifacts", ()):
            return os.path.abspath(os.path.join(self._build_directory, artifact["path"]))
        return ""

    def list_executables(self, target: str) -> list[str]:
        """List the artifact of an executable `target`, or the executables that another needs."""
        if self.get_type(target) == "EXECUTABLE":
            return [self.get_artifact(target)]
        replies = self._read_with_dependencies(target)
        return [self.get_artifact(r["name"]) for r in replies if r["type"] == "EXECUTABLE"]

    def list_external_artifacts(self, targets: Iterable[str]) -> set[str]:
        """List the artifacts of `targets` and their dependencies outside the build directory."""
        replies = (reply for target in targets for reply in self._read_with_dependencies(target))
        paths = {reply["artifacts"][0]["path"] for reply in replies if reply.get("artifacts")}
        return set(filter(os.path.isabs, paths))  # CMake makes the others relative

    def list_generated_files(self) -> set[str]:
        """List the real paths of all artifacts and of the outputs of custom commands."""
        paths: set[str] = set()
        for reply in map(self._read_reply, self.targets.values()):
            for artifact in reply.get("artifacts", ()):
                paths.add(os.path.join(self._build_directory, artifact["path"]))
            for source in reply.get("sources", ()):
                if source.get("isGenerated"):
                    path = source["path"].removesuffix(".rule")
                    paths.add(os.path.join(self.source_directories[0], path))
        return set(map(os.path.realpath, paths))

    def find_program_targets(self, path: str) -> list[str]:
        """Return the target whose artifact is `path`, else those whose artifact has its name."""
        key = get_program_key(path)
        return self._program_index.get(key) or self._program_index.get(os.path.basename(key), [])

    def get_emulator(self, target: str) -> tuple[str, ...]:
        """Return the emulator's argv for `target`, which CMake reports from version 3.29."""
        for launcher in self._read_target(target).get("launchers", ()):
            if launcher["type"] == "emulator":
                # CMake makes a path in the source directory relative to it.
                path = os.path.join(self.source_directories[0], launcher["command"])
                program = path if os.path.isfile(path) else launcher["command"]
                return program, *launcher.get("arguments", ())
        return ()

    @cached_property
    def _program_index(self) -> dict[str, list[str]]:
        """The targets, by their artifact's path and by its file name."""
        index: dict[str, list[str]] = {}
        for target in self.targets:
            if artifact := self.get_artifact(target):
                key = get_program_key(artifact)
                index[key] = [target]
                index.setdefault(os.path.basename(key), []).append(target)
        return index

    def _read_with_dependencies(self, target: str) -> list[Any]:
        if target not in self.targets:
            return []
        reply = self._read_target(target)
        names = (self._files_by_id.get(entry["id"]) for entry in reply.get("dependencies", ()))
        return [reply, *map(self._read_reply, filter(None, names))]

    def _read_target(self, target: str) -> Any:
        return self._read_reply(self.targets[target]) if target in self.targets else {}

    def _read_reply(self, name: str) -> Any:
        if name not in self._replies:
            with open(os.path.join(self._build_directory, _REPLY, name), "rb") as file:
                try:
                    self._replies[name] = json.load(file)
                except ValueError as error:
                    raise RenderVerifyError(f"{file.name}: {error}; remove its directory") from None
        return self._replies[name]
