"""Advice on frames that differ between two runs of one program."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from render_verify.capture.bundle import Bundle
from render_verify.compare.pair import Measured, compare_images, open_pair
from render_verify.compare.policy import Policy, Thresholds
from render_verify.errors import PngError
from render_verify.text import format_count

_MAX_IGNORED_SHARE = 0.05
_PSNR_MARGIN_DB = 2
_MIN_MEAN_SHIFT = 0.5
_MEAN_SHIFT_MARGIN = 3
# Only the last bound can break, so both optional metrics and the changed region are measured.
_MEASURING_POLICY = Policy(Thresholds(0, 0, 255, 0, patch_px=0), allow_flat=True)


def describe_noisy_shots(bundle: Bundle) -> Iterator[str]:
    """Yield a note for each frame that differs at all between the two repeats in `bundle`.

    The last note has the overrides that would tolerate them all.
    """
    overrides = {}
    for first, *others in bundle.group_launches().values():
        earlier = {frame.stem: frame for frame in first.frames if frame.file}
        for frame in (frame for launch in others for frame in launch.frames if frame.file):
            if frame.stem in earlier and earlier[frame.stem].sha256 != frame.sha256:
                paths = map(bundle.get_path, (frame.file, earlier[frame.stem].file))
                with suppress(PngError):  # its own check names it
                    noise = compare_images(*open_pair(*paths), _MEASURING_POLICY)
                    if isinstance(noise, Measured) and noise.changed_region:
                        overrides[frame.stem] = _suggest_override(noise)
                        yield _describe_noise(frame.stem, noise)
    if overrides:
        yield (
            "before the next --update-references --repeat 2, fix the seeds and the clock, or add "
            f'"overrides": {json.dumps(overrides, ensure_ascii=False)}'
        )


def _suggest_override(noise: Measured) -> dict[str, Any]:
    """Advise `ignore` only for a small region: under a large one, an empty scene would pass."""
    region, pixel_count = noise.changed_region or (0, 0, 0, 0), math.prod(noise.size)
    override: dict[str, Any] = {"ignore": [region]}
    if math.prod(region[2:]) > _MAX_IGNORED_SHARE * pixel_count:
        mean_shift = math.ceil(10 * _MEAN_SHIFT_MARGIN * (noise.mean_shift or 0)) / 10
        thresholds = {
            "match_pct": 0,
            "max_delta": 255,
            "psnr_db": max(0, math.floor(noise.psnr_db - _PSNR_MARGIN_DB)),
            "patch_px": pixel_count,
            "mean_shift": min(255, max(_MIN_MEAN_SHIFT, mean_shift)),
        }
        override = {"thresholds": thresholds}
    return override


def _describe_noise(stem: str, noise: Measured) -> str:
    return (
        f"{stem} is not deterministic: {format_count(noise.changed_px or 0, 'pixel')} differ "
        f"by up to {noise.max_delta} between runs ({noise.psnr_db:.1f} dB), within x,y,w,h = "
        f"{','.join(map(str, noise.changed_region or ()))}"
    )
