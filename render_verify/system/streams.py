"""The standard streams, which may be closed, have no reader, or lack a character."""

from __future__ import annotations

import errno
import io
import os
import sys

from render_verify.system.host import OUTPUT_ENCODING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STDOUT_FD = 1


class _ErrorTolerantStream(io.FileIO):
    """The pipe or file behind stdout or stderr. After one failed write it discards the rest.

    Only stdout raises that failure, and not if it was closed on purpose.
    """

    _has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self._has_failed else super().write(data)
        except OSError as error:
            self._has_failed = True
            if self.fileno() != _STDOUT_FD or error.errno == errno.EBADF:
                return len(data)
            if error.errno == errno.EINVAL:  # how Windows reports a pipe with no reader
                raise BrokenPipeError from None
            raise


def prepare_streams() -> None:
    """Make printing safe: for any text, and with a stream that is closed or has no reader."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        stream = getattr(sys, name)
        if stream is None:
            stream = open(os.devnull, mode, encoding="utf-8")  # noqa: SIM115
        elif mode == "w" and stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            buffer = io.BufferedWriter(_ErrorTolerantStream(stream.fileno(), mode, closefd=False))
            encoding = OUTPUT_ENCODING or stream.encoding
            stream = io.TextIOWrapper(buffer, encoding, line_buffering=True)
        if mode == "w" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
