"""A manifest's directory in the build tree: its last run, its failed passes and its diffs."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

from render_verify.capture.bundle_format import RECORD_FILE
from render_verify.capture.output import DIFFS_SUBDIRECTORY, OutputDirectory, read_lines
from render_verify.drivers.base import Driver
from render_verify.manifest.model import Manifest
from render_verify.system.files import (
    DIFF_SUFFIX,
    find_files,
    get_relative_path,
    remove_if_present,
    write_file_atomically,
)

PAGE_FILE = "report.html"
ALL_PASSES = "/"  # stands for every pass in the list of failed passes; no title has this form

_USERS_FILE = ".render_verify.users"  # the key of each manifest that has used a shared directory


class Workspace(NamedTuple):
    """It does not depend on the executable, so `--accept` finds it without a build."""

    state_directory: str
    key: str

    @property
    def directory(self) -> str:
        return os.path.join(self.state_directory, self.key)

    @property
    def bundle_directory(self) -> str:
        return os.path.join(self.directory, "last")

    @property
    def _failed_passes_path(self) -> str:
        return os.path.join(self.directory, "failed")

    def create_directory(self) -> None:
        """Create the directory, and make git ignore it wherever it is."""
        os.makedirs(self.directory, exist_ok=True)
        if not os.path.exists(path := os.path.join(self.state_directory, ".gitignore")):
            write_file_atomically(path, b"*\n")

    def discard_last_run(self) -> None:
        remove_if_present(os.path.join(self.bundle_directory, RECORD_FILE))
        for name in "last", "output":  # a viewer may hold a frame open
            shutil.rmtree(os.path.join(self.directory, name), ignore_errors=True)

    def read_failed_passes(self) -> set[str] | None:
        """Return the titles of the passes that did not pass when last selected; None if no run."""
        if not os.path.exists(self._failed_passes_path):
            return None
        return {line[1:] for line in read_lines(self._failed_passes_path)}

    def write_failed_passes(self, titles: Iterable[str]) -> None:
        lines = "".join(f"-{title}\n" for title in sorted(titles))  # the default pass's title is ""
        write_file_atomically(self._failed_passes_path, os.fsencode(lines))

    def get_private_output(self, pass_index: int) -> OutputDirectory:
        names = ("output", str(pass_index)) if pass_index else ("screenshots",)
        return OutputDirectory(os.path.join(self.directory, *names))

    def register_user(self, output: OutputDirectory) -> list[str]:
        """Add this manifest to those that keep diffs beside `output`, and return all their keys."""
        path = os.path.join(self._get_diffs_parent(output), _USERS_FILE)
        if self.key not in read_lines(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab") as file:
                file.write(os.fsencode(self.key) + b"\n")
        return list(dict.fromkeys(read_lines(path)))

    def _get_diffs_parent(self, output: OutputDirectory) -> str:
        return os.path.dirname(output.path) if output.is_default_location else self.directory

    def prepare_diff_directory(self, output: OutputDirectory, manifest: Manifest) -> str:
        """Remove the old diffs, and return the directory for the new ones.

        `output` is the default pass's. Manifests that share it get a subdirectory each.
        """
        outside = os.path.join(self._get_diffs_parent(output), "render_verify_diffs")
        inside = outside
        if output.is_default_location or output.is_private:
            inside = os.path.join(output.path, DIFFS_SUBDIRECTORY)
        users = self.register_user(output)
        remove_diffs = partial(_remove_diffs, is_nested=manifest.discovers_shots, users=users)
        for directory in inside, outside:
            remove_diffs(os.path.join(directory, self.key))
            if users[0] == self.key:
                remove_diffs(directory)
        is_single_pass = manifest.has_scenes or len(manifest.passes) == 1
        first = os.path.join(inside if is_single_pass else outside, *[self.key] * (len(users) > 1))
        candidates = (os.path.join(first, str(n)) if n > 1 else first for n in count(1))
        return next(filter(remove_diffs, candidates))


def _hash_manifest_path(manifest_path: str, state_directory: str) -> str:
    paths = map(os.path.realpath, (manifest_path, os.path.dirname(state_directory)))
    return hashlib.sha256(os.fsencode(get_relative_path(*paths))).hexdigest()[:8]


def get_workspace(driver: Driver) -> Workspace:
    demo, state_directory = driver.demo, driver.state_directory
    if demo.is_in_demos:
        return Workspace(state_directory, demo.name)
    suffix = _hash_manifest_path(demo.manifest.path, state_directory)
    return Workspace(state_directory, f"{demo.name}-{suffix}")


def find_workspaces(state_directory: str, manifest_path: str, demo_name: str) -> list[Workspace]:
    """Find the workspaces of a manifest that cannot be loaded. `demo_name` may be ""."""
    suffix = f"-{_hash_manifest_path(manifest_path, state_directory)}"
    keys = os.listdir(state_directory) if os.path.isdir(state_directory) else []
    return [Workspace(state_directory, k) for k in keys if k == demo_name or k.endswith(suffix)]


def _remove_diffs(directory: str, is_nested: bool, users: list[str]) -> bool:
    """Return False if a diff or the page remains, as on Windows while a viewer holds it open."""
    paths = [
        os.path.join(directory, name)
        for name in find_files(directory, on_error=lambda _: None)
        if (name.endswith(DIFF_SUFFIX) or os.path.basename(name) == PAGE_FILE)
        and ("/" not in name or (is_nested and name.partition("/")[0] not in users[1:]))
    ]
    for path in paths:
        with suppress(PermissionError):
            remove_if_present(path)
    return not any(map(os.path.lexists, paths))
