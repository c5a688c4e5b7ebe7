"""Binary masks for the structural checks.

A mask is a list of bands: a row with a byte of 0 or 1 a pixel, and how often that row repeats.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from render_verify.compare.components import Components, find_set_runs
from render_verify.compare.regions import Region
from render_verify.png import lanes
from render_verify.png.decode import Image
from render_verify.png.rows import PIXEL_OF, BoundedCache, map_rows, paint_runs

if TYPE_CHECKING:
    from render_verify.png.rows import Row

Mask = list[tuple[bytes, int]]

_INVERT = bytes([1, 0]).ljust(256, b"\0")


def build_colour_mask(image: Image, roi: Region, ranges: Sequence[tuple[int, int]]) -> Mask:
    """Return the mask of the pixels in `roi` whose R, G and B lie in the inclusive `ranges`."""
    x, y, width, height = roi
    channels = image.channels
    tables = [bytes(low <= value <= high for value in range(256)) for low, high in ranges]
    mask_values: BoundedCache[int, bytes] = BoundedCache(
        lambda colour: lanes.match_all_channels(PIXEL_OF[channels][colour], tables, channels)
    )

    def build_mask_row(row: Row) -> bytes:
        if isinstance(row, bytes):
            return lanes.match_all_channels(
                row[x * channels : (x + width) * channels], tables, channels
            )
        return paint_runs(row, mask_values)[x : x + width]

    mask: Mask = []
    for row in map_rows(build_mask_row, islice(image.iter_rows(), y, y + height)):
        mask.append((row, mask.pop()[1] + 1 if mask and mask[-1][0] == row else 1))
    return mask


def invert_mask(mask: Mask) -> Mask:
    return [(row.translate(_INVERT), height) for row, height in mask]


def count_set_pixels(mask: Mask) -> int:
    return sum(row.count(1) * height for row, height in mask)


def measure_perimeter(mask: Mask) -> int:
    """Count the sides of the set pixels of `mask` that face a clear pixel or the border."""
    side_count = above = 0
    for row, height in [*mask, (bytes(len(mask[0][0])), 0)]:
        bits = lanes.load_lanes(row)
        side_count += _count_ones(bits ^ above, len(row)) + height * _count_ones(
            bits ^ bits << 8, len(row) + 1
        )
        above = bits
    return side_count


def _count_ones(bits: int, length: int) -> int:
    return bits.to_bytes(length, "little").count(1)


def remove_border(mask: Mask) -> Mask:
    """Return `mask` without its outermost pixels."""
    heights = [height for _, height in mask]
    heights[0] -= 1
    heights[-1] -= 1
    return [(row[1:-1], height) for (row, _), height in zip(mask, heights) if height > 0]


def find_enclosed_areas(mask: Mask) -> list[int]:
    """Return the area of each component of `mask` that does not reach its border.

    An added border of set pixels merges all other components into the first one.
    """
    border = (b"\1" * (len(mask[0][0]) + 2), 1)
    framed = ((b"\1" + row + b"\1", height) for row, height in mask)
    return find_component_areas([border, *framed, border])[1:]


def find_component_areas(mask: Iterable[tuple[bytes, int]]) -> list[int]:
    """Return the area of each 4-connected component of `mask`, ordered by first pixel."""
    components = Components()
    for row, height in mask:
        components.add_rows(find_set_runs(row), height)
    return [size for size in components.areas if size]
