"""Report files. A report replaces only an empty file or a report of the same format."""

from __future__ import annotations

import os

from render_verify.errors import RenderVerifyError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import BinaryIO

    from render_verify.results import RunResult

_HEADER_BYTES = 1024
_PAGE_SIGNATURE = b"default-src 'none'; style-src 'sha256-"


def remove_old_report(path: str, flag: str) -> None:
    """Delete `path` if it is a report of the format that `flag` writes."""
    if _has_content(path) and _is_report(path, flag):
        try:
            os.remove(os.path.realpath(path))
        except OSError:  # writing it will also fail, and report the cause
            pass


def refuse_overwriting(reports: Mapping[str, str | None], inputs: Iterable[str | None]) -> None:
    """Raise if one of `reports` (paths by flag) would replace `inputs` or any other file."""
    protected_paths = {os.path.realpath(path): "an input" for path in inputs if path}
    for flag, report in reports.items():
        if not report:
            continue
        conflict = protected_paths.get(real_path := os.path.realpath(report))
        if conflict or (_has_content(report) and not _is_report(report, flag)):
            conflict = conflict or f"a file that is no {flag} report"
            raise RenderVerifyError(f"{report}: the report would overwrite {conflict}; rename it")
        if os.path.isfile(report) or not os.path.exists(report):  # reports can share a device
            protected_paths[real_path] = "another report"


def _has_content(path: str) -> bool:
    """Return whether `path` is a non-empty file. `/dev/stdout` may be a log, and is exempt."""
    return not path.startswith("/dev/std") and os.path.isfile(path) and os.path.getsize(path) > 0


def _is_report(path: str, flag: str) -> bool:
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES)
    if flag == "--html":
        return header.startswith(b"<!doctype html>") and _PAGE_SIGNATURE in header
    if flag == "--junit":
        return header.rpartition(b"?>")[2].lstrip().startswith(b"<testsuite")
    return b"".join(header.split()).startswith(b'{"schema":1,"pass":')


def open_report(path: str) -> BinaryIO:
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    return open(path, "wb")


def write_report(path: str, text: str) -> None:
    with open_report(path) as file:
        file.write(text.encode())


def write_reports(result: RunResult, html_path: str | None, junit_path: str | None) -> None:
    if html_path:
        from render_verify.report.page import writer

        with open_report(html_path) as file:
            writer.write(result, file)
    if junit_path:
        from render_verify.report import junit

        # GitLab needs attachment paths relative to its project directory.
        write_report(junit_path, junit.render(result, os.environ.get("CI_PROJECT_DIR")))
