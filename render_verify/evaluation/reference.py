"""A reference as it was when a run started."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from render_verify.errors import RenderVerifyError
from render_verify.system.files import FileSignature, get_file_signature, read_file
from render_verify.system.git import compute_content_hash

_UNREADABLE = "unreadable"  # in place of a hash; reading the file again names the cause


class ReferenceChangedError(RenderVerifyError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} has changed since the run started; if the producer wrote it, fix the producer "
            "and restore the file, and otherwise run the demo again"
        )


class Reference(NamedTuple):
    """`sha256` is "" if there was no file at `path`.

    Then `other_backend_paths` has the shot's reference in each other set, by backend.
    """

    path: str
    sha256: str = ""
    signature: FileSignature = (0, 0, 0)
    other_backend_paths: Mapping[str, str] = {}
    mtime: int = 0

    def require_unwritten(self) -> None:
        """Also refuse a write of equal bytes: an earlier run may have overwritten the file too."""
        if _read_mtime(self.path) != self.mtime:
            raise ReferenceChangedError(self.path)
        self.require_unchanged()

    def require_unchanged(self) -> None:
        """Raise an error if the content at `path` is no longer the one that was recorded."""
        is_touched = get_file_signature(self.path) != self.signature
        if is_touched and snapshot_reference(self.path).sha256 != self.sha256:
            raise ReferenceChangedError(self.path)


def _read_mtime(path: str) -> int:
    """Return the mtime alone, or 0 for no file. A chmod or a new link changes only the ctime."""
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


def snapshot_reference(path: str) -> Reference:
    signature, mtime = get_file_signature(path), _read_mtime(path)
    try:
        digest = compute_content_hash(read_file(path)) if os.path.isfile(path) else ""
    except OSError:
        digest = _UNREADABLE
    return Reference(path, digest, signature, mtime=mtime)
