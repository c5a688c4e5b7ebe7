"""The JUnit XML report: a suite for each demo and a test case for each row."""

from __future__ import annotations

import os
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from render_verify.report.descriptions import (
    describe_check,
    describe_run_without_passes,
    is_changed_reference,
)
from render_verify.results import CheckResult, RunResult, Status
from render_verify.system.files import is_within
from render_verify.text import escape_control_characters, escape_newlines

_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error"}
_ATTACHED_ARTIFACTS = ("diff", "actual", "reference")  # GitLab shows only the first
_ATTACHMENT_PREFIX = "[[ATTACHMENT|"


def render(result: RunResult, project_directory: str | None = None) -> str:
    """Return the report. Attachments under `project_directory` get paths relative to it."""
    checks = list(result.checks)
    if not result.passed and not result.failures:
        # CI servers show an empty or wholly skipped suite as green.
        reason = describe_run_without_passes(result)
        checks.append(CheckResult(result.tool, "run", Status.ERROR, [reason]))
    checks_by_suite: dict[str, list[CheckResult]] = {}
    for check in checks:
        checks_by_suite.setdefault(_escape_line(check.demo or result.tool), []).append(check)

    root = Element("testsuites", name=_escape_line(f"{result.tool}: {result.title}"))
    for name, suite_checks in checks_by_suite.items():
        suite = SubElement(root, "testsuite", name=name)
        suite.extend([_build_case(name, c, result, project_directory) for c in suite_checks])
        _set_totals(suite, {**_COUNTED_TAGS, "skipped": "skipped"}, suite_checks)
    _set_totals(root, _COUNTED_TAGS, checks)
    if result.notes:
        SubElement(root[0], "system-out").text = _escape_text("\n".join(result.notes))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _build_case(
    suite_name: str, check: CheckResult, result: RunResult, project_directory: str | None
) -> Element:
    case = Element("testcase", classname=suite_name, name=_escape_line(check.name))
    case.set("time", f"{check.duration_seconds:.3f}")
    message = _escape_line(describe_check(check) or check.status.value)
    output = []
    if check.status.is_failure:
        tag = "failure" if check.status.is_verdict else "error"
        details = _format_details(check, result.get_action(check).unreviewed_accept_command)
        SubElement(case, tag, message=message, type=check.status.value).text = details
    elif check.status is not Status.PASS:
        label = "expected failure: " if check.status is Status.XFAIL else ""
        # GitLab reads the element's text, and Jenkins its message.
        SubElement(case, "skipped", message=label + message).text = label + _format_details(check)
    elif check.reasons:
        output.append(f"drift: {message}" if check.drifts else message)
    # Jenkins archives every attachment, so a plain pass has none.
    if check.status is not Status.PASS or check.drifts or is_changed_reference(check):
        paths = (check.artifacts.get(role, "") for role in _ATTACHED_ARTIFACTS)
        output += filter(None, (_format_attachment(path, project_directory) for path in paths))
    if output:
        SubElement(case, "system-out").text = "\n".join(output)
    return case


def _format_attachment(path: str, project_directory: str | None) -> str:
    """Return the tag that attaches the file `path`, or "" if a tag cannot represent that path."""
    if not os.path.isfile(path):
        return ""
    path = os.path.realpath(path)
    if project_directory and is_within(path, project_directory):
        path = os.path.relpath(path, os.path.realpath(project_directory))
    if not path.isprintable() or set(path) & set("[]|"):
        return ""
    return f"{_ATTACHMENT_PREFIX}{path.replace(os.sep, '/')}]]"


def _set_totals(element: Element, counted_tags: dict[str, str], checks: list[CheckResult]) -> None:
    for attribute, tag in counted_tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    element.set("time", f"{sum(check.duration_seconds for check in checks):.3f}")


def _format_details(check: CheckResult, accept_command: str = "") -> str:
    lines = list(check.reasons)
    for fields in (check.metrics, check.bounds, check.artifacts):
        lines += [f"{name}: {value}" for name, value in fields.items()]
    if accept_command:
        lines.append(f"accept: {accept_command}")
    if check.log_tail:
        lines += ["end of the log:", check.log_tail]
    return _escape_text("\n".join(lines))


def _escape_text(text: str) -> str:
    """Escape what XML cannot hold, and attachment tags, which would make CI upload any file."""
    return escape_control_characters(text).replace(_ATTACHMENT_PREFIX, "[\\[ATTACHMENT|")


def _escape_line(text: str) -> str:
    return _escape_text(escape_newlines(text))
