"""What goes wrong only on Windows: its shells, its file names, and files that are held open.

These run everywhere, since the promises are the same.
"""

import os
import subprocess

from tests.commands import TIMEOUT_SECONDS, build_environment, run_tool
from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, THREE, TWO
from tests.harness.programs import WINDOWS, write_program
from tests.harness.project import BACKEND, UPDATE, ProjectTest, make_save_action, read_files_under


class ShellTest(ProjectTest):
    def test_printed_command_works_in_the_systems_shell(self):
        labels = ["a&b;c", "$HOME %OS% #1", "-日本 it's é^"]
        self.demo.write_manifest(shots=labels)
        self.demo.write_references(**dict.fromkeys(labels, FOUR))
        (self.directory / "build").rename(self.directory / "R&D $build")
        result = self.assert_fails(["--build-dir", "R&D $build"], 1)
        line = result.stdout.partition("look is right: ")[2].splitlines()[0]
        again = "import subprocess, sys; sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))"
        write_program(self.directory / "tools" / line.split()[0], again)
        options = {
            "cwd": self.directory,
            "env": build_environment(self.settings),
            "timeout": TIMEOUT_SECONDS,
        }
        accepted = subprocess.run(f"{line} --force", shell=True, capture_output=True, **options)
        self.assertEqual([*map(self.demo.read_reference, labels)], [ONE, TWO, THREE], accepted)

    def test_label_from_a_piped_table_is_taken_by_accept(self):
        self.demo.write_manifest(shots=["one", "日本é", "three"])
        self.demo.write_references(**{"日本é": CHANGED})
        (label,) = [row.split()[0] for row in self.verify().stdout.splitlines() if "FAIL  " in row]
        self.assert_exit(self.verify("--accept", label, "--force"), 0, "日本é.png sha256=")

    def test_wildcard_argument_is_expanded(self):
        (
            self.write("shots/a.png", ONE),
            self.write("shots/b.png", FLAT),
            self.write("shots/c.txt", ""),
        )
        paths = ["shots/*.png"] if WINDOWS else ["shots/a.png", "shots/b.png"]  # as sh gives them
        result = run_tool("render-audit", "frames", *paths, cwd=self.directory)
        self.assert_exit(result, 1, "2 PNGs: 1 drawn, 1 flat")

    def test_batch_file_saves_inside_a_project_whose_path_has_an_ampersand(self):
        self.install("tools/npx.cmd" if WINDOWS else "tools/npx", make_save_action(ONE, TWO, THREE))
        self.demo.write_manifest(target=None, command=["npx", "--out={screenshot_dir}"])
        (root := self.directory / "R&D").mkdir()
        (self.directory / "creations").rename(root / "creations")
        self.assert_passes("--demo", "shape_debug", "--backend", BACKEND, cwd=root)


class NamesTest(ProjectTest):
    def test_reserved_label_is_refused_before_run_on_windows_else_as_new_reference(self):
        for label in ("aux", "nul.x", "a?", "a<b", "a:b"):
            self.demo.write_manifest(shots=["one", "two", label])
            self.assert_fails(UPDATE, 2, "Windows", label)
        self.assertEqual(len(self.get_calls()), 0 if WINDOWS else 5)

    def test_reference_in_another_letter_case_is_used_and_so_not_unused(self):
        self.demo.write_manifest(shots=["one", "menu", "three"])
        (self.demo.references / "two.png").rename(self.demo.references / "Menu.png")
        self.assertNotIn("unused", self.assert_passes().output)
        self.assert_exit(self.verify("--prune", "--force"), 0, "nothing to prune")
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assert_exit(self.verify(*UPDATE), 0, "1 changed")
        self.assertEqual(len(os.listdir(self.demo.references)), 3)


class OpenFilesTest(ProjectTest):
    """Windows neither removes nor replaces a file that Python's `open` holds."""

    def test_open_diff_and_page_do_not_block_run(self):
        self.demo.configure_stub(
            make_save_action(ONE, CHANGED, THREE),
            make_save_action(ONE, FOUR, THREE),
            make_save_action(ONE, TWO, THREE),
        )
        artifacts = self.assert_fails([], 1).checks["two"]["artifacts"]
        page = self.demo.screenshots / "diffs/report.html"
        with open(artifacts["diff"], "rb") as old, page.open("rb"), open(artifacts["actual"], "rb"):
            result = self.assert_fails([], 1, "1 of 3 shots FAIL", "review page")
            self.assertEqual(result.stderr, "")
            with open(result.checks["two"]["artifacts"]["diff"], "rb") as new:
                self.assertNotEqual(new.read(), old.read())
            self.assert_passes()
        self.assert_passes()
        self.assertEqual(read_files_under(page.parent), {})

    def test_open_reference_causes_no_partial_update(self):
        self.demo.configure_stub(make_save_action(FOUR, CHANGED, THREE))
        with (self.demo.references / "two.png").open("rb"):
            if WINDOWS:
                self.assert_fails(UPDATE, 2, "two.png", "unchanged")
            else:
                self.assert_exit(self.verify(*UPDATE), 0, "updated 2 references")

    def test_read_only_reference_leaves_no_partial_update_or_temporary_files(self):
        """Windows refuses to replace it, though Wine may not."""
        self.demo.configure_stub(make_save_action(FOUR, CHANGED, THREE))
        (self.demo.references / "two.png").chmod(0o444)
        before = self.read_committed_files()
        expected = [ONE, TWO] if self.verify(*UPDATE).returncode else [FOUR, CHANGED]
        self.assertEqual([*map(self.demo.read_reference, ("one", "two"))], expected)
        self.assertEqual(self.read_committed_files().keys(), before.keys())

    def test_demo_can_move_a_frame_that_is_being_read(self):
        marker = self.directory / "moved"
        self.preload(
            "import os\nfrom render_verify.capture import frames\nread = frames.open_shared\n"
            "def read_during_move(path):\n"
            "    file = read(path)\n"
            "    os.rename(path, f'{path}~'), os.rename(f'{path}~', path)\n"
            f"    open({str(marker)!a}, 'w').close()\n"
            "    return file\n"
            "frames.open_shared = read_during_move"
        )
        self.demo.configure_stub(make_save_action(ONE, TWO, THREE, hang=True))
        process = self.start("--jobs", "2")
        self.wait_until(marker.exists)
        self.release()
        self.assertIn("all 3 shots PASS", process.communicate()[0])
