"""Test that a cross-compiled executable runs in its emulator."""

import json
import platform

from tests.harness.programs import write_program
from tests.harness.project import BACKEND
from tests.harness.test_cmake import CMakeProjectTest


class CrossCompilingTest(CMakeProjectTest):
    def setUp(self):
        super().setUp()
        self.calls = self.directory / "calls"
        source = (
            "import subprocess, sys\n"
            f"print(*sys.argv[1:3], sep='|', file=open({str(self.calls)!r}, 'a'), flush=True)\n"
            "sys.exit(subprocess.call(sys.argv[2:]))\n"
        )
        self.emulator = write_program(self.root / "tools/emulator", source)
        self.expected_call = f"a b|{self.root / 'build/game'}"

    def test_emulator_in_cache_runs_executable_only_when_cross_compiling(self):
        option = f"-DCMAKE_CROSSCOMPILING_EMULATOR={self.emulator};a b"
        self.run_cmake("-S", ".", "-B", "native", option)
        self.assert_exit(self.verify("--build-dir", "native"), 0)
        self.assertFalse(self.calls.exists())
        self.run_cmake("-S", ".", "-B", "build", option, f"-DCMAKE_SYSTEM_NAME={platform.system()}")
        self.assert_exit(self.verify(), 0)
        self.write_manifest(command=["env", "{executable}"])
        self.assert_exit(self.verify("--no-build"), 0)
        self.assertEqual(self.calls.read_text().splitlines(), [self.expected_call] * 2)
        self.emulator.unlink()  # as on the target system
        self.assert_exit(self.verify("--no-build"), 0)

    def test_toolchain_file_gives_emulator_and_backend(self):
        toolchain = self.write(
            self.root / "tools/toolchain.cmake",
            "set(CMAKE_SYSTEM_NAME Generic)\nadd_compile_options(-O0)\n"
            'set(CMAKE_CROSSCOMPILING_EMULATOR ${CMAKE_CURRENT_LIST_DIR}/emulator "a b")\n',
        )
        self.run_cmake("-S", ".", "-B", "build", f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")
        self.assert_exit(self.verify(), 2, "no references found for backend 'generic-debug'")
        self.assert_exit(self.verify("--backend", BACKEND), 0)
        self.assertEqual(self.calls.read_text().splitlines(), [self.expected_call])

    def test_emulator_in_file_api_reply_is_used(self):
        """Edit the reply so that it has a target's emulator, as from CMake 3.29."""
        self.assert_exit(self.verify(), 0)
        (reply,) = self.root.glob("build/.cmake/api/v1/reply/target-game-*.json")
        launcher = {"type": "emulator", "command": "tools/emulator", "arguments": ["a b"]}
        reply.write_text(json.dumps({**json.loads(reply.read_text()), "launchers": [launcher]}))
        self.assert_exit(self.verify("--no-build"), 0)
        self.assertEqual(self.calls.read_text().splitlines(), [self.expected_call])
