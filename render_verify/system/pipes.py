"""Pipes that can be read without blocking and without a thread, on every OS."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

MAX_PIPE_BYTES = 1 << 20  # no pipe holds more, so one read empties it

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _POLL_SECONDS = 0.001

    def create_pipe() -> tuple[int, int]:
        """Return `(read_fd, write_fd)`. The buffer is large, since the reader has to poll."""
        read_handle, write_handle = _winapi.CreatePipe(None, MAX_PIPE_BYTES)
        return (
            msvcrt.open_osfhandle(read_handle, os.O_RDONLY | os.O_NOINHERIT),
            msvcrt.open_osfhandle(write_handle, os.O_WRONLY | os.O_NOINHERIT),
        )

    def _is_readable(fd: int) -> bool:
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(fd))[0])
        except BrokenPipeError:  # end of file
            return True

    def wait_for_readable(fds: Collection[int], timeout_seconds: float) -> list[int]:
        """Return those of `fds` that have data or are at end of file, as soon as there is one."""
        deadline = time.monotonic() + timeout_seconds
        while not (readable := list(filter(_is_readable, fds))) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return readable

else:
    import select

    create_pipe = os.pipe

    def wait_for_readable(fds: Collection[int], timeout_seconds: float) -> list[int]:
        """Return those of `fds` that have data or are at end of file, as soon as there is one."""
        if not hasattr(select, "poll"):  # Apple's Python; select() takes descriptors up to 1023
            return select.select(fds, [], [], timeout_seconds)[0]
        poller = select.poll()
        for fd in fds:
            poller.register(fd, select.POLLIN)
        return [fd for fd, _ in poller.poll(1000 * timeout_seconds)]
