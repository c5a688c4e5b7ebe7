"""Listing every file of a project, and reading those that can be read."""

from __future__ import annotations

import os
import re
import stat

from render_verify.errors import RenderVerifyError
from render_verify.system import git
from render_verify.system.files import read_file

MAX_SOURCE_MIB = 64
_GIT_SKIPPED = re.compile(r"^warning: could not open directory '(.*)/': (.*)$", re.MULTILINE)
_GIT_FATAL_ERROR = re.compile(r"^fatal: (?!not a git repository)(.*)", re.MULTILINE | re.DOTALL)
_VERSION_CONTROL = (".git", ".hg", ".svn")


class UnreadableFileError(Exception):
    """The message is the reason why a source file was not read."""


class SourceTree:
    """The files under a root, as relative paths with `/`.

    `unlisted_directories` maps each directory whose files are missing from `files` to the reason.
    """

    def __init__(self, root: str) -> None:
        self._root = os.path.join(os.path.realpath(root), "")
        self.files: set[str] = set()
        self.unlisted_directories: dict[str, str] = {}
        self.listed_by_git = False
        pending = [""]
        while pending:
            pending += self._add_directory(pending.pop())

    def _add_directory(self, prefix: str) -> list[str]:
        """Add the files of the directory `prefix`, and return its subdirectories' prefixes."""
        directory = self._root + prefix
        uses_git = not prefix or (self.listed_by_git and os.path.lexists(directory + ".git"))
        names = self._list_git_files(prefix) if uses_git else set()
        if not prefix:
            self.listed_by_git = bool(names)
        try:
            names = names or set(os.listdir(directory)).difference(_VERSION_CONTROL)
        except OSError as error:
            self.unlisted_directories[prefix.rstrip("/") or "."] = str(error.strerror)
        if not names and self.listed_by_git:
            self.unlisted_directories.setdefault(
                prefix.rstrip("/"), "an empty repository or submodule"
            )
        subdirectories = []
        for path in (prefix + name for name in names):
            if not os.path.isdir(self._root + path):
                self.files.add(path)
            elif self._is_link(path):
                self.unlisted_directories[path] = "a link to a directory"
            else:
                subdirectories.append(path + "/")
        return subdirectories

    def _list_git_files(self, prefix: str) -> set[str]:
        """Return the files that git lists in `prefix`, relative to it.

        The set is empty without git, outside a repository and in an ignored directory.
        """
        try:
            listing = git.run_git(self._root + prefix, *git.LIST_FILES)
        except OSError:
            return set()
        if fatal_error := _GIT_FATAL_ERROR.search(os.fsdecode(listing.stderr)):
            raise RenderVerifyError(
                f"git cannot list {self._root + prefix}: {fatal_error[1].strip()}"
            )
        for directory, reason in _GIT_SKIPPED.findall(os.fsdecode(listing.stderr)):
            self.unlisted_directories[prefix + directory] = reason
        return {os.fsdecode(name).rstrip("/") for name in listing.stdout.split(b"\0")} - {"", "."}

    def _is_link(self, path: str) -> bool:
        # Unlike `islink`, this also detects Windows junctions.
        absolute_path = os.path.normpath(self._root + path)
        return os.path.normcase(os.path.realpath(absolute_path)) != os.path.normcase(absolute_path)

    def read_source(self, path: str) -> bytes:
        absolute_path = self._root + path
        try:
            status = os.lstat(absolute_path)
            if stat.S_ISLNK(status.st_mode):
                self._reject_source_alias(absolute_path)
                status = os.stat(absolute_path)
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableFileError("not a regular file")
            if status.st_size > MAX_SOURCE_MIB << 20:
                raise UnreadableFileError(f"over {MAX_SOURCE_MIB} MiB")
            return read_file(absolute_path)
        except OSError as error:
            raise UnreadableFileError(error.strerror) from None

    def _reject_source_alias(self, link: str) -> None:
        """Raise if `link` points to a listed source, whose writes would then count twice."""
        target = os.path.realpath(link).removeprefix(self._root).replace(os.sep, "/")
        if target in self.files and os.path.splitext(target)[1] == os.path.splitext(link)[1]:
            raise UnreadableFileError(f"a link to {target}")
