"""A comparison's deltas as the edge-noise rule reads them: masks by row and sums by tile."""

from __future__ import annotations

from functools import reduce
from itertools import groupby
from operator import or_

from render_verify.compare.delta.bands import Block
from render_verify.png import lanes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from render_verify.compare.delta.bands import Delta

    # y, the mask of the differing pixels, and each channel's signed deltas at the other pixels.
    # Each integer has one byte lane per column. A negative lane borrows from the next one.
    DeltaRow = tuple[int, int, list[int]]

TOLERANCE = 8
TILE_SIZE = 8
MAX_TILE_SUM = 96

_LANE_OFFSET = TOLERANCE * TILE_SIZE


def iter_tile_rows(
    deltas: Iterable[Delta], width: int
) -> Iterator[tuple[dict[int, int], int, list[int]]]:
    """Yield, for each changed row of tiles: masks by y, the biased tile count, and channel sums.

    A mask marks the pixels with a delta over `TOLERANCE`. Bias and sums cover the other pixels.
    """
    tile_count = -(-width // TILE_SIZE)
    length = tile_count * TILE_SIZE
    offsets = lanes.load_lanes(
        bytes([_LANE_OFFSET]) * length
    )  # they cancel the borrows between lanes
    find_biased_tiles = _make_biased_tile_finder(tile_count)
    rows = (row for delta in deltas for row in _iter_delta_rows(delta))
    for _, tile_row in groupby(rows, lambda row: row[0] // TILE_SIZE):
        ys, masks, small_deltas = zip(*tile_row)
        column_sums = [sum(channel) + offsets for channel in zip(*small_deltas)]
        biased_tiles = reduce(or_, map(find_biased_tiles, column_sums))
        channel_sums = [
            lanes.sum_bytes(sums.to_bytes(length, "little"), 2 * _LANE_OFFSET)
            - _LANE_OFFSET * length
            for sums in column_sums
        ]
        row_masks = {y: mask for y, mask in zip(ys, masks) if mask}
        yield row_masks, biased_tiles.to_bytes(length, "little").count(0x80), channel_sums


def mask_over_tolerance(planes: Iterable[bytes]) -> int:
    """Return byte lanes with 1 where any of `planes` has a value over `TOLERANCE`."""
    masks = (plane.translate(lanes.get_threshold_table(TOLERANCE)) for plane in planes)
    return reduce(or_, (lanes.load_lanes(mask) for mask in masks if 1 in mask), 0)


def _make_biased_tile_finder(tile_count: int) -> Callable[[int], int]:
    """Return a function from offset column sums to lanes with 0x80 in each biased tile's last.

    Adjacent columns add up in 16-bit lanes, and one multiplication leaves the sum of a tile's four
    such lanes in the last of them. No lane exceeds 1024, so none carries into the next.
    """
    low_bytes = lanes.load_lanes(b"\xff\0" * 4 * tile_count)
    ones = lanes.load_lanes(b"\0\0\0\0\0\0\1\0" * tile_count)
    signs, zero = ones << 15, _LANE_OFFSET * TILE_SIZE
    upper_bounds = signs - ones * (zero + MAX_TILE_SUM + 1)
    lower_bounds = signs + ones * (zero - MAX_TILE_SUM - 1)
    tile_lanes = ones * 0xFFFF

    def find_biased_tiles(columns: int) -> int:
        pairs = (columns & low_bytes) + (columns >> 8 & low_bytes)
        sums = pairs * 0x0001_0001_0001_0001 & tile_lanes
        return (upper_bounds + sums | lower_bounds - sums) & signs

    return find_biased_tiles


def _iter_delta_rows(delta: Delta) -> Iterator[DeltaRow]:
    signed_deltas = dict(zip(delta.span_areas, zip(*delta.signed)))
    for top, height, band in delta.bands:
        if isinstance(band, Block):
            rows: Iterable[tuple[int, list[int]]] = _split_block(band)
        else:
            spans = [(start, end, signed_deltas[difference]) for start, end, difference in band]
            rows = [_split_spans(spans, delta.channels)]
        for index, row in enumerate(rows):
            for y in range(top + index * height, top + (index + 1) * height):
                yield y, *row


def _split_spans(
    spans: list[tuple[int, int, tuple[int, ...]]], channel_count: int
) -> tuple[int, list[int]]:
    mask, small_deltas = 0, [0] * channel_count
    for start, end, values in spans:
        span_mask = lanes.load_lanes(b"\1" * (end - start)) << 8 * start
        if max(map(abs, values)) > TOLERANCE:
            mask |= span_mask
        else:
            small_deltas = [row + value * span_mask for row, value in zip(small_deltas, values)]
    return mask, small_deltas


def _split_block(block: Block) -> Iterator[tuple[int, list[int]]]:
    negative_planes = [block.as_plane(values) for values in block.negative_deltas]
    for start in range(0, block.width * block.row_count, block.width):
        row = slice(start, start + block.width)
        mask = mask_over_tolerance(plane[row] for plane in block.planes)
        is_small = ~(mask * 0xFF)
        small_deltas = [
            (lanes.load_lanes(plane[row]) & is_small)
            - 2 * (lanes.load_lanes(negative[row]) & is_small)
            for plane, negative in zip(block.planes, negative_planes)
        ]
        yield mask << 8 * block.left, [values << 8 * block.left for values in small_deltas]
