"""A row of pixels in its two forms: plain bytes, or runs of one colour.

A run is `(end, colour)`: it starts where the one before it ends. A colour is an integer with a
16-bit lane a channel, so that two colours add in one step and a mask drops the carries.
"""

from __future__ import annotations

from render_verify.png.wide import narrow_lanes, widen_samples

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import TypeVar, Union

    Key = TypeVar("Key")
    Value = TypeVar("Value")
    Runs = list[tuple[int, int]]
    Row = Union[bytes, Runs]
    Spans = list[tuple[int, int, int]]  # (start, end, one colour less another), where not zero

MAX_PIXEL_BYTES = 6  # 16-bit RGB, whose low bytes a tRNS key needs
_MAX_CACHE_ENTRIES = 1 << 16
_BYTES_PER_RUN = 64  # of memory, roughly


class BoundedCache(dict["Key", "Value"]):
    """A function's results by argument, which are cleared at `_MAX_CACHE_ENTRIES`."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= _MAX_CACHE_ENTRIES:
            self.clear()
        value = self[key] = self._function(key)
        return value


def _make_pixel_cache(size: int) -> BoundedCache[int, bytes]:
    return BoundedCache(lambda colour: narrow_lanes(colour, size))


COLOUR_OF: BoundedCache[bytes, int] = BoundedCache(widen_samples)
PIXEL_OF = [_make_pixel_cache(size) for size in range(MAX_PIXEL_BYTES + 1)]  # by bytes a pixel
COLOUR_MASK = [widen_samples(b"\xff" * size) for size in range(MAX_PIXEL_BYTES + 1)]


def paint_runs(runs: Runs, pixel_of: BoundedCache[int, bytes]) -> bytes:
    parts = []
    start = 0
    for end, colour in runs:
        parts.append(pixel_of[colour] * (end - start))
        start = end
    return b"".join(parts)


def find_differing_spans(a: Runs, b: Runs) -> Spans:
    """Return the spans in which `a` and `b` differ, in one pass over both."""
    spans = []
    remaining_a = iter(a)
    position = end_a = colour_a = 0
    for end_b, colour_b in b:
        if end_a == position:
            end_a, colour_a = next(remaining_a)
        while end_a < end_b:
            if colour_a != colour_b:
                spans.append((position, end_a, colour_a - colour_b))
            position = end_a
            end_a, colour_a = next(remaining_a)
        if colour_a != colour_b:
            spans.append((position, end_b, colour_a - colour_b))
        position = end_b
    return spans


def as_bytes(row: Row, pixel_bytes: int) -> bytes:
    return row if isinstance(row, bytes) else paint_runs(row, PIXEL_OF[pixel_bytes])


def compact_row(row: Row, pixel_bytes: int) -> Row:
    """Return `row` as bytes if its runs would take over twice as much memory."""
    if isinstance(row, list) and len(row) * _BYTES_PER_RUN > 2 * row[-1][0] * pixel_bytes:
        return as_bytes(row, pixel_bytes)
    return row


def map_rows(function: Callable[[Row], Value], rows: Iterable[Row]) -> Iterator[Value]:
    """Map `function` over `rows`, with one call for consecutive rows that are the same object."""
    previous = None
    for row in rows:
        if row is not previous:
            previous, result = row, function(row)
        yield result
