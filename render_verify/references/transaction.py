"""Replacing several files atomically, with a rollback by a later run if this one is killed.

A file is only ever replaced by a rename, so at each instant it is the old one or the new one.

1. A journal in the first journal directory lists the files, and is locked while its writer lives.
   The journals in the other directories only point to it, so descriptors stay constant and the
   total size stays linear.
2. Each new file is staged beside its destination, and so is a copy of the old one.
3. A marker file exists from before the first rename until after the last. While it exists, ending
   the transaction undoes the renames.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from render_verify.errors import RenderVerifyError
from render_verify.system.files import get_relative_path, read_file, remove_if_present
from render_verify.system.git import compute_content_hash
from render_verify.system.lock import lock_file
from render_verify.system.signals import DeferredSignals

_PREFIX, _JOURNAL_SUFFIX = ".render_verify-", ".journal"


class Transaction(NamedTuple):
    """`files` holds each destination's real path with the hash of its new content."""

    name: str
    journal_directories: list[str]
    files: list[tuple[str, str]]

    @classmethod
    def create(cls, files: Iterable[tuple[str, str]], directories: Iterable[str]) -> Transaction:
        """Create a transaction. A symbolic link stays a link, and its target is replaced."""
        files_by_real_path: dict[str, tuple[str, str]] = {}
        for path, digest in files:
            real_path = os.path.realpath(path)
            other_path, other_digest = files_by_real_path.setdefault(real_path, (path, digest))
            if other_digest != digest:
                raise RenderVerifyError(
                    f"{path}: a link makes it one file with {other_path}, but their captures differ"
                )
        return cls(
            _PREFIX + os.urandom(6).hex(),
            sorted(set(map(os.path.realpath, directories))),
            [(real_path, digest) for real_path, (_, digest) in files_by_real_path.items()],
        )

    def _get_staged_path(self, index: int, suffix: str) -> str:
        return os.path.join(os.path.dirname(self.files[index][0]), f"{self.name}-{index}.{suffix}")

    def _get_journal_path(self, directory: str) -> str:
        return os.path.join(directory, self.name + _JOURNAL_SUFFIX)

    def _get_marker_path(self) -> str:
        return os.path.join(self.journal_directories[0], f"{self.name}.renaming")

    def run(self, read: Callable[[str], bytes], on_done: Callable[[], object]) -> None:
        """Replace each file with `read(path)`, then call `on_done` before any stop signal acts."""
        first_directory, *other_directories = self.journal_directories
        with ExitStack() as lock:
            try:
                lock.enter_context(self._create_journal(first_directory))
                for directory in other_directories:
                    link = Transaction(self.name, [first_directory, directory], [])
                    link._create_journal(directory).close()
                for index, (path, _) in enumerate(self.files):
                    self._stage_file(index, read(path))
                with DeferredSignals():
                    self._rename_files()
                    on_done()
            finally:
                self.roll_back_and_clean_up(lock)

    def _create_journal(self, directory: str) -> IO[bytes]:
        """Return the new journal, locked. Paths are relative, since the checkout may move."""
        directories = [get_relative_path(other, directory) for other in self.journal_directories]
        files = [(get_relative_path(path, directory), digest) for path, digest in self.files]
        with ExitStack() as close_on_error:
            journal = close_on_error.enter_context(open(self._get_journal_path(directory), "xb"))
            lock_file(journal, wait=True).write(json.dumps([directories, files]).encode())
            journal.flush()
            close_on_error.pop_all()
        return journal

    def _stage_file(self, index: int, data: bytes) -> None:
        path = self.files[index][0]
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(self._get_staged_path(index, "new"), "xb") as file:
                file.write(data)
            if os.path.exists(path):
                shutil.copy2(path, self._get_staged_path(index, "old"))
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def _rename_files(self) -> None:
        open(self._get_marker_path(), "xb").close()
        for index, (path, _) in enumerate(self.files):
            os.replace(self._get_staged_path(index, "new"), path)
        os.remove(self._get_marker_path())

    def roll_back_and_clean_up(self, lock: ExitStack) -> bool:
        """End the transaction and release `lock`. Return whether renames were undone."""
        with DeferredSignals():
            if was_renaming := os.path.exists(self._get_marker_path()):
                for index in range(len(self.files)):
                    self._restore_file(index)
                remove_if_present(self._get_marker_path())
            lock.close()  # Windows cannot remove an open journal
            with suppress(OSError):  # the journals go last, so the next run tries again
                for index in range(len(self.files)):
                    remove_if_present(self._get_staged_path(index, "new"))
                    remove_if_present(self._get_staged_path(index, "old"))
                for directory in self.journal_directories:
                    remove_if_present(self._get_journal_path(directory))
        return was_renaming

    def _restore_file(self, index: int) -> None:
        """Undo the rename of file `index`, unless the file was edited since."""
        path, digest = self.files[index]
        was_renamed = not os.path.exists(self._get_staged_path(index, "new"))
        if was_renamed and os.path.isfile(path) and compute_content_hash(read_file(path)) == digest:
            old_path = self._get_staged_path(index, "old")
            os.replace(old_path, path) if os.path.exists(old_path) else os.remove(path)


def recover_transactions(directory: str) -> bool:
    """End the transactions of killed runs in `directory`. Return whether any was rolled back."""
    directory, was_rolled_back = os.path.realpath(directory), False
    for name in os.listdir(directory) if os.path.isdir(directory) else ():
        if name.startswith(_PREFIX) and name.endswith(_JOURNAL_SUFFIX):
            with ExitStack() as lock:
                if transaction := _lock_and_read_journal(directory, name, lock):
                    lock.close()  # this journal may be the first one
                    first_directory = os.path.normpath(transaction.journal_directories[0])
                    transaction = _lock_and_read_journal(first_directory, name, lock) or transaction
                    was_rolled_back |= transaction.roll_back_and_clean_up(lock)
    return was_rolled_back


def _lock_and_read_journal(directory: str, name: str, lock: ExitStack) -> Transaction | None:
    """Return the transaction of the journal `name`, which stays locked until `lock` closes."""
    journal_path = os.path.join(directory, name)
    try:
        journal = lock_file(lock.enter_context(open(journal_path, "r+b")), wait=True)  # noqa: SIM115
        directories, files = json.load(journal)
        return Transaction(
            name.removesuffix(_JOURNAL_SUFFIX),
            [os.path.join(directory, other) for other in directories] or [directory],
            [(os.path.join(directory, path), digest) for path, digest in files],
        )
    except FileNotFoundError:  # its transaction has ended
        return None
    except (ValueError, TypeError):  # truncated, so nothing was staged yet
        lock.close()
        remove_if_present(journal_path)
        return None
