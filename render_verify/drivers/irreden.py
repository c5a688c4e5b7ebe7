"""Irreden Engine's fleet tools. Each one that is on PATH replaces the corresponding step."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence

from render_verify.drivers.base import LaunchDirectories
from render_verify.drivers.cmake import CMakeDriver
from render_verify.drivers.cmake_build import Build, describe_build, split_arguments
from render_verify.manifest.project import Demo
from render_verify.system.files import is_same_file
from render_verify.system.shell import find_program

RUNNER_LOG_PATTERN = b"ir-run:"

_BUILDER, _RUNNER = "fleet-build", "fleet-run"
_RUNNER_GRACE_SECONDS = 3
# An older runner has no RESULT, and exits 0 after it has killed the demo.
_FAILURE = re.compile(r"ir-run: (?:RESULT=(?!CLEAN\b)|\S+ ran for \d+s without crashing).*")
_TIMEOUT = re.compile("ALIVE-TIMEOUT|without crashing")
GPU_LOCK_HINT = "that time includes any wait for the GPU lock; is another demo running?"
_STARTED = re.compile(r"ir-run: (?:.*? -- )?(.+?) --auto-screenshot")


def has_fleet_tools(demo: Demo) -> bool:
    """Return whether a fleet tool is on PATH and `demo.root` has the presets that it requires."""
    has_presets = os.path.isfile(os.path.join(demo.root, "CMakePresets.json"))
    return has_presets and any(map(find_program, (_BUILDER, _RUNNER)))


def detect_runner_crashes(lines: Sequence[str], executable: str) -> list[str]:
    """Describe the failures that the runner reports in `lines`, whatever started the runner."""
    crashes = [f"the runner reported {m[0]}" for m in map(_FAILURE.search, lines) if m][-1:]
    crashes += [GPU_LOCK_HINT] * any(map(_TIMEOUT.search, crashes))
    for path in (match[1] for match in map(_STARTED.search, lines) if match):
        if executable and os.path.isfile(path) and not is_same_file(path, executable):
            crashes.append(f"the runner started {path}, not {executable}; remove it")
    return crashes


class FleetBuild(Build):
    def build_targets(self, targets: list[str]) -> None:
        if not (builder := find_program(_BUILDER)):
            return super().build_targets(targets)
        for chunk in split_arguments(targets):
            self.run_step([builder, "--target", *chunk], describe_build(chunk), self.environment)

    def configure_new_directory(self) -> None:
        if not find_program(_BUILDER):  # which configures a new directory itself
            super().configure_new_directory()


class FleetDriver(CMakeDriver):
    build_class = FleetBuild

    def locate(self) -> LaunchDirectories:
        self._runner = None if self.demo.manifest.command else find_program(_RUNNER)
        self.waits_for_gpu_lock = bool(self._runner)
        directories = super().locate()
        return (
            directories._replace(working_directory=self.demo.root) if self._runner else directories
        )

    def get_command(self, timeout: float) -> tuple[Sequence[str], float]:
        direct_argv, _ = super().get_command(timeout)
        if not self._runner:
            return direct_argv, timeout
        seconds = math.ceil(timeout)  # the runner accepts only an integer
        argv = [self._runner, "--timeout", str(seconds), self.program, *direct_argv[1:]]
        return argv, seconds and seconds + _RUNNER_GRACE_SECONDS
