"""Comparing two images: the flat-image check, then the shape check, then the metrics."""

from __future__ import annotations

import math
import os

from render_verify.compare.delta.diff import clear_diff
from render_verify.compare.delta.measurement import Measurement
from render_verify.compare.flat import describe_flat
from render_verify.compare.policy import DRIFT_LEVELS, Policy, Thresholds
from render_verify.compare.regions import IgnoreMask, Region
from render_verify.errors import RenderVerifyError
from render_verify.formats import decode_image, read_image_bytes
from render_verify.results import CheckResult, Status
from render_verify.system.workers import may_fork, prefetch_in_child, run_in_two_threads
from render_verify.text import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from render_verify.compare.delta.metrics import Metrics
    from render_verify.png.decode import Image
    from render_verify.png.files import Path
    from render_verify.results import CheckKind

_DISPLAY_SCALES = 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75, 3, 3.5, 4
_OPENING_MS = 0.25
_IDENTICAL_BYTES_PER_MS = 500_000
_DECODED_BYTES_PER_MS = 10_000
_MIN_PIXELS_FOR_THREAD = 500_000


class Comparison:
    """The outcome: a `Flat`, a `ShapeMismatch` or a `Measured`. Only the last has metrics."""

    cause = ""
    diff_path: str | None = None

    def __init__(self, reason: str) -> None:
        self.reason = reason

    @property
    def passed(self) -> bool:
        return not self.reason

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.reason or 'passed'}>"

    def to_check_result(self, name: str, kind: CheckKind, images: Mapping[str, str]) -> CheckResult:
        """Return the result for the reports. `images` maps "actual" and "reference" to paths."""
        if self.passed:
            return CheckResult(name, kind, Status.PASS, artifacts=images)
        return CheckResult(
            name, kind, Status.FAIL, [self.reason], cause=self.cause, artifacts=images
        )


class Flat(Comparison):
    cause = "flat"


class ShapeMismatch(Comparison):
    cause = "shape"


class Measured(Comparison):
    """The metrics of a pair of one size.

    `patch_px` and `mean_shift` are None if the pair failed before they applied. The attributes
    that locate and classify the change are None unless the pair failed or drifts.
    """

    cause = "metrics"

    def __init__(self, metrics: Metrics, ignore_mask: IgnoreMask, thresholds: Thresholds) -> None:
        super().__init__("")
        self.size = width, height = ignore_mask.size
        self.match_pct = metrics.match_pct
        self.max_delta = metrics.max_delta
        self.psnr_db = metrics.psnr_db
        self.patch_px: int | None = None
        self.patch_region: Region | None = None
        self.mean_shift: float | None = None
        self.changed_px: int | None = None
        self.changed_region: Region | None = None
        self.change_kind: str | None = None
        self.change_description: str | None = None
        self.change_group: str | None = None
        self.offset: tuple[int, int] | None = None
        self.drift_reason = ""
        self.ignored_pct = 100 * ignore_mask.pixels / (width * height)
        self._ignored_regions = ignore_mask.regions
        self._thresholds = thresholds

    @property
    def drift(self) -> bool:
        return bool(self.drift_reason)

    def metrics(self) -> dict[str, Any]:
        """Return the metrics as the reports show them."""
        metrics: dict[str, Any] = {
            "match_pct": round(self.match_pct, 4),
            "max_delta": self.max_delta,
            "psnr_db": "inf" if self.psnr_db == math.inf else round(self.psnr_db, 2),
            "size": list(self.size),
        }
        if self.mean_shift is not None:
            metrics.update(patch_px=self.patch_px, mean_shift=round(self.mean_shift, 3))
        if self.passed:
            metrics.update(drift=self.drift)
        if self.changed_region:
            metrics.update(changed_px=self.changed_px, changed_region=list(self.changed_region))
            if self.patch_region:
                metrics.update(patch_region=list(self.patch_region))
            metrics.update(
                change_kind=self.change_kind,
                change_description=self.change_description,
                change_group=self.change_group,
            )
        if self.offset:
            metrics.update(offset=list(self.offset))
        if self._ignored_regions:
            regions = [list(region) for region in self._ignored_regions]
            metrics.update(ignored_pct=round(self.ignored_pct, 4), ignored_regions=regions)
        return metrics

    def to_check_result(self, name: str, kind: CheckKind, images: Mapping[str, str]) -> CheckResult:
        images = {**images, "diff": self.diff_path} if self.diff_path else images
        check = super().to_check_result(name, kind, images)
        reasons = [self.drift_reason] if self.drift else check.reasons
        return check.replace(
            reasons=reasons, metrics=self.metrics(), bounds=self._thresholds.get_bounds()
        )


def format_metrics(metrics: Mapping[str, Any]) -> str:
    return "match={match_pct}%  max_delta={max_delta}  psnr={psnr_db}dB".format(**metrics)


def compare_files(
    actual: Path,
    reference: Path,
    thresholds: Thresholds | None = None,
    *,
    diff_path: Path | None = None,
    ignore: Sequence[Region] = (),
    allow_flat: bool = False,
    jobs: int = 1,
) -> Comparison:
    """Compare two image files. `diff_path` is written only for a failed metric or a drift.

    With `jobs` of 2 or more, a large pair may use a thread and, in a program that has no other
    threads, a second process.
    """
    diff = None if diff_path is None else os.fspath(diff_path)
    policy = Policy(thresholds, ignore, allow_flat=allow_flat)
    return compare_images(
        *open_pair(os.fspath(actual), os.fspath(reference), diff), policy, diff, jobs
    )


def estimate_ms(*paths: str) -> float:
    """Estimate the cost of comparing `paths`. Two files of one length are usually identical."""
    lengths = [os.path.getsize(path) for path in paths if os.path.isfile(path)]
    if len(lengths) == 2 and lengths[0] == lengths[1]:
        return _OPENING_MS + lengths[0] / _IDENTICAL_BYTES_PER_MS
    return _OPENING_MS + sum(lengths) / _DECODED_BYTES_PER_MS


def open_pair(actual: str, reference: str, diff_path: str | None = None) -> tuple[Image, Image]:
    """Open the files `actual` and `reference`, and remove an earlier diff at `diff_path`.

    Byte-identical files give one image twice, which is then never decoded in full.
    """
    if diff_path:
        clear_diff(diff_path, (actual, reference))
    actual_data, reference_data = read_image_bytes(actual), read_image_bytes(reference)
    image = decode_image(actual_data, actual)
    is_identical = actual_data == reference_data
    return image, image if is_identical else decode_image(reference_data, reference)


def compare_images(
    actual: Image,
    reference: Image,
    policy: Policy,
    diff_path: str | None = None,
    jobs: int = 1,
    *,
    is_actual_checked: bool = False,
) -> Comparison:
    """Compare `actual` with `reference`. Unless they are one image, both are validated in full.

    `is_actual_checked` means that the caller has applied the flat-image check to `actual`.
    """
    # `may_fork` must be called before any of our threads starts.
    offload = prefetch_in_child if jobs > 1 and may_fork() else None
    if actual is not reference:
        _validate_pair(actual, reference, jobs)
    is_same_size, thresholds = actual.size == reference.size, policy.thresholds
    ignore_mask = build_ignore_mask(actual, policy.ignore if is_same_size else ())
    # A child process measures its part while this one applies the flat-image check.
    images = actual, reference if is_same_size else actual
    measurement = Measurement(images, ignore_mask, thresholds, diff_path, offload)
    try:
        flat_reasons = {actual: ""} if is_actual_checked else {}
        for image in actual, reference:
            if not policy.allow_flat and image not in flat_reasons:
                flat_reasons[image] = describe_flat(image, ignore_mask, thresholds.per_pixel_tol)
        if any(flat_reasons.values()):
            sides = ("actual", flat_reasons[actual]), ("reference", flat_reasons[reference])
            return Flat("; ".join(f"{side} is flat: {reason}" for side, reason in sides if reason))
        if not is_same_size:
            return ShapeMismatch(describe_shape_mismatch(actual.size, "reference", reference.size))
        return _Evaluator(measurement).evaluate_pair(diff_path)
    finally:
        measurement.close()


class _Evaluator:
    """Applies the thresholds to a `measurement`. A step runs only if the result depends on it."""

    def __init__(self, measurement: Measurement) -> None:
        self._measurement, self._images = measurement, measurement.images
        self._thresholds, self._ignore_mask = measurement.thresholds, measurement.ignore_mask
        self._metrics = measurement.compute_metrics()
        self._edge_noise_violation: str | None = None if self._metrics.max_delta else ""

    def evaluate_pair(self, diff_path: str | None) -> Measured:
        result = Measured(self._metrics, self._ignore_mask, self._thresholds)
        if self._thresholds.allow_edge_noise:
            result.reason = self._find_edge_noise_violation()
        else:
            result.reason = "; ".join(self._thresholds.get_violations(self._metrics))
        if result.passed:
            self._apply_optional_thresholds(result)
        if result.drift or not result.passed:
            count, region = self._measurement.locate_change_and_write_diff()
            result.changed_px, result.changed_region, result.diff_path = count, region, diff_path
            self._classify_change(result, count, region)
        return result

    def _apply_optional_thresholds(self, result: Measured) -> None:
        """Set `patch_px` and `mean_shift` in `result`, and the failure or drift that follows."""
        result.patch_px, result.patch_region = self._measurement.find_largest_patch()
        result.mean_shift = self._metrics.mean_shift
        values = {"patch_px": result.patch_px, "mean_shift": result.mean_shift}
        violations, drifts = self._thresholds.get_optional_violations(values)
        if violations:
            result.reason = "; ".join(violations)
        elif any(values[name] > level for name, level in DRIFT_LEVELS.items()):
            # A change that a stated threshold allows does not drift by the edge-noise rule either.
            result.drift_reason = "; ".join(drifts)
        else:
            result.drift_reason = self._find_edge_noise_violation()

    def _find_edge_noise_violation(self) -> str:
        """Return why the pair is not edge noise, or "" if it is."""
        if self._edge_noise_violation is None:
            from render_verify.compare.edge_noise import find_failed_test

            reason = find_failed_test(*self._images, self._ignore_mask, self._measurement)
            self._edge_noise_violation = reason and f"not edge noise: {reason}"
        return self._edge_noise_violation

    def _classify_change(self, result: Measured, count: int, region: Region) -> None:
        """Set the kind, description and group in `result`, for `count` pixels within `region`."""
        from render_verify.compare import changes
        from render_verify.compare.translation import find_translation

        metrics, tolerance = self._metrics, self._thresholds.per_pixel_tol
        may_be_noise = metrics.mean_shift <= DRIFT_LEVELS["mean_shift"]
        if translation := find_translation(*self._images, self._ignore_mask, tolerance, metrics):
            result.offset, change = translation.offset, changes.describe_translation(translation)
        elif may_be_noise and not self._find_edge_noise_violation():
            change = changes.describe_edge_noise(metrics, count)
        else:
            change = changes.classify_by_extent(metrics, count, region, result.size)
        result.change_kind, result.change_description, result.change_group = change


def _validate_pair(actual: Image, reference: Image, jobs: int) -> None:
    if jobs > 1 and reference.width * reference.height >= _MIN_PIXELS_FOR_THREAD:
        run_in_two_threads(actual.validate_stream, reference.validate_stream)
    else:
        actual.validate_stream()
        reference.validate_stream()


def build_ignore_mask(image: Image, regions: Sequence[Region]) -> IgnoreMask:
    try:
        return IgnoreMask(regions, image.size)
    except RenderVerifyError as error:
        raise RenderVerifyError(f"{image.name}: {error}") from None


def describe_shape_mismatch(
    actual: tuple[int, int], other_name: str, other: tuple[int, int]
) -> str:
    reason = f"shape mismatch: actual={format_size(actual)}, {other_name}={format_size(other)}"
    small, large = sorted((actual, other))
    for scale in _DISPLAY_SCALES:
        # Scaling rounds each axis to whole pixels.
        if all(abs(a * scale - b) < 1 < b - a for a, b in zip(small, large)):
            return (
                f"{reason} ({scale:g}x on both axes: display scaling (HiDPI) is the likely cause)"
            )
    return reason
