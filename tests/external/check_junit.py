"""A real JUnit parser reads the report."""

from junitparser import Error, Failure, JUnitXml, Skipped

from render_verify import write_png
from render_verify.report import junit
from tests.commands import CommandTest, run_tool
from tests.report.test_html import HOSTILE_SHOWN, hostile_result, result_of
from tests.report.test_table import PASS, XFAIL


def get_outcomes(report):
    return {
        case.name: [type(outcome) for outcome in case.result] for suite in report for case in suite
    }


def get_totals(report):
    return report.tests, report.failures, report.errors, report.skipped


class JunitParserCheck(CommandTest):
    def parse_report(self, result):
        return JUnitXml.fromfile(str(self.write("junit.xml", junit.render(result))))

    def test_directory_comparison_has_correct_outcomes_and_totals(self):
        for side, shade in (("actual", 200), ("reference", 0)):
            self.write(f"{side}/corrupt.png", "not an image")
            write_png(self.directory / side / "same.png", 2, 1, bytes([0, 0, 0, 9, 9, 9]), 3)
            write_png(self.directory / side / "a]]>&.png", 2, 1, bytes([shade, 0, 0, 9, 9, 9]), 3)
        result = run_tool(
            "render-compare", "actual", "reference", "--junit", "out.xml", cwd=self.directory
        )
        self.assert_exit(result, 1)

        report = JUnitXml.fromfile(str(self.directory / "out.xml"))
        expected = {"same.png": [], "a]]>&.png": [Failure], "corrupt.png": [Error]}
        self.assertEqual(get_outcomes(report), expected)
        self.assertEqual(get_totals(report), (3, 1, 1, 0))
        (failed,) = (case for suite in report for case in suite if case.name == "corrupt.png")
        self.assertIn("[[ATTACHMENT|", failed.system_out)
        report.update_statistics()
        self.assertEqual(get_totals(report), (3, 1, 1, 0))

    def test_users_text_stays_text(self):
        (failed,), (skipped,) = self.parse_report(hostile_result())
        self.assertEqual(failed.name, HOSTILE_SHOWN.replace("\n", "\\n"))
        self.assertIn(HOSTILE_SHOWN, failed.result[0].text)
        self.assertIsInstance(skipped.result[0], Skipped)

    def test_run_with_no_checks_is_error(self):
        self.assertEqual(get_outcomes(self.parse_report(result_of())), {"render-verify": [Error]})

    def test_expected_failure_is_skipped_and_durations_add_up(self):
        checks = PASS.replace(duration_seconds=1.5), XFAIL.replace(duration_seconds=0.25)
        report = self.parse_report(result_of(*checks))
        self.assertEqual(get_outcomes(report), {PASS.name: [], XFAIL.name: [Skipped]})
        self.assertEqual(report.time, 1.75)
        report.update_statistics()
        self.assertEqual(report.time, 1.75)
