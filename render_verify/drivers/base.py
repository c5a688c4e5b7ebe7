"""The interface of a driver."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from render_verify.manifest.project import Demo
from render_verify.system.host import HOST_OS, KNOWN_OSES

BUILD_DIRECTORY_VARIABLE = "IRREDEN_BUILD_DIR"
SCREENSHOT_VARIABLE = "RENDER_VERIFY_SCREENSHOT_DIR"
STATE_SUBDIRECTORY = "render_verify"

LogFunction = Callable[[str], object]


class LaunchDirectories(NamedTuple):
    """The directories in which a program runs and saves its frames.

    `screenshot_directory` is None if the program accepts any output directory.
    `is_default_location` is true for the screenshot directory beside an executable.
    """

    working_directory: str
    screenshot_directory: str | None
    is_default_location: bool = False


class Driver(ABC):
    """Call `build` unless building is disabled, then `locate`, then `get_command`."""

    may_count_from_zero = False
    waits_for_gpu_lock = False  # known after `locate`
    emulator: tuple[str, ...] = ()  # the argv prefix that runs `executable`; known after `locate`

    def __init__(self, demo: Demo, build_directory: str) -> None:
        self.demo, self.build_directory = demo, build_directory
        self.state_directory = os.path.join(build_directory, STATE_SUBDIRECTORY)
        self.environment = {**os.environ, BUILD_DIRECTORY_VARIABLE: build_directory}
        self.executable = ""

    @property
    def program(self) -> str:
        return self.demo.target or self.demo.name

    def get_backend(self) -> str:
        return HOST_OS

    def get_target_os(self) -> str:
        return HOST_OS

    def get_update_blocker(self, backend: str) -> str:
        """Return the reason why the frames cannot become references of `backend`, or ""."""
        for other_os in set(KNOWN_OSES) - {self.get_target_os()}:
            if backend.lower().startswith(other_os):
                return (
                    f"--backend {backend} is a set for {other_os}, but these frames are drawn on "
                    f"{self.get_target_os()}; update it on that OS"
                )
        return ""

    @abstractmethod
    def build(self, log: LogFunction) -> None: ...

    @abstractmethod
    def locate(self) -> LaunchDirectories: ...

    @abstractmethod
    def get_command(self, timeout: float) -> tuple[Sequence[str], float]:
        """Return the program's argv, with placeholders, and the timeout of its process."""
