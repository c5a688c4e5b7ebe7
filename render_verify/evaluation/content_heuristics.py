"""Detecting captures that pass the flat-image check, but appear to have lost their scene."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from render_verify.compare.detail import find_detail_loss, has_central_detail
from render_verify.compare.fingerprints import INVALID_FILE_ERRORS
from render_verify.compare.flat import describe_flat
from render_verify.compare.regions import Region
from render_verify.formats import open_image
from render_verify.manifest.model import CheckSpec
from render_verify.png.decode import Image
from render_verify.png.rows import as_bytes, map_rows

_LARGE_PIXELS = 65_536
_ALPHA = 3


def find_suspect_content(
    spec: CheckSpec,
    capture: Image,
    reference: Image | None = None,
    other_backend_paths: Sequence[str] = (),
    changed_region: Region | None = None,
) -> list[str]:
    """Return the reasons why `capture` shows too little. Without a `reference`, it is new.

    The `changed_region` of its comparison with `reference` under `spec.policy` only saves time.
    """
    tolerance, reasons = spec.policy.thresholds.per_pixel_tol, []
    others = [reference] if reference else []
    for path in other_backend_paths:
        with suppress(*INVALID_FILE_ERRORS):  # the runs of that backend report it
            others.append(open_image(path).validate_stream())
    changed_regions = [changed_region, *spec.policy.ignore] if changed_region else []
    if counts := find_detail_loss(capture, others, tolerance, changed_regions):
        other = "its reference has" if reference else "every other backend has at least"
        reasons.append(f"it has detail in {counts[0]} of 1024 cells, where {other} {counts[1]}")
    contrast = "unlike its reference" if reference else "unlike every other backend"
    if others and _is_transparent(capture) and not any(map(_is_transparent, others)):
        reasons.append(f"its alpha is 0 everywhere, {contrast}")
    if _has_pattern_only_in_alpha(capture, tolerance) and not any(
        _has_pattern_only_in_alpha(image, tolerance) for image in others
    ):
        reasons.append("its RGB is one colour, and only its alpha has a pattern")
    if reference:
        return reasons
    is_large = capture.width * capture.height >= _LARGE_PIXELS
    if spec.kind == "crop" and (flat := describe_flat(capture, tolerance=tolerance)):
        reasons.append(f"it is a new crop, and flat: {flat}")
    elif is_large and not has_central_detail(capture, tolerance):
        reasons.append("it is new, and has no detail in its middle three quarters")
    return reasons


def _is_transparent(image: Image) -> bool:
    return image.channels > _ALPHA and _is_near(image, {_ALPHA: 0}, 0)


def _has_pattern_only_in_alpha(image: Image, tolerance: int) -> bool:
    if image.channels <= _ALPHA:
        return False
    *colour, alpha = as_bytes(next(image.scan_pixels()), 4)[:4]
    has_one_colour = _is_near(image, dict(enumerate(colour)), tolerance)
    return has_one_colour and not _is_near(image, {_ALPHA: alpha}, 0)


def _is_near(image: Image, values: dict[int, int], tolerance: int) -> bool:
    """Return whether every pixel of `image` is within `tolerance` of `values`, keyed by channel."""
    allowed = {
        channel: bytes(sample for sample in range(256) if abs(sample - value) <= tolerance)
        for channel, value in values.items()
    }

    def has_outlier(pixels: bytes) -> bool:
        return any(pixels[channel::4].translate(None, allowed[channel]) for channel in allowed)

    return not any(map_rows(lambda row: has_outlier(as_bytes(row, 4)), image.scan_pixels()))
