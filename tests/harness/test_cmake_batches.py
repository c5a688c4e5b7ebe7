"""Test that many targets are built together."""

import json
import os
from unittest import mock

from render_verify.drivers import build_together, create_driver
from render_verify.errors import SubprocessError
from render_verify.manifest.project import load_demo_from_path
from tests.harness.frames import CHANGED, ONE
from tests.harness.project import BACKEND, UPDATE, ProjectTest
from tests.harness.test_cmake import MANIFEST, PROGRAM, CMakeProjectTest, format_bytes

WINDOWS_COMMAND_LINE_LIMIT = 32_767


class BatchTest(ProjectTest):
    def create_drivers(self, targets):
        patch = mock.patch.dict(os.environ, self.settings)
        patch.start()
        self.addCleanup(patch.stop)
        demo = load_demo_from_path(str(self.demo.manifest), None)._replace(root=str(self.directory))
        build_directory = str(self.directory / "build")
        drivers = [create_driver(demo._replace(target=name), build_directory) for name in targets]
        build_together(drivers, len)
        return drivers

    def test_targets_are_split_only_at_command_line_limit(self):
        self.install("tools/cmake")
        targets = [f"example_of_a_scene_{index:04}" for index in range(2000)]
        for driver in self.create_drivers(targets):
            driver.build(len)
        calls = self.get_arguments("cmake")
        self.assertEqual(len(calls), 2)
        self.assertEqual([a for call in calls for a in call if a.startswith("example")], targets)
        self.assertLess(max(len(" ".join(call)) for call in calls), WINDOWS_COMMAND_LINE_LIMIT)

    def test_failed_build_of_one_manifest_is_not_retried(self):
        self.install("tools/cmake", {"exit": 1}, {})
        drivers = self.create_drivers([f"scene{index}" for index in range(200)])
        with self.assertRaisesRegex(SubprocessError, r"the build of scene0, .* more failed"):
            drivers[0].build(len)
        self.assertEqual(len(self.get_calls("cmake")), 1)


class RealBatchTest(CMakeProjectTest):
    def test_scenes_are_built_once_by_target_or_by_artifact(self):
        source = PROGRAM.replace("save_files/screenshots/", "")
        for name, frame in ("main", ONE), ("second", CHANGED):
            self.write(self.root / f"{name}.c", source % format_bytes(frame))
        self.write_lists("add_executable(second second.c)")
        for keys, args in (
            ({"target": None, "command": ["build/{scene}"]}, UPDATE),
            ({"target": None, "command": ["env", "{root}/build/{scene}"]}, ()),
            ({"target": "{scene}", "command": ["{executable}"]}, ()),
        ):
            scenes = {"shots": None, "screenshot_subdir": None, "scenes": ["game", "second"]}
            self.write_manifest("scenes/manifest.json", **scenes, **keys)
            result = self.verify(*args, manifest="scenes/manifest.json")
            self.assert_exit(result, 0, "building game, second\n")
            self.assertEqual(result.output.count("building"), 1)
        self.write(self.root / "second.c", "#error broken\n")
        result = self.verify(manifest="scenes/manifest.json")
        self.assert_exit(result, 2, "#error broken")
        self.assertEqual(result.output.count("] building"), 1)

    def test_targets_are_built_in_parallel_from_regenerated_rules(self):
        """Each target waits for the other's build to start, which a serial build never reaches."""
        script = self.write(
            "wait.sh",
            'touch "$1"\nfor i in $(seq 600); do test -e "$2" && exit; sleep 0.1; done\nexit 1\n',
        )
        marker = "${CMAKE_BINARY_DIR}/started"
        wait = f"add_custom_command(TARGET %s PRE_LINK COMMAND sh {script} {marker}%d {marker}%d)"
        self.write(
            self.root / "sub directory/CMakeLists.txt",
            f"add_executable(second ../main.c)\n{wait % ('second', 2, 1)}\n",
        )
        self.write(self.root / "broken.c", "#error broken\n")
        commands = "add_executable(broken broken.c)", wait % ("game", 1, 2)
        self.write_lists(*commands, 'add_subdirectory("sub directory")')
        self.write(self.root / "more" / BACKEND / "one.png", ONE)
        self.write(self.root / "more/m.json", json.dumps({"target": "second", "shots": ["one"]}))
        args, env = ("--manifest", MANIFEST), {"CMAKE_BUILD_PARALLEL_LEVEL": "2"}
        result = self.verify(*args, manifest="more/m.json", env=env)
        self.assert_exit(result, 0, "building second, game\n")
        self.assertEqual(result.output.count("building"), 1)
        self.set_frames(CHANGED)
        self.write_lists(*commands, 'add_subdirectory("sub directory" moved)')
        result = self.verify(*args, manifest="more/m.json", env=env)
        self.assert_exit(result, 1, "2 FAIL")
        self.assertEqual(result.output.count("building"), 1)
