"""Shots are evaluated while the demo runs, and the result is that of the final files."""

import os
import sys

from tests.commands import REPOSITORY, build_command_line, build_environment
from tests.harness.frames import CHANGED, FOUR
from tests.harness.producer import ProducerTest
from tests.terminal import Terminal

# `wait_for_diff` returns once the failing frame of `label` has been evaluated.
PRELUDE = """
import os, shutil, sys, time
out = sys.argv[1]
def save(name, scene, cut=None):
    with open(f"scenes/{scene}.png", "rb") as a, open(f"{out}/{name}.png", "wb") as b:
        b.write(a.read()[:cut])
def wait_for_file(path):
    deadline = time.monotonic() + 120
    while not os.path.exists(path):
        time.sleep(0.01)
        assert time.monotonic() < deadline
def wait_for_diff(label):
    wait_for_file(f"{out}/diffs/{label}.diff.png")
    time.sleep(0.2)
"""


class EarlyEvaluationTest(ProducerTest):
    settings = None

    def setUp(self):
        super().setUp()
        self.set_frames(changed=CHANGED, four=FOUR)

    def write_producer(self, script):
        self.write(self.root / "demo.py", PRELUDE + script)
        self.write_manifest(
            command=[sys.executable, "demo.py", "{screenshot_dir}"], shots=["one", "two"]
        )

    def run_producer(self, script):
        self.write_producer(script)
        result = self.verify("--jobs", "2", "--timeout", "0", env=self.settings)
        diffs = sorted(path.name for path in self.root.glob("build/**/diffs/*.png"))
        return result, (result.returncode, *result.statuses.values(), *diffs)

    def test_early_result_is_not_recomputed(self):
        result, outcome = self.run_producer(
            "save('one', 'changed'); wait_for_diff('one'); save('two', 'two')\n"
            "open(f'{out}/diffs/one.diff.png', 'ab').write(b'early')"
        )
        self.assertEqual(outcome, (1, "FAIL", "PASS", "one.diff.png"))
        with open(result.checks["one"]["artifacts"]["diff"], "rb") as diff:
            self.assertTrue(diff.read().endswith(b"early"))
        (page,) = self.root.glob("build/**/report.html")
        self.assertIn('"name":"one"', page.read_text(encoding="utf-8"))

    def test_rewritten_failing_frame_is_reevaluated(self):
        script = (
            "save('one', 'changed'); wait_for_diff('one'); save('one', 'one'); save('two', 'two')"
        )
        self.assertEqual(self.run_producer(script)[1], (0, "PASS", "PASS"))
        self.assertEqual(list(self.root.glob("build/**/page.draft")), [])

    def test_rewritten_or_truncated_passing_frame_is_reevaluated(self):
        start = (
            "save('one', 'one'); save('two', 'four'); wait_for_diff('two'); save('two', 'two'); "
        )
        self.assertEqual(
            self.run_producer(start + "save('one', 'changed')")[1],
            (1, "FAIL", "PASS", "one.diff.png"),
        )
        self.assertEqual(
            self.run_producer(start + "save('one', 'one', -20)")[1], (2, "ERROR", "PASS")
        )
        self.assertEqual(
            self.run_producer(start + "os.remove(f'{out}/one.png')")[1], (1, "FAIL", "PASS")
        )

    def test_partially_written_frame_is_evaluated_when_complete(self):
        script = (
            "save('one', 'one', 40); save('two', 'four'); wait_for_diff('two'); save('one', 'one')"
        )
        self.assertEqual(self.run_producer(script)[1], (1, "PASS", "FAIL", "two.diff.png"))

    def test_renumbered_frames_are_reevaluated(self):
        script = (
            "save('screenshot_1', 'two'); wait_for_diff('one')\n"
            "os.rename(f'{out}/screenshot_1.png', f'{out}/screenshot_2.png')\n"
            "save('screenshot_1', 'one')"
        )
        self.assertEqual(self.run_producer(script)[1], (0, "PASS", "PASS"))

    def test_crash_after_saving_frames_fails_run(self):
        script = "save('one', 'one'); save('two', 'four'); wait_for_diff('two'); sys.exit(3)"
        self.assertEqual(self.run_producer(script)[1], (1, "CRASH", "PASS", "FAIL", "two.diff.png"))

    def test_reference_modified_after_early_pass_is_an_error(self):
        script = (
            "save('one', 'one'); save('two', 'four'); wait_for_diff('two')\n"
            f"shutil.copy('scenes/changed.png', {str(self.references / 'one.png')!r})"
        )
        self.assertEqual(self.run_producer(script)[1][:3], (1, "ERROR", "FAIL"))

    def test_diff_deleted_by_demo_is_rewritten(self):
        script = (
            "save('one', 'four'); wait_for_diff('one')\n"
            "shutil.rmtree(f'{out}/diffs'); save('two', 'two')"
        )
        self.assertEqual(self.run_producer(script)[1], (1, "FAIL", "PASS", "one.diff.png"))

    def test_terminal_shows_each_row_once_while_demo_runs(self):
        self.write_producer("save('one', 'one'); wait_for_file('seen'); save('two', 'two')")
        command = build_command_line(
            "render-verify", "--manifest", "refs/manifest.json", "--jobs", "2", "--timeout", "0"
        )
        settings = build_environment({"NO_COLOR": "1", **(self.settings or {})})
        with Terminal(command, self.root, settings) as terminal:
            terminal.expect("one PASS")
            self.write(self.root / "seen", "")
            terminal.expect("shots PASS")
        self.assertEqual([*map(terminal.text.count, ("match%", "one PASS", "two PASS"))], [1] * 3)


class SpawnedEarlyEvaluationTest(EarlyEvaluationTest):
    """The same tests with spawned workers, as on macOS and Windows."""

    def setUp(self):
        super().setUp()
        hook = "from render_verify.system import workers; workers.CAN_FORK = False"
        hooks = self.write("hooks/sitecustomize.py", hook).parent
        self.settings = {"PYTHONPATH": f"{hooks}{os.pathsep}{REPOSITORY}"}
