"""Finding flat, wrongly sized and unreadable images, whatever produced them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from render_verify.compare.flat import describe_flat
from render_verify.compare.pair import describe_shape_mismatch, estimate_ms
from render_verify.errors import RECOVERABLE_ERRORS, describe_error
from render_verify.formats import open_image
from render_verify.formats.suffixes import get_image_stem
from render_verify.results import CheckResult, Status
from render_verify.system.files import find_files
from render_verify.system.workers import run_jobs


class FrameAudit:
    """`checks` has a result for each image. `ignored_counts` counts other files by extension."""

    def __init__(
        self,
        paths: Sequence[str],
        size: tuple[int, int] | None,
        cores: int,
        on_progress: Callable[[int, int], object],
    ) -> None:
        self.checks: list[CheckResult] = []
        self.ignored_counts: Counter[str] = Counter()
        by_real_path = {
            os.path.realpath(file): file for path in paths for file in self._find_images(path)
        }
        files = sorted(by_real_path.values())
        jobs = [partial(_check_frame, file, size) for file in files]
        self.checks += run_jobs(jobs, [estimate_ms(f, f) for f in files], cores, on_progress)

    def _find_images(self, path: str) -> list[str]:
        if not os.path.isdir(path):
            return [path]
        image_paths = []
        for name in find_files(path, self._record_listing_error):
            file_path = os.path.join(path, name)
            # The suffix of an unsupported format counts too, so that `open_image` reports the file.
            if get_image_stem(file_path):
                image_paths.append(file_path)
            else:
                self.ignored_counts[os.path.splitext(name)[1].lower() or "no extension"] += 1
        return image_paths

    def _record_listing_error(self, error: OSError) -> None:
        self.checks.append(
            CheckResult(error.filename, "frame", Status.ERROR, [describe_error(error)])
        )


def _check_frame(path: str, size: tuple[int, int] | None) -> CheckResult:
    try:
        image = open_image(path)
        flat = describe_flat(image)
    except RECOVERABLE_ERRORS as error:
        return CheckResult(path, "frame", Status.ERROR, [describe_error(error)])
    reasons = [f"flat: {flat}"] if flat else []
    wrong_size = size is not None and image.size != size
    if size and wrong_size:
        reasons.append(f"wrong size: {describe_shape_mismatch(image.size, 'expected', size)}")
    metrics = {"size": list(image.size), "flat": bool(flat), "wrong_size": wrong_size}
    return CheckResult(
        path, "frame", Status.FAIL if reasons else Status.PASS, reasons, metrics=metrics
    )
