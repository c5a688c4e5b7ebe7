"""The PNG container: signature, chunks and CRCs, with an error for each kind of corruption."""

from __future__ import annotations

import struct
import zlib

from render_verify.errors import PngError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_END = 33
END_CHUNK = b"\0\0\0\0IEND\xaeB`\x82"
MAX_PIXELS = 1 << 27
MAX_SIDE = 1 << 18
SIZE_LIMIT = "2^27 pixels, and 262,144 a side"
_MAX_DEFLATE_RATIO = 1032

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}

# The first column and row of each pass, and the steps between its columns and its rows.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)

_OTHER_FORMATS = {
    b"\xff\xd8\xff": "JPEG",
    b"GIF8": "GIF",
    b"BM": "BMP",
    b"RIFF": "WebP",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"P3": "PPM",
    b"P6": "PPM",
    b"v/1\x01": "OpenEXR",
    b"DDS ": "DDS",
    b"qoif": "QOI",
    b"II+\0": "TIFF",
    b"MM\0+": "TIFF",
    b"#?RADIANCE": "Radiance HDR",
}


def make_corruption_error(cause: str) -> PngError:
    return PngError(f"{cause}; restore the file or capture it again")


def validate_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise make_corruption_error(f"illegal size {width}x{height}")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise PngError(
            f"too large: {width}x{height} is over the limit of {SIZE_LIMIT}; capture it smaller"
        )


class Header:
    """The IHDR chunk, read from a file's first `HEADER_END` bytes."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(SIGNATURE):
            raise _make_signature_error(data)
        if data[12:16] == b"CgBI":
            raise PngError(
                "Apple's CgBI variant of PNG, which Xcode makes for iOS; use the original file"
            )
        if len(data) >= 16 and data[8:16] != b"\0\0\0\x0dIHDR":
            raise make_corruption_error("the first chunk is not a valid IHDR")
        _, body = next(_iter_chunks(data))
        fields: tuple[int, ...] = struct.unpack(">IIBBBBB", body)
        self.width, self.height, self.depth, self.colour_type, *methods, interlace = fields
        self.interlaced = interlace == 1
        if self.colour_type not in SAMPLES:
            raise make_corruption_error(f"illegal colour type {self.colour_type}")
        if self.depth not in _DEPTHS.get(self.colour_type, (8, 16)):
            raise make_corruption_error(
                f"illegal bit depth {self.depth} for colour type {self.colour_type}"
            )
        if any(methods) or interlace > 1:
            raise make_corruption_error("unknown compression, filter or interlace method")
        validate_size(self.width, self.height)


class Png(Header):
    """A file's chunks, with the CRC checked of each that is read. `stream` is the zlib data.

    A 16-bit sample is read as its high byte or, with `low_bytes`, as its low one.
    """

    def __init__(self, data: bytes, low_bytes: bool = False) -> None:
        super().__init__(data)
        self.sample_offset = int(low_bytes)
        self.palette = b""
        self.transparency = b""
        pieces: list[memoryview] = []
        previous = b"IHDR"
        for name, body in _iter_chunks(data, HEADER_END):
            if name == b"IDAT":
                if pieces and previous != name:
                    raise make_corruption_error("the IDAT chunks are not consecutive")
                pieces.append(body)
            elif name == b"PLTE":
                self._read_palette(bytes(body), is_late=bool(pieces))
            elif name == b"tRNS":
                if not pieces and not self.transparency and self._fits_transparency(len(body)):
                    self.transparency = bytes(body)
            elif name == b"acTL":
                raise PngError("an animated PNG; save each frame as a file of its own")
            elif name[:1].isupper() and name != b"IEND":
                raise make_corruption_error(f"unexpected critical chunk {name.decode()}")
            previous = name
        if self.colour_type == PALETTE and not self.palette:
            raise make_corruption_error("missing palette (PLTE chunk)")
        if not pieces:
            raise make_corruption_error("no image data (IDAT chunk)")
        self.stream = pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))
        method, flags = bytes(self.stream[:2]).ljust(2, b"\0")
        if method & 0x8F != zlib.DEFLATED or flags & 0x20 or (method << 8 | flags) % 31:
            raise make_corruption_error("bad zlib stream: wrong header")
        min_stream_length = self.count_line_bytes(self.width * self.height) // _MAX_DEFLATE_RATIO
        if len(self.stream) < min_stream_length:  # before anything is sized by the header
            raise self.make_short_stream_error()

    def make_short_stream_error(self) -> PngError:
        size = f"{self.width}x{self.height}"
        return make_corruption_error(
            f"bad zlib stream: truncated, too little image data for {size}"
        )

    def _read_palette(self, body: bytes, is_late: bool) -> None:
        if self.colour_type != PALETTE:  # it only suggests colours for a limited display
            return
        if self.palette or is_late:
            raise make_corruption_error(
                "a second palette (PLTE chunk), or one after the image data"
            )
        if not 0 < len(body) <= 3 * 256 or len(body) % 3:
            raise make_corruption_error("malformed palette (PLTE chunk)")
        self.palette = body[: 3 << self.depth]

    def _fits_transparency(self, length: int) -> bool:
        """Return whether a tRNS chunk of `length` bytes is valid. libpng ignores any other."""
        if self.colour_type == PALETTE:
            return 3 * length <= len(self.palette)
        return self.colour_type in (GREY, RGB) and length == 2 * SAMPLES[self.colour_type]

    @property
    def channels(self) -> int:
        """The channel count of the decoded pixels: 4 if the file has any alpha, else 3."""
        return 4 if self.colour_type in (GREY_ALPHA, RGBA) or self.transparency else 3

    @property
    def stores_pixels(self) -> bool:
        """Whether an unfiltered row is RGB or RGBA as it stands."""
        return self.colour_type in (RGB, RGBA) and not self.transparency

    @property
    def halves_samples(self) -> bool:
        """Whether only one byte of each 16-bit sample is unfiltered. A tRNS key needs both."""
        return self.depth == 16 and not self.transparency

    def list_passes(self) -> list[tuple[range, range]]:
        """Return the columns and rows of each non-empty pass. Without interlacing there is one."""
        grids = _ADAM7 if self.interlaced else [(0, 0, 1, 1)]
        passes = ((range(x, self.width, dx), range(y, self.height, dy)) for x, y, dx, dy in grids)
        return [(columns, rows) for columns, rows in passes if columns and rows]

    def count_line_bytes(self, width: int) -> int:
        """Return the length of a line of `width` pixels in the stream, without its filter byte."""
        return (width * SAMPLES[self.colour_type] * self.depth + 7) // 8

    def count_decoded_bytes(self, width: int) -> int:
        return self.count_line_bytes(width) // (2 if self.halves_samples else 1)


def build_chunk(name: bytes, body: bytes) -> bytes:
    crc = zlib.crc32(body, zlib.crc32(name))
    return b"".join((len(body).to_bytes(4, "big"), name, body, crc.to_bytes(4, "big")))


def _iter_chunks(data: bytes, offset: int = len(SIGNATURE)) -> Iterator[tuple[bytes, memoryview]]:
    view = memoryview(data)
    name = b""
    while name != b"IEND":
        if offset + 12 > len(data):
            raise make_corruption_error(
                f"truncated: it ends after {len(data)} bytes with no IEND chunk"
            )
        length, name = struct.unpack_from(">I4s", data, offset)
        if not name.isalpha():
            raise make_corruption_error(f"corrupt chunk header at byte {offset}")
        end = offset + 8 + length
        if end + 4 > len(data):
            raise make_corruption_error(
                f"truncated: it ends after {len(data)} bytes, in chunk {name.decode()}"
            )
        is_read = name[:1].isupper() or name == b"tRNS"
        if is_read and zlib.crc32(view[offset + 4 : end]) != int.from_bytes(
            view[end : end + 4], "big"
        ):
            raise make_corruption_error(f"bad CRC in chunk {name.decode()} at byte {offset}")
        yield name, view[offset + 8 : end]
        offset = end + 4


def _make_signature_error(data: bytes) -> PngError:
    if not data:
        return make_corruption_error("empty file")
    if SIGNATURE.startswith(data):
        return make_corruption_error(
            f"truncated: it ends after {len(data)} bytes, in the signature"
        )
    if data.startswith(b"version https://git-lfs"):
        return PngError("a Git LFS pointer, not the image; run `git lfs pull`")
    if data[:12].translate(None, b"\r\n").startswith(b"\x89PNG\x1a"):
        return PngError(
            "corrupted by line-ending conversion; "
            "add `*.png binary` to .gitattributes and restore it"
        )
    for magic, name in _OTHER_FORMATS.items():
        if data.startswith(magic):
            return PngError(f"not a PNG but a file in {name} format; save it as PNG")
    return make_corruption_error("not a PNG or another supported image format: bad signature")
