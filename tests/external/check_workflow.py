"""The workflow in the docs is one that GitHub would run, with flags that exist."""

import re
import shutil
import subprocess
import unittest

from tests.commands import REPOSITORY, TIMEOUT_SECONDS, run_tool

WORKFLOW = REPOSITORY / "docs" / "github-workflow.yml"


class WorkflowCheck(unittest.TestCase):
    def test_actionlint_finds_nothing(self):
        actionlint = shutil.which("actionlint")
        self.assertIsNotNone(actionlint, "actionlint is not on PATH")
        result = subprocess.run(
            [actionlint, str(WORKFLOW)], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_render_verify_has_every_flag_that_it_is_given(self):
        flag = r"--[a-z][a-z-]*"
        used = set(re.findall(flag, WORKFLOW.read_text(encoding="utf-8")))
        self.assertIn("--bundle", used)
        self.assertLessEqual(
            used, set(re.findall(flag, run_tool("render-verify", "--help").stdout))
        )
