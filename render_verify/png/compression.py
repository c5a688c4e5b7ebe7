"""Encoding a frame as quickly as possible, provided that the file is smaller than stb's.

stb_image_write mostly chooses the Paeth filter, and it uses deflate's fixed codes. Compressing a
sample of rows in that way estimates the size of its file.
"""

from __future__ import annotations

import zlib
from functools import cache

from render_verify.png.encode import BALANCED, FASTEST, Encoder, assemble_png
from render_verify.png.filters import apply_filter
from render_verify.png.scanlines import PAETH, SUB, UP

_MAX_SIZE_RATIO = 0.82  # to the estimate, with a margin under the promised 0.85
_ESTIMATE_LEVEL = 2  # searches for matches about as long as stb_image_write does
# Filter types and zlib levels, from the quickest to encode and decode. Level 4 takes twice as long
# as level 1, and on a textured frame level 6 takes three times as long again.
_QUICK_SETTINGS = (SUB, FASTEST), (UP, FASTEST), (SUB, 4)
_SAMPLE_COUNT = 8  # pairs of adjacent rows


def compress_rows(size: tuple[int, int], pixel_bytes: int, rows: list[bytes]) -> bytes:
    """Return a PNG of `rows`, with one filter type for all that differ from the row above."""
    blank = bytes(len(rows[0]))
    row_pairs = list(zip(rows, [blank, *rows]))
    filter_type, level, strategy = _choose_settings(row_pairs, pixel_bytes)
    encoder = Encoder(len(blank), level, strategy)
    for row, above in row_pairs:
        encoder.add_row(*_filter_row(filter_type, row, above, pixel_bytes))
    return assemble_png(size, pixel_bytes, [encoder.finish_piece()])


def _filter_row(filter_type: int, row: bytes, above: bytes, pixel_bytes: int) -> tuple[bytes, int]:
    if row == above:
        return bytes(len(row)), UP
    return apply_filter(filter_type, row, above, pixel_bytes), filter_type


def _choose_settings(
    row_pairs: list[tuple[bytes, bytes]], pixel_bytes: int
) -> tuple[int, int, int]:
    """Return the first filter type, level and strategy that are small enough, or the smallest."""
    step = max(2, len(row_pairs) // _SAMPLE_COUNT)
    starts = range(min(step, len(row_pairs)) // 2, len(row_pairs), step)
    sample = [pair for y in starts for pair in row_pairs[y : y + 2]]

    @cache
    def filter_sample(filter_type: int) -> bytes:
        return b"".join([_filter_row(filter_type, *pair, pixel_bytes)[0] for pair in sample])

    @cache
    def measure_sample(
        filter_type: int, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY
    ) -> int:
        deflater = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
        return len(deflater.compress(filter_sample(filter_type)) + deflater.flush())

    max_size = _MAX_SIZE_RATIO * measure_sample(PAETH, _ESTIMATE_LEVEL, zlib.Z_FIXED)
    # On noise, searching for matches takes 40% of the time and finds almost none.
    is_noise = 2 * measure_sample(SUB, FASTEST) > len(filter_sample(SUB))
    if is_noise and measure_sample(SUB, FASTEST, zlib.Z_RLE) <= max_size:
        return SUB, FASTEST, zlib.Z_RLE
    for filter_type, level in _QUICK_SETTINGS:
        if measure_sample(filter_type, level) <= max_size:
            return filter_type, level, zlib.Z_DEFAULT_STRATEGY
    filter_type = min((SUB, UP, PAETH), key=lambda candidate: measure_sample(candidate, BALANCED))
    return filter_type, BALANCED, zlib.Z_DEFAULT_STRATEGY
