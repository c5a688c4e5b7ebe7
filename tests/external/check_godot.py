"""The Godot example, run by Godot 4. `.ci/install-godot` installs it."""

import os
from pathlib import Path

from tests.commands import run_tool
from tests.external.example_case import ExampleCheck
from tests.harness.project import read_files_under

GRABS_SCRIPT = Path(__file__).resolve().with_name("godot_grabs.gd")
GODOT = ("xvfb-run", "-a", "godot", "--audio-driver", "Dummy", "--path", ".")


class GodotCheck(ExampleCheck):
    example_name = "godot_example"

    def run_driver(self, *args):
        return self.run_program(*GODOT, "--script", "capture.gd", "--", *args)

    def test_change_fails_until_references_are_updated(self):
        self.assert_exit(self.run_verify(), 0, "all 3 shots PASS")
        self.assert_exit(self.run_verify("--demo-arg=--tint"), 1, "3 of 3 shots FAIL")

        before = read_files_under(self.references)
        lit_window, red_window = "Color8(255, 212, 100)", "Color8(255, 0, 0)"
        self.replace_in_file("landscape.gd", lit_window, red_window)
        self.assert_exit(self.run_verify(), 1, "1 of 3 shots FAIL", "x,y,w,h = 340,240,40,40")
        self.assert_exit(self.run_verify("--update-references", "--force"), 0, "1 changed")
        after = read_files_under(self.references)
        self.assertEqual([p.name for p in after if after[p] != before.get(p)], ["night.png"])
        self.assert_exit(self.run_verify(), 0, "all 3 shots PASS")

    def test_empty_scene_does_not_update_references(self):
        before = read_files_under(self.references)
        self.replace_in_file("capture.gd", "var _hide_scene = false", "var _hide_scene = true")
        self.assert_exit(self.run_verify("--update-references", "--force"), 1, "FRAME_REFUSED")
        self.assertEqual(read_files_under(self.references), before)

    def test_script_error_fails_although_pixels_and_exit_code_are_unchanged(self):
        self.replace_in_file(
            "landscape.gd", "\t_draw_house()", "\t_draw_house()\n\tget_parent().typo()"
        )
        self.assert_exit(self.run_driver("--scene=scenes/day.tscn", "--out=out"), 0, "SCRIPT ERROR")
        frames = self.project / "out/day.png", self.references / "linux/day.png"
        self.assert_exit(run_tool("render-compare", *frames), 0)
        self.assert_exit(self.run_verify(), 1, "SCRIPT ERROR")

    def test_driver_exit_codes(self):
        self.assert_exit(self.run_driver("--typo"), 2, "--typo", "usage:")
        self.assert_exit(self.run_driver("--scene=absent.tscn", "--out=out"), 1, "did not finish")

    def test_blank_grabs_are_refused_by_the_guard_and_reported_by_the_audit(self):
        guarded, raw = self.directory / "guarded", self.directory / "raw"
        options = f"--guarded={guarded}", f"--raw={raw}"
        grabs = self.run_program(*GODOT, "--script", GRABS_SCRIPT, "--", *options)
        blank = ("before_first_draw", "after_resize")
        self.assert_exit(grabs, 0, *(f"{name}.png: the frame is flat" for name in blank))
        self.assertEqual(os.listdir(guarded), ["drawn.png"])
        self.assert_exit(run_tool("render-audit", "frames", guarded), 0)

        audit = run_tool("render-audit", "frames", raw)
        self.assert_exit(audit, 1)
        for name in blank:
            self.assertRegex(audit.stdout, rf"{name}\.png.*flat")
        self.assertNotIn("drawn.png", audit.stdout)
