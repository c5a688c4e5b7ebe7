"""--shard, merging the shards' bundles, and accepting groups of changes."""

import re
import shutil

from tests.harness.frames import CHANGED, FOUR, TWO, WHITE, make_scene, paint_frame
from tests.harness.producer import parse_printed_command
from tests.harness.scenes import SceneTest
from tests.harness.test_bundles import read_page_rows

FIVE, SIX = make_scene(5), make_scene(6)


class ShardTest(SceneTest):
    def setUp(self):
        super().setUp()
        self.write_scene("d", FIVE), self.write_scene("e", SIX)
        self.write_references(d=FIVE, e=SIX)

    def run_shards(self):
        results = [self.verify("--shard", f"{n}/3", "--bundle", f"bundle/{n}") for n in (1, 2, 3)]
        shutil.rmtree(self.root / "build")
        return results

    def test_three_shards_with_a_crash_and_a_change_reach_a_green_run(self):
        self.write_scene("a", CHANGED), self.write_scene("b", TWO, exit=1)
        self.assertEqual([result.returncode for result in self.run_shards()], [1, 1, 0])
        merged = self.assert_refused(["--from", "bundle", "--html", "all.html"], 1, "1 run FAILED")
        expected = {
            "b (run)": "CRASH",
            "a": "FAIL",
            **dict.fromkeys(["b", "d", "e", "sub/c"], "PASS"),
        }
        self.assertEqual(merged.statuses, expected)
        images = read_page_rows(self.root / "all.html")["a"]["images"]
        self.assertEqual([images[role]["size"] for role in ("reference", "actual")], [[32, 24]] * 2)
        self.assert_exit(
            self.call(*parse_printed_command(merged.stdout), "--force"), 0, "updated 1"
        )

        self.write_scene("b", TWO)
        self.assertEqual([result.returncode for result in self.run_shards()], [0, 0, 0])
        self.assert_exit(self.verify("--from", "bundle"), 0, "all 5 shots PASS")
        self.assert_refused(["--accept", "--from", "bundle"], 0, "nothing to accept")

        shutil.rmtree(self.root / "bundle/2")
        for arguments in [], ["--accept", "--force"]:
            self.assert_refused(["--from", "bundle", *arguments], 2, "no bundle of shard 2/3")

    def test_every_nth_launch_is_taken_and_each_missing_scene_is_reported_once(self):
        self.write_references(aa=FOUR, gone=FOUR)
        rows = [list(result.statuses) for result in self.run_shards()]
        self.assertEqual(rows, [["a", "e", "gone"], ["b", "sub/c"], ["d", "aa"]])

    def test_equal_frames_in_different_shards_are_suspect_once_merged(self):
        self.write_scene("a", FOUR), self.write_scene("b", FOUR)
        self.run_shards()
        self.assert_refused(["--accept", "a", "--force", "--from", "bundle"], 1, "another scene, b")
        shutil.rmtree(self.root / "bundle/3")
        self.verify("--shard", "2/2", "--bundle", "bundle/3")
        self.assert_refused(["--accept", "--from", "bundle"], 2, "not distinct shards of one run")

    def test_invalid_shard_is_a_usage_error_and_empty_shard_is_no_pass(self):
        self.assert_refused(["--shard", "0/3"], 2, "K from 1 to N")
        self.assert_refused(["--shard", "6/6"], 2, "has 0 of 5 launches", "nothing was checked")


class GroupTest(SceneTest):
    def write_scenes(self, colours):
        for index, colour in enumerate(colours):
            frame = paint_frame(((0, 0, 32, 24), colour), ((index, 20, 2, 2), WHITE))
            self.write_scene(f"g{index:02}", frame)

    def test_group_command_is_short_and_pinned_to_its_captures(self):
        self.write_scenes([(100, 100, 100)] * 14)
        self.reset_references()
        colours = [(80, 80, 80)] * 12 + [(100, 140, 100)] * 2
        self.write_scenes(colours)
        output = self.assert_refused([], 1).stdout
        self.assertNotIn("if the new look is right", output)  # it would take the odd group too
        summary = output.partition("14 of 17 shots FAIL")[2]
        self.assertRegex(summary, r"max delta \d+")
        small, large = re.findall(r"--accept \W?(group@\w+)", summary)
        self.assert_exit(self.verify("--accept", large, "--force"), 0, "updated 12 references")
        self.write_scenes([*colours[:13], (100, 141, 100)])
        failed = [name for name, status in self.verify().statuses.items() if status == "FAIL"]
        self.assertEqual(failed, ["g12", "g13"])
        self.assert_refused(["--accept", small, "--force"], 2, "not the ones that were seen")
