"""The evaluation of one shot as a task, and the cache of tasks that ran during the launches."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from render_verify.capture.bundle import Bundle, LaunchRecord
from render_verify.compare.pair import estimate_ms
from render_verify.evaluation.reference import Reference
from render_verify.evaluation.repeats import evaluate_attempts
from render_verify.evaluation.shots import EvaluationOptions, ShotAttempt, ShotResult
from render_verify.manifest.model import CapturePass, Shot, Size
from render_verify.results import CheckResult, Status
from render_verify.system.files import remove_if_present
from render_verify.system.workers import run_jobs

_DECODE_MS = 20

ProgressCallback = Callable[[int, int], object]
ResultCache = dict[Hashable, ShotResult]  # by `Task.key`


class Task(NamedTuple):
    """Everything that the results of a shot depend on."""

    shot: Shot
    attempts: list[ShotAttempt]
    references: dict[str, Reference]
    options: EvaluationOptions

    @property
    def key(self) -> Hashable:
        """The inputs that can vary in one run. Files are checked against these hashes when read."""
        attempts = ((*attempt.captures.items(), *attempt[1:]) for attempt in self.attempts)
        hashes = (reference.sha256 for reference in self.references.values())
        return self.options.demo, *(spec.title for spec in self.shot.checks), *attempts, *hashes

    @property
    def cost_ms(self) -> float:
        decode_count = len(self.shot.checks) - len(self.shot.comparisons) + self.options.full_decode
        return sum(
            _DECODE_MS * decode_count + estimate_ms(capture.path, self.references[stem].path)
            for attempt in self.attempts
            for stem, capture in attempt.captures.items()
        )

    def evaluate_shot(self) -> ShotResult:
        shot, demo = self.shot, self.options.demo
        if shot.skip:
            check = CheckResult(shot.id.title, "shot", Status.SKIP, [shot.skip], demo=demo)
            return ShotResult([check.replace(shot=shot.id.stem)], None, {})
        for path in filter(None, map(self.options.get_diff_path, shot.comparisons)):
            remove_if_present(path)  # of a capture that the producer has replaced since
        result = evaluate_attempts(*self)
        if not shot.expected_failure:
            return result
        return result._replace(checks=_apply_expected_failure(result.checks, shot.expected_failure))


def _apply_expected_failure(checks: list[CheckResult], reason: str) -> list[CheckResult]:
    """Make a broken threshold XFAIL, and a pass FAIL. Any other failure stays."""

    def is_broken_threshold(check: CheckResult) -> bool:
        cause = "" if check.kind == "structural" else "metrics"
        return check.status is Status.FAIL and check.cause == cause

    if all(check.status is Status.PASS for check in checks):
        message = f"it passed, but expected_failures lists it ({reason}); remove that entry"
        return [check.replace(status=Status.FAIL, reasons=[message]) for check in checks]
    return [
        check.replace(status=Status.XFAIL, reasons=[reason, *check.reasons])
        if check.status is Status.PASS or is_broken_threshold(check)
        else check
        for check in checks
    ]


def build_tasks(
    bundle: Bundle,
    passes: Sequence[CapturePass],
    references: Mapping[str, Reference],
    options: EvaluationOptions,
) -> Iterator[Task]:
    """Yield a task for each shot of `passes` that is in `bundle.shots`."""
    selected, launches_by_pass = set(bundle.shots), bundle.group_launches()
    for capture_pass in passes:
        launches = launches_by_pass.get(capture_pass.id, [])
        # A later repeat that failed says nothing about whether a shot is flaky.
        launches = launches[:1] + [launch for launch in launches[1:] if not launch.has_failed]
        saved = [
            {f.stem: bundle.get_frame_file(f) for f in launch.frames if f.file or f.error}
            for launch in launches
        ]
        other_sizes = [_find_other_sizes(capture_pass.shots, launch) for launch in launches]
        for shot in (shot for shot in capture_pass.shots if shot.id.stem in selected):
            attempts = [
                ShotAttempt(
                    {stem: files[stem] for stem in shot.stems if stem in files},
                    sizes.get(shot.id.stem),
                    launch.is_named,
                )
                for launch, files, sizes in zip(launches, saved, other_sizes)
            ]
            shot_references = {stem: references[stem] for stem in shot.stems}
            yield Task(shot, attempts or [ShotAttempt({})], shot_references, options)


def _find_other_sizes(shots: Collection[Shot], launch: LaunchRecord) -> dict[str, Size]:
    """Return the most common size, by each numbered frame that lacks it. A tie flags both."""
    stems = {s.id.stem for s in shots if not (s.policy.size or s.skip or launch.is_named)}
    sizes = {
        frame.stem: frame.size for frame in launch.frames if frame.size and frame.stem in stems
    }
    counts = Counter(sizes.values())
    most_common = [size for size, count in counts.most_common(2) if count == max(counts.values())]
    return {stem: other for stem, size in sizes.items() for other in most_common if other != size}


def run_tasks(
    tasks: Sequence[Task], cache: ResultCache, cores: int, on_progress: ProgressCallback
) -> list[ShotResult]:
    """Return the result of each of `tasks`: from `cache` if its files still exist, else anew."""

    def find_cached_result(task: Task) -> ShotResult | None:
        result = cache.get(task.key) if cache else None
        checks = result.checks if result else ()
        paths = (check.artifacts["diff"] for check in checks if "diff" in check.artifacts)
        return result if all(map(os.path.exists, paths)) else None

    cached = list(map(find_cached_result, tasks))
    remaining = [task for task, result in zip(tasks, cached) if not result]
    if len(remaining) == 1:
        remaining = [remaining[0]._replace(options=remaining[0].options._replace(cores=cores))]
    jobs, costs = [task.evaluate_shot for task in remaining], [task.cost_ms for task in remaining]
    results = iter(run_jobs(jobs, costs, cores, on_progress))
    return [result or next(results) for result in cached]
