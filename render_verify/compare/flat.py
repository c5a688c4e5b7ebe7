"""The flat-image check, which fails an image of one colour, or a large one that nearly is."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from render_verify.compare.policy import DEFAULT_TOLERANCE
from render_verify.compare.regions import IgnoreMask, remove_columns
from render_verify.png.rows import as_bytes, map_rows
from render_verify.text import format_count, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from render_verify.png.decode import Image

_LARGE_PIXELS = 1 << 16
_MIN_OUTLIER_PIXELS = 32  # a large image with fewer pixels of other colours is flat
_VALUES = bytes(range(256))


def describe_flat(
    image: Image, ignore_mask: IgnoreMask | None = None, tolerance: int = DEFAULT_TOLERANCE
) -> str:
    """Return why the pixels of `image` outside `ignore_mask` are flat, or "" if they are not."""
    ignore_mask = ignore_mask if ignore_mask and ignore_mask.pixels else None
    is_large = image.width * image.height >= _LARGE_PIXELS
    required_count, tolerance = (_MIN_OUTLIER_PIXELS, tolerance) if is_large else (1, 0)
    distinct_rows = (row for row, _ in groupby(_iter_compared_rows(image, ignore_mask)))
    if _has_spread(distinct_rows, image.channels, required_count, 2 * tolerance):
        return ""
    counts = _count_colours(_iter_compared_rows(image, ignore_mask), image.channels)
    modal_colour = min(counts, key=lambda colour: (-counts[colour], colour))
    outlier_count = sum(
        count
        for colour, count in counts.items()
        if any(abs(a - b) > tolerance for a, b in zip(colour, modal_colour))
    )
    if outlier_count >= required_count:
        return ""
    subject = "every pixel that is not ignored" if ignore_mask else "every pixel"
    qualifier = f"within {tolerance} of " if len(counts) > 1 else ""
    colour = f"{'rgba'[: image.channels]}({', '.join(map(str, modal_colour))})"
    exception = f", but for {format_count(outlier_count, 'pixel')}" if outlier_count else ""
    return f"{subject} is {qualifier}{colour} at {format_size(image.size)}{exception}"


def _has_spread(rows: Iterable[bytes], channels: int, required_count: int, gap: int) -> bool:
    """Return whether a channel has two sets of `required_count` samples more than `gap` apart.

    Any colour is then over half of `gap` from one of the sets. So the first few `rows` of most
    images prove that they are not flat, without a search for the most frequent colour.
    """
    extremes: list[list[int]] = [[] for _ in range(channels)]  # the lowest and the highest, sorted
    for row in rows:
        if row == row[:channels] * (len(row) // channels):
            row = row[: 2 * required_count * channels]  # more of one colour would change nothing
        for channel, samples in enumerate(extremes):
            inner_values = (
                _VALUES[samples[required_count - 1] : samples[required_count] + 1]
                if len(samples) == 2 * required_count
                else b""
            )
            samples += row[channel::channels].translate(None, inner_values)
            samples.sort()
            if len(samples) >= 2 * required_count:
                del samples[required_count:-required_count]
                if samples[required_count] - samples[required_count - 1] > gap:
                    return True
    return False


def _count_colours(rows: Iterable[bytes], channels: int) -> Counter[tuple[int, ...]]:
    counts: Counter[tuple[int, ...]] = Counter()
    for row, repeats in groupby(rows):
        height, width = len(list(repeats)), len(row) // channels
        pixels = zip(*(row[channel::channels] for channel in range(channels)))
        if row == row[:channels] * width:
            counts[tuple(row[:channels])] += width * height
        elif height == 1:
            counts.update(pixels)
        else:
            counts.update({colour: count * height for colour, count in Counter(pixels).items()})
    return counts


def _iter_compared_rows(image: Image, ignore_mask: IgnoreMask | None) -> Iterator[bytes]:
    """Yield the pixels of `image` outside `ignore_mask`, in any order."""
    channels = image.channels
    if not ignore_mask:
        return map_rows(lambda row: as_bytes(row, channels), image.scan_pixels())
    rows = zip(
        map_rows(lambda row: as_bytes(row, channels), image.iter_rows()), ignore_mask.columns
    )
    return filter(
        None, (remove_columns(row, columns, channels) if columns else row for row, columns in rows)
    )
