"""Detecting a capture that is its reference moved by whole pixels.

Small patches on the reference's edges vote for the offsets at which the capture contains them.
Only the winning offset is then measured on every pixel.
"""

from __future__ import annotations

from collections import Counter
from itertools import islice

from render_verify.compare.regions import clear_columns
from render_verify.png import lanes
from render_verify.png.rows import as_bytes, map_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from render_verify.compare.delta.metrics import Metrics
    from render_verify.compare.regions import IgnoreMask
    from render_verify.png.decode import Image

    Offset = tuple[int, int]

MAX_OFFSET = 16
_MAX_UNEXPLAINED_SHARE = 0.05  # of the samples whose delta exceeds the tolerance
_MAX_SIGNED_SHARE = 0.5  # of the absolute deltas; moving pixels changes their sum only at borders
_MIN_PATCH_COUNT = 12  # before the vote may end early
_MAX_PATCH_COUNT = 48  # offsets that still tie belong to a periodic pattern
_MIN_VOTE_SHARE = 2 / 3
_PATCH_WIDTH = 4  # and two rows high


class Translation:
    """`offset` is positive right and down. `is_exact` means that all overlapping pixels are equal.

    `explained_share` is the share of the samples over the tolerance that the offset removes.
    """

    def __init__(self, offset: Offset, explained_share: float, is_exact: bool) -> None:
        self.offset, self.explained_share, self.is_exact = offset, explained_share, is_exact


def find_translation(
    actual: Image, reference: Image, ignore_mask: IgnoreMask, tolerance: int, metrics: Metrics
) -> Translation | None:
    """Return the translation from `reference` to `actual`, whose comparison gave `metrics`."""
    if not metrics.over_tolerance_count or metrics.signed_share > _MAX_SIGNED_SHARE:
        return None
    pair = _Pair(actual, reference, ignore_mask, tolerance)
    offset = pair.select_offset()
    if offset is None:
        return None
    unexplained_count, is_exact = 0, True
    for actual_row, moved_row in pair.iter_overlapping_rows(offset):
        if actual_row != moved_row:
            is_exact = False
            unexplained_count += pair.mask_deltas(actual_row, moved_row).count(1)
            if unexplained_count > _MAX_UNEXPLAINED_SHARE * metrics.over_tolerance_count:
                return None
    return Translation(offset, 1 - unexplained_count / metrics.over_tolerance_count, is_exact)


class _Pair:
    def __init__(
        self, actual: Image, reference: Image, ignore_mask: IgnoreMask, tolerance: int
    ) -> None:
        self._actual, self._reference, self._ignore_mask = actual, reference, ignore_mask
        self._channels = max(actual.channels, reference.channels)
        self._is_over = lanes.get_threshold_table(tolerance)
        self._x_range, self._y_range = (min(MAX_OFFSET, length // 4) for length in actual.size)

    def mask_deltas(self, first: bytes, second: bytes) -> bytes:
        """Return 1 for each sample that differs by more than the tolerance, and else 0."""
        deltas = lanes.compute_distance(first, second)[0]
        return deltas.to_bytes(len(first), "little").translate(self._is_over)

    def select_offset(self) -> Offset | None:
        """Return the smallest offset with the most votes, unless it is (0, 0) or has too few."""
        votes = Counter[tuple[int, int]]()
        actual_rows: list[bytes] = []
        later_rows = self._iter_rows(self._actual)
        for patch_count, (x, y, patch) in enumerate(self._iter_patches(), 1):
            actual_rows += islice(later_rows, y + self._y_range + 1 - len(actual_rows))
            votes.update(self._find_patch(actual_rows, x, y, patch))
            if patch_count >= _MIN_PATCH_COUNT:
                first_count, second_count, *_ = *sorted(votes.values(), reverse=True), 0, 0
                if first_count < _MIN_VOTE_SHARE * patch_count:
                    return None
                if first_count > second_count or patch_count == _MAX_PATCH_COUNT:
                    break
        max_count = max(votes.values(), default=0)
        winners = [offset for offset, count in votes.items() if count == max_count and any(offset)]
        return min(winners, key=lambda offset: (sum(map(abs, offset)), offset), default=None)

    def iter_overlapping_rows(self, offset: Offset) -> Iterator[tuple[bytes, bytes]]:
        """Yield each actual row and the reference row that `offset` moves onto it.

        Both are cleared where either has no pixel, or an ignored pixel.
        """
        (dx, dy), channels = offset, self._channels
        width, columns = self._actual.width, self._ignore_mask.columns
        actual_rows = islice(zip(self._iter_rows(self._actual), columns), max(dy, 0), None)
        reference_rows = islice(zip(self._iter_rows(self._reference), columns), max(-dy, 0), None)
        for (actual_row, actual_columns), (row, row_columns) in zip(actual_rows, reference_rows):
            moved_row = row[-dx * channels :] + row[: -dx * channels]
            excluded = [(-width, 0), *row_columns, (width, 2 * width)]
            excluded = [(max(start + dx, 0), min(end + dx, width)) for start, end in excluded]
            cleared = (*actual_columns, *((start, end) for start, end in excluded if start < end))
            yield (
                clear_columns(actual_row, cleared, channels),
                clear_columns(moved_row, cleared, channels),
            )

    def _iter_rows(self, image: Image) -> Iterator[bytes]:
        return map_rows(lambda row: as_bytes(row, self._channels), image.iter_rows(self._channels))

    def _iter_patches(self) -> Iterator[tuple[int, int, tuple[bytes, bytes]]]:
        """Yield x, y and the pixels of rows y - 1 and y, around the outermost edges of each row.

        Rows that repeat the row above are skipped, as is the margin that may leave the frame.
        """
        channels, (width, height) = self._channels, self._reference.size
        margin = self._x_range + _PATCH_WIDTH // 2
        above = b""
        for y, row in zip(range(height - self._y_range), self._iter_rows(self._reference)):
            if y > self._y_range and row != above:
                edges = self.mask_deltas(row, row[:channels] + row[:-channels])
                edges = clear_columns(edges, self._ignore_mask.columns[y], channels)
                bounds = margin * channels, (width - margin) * channels
                for index in sorted({edges.find(1, *bounds), edges.rfind(1, *bounds)} - {-1}):
                    x = index // channels - _PATCH_WIDTH // 2
                    columns = slice(x * channels, (x + _PATCH_WIDTH) * channels)
                    yield x, y, (above[columns], row[columns])
            above = row

    def _find_patch(
        self, rows: list[bytes], x: int, y: int, patch: tuple[bytes, bytes]
    ) -> Iterator[Offset]:
        """Yield each offset from (`x`, `y`) at which `rows` contain `patch`."""
        channels, (upper, lower) = self._channels, patch
        end = (x + self._x_range + _PATCH_WIDTH) * channels
        for dy in range(-self._y_range, self._y_range + 1):
            index = (x - self._x_range) * channels - 1
            while (index := rows[y + dy].find(lower, index + 1, end)) >= 0:
                if index % channels == 0 and rows[y + dy - 1].startswith(upper, index):
                    yield index // channels - x, dy
