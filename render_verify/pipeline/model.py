"""The values that the steps of the pipeline take and return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from render_verify.capture.bundle import Shard, StoredRun
from render_verify.capture.workspace import Workspace
from render_verify.drivers.base import Driver
from render_verify.errors import RECOVERABLE_ERRORS, describe_error
from render_verify.evaluation.bundles import TOOL
from render_verify.evaluation.reference import Reference
from render_verify.manifest.model import CapturePass, CheckSpec, Manifest, Shot
from render_verify.manifest.project import Demo
from render_verify.references.sets import ReferenceSet, ReferenceStore
from render_verify.results import CheckResult, RunResult, Status

DEFAULT_TIMEOUT_SECONDS = 60


class RunOptions(NamedTuple):
    """What the command line asks for. None leaves a setting to the manifest."""

    targets: Sequence[str] = ()
    demos: Sequence[str] = ()
    manifests: Sequence[str] = ()
    all_demos: bool = False
    shot_globs: Sequence[str] = ()
    shard: Shard | None = None
    only_failed: bool = False
    build_directory: str | None = None
    should_build: bool = True
    backend: str | None = None
    warmup: int | None = None
    timeout: float | None = None
    demo_args: Sequence[str] = ()
    repeat_count: int = 1
    allow_missing: bool = False
    cores: int = 1
    max_parallel: int | None = None
    is_updating: bool = False
    exports_bundle: bool = False

    @property
    def names_demos(self) -> bool:
        return bool(self.all_demos or self.targets or self.demos or self.manifests)


class Suite(NamedTuple):
    """A manifest, its drivers and one backend's reference set.

    `declared` is the manifest for that backend, and `manifest` also has the discovered shots.
    `scene_drivers` are keyed by `scene_argument`, where the program depends on the scene.
    """

    name: str
    demo: Demo
    driver: Driver
    scene_drivers: Mapping[str, Driver]
    workspace: Workspace
    store: ReferenceStore
    reference_set: ReferenceSet
    declared: Manifest
    manifest: Manifest

    def get_driver(self, capture_pass: CapturePass) -> Driver:
        return self.scene_drivers.get(capture_pass.scene_argument, self.driver)


class SuiteRun(NamedTuple):
    """An evaluated suite. `references` are as they were when the run started, by stem.

    `missing_references_error` is set if the backend has no references, and a bundle is exported.
    """

    suite: Suite
    stored: StoredRun
    references: Mapping[str, Reference]
    result: RunResult
    diff_directory: str | None = None
    missing_references_error: str = ""

    def iter_shot_checks(self) -> Iterator[tuple[Shot, CheckSpec, CheckResult]]:
        """Yield each result that belongs to a shot that is not skipped."""
        checks = {check.name: check for check in self.result.checks if check.kind != "run"}
        for shot in (shot for shot in self.suite.manifest.shots if not shot.skip):
            yield from ((shot, s, checks[s.title]) for s in shot.checks if s.title in checks)


class Observer(Protocol):
    def log_message(self, message: str) -> None: ...

    def on_progress(self, verb: str, completed: int, total: int) -> None: ...

    def on_early_check(self, suite: Suite, check: CheckResult) -> None:
        """Receive a provisional result while the producer still runs."""

    def on_suite_evaluated(self, run: SuiteRun) -> None: ...

    def on_error(self, check: CheckResult) -> None: ...


class SuiteErrors:
    """Turns an error into the result of its suite, so that it hides no other suite."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self.checks: list[CheckResult] = []

    @contextmanager
    def record_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # the reader of our output has left
            raise
        except RECOVERABLE_ERRORS as error:
            reasons, log_tail = describe_error(error).split("\n"), getattr(error, "log_tail", "")
            self.add_error(
                CheckResult(name, "run", Status.ERROR, reasons, demo=name, log_tail=log_tail)
            )

    def add_error(self, check: CheckResult) -> None:
        self.checks.append(check)
        self._observer.on_error(check)

    def merge_into(self, results: Sequence[RunResult]) -> list[RunResult]:
        """Return `results` with a result for each error, sorted by title."""
        by_title = {result.title: result for result in results}
        for check in self.checks:
            result = by_title.get(check.demo) or RunResult(TOOL, check.demo)
            by_title[check.demo] = result.replace(checks=[*result.checks, check])
        return [by_title[title] for title in sorted(by_title)]


def combine_results(results: Sequence[RunResult], title: str, names_suites: bool) -> RunResult:
    """Return `results` as one. With `names_suites`, each note starts with its suite's name."""
    return RunResult(
        TOOL,
        title,
        [check for result in results for check in result.checks],
        [f"{r.title}: {note}" if names_suites else note for r in results for note in r.notes],
        {key: action for result in results for key, action in result.actions.items()},
        {key: value for r in reversed(results) for key, value in r.metadata.items() if value},
        {key: action for result in results for key, action in result.group_actions.items()},
    )
