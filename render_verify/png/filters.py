"""Applying PNG's filters, and choosing the fastest method to undo each line's filter."""

from __future__ import annotations

from itertools import islice

from render_verify.png import lanes, sparse
from render_verify.png.rows import as_bytes
from render_verify.png.scanlines import AVERAGE, NONE, REPEAT, SUB, UP, Line
from render_verify.png.wavefront import unfilter_band

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from render_verify.png.rows import Row, Runs

_SAMPLE_STEP = 29  # shares no factor with a pixel's size, so it visits every channel
_PIXELS_PER_EDGE = 12  # runs are slower than the wavefront with more edges than this

# A band costs as much as a few dense rows however short it is, so it starts only at the third in
# close succession. A dense row adds to a score, and a sparse one subtracts 1.
_DENSE_ROW_SCORE = 8
_BAND_SCORE = 2 * _DENSE_ROW_SCORE
_BAND_ROWS = 768
_BAND_BYTES = 6 << 20  # fewer rows of a wide image, which are no slower and take less memory
_FIRST_BAND_ROWS = 32  # for a reader that may stop early
_MIN_BAND_WIDTH = 4


def estimate_density(residuals: bytes) -> float:
    """Estimate the share of non-zero `residuals`, scaled to exceed 1 where runs are too slow."""
    sample = residuals[_SAMPLE_STEP // 2 :: _SAMPLE_STEP]
    return (len(sample) - sample.count(0)) * _PIXELS_PER_EDGE / (len(sample) or 1)


def is_dense(residuals: bytes) -> bool:
    return estimate_density(residuals) > 1


def apply_filter(filter_type: int, row: bytes, above: bytes, pixel_bytes: int) -> bytes:
    """Return the residuals of `row`. Every prediction is known, so all lanes go at once."""
    if filter_type == NONE:
        return row
    length, shift, samples = len(row), 8 * pixel_bytes, lanes.load_lanes(row)
    if filter_type == SUB:
        return lanes.subtract_lanes(samples, samples << shift, length)
    prediction = up = lanes.load_lanes(above)
    if filter_type == AVERAGE:
        prediction = lanes.compute_average(samples << shift, up, length)
    elif filter_type != UP:
        paeth = lanes.make_paeth_predictor(length + pixel_bytes)
        prediction = paeth(samples << shift, up, up << shift)
    return lanes.subtract_lanes(samples, prediction, length)


def unfilter_lines(
    lines: Iterable[Line],
    row_bytes: int,
    pixel_bytes: int,
    above: Row | None = None,
    may_stop: bool = False,
) -> Iterator[Row]:
    """Yield a row for each of `lines`, as late as possible. A repeated row is the same object."""
    width = row_bytes // pixel_bytes
    blank = [(width, 0)]
    row = blank if above is None else above
    score, band_rows = 0, _FIRST_BAND_ROWS if may_stop else _BAND_ROWS
    lines = iter(lines)
    for line in lines:
        filter_type, data = line
        if line is REPEAT:
            pass
        elif filter_type == NONE:
            row = data
        elif filter_type == UP:
            row = lanes.add_rows(data, as_bytes(row, pixel_bytes))
        else:
            source = blank if filter_type == SUB else row  # Sub is Paeth under a blank row
            if runs := _get_runs_if_sparse(data, source, pixel_bytes):
                row = _unfilter_by_runs(line, runs, pixel_bytes)
                score = max(0, score - 1)
            elif filter_type == SUB:
                row = lanes.compute_running_sum(data, pixel_bytes)
            elif width < _MIN_BAND_WIDTH or score + _DENSE_ROW_SCORE <= _BAND_SCORE:
                row = _unfilter_dense_row(line, source, pixel_bytes)
                score += _DENSE_ROW_SCORE
            else:
                band = _read_band(
                    line, lines, min(band_rows, 2 * width, 1 + _BAND_BYTES // row_bytes)
                )
                *rows, row = unfilter_band(band, as_bytes(row, pixel_bytes), pixel_bytes)
                yield from rows
                score, band_rows = _BAND_SCORE, min(4 * band_rows, _BAND_ROWS)
        yield row


def _get_runs_if_sparse(residuals: bytes, above: Row, pixel_bytes: int) -> Runs | None:
    """Return `above` as runs if both it and `residuals` are sparse, and otherwise None."""
    if is_dense(residuals):
        return None
    if isinstance(above, bytes):
        sub_residuals = _apply_sub_filter(above, pixel_bytes)
        if is_dense(sub_residuals):
            return None
        above = _build_runs(sub_residuals, pixel_bytes)
    return above if len(above) * _PIXELS_PER_EDGE * pixel_bytes <= len(residuals) else None


def _unfilter_by_runs(line: Line, above: Runs, pixel_bytes: int) -> Runs:
    method = sparse.unfilter_average if line[0] == AVERAGE else sparse.unfilter_paeth
    return method(line[1], above, pixel_bytes)


def _unfilter_dense_row(line: Line, above: Row, pixel_bytes: int) -> Row:
    if isinstance(above, bytes):
        above = _build_runs(_apply_sub_filter(above, pixel_bytes), pixel_bytes)
    if line[0] != AVERAGE and len(above) == 1 and above[0][1] == 0:
        return lanes.compute_running_sum(line[1], pixel_bytes)
    return _unfilter_by_runs(line, above, pixel_bytes)


def _apply_sub_filter(row: bytes, pixel_bytes: int) -> bytes:
    """Return each pixel of `row` minus the pixel to its left."""
    return apply_filter(SUB, row, b"", pixel_bytes)


def _build_runs(sub_residuals: bytes, pixel_bytes: int) -> Runs:
    return sparse.unfilter_paeth(
        sub_residuals, [(len(sub_residuals) // pixel_bytes, 0)], pixel_bytes
    )


def _read_band(first: Line, lines: Iterator[Line], height: int) -> list[Line]:
    """Return `first` and more `lines`: up to `height` Paeth or Average, among 4 times as many."""
    band, row_count = [first], 1
    for line in islice(lines, 4 * height):
        band.append(line)
        row_count += line[0] >= AVERAGE
        if row_count >= height:
            break
    return band
