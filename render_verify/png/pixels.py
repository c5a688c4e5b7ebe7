"""From samples as a file stores them to 8-bit RGB or RGBA."""

from __future__ import annotations

import struct

from render_verify.png import lanes
from render_verify.png.chunks import GREY, GREY_ALPHA, PALETTE, RGB, SAMPLES, Png
from render_verify.png.rows import COLOUR_OF, PIXEL_OF, BoundedCache, as_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from render_verify.png.rows import Row

    PlaneSplitter = Callable[[bytes], list[bytes]]

_OPAQUE = b"\xff"
_OPAQUE_COLOUR = COLOUR_OF[b"\0\0\0" + _OPAQUE]
_INVERT = bytes(range(255, -1, -1))


def make_row_converter(png: Png, width: int) -> Callable[[Row], Row]:
    """Return a function from a stored row of `png` to RGB or RGBA. Runs stay runs."""
    if png.stores_pixels:
        return lambda row: row
    indexed = png.colour_type == PALETTE or (png.colour_type == GREY and png.depth <= 8)
    split_planes = _make_indexed_splitter(png) if indexed else _make_direct_splitter(png)

    def convert_pixels(stored: bytes) -> bytes:
        return lanes.interleave_planes(split_planes(stored))

    if png.depth < 8:
        tables = _build_unpacking_tables(png.depth)

        def unpack_samples(packed: bytes) -> bytes:
            return lanes.interleave_planes([packed.translate(table) for table in tables])[:width]

        return lambda row: convert_pixels(unpack_samples(as_bytes(row, 1)))
    pixel_of = PIXEL_OF[png.count_decoded_bytes(1)]
    colours: BoundedCache[int, int] = BoundedCache(
        lambda colour: COLOUR_OF[convert_pixels(pixel_of[colour])]
    )
    return lambda row: (
        convert_pixels(row)
        if isinstance(row, bytes)
        else [(end, colours[colour]) for end, colour in row]
    )


def add_alpha(row: Row) -> Row:
    """Return the RGB `row` as opaque RGBA."""
    if isinstance(row, bytes):
        return lanes.interleave_planes([row[0::3], row[1::3], row[2::3], _OPAQUE * (len(row) // 3)])
    return [(end, colour | _OPAQUE_COLOUR) for end, colour in row]


def _build_unpacking_tables(depth: int) -> list[bytes]:
    mask = (1 << depth) - 1
    shifts = range(8 - depth, -1, -depth)
    return [bytes([packed >> shift & mask for packed in range(256)]) for shift in shifts]


def _read_transparent_key(png: Png) -> list[int]:
    """Return the samples of the tRNS colour of `png`, without the bits above its depth."""
    return [key % (1 << png.depth) for (key,) in struct.iter_unpack(">H", png.transparency)]


def _make_indexed_splitter(png: Png) -> PlaneSplitter:
    """Return a splitter for the palette of `png`. Grey of up to 8 bits is a linear palette."""
    if png.colour_type == PALETTE:
        tables, alpha = [png.palette[channel::3] for channel in range(3)], png.transparency
    else:
        tables = [bytes(range(0, 256, 255 // ((1 << png.depth) - 1)))] * 3
        alpha = b"".join(_OPAQUE * key + b"\0" for key in _read_transparent_key(png))
    # An index beyond the palette is opaque black.
    tables = [table.ljust(256, b"\0") for table in tables]
    tables += [alpha.ljust(256, _OPAQUE)] if alpha else []
    return lambda indexes: [indexes.translate(table) for table in tables]


def _make_direct_splitter(png: Png) -> PlaneSplitter:
    pixel_bytes = png.count_decoded_bytes(1)
    sample_bytes = pixel_bytes // SAMPLES[png.colour_type]
    offset = 0 if png.halves_samples else png.sample_offset
    order = {GREY: (0, 0, 0), GREY_ALPHA: (0, 0, 0, 1), RGB: (0, 1, 2)}[png.colour_type]
    key = b"".join(sample.to_bytes(sample_bytes, "big") for sample in _read_transparent_key(png))
    matches_key = [(bytes(byte) + _OPAQUE).ljust(256, b"\0") for byte in key]

    def split_planes(stored: bytes) -> list[bytes]:
        planes = [stored[sample * sample_bytes + offset :: pixel_bytes] for sample in order]
        if key:
            planes.append(
                lanes.match_all_channels(stored, matches_key, pixel_bytes).translate(_INVERT)
            )
        return planes

    return split_planes
