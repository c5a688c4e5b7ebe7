"""Suites with one launch for each scene: POV-Ray, and CMake with one executable for each scene."""

import re
import shutil

from tests.commands import REPOSITORY
from tests.external.check_recipes import VERIFY, ShellCheck, read_snippet
from tests.external.example_case import ExampleCheck

POVRAY_RECIPE = "POV-Ray at two quality levels"
CMAKE_RECIPE = "CMake with one executable for each scene"
DISC_EXPRESSION = "x * x + y * y < 2500"


def find_failed_shots(result):
    return re.findall(r"^(\S+) +FAIL ", result.stdout, re.MULTILINE)


class PovrayExampleCheck(ExampleCheck):
    example_name = "povray_example"

    def test_committed_references_pass(self):
        self.assert_exit(self.run_verify(), 0, "all 6 shots PASS")


class SceneRecipeCheck(ShellCheck):
    def create_references(self, recipe, expected_shots):
        self.write(self.root / "references/manifest.json", read_snippet(recipe, "json"))
        self.run_shell(read_snippet(recipe, "sh"), 0, f"all {len(expected_shots)} shots PASS")
        (reference_set,) = (path for path in (self.root / "references").iterdir() if path.is_dir())
        references = [path.relative_to(reference_set) for path in reference_set.rglob("*.png")]
        self.assertCountEqual(map(str, references), [f"{shot}.png" for shot in expected_shots])

    def replace_in_scene(self, name, old, new):
        path = self.root / "scenes" / name
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new))

    def test_povray_at_two_quality_levels(self):
        shutil.copytree(REPOSITORY / "creations/povray_example/scenes", self.root / "scenes")
        scenes = "columns", "lens", "spheres"
        shots = [f"{variant}/{scene}" for variant in ("draft", "final") for scene in scenes]
        self.create_references(POVRAY_RECIPE, shots)

        # The draft quality computes no refraction.
        self.replace_in_scene("lens.pov", "ior 1.5", "ior 1.4")
        self.assertEqual(find_failed_shots(self.run_shell(VERIFY, 1)), ["final/lens"])

        self.replace_in_scene("columns.pov", "torus", "tours")
        self.run_shell(VERIFY, 1, "CRASH", "Parse Error")
        self.run_shell(f"{VERIFY} --accept final/lens --force", 0)
        self.replace_in_scene("columns.pov", "tours", "torus")
        self.run_shell(VERIFY, 0, "all 6 shots PASS")

    def test_cmake_with_one_executable_for_each_scene(self):
        self.write(self.root / "CMakeLists.txt", read_snippet(CMAKE_RECIPE, "cmake"))
        expressions = {"disc": DISC_EXPRESSION, "checker": "(x ^ y) & 16", "wedge": "y > 2 * x"}
        for scene, expression in expressions.items():
            source = read_snippet(CMAKE_RECIPE, "c").replace(DISC_EXPRESSION, expression)
            self.write(self.root / f"scenes/{scene}.c", source)
        self.create_references(CMAKE_RECIPE, expressions)

        self.replace_in_scene("disc.c", "2500", "2400")
        self.assertEqual(find_failed_shots(self.run_shell(VERIFY, 1)), ["disc"])
        self.run_shell(f"{VERIFY} --accept disc --force", 0)
        self.run_shell(VERIFY, 0, "all 3 shots PASS")

        # A new source file becomes a scene without a change to the manifest or a manual configure.
        source = read_snippet(CMAKE_RECIPE, "c").replace(DISC_EXPRESSION, "x & 8")
        self.write(self.root / "scenes/stripes.c", source)
        self.run_shell(VERIFY, 2, "stripes: missing reference", "1 of 4 shots")
