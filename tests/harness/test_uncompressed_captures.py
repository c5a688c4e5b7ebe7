"""Captures that are not PNG files."""

import sys

from render_verify import read_png
from tests.harness.frames import CHANGED, FLAT, ONE, THREE, TWO
from tests.harness.producer import SCENES, ProducerTest
from tests.harness.project import UPDATE, ProjectTest, make_save_action
from tests.harness.scenes import SceneTest


def convert_to_ppm(test, png):
    width, height, _, pixels = read_png(test.write("converted.png", png))
    return b"P6\n%d %d\n255\n" % (width, height) + pixels


class NamedCaptureTest(ProducerTest):
    def set_frames(self, **frames):
        for label, frame in frames.items():
            self.write(self.root / "scenes" / f"{label}.ppm", convert_to_ppm(self, frame))

    def test_ppm_passes_fails_and_becomes_a_png_reference(self):
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")
        self.set_frames(two=CHANGED)
        self.assert_exit(self.verify("--bundle", "bundle"), 1, "1 of 3 shots FAIL")
        self.assertEqual(list(self.root.glob("bu*/**/*.ppm")), [])
        self.assert_exit(self.verify("--accept", "--force", "--from", "bundle"), 0, "updated 1")
        stored = self.references / "two.png"
        self.assertEqual(stored.read_bytes()[:4], b"\x89PNG")
        self.assertEqual(read_png(stored), read_png(self.write("expected.png", CHANGED)))
        self.assert_exit(self.verify(), 0, "all 3 shots PASS")

    def test_flat_truncated_and_lagging_frames_are_refused(self):
        self.set_frames(one=FLAT, three=ONE)
        self.write(self.root / "scenes/two.ppm", convert_to_ppm(self, TWO)[:-1])
        result = self.assert_refused(UPDATE, 1, "is flat", "two.ppm", "reference of shot one")
        self.assertEqual(result.statuses, {"one": "FAIL", "three": "FAIL", "two": "ERROR"})

    def test_metric_script_gets_a_png(self):
        script = "import sys; assert open(sys.argv[1], 'rb').read(4)[1:] == b'PNG'; print('{}')"
        self.write(self.root / "scripts/render-own-metric.py", script)
        checks = [{"metric": "own", "x": 1}, {"metric": "clip", "min_occupancy": 0.01}]
        self.write_manifest(structural={"one": checks})
        self.assert_exit(self.verify(), 0, "all 5 checks PASS")

    def test_png_is_preferred_to_the_file_that_it_was_converted_from(self):
        self.set_frames(two=CHANGED)
        self.write(self.root / "scenes/two.png", TWO)
        self.assert_exit(self.verify(), 0, "all 3 shots PASS", "1 extra frame went unchecked")

    def test_frame_is_evaluated_while_the_producer_runs(self):
        self.set_frames(two=CHANGED)
        source = (
            "import os, shutil, sys, time\n"
            "shutil.copytree('scenes', sys.argv[1], dirs_exist_ok=True)\n"
            "while not os.path.exists(sys.argv[1] + '/diffs/two.diff.png'): time.sleep(0.01)"
        )
        self.write_manifest(command=[sys.executable, "-c", source, "{screenshot_dir}"])
        expected = {**dict.fromkeys(SCENES, "PASS"), "two": "FAIL"}
        self.assertEqual(self.verify("--jobs", "2", "--timeout", "150").statuses, expected)


class NumberedCaptureTest(ProjectTest):
    def test_numbered_frames_and_crops_stay_in_the_programs_directory(self):
        frames = {"1": ONE, "2": TWO, "3": THREE, "1_one__crop_c": TWO}
        files = {f"screenshot_{name}.PPM": convert_to_ppm(self, f) for name, f in frames.items()}
        self.demo.write_manifest(crops={"one": ["c"]})
        self.demo.write_references(one__crop_c=TWO)
        self.demo.configure_stub(make_save_action(files=files), {})
        self.assert_passes(verdict="all 4 checks PASS")
        self.assertEqual(len(list(self.demo.screenshots.glob("*.PPM"))), 4)
        self.assert_fails([], 1, "too few frames")


class SceneCaptureTest(SceneTest):
    def test_originals_are_deleted_once_the_launch_has_exited(self):
        self.write_scene("a", {"frame.ppm": convert_to_ppm(self, ONE)})
        self.write_scene("b", {"frame.ppm": convert_to_ppm(self, CHANGED)})
        self.assertEqual(self.verify().statuses, {"a": "PASS", "b": "FAIL", "sub/c": "PASS"})
        self.assertEqual(list(self.root.glob("build/**/*.ppm")), [])
