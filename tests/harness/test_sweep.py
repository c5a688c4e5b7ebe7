"""--all."""

from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, THREE, TWO
from tests.harness.project import UPDATE, Demo, ProjectTest, make_save_action, read_files_under


class MultiDemoTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.fog = Demo(self, "fog", "IRFog")

    def test_summary_lists_each_demo_and_total(self):
        self.fog.write_manifest(skip={"one": "later"})
        (self.directory / "creations/demos/no_manifest").mkdir()
        total = "total: 6 checks across 2 demos, 0 FAIL, 1 skipped"
        result = self.assert_passes("--all", "--target", "IRIgnored", verdict=total)
        self.assertRegex(result.stdout, r"\nfog +PASS +3 +0 +1\nshape_debug +PASS +3 +0 +0\n")
        demos = [check["demo"] for check in result.report["checks"]]
        self.assertEqual(demos, ["fog"] * 3 + ["shape_debug"] * 3)

    def test_invalid_manifest_fails_run_and_other_demos_are_checked(self):
        self.write(self.fog.manifest, "{")
        result = self.assert_fails(["--all"], 2, str(self.fog.manifest))
        self.assertRegex(result.stdout, r"\nfog +ERROR.*\nshape_debug +PASS")
        self.assertEqual(self.assert_passes().stderr, "")
        self.assert_fails(["--target", "IRFog"], 2, "not valid JSON")

    def test_crash_and_failed_build_hide_no_other_demo(self):
        Demo(self, "broken", "IRBroken")
        self.install("tools/cmake", {"exit": 1}, {"exit": 1}, {})
        self.fog.configure_stub(make_save_action(ONE, TWO, THREE, exit=1))
        result = self.assert_fails(["--all"], 1, build=True)
        self.assertRegex(result.stdout, r"\nbroken +ERROR.*\nfog +CRASH.*\nshape_debug +PASS")

    def test_all_targets_are_built_in_one_call(self):
        self.install("tools/cmake")
        self.assert_exit(self.verify("--all", build=True), 0)
        (call,) = self.get_arguments("cmake")
        self.assertEqual(call[2:5], ["--target", "IRFog", "IRShapeDebug"])

    def test_repeated_flags_that_name_demos_run_them_all(self):
        Demo(self, "unnamed", "IRUnnamed")
        self.fog.configure_stub(make_save_action(ONE, FOUR, THREE))
        for flag, first, second in (
            ("--target", "IRFog", "IRShapeDebug"),
            ("--demo", "fog", "shape_debug"),
            ("--manifest", self.fog.manifest, self.demo.manifest),
        ):
            arguments = flag, first, flag, second, flag, second
            self.assert_fails(arguments, 1, "total: 6 checks across 2 demos, 1 FAIL")
        self.assert_exit(self.verify(*arguments, "--accept", "two", "--force"), 0, "updated 1 ref")

    def test_another_flag_is_an_error_when_repeated_with_another_value(self):
        for arguments in (
            ["--backend", "a", "--backend=b"],
            ["--timeout", "60", "--timeout", "5"],
            ["--demo", "fog", "--target", "IRFog", "--target", "IRShapeDebug"],
        ):
            self.assert_fails(arguments, 2, arguments[0], "--help")
        self.assert_passes("--warmup", "3", "--warmup=3")

    def test_demos_in_one_directory_keep_each_others_diffs_and_captures(self):
        self.fog.executable.unlink()
        fog = Demo(self, "fog", "IRFog", executable_directory=self.demo.executable_directory)
        fog.configure_stub(make_save_action(ONE, FOUR, THREE))
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assert_fails(["--all"], 1, "2 FAIL", "--demo fog --accept")
        for name in ("fog", "shape_debug"):
            self.assertIn(
                fog.screenshots / f"diffs/{name}/two.diff.png",
                read_files_under(fog.executable_directory),
            )
        self.assert_exit(self.verify("--demo", "fog", "--accept", "--force"), 0)
        self.assertEqual((fog.read_reference("two"), self.demo.read_reference("two")), (FOUR, TWO))

    def test_update_is_atomic_across_demos(self):
        self.fog.configure_stub(make_save_action(ONE, FOUR, THREE))
        self.demo.configure_stub(
            make_save_action(ONE, FLAT, THREE), make_save_action(ONE, CHANGED, THREE)
        )
        self.assert_fails(["--all", *UPDATE], 1, "flat")
        result = self.verify("--all", "--update-references", stdin="y\n")
        self.assert_exit(result, 0, "Write 2 references?")
        self.assertEqual(
            (self.fog.read_reference("two"), self.demo.read_reference("two")), (FOUR, CHANGED)
        )

    def test_shot_flag_leaves_out_demos_and_counts_their_shots(self):
        self.fog.write_manifest(shots=["other", "another"])
        total = "total: 1 checks across 1 demos, 0 FAIL, 0 skipped"
        result = self.assert_passes("--all", "--shot", "one", verdict=total)
        self.assertIn("left out all 2 shots of fog", result.stdout)
        self.assertEqual(self.get_calls("IRFog"), [])
