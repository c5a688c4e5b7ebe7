"""Rectangles of a frame, and the mask of the pixels that a comparison ignores."""

from __future__ import annotations

from render_verify.errors import RenderVerifyError
from render_verify.text import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from render_verify.png.rows import Spans

Region = tuple[int, int, int, int]  # x, y, width, height
Columns = tuple[tuple[int, int], ...]  # sorted, disjoint (start, end) ranges

MAX_IGNORED_REGIONS = 1000


class IgnoreMask:
    """The union of `regions`, clipped to a frame. `columns[y]` are ignored in row `y`."""

    def __init__(self, regions: Sequence[Region], size: tuple[int, int]) -> None:
        width, height = size
        if len(regions) > MAX_IGNORED_REGIONS:
            raise RenderVerifyError(f"over {MAX_IGNORED_REGIONS} ignored regions; merge some")
        if any(min(x, y) < 0 or min(w, h) < 1 for x, y, w, h in regions):
            raise RenderVerifyError("an ignored region needs x, y >= 0 and width, height >= 1")
        self.regions, self.size = list(regions), size
        self.columns: list[Columns] = []
        self.pixels = 0
        edges = {min(edge, height) for _, y, _, h in regions for edge in (y, y + h)}
        for bottom in sorted({*edges, height}):
            top = len(self.columns)
            columns = _merge_columns(
                (x, min(x + w, width)) for x, y, w, h in regions if y <= top < y + h and x < width
            )
            self.columns += [columns] * (bottom - top)
            self.pixels += sum(end - start for start, end in columns) * (bottom - top)
        self.compared_count = width * height - self.pixels
        if not self.compared_count:
            raise RenderVerifyError(
                f"the ignored regions cover the whole {format_size(size)} frame, "
                "so nothing would be checked; shrink them"
            )


def _merge_columns(columns: Iterable[tuple[int, int]]) -> Columns:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(columns):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)


def remove_columns(row: bytes, columns: Columns, pixel_bytes: int) -> bytes:
    """Return `row` without the pixels in `columns`."""
    parts, offset = [], 0
    for start, end in columns:
        parts.append(row[offset : start * pixel_bytes])
        offset = end * pixel_bytes
    return b"".join([*parts, row[offset:]])


def clear_columns(row: bytes, columns: Columns, pixel_bytes: int) -> bytes:
    """Return `row` with zeros in `columns`."""
    changed = bytearray(row)
    for start, end in columns:
        changed[start * pixel_bytes : end * pixel_bytes] = bytes((end - start) * pixel_bytes)
    return bytes(changed)


def clip_spans(spans: Spans, columns: Columns) -> Spans:
    """Return the parts of `spans` that lie outside `columns`."""
    remaining_spans, index = [], 0
    for start, end, colour in spans:
        while index < len(columns) and columns[index][0] < end:
            left, right = columns[index]
            if start < left:
                remaining_spans.append((start, left, colour))
            start = max(start, right)
            if right > end:
                break
            index += 1
        if start < end:
            remaining_spans.append((start, end, colour))
    return remaining_spans
