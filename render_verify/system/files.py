"""Finding, reading and atomically writing files."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import BinaryIO

FileSignature = tuple[int, int, int]

SUFFIX = ".png"
DIFF_SUFFIX = ".diff.png"
_SHARE_READ_WRITE_DELETE = 0x7
_WRITABLE_MODE = 0o666


def has_png_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIX)


def _raise_error(error: OSError) -> None:
    raise error


def find_files(directory: str, on_error: Callable[[OSError], object] = _raise_error) -> list[str]:
    """Return the files under `directory`, sorted, relative to it, and with `/` between names.

    Links are followed, but never in a cycle.
    """
    paths: list[str] = []
    for parent, subdirectories, names in os.walk(directory, onerror=on_error, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not _is_cyclic_link(parent, name)]
        prefix = os.path.join(parent, "")[len(os.path.join(directory, "")) :].replace(os.sep, "/")
        paths += (prefix + name for name in names)
    return sorted(paths)


def _is_cyclic_link(directory: str, name: str) -> bool:
    """Return whether `name` is a symbolic link to `directory` or to one of its ancestors."""
    link = os.path.join(directory, name)
    if not os.path.islink(link):
        return False
    parts = os.path.abspath(directory).split(os.sep)
    ancestors = (os.sep.join([*parts[:depth], ""]) for depth in range(1, len(parts) + 1))
    return os.path.realpath(link) in map(os.path.realpath, ancestors)


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def open_shared(path: str) -> BinaryIO:
    """Open `path` for reading, without preventing another process from renaming or removing it."""
    if sys.platform != "win32":
        return open(path, "rb")
    import _winapi
    import ctypes
    import msvcrt

    create = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    create.restype = ctypes.c_ssize_t
    access, disposition = ctypes.c_uint32(_winapi.GENERIC_READ), _winapi.OPEN_EXISTING
    if (handle := create(path, access, _SHARE_READ_WRITE_DELETE, None, disposition, 0, None)) == -1:
        code = ctypes.get_last_error()
        raise OSError(0, ctypes.FormatError(code), path, code)
    return open(msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT), "rb")


def _make_temporary_path(path: str) -> str:
    """Return a unique hidden path in the directory of `path`."""
    return os.path.join(os.path.dirname(path), f".{os.getpid()}-{os.urandom(4).hex()}.tmp")


def remove_if_present(path: str) -> None:
    try:
        os.remove(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(path, _WRITABLE_MODE)  # Windows does not remove a read-only file
        os.remove(path)


def write_file_atomically(path: str, data: bytes) -> None:
    """Write `data` so that `path` is never partly written, even after an interruption."""
    os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
    if os.path.exists(path) and not os.path.isfile(path):  # a device must not be replaced
        with open(path, "wb") as file:
            file.write(data)
        return
    temporary_path = _make_temporary_path(path)
    try:
        with open(temporary_path, "xb") as file:
            file.write(data)
        os.replace(temporary_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        remove_if_present(temporary_path)


def is_same_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def is_within(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or lies under it, once links are followed."""
    inner, outer = (
        os.path.join(os.path.normcase(os.path.realpath(p)), "") for p in (path, directory)
    )
    return inner.startswith(outer)


def iter_ancestors(directory: str) -> Iterator[str]:
    yield directory
    while (parent := os.path.dirname(directory)) != directory:
        yield (directory := parent)


def get_relative_path(path: str, start: str) -> str:
    """Return `path` relative to `start` with `/` separators, or unchanged if on another drive."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return path


def get_file_signature(path: str) -> FileSignature:
    """Return the write time, size and a change detector of `path`, or zeros if it is missing.

    The time is in nanoseconds, and is also correct for a copy that preserved its source's mtime.
    """
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0, 0
    times = status.st_mtime_ns, status.st_ctime_ns
    return max(times), status.st_size, sum(times)


def get_modification_time(path: str) -> int:
    return get_file_signature(path)[0]
