"""--changes."""

import json
import os
import shutil

from tests.commands import needs_git, needs_links
from tests.harness.frames import (
    CHANGED,
    DOUBLE_SIZE,
    FLAT,
    FOUR,
    ONE,
    TWO,
    WHITE,
    make_lfs_pointer,
    make_scene,
    paint_frame,
)
from tests.harness.producer import SCENES, ProducerTest
from tests.harness.project import OS_NAME, Demo, ProjectTest
from tests.harness.repository import commit_all, run_git
from tests.harness.test_bundles import read_page_rows

NAMED = "--manifest", "refs/manifest.json"
TWO_CHANGED = {f"{OS_NAME}/two": "changed"}
LARGE = {"size": (256, 256), "background": (90, 140, 230)}
CLOUD = (4, 4, 40, 10), WHITE
SKY = paint_frame(CLOUD, **LARGE)
LANDSCAPE = paint_frame(CLOUD, *(((x, 60, 3, 190), WHITE) for x in range(2, 250, 8)), **LARGE)


@needs_git
class BranchTest(ProducerTest):
    """A project in git, whose branch is compared with `main`."""

    def run_changes(self, *arguments, **options):
        """Return each row's change by name, and store the `output` and the `checks`."""
        report = self.directory / "report.json"
        result = self.call("--changes", "main", "--json", report, *arguments, **options)
        self.assert_exit(result, 0)
        checks = json.loads(report.read_bytes())["checks"]
        self.output, self.checks = result.output, {check["name"]: check for check in checks}
        self.assertEqual(len(self.checks), len(checks), result.output)
        return {name: check["measures"]["change"] for name, check in self.checks.items()}

    def create_branch(self):
        commit_all(self.root)
        run_git(self.root, "switch", "-c", "feature")

    def assert_changes(self, expected):
        """Assert the `expected` changes, both with and without a named manifest."""
        for arguments in (), NAMED:
            self.assertEqual(self.run_changes(*arguments), expected, self.output)

    def assert_row(self, name, status, phrase=""):
        self.assertEqual(self.checks[name]["status"], status, self.output)
        self.assertIn(phrase, "; ".join(self.checks[name]["reasons"]))
        self.assertIn(phrase, self.output)

    def assert_unknown(self, path, phrase):
        self.assert_changes({path: "unknown"})
        self.assert_row(path, "ERROR", phrase)
        self.assertIn("cannot tell what changed in 1 path", self.output)


class ChangesTest(BranchTest):
    def test_downloaded_bundle_is_no_manifest(self):
        self.create_branch()
        self.set_frames(two=CHANGED)
        self.write_references(two=ONE)
        self.assert_exit(self.verify("--bundle", "download/1"), 1)
        self.write(self.root / "download/1/gl/a.png", ONE)
        self.write_references(two=CHANGED)
        self.assert_changes(TWO_CHANGED)
        self.assertNotIn("unknown key", self.output)

    def test_changes_since_merge_base_include_every_backend_and_uncommitted_files(self):
        self.write_manifest(shots=list(SCENES), command=["never-run"])
        self.write_references("gpu", **SCENES)
        self.write_references("old", one=ONE)
        self.write_references("textures", brick=ONE)
        self.create_branch()
        run_git(self.root, "switch", "main")
        self.write_references(three=FOUR)
        commit_all(self.root)
        run_git(self.root, "switch", "feature")
        self.assertEqual(self.run_changes(), {})
        self.write_references(
            one=make_scene(1, ((0, 0, 1, 1), (0, 0, 1))), two=make_scene(2, alpha=True)
        )
        shutil.rmtree(self.root / "refs/old")
        commit_all(self.root)
        self.write_references("gpu", one=DOUBLE_SIZE, two=FLAT, four=FOUR)
        self.write_references("textures", brick=TWO)
        expected = dict.fromkeys([f"{OS_NAME}/one", "gpu/one", "gpu/two"], "changed")
        page = self.directory / "page.html"
        self.assertEqual(
            self.run_changes(*NAMED, "--html", page),
            {**expected, "gpu/four": "added", "old/one": "removed"},
        )
        rows = read_page_rows(page)
        self.assertEqual(rows[f"{OS_NAME}/one"]["metrics"]["changed_px"], 1)
        self.assertLessEqual({"reference", "actual"}, rows[f"{OS_NAME}/one"]["images"].keys())
        self.assertIn("diff", self.checks[f"{OS_NAME}/one"]["artifacts"])
        self.assertEqual(rows["old/one"]["images"].keys(), {"reference"})
        self.assertIn("1 more were saved again with the same pixels", self.output)

    def test_corrupt_reference_is_listed(self):
        self.create_branch()
        self.write_references(two=CHANGED[:-20])
        self.write(self.root / "web/manifest.json", '{"name": "an app"}')
        self.assert_exit(self.call("--changes", "main"), 0, "truncated", "1 changed")

    def test_moved_directory_shows_diff_of_altered_image_and_lists_deleted_one(self):
        self.write_references("gpu", **SCENES)
        self.create_branch()
        run_git(self.root, "mv", "refs", "looks")
        (self.root / "looks" / OS_NAME / "one.png").unlink()
        self.write(self.root / "looks" / OS_NAME / "two.png", CHANGED)
        for arguments in (), ("--manifest", "looks/manifest.json"):
            changes = self.run_changes(*arguments)
            self.assertEqual(changes.pop(f"{OS_NAME}/two"), "changed")
            self.assertIn("diff", self.checks[f"{OS_NAME}/two"]["artifacts"])
            self.assert_row(f"{OS_NAME}/two", "PASS", f"moved from refs/{OS_NAME}/two.png")
            self.assertIn("4 references moved from refs to looks", self.output)
            self.assertEqual(changes, {f"{OS_NAME}/one": "removed"})

    def test_second_manifest_of_any_name_is_included(self):
        self.write_manifest(shots=list(SCENES))
        self.write_manifest("refs/night.json", shots=["moon"], demo="night")
        self.write_manifest("other/suite.json")
        self.write_references("gpu", moon=ONE)
        self.create_branch()
        self.write_references("gpu", moon=TWO)
        self.assert_changes({"gpu/moon": "changed"})
        self.assertEqual(self.checks["gpu/moon"]["demo"], "night")
        self.write(self.root / "other/cpu/sun.png", ONE)
        self.assertEqual(self.run_changes(), {"gpu/moon": "changed", "cpu/sun": "added"})
        self.assertEqual(self.run_changes(*NAMED), {"gpu/moon": "changed"})

    def test_sparse_checkout_counts_references_that_are_not_on_disk(self):
        self.write_manifest("far/manifest.json")
        for stem in "abc":
            self.write(self.root / f"far/gpu/{stem}.png", ONE)
        self.create_branch()
        for stem in "ad":
            self.write(self.root / f"far/gpu/{stem}.png", TWO)
        (self.root / "far/gpu/b.png").unlink()
        commit_all(self.root)
        run_git(self.root, "sparse-checkout", "set", "refs")
        self.assertFalse((self.root / "far").exists())
        expected = {"gpu/a": "changed", "gpu/b": "removed", "gpu/d": "added"}
        self.assertEqual(self.run_changes(), expected)
        self.assertEqual(self.checks["gpu/a"]["measures"]["changed_px"], 32)

    def test_file_that_git_assumes_unchanged_is_compared(self):
        self.create_branch()
        run_git(self.root, "update-index", "--assume-unchanged", f"refs/{OS_NAME}/two.png")
        self.write_references(two=CHANGED)
        self.assertEqual(self.run_changes(), TWO_CHANGED)

    def test_nested_references_and_stated_directory_are_included(self):
        keys = {
            "command": ["viewer", "{scene}"],
            "scenes": ["assets/*.png"],
            "variants": {"gl": {}},
        }
        keys["backends"] = {"gpu": {"directory": "../golden"}}
        self.write(self.root / "refs/manifest.json", json.dumps(keys))
        shutil.rmtree(self.references)
        paths = "refs/cpu/gl/cave/wide.png", "golden/gl/cave.png", "assets/cave.png"
        for path in paths:
            self.write(self.root / path, ONE)
        self.create_branch()
        for path in paths:
            self.write(self.root / path, TWO)
        expected = {"cpu/gl/cave/wide": "changed", "gpu/gl/cave": "changed"}
        self.assert_changes(expected)
        shutil.rmtree(self.root / "assets")
        self.assertEqual(self.run_changes(), expected)
        self.assertIn("matches no file", self.output)

    def test_changed_directory_key_compares_both_directories(self):
        self.write(self.root / "v1/one.png", ONE)
        self.write(self.root / "v2/one.png", TWO)
        self.write_manifest(backends={"gpu": {"directory": "../v1"}})
        self.create_branch()
        self.write_manifest(backends={"gpu": {"directory": "../v2"}})
        self.assert_changes({"gpu/one": "changed"})

    def test_ignored_or_external_set_is_unknown(self):
        self.write(self.root / ".gitignore", "/build\n/refs/gpu\n")
        self.create_branch()
        self.write_references("gpu", one=ONE)
        self.assert_unknown("refs/gpu", "1 reference ignored by git")
        (self.root / "refs/gpu").rename(self.directory / "golden")
        self.write_manifest(backends={"gpu": {"directory": "../../golden"}})
        self.assert_unknown("../golden", "outside the repository")

    def test_repository_without_references_is_reported(self):
        shutil.rmtree(self.root / "refs")
        self.create_branch()
        self.assertEqual(self.run_changes(), {})
        self.assertIn("git holds no reference", self.output)

    def test_unfetched_lfs_object_names_commit_to_fetch(self):
        self.write_references(one=make_lfs_pointer(ONE), two=make_lfs_pointer(TWO))
        self.create_branch()
        self.write_references(one=ONE, two=CHANGED)
        self.assertEqual(self.run_changes(env={"GIT_LFS_SKIP_SMUDGE": "1"}), TWO_CHANGED)
        base = run_git(self.root, "rev-parse", "main")
        self.assert_row(f"{OS_NAME}/two", "ERROR", f"`git lfs fetch origin {base}`")
        self.assertNotIn("git lfs pull", self.output)
        digest = make_lfs_pointer(TWO).split()[3].removeprefix("sha256:")
        self.write(self.root / ".git/lfs/objects" / digest[:2] / digest[2:4] / digest, TWO)
        self.assertEqual(self.run_changes(env={"GIT_LFS_SKIP_SMUDGE": "1"}), TWO_CHANGED)
        self.assert_row(f"{OS_NAME}/two", "PASS")

    def test_invalid_flat_and_suspect_images_fail_unless_allowed(self):
        self.write_manifest(allow_flat={"fade*": "intended"}, crops={"one": ["corner"]})
        self.write_references("gpu", one=ONE, darkened=ONE, emptied=LANDSCAPE, fade_out=ONE)
        self.create_branch()
        self.write_references("gpu", text="notes", black=FLAT, sky=SKY, valid=LANDSCAPE)
        self.write_references("gpu", darkened=FLAT, emptied=SKY, one__crop_corner=FLAT)
        self.write_references("gpu", fade_in=FLAT, fade_out=FLAT, fade_sky=SKY)
        page = self.directory / "page.html"
        self.assertEqual(self.run_changes("--html", page)["gpu/text"], "added")
        self.assert_row("gpu/text", "ERROR", "not a PNG")
        self.assert_row("gpu/black", "FAIL", "it is flat")
        self.assert_row("gpu/darkened", "FAIL", "it is flat")
        self.assert_row("gpu/sky", "FAIL", "no detail in its middle")
        self.assert_row("gpu/emptied", "FAIL", "where its reference has")
        self.assert_row("gpu/one__crop_corner", "FAIL", "it is a new crop")
        for stem in "valid", "fade_in", "fade_out", "fade_sky":
            self.assert_row(f"gpu/{stem}", "PASS")
        self.assertIn("7 added, 3 changed, 0 removed; 6 of them did not pass", self.output)
        self.assertIn("diff", self.checks["gpu/darkened"]["artifacts"])
        self.assertIn("actual", read_page_rows(page)["gpu/sky"]["images"])

    def test_unknown_revision_or_missing_repository_is_error(self):
        self.assert_exit(self.verify("--changes", "main"), 2, "not a git repository")
        self.create_branch()
        self.assert_exit(self.verify("--changes=--mian"), 2, "no such commit")


@needs_links
class LinkTest(BranchTest):
    def replace_with_link(self, path, target):
        """Move `path` to `target`, link to it, and return the new path. Both are below `root`."""
        link, target = self.root / path, self.root / target
        target.parent.mkdir(exist_ok=True)
        link.rename(target)
        link.symlink_to(os.path.relpath(target, link.parent), target.is_dir())
        return target

    def test_change_behind_link_is_listed_once(self):
        commit_all(self.root)
        for index, path in enumerate((f"refs/{OS_NAME}/two.png", f"refs/{OS_NAME}", "refs")):
            with self.subTest(path):
                run_git(self.root, "reset", "--hard", "HEAD~1" if index else "HEAD")
                self.replace_with_link(path, "store/data")
                (self.root / "loop").symlink_to(".", True)
                commit_all(self.root)
                self.write_references(two=CHANGED)
                self.assert_changes(TWO_CHANGED)

    def test_retargeted_link_is_change(self):
        target = self.replace_with_link("refs", "v1")
        shutil.copytree(target, self.root / "v2")
        self.write(self.root / "v2" / OS_NAME / "two.png", CHANGED)
        self.create_branch()
        (self.root / "refs").unlink()
        (self.root / "refs").symlink_to(self.root / "v2", True)
        self.assert_changes(TWO_CHANGED)

    def test_link_whose_target_was_deleted_is_error(self):
        target = self.replace_with_link(f"refs/{OS_NAME}/two.png", "store/data")
        self.create_branch()
        target.unlink()
        self.assertEqual(self.run_changes(), TWO_CHANGED)
        self.assert_row(f"{OS_NAME}/two", "ERROR", "not a file")

    def test_link_out_of_repository_is_unknown(self):
        self.replace_with_link(f"refs/{OS_NAME}/two.png", "../two.png")
        self.create_branch()
        self.assert_unknown(f"refs/{OS_NAME}", "outside the repository")
        (self.references / "two.png").unlink()
        self.replace_with_link("refs", "../refs")
        run_git(self.root, "branch", "-f", "main", commit_all(self.root))
        self.assertEqual(self.run_changes(), {"refs": "unknown"})
        self.assertEqual(self.run_changes(*NAMED), {f"refs/{OS_NAME}": "unknown"})


class SubmoduleTest(BranchTest):
    def create_submodule(self, path):
        commit_all(self.root / path)
        run_git(self.root, "init", "-b", "main")
        run_git(self.root, "submodule", "add", f"./{path}", path)
        self.create_branch()

    def test_changes_of_submodule_with_manifest_are_listed(self):
        self.create_submodule("refs")
        self.write_references(two=CHANGED)
        self.assertEqual(self.run_changes(), TWO_CHANGED)
        commit_all(self.root / "refs")
        commit_all(self.root)
        self.assert_changes(TWO_CHANGED)

    def test_set_in_stale_or_missing_submodule_is_unknown(self):
        self.create_submodule(path := f"refs/{OS_NAME}")
        self.write_references(two=CHANGED)
        commit_all(self.references)
        commit_all(self.root)
        self.assertEqual(self.run_changes(), TWO_CHANGED)
        run_git(self.references, "checkout", "HEAD~1")
        self.assert_unknown(path, "git submodule update")
        run_git(self.root, "submodule", "deinit", "--force", path)
        self.assert_unknown(path, "git submodule update")
        run_git(self.root, "switch", "main")
        self.assertEqual(self.run_changes(), {})


@needs_git
class ChangesOfDemosTest(ProjectTest):
    def test_changes_include_every_demo_and_deleted_demos(self):
        self.settings["PATH"] = os.environ["PATH"]
        fog, deleted_demo = Demo(self, "fog", "IRFog"), Demo(self, "gone", "IRGone")
        commit_all(self.directory)
        fog.write_references(two=CHANGED)
        shutil.rmtree(deleted_demo.manifest.parent)
        self.assert_exit(self.verify("--changes", "main"), 0, "0 added, 1 changed, 3 removed")
        self.assertEqual(self.get_calls(), [])
