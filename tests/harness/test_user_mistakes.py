"""Users' mistakes, which must not lose a file or write a wrong reference."""

from tests.harness.frames import ONE, THREE, TWO
from tests.harness.project import BACKEND, UPDATE, Demo, ProjectTest, make_save_action


class UserMistakesTest(ProjectTest):
    def test_report_never_replaces_a_manifest_or_a_reference(self):
        reference = next(self.directory.glob("creations/**/one.png"))
        manifest = reference.parent.parent / "manifest.json"
        renamed = self.write("other.json", manifest.read_bytes())
        self.assert_fails(["--html", reference], 2, "overwrite an input")
        self.assert_fails(["--json", manifest], 2, "overwrite an input")
        self.assert_fails(["--manifest", renamed, "--json", renamed], 2, "overwrite an input")

    def test_mistyped_backend_shows_the_sets_that_exist(self):
        existing = next(self.directory.glob("creations/**/one.png")).parent.name
        self.assert_fails(["--backend", "debgu"], 2, f"Other backends have some: {existing}")

    def test_debug_frames_never_fill_the_release_set_of_a_multi_config_build(self):
        self.write("build/CMakeCache.txt", "CMAKE_GENERATOR:INTERNAL=Ninja Multi-Config\n")
        self.assert_fails(["--backend", "gpu-release", *UPDATE], 2, "Debug would run")

    def test_duplicate_frames_are_flagged_and_omitted_from_accept_command(self):
        self.demo.configure_stub(make_save_action(ONE, ONE, THREE))
        self.assertNotIn("--accept", self.assert_fails([], 1, "reference of shot one").output)
        self.assert_fails(["--update-references"], 1, "two is the same picture as one")

    def test_swapped_frames_are_flagged_before_prompt(self):
        self.demo.configure_stub(make_save_action(TWO, ONE, THREE))
        self.assert_fails([], 1)
        for args in ["--accept"], ["--update-references"]:
            self.assert_fails(args, 1, "one is suspect: it equals the reference of shot two")

    def test_mistyped_backend_is_flagged_before_prompt(self):
        args = ["--backend", "debgu", "--update-references"]
        self.assert_fails(args, 1, f"starts a new backend, beside {BACKEND}")

    def test_two_reports_cannot_share_a_file(self):
        self.assert_fails(["--html", "out", "--junit", "./out"], 2, "overwrite another report")
        self.assert_passes("--json", "/dev/null", "--junit", "/dev/null")

    def test_misnamed_manifest_fails_multi_demo_run(self):
        fog = Demo(self, "fog", "IRFog")
        fog.manifest.rename(fog.manifest.with_name("manifests.json"))
        result = self.assert_fails(["--all"], 2, f"{fog.manifest}: no such file")
        self.assertEqual((result.statuses["fog"], result.statuses["one"]), ("ERROR", "PASS"))
        self.assert_passes()

    def test_copied_manifest_never_checks_the_original_program(self):
        Demo(self, "copy", "IRCopy").write_manifest(target="IRShapeDebug")
        self.write("creations/demos/shape_debug/CMakeLists.txt", "add_executable(IRShapeDebug a.c)")
        self.assert_passes("--demo", "copy")  # with no program of its own, it is a second suite
        self.write("creations/demos/copy/CMakeLists.txt", "# IRShapeDebug\nadd_executable(IRCopy)")
        for args in ["--all"], ["--demo", "copy", *UPDATE]:
            self.assert_fails(args, 2, "IRShapeDebug is the program of shape_debug")
        self.assert_passes()

    def test_fractional_match_pct_is_refused(self):
        self.demo.write_manifest(thresholds={"match_pct": 0.999})
        self.assert_fails([], 2, "match_pct", "did you mean 99.9?")
        self.demo.write_manifest(thresholds={"match_pct": 0})
        self.assert_passes()

    def test_misspelt_placeholder_is_refused_and_other_braces_stay(self):
        self.install("tools/capture", make_save_action(ONE, TWO, THREE))
        command = ["capture", "--out={screenshot_dir}", "{name}", "${WARMUP}"]
        self.demo.write_manifest(command=[*command, "{warm_up}"])
        self.assert_fails(["--backend", BACKEND], 2, "{warm_up}; did you mean {warmup}?")
        self.demo.write_manifest(command=command)
        self.assert_passes("--backend", BACKEND)
        self.assertEqual(self.get_arguments("capture")[0][1:], command[2:])
