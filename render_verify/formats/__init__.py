"""Image files of any supported format, which is detected from the content and not the suffix.

The readers of other formats than PNG are imported on first use.
"""

from __future__ import annotations

import os
import stat

from render_verify.errors import PngError
from render_verify.png.chunks import END_CHUNK, SIGNATURE, Header
from render_verify.png.decode import Image
from render_verify.png.rows import as_bytes, map_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from render_verify.formats.raster import RasterHeader
    from render_verify.png.files import Path

MAX_HEADER_BYTES = 1 << 16


def read_image_bytes(path: str, name: str = "") -> bytes:
    """Read `path`, after its header has passed. Errors start with `name`, or else with `path`."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise PngError(f"{path}: not a regular file; give the path of an image")
    with open(path, "rb", buffering=0) as file:
        _parse_header(file.read(MAX_HEADER_BYTES), name or path)
        file.seek(0)
        return file.read()


def decode_image(data: bytes, name: str) -> Image:
    """Return the `Image` of the file `data`. Errors start with `name`."""
    header = _parse_header(data, name)
    if isinstance(header, Header):
        return Image(data, name)
    return header.read_raster(data, name).to_image(name)


def open_image(path: str) -> Image:
    return decode_image(read_image_bytes(path), path)


def read_png(path: Path) -> tuple[int, int, int, bytes]:
    """Return `(width, height, bytes per pixel, pixels)` of an image file of any supported format.

    The pixels are RGBA if the file has alpha, and otherwise RGB.
    """
    image = open_image(os.fspath(path))
    rows = map_rows(lambda row: as_bytes(row, image.channels), image.iter_rows())
    return image.width, image.height, image.channels, b"".join(rows)


def read_image_size(data: bytes) -> tuple[int, int] | None:
    """Return the width and height in the header of `data`, or None if it is not readable."""
    try:
        header = _parse_header(data, "")
    except PngError:
        return None
    return header.width, header.height


def is_complete(data: bytes) -> bool:
    """Return whether `data`, which a producer may still be writing, reaches the end of an image."""
    try:
        header = _parse_header(data, "")
        if isinstance(header, Header):
            return data.endswith(END_CHUNK)
        header.read_stored_pixels(data)
    except PngError:
        return False
    return True


def convert_to_png(data: bytes, name: str, reference: bytes | None = None) -> bytes:
    """Return the image file `data` as a PNG. A PNG is returned as it is, without validation.

    For another format, return `reference` itself if that is a valid PNG of the same pixels.
    """
    header = None if data.startswith(SIGNATURE) else _parse_header(data, name)
    if header is None or isinstance(header, Header):
        return data
    from render_verify.formats.conversion import convert_raster

    return convert_raster(header.read_raster(data, name), reference)


def _parse_header(data: bytes, name: str) -> Header | RasterHeader:
    """Parse and validate the header of `data`. `Header` names any format that has no reader."""
    try:
        if not data.startswith(SIGNATURE):
            from render_verify.formats import bmp, netpbm, tga

            start = data[:MAX_HEADER_BYTES]
            for parse_header in netpbm.parse_header, bmp.parse_header, tga.parse_header:
                if header := parse_header(start):
                    return header
        return Header(data)
    except PngError as error:
        raise PngError(f"{name}: {error}") from None
