"""Reading the capture passes of a manifest: its default pass and extra runs, or its scenes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from render_verify.compare.policy import Policy, Thresholds
from render_verify.manifest import values
from render_verify.manifest.model import CapturePass, PassId, ShotId
from render_verify.manifest.rules import (
    RULE_KEYS,
    Rule,
    ShotRules,
    find_unmatched_rules,
    read_rules,
    validate_ignored_regions,
)
from render_verify.manifest.values import Fields, read_entries, read_items

BY_NAME = "by_name"
PASS_KEYS = ("shots", "warmup", "thresholds", "size", "demo_args", "env", *RULE_KEYS)

_EXTRA_RUN_KEYS = ("name", "capture_offset", *PASS_KEYS)
_VARIANT_KEYS = ("demo_args", "env")

Passes = tuple[list[CapturePass], dict[str, ShotRules]]


def read_warmup(fields: Fields) -> int | None:
    return fields["warmup"].read_integer(0, values.MAX_INTEGER) if "warmup" in fields else None


def read_scene_passes(
    top: Fields, backends: Sequence[Fields], root: str, scenes: dict[str, str]
) -> Passes:
    """Return a pass for each variant of each of `scenes`, sorted by title, and their rules."""
    variants = {"": (_read_demo_args(top), _read_env(top))} if "variants" not in top else {}
    variant_keys: set[str] = set()
    for name, node in read_entries(top, "variants").items():
        if error_message := values.validate_file_name(name):
            raise node.make_error(f"a variant's name must be a file name, but {error_message}")
        values.add_unique_name(name, node, variant_keys)
        fields = node.read_fields(_VARIANT_KEYS)
        demo_args = _read_demo_args(top) + _read_demo_args(fields)
        variants[name] = demo_args, {**_read_env(top), **_read_env(fields)}
    if not variants:
        raise top["variants"].make_type_error("at least one variant")
    pass_ids = [PassId("", variant, scene) for variant in variants for scene in scenes]
    names = dict.fromkeys(name for pass_id in pass_ids for name in ShotId(pass_id).names)
    rule_list = [rule for layer in (top, *backends) for rule in read_rules(layer, names)]
    for rule in find_unmatched_rules(rule_list, names, pass_ids):
        raise rule.make_unmatched_error(names)
    rules = ShotRules(root, _read_policy(top, top, backends), rule_list)
    passes = []
    for pass_id in sorted(pass_ids, key=lambda pass_id: pass_id.title):
        shot = rules.create_shot(ShotId(pass_id))
        capture_pass = CapturePass(
            pass_id,
            (shot,) if shot.skip else (),
            *variants[pass_id.variant],
            discovers_shots=True,
            scene_argument=scenes[pass_id.scene],
            is_launched=not shot.skip,
        )
        passes.append(capture_pass)
    return passes, {"": rules}


def read_shot_passes(top: Fields, backends: Sequence[Fields], root: str) -> Passes:
    """Return the default pass and the extra runs, and the rules of each by its name."""
    fields_by_name, name_keys = {"": top}, set[str]()
    for node in read_items(top, "extra_runs"):
        fields = node.read_fields(_EXTRA_RUN_KEYS, ("name", "demo_args", "shots"))
        values.add_unique_name(name := values.read_file_name(fields["name"]), node, name_keys)
        fields_by_name[name] = fields

    stem_keys: set[str] = set()
    labels = {name: _read_labels(fields, stem_keys) for name, fields in fields_by_name.items()}
    by_name = [name for name, fields in fields_by_name.items() if fields["shots"].value == BY_NAME]

    def bind_rules(rules: list[Rule], pass_names: list[str]) -> list[Rule]:
        """Require each rule to match. Under `by_name`, a label declares a shot, unless skipped."""
        shot_ids = (ShotId(PassId(name), label) for name in pass_names for label in labels[name])
        names = dict.fromkeys(name for shot_id in shot_ids for name in shot_id.names)
        owner = next((name for name in pass_names if name in by_name), None)
        for rule in list(find_unmatched_rules(rules, names)):
            if owner is None:
                raise rule.make_unmatched_error(names)
            if not (rule.is_glob or rule.key == "skip" or rule.pattern in labels[owner]):
                if error_message := values.validate_nested_name(rule.pattern):
                    message = f"{rule.pattern!r} cannot be a file name: {error_message}"
                    raise rule.parent.make_error(message)
                values.add_unique_name(rule.pattern, rule.parent, stem_keys)
                labels[owner][rule.pattern] = None
        return rules

    pass_rules = {
        name: bind_rules(read_rules(fields, labels[name]), [name])
        for name, fields in fields_by_name.items()
    }
    all_labels = {label for pass_labels in labels.values() for label in pass_labels}
    backend_rules = [rule for block in backends for rule in read_rules(block, all_labels)]
    bind_rules(backend_rules, list(labels))

    passes, rules = [], {}
    for name, fields in fields_by_name.items():
        policy = _read_policy(top, fields, backends)
        rules[name] = ShotRules(root, policy, pass_rules[name] + backend_rules)
        shots = tuple(
            rules[name].create_shot(ShotId(PassId(name), label)) for label in labels[name]
        )
        for stem in (stem for shot in shots for stem in shot.crop_stems):
            values.add_unique_name(stem, fields["crops"], stem_keys)
        capture_pass = CapturePass(
            PassId(name),
            shots,
            _read_demo_args(fields),
            {**_read_env(top), **_read_env(fields)},
            _read_capture_offset(fields, len(shots)),
            read_warmup(fields) if name else None,
            discovers_shots=name in by_name,
        )
        passes.append(capture_pass)
    return passes, rules


def _read_labels(fields: Fields, stem_keys: set[str]) -> dict[str, None]:
    node = fields["shots"]
    if node.value == BY_NAME:
        return {}
    if isinstance(node.value, str):
        raise node.make_type_error(f'a list, or "{BY_NAME}"')
    for item in node.read_items():
        values.add_unique_name(values.read_file_name(item), item, stem_keys)
    if not node.value:
        raise node.make_type_error("at least one shot")
    return dict.fromkeys(item.read_string() for item in node.read_items())


def _read_policy(top: Fields, fields: Fields, backends: Sequence[Fields]) -> Policy:
    thresholds = Thresholds()
    for layer in (top, fields, *backends):
        thresholds = values.read_thresholds(layer.get("thresholds"), thresholds)
    size = values.read_size(fields["size"]) if "size" in fields else None
    policy = Policy(thresholds, list(map(values.read_region, read_items(top, "ignore"))), size)
    if policy.ignore:
        validate_ignored_regions(top["ignore"], policy)
    return policy


def _read_capture_offset(fields: Fields, shot_count: int) -> int:
    if not (node := fields.get("capture_offset")):
        return 0
    offset = node.read_integer(-values.MAX_INTEGER, values.MAX_INTEGER)
    if -shot_count < offset < 0:
        raise node.make_error(f"the last {-offset} frames cannot hold {shot_count} shots")
    return offset


def _read_demo_args(fields: Fields) -> tuple[str, ...]:
    return tuple(map(values.read_argument, read_items(fields, "demo_args")))


def _read_env(fields: Fields) -> dict[str, str | None]:
    """Read `env`. Two underscores start no comment here: graphics drivers read such variables."""
    value = fields["env"].value if "env" in fields else None
    names = [name for name in value if name.startswith("__")] if isinstance(value, dict) else []
    variables = read_entries(fields, "env", names)
    for name, node in variables.items():
        if not re.fullmatch(r"[!-<>-~]+", name):
            raise node.make_error("this key cannot be the name of a variable")
    return {
        name: None if node.value is None else values.read_argument(node)
        for name, node in variables.items()
    }
