"""True-colour and grey TGA files, raw or run-length encoded."""

from __future__ import annotations

import struct

from render_verify.formats.raster import RasterHeader, make_truncation_error, make_variant_error
from render_verify.png.chunks import make_corruption_error

_SUPPORTED = "24-bit or 32-bit true-colour TGA, or grey TGA"
_HEADER = struct.Struct("<BBB2xHB4xHHBB")
_COLOUR_MAPPED, _TRUE_COLOUR, _GREY = 1, 2, 3
_RUN_LENGTH_FLAG = 8  # in the image type
_RIGHT_TO_LEFT, _TOP_DOWN, _INTERLEAVED = 0x10, 0x20, 0xC0  # in the image descriptor
_TYPE_NAMES = {_COLOUR_MAPPED: "colour-mapped", _TRUE_COLOUR: "true-colour", _GREY: "grey"}
_CHANNEL_OFFSETS = {
    (_TRUE_COLOUR, 24): [2, 1, 0],
    (_TRUE_COLOUR, 32): [2, 1, 0, 3],
    (_GREY, 8): [0],
    (_GREY, 16): [0, 1],
}


class _RunLengthHeader(RasterHeader):
    def read_stored_pixels(self, data: bytes) -> memoryview:
        """Expand the packets. One may continue in the next row, as version 1 of TGA allows."""
        pixel_bytes, offset, data_length = self.pixel_bytes, self.offset, len(data)
        pixels, expected_length = bytearray(), self.width * self.height * pixel_bytes
        while len(pixels) < expected_length and offset < data_length:
            control, start = data[offset], offset + 1
            if control < 0x80:
                offset = start + (control + 1) * pixel_bytes
                pixels += data[start:offset]
            else:
                offset = start + pixel_bytes
                pixels += data[start:offset] * (control - 0x7F)
        if len(pixels) < expected_length or offset > data_length:
            raise make_truncation_error(data, "pixels")
        if len(pixels) > expected_length:
            raise make_corruption_error(
                "more image data than the header implies, in the last TGA packet"
            )
        return memoryview(pixels)


def parse_header(data: bytes) -> RasterHeader | None:
    """Parse the header at the start of `data`, or return None if it is of another format.

    TGA has no signature, so a file counts as one if its map type, image type and depth are legal.
    """
    if len(data) < _HEADER.size:
        return None
    id_length, map_type, image_type, map_length, map_depth, width, height, depth, descriptor = (
        _HEADER.unpack_from(data)
    )
    colour_type = image_type & ~_RUN_LENGTH_FLAG
    if map_type > 1 or colour_type not in _TYPE_NAMES or depth not in (1, 8, 15, 16, 24, 32):
        return None
    if (colour_type, depth) not in _CHANNEL_OFFSETS:
        raise make_variant_error(f"{depth}-bit {_TYPE_NAMES[colour_type]} TGA", _SUPPORTED)
    if descriptor & _INTERLEAVED:
        raise make_variant_error("interleaved TGA", _SUPPORTED)
    offset = _HEADER.size + id_length + map_type * map_length * ((map_depth + 7) // 8)
    header_class = _RunLengthHeader if image_type & _RUN_LENGTH_FLAG else RasterHeader
    header = header_class((width, height), offset, depth // 8, _CHANNEL_OFFSETS[colour_type, depth])
    header.is_bottom_up = not descriptor & _TOP_DOWN
    header.is_right_to_left = bool(descriptor & _RIGHT_TO_LEFT)
    return header
