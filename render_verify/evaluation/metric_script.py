"""Running a project's metric script as a structural check."""

from __future__ import annotations

import json
import math
import sys
from typing import Any, NamedTuple

from render_verify.compare.regions import Region
from render_verify.drivers import log
from render_verify.manifest.model import StructuralCheck
from render_verify.results import CheckResult, Status
from render_verify.system.process import ProcessResult, run_process

_MAX_REPORT_BYTES = 1 << 20
_STATUS_KEYS = ("pass", "reason", "error", "image")


class ScriptRunner(NamedTuple):
    root: str
    environment: dict[str, str]
    timeout: float

    def run_script(
        self, title: str, check: StructuralCheck, image: str, roi: Region | None
    ) -> CheckResult:
        import tempfile  # slow to import, and most projects have no script

        region = ["--roi", ",".join(map(str, roi))] if roi else []
        argv = [sys.executable, check.script, image, *region, *check.arguments]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            result = run_process(argv, self.root, self.environment, self.timeout, output, errors)
            output.seek(0)
            report = _parse_json_object(output.read(_MAX_REPORT_BYTES))
            return _interpret_report(
                title, check, result, report, log.read_tail(errors) or log.read_tail(output)
            )


def _interpret_report(
    title: str,
    check: StructuralCheck,
    result: ProcessResult,
    report: dict[str, Any] | None,
    log_tail: str,
) -> CheckResult:
    script_reason = str(report.get("reason") or report.get("error") or "") if report else ""
    if result.code not in (0, 1) or report is None:
        error_message = (
            "printed no JSON object, or text beside it" if result.code == 0 else result.describe()
        )
        reason = ": ".join(filter(None, (f"{check.script} {error_message}", script_reason)))
        return CheckResult(title, "structural", Status.ERROR, [reason], log_tail=log_tail)
    if not isinstance(report.get("pass", True), bool):
        reason = f'{check.script} gave a "pass" that is neither true nor false'
        return CheckResult(title, "structural", Status.ERROR, [reason], log_tail=log_tail)
    if result.code == 0 and report.get("error"):
        reason = f"{check.script} exited 0, but reported an error: {report['error']}"
        return CheckResult(title, "structural", Status.ERROR, [reason], log_tail=log_tail)
    metrics = {key: value for key, value in report.items() if key not in _STATUS_KEYS}
    if result.code == 0 and report.get("pass") is not False:
        return CheckResult(title, "structural", Status.PASS, metrics=metrics)
    reason = script_reason or f"{check.script} failed the frame"
    return CheckResult(title, "structural", Status.FAIL, [reason], metrics=metrics)


def _parse_json_object(data: bytes) -> dict[str, Any] | None:
    """Parse `data`. NaN and infinities become text, which every report can hold."""
    try:
        value = json.loads(data, parse_constant=str, parse_float=_parse_finite_float)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _parse_finite_float(number: str) -> float | str:
    return float(number) if math.isfinite(float(number)) else number
