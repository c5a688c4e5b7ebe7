"""Writing pixels as a PNG file."""

from __future__ import annotations

import os

from render_verify.errors import RenderVerifyError
from render_verify.png.chunks import MAX_PIXELS, MAX_SIDE, SIZE_LIMIT
from render_verify.png.encode import BALANCED, COLOUR_TYPES, encode_rows
from render_verify.system.files import write_file_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Union

    Path = Union[str, os.PathLike[str]]
    Pixels = Union[bytes, bytearray, memoryview]


def encode_pixels(name: str, width: int, height: int, pixels: Pixels, pixel_bytes: int) -> bytes:
    if pixel_bytes not in tuple(COLOUR_TYPES):
        raise RenderVerifyError(f"{name}: a pixel has 1 to 4 bytes, not {pixel_bytes!r:.20}")
    data, row_bytes = bytes(pixels), width * pixel_bytes
    if min(width, height) < 1 or max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise RenderVerifyError(f"{name}: {width}x{height} is not a size of 1 to {SIZE_LIMIT}")
    if len(data) != row_bytes * height:
        raise RenderVerifyError(
            f"{name}: {width}x{height} pixels of {pixel_bytes} bytes need "
            f"{row_bytes * height} bytes, not {len(data)}"
        )
    rows = (data[offset : offset + row_bytes] for offset in range(0, len(data), row_bytes))
    return encode_rows((width, height), pixel_bytes, rows, BALANCED)


def write_png(path: Path, width: int, height: int, pixels: Pixels, bytes_per_pixel: int) -> None:
    """Write `pixels` to `path` with no flat-image check. Save frames with `save_frame`."""
    name = os.fspath(path)
    write_file_atomically(name, encode_pixels(name, width, height, pixels, bytes_per_pixel))
