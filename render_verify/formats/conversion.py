"""Turning an uncompressed capture into a PNG, or recognising it as its reference."""

from __future__ import annotations

from hashlib import sha256

from render_verify.errors import PngError
from render_verify.formats.raster import Raster
from render_verify.png import lanes
from render_verify.png.chunks import END_CHUNK, build_chunk
from render_verify.png.compression import compress_rows
from render_verify.png.decode import Image

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# Ancillary, private and unsafe to copy, so an editor that changes the pixels drops it.
_DIGEST_CHUNK = b"rvDG"
_DIGEST_BYTES = 32
_TRAILER_BYTES = 12 + 2 * _DIGEST_BYTES + len(END_CHUNK)


def convert_raster(raster: Raster, reference: bytes | None) -> bytes:
    """Return `reference` if it is a valid PNG of the pixels of `raster`, or else a new PNG."""
    pixel_digest = _hash_pixels(raster)
    if reference and _has_same_pixels(reference, raster, pixel_digest):
        return reference
    body = compress_rows(raster.size, raster.pixel_bytes, list(raster.iter_rows()))[
        : -len(END_CHUNK)
    ]
    return body + _build_trailer(body, pixel_digest)


def _hash_pixels(raster: Raster) -> bytes:
    digest = sha256(b"%d %d %d\n" % (*raster.size, raster.pixel_bytes))
    digest.update(raster.pixels)
    return digest.digest()


def _build_trailer(body: bytes | memoryview, pixel_digest: bytes) -> bytes:
    """Return the digest chunk and IEND. A second digest binds `pixel_digest` to all of `body`."""
    file_digest = sha256(body)
    file_digest.update(pixel_digest)
    return build_chunk(_DIGEST_CHUNK, pixel_digest + file_digest.digest()) + END_CHUNK


def _read_pixel_digest(png: bytes) -> bytes | None:
    """Return the digest of the pixels that `png` was encoded from, unless any byte has changed."""
    trailer = png[-_TRAILER_BYTES:]
    pixel_digest = trailer[8 : 8 + _DIGEST_BYTES]
    if trailer[4:8] != _DIGEST_CHUNK:
        return None
    is_intact = trailer == _build_trailer(memoryview(png)[:-_TRAILER_BYTES], pixel_digest)
    return pixel_digest if is_intact else None


def _has_same_pixels(reference: bytes, raster: Raster, pixel_digest: bytes) -> bool:
    stored_digest = _read_pixel_digest(reference)
    if stored_digest == pixel_digest:
        return True
    try:
        image = Image(reference, "")
        if image.size != raster.size or image.png.depth == 16:
            return False
        if stored_digest and image.png.count_decoded_bytes(1) == raster.pixel_bytes:
            return False
        return image.has_rows(_iter_rows_as(raster, image.channels))
    except PngError:
        return False


def _iter_rows_as(raster: Raster, channel_count: int) -> Iterator[bytes]:
    """Yield the rows as RGB or RGBA. One that would lose its alpha keeps it, and so differs."""
    step, opaque = raster.pixel_bytes, b"\xff" * raster.size[0]
    above = converted = b""
    for row in raster.iter_rows():
        if step == channel_count:
            converted = row
        elif row != above:
            planes = [row[channel::step] for channel in range(step)]
            alpha = planes.pop() if step in (2, 4) else opaque
            planes *= 3 // len(planes)
            needs_alpha = channel_count == 4 or alpha != opaque
            above, converted = (
                row,
                lanes.interleave_planes([*planes, alpha] if needs_alpha else planes),
            )
        yield converted
