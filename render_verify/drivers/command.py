"""Run a manifest's `command`, after building its target and the CMake artifacts that it names."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Sequence

from render_verify.drivers import cmake_project
from render_verify.drivers.base import Driver, LaunchDirectories, LogFunction
from render_verify.drivers.cmake import CMakeDriver, resolve_screenshot_directory
from render_verify.drivers.cmake_cache import is_configured, read_cache, read_codemodel
from render_verify.errors import RenderVerifyError
from render_verify.manifest.loading import EXECUTABLE, SCREENSHOT_DIR
from render_verify.manifest.project import Demo
from render_verify.system.files import get_modification_time, is_within, iter_ancestors
from render_verify.system.shell import find_program

# ELF, PE, 64-bit Mach-O, universal Mach-O and WebAssembly.
_BINARY_SIGNATURES = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_SHELL_TOKEN = re.compile(r"[^\s\"';&|()]+")  # as in the argument of `sh -c`


def _list_command_files(demo: Demo) -> list[str]:
    """List the files that the command names, and its program even if that is missing."""
    program, *arguments = demo.manifest.command
    tokens = (token for token in _SHELL_TOKEN.findall(" ".join(arguments)) if "/" in token)
    items = dict.fromkeys([program, *arguments, *tokens])
    paths = [os.path.abspath(os.path.join(demo.root, item)) for item in items]
    files = [path if os.path.isfile(path) else find_program(path) for path in paths]
    if not os.path.dirname(program):
        files.append(find_program(program))
    elif not program.startswith("{"):
        files[0] = files[0] or paths[0]
    return list(filter(None, files))


def may_be_artifact(path: str, root: str) -> bool:
    if path.endswith(".js"):  # an executable of Emscripten, or else a script
        return bool(_find_enclosing_build_directory(path, root))
    try:
        with open(path, "rb") as file:
            return file.read(4).startswith(_BINARY_SIGNATURES)
    except OSError:  # not built yet
        return True


def list_project_programs(demo: Demo, build_directory: str) -> list[str]:
    """List the command's executables and libraries that a build of this checkout may produce."""
    return [
        path
        for path in _list_command_files(demo)
        if (is_within(path, demo.root) or is_within(path, build_directory))
        and may_be_artifact(path, demo.root)
    ]


def _find_enclosing_build_directory(path: str, root: str) -> str:
    """Return the nearest out-of-source build directory above `path` and not above `root`, or ""."""
    directory = next(filter(is_configured, iter_ancestors(os.path.dirname(path))), "")
    source = directory and read_cache(directory).source
    if not source or is_within(source, directory) or is_within(os.path.dirname(root), directory):
        return ""
    return directory


def find_build_directory(demo: Demo, programs: list[str], default: str) -> str:
    """Return the build directory that may produce `programs`, for a manifest with no target."""
    for path in programs:
        if directory := _find_enclosing_build_directory(path, demo.root):
            return directory
    if source := read_cache(default).source:  # it may place its artifacts anywhere
        return default if programs and is_within(source, demo.root) else ""
    is_missing = any(is_within(path, default) and not os.path.exists(path) for path in programs)
    has_project = cmake_project.has_lists_file(cmake_project.get_source_directory(demo))
    return default if is_missing and has_project else ""


class CommandDriver(Driver):
    may_count_from_zero = True

    def __init__(self, demo: Demo, build_directory: str, builder: CMakeDriver | None) -> None:
        super().__init__(demo, build_directory)
        self.builder = builder
        if demo.manifest.mentions(EXECUTABLE) and not demo.target:
            raise RenderVerifyError(f"{demo.manifest.path}: {EXECUTABLE} needs a 'target'")

    def build(self, log: LogFunction) -> None:
        if self.builder:
            self.builder.build(log)

    def locate(self) -> LaunchDirectories:
        """Locate a wrapped executable's directories as if it had no wrapper."""
        manifest, root = self.demo.manifest, self.demo.root
        directories = None
        if self.builder:
            self._refuse_stale_programs(self.builder)
        if self.builder and manifest.mentions(EXECUTABLE):
            directories = self.builder.locate()
            self.executable, self.emulator = self.builder.executable, self.builder.emulator
        if manifest.mentions(SCREENSHOT_DIR) or not (directories or manifest.screenshot_subdir):
            return LaunchDirectories(root, None)
        return directories or LaunchDirectories(root, resolve_screenshot_directory(root, manifest))

    def _refuse_stale_programs(self, builder: CMakeDriver) -> None:
        """Require each program that comes from a build to be an artifact or a current copy."""
        model, target = read_codemodel(builder.build_directory), self.demo.target
        for path in filter(os.path.exists, _list_command_files(self.demo)):
            is_in_project = path in builder.programs
            producers = model.find_program_targets(path) if is_in_project else []
            artifacts = list(map(model.get_artifact, producers)) or [
                artifact
                for artifact in model.list_executables(target)
                if os.path.basename(artifact) == os.path.basename(path)
            ]
            if artifacts and all(_is_outdated_copy(path, artifact) for artifact in artifacts):
                problem = f"is older than {artifacts[0]}, which CMake builds"
            elif (
                is_in_project
                and builder.is_built
                and model.targets
                and not producers
                and model.get_type(target) != "UTILITY"  # a custom target may produce any file
                and _find_enclosing_build_directory(path, self.demo.root)
            ):
                problem = f"is not the artifact of any target in {builder.build_directory}"
            else:
                continue
            raise RenderVerifyError(
                f"{self.demo.manifest.path}: command: {path} {problem}; set 'target' to the "
                f"target that builds it, and replace the path with {EXECUTABLE}"
            )

    def get_command(self, timeout: float) -> tuple[Sequence[str], float]:
        program, *arguments = self.demo.manifest.command
        if os.path.dirname(program) and not program.startswith("{"):
            program = os.path.join(self.demo.root, program)
        return [program, *arguments], timeout


def _is_outdated_copy(path: str, artifact: str) -> bool:
    is_older = get_modification_time(path) < get_modification_time(artifact)
    return is_older and not filecmp.cmp(path, artifact)
