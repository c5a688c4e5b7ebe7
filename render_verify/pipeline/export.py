"""What `--bundle` exports of a run, and keeping this machine's paths out of it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence

from render_verify.capture.bundle import Bundle, StoredRun, Verdicts
from render_verify.capture.bundle_io import export_run
from render_verify.evaluation.duplicate_frames import iter_previous_frames
from render_verify.manifest.project import find_root_above
from render_verify.pipeline.actions import is_offered
from render_verify.pipeline.model import SuiteRun
from render_verify.results import CheckResult
from render_verify.system.files import is_within

_ERRORS_SUBDIRECTORY = "~not-run"


def export_suite(run: SuiteRun, directory: str, redact: Callable[[str], str]) -> None:
    """Export the shots that may be accepted, each with the frame that was saved just before it."""
    bundle, manifest = run.stored.bundle, run.suite.manifest
    shots = {shot.id.stem: shot for shot, _, check in run.iter_shot_checks() if is_offered(check)}
    stems = {stem for shot in shots.values() for stem in shot.stems}
    stems.update(
        frame.stem for stem, frame in iter_previous_frames(bundle, manifest) if stem in shots
    )
    export_run(
        run.stored._replace(bundle=bundle._replace(shots=list(shots))), stems, directory, redact
    )


def export_errors(
    checks: Sequence[CheckResult], directory: str, redact: Callable[[str], str]
) -> None:
    """Record the suites that could not run, so that the bundle never looks like a green run's."""
    directory = os.path.join(directory, _ERRORS_SUBDIRECTORY)
    export_run(StoredRun(Bundle(directory), Verdicts((), {}, {}, checks)), (), directory, redact)


def create_path_redactor(
    runs: Sequence[SuiteRun], aliases: Mapping[str, str]
) -> Callable[[str], str]:
    """Return a function that makes the paths in a text relative to the root of `runs`.

    Outside it, the build and home directories and those in `aliases` get short names.
    """
    roots = [run.suite.demo.root for run in runs] or [find_root_above(os.getcwd())]
    outside = {**aliases, **{run.suite.driver.build_directory: "build" for run in runs}}
    replacements = {
        os.path.expanduser("~"): "~",
        **{path: name for path, name in outside.items() if not is_within(path, roots[0])},
        **dict.fromkeys(roots, ""),
    }
    names = {
        variant: name
        for directory, name in replacements.items()
        for variant in (os.path.abspath(directory), os.path.realpath(directory))
        if os.path.dirname(variant) != variant
    }
    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![\w.-])({alternatives})(?:([/\\])|(?![\w-]|\.\w))")

    def replace_directory(match: re.Match[str]) -> str:
        name, separator = names[match[1]], match[2] or ""
        return name + separator if name else "" if separator else "."

    return lambda text: pattern.sub(replace_directory, text)
