"""Inflating the image data into filtered lines, a block at a time."""

from __future__ import annotations

import zlib
from functools import lru_cache, partial
from itertools import accumulate

from render_verify.errors import PngError
from render_verify.png import adler
from render_verify.png.chunks import Png, make_corruption_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    # By filter type, the stored line that would repeat the last row.
    Repeats = dict[int, bytes]

NONE, SUB, UP, AVERAGE, PAETH = range(5)

Line = tuple[int, bytes]  # a filter type and its residuals
REPEAT: Line = (UP, b"")  # stands for any line that reproduces the row above

_BLOCK_BYTES = 1 << 19  # fits in the CPU cache, and two threads seldom contend for the GIL
_FEED_BYTES = 1 << 15  # zlib copies its unread input on every call
_HEADER_BYTES = 2
_OUT_OF_MEMORY = "Error -4 "  # Z_MEM_ERROR, of which `zlib.error` has only the text


def restarts(line: Line) -> bool:
    """Return whether `line` can be unfiltered without the row above it."""
    return line[0] <= SUB


class Scanlines:
    """A PNG's lines in stream order, inflated on demand and then cached in `read`.

    The stream is inflated raw and its Adler-32 is checked here: zlib would spend more time summing
    repeated lines than inflating them.
    """

    def __init__(self, png: Png, name: str) -> None:
        self.read: list[Line] = []
        self._png, self._stream, self._name = png, png.stream, name
        stops = accumulate(len(rows) for _, rows in png.list_passes())
        sizes = (1 + png.count_line_bytes(len(columns)) for columns, _ in png.list_passes())
        self._passes = list(zip(stops, sizes))  # where each one's lines stop, and their size
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._stream_offset = _HEADER_BYTES
        self._checksum = adler.EMPTY
        self._repeats: Repeats = {}
        self._make_error: Callable[[], Exception] | None = None

    def __iter__(self) -> Iterator[Line]:
        line_count = 0
        while line_count < len(self.read) or self._read_block():
            block = self.read[line_count:]
            line_count += len(block)
            yield from block

    def read_all(self) -> list[Line]:
        while self._read_block():
            pass
        return self.read

    def _read_block(self) -> bool:
        """Add a block of lines to `read`, and return whether any was left."""
        if self._make_error:
            raise self._make_error()
        line_count = len(self.read)
        if line_count == self._passes[-1][0]:
            return False
        stop, size = next((stop, size) for stop, size in self._passes if line_count < stop)
        # Blocks start small, since many readers want only the first few rows.
        expected_length = size * min(
            stop - line_count, 2 + line_count // 2, max(1, _BLOCK_BYTES // size)
        )
        try:
            block = self._inflate_bytes(expected_length)
            if len(block) < expected_length:
                raise self._png.make_short_stream_error()
            lines = self._split_lines(block, size)
            if line_count + len(lines) == stop:
                self._repeats = {}  # the next pass has no row above it
            if line_count + len(lines) == self._passes[-1][0]:
                self._check_end()
            self.read += lines
        except (PngError, MemoryError) as error:
            # The inflater cannot rewind, so later readers get the same error.
            self._make_error = partial(type(error), f"{self._name}: {error}")
            raise self._make_error() from None
        return True

    def _split_lines(self, block: bytes, size: int) -> list[Line]:
        """Split `block` into lines of `size` bytes, with `REPEAT` for one that repeats a row."""
        # Filters never mix the bytes of a sample, so one of the two is dropped before unfiltering.
        first, step = (1 + self._png.sample_offset, 2) if self._png.halves_samples else (1, 1)
        view, zero_lines, checksum = memoryview(block), _get_zero_lines(size), self._checksum
        lines, repeats, summed_offset = [], self._repeats or zero_lines, 0
        for offset in range(0, len(block), size):
            filter_type = block[offset]
            if filter_type in repeats and block.startswith(repeats[filter_type], offset):
                fills_block = block.startswith(view[offset:-size], offset + size)
                repeat_count = (len(block) - offset) // size if fills_block else 1
                checksum = zlib.adler32(view[summed_offset:offset], checksum)
                checksum = adler.concatenate_checksums(
                    checksum, _checksum(repeats[filter_type]), size, repeat_count
                )
                summed_offset = offset + size * repeat_count
                lines += [REPEAT] * repeat_count
                if fills_block:
                    break
                continue
            if filter_type > PAETH:
                raise make_corruption_error(f"illegal filter type {filter_type}")
            lines.append((filter_type, block[offset + first : offset + size : step]))
            repeats = (
                {**zero_lines, filter_type: block[offset : offset + size]}
                if filter_type <= SUB
                else zero_lines
            )
        self._checksum, self._repeats = zlib.adler32(view[summed_offset:], checksum), repeats
        return lines

    def _check_end(self) -> None:
        if self._inflate_bytes(1):
            raise make_corruption_error("bad zlib stream: more image data than the header implies")
        trailer = self._stream[self._stream_offset : self._stream_offset + 4]
        if not self._inflater.eof or len(trailer) < 4:
            raise make_corruption_error("bad zlib stream: truncated before its checksum")
        if int.from_bytes(trailer, "big") != self._checksum:
            raise make_corruption_error("bad zlib stream: wrong Adler-32 checksum")

    def _inflate_bytes(self, count: int) -> bytes:
        inflater = self._inflater
        parts = []
        while count and not inflater.eof:
            feed = self._stream[self._stream_offset : self._stream_offset + _FEED_BYTES]
            try:
                part = inflater.decompress(feed, count)
            except zlib.error as error:
                if str(error).startswith(_OUT_OF_MEMORY):  # the file may be valid
                    raise MemoryError from None
                raise make_corruption_error(
                    f"bad zlib stream: {str(error).rpartition(': ')[2]}"
                ) from None
            if not feed and not part:
                break
            unread = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            self._stream_offset += len(feed) - len(unread)
            parts.append(part)
            count -= len(part)
        return b"".join(parts)


@lru_cache(maxsize=8)
def _get_zero_lines(size: int) -> Repeats:
    return {filter_type: bytes([filter_type]).ljust(size, b"\0") for filter_type in (UP, PAETH)}


_checksum = lru_cache(maxsize=8)(zlib.adler32)  # of a line that repeats
