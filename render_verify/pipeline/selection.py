"""Which passes and shots a run covers, under `--shot`, `--shard` and `--failed`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from render_verify.capture.workspace import ALL_PASSES
from render_verify.errors import RenderVerifyError
from render_verify.manifest.model import CapturePass, Manifest, PassId, Shot, ShotId
from render_verify.manifest.values import get_literal_prefix
from render_verify.pipeline.model import RunOptions, Suite
from render_verify.text import format_count, format_suggestion, matches_any_glob


def select_shots(shots: Iterable[Shot], globs: Collection[str]) -> list[Shot]:
    return [shot for shot in shots if not globs or matches_any_glob(shot.id.names, globs)]


def needs_launch(capture_pass: CapturePass, globs: Collection[str]) -> bool:
    has_shots = any(not shot.skip for shot in select_shots(capture_pass.shots, globs))
    return capture_pass.is_launched and (has_shots or capture_pass.discovers_shots)


def select_passes(
    suites: Sequence[Suite], options: RunOptions, failed_passes: Mapping[str, Collection[str]]
) -> dict[str, set[PassId]]:
    """Return the selected passes by suite name. `failed_passes` are titles, by suite name too."""
    units = sorted(
        (not needs_launch(passes[0], ()), suite.name, passes[0].id.title, passes)
        for suite in suites
        for passes in _group_inseparable_passes(suite.manifest)
    )
    if options.shard:  # passes with no launch sort last, so they shift no launch to another shard
        units = units[options.shard.number - 1 :: options.shard.total]
    selected: dict[str, set[PassId]] = {suite.name: set() for suite in suites}
    for _, name, _, passes in units:
        titles = (ALL_PASSES, *(capture_pass.id.title for capture_pass in passes))
        if not options.only_failed or any(title in failed_passes[name] for title in titles):
            selected[name].update(p.id for p in passes if _may_match(p, options.shot_globs))
    return selected


def _group_inseparable_passes(manifest: Manifest) -> list[list[CapturePass]]:
    """Group the `by_name` passes: only their captures tell which has which reference."""
    by_name = [p for p in manifest.passes if p.discovers_shots and not p.id.scene]
    others = [[p] for p in manifest.passes if p.id.scene or not p.discovers_shots]
    return [by_name, *others] if by_name else others


def _may_match(capture_pass: CapturePass, globs: Collection[str]) -> bool:
    """Return whether a shot of the pass matches `globs`, or one that it may newly save."""
    if not globs or select_shots(capture_pass.shots, globs):
        return True
    if not capture_pass.id.scene:
        return capture_pass.discovers_shots
    names = ShotId(capture_pass.id).names
    prefixes = tuple(f"{name}/" for name in names)
    return matches_any_glob(names, globs) or any(
        get_literal_prefix(glob).startswith(prefixes) for glob in globs
    )


def describe_selection(
    suite: Suite, pass_ids: Collection[PassId], options: RunOptions
) -> list[str]:
    """Return a note for each option that left something out."""
    shots, notes = suite.manifest.shots, []
    if left_out := len(shots) - len(select_shots(shots, options.shot_globs)):
        notes.append(f"--shot left out {left_out} of {format_count(len(shots), 'shot')}")
    launched = [p.id for p in suite.manifest.passes if needs_launch(p, ())]
    count, total = sum(pass_id in pass_ids for pass_id in launched), len(launched)
    launches = format_count(total, "launch", "es")
    if options.shard:
        notes.append(
            f"shard {options.shard.number}/{options.shard.total} has {count} of {launches}"
        )
    if options.only_failed:
        notes.append(f"--failed left out {total - count} of {launches}")
    return notes


def require_globs_to_match(flag: str, globs: Iterable[str], suites: Iterable[Suite]) -> None:
    """Raise an error for a glob of the option `flag` that matches no shot or scene of `suites`."""
    if not (globs := list(globs)):
        return
    passes = [capture_pass for suite in suites for capture_pass in suite.manifest.passes]
    shots = [shot for capture_pass in passes for shot in capture_pass.shots]
    shot_ids = (*(shot.id for shot in shots), *(ShotId(p.id) for p in passes if p.id.scene))
    names = dict.fromkeys(name for shot_id in shot_ids for name in shot_id.names)
    if flag == "--confirm":
        names.update(dict.fromkeys(spec.title for shot in shots for spec in shot.checks))
    for glob in globs:
        if glob not in names and not matches_any_glob(names, [glob]):
            hint = format_suggestion(glob, names)
            raise RenderVerifyError(f"{flag} {glob} matches no shot; {hint}")
