"""Measuring a pair in one or two parts, the second of which may run in a child process.

A part of a very large frame is measured in strips, so that few deltas are in memory at once.
"""

from __future__ import annotations

from itertools import chain, groupby

from render_verify.compare.delta.bands import Delta
from render_verify.compare.delta.diff import encode_diff_piece, write_diff
from render_verify.compare.delta.metrics import (
    Metrics,
    compute_totals,
    find_largest_patch,
    find_runs_over_tolerance,
    get_bounding_region,
    locate_change,
)
from render_verify.png.pair import iter_row_pairs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from render_verify.compare.policy import Thresholds
    from render_verify.compare.regions import IgnoreMask, Region
    from render_verify.png.decode import Image
    from render_verify.png.pair import Offload, RowPair

_MAX_STRIP_PIXELS = 1 << 22


class Measurement:
    """The measurements of two `images` of one size. Call `compute_metrics` before other methods.

    Creating it starts the child process, if there is an `offload` and a second part.
    """

    def __init__(
        self,
        images: tuple[Image, Image],
        ignore_mask: IgnoreMask,
        thresholds: Thresholds,
        diff_path: str | None,
        offload: Offload,
    ) -> None:
        self.images, self.ignore_mask, self.thresholds = images, ignore_mask, thresholds
        self._diff_path, self._channels = diff_path, max(image.channels for image in images)
        self._first_deltas: list[Delta] = []  # the top strip, once it has been measured
        self._first_stop = 0
        self._run_bands: tuple[Any, ...] = ()
        parts = [] if images[0] is images[1] else iter_row_pairs(*images, offload)
        self._stages = [self._measure_part(*part) for part in parts]
        if offload:
            self._stages[1:] = map(offload, self._stages[1:])

    def close(self) -> None:
        """Free the images now: each stage refers back to this object, and collections are rare."""
        self._stages.clear()

    def __iter__(self) -> Iterator[Delta]:
        """Yield the `Delta` of each strip from the top. All but the first are decoded again."""
        yield from self._first_deltas
        rows = range(self._first_stop, self.images[0].height)
        if rows and self._stages:
            ((_, pairs),) = iter_row_pairs(*self.images, None)
            later_pairs = (pair for pair in pairs if pair[0] in rows)
            yield from (delta for _, delta in self._iter_strips(rows, later_pairs))

    def compute_metrics(self) -> Metrics:
        totals, self._run_bands = list(zip(*map(next, self._stages))) or ((), ())
        return Metrics(list(chain(*totals)), self.ignore_mask.compared_count, self._channels)

    def find_largest_patch(self) -> tuple[int, Region | None]:
        run_bands, tolerance = self._run_bands, self.thresholds.per_pixel_tol
        if None in run_bands:
            run_bands = tuple(find_runs_over_tolerance(delta, tolerance) for delta in self)
        return find_largest_patch(chain(*run_bands))

    def locate_change_and_write_diff(self) -> tuple[int, Region]:
        """Return the count and the bounding region of the changed pixels, of which one exists."""
        counts, regions, pieces = zip(*chain(*map(next, self._stages)))
        if self._diff_path:
            write_diff(self._diff_path, self.ignore_mask.size, pieces)
        return sum(counts), get_bounding_region(chain(*regions))

    def _measure_part(self, rows: range, pairs: Iterator[RowPair]) -> Iterator[Any]:
        """Yield what the verdict needs from `rows`, and then what a failure or a drift needs.

        The runs are None once the part violates a threshold, since they are then seldom needed.
        """
        tolerance, pixel_count = self.thresholds.per_pixel_tol, self.ignore_mask.compared_count
        totals, run_bands, locations = [], [], []
        for strip_rows, delta in self._iter_strips(rows, pairs):
            if strip_rows.start == 0:
                self._first_deltas, self._first_stop = [delta], strip_rows.stop
            totals.append(compute_totals(delta, tolerance))
            violations = self.thresholds.get_violations(
                Metrics(totals, pixel_count, self._channels)
            )
            if not violations:
                run_bands += find_runs_over_tolerance(delta, tolerance)
            if strip_rows.stop == rows.stop:  # earlier strips cannot wait for the verdict
                yield totals, None if violations else run_bands
            piece = encode_diff_piece(delta, strip_rows) if self._diff_path else None
            locations.append((*locate_change(delta), piece))
        yield locations

    def _iter_strips(self, rows: range, pairs: Iterator[RowPair]) -> Iterator[tuple[range, Delta]]:
        """Yield consecutive ranges that cover `rows`, each with the `Delta` of its `pairs`."""
        strip_height, top = _MAX_STRIP_PIXELS // self.images[0].width, rows.start
        for index, strip in groupby(pairs, lambda pair: pair[0] // strip_height):
            bottom = min((index + 1) * strip_height, rows.stop)
            yield range(top, bottom), Delta(strip, self._channels, self.ignore_mask)
            top = bottom
        if top < rows.stop or not rows:
            yield range(top, rows.stop), Delta(iter(()), self._channels, self.ignore_mask)
