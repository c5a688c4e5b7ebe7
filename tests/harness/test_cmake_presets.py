"""Test configure presets with real CMake."""

import json
import platform
import shutil

from tests.harness.project import BACKEND, OS_NAME, UPDATE
from tests.harness.test_cmake import MANIFEST, CMakeProjectTest

RELEASE = f"{OS_NAME}-release"
PER_PRESET_DIRECTORY = "${sourceDir}/build/${presetName}"
CHANGED_FLAGS = {"CMAKE_C_FLAGS": "-DCHANGED"}


class PresetTest(CMakeProjectTest):
    def setUp(self):
        super().setUp()
        self.write_switchable_program()

    def write_presets(self, variables=None, **fields):
        """Write a debug and a release preset, which inherit `variables` and `fields`."""
        base = {"name": "base", "hidden": True, "cacheVariables": variables or {}, **fields}
        presets = [
            {"name": name, "inherits": "base", "cacheVariables": {"CMAKE_BUILD_TYPE": build_type}}
            for name, build_type in ((BACKEND, "Debug"), (RELEASE, "Release"))
        ]
        content = {"version": 3, "configurePresets": [base, *presets]}
        self.write(self.root / "CMakePresets.json", json.dumps(content))

    def test_added_invalid_and_removed_variables_are_applied(self):
        self.write_presets()
        self.assert_exit(self.verify(), 0)
        self.write_presets(CHANGED_FLAGS)
        self.assert_frame_changed(self.verify(), f"the preset {BACKEND} has changed")
        self.assertNotIn("configuring", self.verify().output)
        self.write_lists("if(INVALID)\nmessage(FATAL_ERROR invalid)\nendif()")
        self.write_presets({**CHANGED_FLAGS, "INVALID": True})
        self.assert_exit(self.verify(), 2, "configuring", "invalid")
        self.write_presets(CHANGED_FLAGS)
        self.assert_frame_changed(self.verify())
        self.write_presets()
        self.assert_exit(self.verify(), 0)
        self.write(self.root / "CMakePresets.json", "{")
        self.assert_exit(self.verify(), 2, "reading the presets")

    def test_binary_directory_is_shared_with_manual_builds(self):
        self.write_presets(binaryDir=PER_PRESET_DIRECTORY)
        self.run_cmake("--preset", BACKEND)
        self.run_cmake("--build", f"build/{BACKEND}")
        link_time = (self.root / "build" / BACKEND / "game").stat().st_mtime_ns
        self.assert_exit(self.verify(), 0)
        self.assertEqual([p.stat().st_mtime_ns for p in self.root.rglob("game")], [link_time])
        self.assertEqual([path.name for path in (self.root / "build").iterdir()], [BACKEND])

    def test_edit_before_first_run_is_applied(self):
        self.write_presets(binaryDir=PER_PRESET_DIRECTORY)
        self.run_cmake("--preset", BACKEND)
        self.write_presets(CHANGED_FLAGS, binaryDir=PER_PRESET_DIRECTORY)
        self.assert_frame_changed(self.verify())
        self.assert_exit(self.verify("--accept", "--force", env={"PATH": ""}), 0, "updated 1 ref")

    def test_edit_that_was_applied_manually_and_then_reverted_is_undone(self):
        self.write_presets({"CMAKE_C_FLAGS": "-O0"}, binaryDir="build")
        self.assert_exit(self.verify(), 0)
        self.write_presets(CHANGED_FLAGS, binaryDir="build")
        self.run_cmake("--preset", BACKEND)
        self.write_presets({"CMAKE_C_FLAGS": "-O0"}, binaryDir="build")
        self.assert_exit(self.verify(), 0, "has changed")

    def test_invalid_manifest_discards_last_run_in_binary_directory(self):
        self.write_presets(CHANGED_FLAGS, binaryDir="out")
        self.assert_frame_changed(self.verify())
        self.write(self.root / MANIFEST, "{")
        self.assert_exit(self.verify(), 2)
        self.write_manifest()
        self.assert_exit(self.verify("--accept", "--force"), 2)

    def test_preset_without_binary_directory_keeps_default_directory(self):
        self.write_presets()
        (self.root / "creations").mkdir()
        for name in "CMakeLists.txt", "CMakePresets.json":
            (self.root / name).rename(self.root / "creations" / name)
        result = self.verify("--no-build")
        self.assert_exit(result, 2, f"no executable game in {self.root / 'build'};")

    def test_manual_override_is_kept_while_preset_is_unchanged(self):
        self.write_presets(CHANGED_FLAGS, binaryDir="build")
        self.run_cmake("--preset", BACKEND, "-DCMAKE_C_FLAGS=")
        for _ in range(2):
            self.assert_exit(self.verify(), 0)

    def test_directory_that_was_configured_without_preset_is_kept(self):
        self.build_manually()
        self.write_presets(CHANGED_FLAGS, binaryDir=PER_PRESET_DIRECTORY)
        self.assert_exit(self.verify(), 0, f"was not configured from the preset {BACKEND}")
        (self.root / "build/CMakeCache.txt").unlink()
        self.assert_frame_changed(self.verify())

    def test_setting_that_needs_new_cache_is_refused(self):
        self.write_presets()
        self.assert_exit(self.verify(), 0)
        self.write_presets(environment={"CFLAGS": "-DCHANGED"})
        self.assert_exit(self.verify(), 2, "environment.CFLAGS", "remove", "CMakeCache.txt")
        (self.root / "build/CMakeCache.txt").unlink()
        self.assert_frame_changed(self.verify())

    def test_flags_variable_that_was_edited_before_first_run_is_refused(self):
        self.write_presets(environment={"CFLAGS": "-O0"}, binaryDir="build")
        self.run_cmake("--preset", BACKEND)
        self.write_presets(environment={"CFLAGS": "-DCHANGED"}, binaryDir="build")
        for _ in range(2):
            self.assert_exit(self.verify(), 2, "environment.CFLAGS", "CMakeCache.txt")

    def test_edited_toolchain_file_needs_new_cache(self):
        self.write(self.root / "tools.cmake", "set(CMAKE_C_FLAGS_INIT -O0)")
        self.write_presets(toolchainFile="${sourceDir}/tools.cmake")
        self.assert_exit(self.verify(), 0)
        self.write(self.root / "tools.cmake", "set(CMAKE_C_FLAGS_INIT -DCHANGED)")
        self.assert_exit(self.verify(), 2, "tools.cmake has changed", "CMakeCache.txt")
        (self.root / "build/CMakeCache.txt").unlink()
        self.assert_frame_changed(self.verify())

    def test_release_frames_are_never_saved_as_debug(self):
        self.write_presets(CHANGED_FLAGS, binaryDir=PER_PRESET_DIRECTORY)
        self.assert_exit(self.verify("--build-dir", f"build/{RELEASE}", *UPDATE), 0)
        self.assertTrue((self.root / "refs" / RELEASE / "one.png").exists())
        for args in (), ("--build-dir", "build"):
            self.assert_exit(self.verify("--no-build", *args, *UPDATE), 2, "no executable game")

    def test_includes_inheritance_and_macros_agree_with_cmake(self):
        directory = "${sourceParentDir}/${sourceDirName}-${hostSystemName}/$env{A}$penv{B}${dollar}"
        parents = [
            {"name": "first", "hidden": True, "environment": {"A": "$env{B}-"}},
            {"name": "second", "binaryDir": directory, "environment": {"A": "no", "B": "inner"}},
        ]
        preset = {"name": BACKEND, "inherits": ["first", "second"]}
        for name, content in {
            "cmake/parents.json": {"configurePresets": parents},
            "CMakePresets.json": {"include": ["cmake/parents.json"]},
            "CMakeUserPresets.json": {"configurePresets": [preset]},
        }.items():
            self.write(self.root / name, json.dumps({"version": 4, **content}))
        self.run_cmake("--preset", BACKEND)
        self.verify("--no-build", env={"B": ""})
        (cache,) = self.directory.rglob("CMakeCache.txt")
        self.assertEqual(cache.parent, self.directory / f"game-{platform.system()}/inner-$")
        self.assertEqual(
            list(self.directory.rglob("render_verify")), [cache.parent / "render_verify"]
        )

    def test_environment_of_enabled_preset_reaches_build(self):
        check = 'if(NOT "$ENV{SDK}" MATCHES "game/sdk$")\nmessage(FATAL_ERROR no-sdk)\nendif()\n'
        self.write(self.root / "check.cmake", check)
        command = "COMMAND ${CMAKE_COMMAND} -P ${CMAKE_SOURCE_DIR}/check.cmake"
        self.write_lists(f"add_custom_target(sdk {command})", "add_dependencies(game sdk)")
        for condition, code in (False, 2), (True, 0):
            shutil.rmtree(self.root / "build", ignore_errors=True)
            self.write_presets(environment={"SDK": "${sourceDir}/sdk"}, condition=condition)
            self.assert_exit(self.verify(), code, "no-sdk" if code else "PASS")
        self.assert_exit(self.verify(), 0)
