"""What a user can do about each check of a run: a command that accepts it, or an instruction."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from render_verify.pipeline.candidates import ALL_GROUPS, AcceptCandidates
from render_verify.pipeline.model import SuiteRun
from render_verify.results import CheckResult, RunResult, Status, SuggestedAction
from render_verify.system.shell import format_command_line

if TYPE_CHECKING:
    from render_verify.pipeline.update import UpdatePlan

_MAX_NAMES_IN_COMMAND = 10
# An argument that starts with one of these reads as a flag, or cannot be quoted for PowerShell.
_UNSAFE_FIRST_CHARACTERS = "-$%"


def is_offered(check: CheckResult) -> bool:
    """Return whether a user may want to look at `check`, and to accept it."""
    return check.needs_review or (check.differs and check.status is not Status.PASS)


def build_option(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value[0] in _UNSAFE_FIRST_CHARACTERS else [flag, value]


def build_accept_arguments(names: Iterable[str], confirmed: Iterable[str] = ()) -> list[str]:
    """Return the arguments that follow `--accept`, in a form that more names can follow."""
    arguments = []
    for name in names:
        arguments += (
            [f"--accept={name}", "--accept"] if name[0] in _UNSAFE_FIRST_CHARACTERS else [name]
        )
    options = [argument for name in confirmed for argument in build_option("--confirm", name)]
    return [*arguments, *options, *["--accept"] * bool(options)]


def build_retry_arguments(plan: UpdatePlan, confirm_globs: Sequence[str]) -> list[str]:
    """Return what follows `--accept` to write the captures of `plan`, its suspects confirmed."""
    names = []
    for suite in plan.suites:
        titles = [write.spec.title for write in suite.writes]
        names += suite.request.candidates.pin_titles(titles, _MAX_NAMES_IN_COMMAND)
    suspects = list(dict.fromkeys(write.spec.title for write in plan.suspects))
    # The pins hold a glob to the captures that were listed.
    confirmed = [*confirm_globs, *suspects] if len(suspects) <= _MAX_NAMES_IN_COMMAND else ["*"]
    return build_accept_arguments(dict.fromkeys(names), confirmed)[:-1]


def suggest_actions(run: SuiteRun, accept_prefix: str, prune_prefix: str) -> RunResult:
    """Return the result of `run` with its actions. The prefixes are command lines for its demo."""
    command, name = f"{accept_prefix} --accept", run.suite.name
    candidates, bundle = AcceptCandidates(run.stored, run.suite.manifest), run.stored.bundle
    rows, edits = list(run.iter_shot_checks()), find_manifest_edits(run, prune_prefix)
    checks = {spec.title: check for _, spec, check in rows}
    blockers = {spec.shot: spec.title for _, spec, check in rows if check.blocks_update}
    actions = {title: SuggestedAction(instruction=edit) for title, edit in edits.items()}
    for shot, spec, check in rows:
        is_unexpected_pass = shot.expected_failure and check.status is Status.FAIL
        if is_unexpected_pass or not (check.differs and is_offered(check)):
            continue
        reason = bundle.update_blocker
        if spec.shot in candidates.shots_of_failed_launches:
            reason = (
                f"a launch of {shot.id.pass_id.title if shot.id.pass_id.scene else name} failed"
            )
        elif spec.shot in blockers:
            reason = f"{blockers[spec.shot]} failed, and a new reference would not fix that"
        if reason:
            instruction = f"Cannot be accepted: {reason}."
            actions[spec.title] = SuggestedAction("", "", instruction, check.suspect_reasons)
        else:
            included = [checks.get(s.title, check) for s in candidates.specs_by_name[spec.title]]
            actions[spec.title] = _build_accept_action(command, candidates, check, included)

    unreviewed = {title for title, action in actions.items() if action.unreviewed_accept_command}
    names_by_group = {
        key: [candidates.pin_group(titles)]
        for key, titles in candidates.find_groups().items()
        if unreviewed.intersection(titles)
    }
    offered = [
        s.title for shot, s, _ in rows if s.title in unreviewed and not shot.expected_failure
    ]
    if 0 < len(offered) <= _MAX_NAMES_IN_COMMAND:  # a short command names its shots, drifts too
        names_by_group[ALL_GROUPS] = candidates.pin_titles(offered, _MAX_NAMES_IN_COMMAND)
    group_actions = {
        (name, key): SuggestedAction(command, format_command_line(build_accept_arguments(names)))
        for key, names in names_by_group.items()
    }
    actions_by_row = {(name, title): action for title, action in actions.items()}
    return run.result.replace(actions=actions_by_row, group_actions=group_actions)


def _build_accept_action(
    command: str, candidates: AcceptCandidates, check: CheckResult, included: list[CheckResult]
) -> SuggestedAction:
    """Build the action for `check`, which confirms each suspect among the `included` checks."""
    suspects = [other for other in included if other.suspect_reasons]
    arguments = build_accept_arguments(
        [candidates.pin_name(check.name)], (s.name for s in suspects)
    )
    reasons = (
        reason if other is check else f"{other.name}: {reason}"
        for other in suspects
        for reason in other.suspect_reasons
    )
    return SuggestedAction(command, format_command_line(arguments), suspect_reasons=reasons)


def find_manifest_edits(run: SuiteRun, prune_prefix: str) -> dict[str, str]:
    """Return an instruction, by title, for each frame that is missing or has the wrong size."""
    declared, bundle, edits = run.suite.declared, run.stored.bundle, {}
    path, declared_stems = declared.path, set(declared.stems)
    declared_passes = {capture_pass.id for capture_pass in declared.passes}
    sizes = {frame.stem: frame.size for launch in bundle.launches for frame in launch.frames}
    has_one_size = len(set(sizes.values())) == 1 and "size" in declared.document.read_entries()
    failed_passes, has_crashed = bundle.failed_passes, any(r.crashes for r in bundle.launches)
    list_edit = f'If the demo\'s shots have changed, edit "shots" in {path} to match.'
    for shot, spec, check in (row for row in run.iter_shot_checks() if row[2].blocks_update):
        stem, if_gone = shot.id.stem, f"If {spec.title} is gone for good,"
        if check.cause == "shape":
            entry = {"size": sizes.get(stem)}
            setting = json.dumps(
                entry if has_one_size else {"overrides": {stem: entry}}, ensure_ascii=False
            )
            edits[spec.title] = (
                f"If the new size is right, set {setting[1:-1]} in {path}, and rerun."
            )
        elif check.cause != "missing":
            continue
        elif shot.id.pass_id in failed_passes:
            if not (has_crashed or declared.discovers_shots):  # any shot may be the one that went
                edits[spec.title] = list_edit
        elif spec.stem in declared_stems:
            key = '"crops"' if spec.stem != stem else '"shots"'
            keys = "each key that names it" if declared.discovers_shots else key
            edits[spec.title] = f"{if_gone} remove it from {keys} in {path}."
        elif shot.id.pass_id.scene and shot.id.pass_id not in declared_passes:
            edits[spec.title] = (
                f"If scenes or variants were removed or renamed, first run: {prune_prefix} --prune"
            )
        else:
            arguments = format_command_line(["--prune", *build_option("--shot", stem)])
            edits[spec.title] = f"{if_gone} run: {prune_prefix} {arguments}"
    if list_edit in edits.values():  # the launch's row is the first that a user opens
        edits |= {check.name: list_edit for check in run.result.checks if check.kind == "run"}
    return edits
