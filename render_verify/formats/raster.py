"""Uncompressed pixels: how a file stores them, and the same pixels in the order of a PNG."""

from __future__ import annotations

from render_verify.errors import PngError
from render_verify.png.chunks import make_corruption_error, validate_size
from render_verify.png.decode import Image
from render_verify.png.encode import STORED, encode_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


class Raster:
    """Rows of grey, grey and alpha, RGB or RGBA pixels, from the top and with no padding."""

    def __init__(self, size: tuple[int, int], pixel_bytes: int, pixels: memoryview) -> None:
        self.size, self.pixel_bytes, self.pixels = size, pixel_bytes, pixels
        self.row_bytes = size[0] * pixel_bytes

    def iter_rows(self) -> Iterator[bytes]:
        for offset in range(0, len(self.pixels), self.row_bytes):
            yield self.pixels[offset : offset + self.row_bytes].tobytes()

    def to_image(self, name: str) -> Image:
        """Wrap the pixels in a PNG with no filters and no compression, which costs only copies."""
        return Image(encode_rows(self.size, self.pixel_bytes, self.iter_rows(), STORED), name)


class RasterHeader:
    """The layout of a file's pixels, which start at `offset` and have `pixel_bytes` bytes each.

    `channel_offsets` has the offset in a stored pixel of each channel of the `Raster`.
    """

    row_padding = 0
    is_bottom_up = False
    is_right_to_left = False

    def __init__(
        self, size: tuple[int, int], offset: int, pixel_bytes: int, channel_offsets: Sequence[int]
    ) -> None:
        validate_size(*size)
        self.width, self.height = size
        self.offset, self.pixel_bytes, self.channel_offsets = offset, pixel_bytes, channel_offsets

    def read_stored_pixels(self, data: bytes) -> memoryview:
        """Return the rows of the file `data` in their stored order, with their padding."""
        end = self.offset + (self.width * self.pixel_bytes + self.row_padding) * self.height
        if len(data) < end:
            raise make_truncation_error(data, "pixels")
        return memoryview(data)[self.offset : end]

    def read_raster(self, data: bytes, name: str) -> Raster:
        """Return the pixels of the file `data`. Errors start with `name`."""
        try:
            pixels = self.read_stored_pixels(data)
        except PngError as error:
            raise PngError(f"{name}: {error}") from None
        channel_count, row_bytes = len(self.channel_offsets), self.width * self.pixel_bytes
        is_ordered = list(self.channel_offsets) == list(range(self.pixel_bytes))
        if self.is_bottom_up or self.is_right_to_left or self.row_padding or not is_ordered:
            offsets = range(0, len(pixels), row_bytes + self.row_padding)
            ordered = bytearray()
            stored, row = bytearray(), bytearray()
            for offset in reversed(offsets) if self.is_bottom_up else offsets:
                above, stored = stored, bytearray(pixels[offset : offset + row_bytes])
                row = row if stored == above else self._convert_row(stored)
                ordered += row
            pixels = memoryview(ordered)
        return Raster((self.width, self.height), channel_count, pixels)

    def _convert_row(self, stored: bytearray) -> bytearray:
        """Return a copy of a stored row, with only the channels that are out of order moved."""
        channel_count, step = len(self.channel_offsets), self.pixel_bytes
        row = stored[: self.width * channel_count]
        for channel, offset in enumerate(self.channel_offsets):
            if self.is_right_to_left:
                row[channel::channel_count] = stored[offset - step :: -step]
            elif (channel, channel_count) != (offset, step):
                row[channel::channel_count] = stored[offset::step]
        return row


def make_truncation_error(data: bytes, section: str) -> PngError:
    return make_corruption_error(f"truncated: it ends after {len(data)} bytes, in the {section}")


def make_variant_error(variant: str, supported: str) -> PngError:
    return PngError(f"{variant} is not supported; save it as {supported}, or as PNG")
