"""The results of a run, which are the only input to the reports and to the exit code."""

from __future__ import annotations

from enum import Enum

TYPE_CHECKING = False  # `typing` is too slow to import for annotations alone
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, Final, Literal

    # "run" is a launch or a whole demo, "reference" a row of `--changes`; the last two are audits.
    CheckKind = Literal["shot", "crop", "structural", "run", "reference", "frame", "producer"]

EXIT_OK = 0
EXIT_FAILURE = 1
EXIT_ERROR = 2


class Status(Enum):
    PASS = "PASS"
    SKIP = "SKIP"
    XFAIL = "XFAIL"  # broke a threshold, as `expected_failures` predicts
    FAIL = "FAIL"
    FLAKY = "FLAKY"
    CRASH = "CRASH"
    ERROR = "ERROR"

    @property
    def is_failure(self) -> bool:
        return self not in (Status.PASS, Status.SKIP, Status.XFAIL)

    @property
    def is_verdict(self) -> bool:
        """Whether this counts against the render. An ERROR means that it was not evaluated."""
        return self.is_failure and self is not Status.ERROR


class ReferenceStatus(Enum):
    """How a valid capture relates to its reference."""

    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"


class CheckResult:
    """One row of the table. `demo` and `name` together are unique in a run.

    `shot` is the stem of the shot that the check belongs to. `cause` selects a view in the
    reports: "metrics", "flat", "shape" or "missing" (no capture, or no reference).

    `metrics` are the JSON report's "measures". `bounds` maps "min_<metric>" and "max_<metric>" to
    limits, as in "max_max_delta". `duration_seconds` is the check's share of its launch's duration.

    `artifacts` maps "actual", "reference", "diff" and "log" to the files that exist. In a FLAKY
    result whose metrics name two `runs`, the images are the captures of those runs.

    `reference_status` is set only if the capture is valid, whatever state the reference is in.
    `suspect_reasons` say why such a capture must be confirmed before it becomes a reference.
    """

    def __init__(
        self,
        name: str,
        kind: CheckKind,
        status: Status,
        reasons: Iterable[str] = (),
        *,
        demo: str = "",
        shot: str = "",
        cause: str = "",
        metrics: Mapping[str, Any] | None = None,
        bounds: Mapping[str, float] | None = None,
        artifacts: Mapping[str, str] | None = None,
        log_tail: str = "",
        duration_seconds: float = 0.0,
        reference_status: ReferenceStatus | None = None,
        suspect_reasons: Iterable[str] = (),
    ) -> None:
        self.name: Final = name
        self.kind: Final = kind
        self.status: Final = status
        self.reasons: Final = list(reasons)
        self.demo: Final = demo
        self.shot: Final = shot
        self.cause: Final = cause
        self.metrics: Final = dict(metrics or {})
        self.bounds: Final = dict(bounds or {})
        self.artifacts: Final = dict(artifacts or {})
        self.log_tail: Final = log_tail
        self.duration_seconds: Final = duration_seconds
        self.reference_status: Final = reference_status
        self.suspect_reasons: Final = list(dict.fromkeys(suspect_reasons))

    @property
    def differs(self) -> bool:
        """Whether the capture is valid and would change its reference."""
        return self.reference_status in (ReferenceStatus.NEW, ReferenceStatus.CHANGED)

    @property
    def blocks_update(self) -> bool:
        """Whether it is a failure that a new reference would not fix."""
        return self.status.is_failure and not self.reference_status

    @property
    def drifts(self) -> bool:
        """Whether it passed with a change that no bound covers. `reasons` then names the change."""
        return (
            self.status is Status.PASS
            and self.kind != "structural"
            and bool(self.metrics.get("drift"))
        )

    @property
    def needs_review(self) -> bool:
        return self.status.is_failure or self.drifts

    @property
    def change_group(self) -> str:
        """The key that alike changes share, or "". A metric script's keys have no such meaning."""
        return "" if self.kind == "structural" else str(self.metrics.get("change_group", ""))

    def replace(self, **changes: Any) -> CheckResult:
        """Return a copy in which the attributes named in `changes` have those values."""
        return CheckResult(**{**vars(self), **changes})

    def to_dict(self) -> dict[str, Any]:
        """Serialize the result. The keys are part of the JSON report and of the bundle format."""
        return {
            "name": self.name,
            "kind": self.kind,
            "status": self.status.value,
            "reasons": self.reasons,
            "demo": self.demo,
            "shot": self.shot,
            "cause": self.cause,
            "measures": self.metrics,
            "bounds": self.bounds,
            "artifacts": self.artifacts,
            "log_tail": self.log_tail,
            "duration": round(self.duration_seconds, 3),
        }


class SuggestedAction:
    """What a user can do about a check or a group: accept it, or else follow the `instruction`.

    `command` is a command line that ends in `--accept`. `accept_argument` is the quoted text that
    follows it, and includes `--confirm` if there are `suspect_reasons`.
    """

    def __init__(
        self,
        command: str = "",
        accept_argument: str = "",
        instruction: str = "",
        suspect_reasons: Iterable[str] = (),
    ) -> None:
        self.command = command
        self.accept_argument = accept_argument
        self.instruction = instruction
        self.suspect_reasons = list(suspect_reasons)

    @property
    def accept_command(self) -> str:
        return self.command and f"{self.command} {self.accept_argument}"

    @property
    def unreviewed_accept_command(self) -> str:
        """For a report that shows no image, and so must not confirm a suspect capture."""
        return "" if self.suspect_reasons else self.accept_command


class RunResult:
    """`tool` is the command's name, `title` says what it ran on, and `notes` are for the summary.

    `actions` are keyed by a check's (demo, name), and `group_actions` by (demo, change group). A
    group's action accepts exactly its failures that have an `unreviewed_accept_command`.
    `metadata` holds the run's "commit", "host" and "time".
    """

    def __init__(
        self,
        tool: str,
        title: str,
        checks: Iterable[CheckResult] = (),
        notes: Iterable[str] = (),
        actions: Mapping[tuple[str, str], SuggestedAction] | None = None,
        metadata: Mapping[str, str] | None = None,
        group_actions: Mapping[tuple[str, str], SuggestedAction] | None = None,
    ) -> None:
        self.tool = tool
        self.title = title
        self.checks = list(checks)
        self.notes = list(notes)
        self.actions = dict(actions or {})
        self.metadata = dict(metadata or {})
        self.group_actions = dict(group_actions or {})

    def replace(self, **changes: Any) -> RunResult:
        """Return a copy in which the attributes named in `changes` have those values."""
        return RunResult(**{**vars(self), **changes})

    def get_action(self, check: CheckResult) -> SuggestedAction:
        return self.actions.get((check.demo, check.name)) or SuggestedAction()

    @property
    def failures(self) -> list[CheckResult]:
        return [check for check in self.checks if check.status.is_failure]

    def group_failures(self) -> dict[tuple[str, str], list[CheckResult]]:
        """Return the failures that have a change group, by (demo, group).

        Small groups come first, and in each group the lowest PSNR comes first.
        """
        groups: dict[tuple[str, str], list[CheckResult]] = {}
        grouped = (check for check in self.failures if check.change_group)
        for check in sorted(grouped, key=lambda check: float(check.metrics.get("psnr_db", 0))):
            groups.setdefault((check.demo, check.change_group), []).append(check)
        return dict(sorted(groups.items(), key=lambda item: len(item[1])))

    def count(self, status: Status) -> int:
        return sum(check.status is status for check in self.checks)

    @property
    def exit_code(self) -> int:
        """Zero only if a check passed and none failed."""
        if any(check.status.is_verdict for check in self.checks):
            return EXIT_FAILURE
        if self.failures or not self.count(Status.PASS):
            return EXIT_ERROR
        return EXIT_OK

    @property
    def passed(self) -> bool:
        return self.exit_code == EXIT_OK

    @property
    def status(self) -> Status:
        """The most severe status among the checks. It is never PASS unless a check passed."""
        by_severity = (Status.CRASH, Status.FAIL, Status.FLAKY, Status.ERROR, Status.PASS)
        return next((status for status in by_severity if self.count(status)), Status.SKIP)
