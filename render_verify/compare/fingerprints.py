"""Finding the captures that equal the reference of another shot, as after a swap.

Files are grouped by a hash of their leading rows, then of their middle row, then of all their
pixels. Only a group that still holds a capture and another shot's reference goes on to the next
step, so the work is linear in the number of files.
"""

from __future__ import annotations

import zlib
from functools import partial

from render_verify.compare.pair import estimate_ms
from render_verify.errors import PngError
from render_verify.formats import open_image, read_image_bytes
from render_verify.png.pair import is_same_row, iter_row_pairs
from render_verify.png.pixels import add_alpha
from render_verify.png.rows import as_bytes
from render_verify.system.workers import run_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
    from typing import TypeVar

    from render_verify.png.decode import Image

    Key = TypeVar("Key")

# Only these prove that a file holds no image. Out of memory or an I/O error proves nothing.
INVALID_FILE_ERRORS = PngError, FileNotFoundError

Fingerprint = tuple["Hashable", ...]  # one hash for each of the first steps


def has_same_pixels(first: Image, second: Image) -> bool:
    if first is second or first.size != second.size:
        return first is second
    ((_, pairs),) = iter_row_pairs(first, second, None)
    return all(is_same_row(a, b, max(first.channels, second.channels)) for _, a, b in pairs)


def compute_fingerprint(image: Image, full_decode: bool = False) -> Fingerprint:
    """Return the hashes of `image` that a comparison has made cheap, or all with `full_decode`.

    No hash depends on the encoding.
    """
    if full_decode:
        image.decode_rows()
    return tuple(
        row_hash(image)
        for row_hash in _HASH_FUNCTIONS[: None if full_decode else 2 if image.middle_row else 1]
    )


def may_be_equal(first: Fingerprint, second: Fingerprint) -> bool:
    return all(a == b for a, b in zip(first, second))


def find_equal_images(
    captures: Mapping[Key, str],
    references: Mapping[Key, str],
    fingerprints: Mapping[str, Fingerprint],
    cores: int,
) -> dict[Key, Iterator[Key]]:
    """Map each key of `captures` to the other keys of `references` that have the same pixels.

    `fingerprints` are keyed by path, and may be incomplete. A corrupt or missing file matches
    nothing, and any other error is raised. A 16-bit sample counts by its high byte.
    """
    groups: list[tuple[list[Key], list[Key]]] = [([*captures], [*references])]
    content_hashes: dict[str, Hashable] = {}
    for step in range(len(_HASH_FUNCTIONS)):
        paths = [
            {*map(captures.__getitem__, capture_keys), *map(references.__getitem__, reference_keys)}
            for capture_keys, reference_keys in groups
            if capture_keys
        ]
        hashes = _compute_hashes(step, paths, fingerprints, content_hashes, cores)
        subgroups: dict[Hashable, tuple[list[Key], list[Key]]] = {}
        for group_index, group in enumerate(groups if paths else ()):
            for side, paths_by_key in enumerate((captures, references)):
                for key in group[side]:
                    if row_hash := hashes[paths_by_key[key]]:
                        subgroups.setdefault((group_index, row_hash), ([], []))[side].append(key)
        groups = [
            (capture_keys, reference_keys)
            for capture_keys, reference_keys in subgroups.values()
            if capture_keys and reference_keys and len({*capture_keys, *reference_keys}) > 1
        ]
    return {
        key: _iter_other_keys(key, reference_keys)
        for capture_keys, reference_keys in groups
        for key in capture_keys
        if reference_keys != [key]
    }


def _compute_hashes(
    step: int,
    groups: list[set[str]],
    fingerprints: Mapping[str, Fingerprint],
    content_hashes: dict[str, Hashable],
    cores: int,
) -> dict[str, Hashable]:
    """Map the paths in `groups` to their hash at `step`. `content_hashes` caches file hashes."""
    hashes = {
        p: fingerprints[p][step]
        for paths in groups
        for p in paths
        if len(fingerprints.get(p, ())) > step
    }
    groups = [paths for paths in groups if not paths <= hashes.keys()]
    if step:  # the first step is cheaper than hashing every file
        content_hashes |= _hash_files(
            _hash_file_content,
            {p for paths in groups for p in paths if p not in content_hashes},
            cores,
        )
    for paths in groups if step else ():
        if (
            len(distinct_contents := {content_hashes[path] for path in paths}) == 1
        ):  # equal bytes need no decoding
            hashes |= dict.fromkeys(paths, distinct_contents.pop())
    pending = {p: content_hashes.get(p, p) for paths in groups for p in paths if p not in hashes}
    paths_by_content = {content: path for path, content in pending.items()}
    read = _hash_files(partial(_hash_image_file, step), paths_by_content.values(), cores)
    return hashes | {path: read[paths_by_content[content]] for path, content in pending.items()}


def _iter_other_keys(key: Key, keys: list[Key]) -> Iterator[Key]:
    """Yield `keys` except `key`. Lists would take quadratic memory for many equal shots."""
    return (other for other in keys if other != key)


def _hash_leading_rows(image: Image) -> Hashable:
    """Hash `image` down to its first row of several colours, which the flat check has decoded."""
    checksums = []
    for y, row in _iter_distinct_rows(image):
        checksums.append((y, zlib.crc32(row)))
        if row != row[:4] * image.width:
            break
    return image.size, *checksums


def _hash_middle_row(image: Image) -> Hashable:
    row = image.decode_middle_row()
    return (zlib.crc32(as_bytes(row if image.channels == 4 else add_alpha(row), 4)),)


def _hash_all_rows(image: Image) -> Hashable:
    return _hash_bytes(
        b"".join(y.to_bytes(4, "big") + _hash_bytes(row) for y, row in _iter_distinct_rows(image))
    )


_HASH_FUNCTIONS = _hash_leading_rows, _hash_middle_row, _hash_all_rows


def _iter_distinct_rows(image: Image) -> Iterator[tuple[int, bytes]]:
    """Yield y and the RGBA pixels of each row of `image` that differs from the row above it."""
    above, previous = b"", None
    for y, row in enumerate(image.iter_rows(4)):
        if row is not previous and (pixels := as_bytes(previous := row, 4)) != above:
            above = pixels
            yield y, pixels


def _hash_image_file(step: int, path: str) -> Hashable:
    return _HASH_FUNCTIONS[step](open_image(path))


def _hash_bytes(data: bytes) -> bytes:
    import hashlib

    return hashlib.sha256(data).digest()


def _hash_file_content(path: str) -> bytes:
    return _hash_bytes(read_image_bytes(path))


def _hash_files(
    read: Callable[[str], Hashable], paths: Collection[str], cores: int
) -> dict[str, Hashable]:
    """Map each of `paths` to the result of `read`, or to None if it is corrupt or missing."""
    jobs = [partial(_hash_if_valid, read, path) for path in paths]
    return dict(zip(paths, run_jobs(jobs, [estimate_ms(path, path) for path in paths], cores)))


def _hash_if_valid(read: Callable[[str], Hashable], path: str) -> Hashable:
    try:
        return read(path)
    except INVALID_FILE_ERRORS:  # the result of the file's own check names the cause
        return None
