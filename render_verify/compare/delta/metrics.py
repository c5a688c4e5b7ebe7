"""The exact metrics of a difference, and its location.

Each is computed on one part of the rows, as built-in values that a child process can send.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import compress
from operator import mul, or_

from render_verify.compare.components import Components, find_set_runs
from render_verify.compare.delta.bands import Block
from render_verify.png import lanes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from render_verify.compare.delta.bands import Delta
    from render_verify.compare.regions import Region

    # The largest delta, the count of deltas over the tolerance, the sum of squares, the sum of
    # absolute deltas and the sum of signed deltas.
    ErrorTotals = tuple[int, int, int, int, int]
    RunBand = tuple[int, int, list[tuple[int, int]]]  # top, height, and each run's (start, end)

_PEAK = 255
_VALUES = bytes(range(256))
_SQUARE_LOW = bytes(value * value & 0xFF for value in _VALUES)
_SQUARE_HIGH = bytes(value * value >> 8 for value in _VALUES)
_SAMPLE_STEP = 61


class Metrics:
    """The unrounded metrics of `pixel_count` pixels, from each part's totals by channel."""

    def __init__(
        self, part_totals: Sequence[list[ErrorTotals]], pixel_count: int, channels: int
    ) -> None:
        channel_totals = map(_merge_totals, zip(*part_totals)) if part_totals else [(0,) * 5]
        maxima, over_counts, squares, self.absolute_sums, self.signed_sums = zip(*channel_totals)
        sample_count, square_sum = pixel_count * channels, sum(squares)
        self.pixel_count = pixel_count
        self.max_delta: int = max(maxima)
        self.over_tolerance_count: int = sum(over_counts)
        self.match_pct = 100 * (sample_count - self.over_tolerance_count) / sample_count
        self.psnr_db = (
            10 * math.log10(_PEAK**2 * sample_count / square_sum) if square_sum else math.inf
        )
        self.mean_shift: float = max(map(abs, self.signed_sums)) / pixel_count
        # 1 if each channel changed in one direction, and 0 if the deltas cancel.
        self.signed_share = sum(map(abs, self.signed_sums)) / max(sum(self.absolute_sums), 1)


def compute_totals(delta: Delta, tolerance: int) -> list[ErrorTotals]:
    """Return the totals of each channel of `delta`, alpha included."""
    return [
        _merge_totals(_iter_channel_totals(delta, channel, tolerance))
        for channel in range(delta.channels)
    ]


def _merge_totals(totals: Iterable[ErrorTotals]) -> ErrorTotals:
    maxima, over_counts, squares, absolute_sums, signed_sums = zip(*totals)
    return max(maxima), sum(over_counts), sum(squares), sum(absolute_sums), sum(signed_sums)


def _iter_channel_totals(delta: Delta, channel: int, tolerance: int) -> Iterator[ErrorTotals]:
    """Yield the totals of `channel` for all the spans of `delta`, and then for each block."""
    areas, plane = delta.span_areas.values(), delta.planes[channel]
    weighted = list(map(mul, plane, areas))
    maximum, is_over = max(plane, default=0), lanes.get_threshold_table(tolerance)
    yield (
        maximum,
        sum(compress(areas, plane.translate(is_over))),
        sum(map(mul, plane, weighted)),
        sum(weighted),
        sum(map(mul, delta.signed[channel], areas)),
    )
    for _, height, block in delta.bands:
        if not isinstance(block, Block) or not block.planes[channel]:
            continue
        values = _delete_zeros_if_sparse(block.planes[channel])
        maximum = max(values.translate(None, _VALUES[: maximum + 1]), default=maximum)
        over_count = lanes.sum_bytes(values.translate(is_over), 1) if maximum > tolerance else 0
        square_sum = lanes.sum_bytes(values.translate(_SQUARE_LOW), maximum**2)
        if max_high_byte := maximum**2 >> 8:
            square_sum += lanes.sum_bytes(values.translate(_SQUARE_HIGH), max_high_byte) << 8
        absolute_sum, negative_deltas = (
            lanes.sum_bytes(values, maximum),
            block.negative_deltas[channel],
        )
        negative_sum = (
            lanes.sum_bytes(block.as_plane(negative_deltas), maximum) if negative_deltas else 0
        )
        signed_sum = absolute_sum - 2 * negative_sum
        yield (
            maximum,
            height * over_count,
            height * square_sum,
            height * absolute_sum,
            height * signed_sum,
        )


def _delete_zeros_if_sparse(plane: bytes) -> bytearray:
    """Return `plane`, without its zeros if they are the majority. Zeros add nothing to any total.

    Deleting them from a dense plane costs more in mispredicted branches than it saves.
    """
    values, samples = bytearray(plane), plane[::_SAMPLE_STEP]
    return values.translate(None, b"\0") if 3 * samples.count(0) > 2 * len(samples) else values


def find_runs_over_tolerance(delta: Delta, tolerance: int) -> list[RunBand]:
    """Return the runs of pixels in which the delta of any channel exceeds `tolerance`."""
    is_over, differences_over = lanes.get_threshold_table(tolerance), set[int]()
    for plane in delta.planes:
        differences_over.update(compress(delta.span_areas, plane.translate(is_over)))
    run_bands: list[RunBand] = []
    for top, height, band in delta.bands:
        if isinstance(band, Block):
            masks = (bytearray(plane).translate(is_over) for plane in band.planes)
            mask = band.as_plane(reduce(or_, (lanes.load_lanes(m) for m in masks if 1 in m), 0))
            for index in range(band.row_count if 1 in mask else 0):
                row_runs = find_set_runs(mask[index * band.width : (index + 1) * band.width])
                runs = [(band.left + start, band.left + end) for start, end in row_runs]
                run_bands.append((top + index * height, height, runs))
        else:
            runs = []
            for start, end, difference in band:
                if difference in differences_over:
                    runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, end))
            run_bands.append((top, height, runs))
    return [run_band for run_band in run_bands if run_band[2]]


def find_largest_patch(run_bands: Iterable[RunBand]) -> tuple[int, Region | None]:
    """Return the area and the bounding region of the largest 4-connected set in `run_bands`."""
    components, labelled_bands, bottom = Components(), [], 0
    for top, height, runs in run_bands:
        if top != bottom:
            components.add_rows([], 0)
        labelled_bands.append((top, height, components.add_rows(runs, height)))
        bottom = top + height
    if not labelled_bands:
        return 0, None
    area = max(components.areas)
    root = components.areas.index(area)
    return area, get_bounding_region(
        (start, top, end - start, height)
        for top, height, runs in labelled_bands
        for start, end, label in runs
        if components.find_root(label) == root
    )


def locate_change(delta: Delta) -> tuple[int, list[Region]]:
    """Return the count of pixels that differ in `delta`, and their bounding region, if any."""
    changed_count, regions = sum(delta.span_areas.values()), []
    for top, height, band in delta.bands:
        if isinstance(band, Block):
            mask, width = lanes.flag_nonzero_bytes(band.as_plane(band.changed)), band.width
            changed_count += lanes.sum_bytes(mask, 1) * height
            starts = range(0, len(mask), width)
            left = min(mask.find(1, start) - start for start in starts)
            right = max(mask.rfind(1, start, start + width) + 1 - start for start in starts)
            regions.append((band.left + left, top, right - left, height * band.row_count))
        else:
            regions.append((band[0][0], top, band[-1][1] - band[0][0], height))
    return changed_count, [get_bounding_region(regions)] if regions else []


def get_bounding_region(regions: Iterable[Region]) -> Region:
    lefts, tops, rights, bottoms = zip(*((x, y, x + w, y + h) for x, y, w, h in regions))
    return min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops)
