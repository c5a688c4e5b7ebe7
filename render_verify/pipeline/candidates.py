"""What `--accept` can take from a run, and the names that pin it to the captures that were seen."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from render_verify.capture.bundle import StoredRun, Verdicts
from render_verify.errors import RenderVerifyError
from render_verify.manifest.model import CheckSpec, Manifest
from render_verify.text import format_suggestion

GROUP_NAME = "group"
ALL_GROUPS = ""  # the key of the group that has every acceptable failure of a suite

_PIN_DIGITS = 8
_PINNED_NAME = re.compile(r"(.+)@([0-9a-f]{4,64})", re.DOTALL)

# By title, whether a selected check is optional: left out if suspect, where another blocks.
Selection = dict[str, bool]


class AcceptCandidates:
    """`specs_by_name` has the checks that each name stands for. A shot's name includes its crops.

    `parts` are the verdicts of the shards that `run` was merged from.
    """

    def __init__(self, run: StoredRun, manifest: Manifest, parts: Sequence[Verdicts] = ()) -> None:
        self.bundle, self._verdicts = run
        self._parts, self._stored_shots = parts, set(self.bundle.shots)
        launches = reversed(self.bundle.launches)
        self._hashes = {frame.stem: frame.sha256 for launch in launches for frame in launch.frames}
        shots, failed_passes = [s for s in manifest.shots if not s.skip], self.bundle.failed_passes
        self.specs_by_title = {spec.title: spec for shot in shots for spec in shot.checks}
        if failed_passes and not manifest.has_scenes:  # only scenes are independent of each other
            failed_passes = {capture_pass.id for capture_pass in manifest.passes}
        self.shots_of_failed_launches = {s.id.stem for s in shots if s.id.pass_id in failed_passes}
        self.specs_by_name: dict[str, list[CheckSpec]] = {}
        for shot in (shot for shot in shots if shot.comparisons):
            self.specs_by_name[shot.id.stem] = shot.comparisons
            if shot.comparisons[0].kind != "shot":  # no check has the shot's title
                self.specs_by_name[shot.id.title] = shot.comparisons
        for shot in shots:
            for spec in shot.comparisons:
                self.specs_by_name[spec.title] = shot.comparisons if spec.kind == "shot" else [spec]

    def has_shot(self, name: str) -> bool:
        return name in self.specs_by_name and self.specs_by_name[name][0].shot in self._stored_shots

    def list_failed_titles(self) -> list[str]:
        """List what `--accept` takes by default. A failed scene blocks only its own shots."""
        specs = filter(None, map(self.specs_by_title.get, self._verdicts.failed))
        return [spec.title for spec in specs if spec.shot not in self.shots_of_failed_launches]

    def list_unknown_titles(self) -> list[str]:
        """List the checks that failed in the run, and that the manifest now lacks or skips."""
        return [title for title in self._verdicts.failed if title not in self.specs_by_title]

    def find_groups(self, verdicts: Verdicts | None = None) -> dict[str, list[str]]:
        """Return the acceptable titles of each group of failures, and of `ALL_GROUPS`."""
        verdicts = verdicts or self._verdicts
        blocked = {check.shot for check in verdicts.checks if check.blocks_update}
        blocked |= self.shots_of_failed_launches
        failed = set(verdicts.failed).intersection(self.specs_by_title)
        groups: dict[str, list[str]] = {}
        for check in verdicts.checks:
            if check.name in failed and check.differs and check.shot not in blocked:
                for key in {
                    ALL_GROUPS,
                    check.change_group if check.status.is_failure else ALL_GROUPS,
                }:
                    groups.setdefault(key, []).append(check.name)
        return groups

    @cached_property
    def groups_by_hash(self) -> dict[str, list[str]]:
        groups = (self.find_groups(verdicts) for verdicts in (self._verdicts, *self._parts))
        return {self._hash_group(titles): titles for group in groups for titles in group.values()}

    def _hash_group(self, titles: Iterable[str]) -> str:
        lines = (f"{title} {self._hashes.get(self.specs_by_title[title].stem)}" for title in titles)
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()

    def hash_captures(self, name: str) -> str:
        """Return the SHA-256 of the capture that `name` stands for; with crops, of their hashes."""
        hashes = [self._hashes.get(spec.stem, "") for spec in self.specs_by_name[name]]
        return hashlib.sha256("".join(hashes).encode()).hexdigest() if hashes[1:] else hashes[0]

    def pin_name(self, name: str) -> str:
        return f"{name}@{self.hash_captures(name)[:_PIN_DIGITS]}"

    def pin_group(self, titles: Iterable[str]) -> str:
        return f"{GROUP_NAME}@{self._hash_group(titles)[:_PIN_DIGITS]}"

    def pin_titles(self, titles: Collection[str], max_names: int) -> list[str]:
        """Return arguments for `titles`: their group's, if they are one and over `max_names`."""
        if len(titles) > max_names and self._hash_group(titles) in self.groups_by_hash:
            return [self.pin_group(titles)]
        specs = [self.specs_by_title[title] for title in titles]
        complete_shots = {spec.shot for spec in specs if spec.kind == "shot"}
        return [
            self.pin_name(spec.title)
            for spec in specs
            if spec.kind == "shot" or spec.shot not in complete_shots
        ]


def select_checks(runs: Sequence[AcceptCandidates], arguments: Sequence[str]) -> list[Selection]:
    """Return for each of `runs` what `arguments` name, or with no arguments what failed."""
    if not arguments:
        return [dict.fromkeys(run.list_failed_titles(), False) for run in runs]
    selections: list[Selection] = [{} for _ in runs]
    names = {name: None for run in runs for name in run.specs_by_name}
    for argument in arguments:
        match = None if argument in names else _PINNED_NAME.fullmatch(argument)
        name, pin = match.groups() if match else (argument, "")
        is_group, is_found = name == GROUP_NAME and bool(pin), False
        for run, selection in zip(runs, selections):
            if run.has_shot(name) and run.hash_captures(name).startswith(pin):
                selection.update((spec.title, False) for spec in run.specs_by_name[name])
                is_found = True
            for digest, titles in run.groups_by_hash.items() if is_group else ():
                if digest.startswith(pin):
                    selection.update((title, selection.get(title, True)) for title in titles)
                    is_found = True
        if not is_found:
            raise RenderVerifyError(_explain_unmatched(argument, name, is_group, runs, names))
    return selections


def _explain_unmatched(
    argument: str,
    name: str,
    is_group: bool,
    runs: Sequence[AcceptCandidates],
    names: Collection[str],
) -> str:
    if matching_run := next((run for run in runs if run.has_shot(name)), None):
        return (
            f"--accept {argument}: the capture is now {matching_run.pin_name(name)}, which is not "
            "the one that was seen; look at the latest run's page"
        )
    if is_group:
        return (
            f"--accept {argument}: no group has those captures now, so they are not the ones that "
            "were seen; look at the latest run's page"
        )
    if name in names:
        return f"the run left out {name}, or it passed and was not exported; run the demo again"
    return f"--accept {name}: no compared shot has that name; {format_suggestion(name, names)}"
