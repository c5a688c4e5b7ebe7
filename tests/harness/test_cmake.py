"""Test with real CMake that the program which runs is the one that was just built."""

import json
import shutil
import subprocess

from tests.commands import CommandTest, build_environment, needs_cmake, run_tool
from tests.harness.frames import CHANGED, ONE
from tests.harness.project import BACKEND, OS_NAME

# Saves the frame that was compiled into it.
PROGRAM = """#include <stdio.h>
int main(void) {
    static const unsigned char frame[] = {%s};
    FILE *file = fopen("save_files/screenshots/one.png", "wb");
    return !file || fwrite(frame, sizeof frame, 1, file) != 1 || fclose(file);
}
"""
LISTS = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(game main.c)\n"
OUTPUT_TO_BIN = "set_property(TARGET game PROPERTY RUNTIME_OUTPUT_DIRECTORY ../bin)"
MANIFEST = "refs/manifest.json"


def format_bytes(data):
    return ",".join(map(str, data))


@needs_cmake
class CMakeProjectTest(CommandTest):
    """A project at `root`, whose target `game` passes."""

    generator = "Unix Makefiles"

    def setUp(self):
        super().setUp()
        self.root = self.directory / "game"
        self.write_lists()
        self.set_frames(ONE)
        self.write_manifest()
        for backend in BACKEND, OS_NAME:
            self.write(self.root / "refs" / backend / "one.png", ONE)

    def write_lists(self, *commands, name="CMakeLists.txt"):
        skip_compiler_test = "set(CMAKE_C_COMPILER_FORCED TRUE)"  # most of a configure's time
        lists = LISTS.replace("project", f"{skip_compiler_test}\nproject")
        return self.write(self.root / name, lists + "\n".join([*commands, ""]))

    def write_manifest(self, name=MANIFEST, **keys):
        """Write a manifest. A key whose value is None is omitted."""
        if "command" in keys:
            keys.setdefault("screenshot_subdir", "save_files/screenshots")
        keys = {"target": "game", "shots": ["one"], **keys}
        self.write(self.root / name, json.dumps({k: v for k, v in keys.items() if v is not None}))

    def set_frames(self, frame, root=None):
        self.write((root or self.root) / "main.c", PROGRAM % format_bytes(frame))

    def write_switchable_program(self):
        """Write a program that fails if the macro CHANGED is defined, as by `frame.h`."""
        frames = f"\n#ifdef CHANGED\n{format_bytes(CHANGED)}\n#else\n{format_bytes(ONE)}\n#endif\n"
        self.write(self.root / "include/frame.h", "")
        self.write(self.root / "main.c", '#include "include/frame.h"\n' + PROGRAM % frames)

    def verify(self, *args, cwd=None, env=None, manifest=MANIFEST):
        env = {"CMAKE_GENERATOR": self.generator, **(env or {})}
        return run_tool(
            "render-verify", "--manifest", manifest, *args, cwd=cwd or self.root, env=env
        )

    def run_cmake(self, *args, check=True):
        environment = build_environment({"CMAKE_GENERATOR": self.generator})
        return subprocess.run(
            ["cmake", *args], cwd=self.root, env=environment, capture_output=True, check=check
        )

    def build_manually(self, *options, directory="build"):
        self.run_cmake("-S", ".", "-B", directory, *options)
        self.run_cmake("--build", directory)

    def assert_frame_changed(self, result, *phrases):
        self.assert_exit(result, 1, "1 of 1 shots FAIL", *phrases)


class CMakeTest(CMakeProjectTest):
    def test_artifact_is_found_after_its_path_changes(self):
        self.run_cmake("-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
        self.assert_exit(self.verify(), 0)
        self.set_frames(CHANGED)
        for setting in (
            "RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin",
            "OUTPUT_NAME other",
            "DEBUG_POSTFIX _d",
        ):
            self.write_lists(f"set_target_properties(game PROPERTIES {setting})")
            for args in (), ["--no-build"]:
                self.assert_exit(self.verify(*args), 1, "1 of 1 shots FAIL")

    def test_build_directory_of_another_tree_is_refused(self):
        self.assert_exit(self.verify(), 0)
        copy = shutil.copytree(self.root, self.directory / "copy")
        self.set_frames(CHANGED, copy)
        for args in (), ["--no-build"], ["--build-dir", self.root / "build"]:
            self.assert_exit(self.verify(*args, cwd=copy), 2, "another tree would be checked")
        shutil.copytree(self.root / "build", self.root / "second")
        self.assert_exit(self.verify("--build-dir", "second"), 2, "another tree")
        shutil.rmtree(self.root)  # as where one CI job builds, and another runs
        self.assert_exit(self.verify("--no-build", cwd=copy), 0)
        self.assert_exit(self.verify(cwd=copy), 2, "another tree")

    def test_old_executable_is_refused_after_target_type_changes(self):
        self.assert_exit(self.verify(), 0)
        self.set_frames(CHANGED)
        for targets, phrase in (
            ("add_executable(real main.c)\nadd_custom_target(game DEPENDS real)", "is older than"),
            ("add_library(game SHARED main.c)", "is a library"),
        ):
            self.write(
                self.root / "CMakeLists.txt", LISTS.replace("add_executable(game main.c)", targets)
            )
            self.assert_exit(self.verify(), 2, phrase)

    def test_two_projects_cannot_share_build_directory(self):
        shutil.copytree(self.root, self.directory / "copy")
        both = "--manifest", f"game/{MANIFEST}", "--manifest", f"copy/{MANIFEST}"
        self.assert_exit(
            run_tool("render-verify", *both, "--build-dir", "b", cwd=self.directory),
            2,
            "another tree",
        )

    def test_references_may_be_separate_repository(self):
        self.write(self.root / "refs/.git", "")
        self.run_cmake("-S", ".", "-B", "build")
        self.assert_exit(self.verify("--build-dir", "build"), 0)

    def test_subproject_has_separate_build_directory(self):
        self.write(".git/placeholder", "")
        self.assert_exit(self.verify(), 0)
        self.assertTrue((self.root / "build/CMakeCache.txt").exists())

    def test_cache_of_failed_configure_is_configured_again(self):
        self.write_lists("message(FATAL_ERROR oops)")
        self.assertNotEqual(self.run_cmake("-S", ".", "-B", "build", check=False).returncode, 0)
        self.assert_exit(self.verify(), 2, "configuring", "oops")
        self.write_lists()
        self.assert_exit(self.verify(), 0)

    def test_multi_config_directory_without_debug_is_refused(self):
        cache = "CMAKE_GENERATOR:INTERNAL=Xcode\nCMAKE_CONFIGURATION_TYPES:STRING=Release\n"
        self.write(self.root / "build/CMakeCache.txt", cache)
        self.assert_exit(self.verify(), 2, "add Debug to CMAKE_CONFIGURATION_TYPES")

    def test_executable_is_found_in_app_bundle(self):
        """Edit the reply so that it describes an app bundle, as on macOS."""
        self.assert_exit(self.verify(), 0)
        inner = "game.app/Contents/MacOS/game"
        (reply,) = self.root.glob("build/.cmake/api/v1/reply/target-game-*.json")
        target_reply = json.loads(reply.read_text())
        built = self.root / "build" / target_reply["artifacts"][0]["path"]
        reply.write_text(json.dumps({**target_reply, "artifacts": [{"path": inner}]}))
        self.assert_exit(self.verify("--no-build"), 2, "no executable game at")
        (self.root / "build" / inner).parent.mkdir(parents=True)
        shutil.copy(built, self.root / "build" / inner)
        self.assert_exit(self.verify("--no-build"), 0)

    def test_init_supports_program_that_saves_beside_its_executable(self):
        shutil.rmtree(self.root / "refs")
        for frame, code, args in (
            (ONE, 0, ["--init", "--target", "game", "--force"]),
            (ONE, 0, []),
            (CHANGED, 1, []),
        ):
            source = PROGRAM.replace("save_files/screenshots/", "") % format_bytes(frame)
            self.write(self.root / "main.c", source)
            self.assert_exit(self.verify(*args), code)

    def test_each_build_has_private_pdb_server_endpoint(self):
        self.write(
            self.root / "save.cmake", 'file(APPEND endpoints "$ENV{_MSPDBSRV_ENDPOINT_}\\n")'
        )
        self.write_lists(
            "add_custom_target(save ${CMAKE_COMMAND} -P ${CMAKE_SOURCE_DIR}/save.cmake)",
            "add_dependencies(game save)",
        )
        for _ in range(2):
            self.assert_exit(self.verify(env={"_MSPDBSRV_ENDPOINT_": "shared"}), 0)
        endpoints = (self.root / "build/endpoints").read_text().split()
        self.assertEqual(len(set(endpoints) - {"shared"}), 2)

    def test_artifact_that_another_build_directory_overwrote_is_linked_again(self):
        self.write_switchable_program()
        self.write_lists(OUTPUT_TO_BIN)
        self.assert_exit(self.verify(), 0)
        self.build_manually("-DCMAKE_C_FLAGS=-DCHANGED", directory="other")
        self.assert_frame_changed(self.verify("--no-build"))
        self.assert_exit(self.verify(), 0)
        link_time = (self.root / "bin/game").stat().st_mtime_ns
        self.assert_exit(self.verify(), 0)
        self.assertEqual((self.root / "bin/game").stat().st_mtime_ns, link_time)
