"""`Image`: a PNG that is decoded once, and only as far as its readers need."""

from __future__ import annotations

from collections import deque
from itertools import chain, islice

from render_verify.errors import PngError
from render_verify.png.chunks import Png
from render_verify.png.filters import apply_filter, unfilter_lines
from render_verify.png.pixels import add_alpha, make_row_converter
from render_verify.png.rows import as_bytes, compact_row, map_rows
from render_verify.png.scanlines import REPEAT, Line, Scanlines, restarts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from render_verify.png.rows import Row


class Image:
    """A PNG whose chunks and CRCs are validated on construction. Errors start with `name`.

    It caches the lines that its readers have inflated and the rows that they have decoded, so no
    work is done twice.
    """

    def __init__(self, data: bytes, name: str, low_bytes: bool = False) -> None:
        self.name, self._data = name, data
        try:
            self.png = png = Png(data, low_bytes)
        except PngError as error:
            raise PngError(f"{name}: {error}") from None
        self.width, self.height = self.size = png.width, png.height
        self.channels = png.channels
        self.middle_row: Row | None = None  # once it has been decoded on the way to other rows
        self._scanlines = Scanlines(png, name)
        self._decoded_rows: list[Row] = []
        self._pending_rows: Iterator[Row] | None = None

    @property
    def is_decoded(self) -> bool:
        return len(self._decoded_rows) == self.height

    def open_low_bytes(self) -> Image:
        """Return the `Image` of the low bytes of a 16-bit image, whose rows hold the high bytes."""
        return Image(self._data, self.name, low_bytes=True)

    def is_stored_like(self, other: Image) -> bool:
        """Return whether equal lines under equal rows mean equal pixels here and in `other`."""
        a, b = (
            (png.width, png.height, png.colour_type, png.depth, png.transparency, png.palette)
            for png in (self.png, other.png)
        )
        return a == b and not (self.png.interlaced or other.png.interlaced)

    def validate_stream(self) -> Image:
        """Validate the whole zlib stream, which requires inflating but no unfiltering."""
        self.read_lines()
        return self

    def decode_rows(self) -> Image:
        self.read_lines()
        deque(self.iter_rows(), 0)
        return self

    def read_lines(self) -> list[Line]:
        """Return every filtered line, after validating the stream to its end."""
        return self._scanlines.read_all()

    def iter_rows(self, channels: int = 0) -> Iterator[Row]:
        """Iterate over RGB or RGBA rows. If `channels` is 4, add alpha to an image without it."""
        return (
            map_rows(add_alpha, self.iter_rows())
            if channels > self.channels
            else self._iter_cached_rows()
        )

    def iter_stored_rows(self, start: int, stop: int, above: Row) -> Iterator[Row]:
        """Iterate over stored rows `start` to `stop`, below the row `above`, without caching."""
        cached = self._decoded_rows[start:stop] if self.png.stores_pixels else []
        lines, png = self.read_lines()[start + len(cached) : stop], self.png
        above = cached[-1] if cached else above
        return chain(
            cached,
            unfilter_lines(
                lines, png.count_decoded_bytes(self.width), png.count_decoded_bytes(1), above
            ),
        )

    def has_rows(self, rows: Iterable[bytes]) -> bool:
        """Return whether the image consists of `rows`, which have its size and `channels`.

        Equal residuals under equal rows mean equal rows, and filtering is several times as fast as
        unfiltering. Either way, the stream is inflated only down to the first difference.
        """
        if not self.png.stores_pixels or self.png.interlaced:
            return all(
                as_bytes(decoded_row, self.channels) == row
                for decoded_row, row in zip(self.iter_rows(), rows)
            )
        above = bytes(self.width * self.channels)
        for line, row in zip(self._scanlines, rows):
            if line is REPEAT:
                if row != above:
                    return False
            elif line[1] != apply_filter(line[0], row, above, self.channels):
                return False
            above = row
        return True

    def decode_middle_row(self) -> Row:
        """Return the middle row. Unfilter from the last line before it that needs no row above."""
        png, middle = self.png, self.height // 2
        if self.middle_row:
            return self.middle_row
        if png.interlaced or middle < len(self._decoded_rows):
            return next(islice(self.iter_rows(), middle, None))
        lines = list(islice(self._scanlines, middle + 1))
        start = next((y for y in range(middle, 0, -1) if restarts(lines[y])), 0)
        (row,) = deque(
            unfilter_lines(
                lines[start:], png.count_decoded_bytes(self.width), png.count_decoded_bytes(1)
            ),
            1,
        )
        return make_row_converter(png, self.width)(row)

    def scan_pixels(self) -> Iterator[Row]:
        """Iterate over every pixel once, in the cheapest order: rows, or rows of Adam7 passes."""
        return (
            _iter_pass_rows(self.png, self._scanlines) if self.png.interlaced else self.iter_rows()
        )

    def _iter_cached_rows(self) -> Iterator[Row]:
        yield from (cached := self._decoded_rows.copy())
        for y in range(len(cached), self.height):
            if y == len(self._decoded_rows):
                pending = self._pending_rows or _decode_rows(self.png, self._scanlines, y)
                self._pending_rows = None  # after an error, the next reader must raise it too
                self._decoded_rows.append(next(pending))
                self._pending_rows = pending
            yield self._decoded_rows[y]


def _decode_rows(png: Png, lines: Scanlines, start: int) -> Iterator[Row]:
    rows = _iter_pass_rows(png, lines)
    return islice(_deinterlace_rows(png, rows) if png.interlaced else rows, start, None)


def _iter_pass_rows(png: Png, scanlines: Scanlines) -> Iterator[Row]:
    lines = iter(scanlines)

    def decode_pass(width: int, height: int) -> Iterator[Row]:
        sizes, convert = (
            (png.count_decoded_bytes(width), png.count_decoded_bytes(1)),
            make_row_converter(png, width),
        )
        stored = unfilter_lines(islice(lines, height), *sizes, may_stop=True)
        return map_rows(lambda row: compact_row(convert(row), png.channels), stored)

    return chain.from_iterable(
        decode_pass(len(columns), len(rows)) for columns, rows in png.list_passes()
    )


def _deinterlace_rows(png: Png, pass_rows: Iterator[Row]) -> Iterator[Row]:
    channels = png.channels
    rows = [bytearray(png.width * channels) for _ in range(png.height)]
    positions = ((columns, y) for columns, ys in png.list_passes() for y in ys)
    for row, (columns, y) in zip(pass_rows, positions):
        pixels = bytearray(as_bytes(row, channels))
        start, step = columns.start * channels, columns.step * channels
        for channel in range(channels):
            rows[y][start + channel :: step] = pixels[channel::channels]
    rows.reverse()
    while rows:
        yield bytes(rows.pop())
