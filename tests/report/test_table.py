"""The table's rows, the summary under it, and the JSON report's durations."""

import contextlib
import io
import json
import unittest

from render_verify.cli import reporters
from render_verify.report import json as json_report
from render_verify.report import table
from render_verify.results import CheckResult, RunResult, Status, SuggestedAction
from tests.commands import CommandTest, run_tool
from tests.harness.frames import TWO, make_scene

PASS = CheckResult("fine", "shot", Status.PASS)
SKIP = CheckResult("later", "shot", Status.SKIP, ["no GPU"])
IN_BOUNDS = {"match_pct": 100.0, "max_delta": 2, "psnr_db": 45.0}
BOUNDS = {"min_match_pct": 99.9, "max_max_delta": 64, "min_psnr_db": 35.0}
XFAIL = CheckResult(
    "gl/fog",
    "shot",
    Status.XFAIL,
    ["driver bug", "mean_shift 2.000 > 0.5"],
    metrics=IN_BOUNDS,
    bounds=BOUNDS,
)


def make_result(*checks, title="demo", **fields):
    return RunResult("rv", title, checks, **fields)


def make_group(group, count, status=Status.FAIL):
    """Return `count` failures of the change group `group`, of which the last is the worst."""
    return [
        CheckResult(
            f"{group}/{index}",
            "shot",
            status,
            ["psnr too low"],
            cause="metrics",
            metrics={
                "psnr_db": 30 - index / count,
                "change_group": group,
                "change_kind": "global",
                "change_description": f"darker by {index} levels",
            },
        )
        for index in range(count)
    ]


def make_grouped_result():
    """Return a crash, and groups of 140 (two suspect, one not acceptable), 5 (no command) and 1."""
    checks = [*make_group("big", 140), *make_group("odd", 5), *make_group("one", 1)]
    actions = {("", check.name): SuggestedAction("rv --accept", check.name) for check in checks}
    for name in "big/0", "big/1", "odd/0":
        actions["", name].suspect_reasons = ["little detail"]
    del actions["", "big/2"]
    group_actions = {("", key): SuggestedAction("rv --accept", f"@{key}") for key in ("big", "one")}
    crash = CheckResult("run", "run", Status.CRASH, ["SIGSEGV"])
    return make_result(*checks, crash, actions=actions, group_actions=group_actions)


def format_row(check):
    return " ".join(table.format_row(check, 10).split())


class RowTest(unittest.TestCase):
    def test_expected_failure_shows_metrics_and_violation(self):
        self.assertEqual(format_row(XFAIL), "gl/fog XFAIL 100.0 2 45.0 mean_shift 2.000 > 0.5")

    def test_violation_that_a_column_shows_is_not_repeated(self):
        for metric in {"match_pct": 99}, {"max_delta": 65}, {"psnr_db": 34}:
            check = XFAIL.replace(status=Status.FAIL, metrics={**IN_BOUNDS, **metric})
            self.assertEqual(len(format_row(check).split()), 5)

    def test_changed_reference_is_never_shown_as_pass(self):
        for status, metrics, expected in (
            (Status.PASS, {"change": "new"}, "NEW - - -"),
            (Status.PASS, {"change": "changed", **IN_BOUNDS}, "CHANGED 100.0 2 45.0"),
            (Status.PASS, {"change": "unchanged"}, "PASS - - - unchanged"),
            (Status.ERROR, {"change": "changed"}, "ERROR - - - changed"),
        ):
            for kind in "shot", "reference":
                check = CheckResult("a", kind, status, metrics=metrics)
                self.assertEqual(format_row(check), f"a {expected}")

    def test_keys_of_metric_script_have_no_special_meaning(self):
        metrics = {"change": "new", "changed_region": 1, "change_kind": "x"}
        check = CheckResult("a", "structural", Status.PASS, metrics=metrics)
        self.assertEqual(format_row(check), "a PASS change=new changed_region=1 change_kind=x")
        self.assertEqual(table.describe_change(check), "")

    def test_quiet_table_omits_only_plain_passes(self):
        new = CheckResult("added", "shot", Status.PASS, metrics={"change": "new"})
        with contextlib.redirect_stdout(io.StringIO()) as output:
            reporters.show_table(make_result(PASS, new, XFAIL), quiet=True)
        rows = output.getvalue().splitlines()[2:-1]
        self.assertEqual([row.split()[:2] for row in rows], [["added", "NEW"], ["gl/fog", "XFAIL"]])

    def test_json_row_has_duration(self):
        report = json.loads(json_report.render(make_result(PASS.replace(duration_seconds=1.23456))))
        self.assertEqual((report["schema"], report["checks"][0]["duration"]), (1, 1.235))


class OptionalThresholdTest(CommandTest):
    def test_row_shows_violated_optional_threshold(self):
        self.write("actual/a.png", make_scene(2, ((0, 14, 32, 10), (3, 3, 3))))
        self.write("reference/a.png", TWO)
        arguments = "actual", "reference", "--threshold-mean-shift", "0.5"
        result = run_tool("render-compare", *arguments, cwd=self.directory)
        self.assert_exit(result, 1)
        self.assertRegex(
            result.stdout, r"\na.png +FAIL +100.0 +3 +[\d.]+  mean_shift 1.250 > 0.5\n"
        )


class SummaryTest(unittest.TestCase):
    def test_expected_failures_are_listed_and_counted_separately(self):
        self.assertEqual(
            table.format_summary(make_result(PASS, XFAIL, SKIP)),
            [
                "[rv] skipped later: no GPU",
                "[rv] expected failure of gl/fog: driver bug; mean_shift 2.000 > 0.5",
                "[rv] all 1 shots PASS (1 skipped, 1 expected failure)",
            ],
        )
        verdict = table.format_summary(make_result(XFAIL, XFAIL))[-1]
        self.assertEqual(verdict, "[rv] no check passed (2 expected failures)")

    def test_multi_demo_table_counts_expected_failures_and_shows_changes(self):
        changed = PASS.replace(metrics={"change": "changed"})
        results = [make_result(PASS, XFAIL, title="fog"), make_result(changed, SKIP, title="sky")]
        lines = [" ".join(line.split()) for line in table.format_multi_demo_summary(results)]
        self.assertEqual(lines[0], "demo result checks failed skipped xfail")
        self.assertEqual(lines[2:4], ["fog PASS 2 0 0 1", "sky CHANGED 2 0 1 0"])
        total = "[rv] total: 4 checks across 2 demos, 0 FAIL, 1 skipped, 1 expected failure"
        self.assertEqual(lines[-1], total)

    def test_changed_reference_is_listed_with_its_reasons(self):
        check = CheckResult("a", "reference", Status.PASS, ["no detail"], metrics={"change": "new"})
        lines = table.format_summary(make_result(check), is_multi_demo=True)
        self.assertEqual(lines, ["[rv] new reference a: no detail"])

    def test_failure_and_drift_show_region_kind_and_description(self):
        (check,) = make_group("a", 1)
        metrics = {**check.metrics, "changed_px": 6, "changed_region": [1, 2, 3, 2], "drift": True}
        for status in Status.FAIL, Status.PASS:
            self.assertIn(
                "    6 pixels changed, within x,y,w,h = 1,2,3,2; global: darker by 0 levels",
                table.format_summary(make_result(check.replace(status=status, metrics=metrics))),
            )

    def test_up_to_ten_failures_are_listed_individually(self):
        for count, entry_count in (10, 10), (11, 1):
            lines = table.format_summary(make_result(*make_group("a", count)))
            self.assertEqual(sum(line.startswith("  - ") for line in lines), entry_count)

    def test_many_failures_are_listed_by_group_after_ungrouped_failures(self):
        self.assertEqual(
            table.format_summary(make_grouped_result()),
            [
                "[rv] 146 of 146 shots FAIL, 1 run FAILED",
                "  - run: SIGSEGV",
                "  - 1 shot, one/0: global: darker by 0 levels",
                "    accept: rv --accept @one",
                "  - 5 shots, worst odd/4: global: darker by 4 levels (1 suspect)",
                "  - 140 shots, worst big/139: global: darker by 139 levels"
                " (the accept command omits 2 suspect, 1 not acceptable)",
                "    accept: rv --accept @big",
                "  The review page (--html) has the details of every failure.",
            ],
        )

    def test_long_lists_are_truncated_and_counted(self):
        drift = PASS.replace(reasons=["patch_px 20 > 16"], metrics={"drift": True})
        missing = CheckResult("missing", "shot", Status.FAIL, ["no capture"])
        crash = CheckResult("run", "run", Status.CRASH, ["SIGSEGV"], log_tail="last line")
        grouped = [check for size in range(30, 0, -1) for check in make_group(f"g{size}", size)]
        checks = [SKIP, XFAIL, drift, missing] * 300 + [crash] * 5 + grouped
        lines = table.format_summary(make_result(*checks))
        self.assertLess(len(lines), 70)
        self.assertEqual(lines.count("  - run: SIGSEGV"), 5)
        self.assertEqual(lines.count("    | last line"), 3)
        for expected in (
            "[rv] skipped 290 more",
            "[rv] expected failure of 290 more",
            "[rv] drift in 290 more",
            "  - 295 more failures",
            "  - 9 shots, worst g9/8: global: darker by 8 levels",
            "  - 30 shots, worst g30/29: global: darker by 29 levels",
            f"  - 20 more groups, with {sum(range(10, 30))} failures",
        ):
            self.assertIn(expected, lines)

    def test_newline_in_group_entry_is_escaped(self):
        group_actions = {("", "a\nb"): SuggestedAction("rv --accept", "a\nb")}
        result = make_result(*make_group("a\nb", 11), group_actions=group_actions)
        self.assertTrue(all(line.isprintable() for line in table.format_summary(result)))
