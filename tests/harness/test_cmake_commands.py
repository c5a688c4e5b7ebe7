"""Test that a CMake artifact in a manifest's `command` is built, or else refused."""

import shutil

from tests.harness.frames import CHANGED
from tests.harness.project import UPDATE
from tests.harness.test_cmake import OUTPUT_TO_BIN, CMakeProjectTest


class CommandArtifactTest(CMakeProjectTest):
    def test_program_is_configured_and_built_without_target(self):
        self.write_manifest(target=None, command=["build/game"])
        self.assert_exit(self.verify(), 0, "building game")
        self.write(self.root / "main.c", "#error broken\n")
        self.assert_exit(self.verify(), 2, "#error broken")
        self.assert_exit(self.verify("--no-build"), 0)

    def test_wrapped_program_is_built_in_its_build_directory(self):
        self.build_manually(directory="out/debug")
        self.write_manifest(target=None, command=["env", "out/debug/game"])
        self.set_frames(CHANGED)
        self.assert_frame_changed(self.verify())

    def test_program_in_shell_command_line_is_built(self):
        self.build_manually()
        self.write_manifest(target=None, command=["sh", "-c", "cd . && 'build/game' --fast"])
        self.set_frames(CHANGED)
        self.assert_frame_changed(self.verify())

    def test_program_and_library_are_built_besides_target(self):
        self.write(self.root / "plugin.c", "int value;\n")
        self.write_lists("add_executable(other main.c)", "add_library(plugin MODULE plugin.c)")
        self.build_manually()
        self.write_manifest(target="other", command=["build/game", "build/libplugin.so"])
        self.set_frames(CHANGED)
        self.assert_frame_changed(self.verify(), "building other, game, plugin")

    def test_artifact_outside_build_directory_is_built(self):
        self.write_lists(OUTPUT_TO_BIN)
        self.build_manually()
        self.write_manifest(target=None, command=["bin/game"])
        self.set_frames(CHANGED)
        self.assert_frame_changed(self.verify())

    def test_former_artifact_is_refused_unless_custom_target_builds_it(self):
        self.write_manifest(target=None, command=["build/game"])
        self.assert_exit(self.verify(), 0)
        self.write_lists(
            "set_target_properties(game PROPERTIES OUTPUT_NAME renamed)", "add_custom_target(tools)"
        )
        for target, exit_code in (None, 2), ("game", 2), ("tools", 0):
            self.write_manifest(target=target, command=["build/game"])
            self.assert_exit(self.verify(), exit_code, "not the artifact" if exit_code else "PASS")

    def test_older_copy_is_refused_unless_identical(self):
        for command in ["build/game"], ["env", "./build/game"]:
            self.write_manifest(command=command)
            self.assert_exit(self.verify(), 0)
        artifact = self.root / "build/game"
        shutil.copy(artifact, self.root / "game")
        while artifact.stat().st_mtime_ns <= (self.root / "game").stat().st_ctime_ns:
            artifact.touch()  # as after a link that changed nothing
        self.write_manifest(command=["./game"])
        self.assert_exit(self.verify(), 0)
        self.write_manifest(command=command)
        self.set_frames(CHANGED)
        for args in (), UPDATE:
            result = self.verify("--build-dir", "other", *args)
            self.assert_exit(result, 2, "is older than", "{executable}")
        self.write_manifest(target=None, command=["./game"])
        self.assert_exit(self.verify(), 2, "is older than")

    def test_artifact_of_copied_checkout_is_refused(self):
        self.write_manifest(target=None, command=["build/game"])
        self.assert_exit(self.verify(), 0)
        copy = shutil.copytree(self.root, self.directory / "copy")
        self.assert_exit(self.verify(cwd=copy), 2, "another tree would be checked")

    def test_script_needs_no_cmake(self):
        self.build_manually()
        self.write(self.root / "run.sh", "#!/bin/sh\nexec build/game\n").chmod(0o755)
        self.write_manifest(target=None, command=["./run.sh"])
        self.assert_exit(self.verify(env={"PATH": ""}), 0)
