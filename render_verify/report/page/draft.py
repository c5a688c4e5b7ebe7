"""Writing the review page while the producer runs, which shortens the wait after it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from render_verify.report.files import open_report
from render_verify.report.page import writer
from render_verify.results import CheckResult, RunResult


class PageDraft:
    """A page whose path is not known yet. Closing it deletes a draft that was not finished."""

    def __init__(self) -> None:
        self._draft: tuple[BinaryIO, writer.Page] | None = None

    def embed(self, check: CheckResult, directory: str) -> None:
        """Embed the images of `check`, in a file in `directory` if it is the first."""
        with suppress(OSError):  # it recurs, and is reported, when the page is finished
            if check.needs_review and not self._draft:
                file = open(os.path.join(directory, "page.draft"), "wb")  # noqa: SIM115
                self._draft = file, writer.Page(file)
            if check.needs_review and self._draft:
                self._draft[1].embed(check)

    def finish(self, result: RunResult, path: str, redact: Callable[[str], str]) -> None:
        """Write the page of `result` at `path`, from the draft if there is one."""
        if self._draft and not os.path.lexists(path):  # a device or a link is written through
            (file, page), self._draft = self._draft, None
            with file:
                page.finish(result, redact)
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            shutil.move(file.name, path)
        else:
            with open_report(path) as file:
                writer.write(result, file, redact=redact)

    def close(self) -> None:
        if self._draft:
            self._draft[0].close()
            os.remove(self._draft[0].name)
