"""The guarded save: the one way in which frames, references among them, are written."""

from __future__ import annotations

import os

from render_verify.compare.flat import describe_flat
from render_verify.compare.pair import build_ignore_mask, describe_shape_mismatch
from render_verify.compare.policy import Policy
from render_verify.errors import FrameRefused, PngError
from render_verify.png.chunks import SIGNATURE
from render_verify.png.decode import Image
from render_verify.png.files import encode_pixels
from render_verify.system.files import write_file_atomically
from render_verify.system.host import print_line
from render_verify.system.signals import DeferredSignals
from render_verify.text import escape_newlines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence

    from render_verify.png.files import Path, Pixels


class PendingWrite:
    """A PNG to be saved at `path`. `read` gives its bytes, and `policy` is what it is held to."""

    def __init__(self, path: str, sha256: str, read: Callable[[], bytes], policy: Policy) -> None:
        self.path = path
        self.sha256 = sha256
        self.read = read
        self.policy = policy


def save_frame(
    path: Path,
    data: Pixels,
    size: tuple[int, int] | None = None,
    *,
    expected_size: tuple[int, int] | None = None,
) -> str:
    """Save a frame unless it is flat, corrupt or not of `expected_size`, and return its SHA-256.

    `data` is the bytes of a PNG or, with `size`, 8-bit RGB or RGBA pixels.
    """
    from hashlib import sha256  # slow to import, and render-compare loads this module

    name, png = os.fspath(path), bytes(data)
    if size is not None:
        png = _encode_frame(name, png, *size)
    elif not png.startswith(SIGNATURE[:4]):
        raise PngError(f"{name}: not saved: the data is not a PNG; give pixels with their size")
    Image(png, name).validate_stream()
    digest = sha256(png).hexdigest()
    save_frames([PendingWrite(name, digest, lambda: png, Policy(size=expected_size))])
    return digest


def _encode_frame(name: str, pixels: bytes, width: int, height: int) -> bytes:
    """Encode `pixels`. A blank buffer that is read with the wrong pixel size would look drawn."""
    pixel_bytes, extra = divmod(len(pixels), max(1, width * height))
    if extra or pixel_bytes not in (3, 4):
        raise FrameRefused(
            f"{name}: not saved: {width}x{height} RGB or RGBA pixels need {3 * width * height} or "
            f"{4 * width * height} bytes, not {len(pixels)}"
        )
    other_pixel_bytes = 7 - pixel_bytes
    if len(pixels) % other_pixel_bytes == 0 and pixels == pixels[:other_pixel_bytes] * (
        len(pixels) // other_pixel_bytes
    ):
        raise FrameRefused(f"{name}: not saved: the frame is flat: one pixel fills the buffer")
    return encode_pixels(name, width, height, pixels, pixel_bytes)


def save_frames(
    frames: Sequence[PendingWrite],
    journal_directories: Collection[str] = (),
    log: Callable[[str], object] = print_line,
) -> None:
    """Save all of the frames or, on a refusal, an error or Ctrl-C, none of them.

    Several frames need `journal_directories`, where a later run looks for an unfinished save.
    """

    def log_saved_frames() -> None:
        for frame in frames:
            log(f"FRAME_SAVED {escape_newlines(frame.path)} sha256={frame.sha256}")

    if journal_directories:
        from render_verify.references.transaction import Transaction

        by_path = {os.path.realpath(frame.path): frame for frame in frames}
        transaction = Transaction.create(
            ((frame.path, frame.sha256) for frame in frames), journal_directories
        )
        transaction.run(lambda path: _read_valid_frame(by_path[path]), log_saved_frames)
        return
    (frame,) = frames
    data = _read_valid_frame(frame)
    with DeferredSignals():
        write_file_atomically(os.path.realpath(frame.path), data)
        log_saved_frames()


def _read_valid_frame(frame: PendingWrite) -> bytes:
    data, policy = frame.read(), frame.policy
    image = Image(data, frame.path)
    flat = not policy.allow_flat and describe_flat(
        image, build_ignore_mask(image, policy.ignore), policy.thresholds.per_pixel_tol
    )
    if flat:
        raise FrameRefused(f"{frame.path}: not saved: the frame is flat: {flat}")
    if policy.size is not None and image.size != tuple(policy.size):
        mismatch = describe_shape_mismatch(image.size, "expected", policy.size)
        raise FrameRefused(f"{frame.path}: not saved: {mismatch}")
    if os.path.isdir(frame.path):
        raise FrameRefused(f"{frame.path}: not saved: a directory has that name; move it")
    return data
