"""The difference of two images, stored only for the rows in which it is not zero."""

from __future__ import annotations

import struct
from collections import defaultdict

from render_verify.compare.regions import clear_columns, clip_spans
from render_verify.png import lanes
from render_verify.png.rows import as_bytes, find_differing_spans
from render_verify.png.wide import widen_samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from typing import Union

    from render_verify.compare.regions import IgnoreMask
    from render_verify.png.pair import RowPair
    from render_verify.png.rows import Row, Spans

    Band = tuple[int, int, Union[Spans, "Block"]]  # its top, and how often each of its rows repeats

_PIXELS_PER_RUN = 8  # below this, spans take more time and memory than the row's bytes
_MAX_BLOCK_PIXELS = 12_000  # enough to make the cost of a call small, and few enough for the cache
_TRIM_PIXELS = 128
_SIGN_BITS = widen_samples(b"\x80" * 4) << 8


class Block:
    """The deltas of a few consecutive dense rows, in `width` columns from `left`.

    `planes` has a byte a pixel for each channel, or is empty for one that is equal throughout. As
    lanes, `changed` is the planes ORed, and `negative_deltas` has each one's negative deltas.
    """

    def __init__(self, pairs: list[tuple[bytes, bytes]], channels: int) -> None:
        extents = [_find_unequal_extent(a, b, _TRIM_PIXELS * channels) for a, b in pairs]
        start, stop = min(start for start, _ in extents), max(stop for _, stop in extents)
        self.left, self.width, self.row_count = (
            start // channels,
            (stop - start) // channels,
            len(pairs),
        )
        first, second = (b"".join([row[start:stop] for row in rows]) for rows in zip(*pairs))
        self.planes, self.negative_deltas, self.changed = [b""] * channels, [0] * channels, 0
        for channel in range(channels):
            a, b = first[channel::channels], second[channel::channels]
            if a != b:
                deltas, self.negative_deltas[channel] = lanes.compute_distance(a, b)
                self.planes[channel] = self.as_plane(deltas)
                self.changed |= deltas

    def as_plane(self, values: int) -> bytes:
        return values.to_bytes(self.width * self.row_count, "little")


def _find_unequal_extent(a: bytes, b: bytes, step: int) -> tuple[int, int]:
    """Return the range, in multiples of `step`, outside which unequal `a` and `b` are equal."""
    starts = range(0, len(a), step)
    first = next(
        offset for offset in starts if a[offset : offset + step] != b[offset : offset + step]
    )
    last = next(
        offset
        for offset in reversed(starts)
        if a[offset : offset + step] != b[offset : offset + step]
    )
    return first, min(last + step, len(a))


class Delta:
    """`bands` are in order from the top, and no row of them is all zero.

    `span_areas` has the pixels of each distinct difference of the spans. In that order, `signed`
    has their deltas by channel, and `planes` the absolute ones.
    """

    def __init__(self, pairs: Iterator[RowPair], channels: int, ignore_mask: IgnoreMask) -> None:
        (self.width, self.height), self.channels = ignore_mask.size, channels
        self.bands: list[Band] = []
        self.span_areas = defaultdict[int, int](int)
        self._dense_rows: list[tuple[bytes, bytes]] = []  # of the incomplete block
        self._top = self._height = 0  # of that block, and of each of its rows
        max_run_count = self.width // _PIXELS_PER_RUN
        for top, height, a, b in _group_repeated_rows(pairs, ignore_mask):
            if a == b:
                continue
            columns = ignore_mask.columns[top]
            if isinstance(a, list) and isinstance(b, list) and len(a) + len(b) <= max_run_count:
                spans = find_differing_spans(a, b)
                self._add_spans(top, height, clip_spans(spans, columns) if columns else spans)
                continue
            a, b = as_bytes(a, channels), as_bytes(b, channels)
            if columns:
                a, b = clear_columns(a, columns, channels), clear_columns(b, columns, channels)
            if a != b:
                self._add_dense_rows(top, height, a, b)
        self._flush_block()
        self.signed = _unpack_signed_deltas(self.span_areas, channels)
        self.planes = [bytes(map(abs, deltas)) for deltas in self.signed]

    def _add_spans(self, top: int, height: int, spans: Spans) -> None:
        if spans:
            self._flush_block()
            self.bands.append((top, height, spans))
            areas = self.span_areas
            for start, end, difference in spans:
                areas[difference] += (end - start) * height

    def _add_dense_rows(self, top: int, height: int, a: bytes, b: bytes) -> None:
        count = len(self._dense_rows)
        is_adjacent = (top, height) == (self._top + count * self._height, self._height)
        if not (count and is_adjacent and count * self.width < _MAX_BLOCK_PIXELS):
            self._flush_block()
            self._top, self._height = top, height
        self._dense_rows.append((a, b))

    def _flush_block(self) -> None:
        if self._dense_rows:
            self.bands.append((self._top, self._height, Block(self._dense_rows, self.channels)))
            self._dense_rows = []


def _unpack_signed_deltas(differences: Collection[int], channels: int) -> list[tuple[int, ...]]:
    """Return the deltas by channel. A bias in each lane cancels the borrows between lanes."""
    packed = [
        ((difference + _SIGN_BITS) ^ _SIGN_BITS).to_bytes(8, "little") for difference in differences
    ]
    deltas = struct.unpack(f"<{4 * len(differences)}h", b"".join(packed))
    return [deltas[channel::4] for channel in range(channels)]


def _group_repeated_rows(
    pairs: Iterator[RowPair], ignore_mask: IgnoreMask
) -> Iterator[tuple[int, int, Row, Row]]:
    """Yield the top, height and rows of each band in which rows and ignored columns repeat."""
    top = bottom = 0
    above_a: Row = b""
    above_b: Row = b""
    columns = ignore_mask.columns
    for y, a, b in pairs:
        if a is not above_a or b is not above_b or y != bottom or columns[y] is not columns[top]:
            yield top, bottom - top, above_a, above_b
            top, above_a, above_b = y, a, b
        bottom = y + 1
    yield top, bottom - top, above_a, above_b
