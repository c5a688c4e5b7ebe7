"""Reading a manifest's structural checks."""

from __future__ import annotations

import json
import os
import re

from render_verify.compare.structural import METRICS, Background
from render_verify.jsonfile import Node
from render_verify.manifest import values
from render_verify.manifest.model import StructuralCheck
from render_verify.text import format_list, format_suggestion

_COMMON_KEYS = ("metric", "roi", "roi_size")
_BACKGROUND_KEYS = ("bg", "bg_tol")


def read_structural_check(node: Node, root: str) -> StructuralCheck:
    fields = node.read_entries()
    if "metric" not in fields:
        raise node.make_error("the key 'metric' is missing")
    check = StructuralCheck(
        values.read_file_name(fields["metric"]),
        values.read_region(fields["roi"]) if "roi" in fields else None,
        values.read_size(fields["roi_size"]) if "roi_size" in fields else None,
        bounds={},
    )
    return (
        _read_built_in(node, check)
        if check.metric in METRICS
        else _read_scripted(node, check, root)
    )


def _read_built_in(node: Node, check: StructuralCheck) -> StructuralCheck:
    metric = METRICS[check.metric]
    settings = _BACKGROUND_KEYS if metric.reads_background else ()
    fields = node.read_fields((*_COMMON_KEYS, *settings, *metric.bounds))
    bounds = {key: _read_bound(key, fields[key]) for key in metric.bounds if key in fields}
    if not bounds:
        raise node.make_error(
            f"a structural check needs at least one bound: {format_list(metric.bounds)}"
        )
    background = Background()
    if "bg" in fields:
        background = background._replace(colour=_read_colour(fields["bg"]))
    if "bg_tol" in fields:
        background = background._replace(tolerance=fields["bg_tol"].read_integer(0, 255))
    return check._replace(bounds=bounds, background=background)


def _read_bound(key: str, node: Node) -> float:
    if key.endswith("components"):
        return node.read_integer(0)
    return node.read_number(0) if key == "max_perimeter_ratio" else node.read_number(0, 1)


def _read_colour(node: Node) -> tuple[int, ...]:
    if not isinstance(node.value, str):
        return tuple(item.read_integer(0, 255) for item in node.read_items(3))
    parts = re.fullmatch(",".join([r" *([0-9]{1,3}) *"] * 3), node.value)
    if not parts or max(map(int, parts.groups())) > 255:
        raise node.make_type_error('"r,g,b", each from 0 to 255')
    return tuple(map(int, parts.groups()))


def _read_scripted(node: Node, check: StructuralCheck, root: str) -> StructuralCheck:
    script = os.path.join(root, "scripts", f"render-{check.metric}-metric.py")
    if not os.path.isfile(script):
        raise node.make_error(
            f"the metric {check.metric!r} is not built in, and there is no {script}; "
            + format_suggestion(check.metric, METRICS)
        )
    options = {key: value for key, value in node.read_entries().items() if key not in _COMMON_KEYS}
    if not options:
        raise node.make_error("a structural check needs at least one bound for its script")
    arguments: list[str] = []
    for key, value in options.items():
        if not re.fullmatch(r"\w[\w-]*", key, re.ASCII):
            raise value.make_error("this key cannot be the name of an option")
        items = value.read_items() if isinstance(value.value, list) else [value]
        arguments += f"--{key.replace('_', '-')}", ",".join(map(_format_argument, items))
    return check._replace(script=script, arguments=tuple(arguments))


def _format_argument(node: Node) -> str:
    if isinstance(node.value, str):
        return values.read_argument(node)
    return json.dumps(node.value if isinstance(node.value, bool) else node.read_number())
