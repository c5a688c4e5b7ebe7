"""Finding the root, the demo, the build, the backend and the executable, and starting them."""

import json
import os
import shutil

from tests.harness.frames import CHANGED, FOUR, ONE, THREE, TWO
from tests.harness.programs import EXE
from tests.harness.project import (
    BACKEND,
    OS_NAME,
    SHOTS,
    UPDATE,
    Demo,
    ProjectTest,
    make_extra_run,
    make_save_action,
    number_frames,
)

MULTI_CONFIG = "CMAKE_GENERATOR:INTERNAL=Ninja Multi-Config\n"


class DemoSelectionTest(ProjectTest):
    def test_root_is_nearest_directory_with_demos(self):
        self.assert_passes(cwd=self.demo.references)
        (self.directory / "inner/creations/demos").mkdir(parents=True)
        self.assert_fails([], 2, "known targets: none", cwd=self.directory / "inner")
        self.assert_fails(["--all"], 2, "has a manifest", cwd=self.directory / "inner")

    def test_running_outside_project_is_error(self):
        shutil.rmtree(self.directory / "creations")
        for args in ((), ["--all"]):
            result = self.assert_fails(args, 2, os.path.join("creations", "demos"), "--manifest")
            self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1))

    def test_demo_is_selected_by_directory_or_declared_target(self):
        Demo(self, "lighting", "IRSdfBlocker")
        Demo(self, "sdf_blocker", "IRUnrelated").write_references(one=FOUR)
        self.assert_passes("--target", "IRSdfBlocker")
        self.assert_passes("--demo", "lighting")
        self.assert_passes("--demo", "creations/demos/lighting/")
        self.assertEqual([call["program"] for call in self.get_calls()], ["IRSdfBlocker"] * 3)

    def test_demo_is_selected_by_snake_case_of_target(self):
        Demo(self, "gpu_fog2_demo", "IRGPUFog2Demo").write_manifest(target=None)
        self.assert_passes("--target", "IRGPUFog2Demo")

    def test_unknown_name_error_lists_available_names(self):
        Demo(self, "lighting", "IRSdfBlocker")
        self.assert_fails(["--target", "IRNope"], 2, "known targets: IRSdfBlocker, IRShapeDebug")
        self.assert_fails(["--demo", "lightning"], 2, "did you mean 'lighting'?")

    def test_target_of_two_demos_is_ambiguous(self):
        Demo(self, "a", "IRShared"), Demo(self, "b", "IRShared")
        self.assert_fails(["--target", "IRShared"], 2, "a, b", "--demo")

    def test_invalid_arguments_are_usage_errors(self):
        for args in (
            ["--update"],
            ["--force"],
            ["--timeout", "nan"],
            ["--warmup", "-1"],
            ["--repeat", "0"],
            ["--all", "--accept"],
            ["--demo-arg"],
        ):
            result = self.assert_fails(args, 2, args[0])
            self.assertEqual(result.stderr.count("\n"), 2)


class BackendTest(ProjectTest):
    def test_backend_follows_cmake_cache_without_fallback_to_other_references(self):
        self.install("tools/cmake")
        self.demo.references.rename(self.demo.references.with_name("another"))
        darwin, graphics = "CMAKE_SYSTEM_NAME:STRING=Darwin\n", "IRREDEN_GRAPHICS_BACKEND:STRING="
        for cache, backend in {
            "CMAKE_BUILD_TYPE:STRING=\n": BACKEND,
            "//CMAKE_BUILD_TYPE=x\r\nCMAKE_BUILD_TYPE:STRING=Release\r\n": f"{OS_NAME}-release",
            f"{MULTI_CONFIG}CMAKE_BUILD_TYPE:STRING=Release\n": BACKEND,
            f"{darwin}{graphics}METAL\n": "macos-debug",
            f"{darwin}{graphics}OPENGL\n": "macos-debug-opengl",
            f"CMAKE_SYSTEM_NAME:STRING=Windows\n{graphics}OPENGL\n": "windows-debug",
            f"{graphics}VULKAN\n": f"{BACKEND}-vulkan",
        }.items():
            self.write("build/CMakeCache.txt", cache)
            self.assertEqual(
                self.assert_fails([], 2, build=True).stderr,
                f"[render-verify] no references found for backend '{backend}' at "
                f"{self.demo.manifest.parent / backend}. "
                "Run with --update-references to capture them.\n",
            )
        self.assertEqual(self.get_calls(), [])
        self.assert_passes("--backend", "another")


class BuildTest(ProjectTest):
    def setUp(self):
        super().setUp()
        self.build = str(self.directory / "build")
        self.install("tools/cmake")

    def get_configure_arguments(self):
        (self.directory / "build/CMakeCache.txt").unlink(missing_ok=True)
        self.assert_passes(build=True)
        return self.get_arguments("cmake")[-2]

    def test_configured_directory_is_built_without_configuring(self):
        self.assert_passes(build=True, env={"CMAKE_BUILD_PARALLEL_LEVEL": "1"})
        self.assertEqual(
            self.get_arguments("cmake"), [["--build", self.build, "--target", "IRShapeDebug"]]
        )

    def test_no_build_never_configures(self):
        (self.directory / "build/CMakeCache.txt").unlink()
        self.assert_passes()
        self.assertEqual(self.get_calls("cmake"), [])

    def test_configures_from_the_preset_else_the_root_else_creations(self):
        debug = ["-B", self.build, "-DCMAKE_BUILD_TYPE=Debug"]
        self.assertEqual(
            self.get_configure_arguments(), ["-S", str(self.directory / "creations"), *debug]
        )
        self.write("CMakeLists.txt", "")
        self.write("CMakePresets.json", "{}")
        self.assertEqual(self.get_configure_arguments(), ["-S", str(self.directory), *debug])
        self.install("tools/cmake", {"log": f'Available configure presets:\n\n  "{BACKEND}" - x\n'})
        self.get_configure_arguments()
        self.assertIn(["--preset", BACKEND, "-B", self.build], self.get_arguments("cmake"))

    def test_failed_build_shows_its_log_and_runs_no_stale_executable(self):
        self.install("tools/cmake", {"log": "main.cpp:1: error: oops\n", "exit": 1})
        for args in ((), UPDATE):
            self.assert_fails(args, 2, "build of IRShapeDebug failed", "error: oops", build=True)
        self.assertEqual(self.get_calls("IRShapeDebug"), [])

    def test_failed_configure_is_retried(self):
        cache = self.directory / "build/CMakeCache.txt"
        cache.unlink()
        self.install("tools/cmake", make_save_action(files={cache: b""}, exit=1))
        self.assert_fails([], 2, "configuring", build=True)
        self.assertFalse(cache.exists())

    def test_missing_cmake_is_error(self):
        (self.directory / f"tools/cmake{EXE}").unlink()
        self.assert_fails([], 2, "cannot run cmake", build=True)

    def test_build_dir_flag_overrides_variable_and_children_get_absolute_path(self):
        (self.directory / "build").rename(self.directory / "out")
        self.assert_passes("--build-dir", "out", build=True, env={"IRREDEN_BUILD_DIR": "wrong"})
        self.assert_passes(cwd=self.directory / "creations", env={"IRREDEN_BUILD_DIR": "../out"})
        self.assertEqual(
            {call["build_dir"] for call in self.get_calls()}, {str(self.directory / "out")}
        )

    def test_fleet_tools_build_and_run_from_the_root(self):
        self.install_fleet_tools(log="ir-run: RESULT=CLEAN exe=IRShapeDebug exit=0\n")
        (self.directory / "build/CMakeCache.txt").unlink()
        self.assert_passes("--demo-arg", "--fog", build=True, cwd=self.demo.references)
        run = ["--timeout", "60", "IRShapeDebug", "--auto-screenshot", "10", "--fog"]
        self.assertEqual(
            [
                (call["program"], call["arguments"], call["directory"])
                for call in self.get_calls()[:2]
            ],
            [
                ("fleet-build", ["--target", "IRShapeDebug"], str(self.directory)),
                ("fleet-run", run, str(self.directory)),
            ],
        )

    def test_runner_gets_integer_timeout_and_timeout_error_mentions_gpu_lock(self):
        for line in "RESULT=ALIVE-TIMEOUT exe=x", "IRShapeDebug ran for 3s without crashing":
            self.install_fleet_tools(log=f"ir-run: {line}\n")
            self.assert_fails(["--timeout", "20.5"], 1, "GPU lock")
        self.assertEqual(self.get_arguments("fleet-run")[0][:2], ["--timeout", "21"])
        self.install("tools/fleet-run", {"hang": True})
        self.assert_fails(["--timeout", "1"], 1, "timed out", "GPU lock")

    def test_runner_that_starts_another_executable_fails_the_run(self):
        def configure_runner_log(path):
            self.install_fleet_tools(
                log=f"ir-run: /bin/ir-acquire gpu -- {path} --auto-screenshot 10\n"
            )

        configure_runner_log(self.demo.executable)
        self.assert_passes()
        configure_runner_log(stale := self.write("build/old/deep/er/IRShapeDebug", ""))
        self.assert_fails([], 1, f"the runner started {stale}, not {self.demo.executable}")

    def test_runner_crash_fails_run_however_runner_was_started(self):
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        runner_action = {
            "start": str(self.demo.executable),
            "log": "ir-run: RESULT=CRASH exit=139\n",
        }
        self.install("tools/wrap", runner_action)
        self.demo.write_manifest(
            command=["wrap", "{executable}", "-", "-", "--auto-screenshot", "1"]
        )
        moved_references = self.demo.references.rename(self.demo.references.with_name(OS_NAME))
        for flags in [], ["--update-references", "--force"]:
            self.assert_fails(flags, 1, "the runner reported ir-run: RESULT=CRASH")
        self.assertNotEqual((moved_references / "two.png").read_bytes(), CHANGED)

    def test_target_is_built_before_its_command_wraps_it(self):
        self.install("tools/wrap", {"start": str(self.demo.executable)})
        self.demo.write_manifest(
            command=["wrap", "{executable}", "-", "-", "--auto-screenshot", "{warmup}"]
        )
        self.demo.references.rename(self.demo.references.with_name(OS_NAME))
        self.assert_passes(build=True)
        self.assertEqual(
            [c["program"] for c in self.get_calls()], ["cmake", "wrap", "IRShapeDebug"]
        )
        self.assertEqual(self.get_arguments("wrap")[0][0], str(self.demo.executable))
        self.install("tools/cmake", {"exit": 1})
        self.assert_fails([], 2, "build of IRShapeDebug failed", build=True)
        self.demo.write_manifest(target=None, command=["wrap", "{executable}"])
        self.assert_fails([], 2, "needs a 'target'")

    def test_failed_build_leaves_nothing_to_accept(self):
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assert_fails([], 1, build=True)
        self.install("tools/cmake", {"exit": 1})
        self.assert_fails([], 2, build=True)
        self.assert_fails(["--accept", "--force"], 2, "no finished run")

    def test_fleet_tools_need_presets(self):
        self.install_fleet_tools()
        (self.directory / "CMakePresets.json").unlink()
        self.assert_passes(build=True)
        self.assertEqual([call["program"] for call in self.get_calls()], ["cmake", "IRShapeDebug"])

    def test_backend_is_read_again_after_configuring(self):
        self.install_fleet_tools()
        release = {"build/CMakeCache.txt": b"CMAKE_BUILD_TYPE:STRING=Release\n"}
        self.install("tools/fleet-build", make_save_action(files=release))
        self.assert_fails([], 2, f"no references found for backend '{OS_NAME}-release'", build=True)


class ExecutableTest(ProjectTest):
    def test_shallowest_executable_in_demo_directory_is_preferred(self):
        for decoy in ("build/bin/x", "build/creations/demos/shape_debug/deeper"):
            self.install(f"{decoy}/IRShapeDebug.exe", {"exit": 1})
        self.assert_passes()
        self.assertEqual(self.get_calls()[0]["directory"], str(self.demo.executable_directory))
        self.demo.executable_directory.rename(self.directory / "build/tools")
        self.assert_passes()

    def test_multi_config_builds_and_runs_only_debug(self):
        self.install("tools/cmake")
        self.write("build/CMakeCache.txt", f"{MULTI_CONFIG}CMAKE_CONFIGURATION_TYPES=Debug;Fast\n")
        self.demo.executable.unlink()
        for other in ("Release", "Fast"):
            self.install(self.demo.executable_directory / other / "IRShapeDebug")
        self.assert_fails([], 2, "no executable IRShapeDebug")
        Demo(
            self,
            "shape_debug",
            "IRShapeDebug",
            executable_directory=self.demo.executable_directory / "Debug",
        )
        self.assert_passes(build=True)
        self.assertIn("--config Debug", " ".join(self.get_arguments("cmake")[0]))

    def test_equally_ranked_executables_are_ambiguous(self):
        for name in ("IRShapeDebug", "IRShapeDebug.exe"):
            self.write(self.demo.executable_directory / name, "")
        self.assert_fails([], 2, "more than one executable")

    def test_non_executable_file_is_error(self):
        self.write(self.demo.executable, "MZ, but no program")
        self.assert_fails([], 2, f"cannot run {self.demo.executable}")

    def test_each_pass_gets_warmup_and_its_arguments(self):
        runs = [make_extra_run("night", "four"), make_extra_run("fog", "five", warmup=0)]
        self.demo.write_manifest(warmup=20, extra_runs=runs)
        self.verify()
        self.verify("--warmup", "5", "--demo-arg", "--all", "--demo-arg=a b=c", "--demo-arg", "")
        self.assertEqual(
            [arguments[1:] for arguments in self.get_arguments()],
            [
                *(["20"], ["20", "--night"], ["0", "--fog"]),
                *(["5", "--all", "a b=c", ""], ["5", "--night"], ["0", "--fog"]),
            ],
        )

    def test_clears_captures_and_diffs_and_nothing_else(self):
        self.demo.write_manifest(screenshot_subdir="out/shots")
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, directory="out/shots"))
        stale = ["screenshot_9.png", "screenshot_1_a__crop_b.png", "diffs/old.diff.png"]
        stale += ["../render_verify_diffs/old.diff.png"]
        preserved_files = [
            "holiday.png",
            "screenshot_notes.txt",
            "sub/screenshot_1.png",
            "diffs/notes.txt",
        ]
        preserved_files += [
            "../world.sav",
            "../screenshot_1.png",
            "../render_verify_diffs/b/a.diff.png",
        ]
        paths = {
            name: self.write(self.demo.executable_directory / "out/shots" / name, "")
            for name in stale + preserved_files
        }
        self.assert_passes()
        self.assertEqual([name for name, path in paths.items() if path.exists()], preserved_files)


class OtherProjectTest(ProjectTest):
    """A manifest with a command, in a project that has no `creations/demos`."""

    def setUp(self):
        super().setUp()
        shutil.rmtree(self.directory / "creations")
        self.game = self.directory / "my game"
        command = ["bin/game", "--out={screenshot_dir}", "{warmup}", "{other} $HOME; *"]
        content = json.dumps({"command": command, "shots": list(SHOTS), "warmup": 4})
        self.manifest = self.write(self.game / "tests/looks.json", content)
        for label, frame in SHOTS.items():
            self.write(self.game / f"tests/{OS_NAME}/{label}.png", frame)
        self.install(self.game / "bin/game", make_save_action(ONE, TWO, THREE))

    def test_command_runs_in_the_git_root_with_no_shell_and_no_build(self):
        self.write(self.game / ".git", "gitdir: elsewhere")
        self.assert_passes("--manifest", self.manifest, "--demo-arg=--fog", build=True)
        (call,) = self.get_calls()
        self.assertEqual(call["directory"], str(self.game))
        self.assertEqual(call["arguments"][1:], ["4", "{other} $HOME; *", "--fog"])

    def test_working_directory_is_the_root_without_git(self):
        self.assert_fails(["--manifest", self.manifest], 2, "cannot run", "bin/game")
        self.assert_passes("--manifest", "tests/looks.json", cwd=self.game)

    def test_screenshot_directory_starts_empty_and_numbers_may_start_at_zero(self):
        frames = {**number_frames(ONE, CHANGED, THREE, first=0), "litter/x": b""}
        self.install(self.game / "bin/game", make_save_action(files=frames), make_save_action())
        manifest_arguments = ("--manifest", self.manifest)
        self.assert_fails(manifest_arguments, 1, "two: max_delta", cwd=self.game)
        self.assert_exit(self.verify(*manifest_arguments, "--accept", "--force", cwd=self.game), 0)
        self.assertEqual((self.game / f"tests/{OS_NAME}/two.png").read_bytes(), CHANGED)
        self.assert_fails(manifest_arguments, 1, "0 saved", cwd=self.game)
        self.assertEqual(list(self.game.rglob("litter")), [])

    def test_missing_manifest_or_manifest_without_program_is_error(self):
        self.assert_fails(["--manifest", "nope.json"], 2, "nope.json", "--manifest")
        self.write(self.manifest, '{"shots": ["one"]}')
        self.assert_fails(["--manifest", self.manifest], 2, "nothing to run")
