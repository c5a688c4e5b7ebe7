"""Test that a source which changed without a later mtime is still rebuilt."""

import os
import shutil
import unittest

from tests.commands import needs_cmake, needs_links
from tests.harness.frames import CHANGED, ONE
from tests.harness.project import BACKEND
from tests.harness.test_cmake import PROGRAM, CMakeProjectTest, format_bytes

STALE_MESSAGE = "changed without a later mtime"
OLD_TIMES = (1_000_000_000, 1_000_000_000)
DEFINE_CHANGED = "#define CHANGED\n"


class StaleSourceTest(CMakeProjectTest):
    def setUp(self):
        super().setUp()
        self.write_switchable_program()
        self.header = self.root / "include/frame.h"

    def write_with_old_mtime(self, path, content):
        os.utime(self.write(path, content), OLD_TIMES)

    def assert_nothing_is_rebuilt(self, exit_code):
        link_time = (self.root / "build/game").stat().st_mtime_ns
        result = self.verify()
        self.assert_exit(result, exit_code)
        self.assertNotIn(STALE_MESSAGE, result.output)
        self.assertEqual((self.root / "build/game").stat().st_mtime_ns, link_time)


class MakeTest(StaleSourceTest):
    """The tests that run under each generator."""

    def test_replaced_source_header_and_lists_file_are_touched_and_named(self):
        older = self.write(self.root / "older.c", PROGRAM % format_bytes(CHANGED))
        lists = self.write_lists("add_compile_definitions(CHANGED)", name="unpacked.txt")
        self.assert_exit(self.verify(), 0)
        main = (self.root / "main.c").rename(self.root / "newer.c")
        older.rename(self.root / "main.c")
        self.assert_frame_changed(self.verify(), STALE_MESSAGE, "main.c")
        main.replace(self.root / "main.c")
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.header, DEFINE_CHANGED)
        self.assert_frame_changed(self.verify(), f"include/frame.h {STALE_MESSAGE}; touched")
        self.write_with_old_mtime(self.header, "")
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.root / "CMakeLists.txt", lists.read_bytes())
        self.assert_frame_changed(self.verify(), f"CMakeLists.txt {STALE_MESSAGE}")
        self.assert_nothing_is_rebuilt(1)

    def test_cache_that_is_restored_after_checkout_is_rebuilt(self):
        self.assert_exit(self.verify(), 0)
        cache = (self.root / "build").rename(self.directory / "cache")
        self.write(self.header, DEFINE_CHANGED)
        shutil.copytree(cache, self.root / "build")
        paths = sorted((self.root / "build").rglob("*"), key=lambda path: path.stat().st_mtime_ns)
        for path in paths:
            path.touch()  # as by an archiver that does not keep mtimes
        self.assert_frame_changed(self.verify(), STALE_MESSAGE)

    def test_source_that_cannot_be_touched_causes_one_clean_rebuild(self):
        lists = self.write_lists("add_compile_definitions(CHANGED)", name="unpacked.txt")
        hook = "import os\ndef refuse(*_): raise PermissionError(1, 'no')\nos.utime = refuse\n"
        env = {"PYTHONPATH": str(self.write("hooks/sitecustomize.py", hook).parent)}
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.header, DEFINE_CHANGED)
        self.assert_frame_changed(self.verify(env=env), "include/frame.h", "rebuilding cleanly")
        self.assert_nothing_is_rebuilt(1)
        self.write(self.header, "")
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.root / "CMakeLists.txt", lists.read_bytes())
        self.assert_frame_changed(self.verify(env=env), "CMakeLists.txt", "rebuilding cleanly")


@needs_cmake
@unittest.skipUnless(shutil.which("ninja"), "needs Ninja")
class NinjaTest(MakeTest):
    generator = "Ninja"


class RecordTest(StaleSourceTest):
    def test_manual_builds_are_not_repeated(self):
        self.write_with_old_mtime(self.header, "")  # as unpacked before the first build
        self.build_manually()
        self.assert_nothing_is_rebuilt(0)
        self.write(self.header, DEFINE_CHANGED)
        self.run_cmake("--build", "build")
        self.assert_nothing_is_rebuilt(1)
        self.assert_exit(self.verify("--accept", "--force"), 0)
        self.assert_nothing_is_rebuilt(0)

    def test_change_after_manual_build_is_found_with_and_without_record(self):
        for content, exit_code in (DEFINE_CHANGED, 1), ("", 0):
            replacement = self.write("replacement.h", content)
            self.write(self.header, "" if content else DEFINE_CHANGED)
            self.build_manually()
            replacement.replace(self.header)
            self.assert_exit(self.verify(), exit_code, f"include/frame.h {STALE_MESSAGE}")

    def test_restored_cache_without_record_is_rebuilt(self):
        self.build_manually()
        cache = (self.root / "build").rename(self.directory / "cache")
        self.write(self.header, DEFINE_CHANGED)
        for path in sorted(cache.rglob("*"), key=lambda path: path.stat().st_mtime_ns):
            path.touch()  # as if another CI job had built after this one's checkout
        marker = cache / "CMakeFiles/cmake.check_cache"
        self.wait_until(lambda: self.write("now", "").stat().st_mtime > marker.stat().st_mtime)
        shutil.copytree(cache, self.root / "build")
        self.assert_frame_changed(self.verify(), STALE_MESSAGE)

    def test_corrupt_record_counts_every_source_as_changed(self):
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.header, DEFINE_CHANGED)
        self.write(self.root / "build/render_verify/sources.json", "[")
        self.assert_frame_changed(self.verify(), STALE_MESSAGE)

    def test_renamed_directory_is_found_without_record(self):
        replacement = self.write(self.root / "other/frame.h", DEFINE_CHANGED).parent
        self.build_manually()
        shutil.rmtree(self.root / "include")
        replacement.rename(self.root / "include")
        self.assert_frame_changed(self.verify(), f"include/frame.h {STALE_MESSAGE}")

    @needs_links
    def test_retargeted_directory_link_causes_clean_rebuild(self):
        self.write(self.root / "second/frame.h", DEFINE_CHANGED)
        (self.root / "include").rename(self.root / "first")
        for target, exit_code in ("first", 0), ("second", 1):
            (self.root / "include").unlink(missing_ok=True)
            (self.root / "include").symlink_to(target)
            self.assert_exit(self.verify(), exit_code)

    def test_shared_header_is_rebuilt_for_other_target_and_after_failed_build(self):
        self.write_lists("add_executable(second main.c)", "add_executable(broken broken.c)")
        self.write(self.root / "broken.c", "#error broken\n")
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.header, DEFINE_CHANGED)
        self.assert_exit(self.verify("--target", "broken"), 2, STALE_MESSAGE, "#error broken")
        for target in "second", "game":
            self.assert_frame_changed(self.verify("--target", target))

    def test_header_in_repository_but_outside_project_is_scanned(self):
        self.write(".git/placeholder", "")
        self.write(self.header, '#include "../../shared.h"\n')
        shared = self.write("shared.h", "")
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(shared, DEFINE_CHANGED)
        self.assert_frame_changed(self.verify(), f"shared.h {STALE_MESSAGE}")

    def test_generated_source_is_not_touched(self):
        template = self.write(self.root / "frame.in", "")
        self.header.unlink()
        self.write_lists(
            f"add_custom_command(OUTPUT {self.header} DEPENDS {template} "
            f"COMMAND ${{CMAKE_COMMAND}} -E copy {template} {self.header})",
            f"add_custom_target(generate DEPENDS {self.header})",
            "add_dependencies(game generate)",
        )
        self.assert_exit(self.verify(), 0)
        self.write(template, DEFINE_CHANGED)
        os.utime(self.header, OLD_TIMES)
        self.assert_frame_changed(self.verify())

    def test_other_build_directories_and_virtualenvs_are_not_touched(self):
        self.assert_exit(self.verify(), 0)
        names = "other/CMakeCache.txt", "venv/pyvenv.cfg", "node_modules/index.js"
        for name in names:
            self.write_with_old_mtime(self.root / name, "")
        self.assert_nothing_is_rebuilt(0)
        self.assertEqual({(self.root / name).stat().st_mtime for name in names}, {OLD_TIMES[0]})

    def test_touched_reference_is_still_compared(self):
        self.assert_exit(self.verify(), 0)
        self.write_with_old_mtime(self.root / "refs" / BACKEND / "one.png", ONE)
        self.assert_exit(self.verify(), 0, STALE_MESSAGE)
