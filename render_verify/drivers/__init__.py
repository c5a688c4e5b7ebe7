"""Build a demo's program and launch it. No other package knows how a project does either."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from render_verify.drivers import cmake_project, irreden
from render_verify.drivers.base import (
    BUILD_DIRECTORY_VARIABLE,
    STATE_SUBDIRECTORY,
    Driver,
    LogFunction,
)
from render_verify.drivers.cmake import CMakeDriver
from render_verify.drivers.command import CommandDriver, find_build_directory, list_project_programs
from render_verify.errors import RenderVerifyError
from render_verify.manifest.project import Demo
from render_verify.system.process import ProcessResult

CRASH_LOG_PATTERNS = (irreden.RUNNER_LOG_PATTERN,)  # select the lines for `detect_crashes`


def _get_explicit_build_directory(build_directory: str | None) -> str:
    path = build_directory or os.environ.get(BUILD_DIRECTORY_VARIABLE)
    return os.path.abspath(path) if path else ""


def create_driver(demo: Demo, build_directory: str | None) -> Driver:
    """Create the driver of `demo`, without running a process or writing a file."""
    explicit = _get_explicit_build_directory(build_directory)
    cmake_directory = explicit or cmake_project.get_default_build_directory(demo)
    builder_class = irreden.FleetDriver if irreden.has_fleet_tools(demo) else CMakeDriver
    if demo.target and not demo.manifest.command:
        return builder_class(demo, cmake_directory)
    programs = list_project_programs(demo, cmake_directory)
    if demo.target:
        return CommandDriver(demo, cmake_directory, builder_class(demo, cmake_directory, programs))
    owner = find_build_directory(demo, programs, cmake_directory)
    builder = CMakeDriver(demo, owner, programs) if owner else None
    return CommandDriver(demo, explicit or os.path.join(demo.root, "build"), builder)


def list_state_directories(root: str, manifest_path: str, build_directory: str | None) -> list[str]:
    """List the state directories that may hold the last run of a manifest that failed to load."""
    explicit = _get_explicit_build_directory(build_directory)
    paths = [explicit] if explicit else cmake_project.list_build_directories(root, manifest_path)
    return [os.path.abspath(os.path.join(path, STATE_SUBDIRECTORY)) for path in paths]


def detect_crashes(
    result: ProcessResult,
    lines: Sequence[str],
    timeout: float,
    executable: str,
    waits_for_gpu_lock: bool,
) -> list[str]:
    """Describe how a launch failed to exit cleanly, from `result` and its log `lines`."""
    crashes = irreden.detect_runner_crashes(lines, executable)
    if result.code is None:
        crashes.append(f"the demo timed out after {timeout:g} s (--timeout), and was ended")
        crashes += [irreden.GPU_LOCK_HINT] * waits_for_gpu_lock
    elif result.code:
        crashes.append(f"the demo {result.describe()}")
    return list(dict.fromkeys(crashes))


def build_together(drivers: Iterable[Driver], log: LogFunction) -> None:
    """Arrange that the `drivers` of each build directory are built in one call.

    The drivers of one manifest form a batch, which the first `Driver.build` builds, or fails for.
    Several batches are built here at once. If that fails, each is left to its own `Driver.build`,
    so that one manifest's error hides no other's result.
    """
    groups: dict[tuple[str, str], dict[str, list[CMakeDriver]]] = {}
    for driver in drivers:
        builder = driver.builder if isinstance(driver, CommandDriver) else driver
        if isinstance(builder, CMakeDriver):
            batches = groups.setdefault((builder.build_directory, builder.source_directory), {})
            builder.batch = batches.setdefault(builder.demo.manifest.path, [])
            builder.batch.append(builder)
    for batches in groups.values():
        if len(batches) > 1:
            builders = [builder for batch in batches.values() for builder in batch]
            with suppress(RenderVerifyError):
                builders[0].build_batch(builders, log)
