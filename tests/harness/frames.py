"""Small PNG files, as bytes, for the stub demo to replay."""

import hashlib
import tempfile
import zlib
from pathlib import Path

from render_verify import write_png

SIZE = (32, 24)
BLACK, WHITE, MAGENTA = (0, 0, 0), (255, 255, 255), (255, 0, 255)


def paint_frame(*patches, size=SIZE, background=BLACK, alpha=False):
    """Return a PNG of `patches` over `background`. A patch is `((x, y, width, height), colour)`."""
    width, height = size
    pixels = [background] * (width * height)
    for (left, top, patch_width, patch_height), colour in patches:
        for y in range(top, top + patch_height):
            pixels[y * width + left : y * width + left + patch_width] = [colour] * patch_width
    data = b"".join(bytes(pixel) + b"\xff" * alpha for pixel in pixels)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "frame.png")
        write_png(path, width, height, data, 3 + alpha)
        return path.read_bytes()


def make_scene(number, *patches, **options):
    """Return a PNG of a white square whose position encodes `number`, from 0 to 9."""
    return paint_frame(((2 + 2 * number, 4, 8, 8), WHITE), *patches, **options)


def truncate_zlib_stream(png):
    """Return `png` with half of its zlib stream and a valid CRC."""
    start = png.index(b"IDAT")
    length = int.from_bytes(png[start - 4 : start], "big")
    chunk = png[start : start + 4 + length // 2]
    truncated_chunk = (
        (length // 2).to_bytes(4, "big") + chunk + zlib.crc32(chunk).to_bytes(4, "big")
    )
    return png[: start - 4] + truncated_chunk + png[start + 8 + length :]


ONE, TWO, THREE, FOUR, CHANGED = map(make_scene, (1, 2, 3, 4, 9))
FLAT = paint_frame()
DOUBLE_SIZE = make_scene(2, size=(64, 48))


def make_lfs_pointer(frame):
    oid = hashlib.sha256(frame).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(frame)}\n"
