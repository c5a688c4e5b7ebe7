"""The base class of the checks that run a project of `creations` in a temporary copy."""

import shutil
import subprocess

from tests.commands import REPOSITORY, TIMEOUT_SECONDS, CommandTest, build_environment, run_tool


class ExampleCheck(CommandTest):
    """`project` is the copy of `creations/<example_name>`. The harness runs in `root`."""

    example_name = ""

    def setUp(self):
        super().setUp()
        self.root = self.directory
        self.project = shutil.copytree(
            REPOSITORY / "creations" / self.example_name,
            self.directory / "creations" / self.example_name,
            ignore=shutil.ignore_patterns("build", "save_files", ".godot"),
        )
        self.references = self.project / "references"
        # Godot and Mesa write their settings, logs and compiled shaders in these directories.
        self.environment = {
            f"XDG_{kind}_HOME": str(self.directory) for kind in ("CACHE", "CONFIG", "DATA")
        }

    def run_verify(self, *args):
        manifest = ("--manifest", (self.references / "manifest.json").relative_to(self.root))
        return run_tool("render-verify", *manifest, *args, cwd=self.root, env=self.environment)

    def run_program(self, *command):
        result = subprocess.run(
            command,
            cwd=self.project,
            env=build_environment(self.environment),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        result.output = result.stdout + result.stderr
        return result

    def replace_in_file(self, name, old, new):
        text = (self.project / name).read_text(encoding="utf-8")
        self.assertIn(old, text)
        self.write(self.project / name, text.replace(old, new))
