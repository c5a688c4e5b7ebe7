"""`render-run_audit producers`: guards, exemptions, the files that it reads and what it prints."""

import json
import os
import subprocess

from tests.commands import CommandTest, needs_git, needs_links, needs_unix, run_tool

GUARD = """\
static func save_frame(image, path):
	if not is_flat(image):
		image.save_png(path)

static func is_flat(image):
	return false
"""
CONFIG = {"guards": ["frame_save.gd"], "guard_calls": ["save_frame"], "flat_checks": ["is_flat"]}
RAW_WRITE = "image.save_png(path)\n"


def make_exemption(pattern, png_writes):
    return {pattern: {"reason": "draws icons", "png_writes": png_writes}}


class ProjectTest(CommandTest):
    """A clean project: a guard, and a driver that calls it."""

    def setUp(self):
        super().setUp()
        self.write("frame_save.gd", GUARD)
        self.write("captures/driver.gd", "FrameSave.save_frame(image, path)\n")
        self.write_config()

    def write_config(self, **changes):
        self.write("render-audit.json", json.dumps({**CONFIG, **changes}))

    def run_audit(self, *args, **options):
        return run_tool("render-audit", "producers", self.directory, "--strict", *args, **options)


class Guards(ProjectTest):
    def test_clean_project_passes_and_reports_file_counts(self):
        self.write("plain.gd", "pass\n")
        for name in ("a.lua", "b.LUA", "Makefile"):
            self.write(name, RAW_WRITE)
        self.assert_exit(
            self.run_audit(),
            0,
            "not read: 4 files (.lua 2, (none) 1, .json 1)",
            "3 files read, 2 producers: 1 guarded, 0 unguarded, 0 exempt, 1 guard\n",
            "no findings",
        )

    def test_raw_write_in_subdirectory_is_reported(self):
        self.write("support/helper.gd", "\n" + RAW_WRITE)
        self.assert_exit(self.run_audit(), 1, "support/helper.gd:2: unguarded write: save_png\n")

    def test_findings_are_advisory_without_strict(self):
        self.write("helper.gd", RAW_WRITE)
        result = run_tool("render-audit", "producers", self.directory)
        self.assert_exit(result, 0, "helper.gd:1", "1 finding; advisory")

    def test_mentioning_guard_does_not_guard_write(self):
        self.write(
            "a.gd", 'const FrameSave = preload("frame_save.gd") # save_frame()\n' + RAW_WRITE
        )
        self.assert_exit(self.run_audit(), 1, "a.gd:2: unguarded write: save_png\n", "1 guarded")

    def test_guard_call_does_not_exempt_raw_write(self):
        self.write("a.gd", "FrameSave.save_frame(image, path)\n" + RAW_WRITE)
        self.assert_exit(self.run_audit(), 1, "a.gd:2: unguarded write", "also calls a guard")

    def test_guard_that_never_calls_flat_check_fails(self):
        self.write("frame_save.gd", GUARD.replace("not is_flat(image):", "true: # is_flat(image)"))
        self.assert_exit(self.run_audit(), 1, "frame_save.gd: guard with no flat check", "is_flat")

    def test_guards_are_unverified_without_flat_checks(self):
        self.assertNotIn("not verified", self.run_audit().output)
        self.write_config(flat_checks=[])
        self.assert_exit(self.run_audit(), 0, "the guards were not verified")

    def test_guard_calls_are_unverified_without_guards(self):
        self.write_config(guards=[])
        (self.directory / "frame_save.gd").unlink()
        self.assert_exit(self.run_audit(), 0, "the guard calls were not verified")

    def test_missing_or_unreadable_guard_fails(self):
        self.write("guard.lua", "")
        self.write_config(guards=[".\\frame_save.gd", "gone.gd", "guard.lua"])
        result = self.run_audit()
        self.assert_exit(
            result, 1, "gone.gd: missing guard", "guard.lua: guard not read", "2 findings"
        )

    def test_guard_call_named_like_raw_write_requires_owner(self):
        self.write("a.gd", "FrameSave.save_png(image)\n" + RAW_WRITE)
        self.write_config(guard_calls=["save_png"])
        self.assert_exit(self.run_audit(), 1, "a.gd:1", "a.gd:2")
        self.write_config(guard_calls=["FrameSave.save_png"])
        self.assert_exit(self.run_audit(), 1, "a.gd:2", "1 finding\n")


class Exemptions(ProjectTest):
    def setUp(self):
        super().setUp()
        self.write("_tools/icons.gd", RAW_WRITE * 2)
        self.write("_tools/[id]/logo.gd", RAW_WRITE)

    def test_exempt_write_is_printed_with_its_reason(self):
        for pattern in ("_tools/**/*.gd", "_tools/*", "./_tools/"):
            with self.subTest(pattern):
                self.write_config(exempt=make_exemption(pattern, 3))
                self.assert_exit(
                    self.run_audit(),
                    0,
                    "_tools/icons.gd:1: exempt write: save_png (draws icons)",
                    "_tools/icons.gd:2: exempt write: save_png (draws icons)",
                    "2 exempt",
                )

    def test_exemption_covers_only_matching_files(self):
        self.write_config(exempt={**make_exemption("_tools/[id]/logo.gd", 1), "_note": "a comment"})
        self.assert_exit(
            self.run_audit(), 1, "logo.gd:1: exempt", "icons.gd:1: unguarded", "2 findings"
        )

    def test_exemption_with_wrong_count_exempts_nothing(self):
        for claimed in (0, 2, 4):
            with self.subTest(claimed):
                self.write_config(exempt=make_exemption("_tools", claimed))
                claim = f"_tools: false exemption: it claims {claimed} image writes, found 3"
                self.assert_exit(self.run_audit(), 1, claim, "draws icons", "icons.gd:2: unguarded")

    def test_exemption_that_matches_no_file_fails(self):
        self.write_config(exempt={**make_exemption("_tools", 3), **make_exemption("_tool", 0)})
        self.assert_exit(self.run_audit(), 1, "_tool: stale exemption", "1 finding\n")


class Configuration(ProjectTest):
    def test_nothing_is_guarded_without_config(self):
        (self.directory / "render-audit.json").unlink()
        self.assert_exit(self.run_audit(), 1, "frame_save.gd:3: unguarded", "nothing is guarded")

    def test_paths_in_another_file_are_still_relative_to_the_root(self):
        config = self.write("ci/audit.json", json.dumps(CONFIG).encode("utf-16"))
        self.write_config(guards=[])
        self.assert_exit(self.run_audit("--config", config), 0)

    def test_write_calls_extend_the_table(self):
        self.write("a.gd", "dump(image)\n")
        self.write("a.cpp", "void f() { gpu->dump(image); }\n")
        self.write_config(write_calls=["dump"])
        self.assert_exit(self.run_audit(), 1, "a.gd:1", "a.cpp:1")
        self.write_config(write_calls={"c++": [".dump("]})
        self.assert_exit(self.run_audit(), 1, "a.cpp:1", "1 finding\n")

    def test_invalid_config_error_names_the_key(self):
        invalid_configs = [
            ({"gaurds": []}, "did you mean 'guards'?"),
            ({"guards": "frame_save.gd"}, "guards: expected a list"),
            ({"guards": ["../a.gd"]}, "not inside ROOT"),
            ({"guard_calls": ["save frame"]}, "guard_calls[0]: expected the name of a call"),
            ({"write_calls": {"pyton": []}}, "did you mean 'python'?"),
            ({"exempt": {"a.gd": {"reason": "icons"}}}, "'png_writes' is missing"),
            ({"exempt": {"a.gd": {"reason": " ", "png_writes": 1}}}, "expected some text"),
            ({"exempt": make_exemption("a.gd", -1)}, "at least 0"),
        ]
        for change, message in invalid_configs:
            with self.subTest(message):
                self.write_config(**change)
                self.assert_exit(self.run_audit(), 2, "render-audit.json", message)

    def test_missing_config_or_root_exits_2(self):
        self.assert_exit(self.run_audit("--config", self.directory / "gone.json"), 2, "gone.json")
        self.assert_exit(
            run_tool("render-audit", "producers", self.directory / "gone"), 2, "not a directory"
        )

    def test_run_in_subdirectory_reads_entire_project(self):
        self.write("support/helper.gd", RAW_WRITE)
        result = run_tool("render-audit", "producers", "--strict", cwd=self.directory / "captures")
        self.assert_exit(result, 1, "support/helper.gd:1")


class Reports(ProjectTest):
    def read_json_report(self, code):
        path = self.directory / "out" / "audit.json"
        self.assert_exit(self.run_audit("--json", path), code)
        return json.loads(path.read_bytes())

    def test_json_has_a_row_for_the_project_and_for_each_producer(self):
        self.write("raw.gd", RAW_WRITE)
        self.write("icons.gd", RAW_WRITE)
        self.write_config(exempt=make_exemption("icons.gd", 1))
        report = self.read_json_report(1)
        self.assertEqual((report["schema"], report["pass"]), (1, False))
        self.assertEqual(
            [(c["name"], c["kind"], c["status"], c["measures"]["role"]) for c in report["checks"]],
            [
                (".", "producer", "PASS", "project"),
                ("captures/driver.gd", "producer", "PASS", "guarded"),
                ("frame_save.gd", "producer", "PASS", "guard"),
                ("icons.gd", "producer", "SKIP", "exempt"),
                ("raw.gd", "producer", "FAIL", "unguarded"),
            ],
        )
        self.assertEqual(report["checks"][0]["measures"]["not_read"], {".json": 1})

    def test_project_with_no_producer_passes(self):
        self.write("render-audit.json", "{}")
        self.write("frame_save.gd", "")
        self.assertTrue(self.read_json_report(0)["pass"])

    def test_project_without_source_files_exits_2(self):
        for path in list(self.directory.rglob("*.gd")):
            path.unlink()
        self.assertFalse(self.read_json_report(2)["pass"])
        self.assert_exit(run_tool("render-audit", "producers", self.directory), 2, "no source file")

    @needs_unix("control characters in file names")
    def test_control_characters_in_paths_are_escaped(self):
        self.write("::error::a\x1b[2J\nb.gd", RAW_WRITE)
        self.assert_exit(self.run_audit(), 1, "\\::error::a\\x1b[2J\\nb.gd:1: unguarded write")

    def test_newlines_in_reasons_are_escaped(self):
        self.write("b.gd", RAW_WRITE)
        self.write_config(exempt={"b.gd": {"reason": "x\n::error::y", "png_writes": 1}})
        self.assert_exit(self.run_audit(), 0, "b.gd:1: exempt write: save_png (x\\n::error::y)\n")


class SpecialFiles(ProjectTest):
    def test_huge_file_is_named_and_counted(self):
        os.truncate(self.write("huge.c", ""), 65 << 20)
        self.assert_exit(self.run_audit(), 0, "huge.c: not read: over 64 MiB", "not read: 2 files")

    @needs_unix("FIFOs")
    def test_fifo_is_not_opened(self):
        os.mkfifo(self.directory / "pipe.py")
        self.assert_exit(self.run_audit(), 0, "pipe.py: not read: not a regular file")

    @needs_links
    def test_links_that_are_not_followed_are_named_and_counted(self):
        (self.directory / "dangling.py").symlink_to("gone")
        (self.directory / "loop").symlink_to(".")
        (self.directory / "alias.gd").symlink_to("frame_save.gd")
        self.assert_exit(
            self.run_audit(),
            0,
            "dangling.py: not read: ",
            "loop: not read: a link to a directory",
            "alias.gd: not read: a link to frame_save.gd",
            "not read: 3 files (",
            ") and 1 directory",
        )

    @needs_links
    def test_link_to_a_file_that_is_not_otherwise_read_is_followed(self):
        (self.directory / "linked.gd").symlink_to(self.write("template.txt", RAW_WRITE))
        self.assert_exit(self.run_audit(), 1, "linked.gd:1")


@needs_git
class GitRepository(ProjectTest):
    def setUp(self):
        super().setUp()
        self.run_git("init")

    def run_git(self, *args):
        environment = {
            key: value for key, value in os.environ.items() if not key.startswith("GIT_")
        }
        subprocess.run(
            ["git", *args], cwd=self.directory, env=environment, check=True, capture_output=True
        )

    def add_submodule(self, path):
        self.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")

    def test_tracked_and_untracked_files_are_read_and_ignored_ones_are_not(self):
        self.write(".gitignore", "build/\n")
        for name in ("untracked é.gd", "build/tracked.gd", "build/ignored.gd", "deleted.gd"):
            self.write(name, RAW_WRITE)
        self.run_git("add", "--force", "build/tracked.gd", "deleted.gd")
        (self.directory / "deleted.gd").unlink()
        self.assert_exit(
            self.run_audit(env={"PYTHONUTF8": "1"}),
            1,
            "untracked é.gd:1",
            "build/tracked.gd:1",
            "deleted.gd: not read",
            "without the ignored ones",
            "2 findings",
        )

    def test_submodules_and_nested_repositories_are_read_or_named(self):
        for name in ("nested", "module"):
            self.run_git("init", name)
            self.write(f"{name}/a.gd", RAW_WRITE)
        self.run_git("-C", "nested", "add", "a.gd")
        self.add_submodule("module")
        self.add_submodule("absent")
        (self.directory / "absent").mkdir()
        hook_env = {"GIT_INDEX_FILE": str(self.directory / ".git" / "index")}
        self.assert_exit(
            self.run_audit(env=hook_env),
            1,
            "nested/a.gd:1",
            "module/a.gd:1",
            "absent: not read",
            "2 findings",
        )

    def test_git_fatal_error_is_reported_with_its_message(self):
        self.write(".gitignore", "build/\n")
        self.write("build/_deps/a.gd", RAW_WRITE)
        other_owner_env = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1"}
        result = self.run_audit(env={**other_owner_env, "GIT_CONFIG_GLOBAL": os.devnull})
        self.assert_exit(result, 2, "git cannot list", "safe.directory")
        self.assertNotIn("_deps", result.output)

    def test_root_that_git_ignores_is_walked(self):
        self.write(".gitignore", "build/\n")
        self.write("build/a.gd", RAW_WRITE)
        result = run_tool("render-audit", "producers", self.directory / "build")
        self.assert_exit(result, 0, "a.gd:1", "every file in")

    def test_without_git_the_project_is_walked(self):
        self.write("support/a.gd", RAW_WRITE)
        self.write(".git/hooks/a.gd", RAW_WRITE)
        result = self.run_audit(env={"PATH": str(self.directory / "nothing")})
        self.assert_exit(result, 1, "support/a.gd:1", "every file in", "1 finding\n")
