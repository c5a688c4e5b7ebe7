"""The record of a run's captures, and the verdicts that are stored beside it.

Evaluating, planning an update and accepting read nothing else of a run. Paths in a bundle are
relative, so it can be moved. `bundle_format` serializes these values.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from render_verify.errors import PngError, RenderVerifyError
from render_verify.formats import read_image_bytes
from render_verify.manifest.model import PassId, Size
from render_verify.results import CheckResult
from render_verify.system.host import validate_portable_name

_UNSAFE_CHARACTERS = re.compile(r"[^A-Za-z0-9_.+-]+")
_MAX_SAFE_NAME_LENGTH = 200


class FrameRecord(NamedTuple):
    """A frame or a crop that the producer saved as `source`, stored as the PNG `file`.

    `file` is "" if an export left it out, or if `error` says why it is not an image.
    `input_hash` identifies what produced it, and is "" in format 1.
    """

    stem: str
    file: str
    source: str
    sha256: str
    length: int
    size: Size | None
    input_hash: str = ""
    error: str = ""


class LaunchRecord(NamedTuple):
    """The result of one launch. `frames` are in the order of saving.

    `errors` are failures other than `crashes`, such as a missing frame or a `fail_on_log` line.
    """

    pass_id: PassId
    log: str
    crashes: list[str]
    errors: list[str]
    unchecked_count: int
    is_named: bool
    frames: list[FrameRecord]
    duration_seconds: float = 0.0

    @property
    def has_failed(self) -> bool:
        return bool(self.crashes or self.errors)


class FrameFile(NamedTuple):
    """A `FrameRecord` with the present path of its file."""

    path: str
    source: str
    sha256: str
    error: str = ""

    @property
    def name(self) -> str:
        return f"{self.path} ({self.source})"

    def read_bytes(self) -> bytes:
        if self.error:
            raise PngError(self.error)
        if not os.path.isfile(self.path):
            raise RenderVerifyError(f"{self.path}: removed since the run; run the demo again")
        data = read_image_bytes(self.path, self.name)
        if hashlib.sha256(data).hexdigest() != self.sha256:
            raise RenderVerifyError(f"{self.path}: altered since the run; run the demo again")
        return data


class Shard(NamedTuple):
    number: int  # from 1
    total: int


class Bundle(NamedTuple):
    """`manifest_path` is relative to the root, and is "" if no suite of the run could start.

    `commit` is "" outside git, and its `parents` are None in format 1. `update_blocker` says why
    no frame may become a reference, or is "". `warmup` is the value of `--warmup`. `shots` are the
    stems of the shots that can be evaluated.
    """

    directory: str
    manifest_path: str = ""
    program: str = ""
    backend: str = ""
    commit: str = ""
    parents: Sequence[str] | None = ()
    host: str = ""
    time: str = ""
    update_blocker: str = ""
    warmup: int | None = None
    shard: Shard | None = None
    shots: Collection[str] = ()
    launches: Sequence[LaunchRecord] = ()

    @property
    def frames(self) -> list[FrameRecord]:
        """The frames whose files it holds."""
        return [frame for launch in self.launches for frame in launch.frames if frame.file]

    @property
    def files(self) -> list[str]:
        logs = (launch.log for launch in self.launches if launch.log)
        return [*(frame.file for frame in self.frames), *logs]

    @property
    def failed_passes(self) -> set[PassId]:
        return {launch.pass_id for launch in self.launches if launch.has_failed}

    def group_launches(self) -> dict[PassId, list[LaunchRecord]]:
        """Return the repeats of each pass, in order."""
        launches: dict[PassId, list[LaunchRecord]] = {}
        for launch in self.launches:
            launches.setdefault(launch.pass_id, []).append(launch)
        return launches

    def get_path(self, file: str) -> str:
        return os.path.join(self.directory, file.replace("/", os.sep))

    def get_frame_file(self, frame: FrameRecord) -> FrameFile:
        path = frame.file and self.get_path(frame.file)
        return FrameFile(path, frame.source, frame.sha256, frame.error)


class Verdicts(NamedTuple):
    """The evaluation of a bundle in its run. `checks` is empty in format 1.

    `failed` has the titles that `--accept` takes unless it is given names. By stem,
    `reference_hashes` has each reference's hash then ("" if there was none), and
    `suspect_reasons` has why a capture was suspect then.
    """

    failed: Collection[str]
    reference_hashes: Mapping[str, str]
    suspect_reasons: Mapping[str, Sequence[str]]
    checks: Sequence[CheckResult] = ()


class StoredRun(NamedTuple):
    bundle: Bundle
    verdicts: Verdicts


def make_bundle_file_name(title: str, repeat: int, suffix: str) -> str:
    """Return a relative path for `title` that every OS, zip tool and CI artifact store can hold.

    Only an escaped name or a repeat has a `~`, so distinct arguments give distinct paths.
    """

    def escape_name(name: str) -> str:
        safe_name = _UNSAFE_CHARACTERS.sub("_", name)[:_MAX_SAFE_NAME_LENGTH]
        if safe_name == name and not validate_portable_name(name):
            return name
        digest = hashlib.sha256(name.encode()).hexdigest()
        return f"{safe_name.replace('.', '_')}~{digest[:10]}"

    return "/".join(map(escape_name, title.split("/"))) + f"~{repeat}" * (repeat > 1) + suffix
