"""Matching the files that a launch saved to its shots."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from render_verify.formats.suffixes import READABLE_SUFFIXES, get_image_stem
from render_verify.manifest.model import CapturePass, ShotId
from render_verify.manifest.values import CROP_SEPARATOR, get_name_key, validate_nested_name
from render_verify.text import format_count, format_list

NUMBERED_NAME = re.compile(rf"screenshot_([0-9]+)(?:_([^/]+{CROP_SEPARATOR}[^/]+))?\.\w+")
SCREENSHOT_LOG_PATTERN = b"AutoScreenshot"

_MAX_LISTED_NUMBERS = 8
_MAX_LISTED_SHOTS = 50
_LOG_ENTRY = re.compile(r"AutoScreenshot ([0-9]{1,9})/([0-9]{1,9}): (.*)")
_PNG, _OTHER_READABLE, _UNREADABLE = range(3)


class ScreenshotLogEntry(NamedTuple):
    """`AutoScreenshot <position>/<total>: <text>`, where the text starts with a label."""

    position: int
    total: int
    text: str


class FrameMapping(NamedTuple):
    """`files` has the file name for each stem, in the order of saving. `errors` fail the launch."""

    files: dict[str, str]
    errors: list[str]
    unchecked_count: int
    is_named: bool


def parse_log_entries(log_lines: Sequence[str]) -> list[ScreenshotLogEntry]:
    matches = filter(None, map(_LOG_ENTRY.search, log_lines))
    return [ScreenshotLogEntry(int(m[1]), int(m[2]), m[3].rstrip()) for m in matches]


def parse_label(text: str, labels: Collection[str]) -> str:
    """Return `text` up to a " (". A label may contain that too, so the longest of `labels` wins."""
    while " (" in text and text not in labels:
        text = text.rpartition(" (")[0]
    return text


def map_frames(
    capture_pass: CapturePass,
    saved: Mapping[str, int],
    log_entries: Sequence[ScreenshotLogEntry] = (),
    may_count_from_zero: bool = False,
    label_prefix: str = "",
) -> FrameMapping:
    """Map the images in `saved`, which has the time of each by its `/`-separated name.

    `label_prefix` is a directory that is not part of a scene's labels.
    """
    names = _select_best_formats(saved, capture_pass.discovers_shots)
    stems = {get_name_key(stem): stem for shot in capture_pass.shots for stem in shot.stems}
    numbered = [name for name in names if NUMBERED_NAME.fullmatch(name)]
    logged_total = max((entry.total for entry in log_entries), default=0)
    has_named_frame = any(get_name_key(get_image_stem(name)) in stems for name in names)
    if not (capture_pass.discovers_shots or (has_named_frame and not numbered)):
        return _map_by_number(capture_pass, numbered, log_entries, may_count_from_zero)

    labels = _derive_labels(capture_pass, names, label_prefix)
    saved_stems = {name: ShotId(capture_pass.id, label).stem for name, label in labels.items()}
    keys = {name: get_name_key(stem) for name, stem in saved_stems.items()}
    indexes = {key: index for index, key in enumerate(stems)}
    files, errors = {}, []
    first_names: dict[str, str] = {}
    # Files whose times tie were most likely saved in the manifest's order.
    for name in sorted(names, key=lambda name: (saved[name], indexes.get(keys[name], 0))):
        if not (keys[name] in stems or capture_pass.discovers_shots):
            continue
        stem = stems.get(keys[name], saved_stems[name])
        if (first_name := first_names.setdefault(keys[name], name)) != name:
            errors.append(f"{first_name} and {name} are one shot; rename one")
        elif error_message := validate_nested_name(stem):
            errors.append(f"{name} cannot be a shot: {error_message}")
        else:
            files[stem] = name
    if len(saved) < logged_total:
        errors.append(f"too few frames: {len(saved)} saved, but the demo announced {logged_total}")
    return FrameMapping(files, errors, len(saved) - len(files), True)


def _rank_format(name: str) -> int:
    suffix = name.rpartition(".")[2].lower()
    return (
        _PNG if suffix == "png" else _OTHER_READABLE if suffix in READABLE_SUFFIXES else _UNREADABLE
    )


def _select_best_formats(names: Collection[str], keeps_unreadable: bool) -> list[str]:
    """Drop each file that was also saved in a better format, as by a conversion to PNG."""
    best_ranks: dict[str, int] = {}
    for name in sorted(names, key=_rank_format):
        best_ranks.setdefault(get_image_stem(name), _rank_format(name))
    extra_ranks = [_UNREADABLE] * keeps_unreadable
    return [n for n in names if _rank_format(n) in (best_ranks[get_image_stem(n)], *extra_ranks)]


def _derive_labels(capture_pass: CapturePass, names: list[str], prefix: str) -> dict[str, str]:
    """Return each file's label. An unreadable one that is its own shot keeps its suffix."""
    if not capture_pass.discovers_shots:
        return {name: get_image_stem(name) for name in names}
    readable = [name for name in names if _rank_format(name) != _UNREADABLE]
    labels = {name: name.removeprefix(prefix) for name in names}
    labels.update((name, get_image_stem(labels[name])) for name in readable)
    if capture_pass.id.scene and len(only_image := readable or names) == 1:
        labels[only_image[0]] = ""
    return labels


def _map_by_number(
    capture_pass: CapturePass,
    names: Sequence[str],
    log_entries: Sequence[ScreenshotLogEntry],
    may_count_from_zero: bool,
) -> FrameMapping:
    errors: list[str] = []
    crops: dict[str, dict[int, str]] = {}  # by stem and number
    for match in filter(None, map(NUMBERED_NAME.fullmatch, names)):
        earlier = crops.setdefault(match[2] or "", {}).setdefault(int(match[1]), match[0])
        if earlier != match[0]:
            errors.append(f"misnumbered: {earlier} and {match[0]} have one number")
    frames = crops.pop("", {})
    first = 0 if may_count_from_zero and 0 in frames else 1
    if first and 0 in frames:
        errors.append(f"misnumbered: {frames.pop(0)}; numbers start at 1")
    last = max(frames, default=first - 1)
    missing = islice((n for n in range(first, last + 1) if n not in frames), _MAX_LISTED_NUMBERS)
    if missing_text := ", ".join(map(str, missing)):
        count = format_count(last + 1 - first - len(frames), "number")
        errors.append(f"misnumbered: {count} missing before {last} ({missing_text})")

    shots, offset = capture_pass.shots, capture_pass.capture_offset
    logged_total = max((entry.total for entry in log_entries), default=0)
    needed = offset + len(shots) if offset >= 0 else -offset
    if len(frames) < needed:
        errors.append(f"too few frames: {len(frames)} saved, but the manifest needs {needed}")
    elif len(frames) < logged_total:
        errors.append(f"too few frames: {len(frames)} saved, but the demo announced {logged_total}")
    start = offset if offset >= 0 else max(last + 1 - first, logged_total) + offset
    files = {}
    for number, shot in enumerate(shots if start >= 0 else (), first + start):
        if number in frames:
            files[shot.id.stem] = frames[number]
        for stem in shot.crop_stems:
            candidates = crops.get(stem, {})
            if number in candidates or len(candidates) == 1:
                files[stem] = candidates.get(number) or next(iter(candidates.values()))
    labels = [shot.id.label for shot in shots]
    errors += _find_order_errors(labels, start, log_entries) if start >= 0 else ()
    return FrameMapping(files, errors, len(frames) - sum(label in files for label in labels), False)


def _find_order_errors(
    labels: list[str], start: int, log_entries: Sequence[ScreenshotLogEntry]
) -> list[str]:
    expected = {label: position for position, label in enumerate(labels, start + 1)}
    logged = sorted({(entry.position, parse_label(entry.text, expected)) for entry in log_entries})
    for position, label in logged:
        if expected.get(label, position) != position:
            return [
                f"wrong order: the demo captures {label} as frame {position}, "
                f"but the manifest has it as frame {expected[label]}",
                f"manifest: {_format_order([(p, name) for name, p in expected.items()], position)}",
                f"demo:     {_format_order(logged, position)}",
            ]
    return []


def _format_order(shots: list[tuple[int, str]], first_difference: int) -> str:
    """Format all of a short list, and of a long one the part near `first_difference`."""
    start = first_difference - 2 if len(shots) > _MAX_LISTED_SHOTS else 0
    names = [f"{position}={label}" for position, label in shots if position >= start]
    return format_list(names) if len(shots) > _MAX_LISTED_SHOTS else ", ".join(names)
