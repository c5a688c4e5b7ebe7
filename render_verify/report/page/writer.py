"""The review page: one file that contains its styles, its scripts, the results and the images."""

from __future__ import annotations

import hashlib
import json
import math
import os
from binascii import b2a_base64
from os.path import getsize

from render_verify.errors import PngError
from render_verify.formats import convert_to_png, read_image_bytes
from render_verify.png.chunks import Header
from render_verify.report.descriptions import format_status
from render_verify.report.json import make_encodable
from render_verify.results import CheckResult, RunResult, Status, SuggestedAction
from render_verify.system.files import FileSignature, get_file_signature, read_file
from render_verify.text import escape_control_characters, escape_newlines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import BinaryIO

    _FileVersion = tuple[str, FileSignature]

# Browsers are very slow to open a page much larger than this.
MAX_EMBEDDED_BYTES = 192 << 20
# This many rows of each group have all their images embedded before any other thumbnail.
_PRIORITY_ROWS_PER_GROUP = 10

_IMAGE_ROLES = ("reference", "actual", "diff")
# Each module requires only earlier ones. The page's workers run the decoder's modules too.
_DECODER_MODULES = ("png", "layers")
_PAGE_MODULES = (
    "utilities", "rows", "loader", "camera", "drawing", "viewer", "comparison",
    "detail", "summary", "filter", "list", "marks", "overview", "links", "page",
)  # fmt: skip
_MODULE_REGISTRY = "const modules = {}, require = (path) => modules[path].exports;"
_DEPTH_OFFSET = 24  # of the bit depth in a PNG file
_CHECKSUMS_LENGTH = 20  # a PNG ends with its pixels' Adler-32, a chunk's CRC and the IEND chunk


def write(result: RunResult, out: BinaryIO, *, redact: Callable[[str], str] = str) -> None:
    """Write the page for `result` to `out`, with `redact` applied to each string of its data."""
    Page(out).finish(result, redact)


class Page:
    """A page that can be written during a run: its header, then images, then the results."""

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._image_writer = _ImageWriter(out)
        self._decoder = _join_modules(_DECODER_MODULES, prologue=_MODULE_REGISTRY)
        self._script, style = _join_modules(_PAGE_MODULES), _read_asset("page.css")
        policy = (
            f"default-src 'none'; style-src {_format_policy_hash(style)}; "
            f"script-src {_format_policy_hash(self._decoder)} {_format_policy_hash(self._script)}; "
            "worker-src blob:; img-src data: blob:; base-uri 'none'; form-action 'none'"
        )
        header, self._footer = _read_asset("page.html").split("{content}")
        out.write(header.format(policy=policy, style=style).encode())

    def embed(self, check: CheckResult) -> None:
        """Write the images of `check` early. Half the limit is reserved for `finish` to assign."""
        has_capacity = self._image_writer.remaining_bytes > MAX_EMBEDDED_BYTES // 2
        if has_capacity and _is_failure_or_change(check):
            for role in _select_image_roles(check):
                self._image_writer.embed_file(check.artifacts[role])

    def finish(self, result: RunResult, redact: Callable[[str], str] = str) -> None:
        report = _build_report(result, self._image_writer)
        escaped = make_encodable(report, lambda text: escape_control_characters(redact(text)))
        data = json.dumps(escaped, separators=(",", ":")).replace("<", "\\u003c")
        self._out.write(
            f'<script type="application/json" id="report">{data}</script>\n'
            f'<script id="decoder">{self._decoder}</script>\n'
            f"<script>{self._script}</script>{self._footer}".encode()
        )


def _build_report(result: RunResult, image_writer: _ImageWriter) -> dict[str, object]:
    """Return the page's data, and embed the images that it refers to with `image_writer`."""
    groups = {key: checks for key, checks in result.group_failures().items() if len(checks) > 1}
    group_indexes = {check: i for i, checks in enumerate(groups.values()) for check in checks}
    checks = sorted(result.checks, key=lambda check: _get_sort_key(check, group_indexes))
    images: dict[CheckResult, dict[str, object]] = {check: {} for check in checks}
    illustrated = [c for c in checks if _needs_review(c, result) or c.status is Status.XFAIL]
    for check, role in _sort_images_by_priority(illustrated, group_indexes):
        images[check][role] = image_writer.embed_file(check.artifacts[role])
    group_actions = (result.group_actions.get(key, SuggestedAction()) for key in groups)
    return {
        "tool": result.tool,
        "title": result.title,
        "passed": result.passed,
        "notes": result.notes,
        "metadata": result.metadata,
        "groups": [{"action": _serialize_action(action)} for action in group_actions],
        "rows": [
            {**_serialize_row(c, result), "images": images[c], "group_index": group_indexes.get(c)}
            for c in checks
        ],
    }


def _serialize_row(check: CheckResult, result: RunResult) -> dict[str, object]:
    return {
        "name": escape_newlines(check.name),
        "demo": escape_newlines(check.demo),
        "shot": check.shot,
        "kind": check.kind,
        "status": check.status.value,
        "result": _get_result_label(check),
        "failed": check.status.is_failure,
        "needs_review": _needs_review(check, result),
        "cause": check.cause,
        "reasons": check.reasons,
        "metrics": check.metrics,
        "bounds": check.bounds,
        "changed_fraction": _get_changed_fraction(check),
        "artifacts": check.artifacts,
        "log_tail": check.log_tail,
        "action": _serialize_action(result.get_action(check)),
    }


def _serialize_action(action: SuggestedAction) -> dict[str, object]:
    return {
        "command": action.command,
        "accept_argument": action.accept_argument,
        "instruction": action.instruction,
        "suspect_reasons": action.suspect_reasons,
    }


def _get_result_label(check: CheckResult) -> str:
    """Return the status of `check`, "DRIFT", or how a reference changed."""
    return "DRIFT" if check.drifts else format_status(check)


def _is_failure_or_change(check: CheckResult) -> bool:
    """Return whether `check` is a failure, a drifting pass or a changed reference."""
    return check.status.is_failure or _get_result_label(check) != check.status.value


def _needs_review(check: CheckResult, result: RunResult) -> bool:
    """Return whether `check` needs a decision. An expected failure has had one already."""
    action = result.get_action(check)
    is_candidate = bool(action.command or action.suspect_reasons)
    return _is_failure_or_change(check) or (is_candidate and check.status is not Status.XFAIL)


def _get_sort_key(
    check: CheckResult, group_indexes: Mapping[CheckResult, int]
) -> tuple[float, ...]:
    """Sort crashes and failed launches first, because they often explain the other failures.

    Ungrouped failures follow, then each group, then other changes, each with the largest change
    first. Expected failures are next, and all other rows keep their order.
    """
    if not _is_failure_or_change(check):
        return (3,) if check.status is Status.XFAIL else (4,)
    is_root_cause = check.status is Status.CRASH or check.kind == "run"
    rank = 2 if not check.status.is_failure else 0 if is_root_cause else 1
    fraction = _get_changed_fraction(check) or 0
    return rank, group_indexes.get(check, -1), -fraction, _get_metric(check, "psnr_db", math.inf)


def _get_changed_fraction(check: CheckResult) -> float | None:
    """Return a value from 0 to 1. It is 1 for a flat, missing or resized image."""
    if check.kind == "structural" or not _is_failure_or_change(check):
        return None
    if "match_pct" in check.metrics:
        return 1 - _get_metric(check, "match_pct", 100) / 100
    is_absent = _get_result_label(check) in ("ADDED", "REMOVED")
    return 1 if is_absent or check.cause in ("flat", "shape", "missing") else None


def _get_metric(check: CheckResult, name: str, default: float) -> float:
    value = check.metrics.get(name)
    return value if isinstance(value, (int, float)) else default


def _select_image_roles(check: CheckResult) -> list[str]:
    """Return the roles of the images to embed for `check`.

    The page computes the diff from the pair, so a large diff file is omitted. It is needed for
    16-bit images, because the page decodes only their high bytes.
    """
    roles = [role for role in _IMAGE_ROLES if role in check.artifacts]
    if len(roles) == len(_IMAGE_ROLES):
        reference, actual, diff = (check.artifacts[role] for role in roles)
        try:
            if 2 * getsize(diff) > getsize(reference) + getsize(actual):
                with open(actual, "rb") as file:
                    return roles if file.read(_DEPTH_OFFSET + 1)[-1:] == b"\x10" else roles[:2]
        except (OSError, ValueError):  # `embed_file` reports these
            pass
    return roles


def _sort_images_by_priority(
    checks: Iterable[CheckResult], group_indexes: Mapping[CheckResult, int]
) -> list[tuple[CheckResult, str]]:
    """Return the (check, role) of each image of `checks`, in the order in which to embed them.

    Ungrouped failures and the first rows of each group come first, so small groups are complete.
    The images from which the page makes the other failures' thumbnails are next.
    """
    priorities: dict[tuple[CheckResult, str], int] = {}
    row_counts: dict[object, int] = {}
    for check in checks:
        group = group_indexes.get(check, check)
        row_counts[group] = row_counts.get(group, 0) + 1
        roles = _select_image_roles(check)
        for role in roles:
            if not check.status.is_failure:
                priorities[check, role] = 3
            elif row_counts[group] <= _PRIORITY_ROWS_PER_GROUP:
                priorities[check, role] = 0
            else:
                priorities[check, role] = 1 if role == "diff" or "diff" not in roles else 2
    return sorted(priorities, key=priorities.__getitem__)


class _ImageWriter:
    """Writes each distinct image into the page once, as a PNG, up to `MAX_EMBEDDED_BYTES`."""

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self.remaining_bytes = MAX_EMBEDDED_BYTES
        self._entries: dict[_FileVersion, dict[str, object]] = {}
        self._versions_by_checksums: dict[bytes, _FileVersion] = {}

    def embed_file(self, path: str) -> dict[str, object]:
        """Return the `id` of the element that contains `path` and its `size`, or an `error`."""
        try:
            version = path, get_file_signature(path)
            if version not in self._entries:
                if getsize(path) > self.remaining_bytes:
                    return {"error": "omitted, because the page reached its size limit"}
                self._entries[version] = self._write_file(version)
        except FileNotFoundError:
            return {"error": "the file did not exist when this page was written"}
        except OSError as error:
            return {"error": error.strerror}
        except (PngError, ValueError) as error:  # ValueError: `path` is not a valid file name
            return {"error": str(error)}
        return self._entries[version]

    def _write_file(self, version: _FileVersion) -> dict[str, object]:
        file_name = os.path.basename(version[0])
        source = read_image_bytes(version[0], file_name)
        # Only a file with the same checksums can be equal, so no file needs hashing.
        other_version = self._versions_by_checksums.get(source[-_CHECKSUMS_LENGTH:])
        if other_version and _has_content(other_version, source):
            return self._entries[other_version]
        data = convert_to_png(source, file_name)
        header = Header(data)
        element_id = f"image-{len(self._entries)}"
        # A data block, unlike an <img>, costs the browser nothing until the page decodes it.
        start_tag = f'<script type="text/plain" id="{element_id}">data:image/png;base64,'
        self._out.writelines((start_tag.encode(), b2a_base64(data, newline=False), b"</script>\n"))
        self._versions_by_checksums[source[-_CHECKSUMS_LENGTH:]] = version
        self.remaining_bytes -= len(data)
        return {"id": element_id, "size": [header.width, header.height]}


def _has_content(version: _FileVersion, data: bytes) -> bool:
    """Return whether the file is still at `version`, and contains `data`."""
    path, signature = version
    try:
        return read_file(path) == data and get_file_signature(path) == signature
    except OSError:  # it was removed after it was embedded
        return False


def _read_asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def _join_modules(names: Iterable[str], prologue: str = "") -> str:
    """Return a script that runs `prologue`, then the CommonJS modules `names` in order."""
    template = '((module) => {\n%s})(modules["./%s.js"] = {});'
    modules = (template % (_read_asset(f"{name}.js"), name) for name in names)
    return "\n".join(['"use strict";', prologue, *modules])


def _format_policy_hash(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{b2a_base64(digest, newline=False).decode()}'"
