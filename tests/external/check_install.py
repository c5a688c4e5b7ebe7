"""The installed commands, outside the checkout. Needs pip, git and the `build` package."""

import os
import shutil
import subprocess
import sys

from render_verify import __version__
from tests import oracle, pictures
from tests.commands import REPOSITORY, CommandTest, build_environment

COPY_FRAME_CODE = "import shutil, sys; shutil.copy('frame.png', sys.argv[1] + '/screenshot_1.png')"
MANIFEST = '{"shots": ["only"], "command": ["python3", "-c", "%s", "{screenshot_dir}"]}'


class InstallCheck(CommandTest):
    def run_command(self, *command, code=0):
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.directory / "project",
            env=build_environment({"PYTHONPATH": ""}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(result.returncode, code, result.stdout)
        return result.stdout

    def setUp(self):
        super().setUp()
        self.write("project/frame.png", oracle.encode(pictures.checker()))
        self.write("project/other.png", oracle.encode(pictures.checker(dark=(99, 0, 0))))
        self.write("project/manifest.json", MANIFEST % COPY_FRAME_CODE)

    def assert_installs(self, source):
        self.run_command(sys.executable, "-m", "venv", self.directory / "venv")
        commands = self.directory / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.run_command(commands / "pip", "install", source)
        for tool in "render-verify", "render-compare", "render-audit":
            self.assertEqual(
                self.run_command(commands / tool, "--version"), f"{tool} {__version__}\n"
            )
            self.assertIn("examples:", self.run_command(commands / tool, "--help"))
        self.assertIn("2 drawn", self.run_command(commands / "render-audit", "frames", "."))
        self.run_command(
            commands / "render-compare", "frame.png", "other.png", "--html", "p.html", code=1
        )
        page = (self.directory / "project/p.html").read_text(encoding="utf-8")
        for asset in (REPOSITORY / "render_verify/report/page").glob("*.[cj]s*"):
            self.assertIn(asset.read_text(encoding="utf-8").strip(), page)
        verify = commands / "render-verify", "--manifest", "manifest.json"
        self.run_command(*verify, "--update-references", "--force")
        self.assertIn("all 1 shots PASS", self.run_command(*verify))

    def test_install_from_wheel(self):
        source = self.directory / "source"  # a copy, because building leaves files behind
        shutil.copytree(REPOSITORY / "render_verify", source / "render_verify")
        for name in "pyproject.toml", "README.md":
            shutil.copy(REPOSITORY / name, source)
        self.run_command(sys.executable, "-m", "build", "--wheel", source)
        self.assert_installs(*source.glob("dist/*.whl"))

    def test_install_from_git_url(self):
        self.assert_installs(f"git+{REPOSITORY.as_uri()}")
