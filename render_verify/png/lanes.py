"""Byte-wise arithmetic on whole rows, with big integers as vector registers.

Each byte is a lane. Its top bit is handled apart from the other seven, so that no carry or borrow
reaches the next lane.
"""

from __future__ import annotations

import zlib
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LZMA2_CHUNK_BYTES = 1 << 16
_ADLER_MAX_SUM = 65520


def load_lanes(data: bytes | bytearray) -> int:
    return int.from_bytes(data, "little")


@lru_cache(maxsize=8)
def get_threshold_table(limit: int) -> bytes:
    """Return a table for `translate` that maps each value over `limit` to 1, and others to 0."""
    return bytes(value > limit for value in range(256))


def flag_nonzero_bytes(data: bytes) -> bytearray:
    """Return 1 for each non-zero byte of `data`. A bytearray translates twice as fast as bytes."""
    return bytearray(data).translate(get_threshold_table(0))


@lru_cache(maxsize=64)
def get_masks(length: int) -> tuple[int, int]:
    """Return masks of the low seven bits, and of the top bit, of `length` lanes."""
    return load_lanes(b"\x7f" * length), load_lanes(b"\x80" * length)


def _add_lanes(x: int, y: int, length: int) -> int:
    low, top = get_masks(length)
    return ((x & low) + (y & low)) ^ ((x ^ y) & top)


def add_rows(*rows: bytes) -> bytes:
    """Return the byte-wise sum of `rows`, modulo 256."""
    length, total = len(rows[0]), load_lanes(rows[0])
    for row in rows[1:]:
        total = _add_lanes(total, load_lanes(row), length)
    return total.to_bytes(length, "little")


def subtract_lanes(x: int, y: int, length: int) -> bytes:
    """Return each `(x - y) % 256` of the first `length` lanes. `y` may have more lanes."""
    low, top = get_masks(length)
    return (((x | top) - (y & low)) ^ ((x ^ y ^ top) & top)).to_bytes(length, "little")


def compute_running_sum(data: bytes, step: int) -> bytes:
    """Add to each byte of `data` all those a multiple of `step` before it, which undoes Sub.

    That is also what xz's delta filter does, here over LZMA2 chunks that are stored uncompressed.
    """
    lzma = _import_lzma()
    if not lzma:
        return _compute_running_sum_by_doubling(data, step)
    filters = {"id": lzma.FILTER_DELTA, "dist": step}, {"id": lzma.FILTER_LZMA2, "dict_size": 4096}
    chunks = (
        data[offset : offset + _LZMA2_CHUNK_BYTES]
        for offset in range(0, len(data), _LZMA2_CHUNK_BYTES)
    )
    stream = b"".join([b"\1" + (len(chunk) - 1).to_bytes(2, "big") + chunk for chunk in chunks])
    return bytes(lzma.LZMADecompressor(lzma.FORMAT_RAW, None, filters).decompress(stream))


@lru_cache(maxsize=1)
def _import_lzma() -> Any:
    """Return the `lzma` module, or None in a Python that was built without it."""
    try:
        import lzma
    except ImportError:
        return None
    return lzma


def _compute_running_sum_by_doubling(data: bytes, step: int) -> bytes:
    total = load_lanes(data)
    while step < len(data):
        total = _add_lanes(total, total << 8 * step, len(data))
        step *= 2
    return total.to_bytes(len(data), "little")


def compute_average(x: int, y: int, length: int) -> int:
    """Return each `(x + y) // 2` of the first `length` lanes."""
    return (x & y) + ((x ^ y) >> 1 & get_masks(length)[0])


def make_paeth_predictor(length: int) -> Callable[[int, int, int], int]:
    """Return Paeth's predictor for `length` lanes of left, upper and upper-left samples.

    Sort left and up. Paeth takes the higher if upleft is in the lowest third of the range between
    them or under it, the lower if it is in the highest third or over it, and else upleft. The code
    has `subtract_lanes` and `_mark_at_least` written out, since it runs for every column.
    """
    low, top = get_masks(length)

    def predict_paeth(left: int, up: int, upleft: int) -> int:
        different = left ^ up
        order = (left | top) - (up & low)
        swap = different & (((order ^ ((order ^ left) & different)) & top) >> 7) * 0xFF
        lower, higher = left ^ swap, up ^ swap
        xor_lower, xor_higher = upleft ^ lower, upleft ^ higher
        # Each gap is exact but for its top bit, which is set where the gap is under 128.
        below, above = (upleft | top) - (lower & low), (higher | top) - (upleft & low)
        not_under = below ^ ((below ^ upleft) & xor_lower)
        not_over = above ^ ((above ^ higher) & xor_higher)
        below, above = below ^ (xor_lower & top), above ^ (xor_higher & top)
        lowest_third = (((above ^ top) >> 1 | top) - (below & low)) & below
        highest_third = (((below ^ top) >> 1 | top) - (above & low)) & above
        not_higher = ((lowest_third & not_over) ^ top) & not_under & top
        is_upleft = (highest_third ^ top) & not_over & not_higher
        return (
            higher ^ (different & (not_higher >> 7) * 0xFF) ^ (xor_lower & (is_upleft >> 7) * 0xFF)
        )

    return predict_paeth


def _mark_at_least(x: int, y: int, length: int) -> int:
    """Return the top bit of each lane in which `x` is at least `y`."""
    low, top = get_masks(length)
    by_low_bits = (x | top) - (y & low)
    # Where the top bits differ, x's own top bit decides; elsewhere the low seven do.
    return (by_low_bits ^ ((by_low_bits ^ x) & (x ^ y))) & top


def compute_maximum(a: bytes, b: bytes) -> bytes:
    return add_rows(a, compute_distance(a, b)[1].to_bytes(len(a), "little"))


def break_ties(a: bytes, b: bytes, low_a: bytes, low_b: bytes) -> tuple[bytes, bytes]:
    """Return `a` and `b`, with equal lanes set to 1 if the low byte is at least the other's."""
    length = len(a)
    x, y, low_x, low_y = map(load_lanes, (a, b, low_a, low_b))
    tied = (_mark_at_least(x, y, length) & _mark_at_least(y, x, length)) >> 7
    untied = ~(tied * 0xFF)
    x = x & untied | tied & _mark_at_least(low_x, low_y, length) >> 7
    y = y & untied | tied & _mark_at_least(low_y, low_x, length) >> 7
    return x.to_bytes(length, "little"), y.to_bytes(length, "little")


def compute_distance(a: bytes, b: bytes) -> tuple[int, int]:
    """Return as lanes each `abs(a - b)`, and the same with zero where `a` is the larger."""
    x, y = load_lanes(a), load_lanes(b)
    a_is_larger = (_mark_at_least(x, y, len(a)) >> 7) * 0xFF
    swap = (x ^ y) & a_is_larger
    deltas = (y ^ swap) - (x ^ swap)
    return deltas, deltas ^ (deltas & a_is_larger)


def sum_bytes(data: bytes | bytearray, largest: int) -> int:
    """Sum `data`, whose bytes are at most `largest`, by Adler-32s that are too short to wrap."""
    step = _ADLER_MAX_SUM // min(max(largest, 1), 255)
    return sum(
        zlib.adler32(data[offset : offset + step], 0) & 0xFFFF
        for offset in range(0, len(data), step)
    )


def match_all_channels(data: bytes, tables: list[bytes], step: int) -> bytes:
    """Return a byte a pixel of `data`: the AND of its first channels, mapped by `tables`."""
    result = -1
    for channel, table in enumerate(tables):
        result &= load_lanes(data[channel::step].translate(table))
    return result.to_bytes(len(data) // step, "little")


def interleave_planes(planes: list[bytes]) -> bytes:
    merged = bytearray(len(planes[0]) * len(planes))
    for index, plane in enumerate(planes):
        merged[index :: len(planes)] = plane
    return bytes(merged)
