"""Find the sources whose change a build tool would miss, because it compares only mtimes."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from render_verify.drivers.base import STATE_SUBDIRECTORY
from render_verify.drivers.cmake_cache import CACHE_FILE
from render_verify.system.files import get_modification_time, read_file, write_file_atomically

_SKIPPED_NAMES = {".git", ".hg", ".svn", "CMakeFiles", "node_modules", "__pycache__"}
_SKIPPED_DIRECTORY_MARKERS = {CACHE_FILE, "pyvenv.cfg"}  # build directories and virtualenvs


def read_record(path: str) -> dict[str, Any]:
    """Return the JSON object in `path`, or an empty one if the file is missing or corrupt."""
    with suppress(FileNotFoundError, ValueError):
        if isinstance(record := json.loads(read_file(path)), dict):
            return record
    return {}


def write_record(path: str, record: dict[str, Any]) -> None:
    write_file_atomically(path, json.dumps(record).encode())


def _get_signature(status: os.stat_result) -> list[int]:
    return [status.st_mtime_ns, status.st_ctime_ns, status.st_size]


def _iter_files(start: str, excluded: set[str]) -> Iterator[tuple[os.DirEntry[str], int]]:
    """Yield each file or link under `start`, and when a directory above it was last moved, or 0."""
    stack = [(start, 0)]
    while stack:
        directory, move_time = stack.pop()
        try:
            status, entries = os.stat(directory), list(os.scandir(directory))
        except OSError:  # removed meanwhile, or unreadable to the compiler too
            continue
        if directory != start and any(e.name in _SKIPPED_DIRECTORY_MARKERS for e in entries):
            continue
        if status.st_ctime_ns > status.st_mtime_ns:
            move_time = max(move_time, status.st_ctime_ns)
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry, move_time
            elif entry.path not in excluded and entry.name not in _SKIPPED_NAMES:
                stack.append((entry.path, move_time))


class SourceRecord:
    """The (mtime, ctime, size) of each source at the start of a build directory's last build.

    A build tool misses a change if an output is newer than the source's mtime, but older than the
    change. Touching the source cures that for every target, however the next build ends.
    """

    def __init__(self, build_directory: str) -> None:
        """Create this before configuring, which erases the evidence of a restored directory."""
        self._build_directory = os.path.realpath(build_directory)
        self._state_directory = os.path.join(self._build_directory, STATE_SUBDIRECTORY)
        self._path = os.path.join(self._state_directory, "sources.json")
        self._signatures: dict[str, list[int] | str] = {}  # a link to a directory has its target
        if not os.path.exists(self._path) and self._was_restored():
            self.save()  # an empty record, so that every source counts as changed

    def _was_restored(self) -> bool:
        """Check a file that CMake writes in place, so that only a copy has a later ctime."""
        with suppress(OSError):
            status = os.stat(os.path.join(self._build_directory, "CMakeFiles", "cmake.check_cache"))
            return status.st_ctime_ns > status.st_mtime_ns
        return False

    def find_stale_files(self, directories: Iterable[str], excluded: Iterable[str]) -> list[str]:
        """List the real paths under `directories` that changed without a later mtime."""
        previous, record_time = read_record(self._path), get_modification_time(self._path)
        skipped = {self._build_directory, self._state_directory, *map(os.path.realpath, excluded)}
        starts = set(map(os.path.realpath, directories))
        stale = []
        for entry, move_time in (
            f for start in starts for f in _iter_files(start, skipped | starts)
        ):
            path = entry.path
            with suppress(OSError):  # a dangling link, or a file that was just removed
                if entry.is_dir():
                    self._signatures[path] = target = os.readlink(path)
                    stale += [path] * (previous.get(path, target) != target)
                    continue
                self._signatures[path] = signature = _get_signature(entry.stat())
                if signature != previous.get(path):
                    mtime, ctime, _ = signature
                    change_time = max(
                        ctime, move_time, entry.stat(follow_symlinks=False).st_ctime_ns
                    )
                    if mtime <= record_time or self._has_output_between(mtime, change_time):
                        stale.append(path)
        return sorted(stale)

    def _has_output_between(self, start: int, end: int) -> bool:
        """Detect the builds that the record does not cover, such as the user's own."""
        return start < end and (
            bisect_right(self._output_times, start) < bisect_right(self._output_times, end)
        )

    @cached_property
    def _output_times(self) -> list[int]:
        times = [0]
        for directory, subdirectories, names in os.walk(self._build_directory):
            if directory == self._state_directory:
                subdirectories.clear()
                continue
            for name in names:
                with suppress(OSError):
                    times.append(os.lstat(os.path.join(directory, name)).st_mtime_ns)
        return sorted(times)

    def touch_files(self, paths: Iterable[str]) -> list[str]:
        """Make `paths` newer than every output, and return those for which that is impossible."""
        failed, latest_output_time = [], self._output_times[-1]
        for path in paths:
            if not os.path.isdir(path):
                with suppress(OSError):
                    os.utime(path)
                    self._signatures[path] = signature = _get_signature(os.stat(path))
                    if signature[0] >= latest_output_time:
                        continue
            failed.append(path)
        return failed

    def save(self) -> None:
        write_record(self._path, self._signatures)
