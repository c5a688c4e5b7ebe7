"""Evaluating what one launch saved of a shot: its frame first, then each of its checks."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from render_verify.capture.bundle import FrameFile
from render_verify.compare.fingerprints import Fingerprint, compute_fingerprint, has_same_pixels
from render_verify.compare.flat import describe_flat
from render_verify.compare.pair import (
    Measured,
    build_ignore_mask,
    compare_images,
    describe_shape_mismatch,
)
from render_verify.compare.structural import METRICS, resolve_roi
from render_verify.errors import RECOVERABLE_ERRORS, PngError, describe_error
from render_verify.evaluation.content_heuristics import find_suspect_content
from render_verify.evaluation.metric_script import ScriptRunner
from render_verify.evaluation.reference import Reference, ReferenceChangedError
from render_verify.formats import decode_image
from render_verify.manifest.model import CheckSpec, Shot, Size, StructuralCheck
from render_verify.png.decode import Image
from render_verify.results import CheckResult, ReferenceStatus, Status
from render_verify.system.files import DIFF_SUFFIX, read_file
from render_verify.system.git import compute_content_hash, parse_lfs_hash


class EvaluationOptions(NamedTuple):
    """If `full_decode` is true, a capture is validated even when it equals its reference's bytes.

    `is_accepting` means that the bundle's run has recorded its suspects. `cores` is for one pair.
    `precompute_fingerprints` spends idle time on what the search for duplicates may need.
    """

    demo: str
    diff_directory: str | None
    scripts: ScriptRunner
    allow_missing: bool = False
    full_decode: bool = False
    is_accepting: bool = False
    cores: int = 1
    precompute_fingerprints: bool = False

    def may_write(self, check: CheckResult) -> bool:
        """Return whether the capture of `check`, if it differs, is offered as a reference."""
        return self.full_decode or check.status is not Status.PASS or check.drifts

    def get_diff_path(self, spec: CheckSpec) -> str | None:
        name = spec.stem.replace("/", os.sep) + DIFF_SUFFIX
        return self.diff_directory and os.path.join(self.diff_directory, name)


class ShotAttempt(NamedTuple):
    """What one launch saved of a shot, by stem. `other_size` is the launch's most common size."""

    captures: dict[str, FrameFile]
    other_size: Size | None = None
    is_named: bool = False


class ShotResult(NamedTuple):
    """`is_flat` is None if the frame was not read. `fingerprints` are keyed by image path."""

    checks: list[CheckResult]
    is_flat: bool | None
    fingerprints: dict[str, Fingerprint]


class InvalidFrameError(Exception):
    """A capture is missing, flat or wrongly sized. The arguments are a cause and its reasons."""


_CHECK_ERRORS = (InvalidFrameError, *RECOVERABLE_ERRORS)


def evaluate_attempt(
    shot: Shot,
    attempt: ShotAttempt,
    references: Mapping[str, Reference],
    options: EvaluationOptions,
) -> ShotResult:
    """Evaluate each check of `shot`. `references` has each of its stems."""
    return _ShotEvaluator(shot, attempt, references, options).evaluate_checks()


class _ShotEvaluator:
    def __init__(
        self,
        shot: Shot,
        attempt: ShotAttempt,
        references: Mapping[str, Reference],
        options: EvaluationOptions,
    ) -> None:
        self._shot, self._attempt = shot, attempt
        self._references, self._options = references, options
        self._is_flat: bool | None = None
        self._fingerprints: dict[str, Fingerprint] = {}

    def evaluate_checks(self) -> ShotResult:
        shot = self._shot
        try:
            frame = self._open_pair(shot.id.stem)
            self._validate_frame(frame[0])
        except _CHECK_ERRORS as error:  # none of its checks can run
            results = [_make_error_result(spec, error) for spec in shot.checks]
        else:
            results = [self._run_check(spec, frame) for spec in shot.checks]
        checks = list(map(self._add_context, shot.checks, results))
        return ShotResult(checks, self._is_flat, self._fingerprints)

    def _run_check(self, spec: CheckSpec, frame: tuple[Image, Image | None]) -> CheckResult:
        try:
            if spec.structural:
                return self._run_structural_check(spec, spec.structural, frame[0])
            pair = frame if spec.kind == "shot" else self._open_pair(spec.stem)
            return self._compare_with_reference(spec, *pair)
        except _CHECK_ERRORS as error:
            return _make_error_result(spec, error)

    def _add_context(self, spec: CheckSpec, check: CheckResult) -> CheckResult:
        artifacts = dict(check.artifacts)
        if (capture := self._attempt.captures.get(spec.stem)) and capture.path:
            artifacts["actual"] = capture.path
        if not spec.structural and self._references[spec.stem].sha256:
            artifacts["reference"] = self._references[spec.stem].path
        return check.replace(demo=self._options.demo, shot=spec.shot, artifacts=artifacts)

    def _open_pair(self, stem: str) -> tuple[Image, Image | None]:
        """Open a capture, and its reference if possible. Equal bytes give one object."""
        if not (capture := self._attempt.captures.get(stem)):
            raise InvalidFrameError("missing", f"missing: {self._describe_missing_file(stem)}")
        image = decode_image(data := capture.read_bytes(), capture.name)
        reference = None
        # The comparison raises it again. A stored error's traceback would keep `image` in memory.
        with suppress(*RECOVERABLE_ERRORS):
            reference = self._open_reference(stem, data, image)
        if self._options.full_decode or reference is not image:
            image.validate_stream()
        return image, reference

    def _open_reference(self, stem: str, capture_data: bytes, capture: Image) -> Image:
        path, expected_hash, *_ = self._references[stem]
        if not expected_hash:
            raise FileNotFoundError(path)
        data, capture_hash = read_file(path), self._attempt.captures[stem].sha256
        is_identical = data == capture_data
        if expected_hash != (capture_hash if is_identical else compute_content_hash(data)):
            raise ReferenceChangedError(path)
        return capture if is_identical else decode_image(data, path)

    def _describe_missing_file(self, stem: str) -> str:
        shot_id = self._shot.id
        if shot_id.pass_id.scene:
            return "no scene saved an image for this shot"
        if self._attempt.is_named:
            return f"the demo saved no {stem}.png"
        if stem == shot_id.stem:
            return "the demo saved no frame for this shot"
        return f"the demo saved no screenshot_<number>_{stem}.png"

    def _validate_frame(self, image: Image) -> None:
        """Require the frame to be drawn and of the expected size."""
        shot, policy = self._shot, self._shot.policy
        if any(spec.structural and not spec.structural.script for spec in shot.checks):
            image.validate_stream()
        mask = build_ignore_mask(image, policy.ignore)
        flat_description = describe_flat(image, mask, policy.thresholds.per_pixel_tol)
        self._is_flat = bool(flat_description)
        if flat_description and not shot.allow_flat:
            entry = json.dumps({shot.id.stem: "<why>"}, ensure_ascii=False)
            run_name = shot.id.pass_id.name
            section = f"the extra run {run_name}" if run_name else "the manifest"
            instruction = f'if that is right, add to {section}: "allow_flat": {entry}'
            raise InvalidFrameError("flat", f"actual is flat: {flat_description}", instruction)
        expected_size = policy.size or self._attempt.other_size
        if expected_size and image.size != expected_size:
            source = "manifest size" if policy.size else "other frames"
            mismatch = describe_shape_mismatch(image.size, source, expected_size)
            raise InvalidFrameError("shape", mismatch)

    def _compare_with_reference(
        self, spec: CheckSpec, image: Image, reference_image: Image | None
    ) -> CheckResult:
        reference, options = self._references[spec.stem], self._options
        capture_path = self._attempt.captures[spec.stem].path
        self._store_fingerprint(capture_path, image)
        if not reference.sha256:
            return self._describe_new_capture(spec, image)
        try:
            if reference_image is None:
                capture_data = self._attempt.captures[spec.stem].read_bytes()
                reference_image = self._open_reference(spec.stem, capture_data, image)
            diff_path = options.get_diff_path(spec)
            outcome = compare_images(
                image,
                reference_image,
                spec.policy,
                diff_path,
                options.cores,
                is_actual_checked=spec.kind == "shot",
            )
        except PngError as error:  # the capture was validated, so the reference is corrupt
            return self._describe_corrupt_reference(spec, image, error)
        is_complete = options.precompute_fingerprints and reference_image is not image
        self._store_fingerprint(capture_path, image, is_complete)
        self._store_fingerprint(reference.path, reference_image, is_complete)
        check = outcome.to_check_result(spec.title, spec.kind, {})
        is_equal = isinstance(outcome, Measured) and outcome.max_delta == 0
        if is_equal and spec.policy.ignore and options.full_decode:
            is_equal = has_same_pixels(image, reference_image)
        if is_equal:
            return check.replace(reference_status=ReferenceStatus.UNCHANGED)
        reasons = []
        if options.may_write(check):
            region = outcome.changed_region if isinstance(outcome, Measured) else None
            reasons = find_suspect_content(spec, image, reference_image, (), region)
        return check.replace(reference_status=ReferenceStatus.CHANGED, suspect_reasons=reasons)

    def _describe_new_capture(self, spec: CheckSpec, image: Image) -> CheckResult:
        reference = self._references[spec.stem]
        status, reason = Status.SKIP, f"missing reference {reference.path}"
        if not self._options.allow_missing:
            status, reason = Status.ERROR, f"{reason}; capture it with --update-references"
        other_paths = list(reference.other_backend_paths.values())
        return CheckResult(spec.title, spec.kind, status, [reason], cause="missing").replace(
            reference_status=ReferenceStatus.NEW,
            suspect_reasons=find_suspect_content(spec, image, None, other_paths),
        )

    def _describe_corrupt_reference(
        self, spec: CheckSpec, image: Image, error: PngError
    ) -> CheckResult:
        """Describe the one case in which a capture may replace a reference with no comparison."""
        reasons = find_suspect_content(spec, image)
        lfs_hash = parse_lfs_hash(read_file(self._references[spec.stem].path))
        is_unfetched = lfs_hash not in ("", self._attempt.captures[spec.stem].sha256)
        if is_unfetched and not self._options.is_accepting:
            reasons.append("it differs from a reference that `git lfs pull` has not fetched")
        check = _make_error_result(spec, error)
        return check.replace(reference_status=ReferenceStatus.CHANGED, suspect_reasons=reasons)

    def _store_fingerprint(self, path: str, image: Image, is_complete: bool = False) -> None:
        if not image.png.interlaced:  # its first rows take a full decoding
            self._fingerprints[path] = compute_fingerprint(image, is_complete)

    def _run_structural_check(
        self, spec: CheckSpec, structural: StructuralCheck, image: Image
    ) -> CheckResult:
        roi = structural.roi and resolve_roi(structural.roi, structural.roi_size, image.size)
        roi_metrics: dict[str, Any] = {"roi": list(roi)} if roi else {}
        if structural.script:
            path = self._attempt.captures[spec.stem].path
            check = self._options.scripts.run_script(spec.title, structural, path, roi)
            return check.replace(metrics={**check.metrics, **roi_metrics})
        metric = METRICS[structural.metric]
        metrics = metric.measure(image, roi or (0, 0, *image.size), structural.background)
        metrics, violations = metric.evaluate(metrics, structural.bounds)
        return CheckResult(
            spec.title,
            spec.kind,
            Status.FAIL if violations else Status.PASS,
            filter(None, [violations]),
            metrics={**metrics, **roi_metrics},
            bounds=structural.bounds,
        )


def _make_error_result(spec: CheckSpec, error: Exception) -> CheckResult:
    """Make `error` the result of `spec` alone, so that it hides no other check."""
    if isinstance(error, InvalidFrameError):
        return CheckResult(spec.title, spec.kind, Status.FAIL, error.args[1:], cause=error.args[0])
    return CheckResult(spec.title, spec.kind, Status.ERROR, [describe_error(error)])
