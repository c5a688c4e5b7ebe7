"""File locks that the OS releases when their process ends. Child processes do not inherit them."""

from __future__ import annotations

import errno
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from render_verify.errors import RenderVerifyError

_LOCK_FILE = ".render_verify.lock"
_LOCK_TABLE_FILE = ".render_verify.locks"
_CONTENTION_ERRNOS = (errno.EACCES, errno.EAGAIN, errno.EDEADLK)
_RETRY_SECONDS = 0.02
_OPEN_RETRY_COUNT = 50 if sys.platform == "win32" else 0
_OFFSET_BYTES = 5  # seeking past the maximum file size fails, and that can be as low as 2 TiB


def lock_directory(directory: str, wait: bool = False) -> IO[bytes]:
    """Lock `directory` until the returned file is closed."""
    os.makedirs(directory, exist_ok=True)
    return lock_file(open(os.path.join(directory, _LOCK_FILE), "ab"), wait)


def lock_file(file: IO[bytes], wait: bool) -> IO[bytes]:
    """Lock and return `file`, or close it and raise."""
    try:
        while not _try_lock(file, 0):
            if not wait:
                raise _make_contention_error(os.path.dirname(file.name))
            time.sleep(_RETRY_SECONDS)  # a blocking lock on Windows would not see Ctrl-C
    except BaseException:
        file.close()
        raise
    return file


class LockTable:
    """Exclusive locks by key, held until the block ends, with one descriptor for each directory.

    A key's hash is the offset of the byte that it locks in the directory's lock file. Use one table
    for a directory at a time: on POSIX, closing a file releases all of the process's locks on it.
    """

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}
        self._acquired: set[tuple[str, int]] = set()

    def __enter__(self) -> LockTable:
        return self

    def __exit__(self, *_: object) -> None:
        self._acquired.clear()
        while self._files:
            self._files.popitem()[1].close()

    def acquire(self, directory: str, key: str) -> None:
        """Lock `key`, or raise if another process holds it. As in file names, case is ignored."""
        path = os.path.join(os.path.realpath(directory), _LOCK_TABLE_FILE)
        if path not in self._files:
            os.makedirs(directory, exist_ok=True)
            self._files[path] = open(path, "ab")  # noqa: SIM115
        digest = hashlib.sha256(os.fsencode(key.casefold())).digest()
        offset = int.from_bytes(digest[:_OFFSET_BYTES], "little")
        if (path, offset) not in self._acquired and not _try_lock(self._files[path], offset):
            raise _make_contention_error(os.path.join(directory, key))
        self._acquired.add((path, offset))


@contextmanager
def hold_transient_lock(path: str) -> Iterator[None]:
    """Wait for an exclusive lock on the file `path`, and remove the file on release."""
    os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
    while not _is_linked(file := lock_file(_open_lock_file(path), wait=True)):
        file.close()  # the previous holder removed this file while we waited
    try:
        yield
    finally:
        with file, suppress(OSError):
            if sys.platform == "win32":
                file.close()  # removal then fails if a waiter has the file open, as it must
            os.remove(path)


def _open_lock_file(path: str) -> IO[bytes]:
    for _ in range(_OPEN_RETRY_COUNT):
        with suppress(PermissionError):  # Windows denies access while a file is being removed
            return open(path, "ab")
        time.sleep(_RETRY_SECONDS)
    return open(path, "ab")


def _is_linked(file: IO[bytes]) -> bool:
    """Return whether `file.name` still names the open `file`."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False


def _make_contention_error(path: str) -> RenderVerifyError:
    return RenderVerifyError(
        f"another run holds the lock on {path}; wait for it, or use another --build-dir"
    )


def _try_lock(file: IO[bytes], offset: int) -> bool:
    """Lock the byte of `file` at `offset`. Return False if another process holds it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(file.fileno(), offset, os.SEEK_SET)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except OSError as error:
        if error.errno not in _CONTENTION_ERRNOS:
            raise OSError(error.errno, f"cannot lock: {error.strerror}", file.name) from None
        return False
    return True
