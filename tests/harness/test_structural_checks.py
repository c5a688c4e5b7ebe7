"""Structural checks: built-in metrics and metric scripts."""

import shutil

from tests.commands import REPOSITORY
from tests.harness.frames import BLACK, FLAT, MAGENTA, ONE, THREE, TWO, make_scene, paint_frame
from tests.harness.programs import WINDOWS
from tests.harness.project import UPDATE, ProjectTest, make_save_action

FRAME_WITH_HOLE = make_scene(2, ((8, 6, 2, 2), BLACK))

RENDER_COMPARE = str(REPOSITORY / "scripts/render-compare.py")
BRIGHTNESS_SCRIPT = f"""
import importlib.util, json, os, sys
spec = importlib.util.spec_from_file_location("rc", {RENDER_COMPARE!r})
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
width, height, pixel_bytes, pixels = module.read_png(sys.argv[1])
bright = pixels.count(255) // pixel_bytes
passed = bright >= int(sys.argv[sys.argv.index("--min-bright") + 1])
report = {{"bright": bright, "given": sys.argv[2:], "build": os.environ["IRREDEN_BUILD_DIR"]}}
print(json.dumps({{**report, "pass": passed, "reason": None if passed else "too dark"}}))
sys.exit(not passed)
"""


class StructuralCheckTest(ProjectTest):
    def write_structural_checks(self, *checks, **keys):
        self.demo.write_manifest(structural={"two": checks}, **keys)


class BuiltInMetricTest(StructuralCheckTest):
    def test_passing_and_failing_rows_show_their_metrics(self):
        self.write_structural_checks(
            {"metric": "coverage", "max_hole_ratio": 0.06},
            {"metric": "silhouette", "max_perimeter_ratio": 26.6667},
            {"metric": "clip", "roi": [6, 4, 16, 8], "max_edge_touch_frac": 0.5},
        )
        self.assert_passes(verdict="all 6 checks PASS")
        self.demo.configure_stub(make_save_action(ONE, FRAME_WITH_HOLE, THREE))
        result = self.assert_reference_not_updated(1, "hole_ratio 0.0625 > 0.06")
        self.assertRegex(result.stdout, r"two:coverage +FAIL +fg_px=60 hole_px=4 ")
        self.assertRegex(result.stdout, r"two:silhouette +PASS +area=60 perimeter=40 ")
        self.assertEqual(result.checks["two:clip"]["measures"]["edge_px"], 22)

    def test_bounds_apply_before_rounding(self):
        size, filled_patch = (1200, 800), ((10, 10, 1180, 780), MAGENTA)
        self.write_structural_checks(
            {"metric": "coverage", "max_hole_ratio": 0}, shots=["two"], structural_only=["two"]
        )
        self.demo.configure_stub(
            make_save_action(paint_frame(filled_patch, ((99, 99, 6, 6), BLACK), size=size))
        )
        self.assert_fails([], 1, "hole_ratio 0.00004 > 0")

    def test_background_colour_is_configurable(self):
        structural_check = {"metric": "clip", "min_occupancy": 0.9, "bg_tol": 5}
        for colour in ("250, 250,250", [250] * 3):
            self.write_structural_checks({**structural_check, "bg": colour})
            self.assert_passes(verdict="all 4 checks PASS")

    def test_check_with_nothing_to_measure_fails(self):
        self.write_structural_checks(
            {"metric": "coverage", "roi": [20, 16, 4, 4], "max_hole_ratio": 1}
        )
        self.assert_fails([], 1, "nothing to measure")

    def test_structural_only_demo_needs_and_gets_no_references(self):
        shutil.rmtree(self.demo.references)
        structural_check = {"metric": "shadow", "max_components": 1}
        self.write_structural_checks(structural_check, shots=["two"], structural_only=["two"])
        self.demo.configure_stub(make_save_action(paint_frame(((0, 0, 4, 4), MAGENTA))))
        self.assert_passes(verdict="all 1 checks PASS")
        self.assert_exit(self.verify(*UPDATE), 0, "nothing to write")
        self.assertFalse(self.demo.references.exists())

    def test_black_frame_passes_structural_check_only_with_allow_flat(self):
        self.demo.configure_stub(make_save_action(ONE, FLAT, THREE))
        structural_check = {"metric": "shadow", "min_hole_ratio": 0.98}
        self.write_structural_checks(
            structural_check, structural_only=["two"], allow_flat={"two": "no shadow is right"}
        )
        self.assert_passes(verdict="all 3 checks PASS")

    def test_roi_scales_with_roi_size(self):
        structural_check = {
            "metric": "clip",
            "roi": [12, 8, 16, 16],
            "roi_size": [64, 48],
            "min_occupancy": 1,
        }
        self.write_structural_checks(structural_check)
        result = self.assert_passes(verdict="all 4 checks PASS")
        self.assertEqual(result.checks["two:clip"]["measures"]["roi"], [6, 4, 8, 8])

    def test_roi_outside_the_frame_is_an_error_that_blocks_an_update(self):
        self.write_structural_checks({"metric": "clip", "roi": [30, 0, 8, 8], "min_occupancy": 0})
        self.demo.configure_stub(
            make_save_action(ONE, make_scene(2, ((0, 0, 1, 1), (1, 1, 1))), THREE)
        )
        self.assertEqual(
            self.assert_reference_not_updated(2, "roi_size").statuses["two:clip"], "ERROR"
        )

    def test_spawned_workers_match_single_process_results(self):
        structural_check = {"metric": "clip", "min_occupancy": 0.5}
        self.demo.write_manifest(
            structural={"one": [structural_check] * 9, "two": [structural_check] * 9}
        )
        serial_result = self.assert_fails(["--jobs", "1"], 1)
        self.preload("from render_verify.system import workers; workers.CAN_FORK = False")
        self.assertEqual(self.verify("--jobs", "2").output, serial_result.output)


class MetricScriptTest(StructuralCheckTest):
    def write_metric_script(self, text, **keys):
        self.write("scripts/render-own-metric.py", text)
        self.write_structural_checks({"metric": "own", "min_bright": 64, **keys})

    def test_script_can_read_frame_with_render_compare(self):
        self.write_metric_script(
            BRIGHTNESS_SCRIPT, roi=[2, 2, 4, 4], roi_size=[16, 12], tint=[1, 2.5]
        )
        self.assertEqual(
            self.assert_passes(verdict="all 4 checks PASS").checks["two:own"]["measures"],
            {
                "bright": 64,
                "given": ["--roi", "4,4,8,8", "--min-bright", "64", "--tint", "1,2.5"],
                "build": str(self.directory / "build"),
                "roi": [4, 4, 8, 8],
            },
        )
        self.demo.configure_stub(make_save_action(ONE, FRAME_WITH_HOLE, THREE))
        self.assert_reference_not_updated(1, "two:own: too dark")

    def test_script_that_exits_1_fails_without_a_pass_key(self):
        self.write_metric_script("print('{}'); exit(1)")
        self.assertEqual(self.assert_fails([], 1, "failed the frame").statuses["two:own"], "FAIL")

    def test_failing_script_is_error_row(self):
        self.demo.configure_stub(
            make_save_action(ONE, make_scene(2, ((0, 0, 1, 1), (1, 1, 1))), THREE)
        )
        killed = "exited with code 9" if WINDOWS else "SIGKILL"
        for text, cause in {
            "raise KeyError('oops')": "KeyError: 'oops'",
            "print('fine')": "printed no JSON object",
            "print('[]')": "printed no JSON object",
            """print('{"error": "no decoder"}')""": "exited 0, but reported an error: no decoder",
            """print('{"pass": 0}')""": "neither true nor false",
            """print('{"error": "bad roi"}'); exit(2)""": "exited with code 2: bad roi",
            "import os; print('{}', flush=True); os.kill(os.getpid(), 9)": killed,
        }.items():
            self.write_metric_script(text)
            self.assertEqual(self.assert_fails([], 2, cause).statuses["two:own"], "ERROR")
        self.assert_fails(UPDATE, 2, killed)

    def test_hanging_script_times_out(self):
        hang = self.install("hang", {"hang": True})
        self.write_metric_script(f"import subprocess; subprocess.call([{str(hang)!a}])")
        self.assert_fails(["--timeout", "2"], 2, "render-own-metric.py timed out")
        self.assertTrue(self.have_stubs_exited())

    def test_metrics_may_have_any_name_and_value(self):
        report = '{"pass": false, "changed_region": 1, "size": NaN, "match_pct": {"a": [1e999]}}'
        self.write_metric_script(f"print({report!r})")
        github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
        self.assert_fails(["--junit", "junit.xml"], 1, "size=NaN", env=github)

    def test_script_is_not_run_on_flat_frame(self):
        self.write_metric_script("print('{}')")
        self.demo.configure_stub(make_save_action(TWO, FLAT, THREE))
        self.assertEqual(self.assert_fails([], 1).statuses["two:own"], "FAIL")
