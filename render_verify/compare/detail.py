"""How much of a frame has detail, which distinguishes a scene from a sky or a frame counter.

A frame is divided into 32 by 32 cells. A cell has detail if one of its pixels differs, in a channel
and by more than a tolerance, from the pixel to its left or above it, even across the cell's border.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice

from render_verify.compare.regions import Region
from render_verify.png import lanes
from render_verify.png.chunks import PALETTE
from render_verify.png.decode import Image
from render_verify.png.rows import as_bytes, map_rows
from render_verify.png.scanlines import NONE, REPEAT

Cell = tuple[int, int]  # column, row

_GRID = 32
_CENTRE = range(4, 28)
_LOSS_FACTOR = 4
_LINE_STEP = 8  # lines are read in this many passes, so that the first pass visits every cell


def count_detail_cells(image: Image, tolerance: int) -> int:
    return sum(1 for _ in _CellSearch(image, tolerance).iter_cells())


def has_central_detail(image: Image, tolerance: int) -> bool:
    return any(x in _CENTRE and y in _CENTRE for x, y in _CellSearch(image, tolerance).iter_cells())


def find_detail_loss(
    capture: Image, others: Sequence[Image], tolerance: int, changed_regions: Sequence[Region] = ()
) -> tuple[int, int] | None:
    """Detect a `capture` with under a quarter of the detail cells of each of `others`.

    Return its count and the lowest of theirs, or None. If one of `others` is known to equal
    `capture` outside `changed_regions`, passing those ends the search sooner.
    """
    if not others:
        return None
    # That image can have more detail only in the cells that the regions affect.
    changed_count = _count_affected_cells(capture.size, changed_regions) or _GRID**2
    sufficient_count = min(_GRID**2 // _LOSS_FACTOR, -(-changed_count // (_LOSS_FACTOR - 1)))
    count = len(list(islice(_CellSearch(capture, tolerance).iter_cells(), sufficient_count)))
    if count == sufficient_count:
        return None
    other_counts = []
    for other in others:
        other_counts.append(count_detail_cells(other, tolerance))
        if other_counts[-1] <= _LOSS_FACTOR * count:
            return None
    return count, min(other_counts)


def _get_cell_borders(length: int) -> list[int]:
    return [index * length // _GRID for index in range(_GRID + 1)]


def _count_affected_cells(size: tuple[int, int], regions: Sequence[Region]) -> int:
    """Return an upper bound on the cells that hold a pixel of `regions`, or one just after it."""
    xs, ys = map(_get_cell_borders, size)

    def count_cells(borders: list[int], start: int, length: int) -> int:
        return bisect_right(borders, start + length) - bisect_right(borders, start) + 1

    return sum(count_cells(xs, x, w) * count_cells(ys, y, h) for x, y, w, h in regions)


class _CellSearch:
    def __init__(self, image: Image, tolerance: int) -> None:
        self._image, self._tolerance = image, tolerance
        self._xs, self._ys = map(_get_cell_borders, image.size)
        self._pending_columns = [set(range(_GRID)) for _ in range(_GRID)]  # by row of cells

    def iter_cells(self) -> Iterator[Cell]:
        """Yield each cell with detail once, starting with those that need no unfiltering."""
        png = self._image.png
        if (
            png.depth >= 8
            and png.colour_type != PALETTE
            and not (png.interlaced or png.transparency)
        ):
            yield from self._search_residuals()
        yield from self._search_pixels()

    def _search_residuals(self) -> Iterator[Cell]:
        """Yield the cells with a residual over the tolerance, outside the first row and column.

        Every filter but None predicts a value between those of the left and upper pixels, so such
        a residual proves a larger difference from one of the two.
        """
        is_over = bytes(min(value, 256 - value) > self._tolerance for value in range(256))
        lines, pixel_bytes = self._image.read_lines(), self._image.png.count_decoded_bytes(1)
        for offset in range(1, _LINE_STEP + 1):
            for row, (top, bottom) in enumerate(zip(self._ys, self._ys[1:])):
                for line in lines[top + offset : bottom : _LINE_STEP]:
                    if line is not REPEAT and line[0] != NONE:
                        mask = bytearray(line[1]).translate(is_over)
                        mask[:pixel_bytes] = bytes(pixel_bytes)
                        yield from self._pop_cells(row, mask, pixel_bytes)

    def _search_pixels(self) -> Iterator[Cell]:
        is_over, channels = lanes.get_threshold_table(self._tolerance), self._image.channels
        rows = map_rows(lambda pixels: as_bytes(pixels, channels), self._image.iter_rows())
        above = b""
        for row, (top, bottom) in enumerate(zip(self._ys, self._ys[1:])):
            for index, pixels in enumerate(islice(rows, bottom - top)):
                if (index == 0 or pixels != above) and self._pending_columns[row]:
                    for adjacent in pixels[:channels] + pixels[:-channels], above:
                        if adjacent and adjacent != pixels:
                            deltas = lanes.compute_distance(pixels, adjacent)[0]
                            mask = bytearray(deltas.to_bytes(len(pixels), "little"))
                            yield from self._pop_cells(row, mask.translate(is_over), channels)
                above = pixels

    def _pop_cells(self, row: int, mask: bytearray, pixel_bytes: int) -> Iterator[Cell]:
        """Yield the pending cells of `row` in which `mask` has a 1, and remove them."""
        xs, pending = self._xs, self._pending_columns[row]
        if 1 in mask:
            columns = [
                x
                for x in pending
                if mask.find(1, xs[x] * pixel_bytes, xs[x + 1] * pixel_bytes) >= 0
            ]
            pending.difference_update(columns)
            yield from ((x, row) for x in columns)
