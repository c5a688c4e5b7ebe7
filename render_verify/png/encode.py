"""Writing 8-bit PNGs, at almost no cost for a row that repeats the one above."""

from __future__ import annotations

import struct
import zlib
from itertools import groupby

from render_verify.png import adler
from render_verify.png.chunks import GREY, GREY_ALPHA, RGB, RGBA, SIGNATURE, build_chunk
from render_verify.png.scanlines import NONE, UP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

COLOUR_TYPES = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGBA}  # by bytes a pixel
STORED, FASTEST, BALANCED = 0, 1, 6

_ZLIB_HEADER = b"\x78\x01"
_LAST_BLOCK = b"\x03\0"  # an empty one
_MIN_BYTES_FOR_SPLICE = 1024

Piece = tuple[bytes, int, int]  # deflated lines, and their Adler-32 and length when inflated


class Encoder:
    """Deflates consecutive rows. A repeat is deflated once, and spliced in after a full flush.

    A full flush ends on a byte boundary, and nothing after it refers to what came before.
    """

    def __init__(self, row_bytes: int, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> None:
        self._deflater = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
        self._repeat = repeat = bytes([UP]).ljust(1 + row_bytes, b"\0")
        deflated = self._deflater.compress(repeat) + self._deflater.flush(zlib.Z_FULL_FLUSH)
        self._repeat_piece = deflated, zlib.adler32(repeat)
        self._parts: list[bytes] = []
        self._length = 0
        self._checksum = adler.EMPTY

    def add_row(self, residuals: bytes, filter_type: int = NONE) -> None:
        self._deflate_lines(bytes([filter_type]) + residuals)

    def repeat_row(self, repeat_count: int) -> None:
        """Repeat the last row `repeat_count` times, as Up lines of zeros."""
        length = len(self._repeat)
        if repeat_count and length < _MIN_BYTES_FOR_SPLICE:
            self._deflate_lines(self._repeat * repeat_count)
        elif repeat_count:
            deflated, checksum = self._repeat_piece
            self._parts += self._deflater.flush(zlib.Z_FULL_FLUSH), deflated * repeat_count
            self._checksum = adler.concatenate_checksums(
                self._checksum, checksum, length, repeat_count
            )
            self._length += length * repeat_count

    def _deflate_lines(self, lines: bytes) -> None:
        self._parts.append(self._deflater.compress(lines))
        self._checksum = zlib.adler32(lines, self._checksum)
        self._length += len(lines)

    def finish_piece(self) -> Piece:
        self._parts.append(self._deflater.flush(zlib.Z_FULL_FLUSH))
        return b"".join(self._parts), self._checksum, self._length


def encode_rows(
    size: tuple[int, int], pixel_bytes: int, rows: Iterable[bytes], level: int
) -> bytes:
    """Return a PNG of `rows`, unfiltered, at the zlib compression `level`."""
    encoder = Encoder(size[0] * pixel_bytes, level)
    for row, repeats in groupby(rows):
        encoder.add_row(row)
        encoder.repeat_row(sum(1 for _ in repeats) - 1)
    return assemble_png(size, pixel_bytes, [encoder.finish_piece()])


def assemble_png(
    size: tuple[int, int], pixel_bytes: int, pieces: Collection[Piece], extra: bytes = b""
) -> bytes:
    """Return a PNG of `pieces` in order. `extra` holds complete chunks to follow the header."""
    checksum = adler.EMPTY
    for _, piece_checksum, length in pieces:
        checksum = adler.concatenate_checksums(checksum, piece_checksum, length)
    deflated = (piece[0] for piece in pieces)
    stream = b"".join([_ZLIB_HEADER, *deflated, _LAST_BLOCK, checksum.to_bytes(4, "big")])
    header = struct.pack(">IIBBBBB", *size, 8, COLOUR_TYPES[pixel_bytes], 0, 0, 0)
    chunks = (
        build_chunk(b"IHDR", header),
        extra,
        build_chunk(b"IDAT", stream),
        build_chunk(b"IEND", b""),
    )
    return b"".join((SIGNATURE, *chunks))
