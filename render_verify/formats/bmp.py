"""Uncompressed Windows bitmaps of 24 or 32 bits a pixel."""

from __future__ import annotations

import struct

from render_verify.formats.raster import RasterHeader, make_truncation_error, make_variant_error
from render_verify.png.chunks import make_corruption_error

_SUPPORTED = "uncompressed 24-bit or 32-bit BMP"
_FILE_HEADER_BYTES = 14
_INFO_HEADER_SIZES = 40, 52, 56, 108, 124  # BITMAPINFOHEADER to BITMAPV5HEADER
_MASKS_OFFSET = 54  # inside the later headers, and directly after BITMAPINFOHEADER
_BI_RGB, _BI_BITFIELDS, _BI_ALPHABITFIELDS = 0, 3, 6
_COMPRESSIONS = {1: "RLE8", 2: "RLE4", 4: "JPEG", 5: "PNG"}
_BYTE_MASKS = 0xFF, 0xFF00, 0xFF0000, 0xFF000000


def parse_header(data: bytes) -> RasterHeader | None:
    """Parse the header at the start of `data`, or return None if it is of another format."""
    if not data.startswith(b"BM"):
        return None
    offset, info_size = _unpack_fields("<II", data, 10)
    if info_size not in _INFO_HEADER_SIZES:
        raise make_variant_error(f"BMP with an OS/2 or unknown {info_size}-byte header", _SUPPORTED)
    width, height, plane_count, depth, compression = _unpack_fields("<iiHHI", data, 18)
    has_masks = compression in (_BI_BITFIELDS, _BI_ALPHABITFIELDS)
    if compression != _BI_RGB and not has_masks:
        method = _COMPRESSIONS.get(compression, f"type {compression}")
        raise make_variant_error(f"BMP with {method} compression", _SUPPORTED)
    if depth not in (24, 32):
        raise make_variant_error(f"{depth}-bit {'palette ' * (depth <= 8)}BMP", _SUPPORTED)
    header_end = _FILE_HEADER_BYTES + info_size
    channel_offsets = [2, 1, 0]  # without masks, the fourth byte of a pixel is unused
    if has_masks:
        mask_count = 4 if info_size >= 56 or compression == _BI_ALPHABITFIELDS else 3
        masks = _unpack_fields(f"<{mask_count}I", data, _MASKS_OFFSET)
        header_end = max(header_end, _MASKS_OFFSET + 4 * mask_count)
        masks = masks if any(masks[3:]) else masks[:3]
        if len(set(masks).intersection(_BYTE_MASKS[: depth // 8])) < len(masks):
            raise make_variant_error("BMP whose bit masks are not one byte a channel", _SUPPORTED)
        channel_offsets = [_BYTE_MASKS.index(mask) for mask in masks]
    if plane_count != 1 or offset < header_end:
        raise make_corruption_error(
            f"malformed BMP header: {plane_count} planes, pixels at byte {offset}"
        )
    header = RasterHeader((width, abs(height)), offset, depth // 8, channel_offsets)
    header.row_padding = -width * header.pixel_bytes % 4
    header.is_bottom_up = height > 0
    return header


def _unpack_fields(layout: str, data: bytes, offset: int) -> tuple[int, ...]:
    if len(data) < offset + struct.calcsize(layout):
        raise make_truncation_error(data, "BMP header")
    return struct.unpack_from(layout, data, offset)
