"""Unfiltering a band of dense rows, with its Paeth and Average rows all at once.

Such a pixel depends on its left, upper and upper-left neighbours. If each row is moved one pixel to
the right of the row above it, these lie in the two columns before its own. So a whole column is
computed at once, as one integer with a byte a sample, channel after channel.
"""

from __future__ import annotations

from itertools import accumulate

from render_verify.png import lanes
from render_verify.png.scanlines import AVERAGE, NONE, PAETH, REPEAT, SUB, UP, Line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_CACHE_LINE_BYTES = 64


def unfilter_band(lines: list[Line], above: bytes, pixel_bytes: int) -> list[bytes]:
    """Return the rows of `lines`. Only Paeth and Average need the wavefront."""
    direct_rows: list[bytes | None] = [above]  # None for a row that depends on the wavefront
    wavefront_lines: list[Line] = []
    ups: list[bytes] = []  # the Up lines since the last line of the wavefront
    for line in lines:
        (filter_type, data), row = line, direct_rows[-1]
        if filter_type >= AVERAGE:
            if row:
                wavefront_lines.append((NONE, row))
            elif ups:
                wavefront_lines.append((UP, lanes.add_rows(*ups)))
            wavefront_lines.append(line)
            row, ups = None, []
        elif filter_type != UP:
            row = lanes.compute_running_sum(data, pixel_bytes) if filter_type == SUB else data
        elif line is not REPEAT:
            row = row and lanes.add_rows(data, row)
            ups.append(data)
        direct_rows.append(row)
    wavefront_rows, rows = _unfilter_wavefront(wavefront_lines, pixel_bytes), [above]
    for line, row in zip(lines, direct_rows[1:]):
        if line[0] >= AVERAGE:
            row = next(wavefront_rows)
        rows.append(rows[-1] if line is REPEAT else row or lanes.add_rows(line[1], rows[-1]))
    return rows[1:]


def _unfilter_wavefront(lines: list[Line], pixel_bytes: int) -> Iterator[bytes]:
    """Yield the rows of the Paeth and Average `lines`. The first line's filter is None."""
    length = len(lines[0][1])
    # A None line needs no row above it, so it starts at the left edge again.
    indents = [*accumulate(lines[1:], lambda x, line: line[0] and x + pixel_bytes, initial=0)]
    skewed_length = length + max(indents)
    # Rows an odd number of cache lines apart spread a column over the whole cache.
    stride = (-(-skewed_length // _CACHE_LINE_BYTES) | 1) * _CACHE_LINE_BYTES
    band = bytearray(stride * len(lines))
    starts = [index * stride + indent for index, indent in enumerate(indents)]
    for start, (_, data) in zip(starts, lines):
        band[start : start + length] = data
    filter_types = [filter_type for filter_type, _ in lines]
    _unfilter_columns(band, filter_types, pixel_bytes, skewed_length)
    for start, filter_type in zip(starts, filter_types):
        if filter_type >= AVERAGE:
            yield bytes(band[start : start + length])


def _unfilter_columns(
    band: bytearray, filter_types: list[int], pixel_bytes: int, skewed_length: int
) -> None:
    """Replace the residuals in the first `skewed_length` bytes of each row of `band` by samples."""
    row_count, channels = len(filter_types), range(pixel_bytes)
    lane_count, stride = row_count * pixel_bytes, len(band) // row_count
    predict_column = _make_predictor(filter_types * pixel_bytes)
    low, top = lanes.get_masks(lane_count)
    slices = [(c, slice(row_count * c, row_count * (c + 1))) for c in channels]
    column = upleft = 0
    for offset in range(0, skewed_length, pixel_bytes):
        residuals = lanes.load_lanes(b"".join([band[offset + c :: stride] for c in channels]))
        up = column << 8
        prediction = predict_column(column, up, upleft)
        column = ((prediction & low) + (residuals & low)) ^ ((prediction ^ residuals) & top)
        upleft = up
        samples = bytearray(column.to_bytes(lane_count, "little"))
        for c, lane_slice in slices:
            band[offset + c :: stride] = samples[lane_slice]


def _make_predictor(filter_types: list[int]) -> Callable[[int, int, int], int]:
    """Return a function from a column's three neighbours to its predictions by `filter_types`."""
    up_lanes, average_lanes, paeth_lanes = (
        lanes.load_lanes(bytes(0xFF * (filter_type == selected) for filter_type in filter_types))
        for selected in (UP, AVERAGE, PAETH)
    )
    paeth = lanes.make_paeth_predictor(len(filter_types) + 1)  # `up` is shifted into one more lane

    def predict_column(left: int, up: int, upleft: int) -> int:
        prediction = paeth(left, up, upleft) & paeth_lanes if paeth_lanes else 0
        if up_lanes:
            prediction |= up & up_lanes
        if average_lanes:
            prediction |= lanes.compute_average(left, up, len(filter_types)) & average_lanes
        return prediction

    return predict_column
