"""The tests of the edge-noise rule that compare each differing pixel with its neighbours."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from itertools import islice
from operator import gt, lt

from render_verify.compare.edge_noise_tiles import TOLERANCE, mask_over_tolerance
from render_verify.png import lanes
from render_verify.png.rows import as_bytes, map_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from render_verify.compare.regions import IgnoreMask
    from render_verify.png.decode import Image

    Point = tuple[int, int]

_COUNT_MARGIN = 64  # a few pixels are no evidence of a frame-wide change
_MAX_FAINT_PIXELS = 16  # as many as the largest patch that does not drift
_MAX_FAINT_DELTA = 16
_RADIUS = 2  # of the square in which the other image may contain a pixel's colour
_STEP_FACTOR = 4
_MAX_NOVELTY = 32
_MAX_NOVEL_PIXELS = 32
_POINTS_PER_NOVEL_PIXEL = 32
_CELL_SIZE = 4  # a window is 2x2 cells
_BASE_WEIGHT = 16
_MAX_WINDOW_WEIGHT = 1280
_CLUSTER_FACTOR = 80
_DIRECTIONS = (1, 0), (0, 1), (0, -1), (-1, 0)  # reversing the tuple negates each one


def find_failed_pixel_test(
    actual: Image, reference: Image, ignore_mask: IgnoreMask, masks: dict[int, int]
) -> str:
    """Return the first failed test's reason, or "". `masks` marks the differing pixels, by y."""
    channels = max(actual.channels, reference.channels)
    mask_rows = {y: mask.to_bytes(actual.width, "little") for y, mask in masks.items()}
    count = sum(row.count(1) for row in mask_rows.values())
    compared_rows = _build_compared_rows(ignore_mask)
    limit = _get_differing_limit(reference, channels, compared_rows, count)
    if count > limit:
        return f"{count} pixels differ, and the reference's edges allow {limit}"
    points = [(x, y) for y, row in mask_rows.items() for x in _iter_set_columns(row)]
    grid = _Grid(points, compared_rows)
    a, b = (_Samples(image, channels, grid) for image in (actual, reference))
    deltas = _get_distances(a.centres, b.centres)
    if count <= _MAX_FAINT_PIXELS and max(deltas) <= _MAX_FAINT_DELTA:
        return ""
    return (
        _find_novel_pixels(a, b, deltas, grid)
        or _find_cluster(points, _get_residuals(a, b, deltas))
        or _find_sharpness_change(a.steps, b.steps)
    )


class _Grid:
    """The differing `points`, their `neighbours` by direction, and the `rows` around them.

    A point replaces each of its neighbours that is ignored or outside the frame.
    """

    def __init__(self, points: list[Point], compared_rows: list[bytearray]) -> None:
        self.points, self._compared_rows = points, compared_rows
        self.rows = {y + dy for y in {y for _, y in points} for dy in range(-_RADIUS, _RADIUS + 1)}
        self.neighbours = [
            [(x + dx, y + dy) if compared_rows[y + dy][x + dx] else (x, y) for x, y in points]
            for dx, dy in _DIRECTIONS
        ]

    def get_square(self, index: int) -> list[Point]:
        """Return the compared pixels within `_RADIUS` of `points[index]`."""
        columns, rows = (range(i - _RADIUS, i + _RADIUS + 1) for i in self.points[index])
        return [(x, y) for y in rows for x in columns if self._compared_rows[y][x]]


class _Samples:
    """One image's values at the points of a grid, as planes with one byte per point.

    `steps` has each point's largest distance to one of its four neighbours.
    """

    def __init__(self, image: Image, channels: int, grid: _Grid) -> None:
        rows = islice(image.iter_rows(channels), max(grid.rows) + 1)
        self._rows = {y: as_bytes(row, channels) for y, row in enumerate(rows) if y in grid.rows}
        self._channels = channels
        self.centres = self.collect_planes(grid.points)
        self.neighbours = list(map(self.collect_planes, grid.neighbours))
        self.steps = _get_maximum(_get_distances(self.centres, side) for side in self.neighbours)

    def collect_planes(self, points: list[Point]) -> list[bytes]:
        rows, size = self._rows, self._channels
        pixels = b"".join([rows[y][x * size : x * size + size] for x, y in points])
        return [pixels[channel::size] for channel in range(size)]

    def measure_novelty(self, index: int, other: _Samples, square: list[Point]) -> int:
        """Return how far point `index` is outside the range of `other` in `square`, less slack."""
        excess = max(
            max(centres[index] - max(plane), min(plane) - centres[index])
            for centres, plane in zip(self.centres, other.collect_planes(square))
        )
        return excess - _STEP_FACTOR * other.steps[index]


def _find_novel_pixels(a: _Samples, b: _Samples, deltas: bytes, grid: _Grid) -> str:
    """Describe pixels whose colour no nearby edge of the other image explains, or return ""."""
    novel_count, limit = 0, min(2 + len(deltas) // _POINTS_PER_NOVEL_PIXEL, _MAX_NOVEL_PIXELS)
    for index, (delta, step) in enumerate(zip(deltas, map(min, a.steps, b.steps))):
        if delta - _STEP_FACTOR * step > TOLERANCE:  # an upper bound of the novelty
            square, point = grid.get_square(index), grid.points[index]
            novelty = max(a.measure_novelty(index, b, square), b.measure_novelty(index, a, square))
            if novelty > _MAX_NOVELTY:
                return f"the pixel at {point} differs by {delta}, and no nearby edge explains it"
            novel_count += novelty > TOLERANCE
            if novel_count > limit:
                return f"over {limit} pixels differ where no nearby edge explains it"
    return ""


def _get_residuals(a: _Samples, b: _Samples, deltas: bytes) -> Iterator[int]:
    """Return each point's smallest delta under a move of at most one pixel along an axis."""
    moved_deltas = (
        _get_distances(a.centres + b.centres, source + target)
        for source, target in zip(b.neighbours, reversed(a.neighbours))
    )
    return map(min, deltas, *moved_deltas)


def _find_cluster(points: list[Point], residuals: Iterable[int]) -> str:
    """Describe a window that holds too much of the points' total weight, or return ""."""
    cells: defaultdict[Point, int] = defaultdict(int)
    for (x, y), residual in zip(points, residuals):
        cells[x // _CELL_SIZE, y // _CELL_SIZE] += _BASE_WEIGHT + residual
    windows: defaultdict[Point, int] = defaultdict(int)
    for (x, y), weight in cells.items():
        for window in (x, y), (x - 1, y), (x, y - 1), (x - 1, y - 1):
            windows[window] += weight
    left, top = max(windows, key=windows.__getitem__)
    weight = windows[left, top]
    if weight <= _MAX_WINDOW_WEIGHT and weight**2 <= _CLUSTER_FACTOR * sum(cells.values()):
        return ""
    cluster = [
        (x, y)
        for x, y in points
        if 0 <= x // _CELL_SIZE - left <= 1 and 0 <= y // _CELL_SIZE - top <= 1
    ]
    return f"a cluster at {cluster[0]} has {len(cluster)} of {len(points)} differing pixels"


def _find_sharpness_change(actual_steps: bytes, reference_steps: bytes) -> str:
    """Describe a change of most points' steps in one direction, or return ""."""
    sharper, softer = (sum(map(test, actual_steps, reference_steps)) for test in (gt, lt))
    if 2 * abs(sharper - softer) <= len(actual_steps) + _COUNT_MARGIN:
        return ""
    return (
        f"edges are {'sharper' if sharper > softer else 'softer'} at {max(sharper, softer)} of "
        f"{len(actual_steps)} differing pixels"
    )


def _build_compared_rows(ignore_mask: IgnoreMask) -> list[bytearray]:
    """Return rows with 1 for each compared pixel.

    Coordinates up to `_RADIUS` outside the frame, negative ones included, index trailing zeros.
    """
    width, row_by_columns = ignore_mask.size[0], {}
    for columns in set(ignore_mask.columns):
        row = row_by_columns[columns] = bytearray(b"\1" * width + bytes(_RADIUS))
        for start, end in columns:
            row[start:end] = bytes(end - start)
    padding = [bytearray(width + _RADIUS)] * _RADIUS
    return [row_by_columns[columns] for columns in ignore_mask.columns] + padding


def _get_differing_limit(
    image: Image, channels: int, compared_rows: list[bytearray], stop: int
) -> int:
    """Return how many pixels may differ, by the edges of `image`. Counting ends at `stop`."""
    # Pixels over the tolerance from their left neighbour, their upper neighbour, and either.
    edge_counts, limit = [0, 0, 0], _COUNT_MARGIN
    above, compared_above = b"", 0
    rows = map_rows(lambda row: as_bytes(row, channels), image.iter_rows(channels))
    for row, compared in zip(rows, map(lanes.load_lanes, compared_rows)):
        if limit >= stop:
            break
        left_mask = _mask_edges(
            row, row[:channels] + row[:-channels], channels, compared & compared << 8
        )
        upper_mask = _mask_edges(row, above, channels, compared & compared_above)
        for index, mask in enumerate((left_mask, upper_mask, left_mask | upper_mask)):
            edge_counts[index] += mask.to_bytes(image.width, "little").count(1)
        limit = _COUNT_MARGIN + min(min(edge_counts) // 2, max(edge_counts) // 4)
        above, compared_above = row, compared
    return limit


def _mask_edges(row: bytes, neighbours: bytes, channels: int, compared: int) -> int:
    """Return the lanes of `compared` in which `row` is over `TOLERANCE` from `neighbours`."""
    if not compared or row == neighbours:
        return 0
    steps = lanes.compute_distance(row, neighbours)[0].to_bytes(len(row), "little")
    return mask_over_tolerance(steps[channel::channels] for channel in range(channels)) & compared


def _iter_set_columns(mask_row: bytes) -> Iterator[int]:
    x = -1
    while (x := mask_row.find(1, x + 1)) >= 0:
        yield x


def _get_distances(first: list[bytes], second: list[bytes]) -> bytes:
    """Return each point's largest absolute difference between corresponding planes."""
    pairs = zip(first, second)
    return _get_maximum(
        lanes.compute_distance(a, b)[0].to_bytes(len(a), "little") for a, b in pairs
    )


def _get_maximum(planes: Iterable[bytes]) -> bytes:
    return reduce(lanes.compute_maximum, planes)
