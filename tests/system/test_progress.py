"""The progress line, as a terminal displays it."""

import io
import unittest
from unittest import mock

from render_verify.cli import console


class ProgressTest(unittest.TestCase):
    def setUp(self):
        self.now, self.stderr = 100.0, io.StringIO()
        self.stderr.isatty = lambda: True
        for patch in (
            mock.patch("sys.stderr", self.stderr),
            mock.patch.object(console, "time", mock.Mock(monotonic=lambda: self.now)),
        ):
            patch.start()
            self.addCleanup(patch.stop)

    def get_visible_line(self):
        line = ""
        for text in self.stderr.getvalue().split("\r"):
            line = text + line[len(text) :]
        return line.rstrip()

    def test_long_job_shows_estimate_and_shorter_line_erases_it(self):
        with console.Progress("running") as progress:
            for self.now, done, expected in (
                (101, 1, "running 1/200"),
                (101.05, 2, "running 1/200"),
                (103, 2, "running 2/200, about 5 min left"),
                (104, 20, "running 20/200, about 36 s left"),
                (140, 200, "running 200/200"),
            ):
                progress(done, 200)
                self.assertEqual(self.get_visible_line(), expected)
        self.assertEqual(self.get_visible_line(), "")

    def test_clear_erases_line_and_next_call_redraws_immediately(self):
        progress = console.Progress("running")
        progress(0, 2)
        progress.clear()
        self.assertEqual((self.get_visible_line(), self.stderr.getvalue()[-1]), ("", "\r"))
        progress(1, 2)
        self.assertEqual(self.get_visible_line(), "running 1/2")
