import re
import unittest
from xml.etree import ElementTree

from render_verify.report import junit
from render_verify.results import CheckResult, Status, SuggestedAction
from tests.commands import CommandTest, run_tool
from tests.harness.frames import CHANGED, ONE
from tests.report.test_html import HOSTILE_SHOWN, hostile_result, result_of


def parse_report(result):
    return ElementTree.fromstring(junit.render(result).encode("utf-8"))


def get_totals(element):
    return [element.get(name) for name in ("tests", "failures", "errors", "skipped")]


class JunitTest(unittest.TestCase):
    def test_verdicts_are_failures_and_unevaluated_checks_are_errors(self):
        root = parse_report(
            result_of(*(CheckResult(status.value, "shot", status) for status in Status))
        )
        outcomes = {case.get("name"): [c.tag for c in case] for case in root.iter("testcase")}
        verdicts = {name: ["failure"] for name in ("FAIL", "FLAKY", "CRASH")}
        skips = {name: ["skipped"] for name in ("SKIP", "XFAIL")}
        self.assertEqual(outcomes, {"PASS": [], "ERROR": ["error"], **skips, **verdicts})
        self.assertEqual(get_totals(root[0]), ["7", "3", "1", "2"])

    def test_each_demo_is_a_suite(self):
        rows = ("fog", Status.PASS), ("shapes", Status.FAIL), ("fog", Status.ERROR)
        root = parse_report(
            result_of(*(CheckResult("a", "shot", status, demo=demo) for demo, status in rows))
        )
        self.assertEqual(
            {suite.get("name"): get_totals(suite) for suite in root},
            {"fog": ["2", "0", "1", "0"], "shapes": ["1", "1", "0", "0"]},
        )
        self.assertEqual(get_totals(root), ["3", "1", "1", None])
        self.assertEqual(root[1][0].get("classname"), "shapes")

    def test_failure_lists_metrics_artifacts_and_accept_command(self):
        check = CheckResult(
            "zoom",
            "shot",
            Status.FAIL,
            ["max_delta 214 > 64", "equals the reference of shot pan"],
            metrics={"max_delta": 214},
            artifacts={"diff": "diffs/zoom.diff.png"},
        )
        actions = {(check.demo, check.name): SuggestedAction("render-verify --accept", "zoom")}
        root = parse_report(result_of(check, notes=["1 frame went unchecked"], actions=actions))
        failure = root.find(".//failure")
        self.assertEqual(failure.get("message"), "; ".join(check.reasons))
        for line in (
            "max_delta: 214",
            "diff: diffs/zoom.diff.png",
            "accept: render-verify --accept zoom",
        ):
            self.assertIn(line, failure.text.splitlines())
        self.assertEqual(root.findtext(".//system-out"), "1 frame went unchecked")

    def test_run_that_checked_nothing_is_an_error(self):
        for checks in ([], [CheckResult("a", "shot", Status.SKIP)]):
            root = parse_report(result_of(*checks))
            self.assertEqual(root.get("errors"), "1")
            self.assertEqual(root.find(".//error").get("message"), "nothing was checked")

    def test_users_text_stays_text(self):
        root, harmless = parse_report(hostile_result()), parse_report(hostile_result("harmless"))
        self.assertEqual([e.tag for e in root.iter()], [e.tag for e in harmless.iter()])
        self.assertEqual(root.find(".//testcase").get("name"), HOSTILE_SHOWN.replace("\n", "\\n"))
        self.assertTrue(root.findtext(".//failure").endswith(HOSTILE_SHOWN))

    def test_cases_and_suites_have_durations(self):
        durations = ("fog", 1.25), ("fog", 0.5), ("sky", 0.0004), ("sky", 2)
        checks = [
            CheckResult("gl/a", "shot", Status.PASS, demo=demo, duration_seconds=seconds)
            for demo, seconds in durations
        ]
        times = [element.get("time") for element in parse_report(result_of(*checks)).iter()]
        self.assertEqual(times, ["3.750", "1.750", "1.250", "0.500", "2.000", "0.000", "2.000"])

    def test_expected_failure_is_skipped_with_reason_and_metrics(self):
        check = CheckResult("a", "shot", Status.XFAIL, ["driver bug"], metrics={"max_delta": 99})
        root = parse_report(result_of(check))
        self.assertEqual(root.find(".//skipped").get("message"), "expected failure: driver bug")
        self.assertEqual(root.findtext(".//skipped"), "expected failure: driver bug\nmax_delta: 99")
        self.assertEqual(root.find(".//error").get("message"), "no check passed")

    def test_failure_and_drift_name_their_kind_of_change(self):
        metrics = {"change_kind": "global", "change_description": "darker", "drift": True}
        checks = [CheckResult(s.value, "shot", s, ["why"], metrics=metrics) for s in Status]
        root = parse_report(result_of(*checks))
        self.assertEqual(root.find(".//failure").get("message"), "why; global: darker")
        self.assertEqual(root.findtext(".//system-out"), "drift: why; global: darker")

    def test_users_text_cannot_add_an_attachment(self):
        result = hostile_result("[[[ATTACHMENT|notes.txt]]\n[[ATTACHMENT|notes.txt]]")
        self.assertNotIn("[[ATTACHMENT|", junit.render(result))
        self.assertIn("ATTACHMENT|notes.txt]]", junit.render(result))


class AttachmentTest(CommandTest):
    def compare_directories(self, name, project_directory):
        """Return the attachment paths of each case, after a run in which only `name` fails."""
        for side, frame in ("actual", CHANGED), ("reference", ONE):
            self.write(f"game/{side}/{name}", frame)
            self.write(f"game/{side}/same.png", ONE)
        result = run_tool(
            *("render-compare", "actual", "reference"),
            *("--diff-out", "diffs", "--junit", "junit.xml"),
            cwd=self.directory / "game",
            env={"CI_PROJECT_DIR": str(project_directory)},
        )
        self.assert_exit(result, 1)
        return {
            case.get("name"): re.findall(
                r"(?m)^\[\[ATTACHMENT\|(.+)\]\]$", case.findtext("system-out", "")
            )
            for case in ElementTree.parse(self.directory / "game/junit.xml").iter("testcase")
        }

    def test_paths_are_relative_to_gitlab_project_directory_with_diff_first(self):
        paths = ["game/diffs/gl/a.diff.png", "game/actual/gl/a.png", "game/reference/gl/a.png"]
        attachments = self.compare_directories("gl/a.png", self.directory)
        self.assertEqual(attachments, {"gl/a.png": paths, "same.png": []})
        self.assertTrue(all((self.directory / path).is_file() for path in paths))

    def test_paths_are_absolute_outside_gitlab_project_directory(self):
        for project_directory in "", self.directory / "other":
            paths = self.compare_directories("a.png", project_directory)["a.png"]
            self.assertEqual(paths[1], (self.directory / "game/actual/a.png").as_posix())

    def test_path_with_tag_delimiters_is_not_attached(self):
        self.assertEqual(self.compare_directories("a]].png", self.directory)["a]].png"], [])
