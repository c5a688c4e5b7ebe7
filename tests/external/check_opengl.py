"""The OpenGL example, on Mesa's llvmpipe."""

import hashlib
import os
import shlex
import shutil

from tests.commands import REPOSITORY, build_command_line, run_tool
from tests.external.example_case import ExampleCheck
from tests.harness.project import read_files_under

TARGET = "still_life"
LABELS = ["close_up", "day", "evening"]


class OpenGLCheck(ExampleCheck):
    example_name = "opengl_example"

    def setUp(self):
        super().setUp()
        self.root = self.project
        self.executable = self.project / "build" / TARGET

    def build_project(self, *definitions):
        configure = ("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", *definitions)
        self.assert_exit(self.run_program(*configure), 0)
        self.assert_exit(self.run_program("cmake", "--build", "build", "--parallel"), 0)

    def run_ctest(self):
        return self.run_program("ctest", "--test-dir", "build", "--verbose")

    def replace_fruit_colour(self):
        self.replace_in_file("src/scene.cpp", "Pixel{242, 140, 24}", "Pixel{120, 190, 40}")

    def test_missing_pebble_fails_patch_threshold(self):
        self.assert_exit(self.run_verify(), 0, "all 3 shots PASS")
        self.assert_exit(self.run_verify("--demo-arg=--no-pebble"), 1, "3 of 3 shots FAIL", "patch")

    def test_ctest_passes_then_fails_after_change(self):
        (self.directory / "scripts").symlink_to(REPOSITORY / "scripts")
        self.build_project(
            "-DRENDER_VERIFY=OFF"
        )  # so that an installed harness is not the one tested
        self.assert_exit(self.run_ctest(), 0, "scripts/render-verify.py", "all 3 shots PASS")

        self.replace_fruit_colour()
        self.build_project()
        failed_run = self.run_ctest()
        self.assertNotEqual(failed_run.returncode, 0, failed_run.output)
        self.assertIn("3 of 3 shots FAIL", failed_run.output)

    def test_ctest_outside_a_checkout_uses_the_installed_harness(self):
        harness = shlex.join(build_command_line("render-verify"))
        installed = self.write("bin/render-verify", f'#!/bin/sh\nexec {harness} "$@"\n')
        installed.chmod(0o755)
        self.environment["PATH"] = f"{installed.parent}{os.pathsep}{os.environ['PATH']}"
        self.build_project()
        self.assert_exit(self.run_ctest(), 0, str(installed), "all 3 shots PASS")

    def test_init_passes_then_fails_after_change(self):
        shutil.rmtree(self.references)
        self.assert_exit(self.run_verify("--init", "--target", TARGET, "--force"), 0)
        self.assertEqual(
            sorted(os.listdir(self.references / "linux-debug")),
            [f"{label}.png" for label in LABELS],
        )
        self.assert_exit(self.run_verify(), 0, "all 3 shots PASS")
        self.assert_exit(self.run_verify("--demo-arg=--no-pebble"), 1, "3 of 3 shots FAIL")

        self.replace_fruit_colour()
        self.assert_exit(self.run_verify(), 1, "3 of 3 shots FAIL")

    def test_empty_scene_does_not_update_references(self):
        before = read_files_under(self.references)
        self.replace_in_file("src/renderer.cpp", "drawObjects(litProgram_);", "")
        update = self.run_verify("--update-references", "--force")
        self.assert_exit(update, 1, "day.ppm: the frame is flat")
        self.assertEqual(read_files_under(self.references), before)

    def test_flat_and_wrongly_sized_frames_are_not_saved(self):
        def assert_refused(reason):
            self.build_project()
            result = self.run_program(self.executable, "--out", "frames")
            self.assert_exit(result, 1, f"refused frames/day.ppm: the frame is {reason}")
            self.assertNotIn("FRAME_SAVED", result.output)
            self.assertEqual(os.listdir(self.project / "frames"), [])

        self.replace_in_file("src/renderer.cpp", "drawObjects(litProgram_);", "")
        assert_refused("flat")
        self.replace_in_file("src/main.cpp", "renderer(kFrameSize,", "renderer({320, 180},")
        assert_refused("320x180, not 640x360")

    def test_program_runs_without_harness(self):
        self.build_project()
        first_run = self.run_program(self.executable)
        self.assert_exit(first_run, 0, "llvmpipe")
        self.assert_exit(
            self.run_program(self.executable, "--out", "b", "--auto-screenshot", "3"), 0
        )
        for label in LABELS:
            path = f"save_files/screenshots/{label}.ppm"
            frame_bytes = (self.project / path).read_bytes()
            digest = hashlib.sha256(frame_bytes).hexdigest()
            self.assertIn(f"FRAME_SAVED {path} sha256={digest}\n", first_run.stdout)
            self.assertEqual((self.project / "b" / f"{label}.ppm").read_bytes(), frame_bytes)

        # The default metrics miss the pebble, as docs/opengl.md says.
        self.assert_exit(self.run_program(self.executable, "--out", "bare", "--no-pebble"), 0)
        directories = (self.project / "bare", self.references / "linux-debug")
        self.assert_exit(run_tool("render-compare", *directories), 0, "all 3 shots PASS")

        for arguments in (["--out"], ["--auto-screenshot", "-1"], ["--no-peble"]):
            self.assert_exit(
                self.run_program(self.executable, *arguments), 2, arguments[0], "usage:"
            )
