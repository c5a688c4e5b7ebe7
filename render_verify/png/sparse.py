"""Unfiltering one row as runs, with Python touching only its edges and non-zero residuals."""

from __future__ import annotations

from render_verify.png.lanes import flag_nonzero_bytes
from render_verify.png.rows import COLOUR_MASK, COLOUR_OF, MAX_PIXEL_BYTES, BoundedCache
from render_verify.png.wide import make_paeth_predictor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from render_verify.png.rows import Runs


# Calling the method is quicker than indexing a subclass of dict.
_paeth, _colour_of = (
    BoundedCache(make_paeth_predictor(MAX_PIXEL_BYTES)).__getitem__,
    COLOUR_OF.__getitem__,
)


def _make_residual_finder(data: bytes) -> Callable[[int, int], int]:
    """Return `find`, where `find(1, offset)` is the next non-zero byte of `data`, or its end."""
    flags = flag_nonzero_bytes(data)
    flags.append(1)
    return flags.find


def unfilter_paeth(data: bytes, above: Runs, pixel_bytes: int) -> Runs:
    """Undo Paeth. Under a run of `above`, it predicts the left pixel, except at the run's start.

    So under a blank row, this also undoes Sub.
    """
    find, mask = _make_residual_finder(data), COLOUR_MASK[pixel_bytes]
    runs = []
    start = left = upleft = 0
    x = find(1, 0) // pixel_bytes
    for end, up in above:
        colour = up if left == upleft else left if left == up else _paeth((left, up, upleft))
        if x == start:
            after = (x + 1) * pixel_bytes
            colour = (colour + _colour_of(data[after - pixel_bytes : after])) & mask
            x = find(1, after) // pixel_bytes
        if colour != left:
            if start:
                runs.append((start, left))
            left = colour
        while x < end:
            runs.append((x, left))
            after = (x + 1) * pixel_bytes
            left = (left + _colour_of(data[after - pixel_bytes : after])) & mask
            x = find(1, after) // pixel_bytes
        start, upleft = end, up
    runs.append((start, left))
    return runs


def unfilter_average(data: bytes, above: Runs, pixel_bytes: int) -> Runs:
    """Undo Average. Under one colour and zero residuals, a pixel equal to its left one repeats."""
    find, mask = _make_residual_finder(data), COLOUR_MASK[pixel_bytes]
    runs = []
    x = left = 0
    for end, up in above:
        while x < end:
            offset = x * pixel_bytes
            residual = _colour_of(data[offset : offset + pixel_bytes])
            colour = (((left + up) >> 1 & mask) + residual) & mask
            if colour != left and x:
                runs.append((x, left))
            x = x + 1 if residual or colour != left else min(end, find(1, offset) // pixel_bytes)
            left = colour
    runs.append((x, left))
    return runs
