"""The repository's demos, built with CMake and compared with their committed references."""

import re
from hashlib import sha256

from tests.commands import REPOSITORY, CommandTest, needs_cmake, run_tool


@needs_cmake
class RealDemosTest(CommandTest):
    def verify_demos(self, *args):
        # The demos draw the same pixels everywhere, so one set serves every OS.
        common = ("--build-dir", self.directory, "--backend", "linux-debug")
        return run_tool("render-verify", *common, *args, cwd=REPOSITORY)

    def test_demos_pass_until_the_light_moves(self):
        self.assert_exit(self.verify_demos("--all"), 0, "across 2 demos, 0 FAIL, 0 skipped")
        result = self.verify_demos("--target", "IRShapeDebug")
        self.assert_exit(result, 0)
        self.assertEqual(result.stdout.splitlines()[-1], "[render-verify] all 6 shots PASS")
        log = (self.directory / "render_verify/shape_debug/last/run.log").read_text()
        self.assertEqual(
            sorted(re.findall(r"FRAME_SAVED \S+ sha256=(\w+)", log)),
            sorted(
                sha256(p.read_bytes()).hexdigest()
                for p in self.directory.glob("*/shape_debug/last/*.png")
            ),
        )
        moved = self.verify_demos("--no-build", "--demo-arg", "--light=right")
        self.assert_exit(moved, 1, "of 6 shots FAIL", "zoom1_origin.diff.png", "review page")

    def test_demo_added_after_configuring_is_built(self):
        lists = "cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\nadd_custom_target(IROld)\n"
        self.write("CMakeLists.txt", lists)
        self.write("creations/demos/new/test/references/manifest.json", '{"shots": ["one"]}')
        update = "render-verify", "--target", "IRNew", "--update-references"
        self.assert_exit(run_tool(*update, cwd=self.directory), 2, "CMake has no target IRNew")
        self.write("CMakeLists.txt", lists + "add_custom_target(IRNew)\n")
        self.assert_exit(run_tool(*update, cwd=self.directory), 2, "no executable IRNew")
