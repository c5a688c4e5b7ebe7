"""The one owner of the cores: it runs launches, and evaluates their shots as early as it can.

Early results only fill a cache. `evaluate_bundle` takes one if the task's final inputs are the
same, so the verdicts do not depend on the schedule.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from render_verify.capture.bundle import Bundle, LaunchRecord
from render_verify.capture.launch import Launch, PollCallback, run_launch
from render_verify.errors import RECOVERABLE_ERRORS
from render_verify.evaluation.reference import Reference
from render_verify.evaluation.shots import EvaluationOptions
from render_verify.evaluation.tasks import ResultCache, Task, build_tasks
from render_verify.results import CheckResult
from render_verify.system.workers import WorkerPool, iter_job_results

_FIRST_POLL_SECONDS = 0.05  # a producer that exits sooner is evaluated afterwards
_MIN_POLL_INTERVAL_SECONDS = 0.02
_POLL_INTERVAL_PER_COST = 50  # so that polling takes at most a fiftieth of a core


class PassJob(NamedTuple):
    """The repeats of a pass, and the inputs for evaluating the `shots` that it is known to have."""

    launches: Sequence[Launch]
    shots: Sequence[str]
    references: Mapping[str, Reference]
    options: EvaluationOptions

    def build_tasks(self, records: Sequence[LaunchRecord]) -> Iterator[Task]:
        """Yield the tasks whose captures are all in `records`.

        A shot with a metric script is left out, since at idle priority that could time out.
        """
        launch = self.launches[0]
        bundle = Bundle(launch.bundle_directory, shots=self.shots, launches=records)
        for task in build_tasks(bundle, [launch.capture_pass], self.references, self.options):
            has_script = any(
                spec.structural and spec.structural.script for spec in task.shot.checks
            )
            stem_count = len(task.shot.stems)
            if not has_script and all(len(a.captures) == stem_count for a in task.attempts):
                yield task

    def run_repeats(
        self,
        cores: int,
        get_callback: Callable[[Launch, list[LaunchRecord]], PollCallback | None] = lambda *_: None,
    ) -> list[LaunchRecord]:
        """Run the repeats in turn, up to the first that fails."""
        records: list[LaunchRecord] = []
        for launch in self.launches:
            records.append(run_launch(launch, cores, get_callback(launch, records)))
            if records[-1].has_failed:
                break
        return records

    def run_in_worker(self) -> tuple[list[LaunchRecord], ResultCache] | Exception:
        """Run the repeats and evaluate their shots. An error is returned, so nothing reruns."""
        try:
            records = self.run_repeats(1)
            return records, {task.key: task.evaluate_shot() for task in self.build_tasks(records)}
        except RECOVERABLE_ERRORS as error:
            return error


def run_in_parallel(
    jobs: Sequence[PassJob], limit: int, cache: ResultCache, on_progress: Callable[[int], object]
) -> list[list[LaunchRecord] | Exception]:
    """Run `limit` of `jobs` at a time. Each worker evaluates what it launched, into `cache`."""
    results: dict[int, list[LaunchRecord] | Exception] = {}
    on_progress(0)
    with closing(iter_job_results([job.run_in_worker for job in jobs], limit)) as job_results:
        for index, result in job_results:
            if isinstance(result, Exception):
                results[index] = result
            else:
                results[index] = result[0]
                cache.update(result[1])
            on_progress(len(results))
    return [results[index] for index in range(len(jobs))]


def run_in_sequence(
    jobs: Sequence[PassJob],
    cores: int,
    cache: ResultCache,
    on_launch: Callable[[int, Launch], object],
    on_check: Callable[[CheckResult], object],
) -> list[list[LaunchRecord]]:
    """Run `jobs` one at a time, while idle cores evaluate the saved frames into `cache`."""
    results: list[list[LaunchRecord]] = []
    with WorkerPool(max(1, cores - 1), idle_priority=True) as pool:
        evaluator = _EarlyEvaluator(pool, cache, on_check)

        def get_callback(launch: Launch, records: list[LaunchRecord]) -> PollCallback | None:
            on_launch(len(results), launch)
            return (
                evaluator.watch_launch(jobs[len(results)], launch, records) if cores > 1 else None
            )

        for job in jobs:
            results.append(records := job.run_repeats(cores, get_callback))
            evaluator.defer_tasks(job.build_tasks(records) if cores > 1 else ())
        evaluator.collect_results()
    return results


class _EarlyEvaluator:
    def __init__(
        self, pool: WorkerPool, cache: ResultCache, on_check: Callable[[CheckResult], object]
    ) -> None:
        self._pool, self._cache, self._on_check = pool, cache, on_check
        self._deferred: list[Iterable[Task]] = []
        self._submitted_stems: set[str] = set()
        self._pending_count = 0
        self._next_poll = time.monotonic() + _FIRST_POLL_SECONDS

    def defer_tasks(self, tasks: Iterable[Task]) -> None:
        """Submit `tasks` during the next launch. After the last, all cores are free for them."""
        self._deferred.append(tasks)

    def watch_launch(
        self, job: PassJob, launch: Launch, records: list[LaunchRecord]
    ) -> PollCallback:
        def poll_launch(poll_files: Callable[[], LaunchRecord | None]) -> None:
            if time.monotonic() < self._next_poll:
                return
            self.collect_results()
            start = time.thread_time()  # which does not advance while the producer has every core
            # A shot is evaluated once, with all of its repeats.
            if launch.repeat == len(job.launches) and (partial_record := poll_files()):
                start = time.thread_time()  # storing the frames was needed in any case
                self.defer_tasks(list(job.build_tasks([*records, partial_record])))
            interval = _POLL_INTERVAL_PER_COST * (time.thread_time() - start)
            while self._deferred:
                self._submit_tasks(self._deferred.pop(0))
            self._next_poll = time.monotonic() + max(_MIN_POLL_INTERVAL_SECONDS, interval)

        return poll_launch

    def _submit_tasks(self, tasks: Iterable[Task]) -> None:
        """Submit each shot at most once, so that no two workers write one diff."""
        for task in tasks:
            if task.shot.id.stem not in self._submitted_stems:
                self._submitted_stems.add(task.shot.id.stem)
                options = task.options._replace(precompute_fingerprints=not self._pending_count)
                self._pool.submit(task.key, task._replace(options=options).evaluate_shot)
                self._pending_count += 1

    def collect_results(self) -> None:
        for key, result in self._pool.collect_results().items():
            self._cache[key] = result
            self._pending_count -= 1
            for check in result.checks:
                self._on_check(check)
