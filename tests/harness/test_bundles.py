"""Bundles that CI exports and that a developer accepts in another checkout."""

import hashlib
import json
import os
import re
import shutil
import zipfile

from tests.commands import REPOSITORY, needs_git, needs_links
from tests.harness.frames import CHANGED, FLAT, FOUR, ONE, THREE, TWO, make_lfs_pointer, make_scene
from tests.harness.producer import SCENES, ProducerTest, parse_printed_command
from tests.harness.project import (
    OS_NAME,
    OTHER_OS,
    Demo,
    ProjectTest,
    make_save_action,
    read_files_under,
)
from tests.harness.repository import commit_all, run_git

FIVE, SIX = make_scene(5), make_scene(6)


def read_page_rows(path):
    data = re.search(r'id="report">(.*?)</script>', path.read_text(encoding="utf-8"))[1]
    return {row["name"]: row for row in json.loads(data)["rows"]}


def create_zip(directory, path):
    return shutil.make_archive(str(path), "zip", directory)


@needs_git
class CiWorkflowTest(ProducerTest):
    def run_ci(self, backend, code):
        """Verify a merge commit in a separate clone, as a runner of the other OS."""
        runner = self.directory / "runner" / "work"
        shutil.rmtree(runner.parent, ignore_errors=True)
        run_git(self.directory, "clone", self.root, runner)
        run_git(runner, "switch", "--detach", "origin/main")
        run_git(runner, "merge", "--no-ff", "--no-edit", "feature")
        self.merge = run_git(runner, "rev-parse", "HEAD")
        os_override = f"from render_verify.system import host; host.HOST_OS = {OTHER_OS!r}"
        hooks = self.write("hooks/sitecustomize.py", os_override).parent
        settings = {"PYTHONPATH": f"{hooks}{os.pathsep}{REPOSITORY}"}
        result = self.verify("--backend", backend, "--bundle", "bundle", cwd=runner, env=settings)
        self.assert_exit(result, code)
        result.bundle = runner / "bundle"
        result.zip = create_zip(result.bundle, self.directory / "downloads" / backend)
        return result

    def test_accept_from_ci_bundle_fixes_failing_run(self):
        other, new = f"{OTHER_OS}-gpu", f"{OTHER_OS}-new"
        self.write_references(other, **SCENES)
        commit_all(self.root)
        run_git(self.root, "switch", "-c", "feature")
        self.set_frames(one=FOUR, two=FIVE, three=SIX)
        commit_all(self.root)

        failing_run = self.run_ci(other, 1)
        rows = read_page_rows(failing_run.bundle / "report.html")
        self.assertIn("--from bundle --accept", rows["one"]["action"]["command"])
        self.assertNotIn(str(self.directory), rows["one"]["action"]["command"])
        arguments = [rows[name]["action"]["accept_argument"] for name in ("one", "two")]
        result = self.verify("--accept", *arguments, "--from", failing_run.zip, stdin="y\n")
        self.assert_exit(result, 0, "updated 2 references", f"commit {self.merge[:12]}, on ")
        stored = self.read_stored_files()
        self.assertEqual([stored[f"{other}/{n}.png"] for n in SCENES], [FOUR, THREE, FIVE])
        self.assertFalse((self.root / "build").exists())

        self.set_frames(three=THREE)
        commit_all(self.root)
        unseeded = self.run_ci(new, 2)
        self.assertIn(f"no references found for backend '{new}'", unseeded.stderr)
        self.assert_exit(self.call("--accept", "--from", unseeded.zip, "--force"), 0, "3 new")

        changes = self.verify("--changes", "main")
        self.assert_exit(changes, 0, "3 added, 2 changed, 0 removed")
        commit_all(self.root)
        for backend in other, new:
            passing_run = self.run_ci(backend, 0)
            self.assertEqual(
                {p.name for p in read_files_under(passing_run.bundle)},
                {"run.json", "verdicts.json", "report.html"},
            )
            self.assert_refused(["--accept", "--from", passing_run.zip], 0, "nothing to accept")


class FromTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.set_frames(two=CHANGED)
        self.bundle = self.root / "bundle"

    def export_bundle(self, *arguments, to="bundle", code=1):
        result = self.verify("--bundle", to, *arguments)
        self.assert_exit(result, code)
        shutil.rmtree(self.root / "build")
        return result

    def assert_changes_nothing(self, source, code, *phrases):
        self.assert_refused(["--accept", "--force", "--from", source], code, *phrases)

    def edit_record(self, old, new):
        text = (self.bundle / "run.json").read_text()
        self.assertIn(old, text)
        self.write(self.bundle / "run.json", text.replace(old, new))

    def test_printed_accept_command_works_unmodified(self):
        result = self.export_bundle()
        self.assert_exit(
            self.call(*parse_printed_command(result.stdout), stdin="y\n"), 0, "updated 1"
        )
        self.assert_changes_nothing("bundle", 0, "up to date")

    def test_passing_shot_cannot_be_accepted(self):
        self.export_bundle()
        self.assertFalse((self.bundle / "one.png").exists())
        self.assert_refused(["--accept", "three", "--from", "bundle"], 2, "not exported")

    def test_directory_of_bundles_is_one_update_and_pins_select_captures(self):
        self.write_references("gpu", **SCENES)
        first = self.export_bundle(to=self.directory / "all/a")
        self.set_frames(two=FOUR)
        self.export_bundle("--backend", "gpu")
        create_zip(self.bundle, self.directory / "all/b")
        arguments = "--accept", "--force", "--from", self.directory / "all"
        pinned = parse_printed_command(first.stdout)[-1]
        self.assert_exit(self.verify(*arguments, "--accept", pinned), 0, "updated 1 reference")
        self.write_references(two=TWO)
        self.assert_refused([*arguments, "--backend", "other"], 2, "refs/manifest.json on gpu")
        self.assert_exit(self.verify(*arguments), 0, "updated 2 references")
        self.assertEqual(
            [self.read_stored_files()[f"{b}/two.png"] for b in (OS_NAME, "gpu")], [CHANGED, FOUR]
        )

    def test_corrupt_bundle_is_refused(self):
        self.export_bundle()
        zip_path = self.directory / create_zip(self.bundle, self.directory / "z")
        self.assert_changes_nothing(
            self.write("cut.zip", zip_path.read_bytes()[:-30]), 2, "cut.zip"
        )
        for frame in FOUR, CHANGED + b"\0":
            self.write(self.bundle / "two.png", frame)
            self.assert_changes_nothing("bundle", 2, "two.png", "hash")
            self.assert_changes_nothing(
                create_zip(self.bundle, self.directory / "z"), 2, "z.zip", "two.png"
            )
        (self.bundle / "two.png").unlink()
        self.assert_changes_nothing("bundle", 2, "two.png")
        self.write(self.bundle / "run.json", "{}")
        self.assert_changes_nothing("bundle", 2, "corrupt")
        self.assert_changes_nothing("scenes", 2, "holds no run.json")

    def test_crashed_run_is_refused(self):
        self.write(self.root / "crash", "")
        self.export_bundle()
        self.assert_changes_nothing("bundle", 1, "CRASH")
        self.assert_refused(["--accept", "two", "--force", "--from", "bundle"], 1, "CRASH")

    def test_run_with_demo_arg_is_refused(self):
        self.export_bundle("--demo-arg=x")
        self.assert_changes_nothing("bundle", 2, "--demo-arg")
        self.assertIn(
            "--demo-arg",
            read_page_rows(self.bundle / "report.html")["two"]["action"]["instruction"],
        )

    def test_reference_changed_since_run_is_refused(self):
        self.set_frames(four=FOUR)
        self.export_bundle()
        self.write_references(two=FIVE)
        self.assert_changes_nothing("bundle", 2, "two.png has changed since that run")
        self.write_references(two=TWO, four=SIX)
        self.assert_changes_nothing("bundle", 2, "four.png has changed since that run")

    def test_bundle_without_reference_hashes_is_refused(self):
        self.export_bundle()
        record = json.loads((self.bundle / "verdicts.json").read_bytes())
        self.write(self.bundle / "verdicts.json", json.dumps({**record, "references": []}))
        self.assert_changes_nothing("bundle", 2, "has changed since that run")

    def test_reference_that_is_an_lfs_pointer_here_has_not_changed(self):
        self.export_bundle()
        self.write_references(two=make_lfs_pointer(TWO))
        self.assert_exit(self.verify("--accept", "--force", "--from", "bundle"), 0, "updated 1")

    def test_conflicting_bundles_of_one_backend_are_refused(self):
        self.export_bundle(to="all/a")
        create_zip(self.root / "all/a", self.root / "all/copy")
        self.assert_refused(["--accept", "--from", "all"], 1, "Write 1 reference?")
        self.set_frames(two=FOUR)
        self.export_bundle(to="all/b")
        self.assert_changes_nothing("all", 2, "2 bundles are of")

    def test_run_with_backend_name_of_another_os_is_refused(self):
        self.export_bundle("--backend", OTHER_OS, code=2)
        self.assert_changes_nothing("bundle", 2, f"is a set for {OTHER_OS}")

    @needs_links
    def test_link_out_of_bundle_is_refused(self):
        self.export_bundle()
        (self.bundle / "two.png").unlink()
        (self.bundle / "two.png").symlink_to(self.root / "scenes/two.png")
        self.assert_changes_nothing("bundle", 2, "not a file of the bundle")

    def test_suspect_rows_command_on_the_page_confirms_it(self):
        self.set_frames(two=ONE)
        self.assertNotIn("--confirm", self.export_bundle("--junit", "junit.xml").output)
        self.assertNotIn("--confirm", (self.root / "junit.xml").read_text())
        self.assert_changes_nothing(create_zip(self.bundle, self.directory / "z"), 1, "two.png in ")
        action = read_page_rows(self.bundle / "report.html")["two"]["action"]
        command = f"{action['command']} {action['accept_argument']}"
        self.assert_exit(
            self.call(*parse_printed_command(f"is: {command}", "is: "), "--force"), 0, "updated 1"
        )

    def test_paths_outside_zip_or_bundle_are_refused(self):
        self.export_bundle()
        for name in "../out.png", "/out.png", "a\\..\\..\\out.png", "C:out.png":
            path = create_zip(self.bundle, self.directory / "z")
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(zipfile.ZipInfo(name), ONE)
            self.assert_changes_nothing(path, 2, "leaves the zip")
        for old, new in (
            ('"file": "two.png"', '"file": "../scenes/two.png"'),
            (f'"backend": "{OS_NAME}"', '"backend": "../scenes"'),
            ('"stem": "two"', '"stem": "../../two"'),
        ):
            self.edit_record(old, new)
            self.assert_changes_nothing("bundle", 2, "corrupt")
            self.edit_record(new, old)
        self.edit_record("refs/manifest.json", "../manifest.json")
        self.assert_exit(self.call("--accept", "--from", "bundle"), 2, "give --manifest")

    def test_bundle_of_another_manifest_or_later_format_is_refused(self):
        self.export_bundle()
        self.edit_record("refs/manifest.json", "other/manifest.json")
        self.assert_changes_nothing("bundle", 2, "it has other/manifest.json")
        self.edit_record('"format": 2', '"format": 3')
        self.assert_changes_nothing("bundle", 2, "upgrade")

    def test_local_manifests_rules_apply(self):
        self.export_bundle()
        self.write_manifest(structural={"two": [{"metric": "clip", "min_occupancy": 0.5}]})
        self.assert_changes_nothing("bundle", 1, "occupancy")
        self.write_manifest(shots=["one", "three"])
        self.assert_changes_nothing(
            "bundle", 2, "two failed in that run, but the manifest here has no such row"
        )

    def test_flat_and_frozen_frames_are_refused(self):
        self.set_frames(two=FLAT)
        self.export_bundle()
        self.assert_changes_nothing("bundle", 1, "actual is flat")
        faint = make_scene(3, ((0, 0, 1, 1), (1, 1, 1)))
        self.set_frames(three=faint, two=faint)
        self.export_bundle()
        self.assert_changes_nothing("bundle", 1, "equals three, saved just before it")

    def test_export_replaces_an_earlier_one_and_nothing_else(self):
        self.export_bundle()
        self.set_frames(two=TWO)
        self.export_bundle("--junit", "bundle/junit.xml", code=0)
        self.assertEqual(len(read_files_under(self.bundle)), 4)
        self.assert_refused(["--bundle", "bundle", "--oops"], 2)
        self.assertFalse((self.bundle / "report.html").exists())
        user_file = self.write(self.root / "out/report.html", "mine")
        self.assert_refused(["--bundle", "out"], 2, "its own directory")
        self.assertEqual(user_file.read_text(), "mine")
        before = read_files_under(self.root / "scenes")
        self.assert_refused(["--bundle", "scenes"], 2, "its own directory")
        self.assertEqual(read_files_under(self.root / "scenes"), before)

    def test_bundle_of_format_1_is_readable(self):
        frame = {"stem": "two", "file": "two.png", "source": "two.png", "size": [32, 24]}
        frame |= {"sha256": hashlib.sha256(FOUR).hexdigest(), "length": len(FOUR)}
        run = {"name": "", "log": "", "crashes": [], "faults": [], "unchecked": 0, "is_named": True}
        record = {
            **{"format": 1, "manifest": "refs/manifest.json", "program": "refs", "unfit": ""},
            **{"backend": OS_NAME, "commit": "", "host": "runner", "time": "2027-01-04T12:00:00Z"},
            **{"shots": ["two"], "failed": ["two"], "runs": [{**run, "frames": [frame]}]},
            "doubts": [],
            "references": [["two", hashlib.sha256(TWO).hexdigest()]],
        }
        self.write(self.bundle / "run.json", json.dumps(record))
        self.write(self.bundle / "two.png", FOUR)
        result = self.verify("--accept", "--force", "--from", "bundle")
        self.assert_exit(result, 0, "on runner at 2027-01-04T12:00:00Z", "updated 1 reference")


class MultiDemoBundleTest(ProjectTest):
    def test_one_accept_updates_every_demo_of_multi_demo_run(self):
        fog = Demo(self, "fog", "IRFog")
        fog.configure_stub(make_save_action(ONE, FOUR, THREE))
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assert_fails(["--all", "--bundle", "out"], 1, "--demo fog --backend")
        shutil.rmtree(self.directory / "build")
        self.assert_exit(self.verify("--accept", "--from", "out", "--force"), 0, "updated 2")
        self.assertEqual(
            (fog.read_reference("two"), self.demo.read_reference("two")), (FOUR, CHANGED)
        )


class LastRunTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.set_frames(two=CHANGED)

    def test_old_command_cannot_accept_a_newer_capture(self):
        self.write_manifest(crops={"two": ["c"]})
        self.write_references(two__crop_c=ONE), self.set_frames(two__crop_c=ONE)
        for change in {"two": FOUR}, {"two__crop_c": THREE}:
            old = parse_printed_command(self.verify().stdout)
            self.set_frames(**change)
            self.verify()
            self.assert_refused([*old[2:], "--force"], 2, "not the one that was seen")

    def test_reference_changed_since_run_is_refused(self):
        self.verify()
        self.write_references(two=FOUR)
        self.assert_refused(["--accept", "--force"], 2, "has changed since that run")

    def test_captures_of_declined_update_can_be_accepted(self):
        self.set_frames(two=make_scene(2, ((0, 0, 1, 1), (1, 1, 1))))
        self.assert_refused(["--update-references"], 1, "1 changed")
        self.assert_exit(self.verify("--accept", "--force"), 0, "updated 1 reference")

    def test_empty_from_is_not_the_last_run(self):
        self.verify()
        self.assert_refused(["--accept", "--force", "--from", ""], 2, "empty value")

    def test_later_run_that_could_not_start_leaves_nothing_to_accept(self):
        self.verify()
        self.verify("--backend", "none")
        self.assert_refused(["--accept", "--force"], 2, "no finished run")

    @needs_git
    def test_head_must_contain_the_runs_commit(self):
        commit_all(self.root)
        run_git(self.root, "switch", "-c", "feature")
        commit_all(self.root)
        self.verify()
        run_git(self.root, "switch", "main")
        self.assert_refused(["--accept", "--force"], 2, "HEAD does not contain")
        run_git(self.root, "switch", "feature")
        commit_all(self.root, "a later commit")
        self.assert_exit(self.verify("--accept", "--force"), 0, "updated 1 reference")
