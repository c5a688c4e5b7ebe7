"""The keys that map a label or a glob to a setting, and the `Shot` that results from them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import translate
from typing import NamedTuple

from render_verify.compare.policy import Policy
from render_verify.compare.regions import MAX_IGNORED_REGIONS, IgnoreMask
from render_verify.errors import RenderVerifyError
from render_verify.jsonfile import Node
from render_verify.manifest import values
from render_verify.manifest.model import CheckSpec, PassId, Shot, ShotId
from render_verify.manifest.structural import read_structural_check
from render_verify.manifest.values import Fields, read_entries, read_items
from render_verify.text import format_suggestion

REASON_KEYS = ("allow_flat", "skip", "expected_failures")
RULE_KEYS = (*REASON_KEYS, "crops", "structural", "overrides", "structural_only")
_OVERRIDE_KEYS = ("thresholds", "size", "ignore")


class Rule(NamedTuple):
    """One entry of the manifest key `key`. `parent` is the node that errors in `pattern` name."""

    key: str
    pattern: str
    is_glob: bool
    value: Node
    parent: Node

    def make_unmatched_error(self, names: Collection[str]) -> RenderVerifyError:
        hint = format_suggestion(self.pattern, names)
        return self.parent.make_error(f"{self.pattern!r} is not a shot of this pass; {hint}")


def read_rules(fields: Fields, labels: Collection[str]) -> list[Rule]:
    """Read the rules in `fields`, globs first. One of `labels` is never a glob or a comment."""
    entries = [
        (key, pattern, node, fields[key])
        for key in RULE_KEYS[:-1]
        for pattern, node in read_entries(fields, key, labels).items()
    ]
    entries += (
        (RULE_KEYS[-1], node.read_string(), node, node)
        for node in read_items(fields, RULE_KEYS[-1])
    )
    rules = [
        Rule(key, pattern, values.is_glob(pattern) and pattern not in labels, node, parent)
        for key, pattern, node, parent in entries
    ]
    return sorted(rules, key=lambda rule: not rule.is_glob)


def find_unmatched_rules(
    rules: Iterable[Rule], names: Collection[str], unknown_passes: Sequence[PassId] = ()
) -> Iterator[Rule]:
    """Yield the rules that match none of `names`, and could match no shot of `unknown_passes`."""
    prefixes = {
        f"{name}/" if pass_id.scene else ""
        for pass_id in unknown_passes
        for name in ShotId(pass_id).names or [""]
    }
    for rule in (rule for rule in rules if rule.pattern not in names):
        if rule.is_glob and any(map(re.compile(translate(rule.pattern)).match, names)):
            continue
        start = values.get_literal_prefix(rule.pattern)
        if not any(start.startswith(p) or (rule.is_glob and p.startswith(start)) for p in prefixes):
            yield rule


class ShotRules:
    """Later `rules` override earlier ones. `policy` is that of a shot that no rule matches."""

    def __init__(self, root: str, policy: Policy, rules: Sequence[Rule]) -> None:
        self._root, self._policy, self.rules = root, policy, rules
        self._indexes_by_pattern: dict[str, list[int]] = {}
        self._globs: list[tuple[int, re.Pattern[str]]] = []
        for index, rule in enumerate(rules):
            self._indexes_by_pattern.setdefault(rule.pattern, []).append(index)
            if rule.is_glob:
                self._globs.append((index, re.compile(translate(rule.pattern))))
            if rule.key != "structural_only":  # a bad value is an error before any shot matches
                self._build_shot(ShotId(PassId(), "shot"), [rule])

    def create_shot(self, shot_id: ShotId) -> Shot:
        names = shot_id.names if self.rules else []
        indexes = {index for name in names for index in self._indexes_by_pattern.get(name, ())}
        indexes.update(index for index, regex in self._globs if any(map(regex.match, names)))
        return self._build_shot(shot_id, [self.rules[index] for index in sorted(indexes)])

    def _build_shot(self, shot_id: ShotId, rules: Sequence[Rule]) -> Shot:
        fields = {rule.key: rule.value for rule in rules}
        allow_flat, skip, expected_failure = (
            fields[key].read_text() if key in fields else "" for key in REASON_KEYS
        )
        overrides = [rule.value for rule in rules if rule.key == "overrides"]
        policy = self._build_policy(overrides, bool(allow_flat))
        stem, title = shot_id.stem, shot_id.title
        checks = [CheckSpec(title, stem, "shot", stem, policy)] * ("structural_only" not in fields)
        for node in read_items(fields, "crops"):
            crop_stem = f"{stem}{values.CROP_SEPARATOR}{values.read_file_name(node)}"
            if error_message := values.validate_nested_name(crop_stem):
                raise node.make_error(f"the crop's file name is not valid: {error_message}")
            # A crop may be flat, and `ignore` is in the frame's coordinates.
            crop_policy = Policy(policy.thresholds, allow_flat=True)
            checks.append(CheckSpec(f"{title}:{node.value}", stem, "crop", crop_stem, crop_policy))
        for rule in (rule for rule in rules if rule.key == "structural"):
            for node in rule.value.read_items():
                structural = read_structural_check(node, self._root)
                name = f"{title}:{structural.metric}"
                checks.append(CheckSpec(name, stem, "structural", stem, policy, structural))
        if not (checks or skip):
            raise fields["structural_only"].make_error(
                f"shot {stem!r} is in structural_only but has no 'structural' entry"
            )
        return Shot(shot_id, policy, allow_flat, skip, expected_failure, tuple(checks))

    def _build_policy(self, overrides: Sequence[Node], allow_flat: bool) -> Policy:
        default = self._policy
        thresholds, fields = default.thresholds, {}
        for layer in (node.read_fields(_OVERRIDE_KEYS) for node in overrides):
            thresholds = values.read_thresholds(layer.get("thresholds"), thresholds)
            fields.update(layer)
        ignore = (*default.ignore, *map(values.read_region, read_items(fields, "ignore")))
        size = values.read_size(fields["size"]) if "size" in fields else default.size
        policy = Policy(thresholds, ignore, size, allow_flat)
        if "ignore" in fields:
            validate_ignored_regions(fields["ignore"], policy)
        return policy


def validate_ignored_regions(node: Node, policy: Policy) -> None:
    """Raise an error at `node` if `policy` ignores too many regions, or its whole frame."""
    if len(policy.ignore) > MAX_IGNORED_REGIONS:
        raise node.make_type_error(f"at most {MAX_IGNORED_REGIONS} regions")
    try:
        if policy.size:
            IgnoreMask(policy.ignore, policy.size)
    except RenderVerifyError as error:
        raise node.make_error(str(error)) from None
