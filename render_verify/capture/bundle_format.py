"""The files of a bundle: `run.json` and, from format 2, `verdicts.json`.

Every key is spelled out here, so that renaming an attribute cannot change the format.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from render_verify import jsonfile
from render_verify.capture.bundle import (
    Bundle,
    FrameRecord,
    LaunchRecord,
    Shard,
    StoredRun,
    Verdicts,
)
from render_verify.errors import RenderVerifyError
from render_verify.jsonfile import Node
from render_verify.manifest import values
from render_verify.manifest.model import PassId
from render_verify.results import CheckResult, ReferenceStatus, Status
from render_verify.system.files import write_file_atomically
from render_verify.text import escape_control_characters

if TYPE_CHECKING:
    from render_verify.results import CheckKind

FORMAT = 2
RECORD_FILE, VERDICTS_FILE = "run.json", "verdicts.json"
MAX_RECORD_MIB = 64

_MAX_FRAME_BYTES = 1 << 31
_MAX_FILE_NAME_BYTES = 255
_KINDS = ("shot", "crop", "structural", "run")
# The keys that format 2 added, with the values that they have in format 1.
_ADDED_TO_RECORD = {"parents": None, "warmup": None, "shard": None}
_ADDED_TO_LAUNCH = {"variant": "", "scene": "", "duration": 0}
_ADDED_TO_FRAME = {"input_hash": "", "error": ""}


class CorruptBundleError(RenderVerifyError):
    """A record is not valid JSON, or not of the format that it states."""


def save_run(run: StoredRun, redact: Callable[[str], str] = str) -> None:
    """Write the two files, and the record last. `redact` is applied to every message."""
    bundle, verdicts = run

    def clean_messages(messages: Sequence[str]) -> list[str]:
        return [escape_control_characters(redact(message)) for message in messages]

    def serialize_check(check: CheckResult) -> dict[str, Any]:
        return {
            **check.to_dict(),
            "reasons": clean_messages(check.reasons),
            "artifacts": {},
            "log_tail": clean_messages([check.log_tail])[0],
            "change": check.reference_status and check.reference_status.value,
        }

    def serialize_frame(frame: FrameRecord) -> dict[str, Any]:
        return {
            "stem": frame.stem,
            "file": frame.file,
            "source": escape_control_characters(frame.source),
            "sha256": frame.sha256,
            "length": frame.length,
            "size": frame.size,
            "input_hash": frame.input_hash,
            "error": clean_messages([frame.error])[0],
        }

    def serialize_launch(launch: LaunchRecord) -> dict[str, Any]:
        return {
            "name": launch.pass_id.name,
            "variant": launch.pass_id.variant,
            "scene": launch.pass_id.scene,
            "log": launch.log,
            "crashes": clean_messages(launch.crashes),
            "faults": clean_messages(launch.errors),
            "unchecked": launch.unchecked_count,
            "is_named": launch.is_named,
            "duration": round(launch.duration_seconds, 3),
            "frames": list(map(serialize_frame, launch.frames)),
        }

    verdicts_document = {
        "failed": list(verdicts.failed),
        "references": list(verdicts.reference_hashes.items()),
        "doubts": [
            (stem, r) for stem, reasons in verdicts.suspect_reasons.items() for r in reasons
        ],
        "checks": list(map(serialize_check, verdicts.checks)),
    }
    record_document = {
        "format": FORMAT,
        "manifest": bundle.manifest_path,
        "program": bundle.program,
        "backend": bundle.backend,
        "commit": bundle.commit,
        "parents": bundle.parents,
        "host": bundle.host,
        "time": bundle.time,
        "unfit": clean_messages([bundle.update_blocker])[0],
        "warmup": bundle.warmup,
        "shard": bundle.shard,
        "shots": list(bundle.shots),
        "runs": list(map(serialize_launch, bundle.launches)),
    }
    for file, document in (VERDICTS_FILE, verdicts_document), (RECORD_FILE, record_document):
        write_file_atomically(bundle.get_path(file), json.dumps(document).encode())


def load_run(directory: str) -> StoredRun:
    """Read a bundle of any released format."""
    path = os.path.join(directory, RECORD_FILE)
    if not os.path.isfile(path):
        raise RenderVerifyError(f"{path}: no finished run to accept from; run the demo first")
    try:
        record = jsonfile.load(path, MAX_RECORD_MIB)
        version = _Fields(record)["format"].read_integer(1)
        if version == 1:  # it holds its verdicts, and no checks
            return StoredRun(_read_bundle(directory, record, 1), _read_verdicts(record, []))
        if version == FORMAT:
            verdicts = jsonfile.load(os.path.join(directory, VERDICTS_FILE), MAX_RECORD_MIB)
            checks = _Fields(verdicts)["checks"].read_items()
            return StoredRun(_read_bundle(directory, record, 2), _read_verdicts(verdicts, checks))
    except (RenderVerifyError, FileNotFoundError) as error:
        raise CorruptBundleError(f"{error}; the record is corrupt, so run the demo again") from None
    raise RenderVerifyError(f"{path}: a later render-verify wrote it; upgrade this one")


class _Fields(dict[str, Node]):
    """The members of an object, where a missing key is an error unless it has a default."""

    def __init__(self, node: Node, defaults: dict[str, Any] | None = None) -> None:
        super().__init__({key: Node(value, "") for key, value in (defaults or {}).items()})
        self.update(node.read_entries())
        self._node = node

    def __missing__(self, key: str) -> Node:
        raise self._node.make_error(f"the key {key!r} is missing")

    def read_strings(self, key: str) -> list[str]:
        return [item.read_string() for item in self[key].read_items()]

    def read_pairs(self, key: str) -> list[tuple[str, str]]:
        pairs = (item.read_items(2) for item in self[key].read_items())
        return [(first.read_string(), second.read_string()) for first, second in pairs]

    def read_path(self, key: str) -> str:
        """Read "", or a path that stays inside its directory."""
        path = self[key].read_string()
        if path and values.validate_nested_name(path, _MAX_FILE_NAME_BYTES):
            raise self[key].make_type_error("a path inside the bundle")
        return path


def _read_bundle(directory: str, record: Node, version: int) -> Bundle:
    def read_fields(node: Node, added_keys: dict[str, Any]) -> _Fields:
        return _Fields(node, added_keys if version == 1 else None)

    def read_frame(node: Node) -> FrameRecord:
        frame = read_fields(node, _ADDED_TO_FRAME)
        return FrameRecord(
            frame.read_path("stem"),
            frame.read_path("file"),
            frame["source"].read_string(),
            frame["sha256"].read_string(),
            frame["length"].read_integer(0, _MAX_FRAME_BYTES),
            None if frame["size"].value is None else values.read_size(frame["size"]),
            frame["input_hash"].read_string(),
            frame["error"].read_string(),
        )

    def read_launch(node: Node) -> LaunchRecord:
        launch = read_fields(node, _ADDED_TO_LAUNCH)
        return LaunchRecord(
            PassId(*(launch[key].read_string() for key in ("name", "variant", "scene"))),
            launch.read_path("log"),
            launch.read_strings("crashes"),
            launch.read_strings("faults"),
            launch["unchecked"].read_integer(0),
            launch["is_named"].value is True,
            list(map(read_frame, launch["frames"].read_items())),
            launch["duration"].read_number(0),
        )

    top = read_fields(record, _ADDED_TO_RECORD)
    manifest_path, shard = top["manifest"].read_string(), None
    if top["shard"].value is not None:
        number, total = top["shard"].read_items(2)
        shard = Shard(number.read_integer(1, total.read_integer(1)), total.read_integer(1))
    return Bundle(
        directory,
        manifest_path,
        top["program"].read_string(),
        manifest_path and values.read_file_name(top["backend"]),
        top["commit"].read_string(),
        None if top["parents"].value is None else top.read_strings("parents"),
        top["host"].read_string(),
        top["time"].read_string(),
        top["unfit"].read_string(),
        None if top["warmup"].value is None else top["warmup"].read_integer(0),
        shard,
        top.read_strings("shots"),
        list(map(read_launch, top["runs"].read_items())),
    )


def _read_verdicts(document: Node, checks: list[Node]) -> Verdicts:
    top = _Fields(document)
    suspect_reasons: dict[str, list[str]] = {}
    for stem, reason in top.read_pairs("doubts"):
        suspect_reasons.setdefault(stem, []).append(reason)
    hashes = dict(top.read_pairs("references"))
    return Verdicts(
        top.read_strings("failed"), hashes, suspect_reasons, [*map(_read_check, checks)]
    )


def _read_check(node: Node) -> CheckResult:
    check = _Fields(node)
    try:
        status, change = Status(check["status"].value), check["change"].value
        reference_status = None if change is None else ReferenceStatus(change)
    except ValueError as error:
        raise node.make_error(str(error)) from None
    if check["kind"].value not in _KINDS:
        raise check["kind"].make_type_error(" or ".join(_KINDS))
    return CheckResult(
        check["name"].read_string(),
        cast("CheckKind", check["kind"].value),
        status,
        check.read_strings("reasons"),
        shot=check["shot"].read_string(),
        cause=check["cause"].read_string(),
        metrics={key: item.value for key, item in check["measures"].read_entries().items()},
        bounds={key: item.read_number() for key, item in check["bounds"].read_entries().items()},
        log_tail=check["log_tail"].read_string(),
        duration_seconds=check["duration"].read_number(0),
        reference_status=reference_status,
    )
