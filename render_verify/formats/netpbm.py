"""Binary PPM (P6) and PGM (P5) files with one byte a sample."""

from __future__ import annotations

import re

from render_verify.formats.raster import RasterHeader, make_variant_error
from render_verify.png.chunks import make_corruption_error

_SUPPORTED = "binary PPM (P6) or PGM (P5) with a maximum value of 255"
_CHANNEL_COUNTS = {b"P5": 1, b"P6": 3}
_OTHER_VARIANTS = {
    b"P1": "ASCII PBM (P1)",
    b"P2": "ASCII PGM (P2)",
    b"P3": "ASCII PPM (P3)",
    b"P4": "PBM (P4)",
    b"P7": "PAM (P7)",
    b"PF": "floating-point PFM",
    b"Pf": "floating-point PFM",
}
# The width, height and maximum value follow whitespace and comments. One byte ends the header.
_FIELDS = re.compile(rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,20})" * 3 + rb"\s")


class _NetpbmHeader(RasterHeader):
    def read_stored_pixels(self, data: bytes) -> memoryview:
        """Refuse extra bytes, since they mean that the pixels are shifted or the size is wrong."""
        pixels = super().read_stored_pixels(data)
        extra = data[self.offset + len(pixels) :]
        if extra and data.startswith(b"\r\n", self.offset - 1):
            raise make_corruption_error(
                'corrupted by line-ending conversion (write it in binary mode, "wb")'
            )
        if extra.strip():
            raise make_corruption_error(
                "more image data than the header implies, or a second image"
            )
        return pixels


def parse_header(data: bytes) -> RasterHeader | None:
    """Parse the header at the start of `data`, or return None if it is of another format."""
    magic = data[:2]
    if magic in _OTHER_VARIANTS and data[2:3].isspace():
        raise make_variant_error(_OTHER_VARIANTS[magic], _SUPPORTED)
    if magic not in _CHANNEL_COUNTS:
        return None
    format_name = "PPM" if magic == b"P6" else "PGM"
    fields = _FIELDS.match(data, len(magic))
    if not fields:
        raise make_corruption_error(f"truncated or malformed {format_name} header")
    width, height, maximum = map(int, fields.groups())
    if maximum != 255:
        raise make_variant_error(f"{format_name} with a maximum value of {maximum}", _SUPPORTED)
    channel_count = _CHANNEL_COUNTS[magic]
    return _NetpbmHeader((width, height), fields.end(), channel_count, range(channel_count))
