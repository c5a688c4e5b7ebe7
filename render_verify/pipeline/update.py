"""Deciding what an update writes, and writing it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from render_verify import jsonfile
from render_verify.capture.bundle import FrameFile
from render_verify.errors import RenderVerifyError
from render_verify.evaluation.reference import Reference
from render_verify.manifest.model import CheckSpec, Shot
from render_verify.pipeline.candidates import AcceptCandidates, Selection
from render_verify.pipeline.model import SuiteRun
from render_verify.pipeline.selection import require_globs_to_match
from render_verify.references.writer import PendingWrite, save_frames
from render_verify.results import CheckResult, ReferenceStatus, RunResult, Status
from render_verify.system.host import validate_portable_name
from render_verify.text import format_list, matches_any_glob


class UpdateRequest(NamedTuple):
    """A `selection` of None is every check of `run` but the expected failures.

    `unresolved` are failures of the run that block nothing, and that the update does not fix.
    """

    run: SuiteRun
    candidates: AcceptCandidates
    selection: Selection | None = None
    unresolved: Sequence[CheckResult] = ()


class ReferenceWrite(NamedTuple):
    """A valid capture, and the reference that it would replace. `check` is its evaluation."""

    spec: CheckSpec
    check: CheckResult
    capture: FrameFile
    reference: Reference
    needs_confirmation: bool


class SuiteUpdate(NamedTuple):
    """`selected` includes unchanged captures. `checks` has every row, as if all were written."""

    request: UpdateRequest
    selected: list[ReferenceWrite]
    checks: list[CheckResult]
    notes: list[str]

    @property
    def writes(self) -> list[ReferenceWrite]:
        return [write for write in self.selected if write.check.differs]

    def get_result(self, is_written: bool) -> RunResult:
        """Return the rows for the reports. A capture that differs passes only if `is_written`."""
        checks = {check.name: check for check in (*self.checks, *self.request.unresolved)}
        for write in () if is_written else self.writes:
            status, reason = Status.SKIP, "not written, since the update was refused"
            if write.needs_confirmation:
                status, reason = Status.FAIL, f"suspect: {'; '.join(write.check.suspect_reasons)}"
            checks[write.spec.title] = checks[write.spec.title].replace(
                status=status, reasons=[reason]
            )
        return self.request.run.result.replace(checks=checks.values())


class UpdatePlan(NamedTuple):
    suites: list[SuiteUpdate]

    @property
    def writes(self) -> list[ReferenceWrite]:
        return [write for suite in self.suites for write in suite.writes]

    @property
    def suspects(self) -> list[ReferenceWrite]:
        """The writes that the user has yet to confirm."""
        return [write for write in self.writes if write.needs_confirmation]

    @property
    def blockers(self) -> list[CheckResult]:
        return [check for suite in self.suites for check in suite.checks if check.status.is_failure]

    @property
    def is_refused(self) -> bool:
        """Whether a check failed in a way that no new reference would fix, or none passed."""
        checks = (check for suite in self.suites for check in suite.checks)
        return bool(self.blockers) or not any(check.status is Status.PASS for check in checks)

    @property
    def is_blocked_only_by_launches(self) -> bool:
        """Whether `--accept` with no names would write what the other launches saved."""
        has_valid_write = False
        for suite in self.suites:
            failed_shots = suite.request.candidates.shots_of_failed_launches
            has_valid_write |= any(write.spec.shot not in failed_shots for write in suite.writes)
            for check in (check for check in suite.checks if check.status.is_failure):
                if check.kind != "run" and check.shot not in failed_shots:
                    return False
        return has_valid_write and any(
            s.request.run.stored.bundle.failed_passes for s in self.suites
        )

    def confirm_suspects(self) -> UpdatePlan:
        return UpdatePlan(
            [
                suite._replace(
                    selected=[w._replace(needs_confirmation=False) for w in suite.selected]
                )
                for suite in self.suites
            ]
        )


def request_full_update(run: SuiteRun) -> UpdateRequest:
    return UpdateRequest(run, AcceptCandidates(run.stored, run.suite.manifest))


def plan_update(requests: Sequence[UpdateRequest], confirm_globs: Collection[str]) -> UpdatePlan:
    """Plan one update for all of `requests`. `confirm_globs` name suspects that may be written."""
    if requests:
        require_globs_to_match("--confirm", confirm_globs, (r.run.suite for r in requests))
    return UpdatePlan([_plan_suite(request, confirm_globs) for request in requests])


def _plan_suite(request: UpdateRequest, confirm_globs: Collection[str]) -> SuiteUpdate:
    run, bundle = request.run, request.run.stored.bundle
    frames = {frame.stem: frame for frame in reversed(bundle.frames)}
    checks, selected = {check.name: check for check in run.result.checks}, []
    for shot, spec, check in run.iter_shot_checks():
        if not check.reference_status:
            continue
        is_confirmed = matches_any_glob([spec.title, *shot.id.names], confirm_globs)
        capture, reference = bundle.get_frame_file(frames[spec.stem]), run.references[spec.stem]
        is_suspect = bool(check.suspect_reasons) and not is_confirmed
        write = ReferenceWrite(spec, check, capture, reference, is_suspect)
        status, reason = _decide_write(write, shot, request)
        selected += [write] * (status is Status.PASS)
        checks[check.name] = check.replace(
            status=status,
            reasons=filter(None, [reason]),
            cause="",
            metrics={"change": check.reference_status.value},
            bounds={},
        )
    notes = [*run.result.notes, *_list_update_notes(run, selected)]
    return SuiteUpdate(request, selected, list(checks.values()), notes)


def _decide_write(write: ReferenceWrite, shot: Shot, request: UpdateRequest) -> tuple[Status, str]:
    """Return PASS to select `write`, SKIP to leave it out, or ERROR to refuse the update."""
    selection, title = request.selection, write.spec.title
    if selection is None and shot.expected_failure:
        return Status.SKIP, "it is an expected failure, which --accept takes only by name"
    if selection is not None and title not in selection and write.check.differs:
        return Status.SKIP, "it was not selected"
    if selection and selection.get(title) and write.needs_confirmation:
        return Status.SKIP, f"it is suspect: {'; '.join(write.check.suspect_reasons)}"
    if write.check.reference_status is ReferenceStatus.NEW:
        backend = request.run.suite.reference_set.backend
        for name in (backend, *f"{write.spec.stem}.png".split("/")):
            if error_message := validate_portable_name(name):
                problem = f"could not be checked out everywhere: {error_message}"
                return Status.ERROR, f"{write.reference.path} {problem}; rename it"
    return Status.PASS, ""


def _list_update_notes(run: SuiteRun, selected: list[ReferenceWrite]) -> list[str]:
    notes, suite = [], run.suite
    first_titles: dict[str, str] = {}
    for spec, _, capture, *_ in () if suite.manifest.has_scenes else selected:
        first_title = first_titles.setdefault(capture.sha256, spec.title)
        if first_title != spec.title and not spec.policy.allow_flat:
            notes.append(f"{spec.title} is the same picture as {first_title}")
    if not suite.reference_set.files and (backends := [s.backend for s in suite.store.sets]):
        notes.append(f"this starts a new backend, beside {format_list(backends)}")
    return notes


def apply_update(plan: UpdatePlan, log: Callable[[str], object]) -> None:
    """Write all of `plan` or none of it, if what it was planned from still holds."""
    if plan.is_refused or plan.suspects:
        raise RenderVerifyError(
            "the update has blockers, or suspect captures that are not confirmed"
        )
    manifests = [suite.request.run.suite.manifest for suite in plan.suites]
    for manifest in manifests:
        if jsonfile.load(manifest.path).value != manifest.document.value:
            raise RenderVerifyError(f"{manifest.path} has changed since the run started")
    pending = [
        PendingWrite(w.reference.path, w.capture.sha256, partial(_read_capture, w), w.spec.policy)
        for w in plan.writes
    ]
    save_frames(pending, [os.path.dirname(manifest.path) for manifest in manifests], log)


def _read_capture(write: ReferenceWrite) -> bytes:
    """Read the capture as it is staged, which is the last moment to revalidate its reference."""
    write.reference.require_unchanged()
    return write.capture.read_bytes()
