"""Decoding two images together, and only where they can differ.

Equal lines under equal rows give equal rows. So a stretch of equal lines is decoded once for both
images, and not at all where no differing line depends on it.
"""

from __future__ import annotations

from itertools import accumulate, compress, count, groupby
from operator import ne

from render_verify.png import lanes
from render_verify.png.decode import Image
from render_verify.png.filters import estimate_density
from render_verify.png.pixels import make_row_converter
from render_verify.png.rows import as_bytes
from render_verify.png.scanlines import AVERAGE, Line, restarts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, Optional

    from render_verify.png.rows import Row

    RowPair = tuple[int, Row, Row]
    Part = tuple[range, Iterator[RowPair]]  # the rows that it covers, and their pairs
    Offload = Optional[Callable[[Iterator[Any]], Iterator[Any]]]

_MIN_SHARED_GAP = 256  # equal lines; fewer cost less than the wavefront bands that they split
_MIN_LINE_COST = 0.1
_MIN_BYTES_FOR_OFFLOADING = 1 << 21
_MAX_BUFFERED_PIXELS = 1 << 24  # the decoded rows of a larger pair take too much memory


def iter_row_pairs(first: Image, second: Image, offload: Offload) -> list[Part]:
    """Return `(y, row, row)` for `first` and `second`, of one size. Equal rows may be omitted.

    They come in one part or, with an `offload`, in two that can run on a core each.
    """
    if first.png.depth == second.png.depth == 16:
        return [(range(first.height), _iter_16_bit_pairs(first, second, offload))]
    return _split_into_parts(first, second, offload)


def _split_into_parts(first: Image, second: Image, offload: Offload) -> list[Part]:
    """Return one part, or two if `offload` is given and the images are large enough.

    Where the images restart near halfway, each part decodes its own rows. Otherwise all rows are
    decoded first, those of `second` on another core, and then divided.
    """
    all_rows = range(first.height)
    if first.is_stored_like(second):
        lines = first.read_lines(), second.read_lines()
        lines[1][:] = (a if a == b else b for a, b in zip(*lines))  # frees the duplicates
        if offload and not _should_offload(lines[1][y] for y in _iter_differing_rows(*lines)):
            offload = None
        if offload and (middle := _find_split_row(*lines)):
            halves = all_rows[:middle], all_rows[middle:]
            return [(rows, _iter_pixel_pairs(first, second, rows, None)) for rows in halves]
        pairs = _iter_pixel_pairs(first, second, all_rows, offload)
    else:
        channels = max(first.channels, second.channels)
        if first.width * first.height * channels < _MIN_BYTES_FOR_OFFLOADING:
            offload = None
        rows = second.iter_rows(channels)
        pairs = zip(count(), first.iter_rows(channels), offload(rows) if offload else rows)
    if not offload or first.width * first.height > _MAX_BUFFERED_PIXELS:
        return [(all_rows, pairs)]
    decoded = list(pairs)
    half = len(decoded) // 2
    middle = decoded[half][0]
    return [(all_rows[:middle], iter(decoded[:half])), (all_rows[middle:], iter(decoded[half:]))]


def _iter_16_bit_pairs(first: Image, second: Image, offload: Offload) -> Iterator[RowPair]:
    """Yield rows that differ as two 16-bit images do: by their high bytes, or else by 1."""
    channels, top = max(first.channels, second.channels), 0
    low_pairs = _iter_all_pairs(first.open_low_bytes(), second.open_low_bytes())
    if offload and _should_offload(second.read_lines()):
        low_pairs = offload(low_pairs)
    for (pair, low), repeats in groupby(zip(_iter_all_pairs(first, second), low_pairs)):
        if low[0] != low[1]:
            pair = lanes.break_ties(*(as_bytes(row, channels) for row in (*pair, *low)))
        rows = range(top, top := top + len(list(repeats)))
        yield from ((y, *pair) for y in rows)


def _iter_all_pairs(first: Image, second: Image) -> Iterator[tuple[Row, Row]]:
    """Yield a pair for each row of `first` and `second`. Blank rows may replace equal ones."""
    blank, next_y = [(first.width, 0)], 0
    for y, a, b in _split_into_parts(first, second, None)[0][1]:
        yield from [(blank, blank)] * (y - next_y) + [(a, b)]
        next_y = y + 1
    yield from [(blank, blank)] * (first.height - next_y)


def _find_split_row(lines_a: list[Line], lines_b: list[Line]) -> int:
    """Return a row at which both images restart, with about half of the cost above it, or 0."""
    differing = list(_iter_differing_rows(lines_a, lines_b))
    costs = list(accumulate(_estimate_line_cost(lines_b[y]) for y in differing))
    low, middle, high = (
        next(y for y, cost in zip(differing, costs) if 4 * cost >= quarters * costs[-1])
        for quarters in (1, 2, 3)
    )
    rows = (y for y in range(low, high + 1) if restarts(lines_a[y]) and restarts(lines_b[y]))
    return min(rows, key=lambda y: abs(y - middle), default=0)


def _estimate_line_cost(line: Line) -> float:
    """Estimate the cost of `line`: it grows with density, and doubles for Paeth and Average."""
    return min(1, _MIN_LINE_COST + estimate_density(line[1])) * (2 if line[0] >= AVERAGE else 1)


def _iter_pixel_pairs(
    first: Image, second: Image, rows: range, offload: Offload
) -> Iterator[RowPair]:
    convert = make_row_converter(first.png, first.width)
    previous_a = previous_b = None
    middle = first.height // 2
    for y, a, b in _PairDecoder(first, second, rows, offload).iter_pairs():
        if a is not previous_a or b is not previous_b:
            previous_a, previous_b, pixels = a, b, (convert(a), convert(b))
        if y == middle:
            first.middle_row, second.middle_row = pixels
        yield y, *pixels


def _iter_differing_rows(lines_a: list[Line], lines_b: list[Line]) -> Iterator[int]:
    return compress(count(), map(ne, lines_a, lines_b))


class _PairDecoder:
    """Decodes `rows` of two images. `_a` and `_b` are each one's stored row above row `_y`."""

    def __init__(self, first: Image, second: Image, rows: range, offload: Offload) -> None:
        self._first, self._second, self._rows = first, second, rows
        self._lines_a, self._lines_b = first.read_lines(), second.read_lines()
        self._offload = None if second.is_decoded else offload
        self._pixel_bytes = first.png.count_decoded_bytes(1)
        self._a: Row = [(first.png.count_decoded_bytes(first.width) // self._pixel_bytes, 0)]
        self._b: Row = self._a
        self._y = rows.start

    def iter_pairs(self) -> Iterator[RowPair]:
        for start, stop in _iter_differing_ranges(self._lines_a, self._lines_b, self._rows):
            yield from self._decode_while_rows_differ(start)
            self._skip_equal_rows(start)
            yield from self._decode_both(stop)
        yield from self._decode_while_rows_differ(self._rows.stop)

    def _decode_while_rows_differ(self, stop: int) -> Iterator[RowPair]:
        """Decode equal lines up to `stop`. Under differing rows they differ, until a restart."""
        stop = next((y for y in range(self._y, stop) if restarts(self._lines_a[y])), stop)
        pairs = self._decode_both(stop, may_offload=False)
        while not is_same_row(self._a, self._b, self._pixel_bytes) and (pair := next(pairs, None)):
            yield pair

    def _skip_equal_rows(self, stop: int) -> None:
        """Advance to row `stop`. If it needs the row above, decode that once for both images."""
        lines = self._lines_a
        if not (restarts(lines[stop]) and restarts(self._lines_b[stop])):
            start = next((y for y in range(stop - 1, self._y, -1) if restarts(lines[y])), self._y)
            image = self._second if self._second.is_decoded else self._first
            for row in image.iter_stored_rows(start, stop, self._a):
                self._a = self._b = row
        self._y = stop

    def _decode_both(self, stop: int, may_offload: bool = True) -> Iterator[RowPair]:
        rows_a = self._first.iter_stored_rows(self._y, stop, self._a)
        rows_b = self._second.iter_stored_rows(self._y, stop, self._b)
        if may_offload and self._offload and _should_offload(self._lines_b[self._y : stop]):
            rows_b = self._offload(rows_b)
        for self._a, self._b in zip(rows_a, rows_b):
            self._y += 1
            yield self._y - 1, self._a, self._b


def _should_offload(lines: Iterable[Line]) -> bool:
    return sum(len(data) for _, data in lines) >= _MIN_BYTES_FOR_OFFLOADING


def is_same_row(a: Row, b: Row, pixel_bytes: int) -> bool:
    if type(a) is type(b):
        return a == b
    return as_bytes(a, pixel_bytes) == as_bytes(b, pixel_bytes)


def _iter_differing_ranges(
    lines_a: list[Line], lines_b: list[Line], rows: range
) -> Iterator[tuple[int, int]]:
    """Yield `(start, stop)` of each group of differing lines in `rows`, with its short gaps."""
    start = stop = 0
    for y in filter(rows.__contains__, _iter_differing_rows(lines_a, lines_b)):
        if not stop:
            start = y
        elif y - stop >= _MIN_SHARED_GAP:
            yield start, stop
            start = y
        stop = y + 1
    if stop:
        yield start, stop
