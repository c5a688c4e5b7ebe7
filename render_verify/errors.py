"""The errors that users can cause. Anything else that is raised is a bug."""

from __future__ import annotations


class RenderVerifyError(Exception):
    """A check could not run. The message names the file, the cause and the next step."""


class PngError(RenderVerifyError):
    """The bytes are not a complete, valid image of a supported format."""


class FrameRefused(RenderVerifyError):
    """The guarded save was given a flat or wrongly sized frame, and wrote nothing."""


class SubprocessError(RenderVerifyError):
    """A build or a producer failed, and `log_tail` is the end of what it printed."""

    # `log_tail` needs a default, since unpickling passes only `message`.
    def __init__(self, message: str, log_tail: str = "") -> None:
        super().__init__(message)
        self.log_tail = log_tail


RECOVERABLE_ERRORS = (RenderVerifyError, OSError, MemoryError)  # each makes its row an ERROR


def describe_error(error: Exception) -> str:
    """Format `error` as one line. An OS error reads as `path: cause`."""
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --jobs, or smaller frames"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return str(error)
