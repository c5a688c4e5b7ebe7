"""The diff image: opaque, and each channel four times its delta, up to 255."""

from __future__ import annotations

import os
import zlib

from render_verify.compare.delta.bands import Block
from render_verify.errors import RenderVerifyError
from render_verify.png import lanes
from render_verify.png.chunks import HEADER_END, build_chunk
from render_verify.png.encode import FASTEST, STORED, Encoder, Piece, assemble_png
from render_verify.system.files import DIFF_SUFFIX, iter_ancestors, write_file_atomically

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from render_verify.compare.delta.bands import Delta
    from render_verify.png.rows import Spans

_MIN_STORED_PIXELS = 1 << 17  # a smaller frame is quick to deflate
_MAX_STORED_PIXELS = 1 << 22  # a larger one would take too much memory and disk space
_GAIN_TABLE = bytes(min(255, 4 * value) for value in range(256))
_MARKER_CHUNK = build_chunk(b"tEXt", b"Software\0render-verify diff")  # follows the header


def is_diff(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(HEADER_END + len(_MARKER_CHUNK))[HEADER_END:] == _MARKER_CHUNK


def clear_diff(path: str, inputs: Sequence[str]) -> None:
    """Remove a stale diff at `path`. Raise if `path` is one of `inputs`, or may be a reference."""
    if not os.path.isfile(path):
        return
    if any(os.path.samefile(path, other) for other in inputs):
        raise RenderVerifyError(f"{path}: the diff would overwrite an input; choose another path")
    if os.path.getsize(path) and not is_diff(path) and _may_be_reference(path, inputs):
        raise RenderVerifyError(
            f"{path}: the diff would overwrite a file that is not a diff; "
            "choose another path, or remove the file"
        )
    os.remove(path)


def _may_be_reference(path: str, inputs: Sequence[str]) -> bool:
    """Return False only if `path` is named as a diff, and is outside `inputs` and any set."""
    directory, name = os.path.split(os.path.realpath(path))
    return (
        not f".{name}".endswith(DIFF_SUFFIX)
        or any(os.path.samefile(directory, os.path.dirname(os.path.abspath(i))) for i in inputs)
        or any(
            os.path.exists(os.path.join(ancestor, "manifest.json"))
            for ancestor in iter_ancestors(os.path.dirname(directory))
        )
    )


def write_diff(path: str, size: tuple[int, int], pieces: Sequence[Piece]) -> None:
    write_file_atomically(path, assemble_png(size, 3, pieces, _MARKER_CHUNK))


def encode_diff_piece(delta: Delta, rows: range) -> Piece:
    """Return the `rows` of the diff of `delta`, deflated."""
    encoder, y = Encoder(3 * delta.width, _select_level(delta, len(rows))), rows.start
    colours = dict(zip(delta.span_areas, _convert_planes_to_rows(delta.planes, 1)))

    def add_rows(pixels: bytes, count: int) -> None:
        if count:
            encoder.add_row(pixels.ljust(3 * delta.width, b"\0"))
            encoder.repeat_row(count - 1)

    for top, height, band in delta.bands:
        add_rows(b"", top - y)
        y = top
        if isinstance(band, Block):
            pixel_rows = [
                bytes(3 * band.left) + row
                for row in _convert_planes_to_rows(band.planes, band.width)
            ]
        else:
            pixel_rows = [_paint_spans(band, colours)]
        for pixels in pixel_rows:
            add_rows(pixels, height)
            y += height
    add_rows(b"", rows.stop - y)
    return encoder.finish_piece()


def _select_level(delta: Delta, row_count: int) -> int:
    """Return `STORED` if dense, noisy deltas fill most of the `row_count` rows, else `FASTEST`.

    Deflating such a diff takes longer than measuring it, and saves less than three quarters.
    """
    blocks = [block for _, _, block in delta.bands if isinstance(block, Block)]
    dense_count = sum(block.width * block.row_count for block in blocks)
    is_dense = 2 * dense_count >= row_count * delta.width > 0
    if not (is_dense and _MIN_STORED_PIXELS <= delta.width * delta.height <= _MAX_STORED_PIXELS):
        return FASTEST
    samples = (blocks[quarter * len(blocks) // 4] for quarter in (1, 2, 3))
    sample = b"".join(_convert_planes_to_rows(block.planes, block.width)[0] for block in samples)
    return STORED if 4 * len(zlib.compress(sample, FASTEST)) > len(sample) else FASTEST


def _paint_spans(spans: Spans, colours: dict[int, bytes]) -> bytes:
    parts, offset = [], 0
    for start, end, difference in spans:
        if start != offset:
            parts.append(b"\0\0\0" * (start - offset))
        parts.append(colours[difference] * (end - start))
        offset = end
    return b"".join(parts)


def _convert_planes_to_rows(planes: list[bytes], width: int) -> list[bytes]:
    """Return diff rows of `width` pixels. Each colour shows at least the delta of alpha."""
    alpha = planes[3] if len(planes) == 4 else b""
    pixels, length = bytearray(3 * max(map(len, planes))), 3 * width
    for channel, plane in enumerate(planes[:3]):
        if plane or alpha:
            pixels[channel::3] = (
                lanes.compute_maximum(plane, alpha) if plane and alpha else plane or alpha
            )
    amplified = bytes(pixels.translate(_GAIN_TABLE))
    return [amplified[offset : offset + length] for offset in range(0, len(amplified), length)]
