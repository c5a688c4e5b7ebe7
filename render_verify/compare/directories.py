"""Comparing two directories of images, paired by relative path without the suffix."""

from __future__ import annotations

import os
from functools import partial

from render_verify.compare.delta.diff import clear_diff, is_diff
from render_verify.compare.fingerprints import Fingerprint, compute_fingerprint, find_equal_images
from render_verify.compare.pair import compare_images, estimate_ms, open_pair
from render_verify.errors import RECOVERABLE_ERRORS, RenderVerifyError, describe_error
from render_verify.formats.suffixes import UNSUPPORTED_SUFFIXES, get_image_stem
from render_verify.results import CheckResult, Status
from render_verify.system.files import DIFF_SUFFIX, find_files
from render_verify.system.workers import run_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from render_verify.compare.policy import Policy

    Files = dict[str, list[str]]  # the paths of one stem, by side

_SIDES = ("actual", "reference")


def compare_directories(
    actual: str,
    reference: str,
    policy: Policy,
    diff_directory: str | None,
    cores: int,
    on_progress: Callable[[int, int], object],
) -> list[CheckResult]:
    """Return a result for each image stem in the directories `actual` and `reference`."""
    if diff_directory and os.path.exists(diff_directory) and not os.path.isdir(diff_directory):
        raise RenderVerifyError(
            f"{diff_directory}: not a directory; the diffs of two directories need one"
        )
    files = _find_images(actual, reference)
    _exclude_diffs(files, diff_directory)
    if not files:
        raise RenderVerifyError(f"no image files in {actual} or {reference}; nothing to compare")
    stems = sorted(files)
    jobs = [partial(_check_stem, stem, files[stem], policy, diff_directory) for stem in stems]
    costs = [estimate_ms(*(paths[0] for paths in files[stem].values())) for stem in stems]
    results = run_jobs(jobs, costs, cores, on_progress)
    fingerprints = {path: value for _, by_path in results for path, value in by_path.items()}
    return _add_swap_reasons([check for check, _ in results], fingerprints, cores)


def _find_images(actual: str, reference: str) -> dict[str, Files]:
    """Group the images by stem. An unsupported file beside another of its stem stands alone."""
    files: dict[str, Files] = {}
    for side, directory in zip(_SIDES, (actual, reference)):
        for name in find_files(directory):
            if stem := get_image_stem(name):
                paths = files.setdefault(stem, {}).setdefault(side, [])
                paths.append(os.path.join(directory, name))
    regrouped: dict[str, Files] = {}
    for stem, sides in files.items():
        is_ambiguous = any(len(paths) > 1 for paths in sides.values())
        for side, paths in sides.items():
            for path in paths:
                key = (
                    f"{stem}.{_get_suffix(path)}"
                    if is_ambiguous and _is_unsupported(path)
                    else stem
                )
                regrouped.setdefault(key, {}).setdefault(side, []).append(path)
    return regrouped


def _get_suffix(path: str) -> str:
    return path.rpartition(".")[2]


def _is_unsupported(path: str) -> bool:
    return _get_suffix(path).lower() in UNSUPPORTED_SUFFIXES


def _get_diff_path(diff_directory: str, stem: str) -> str:
    return os.path.join(diff_directory, stem + DIFF_SUFFIX)


def _is_readable_diff(path: str) -> bool:
    try:
        return os.path.isfile(path) and is_diff(path)
    except OSError:  # the file remains an input, and so is not a pass
        return False


def _exclude_diffs(files: dict[str, Files], diff_directory: str | None) -> None:
    """Remove from `files` the diffs that any earlier comparison wrote among the inputs.

    Raise if any other input is at the path of a diff in `diff_directory`.
    """
    for stem, sides in list(files.items()):
        paths = [path for side_paths in sides.values() for path in side_paths]
        is_candidate = len(sides) == 1 or stem.endswith(".diff")
        if is_candidate and all(map(_is_readable_diff, paths)):
            del files[stem]
    if not diff_directory:
        return
    real_directory = os.path.realpath(diff_directory)
    diff_paths = {_get_diff_path(real_directory, stem).casefold() for stem in files}
    for path in (path for sides in files.values() for paths in sides.values() for path in paths):
        may_collide = path.lower().endswith(DIFF_SUFFIX) or os.path.islink(path)
        if may_collide and os.path.realpath(path).casefold() in diff_paths:
            raise RenderVerifyError(
                f"{path}: a diff would overwrite this input; give diffs their own directory"
            )


def _check_stem(
    stem: str, files: Files, policy: Policy, diff_directory: str | None
) -> tuple[CheckResult, dict[str, Fingerprint]]:
    """Return the result for the `files` of `stem`, and their fingerprints by path."""
    paths = {side: side_paths[0] for side, side_paths in files.items()}
    first_path = next(iter(paths.values()))
    name = stem[: stem.rfind("/") + 1] + os.path.basename(first_path)
    for side_paths in files.values():
        if len(side_paths) > 1:
            reason = f"{' and '.join(side_paths)} have the same name; remove one"
            return CheckResult(name, "shot", Status.ERROR, [reason]), {}
    diff_path = _get_diff_path(diff_directory, stem) if diff_directory else None
    try:
        if any(map(_is_unsupported, paths.values())):
            return _check_unsupported(name, list(paths.values())), {}
        if len(paths) == 1:
            if diff_path:
                clear_diff(diff_path, [first_path])
            (absent_side,) = (side for side in _SIDES if side not in paths)
            reasons = [f"missing from the {absent_side} directory"]
            check = CheckResult(name, "shot", Status.FAIL, reasons, cause="missing")
            return check.replace(artifacts=paths), {}
        images = open_pair(paths["actual"], paths["reference"], diff_path)
        check = compare_images(*images, policy, diff_path).to_check_result(name, "shot", paths)
        # An interlaced file's fingerprint takes a full decode, so it waits until it is needed.
        sides = zip(_SIDES, images) if check.cause else [("reference", images[1])]
        return check, {
            paths[side]: compute_fingerprint(image)
            for side, image in sides
            if not image.png.interlaced
        }
    except RECOVERABLE_ERRORS as error:
        return CheckResult(name, "shot", Status.ERROR, [describe_error(error)], artifacts=paths), {}


def _check_unsupported(name: str, paths: list[str]) -> CheckResult:
    """Return a SKIP if `paths` are two identical files, and otherwise an ERROR."""
    import filecmp

    path = next(filter(_is_unsupported, paths))
    cause = f"{_get_suffix(path).upper()} files cannot be read"
    if len(paths) == 2 and filecmp.cmp(paths[0], paths[1], shallow=False):
        return CheckResult(name, "shot", Status.SKIP, [f"identical on both sides, but {cause}"])
    reason = f"{path}: {cause}; save it as PNG, PPM, PGM, BMP or TGA, or remove it"
    return CheckResult(name, "shot", Status.ERROR, [reason])


def _add_swap_reasons(
    checks: list[CheckResult], fingerprints: dict[str, Fingerprint], cores: int
) -> list[CheckResult]:
    """Add a reason to each of `checks` whose failed capture equals another shot's reference."""
    captures = {c.name: c.artifacts["actual"] for c in checks if c.cause in ("metrics", "shape")}
    references = {
        check.name: check.artifacts["reference"]
        for check in checks
        if "reference" in check.artifacts and check.status is not Status.ERROR
    }
    try:
        matches = find_equal_images(captures, references, fingerprints, cores)
    except RECOVERABLE_ERRORS as error:  # raising it would discard every verdict
        reasons = [describe_error(error)]
        return [*checks, CheckResult("search for swapped shots", "run", Status.ERROR, reasons)]
    explanations = {
        name: f"this capture equals the reference of shot {next(other_names)}"
        for name, other_names in matches.items()
    }
    return [
        check.replace(reasons=[*check.reasons, explanations[check.name]])
        if check.name in explanations
        else check
        for check in checks
    ]
