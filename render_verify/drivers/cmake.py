"""Build a CMake target, and find its executable."""

from __future__ import annotations

import os
from collections.abc import Sequence

from render_verify.drivers import cmake_project, memo
from render_verify.drivers.base import Driver, LaunchDirectories, LogFunction
from render_verify.drivers.cmake_build import Build
from render_verify.drivers.cmake_cache import CACHE_FILE, read_cache, read_codemodel
from render_verify.drivers.cmake_emulator import read_emulator
from render_verify.errors import RenderVerifyError, SubprocessError
from render_verify.manifest.loading import EXECUTABLE, WARMUP
from render_verify.manifest.model import Manifest
from render_verify.manifest.project import DEMOS, Demo
from render_verify.system.files import get_modification_time, is_within
from render_verify.system.lock import lock_directory
from render_verify.system.shell import find_program
from render_verify.text import find_closest_match, format_list

_MIN_TYPO_SIMILARITY = 0.8
DEFAULT_SCREENSHOT_SUBDIR = "save_files/screenshots"


class CMakeDriver(Driver):
    """Builds `demo.target`, if it is set, and the targets that produce the paths in `programs`."""

    build_class = Build

    def __init__(self, demo: Demo, build_directory: str, programs: Sequence[str] = ()) -> None:
        super().__init__(demo, build_directory)
        self.programs = programs
        self.source_directory = cmake_project.get_source_directory(demo)
        self.batch = [self]  # the drivers that `build` builds in one call
        self.is_built = False

    def get_backend(self) -> str:
        return read_cache(self.build_directory).backend

    def get_target_os(self) -> str:
        return read_cache(self.build_directory).os_name

    def get_update_blocker(self, backend: str) -> str:
        cache = read_cache(self.build_directory)
        if cache.is_multi_config and cache.other_configurations & set(backend.lower().split("-")):
            return (
                f"--backend {backend} names another configuration, but {cache.path} is "
                "multi-config, so Debug would run; use a single-config --build-dir"
            )
        return super().get_update_blocker(backend)

    def build(self, log: LogFunction) -> None:
        if not self.is_built:
            self.build_batch(self.batch, log)

    def build_batch(self, drivers: Sequence[CMakeDriver], log: LogFunction) -> None:
        """Build all `drivers`, which have the same source and build directories as this one."""
        targets = [driver.demo.target for driver in drivers if driver.demo.target]
        programs = list(dict.fromkeys(path for driver in drivers for path in driver.programs))
        with lock_directory(self.state_directory, wait=True):
            memo.clear_results()  # another run may have configured meanwhile
            cmake_project.validate_build_directory(
                self.demo, self.build_directory, may_have_moved=False
            )
            try:
                self.build_class(self, log).run(targets, programs)
            except SubprocessError as error:
                hint = next(filter(None, map(self._describe_unknown_target, targets)), "")
                raise SubprocessError(f"{error}\n{hint}".strip(), error.log_tail) from None
        for driver in drivers:
            driver.is_built = True

    def _describe_unknown_target(self, target: str) -> str:
        if (targets := read_codemodel(self.build_directory).targets) and target not in targets:
            match = find_closest_match(target, targets, _MIN_TYPO_SIMILARITY)
            hint = f"did you mean {match}?" if match else "is its directory in a CMakeLists.txt?"
            return f"CMake has no target {target}; {hint}"
        return ""

    def locate(self) -> LaunchDirectories:
        cmake_project.validate_build_directory(self.demo, self.build_directory, may_have_moved=True)
        self.executable = self._find_executable()
        emulator = read_codemodel(self.build_directory).get_emulator(self.program)
        emulator = emulator or read_emulator(self.build_directory)
        # A build directory that was copied to the target system needs no emulator there.
        if emulator and (self.is_built or find_program(emulator[0])):
            self.emulator = emulator
        directory = os.path.dirname(self.executable)
        screenshots = resolve_screenshot_directory(directory, self.demo.manifest)
        return LaunchDirectories(directory, screenshots, screenshots != directory)

    def get_command(self, timeout: float) -> tuple[Sequence[str], float]:
        return (EXECUTABLE, "--auto-screenshot", WARMUP), timeout

    def _find_executable(self) -> str:
        target, model = self.program, read_codemodel(self.build_directory)
        if message := self._describe_unknown_target(target):
            raise RenderVerifyError(message)
        target_type, artifacts = model.get_type(target), model.list_executables(target)
        if target_type.endswith("LIBRARY"):
            raise RenderVerifyError(f"{target} is a library; name a target that is a program")
        artifact = artifacts[0] if target_type == "EXECUTABLE" else ""
        matches = [*filter(os.path.isfile, artifacts)] if artifact else self._search_by_name()
        if len(matches) > 1:
            raise RenderVerifyError(
                f"more than one executable for {target}: {format_list(matches)}; "
                "remove the stale one"
            )
        if not matches:
            location = f"at {artifact}" if artifact else f"in {self.build_directory}"
            raise RenderVerifyError(
                f"no executable {target} {location}; build it, or check --build-dir"
            )
        for path in artifacts:
            if get_modification_time(path) > get_modification_time(matches[0]):
                raise RenderVerifyError(
                    f"{matches[0]} is older than {path}, which the custom target {target} builds; "
                    "name the executable's own target"
                )
        return matches[0]

    def _search_by_name(self) -> list[str]:
        """List the shallowest files that are named like the target, the demo's own first."""
        index = memo.read_once(_build_file_index, self.build_directory, os.curdir)
        paths = [*index.get(self.program, ()), *index.get(f"{self.program}.exe", ())]
        prefix = os.path.join(self.build_directory, DEMOS, self.demo.name, "")
        paths = [path for path in paths if path.startswith(prefix)] or paths
        depth = min((path.count(os.sep) for path in paths), default=0)
        return sorted(path for path in paths if path.count(os.sep) == depth)


def _build_file_index(build_directory: str) -> dict[str, list[str]]:
    """Map file names to paths, except in other configurations and in nested build directories."""
    index: dict[str, list[str]] = {}
    excluded = {"cmakefiles", *read_cache(build_directory).other_configurations}
    for directory, subdirectories, names in os.walk(build_directory):
        if CACHE_FILE in names and directory != build_directory:
            subdirectories.clear()
            continue
        subdirectories[:] = [name for name in subdirectories if name.lower() not in excluded]
        for name in names:
            index.setdefault(name, []).append(os.path.join(directory, name))
    return index


def resolve_screenshot_directory(working_directory: str, manifest: Manifest) -> str:
    subdirectory = manifest.screenshot_subdir or DEFAULT_SCREENSHOT_SUBDIR
    directory = os.path.normpath(os.path.join(working_directory, subdirectory))
    if not is_within(directory, working_directory):
        raise RenderVerifyError(
            f"{manifest.path}: screenshot_subdir: a link takes {directory} out of "
            f"{working_directory}; remove the link"
        )
    return directory
