"""The JSON report."""

from __future__ import annotations

import json
import math
from collections.abc import Callable

from render_verify.results import CheckResult, RunResult

SCHEMA = 1
_KEYS = ("demo", "name", "kind", "status", "reasons", "measures", "artifacts", "duration")


def render(result: RunResult) -> str:
    checks = [{key: row[key] for key in _KEYS} for row in map(CheckResult.to_dict, result.checks)]
    report = {"schema": SCHEMA, "pass": result.passed, "checks": checks, "notes": result.notes}
    return dumps(report, indent=1)


def dumps(value: object, indent: int | None = None) -> str:
    """Serialize `value` for strict parsers: with no NaN and no lone surrogate."""
    escaped = make_encodable(value, lambda text: text.encode("utf-8", "backslashreplace").decode())
    return json.dumps(escaped, indent=indent) + "\n"


def make_encodable(value: object, escape: Callable[[str], str]) -> object:
    """Return `value` with `escape` applied to each string, and non-finite floats as strings."""
    if isinstance(value, str):
        return escape(value)
    if isinstance(value, dict):
        return {
            make_encodable(key, escape): make_encodable(item, escape) for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [make_encodable(item, escape) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
