"""The recipes of docs/recipes.md, and the checks that need Git LFS, Ninja or a recent CMake."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

from tests.commands import (
    REPOSITORY,
    TIMEOUT_SECONDS,
    CommandTest,
    build_command_line,
    build_environment,
)
from tests.harness.frames import CHANGED, FOUR, ONE, TWO
from tests.harness.repository import commit_all, run_git
from tests.harness.test_cmake import LISTS, PROGRAM

RECIPES = (REPOSITORY / "docs/recipes.md").read_text(encoding="utf-8")
VERIFY = "render-verify --manifest references/manifest.json"


def read_snippet(heading, language):
    section = RECIPES.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


class ShellCheck(CommandTest):
    """`render-verify` and this Python are on PATH, and the project is a repository."""

    def setUp(self):
        super().setUp()
        self.root = self.directory / "project"
        wrapper = f'#!/bin/sh\nexec {shlex.join(build_command_line("render-verify"))} "$@"\n'
        self.write("bin/render-verify", wrapper).chmod(0o755)
        self.search_path = [
            str(self.directory / "bin"),
            os.path.dirname(sys.executable),
            os.environ["PATH"],
        ]
        self.write(self.root / ".gitignore", "/build\n__pycache__\n")
        commit_all(self.root)

    def run_shell(self, line, code, *phrases):
        result = subprocess.run(
            ["sh", "-c", line],
            cwd=self.root,
            env=build_environment(
                {"PATH": os.pathsep.join(self.search_path), "PYTHONDONTWRITEBYTECODE": "1"}
            ),
            input="y\n",
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        result.output = result.stdout + result.stderr
        self.assert_exit(result, code, *phrases)
        return result

    def write_program(self, frame, source=PROGRAM):
        self.write(self.root / "main.c", source % ",".join(map(str, frame)))

    def create_cmake_project(self):
        self.write(self.root / "CMakeLists.txt", LISTS)
        self.write_program(ONE)
        self.run_shell(read_snippet("CMake with CTest", "sh"), 0, "updated 1 reference")


class RecipeCheck(ShellCheck):
    def test_ctest_runs_two_manifests_in_parallel(self):
        self.create_cmake_project()
        test = read_snippet("CMake with CTest", "cmake")
        second = test.replace("NAME render", "NAME second").replace("references/", "b/references/")
        shutil.copytree(self.root / "references", self.root / "b/references")
        self.write(self.root / "CMakeLists.txt", LISTS + test + second)
        self.run_shell(
            "cmake build && cd build && ctest -j 2 --output-on-failure",
            0,
            "0 tests failed out of 2",
        )
        self.write_program(CHANGED)
        self.run_shell(
            "cd build && ctest -j 2 --output-on-failure", 8, "1 of 1 shots FAIL", "2 tests failed"
        )

    def test_pytest(self):
        self.write(self.root / "test_looks.py", read_snippet("pytest", "python"))
        for frame, line, code in (
            (ONE, read_snippet("pytest", "sh"), 0),
            (ONE, VERIFY, 0),
            (TWO, VERIFY, 1),
        ):
            self.write(self.root / "game.py", f"def render_png(scene): return {frame!r}\n")
            self.run_shell(line, code, "menu")

    def test_playwright(self):
        self.write(self.root / "shots.py", read_snippet("Playwright", "python"))
        page = "<body style='margin:30vh 30vw; font:40px DejaVu Sans'>Total: %d"
        self.write(self.root / "index.html", page % 17)
        self.run_shell(read_snippet("Playwright", "sh"), 0, "updated 2 references")
        self.run_shell(VERIFY, 0, "all 2 shots PASS")
        self.write(self.root / "index.html", page % 18)
        self.run_shell(VERIFY, 1, "2 of 2 shots FAIL")

    def test_xvfb_run(self):
        self.write(self.root / "CMakeLists.txt", LISTS)
        needs_display = "#include <stdlib.h>\n" + PROGRAM.replace(
            "return", 'return !getenv("DISPLAY") ||'
        )
        self.write_program(ONE, needs_display)
        self.run_shell(
            "unset DISPLAY; " + read_snippet("xvfb-run", "sh"), 0, "references/linux/one.png"
        )
        self.run_shell(VERIFY, 0)
        self.write_program(CHANGED, needs_display)
        self.run_shell(VERIFY, 1, "1 of 1 shots FAIL")

    def test_bisect_skips_a_commit_that_does_not_build(self):
        self.create_cmake_project()
        good = commit_all(self.root)
        for frame, source in (
            (ONE, PROGRAM),
            (ONE, PROGRAM + "oops"),
            (ONE, PROGRAM),
            (CHANGED, PROGRAM),
        ):
            self.write_program(frame, source)
            bad_commit = commit_all(self.root)
        run_git(self.root, "bisect", "start", bad_commit, good)
        bisect = read_snippet("git bisect run", "sh")
        self.run_shell(
            bisect, 0, "the build of game failed", f"{bad_commit} is the first bad commit"
        )


class ToolCheck(ShellCheck):
    def test_ninja_multi_config_runs_debug(self):
        self.create_cmake_project()
        shutil.rmtree(self.root / "build")
        configure = "cmake -S . -B build -G 'Ninja Multi-Config'"
        self.run_shell(f"{configure} && cmake --build build --config Release", 0)
        self.write_program(CHANGED)
        self.run_shell(VERIFY, 1, "build/Debug/save_files")
        self.run_shell(f"{configure} -DCMAKE_CONFIGURATION_TYPES=Release; {VERIFY}", 2, "add Debug")

    def test_preset_in_include_with_macro(self):
        self.search_path.insert(0, os.environ["NEW_CMAKE_DIRECTORY"])
        self.create_cmake_project()
        shutil.rmtree(self.root / "build")
        preset = {"name": "linux-debug", "cacheVariables": {"CMAKE_BUILD_TYPE": "Release"}}
        self.write(
            self.root / "more.json", json.dumps({"version": 9, "configurePresets": [preset]})
        )
        self.write(
            self.root / "CMakePresets.json", '{"version": 9, "include": ["${sourceDir}/more.json"]}'
        )
        self.run_shell(VERIFY, 2, "no references found for backend 'linux-release'")

    def test_changes_read_through_git_lfs(self):
        run_git(self.root, "lfs", "install", "--local")
        run_git(self.root, "lfs", "track", "*.png")
        self.write(self.root / "references/manifest.json", '{"command": ["x"], "shots": "by_name"}')
        for frame in ONE, FOUR:
            self.write(self.root / "references/linux/one.png", frame)
            commit_all(self.root)
        self.assertIn("git-lfs", run_git(self.root, "show", "HEAD:references/linux/one.png"))
        changes = f"{VERIFY} --changes HEAD~1"
        self.run_shell(changes, 0, "96 pixels changed")
        clone = f"GIT_LFS_SKIP_SMUDGE=1 git clone {self.root.as_uri()} ../clone && cd ../clone"
        self.run_shell(f"{clone} && {changes}", 0, "96 pixels changed")
