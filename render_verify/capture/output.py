"""The directory that a launch saves in, and which of its images that launch wrote."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from render_verify.capture.mapping import NUMBERED_NAME
from render_verify.formats.suffixes import get_image_stem
from render_verify.manifest.values import get_name_key
from render_verify.system.files import (
    DIFF_SUFFIX,
    find_files,
    read_file,
    remove_if_present,
    write_file_atomically,
)
from render_verify.system.lock import hold_transient_lock
from render_verify.system.signals import DeferredSignals

DIFFS_SUBDIRECTORY = "diffs"

_HIDDEN_SUFFIX = ".render_verify-previous"

# Returns the images that the launch has written so far, with the time of each in nanoseconds.
ScanFunction = Callable[[], dict[str, int]]


class OutputDirectory(NamedTuple):
    """A private directory is the harness's, and is emptied. Any other is shared with user files.

    A shared one lies in `base_directory`, which no producer removes. `history_path` lists what the
    pass last saved in it. `is_default_location` means that it is beside an executable.
    """

    path: str
    base_directory: str = ""
    history_path: str = ""
    is_default_location: bool = False

    @property
    def is_private(self) -> bool:
        return not self.base_directory

    def list_files(self) -> list[str]:
        """List all but hidden files and diffs. The program's directory is not searched below."""
        if self.path == self.base_directory:
            names = sorted(entry.name for entry in os.scandir(self.path) if entry.is_file())
        else:
            names = find_files(self.path, on_error=lambda _: None)  # the producer may remove it
        return [
            name
            for name in names
            if "/." not in f"/{name}"
            and not (name.startswith(f"{DIFFS_SUBDIRECTORY}/") and name.endswith(DIFF_SUFFIX))
        ]

    def stat_images(self) -> dict[str, os.stat_result]:
        statuses = {}
        for name in filter(get_image_stem, self.list_files()):
            with suppress(OSError):  # a running producer may have removed it
                statuses[name] = os.stat(os.path.join(self.path, name))
        return statuses


@contextmanager
def open_output_directory(
    output: OutputDirectory, stems: Collection[str]
) -> Iterator[ScanFunction]:
    """Prepare `output` for one launch that is expected to save `stems`, and hold its lock."""
    if output.is_private:
        _empty_directory(output.path)
        yield lambda: _find_written_images(output, {})
        return
    digest = hashlib.sha256(os.fsencode(os.path.realpath(output.path))).hexdigest()
    with hold_transient_lock(
        os.path.join(output.base_directory, f".render_verify-{digest[:16]}.lock")
    ):
        os.makedirs(output.path, exist_ok=True)
        hidden_paths: list[str] = []
        try:
            _hide_old_captures(output, stems, hidden_paths)
            before = output.stat_images()
            yield lambda: _find_written_images(output, before)
            record_saved_files(output, _find_written_images(output, before))
        finally:
            with DeferredSignals():
                _restore_files(hidden_paths)


def read_lines(path: str) -> list[str]:
    """Read a list of names that the harness keeps. It is empty if there is no file at `path`."""
    return list(map(os.fsdecode, read_file(path).splitlines())) if os.path.isfile(path) else []


def record_saved_files(output: OutputDirectory, names: Collection[str]) -> None:
    """Let the next launch of the pass know that these files are captures."""
    if not output.is_private:
        write_file_atomically(output.history_path, os.fsencode("\n".join(names)))


def _empty_directory(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):  # a viewer may hold a diff open
            shutil.rmtree(entry.path, ignore_errors=entry.name == DIFFS_SUBDIRECTORY)
        else:
            os.remove(entry.path)


def _find_written_images(
    output: OutputDirectory, before: dict[str, os.stat_result]
) -> dict[str, int]:
    """Find the images whose content was written. A change of mode or owner alters only ctime."""

    def get_version(status: os.stat_result) -> tuple[int, int]:
        return status.st_mtime_ns, status.st_size

    return {
        name: max(status.st_mtime_ns, status.st_ctime_ns)  # a copy may keep its source's mtime
        for name, status in output.stat_images().items()
        if name not in before or get_version(status) != get_version(before[name])
    }


def _get_hidden_path(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}{_HIDDEN_SUFFIX}")


def _hide_old_captures(
    output: OutputDirectory, stems: Collection[str], hidden_paths: list[str]
) -> None:
    """Rename each file that could pass as a capture, and append its path to `hidden_paths`.

    Times cannot prove that a file was written: a wrapper may touch it, and a copy may keep them.
    """
    names = output.list_files()
    for directory in {os.path.dirname(os.path.join(output.path, name)) for name in ["", *names]}:
        leftovers = (name for name in os.listdir(directory) if name.endswith(_HIDDEN_SUFFIX))
        _restore_files([os.path.join(directory, n[1 : -len(_HIDDEN_SUFFIX)]) for n in leftovers])
    keys, last_saved = set(map(get_name_key, stems)), set(read_lines(output.history_path))
    for name in filter(get_image_stem, output.list_files()):
        path, is_numbered = os.path.join(output.path, name), NUMBERED_NAME.fullmatch(name)
        if is_numbered and output.is_default_location:
            remove_if_present(path)
        elif is_numbered or name in last_saved or get_name_key(get_image_stem(name)) in keys:
            hidden_paths.append(path)
            os.replace(path, _get_hidden_path(path))


def _restore_files(paths: list[str]) -> None:
    """Undo the hiding of each of `paths`, unless the launch has replaced that file."""
    for path in (path for path in paths if os.path.lexists(_get_hidden_path(path))):
        if os.path.lexists(path):
            remove_if_present(_get_hidden_path(path))
        else:
            os.replace(_get_hidden_path(path), path)
