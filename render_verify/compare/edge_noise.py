"""The edge-noise rule: whether two images differ only as the output of two rasterizers does.

docs/edge-noise.md states the tests. Those that need only the deltas run first, from the top row
down, so that most real changes are decided in their first rows and nothing is decoded again.
"""

from __future__ import annotations

from render_verify.compare.delta.bands import Delta
from render_verify.compare.edge_noise_tiles import (
    MAX_TILE_SUM,
    TILE_SIZE,
    TOLERANCE,
    iter_tile_rows,
)
from render_verify.png.pair import iter_row_pairs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from render_verify.compare.regions import IgnoreMask
    from render_verify.png.decode import Image

_MAX_BIASED_TILES = 4
_SOLID_SIZE = 5


def find_failed_test(
    actual: Image, reference: Image, ignore_mask: IgnoreMask, delta: Iterable[Delta] | None = None
) -> str:
    """Return "" if `actual` differs from `reference` only by edge noise, else the measured reason.

    The images have equal sizes. `delta` has the comparison's parts from the top, if it kept them.
    """
    channels, width = max(actual.channels, reference.channels), actual.width
    if delta is None:
        parts = [] if actual is reference else iter_row_pairs(actual, reference, None)
        delta = [Delta(pairs, channels, ignore_mask) for _, pairs in parts]
    masks: dict[int, int] = {}
    channel_sums, biased_tile_count = [0] * channels, 0
    for tile_masks, biased_count, sums in iter_tile_rows(delta, width):
        biased_tile_count += biased_count
        if biased_tile_count > _MAX_BIASED_TILES:
            return (
                f"over {_MAX_BIASED_TILES} tiles of {TILE_SIZE}x{TILE_SIZE} pixels are brighter "
                f"or darker by over {MAX_TILE_SUM / TILE_SIZE**2} levels"
            )
        masks.update(tile_masks)
        for y in tile_masks:
            if reason := _find_solid_square(masks, y, width):
                return reason
        channel_sums = [total + value for total, value in zip(channel_sums, sums)]
    shift = max(map(abs, channel_sums))
    if 2 * shift > ignore_mask.compared_count:
        return f"small deltas shift a channel by {shift / ignore_mask.compared_count:.2f} levels"
    if not masks:
        return ""
    from render_verify.compare.edge_noise_pixels import find_failed_pixel_test

    return find_failed_pixel_test(actual, reference, ignore_mask, masks)


def _find_solid_square(masks: dict[int, int], bottom: int, width: int) -> str:
    """Describe the first square of differing pixels whose last row is `bottom`, or return ""."""
    top, columns = bottom - _SOLID_SIZE + 1, masks[bottom]
    for y in range(top, bottom):
        columns &= masks.get(y, 0)
    left = columns.to_bytes(width, "little").find(b"\1" * _SOLID_SIZE) if columns else -1
    if left < 0:
        return ""
    return f"all {_SOLID_SIZE}x{_SOLID_SIZE} pixels at ({left}, {top}) differ by over {TOLERANCE}"
