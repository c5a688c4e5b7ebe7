"""A project whose `command` is a real script that saves named captures."""

import json
import shlex
import sys

from tests.commands import CommandTest, run_tool
from tests.harness.frames import ONE, THREE, TWO
from tests.harness.project import OS_NAME, read_files_under

# Copies scenes/ to the output directory, in name order.
SCRIPT = """
import os, sys, time
out = sys.argv[1] if sys.argv[1:] else os.environ["RENDER_VERIFY_SCREENSHOT_DIR"]
for name in sorted(os.listdir("scenes")):
    os.makedirs(out, exist_ok=True)
    with open(os.path.join("scenes", name), "rb") as a, open(os.path.join(out, name), "wb") as b:
        b.write(a.read())
sys.exit(os.path.exists("crash"))
"""
COMMAND = [sys.executable, "-S", "produce.py", "{screenshot_dir}"]
SCENES = {"one": ONE, "three": THREE, "two": TWO}


def parse_printed_command(output, after="if the new look is right: "):
    """Return the arguments of the command that follows the text `after` in `output`."""
    line = output.partition(after)[2].splitlines()[0]
    arguments = shlex.split(line.replace("\\", "/") if OS_NAME == "windows" else line)
    return arguments[2:] if arguments[1].endswith(".py") else arguments[1:]


class ProducerTest(CommandTest):
    """The project is `root`, with `SCENES` as its scenes and its references."""

    def setUp(self):
        super().setUp()
        self.root = self.directory / "game"
        self.references = self.root / "refs" / OS_NAME
        self.write(self.root / "produce.py", SCRIPT)
        self.write(self.root / ".gitignore", "/build\n/bundle\n")
        self.set_frames(**SCENES)
        self.write_references(**SCENES)
        self.write_manifest()

    def set_frames(self, root=None, **scenes):
        """Write the frames that the producer saves. A value of None removes the scene."""
        for label, frame in scenes.items():
            path = (root or self.root) / "scenes" / f"{label}.png"
            path.unlink() if frame is None else self.write(path, frame)

    def write_references(self, backend=OS_NAME, **frames):
        for stem, frame in frames.items():
            self.write(self.root / "refs" / backend / f"{stem}.png", frame)

    def write_manifest(self, path="refs/manifest.json", **keys):
        self.write(self.root / path, json.dumps({"command": COMMAND, "shots": "by_name", **keys}))

    def call(self, *arguments, cwd=None, **options):
        """Run render-verify with only `arguments`."""
        return run_tool(
            "render-verify",
            *arguments,
            cwd=cwd or self.root,
            **options,
        )

    def verify(self, *arguments, **options):
        """Verify the manifest. The result also has the report's `checks` and `statuses`."""
        report = self.directory / "report.json"
        result = self.call(
            "--manifest", "refs/manifest.json", "--json", report, *arguments, **options
        )
        checks = json.loads(report.read_bytes())["checks"] if report.exists() else []
        result.checks = {check["name"]: check for check in checks}
        result.statuses = {name: check["status"] for name, check in result.checks.items()}
        return result

    def read_stored_files(self, root=None):
        """Return the content of each file under the manifest's directory, by relative path."""
        manifest_directory = (root or self.root) / "refs"
        return {
            p.relative_to(manifest_directory).as_posix(): data
            for p, data in read_files_under(manifest_directory).items()
        }

    def assert_refused(self, arguments, code, *phrases, **options):
        before = self.read_stored_files(options.get("cwd"))
        result = self.verify(*arguments, **options)
        self.assert_exit(result, code, *phrases)
        self.assertEqual(self.read_stored_files(options.get("cwd")), before)
        return result
