import html
import re
import unittest

from render_verify.report import github
from render_verify.results import CheckResult, Status, SuggestedAction
from tests.report.test_html import HOSTILE, HOSTILE_SHOWN, hostile_result, result_of
from tests.report.test_table import XFAIL, make_group, make_grouped_result

PASS = CheckResult("fine", "shot", Status.PASS, metrics={"max_delta": 0})
SKIP = CheckResult("later", "shot", Status.SKIP, ["driver bug"])


class AnnotationsTest(unittest.TestCase):
    def test_each_failure_is_one_escaped_error(self):
        failed = CheckResult("run:a,b", "shot", Status.FAIL, ["match_pct 98% < 99.9%"], demo="fog")
        crashed = CheckResult("run", "run", Status.CRASH, ["SIGSEGV"], log_tail="one\ntwo%0A\n")
        self.assertEqual(
            github.format_annotations(result_of(PASS, failed, SKIP, crashed)),
            [
                "::error title=render-verify CRASH%3A run::run: SIGSEGV%0Aone%0Atwo%250A",
                "::error title=render-verify FAIL%3A fog/run%3Aa%2Cb"
                "::fog/run:a,b: match_pct 98%25 < 99.9%25",
            ],
        )

    def test_passed_run_has_no_annotation(self):
        self.assertEqual(github.format_annotations(result_of(PASS, SKIP)), [])

    def test_run_that_checked_nothing_has_one_annotation(self):
        expected = ["::error title=render-verify::nothing was checked"]
        self.assertEqual(github.format_annotations(result_of(SKIP)), expected)

    def test_users_text_cannot_end_the_title_or_start_a_command(self):
        (line,) = github.format_annotations(hostile_result(f"a,file=x::\r\u2028{HOSTILE}"))
        self.assertTrue(line.isprintable())
        self.assertRegex(line, r"^::error title=[^:,]+::a,file=x::")

    def test_long_message_fits_and_keeps_the_end_of_its_log(self):
        for long_text in ("x" * 100_000, "🙂" * 100_000):
            crashed = CheckResult(
                "a", "run", Status.CRASH, [long_text], log_tail=f"{long_text}last words"
            )
            (line,) = github.format_annotations(
                result_of(crashed, actions={("", "a"): SuggestedAction(long_text)})
            )
            message = line.split("::")[2].replace("%0A", "\n")
            self.assertLessEqual(len(message.encode("utf-16-le")), 2 * 4096)
            self.assertTrue(message.endswith("last words"))

    def test_over_ten_failures_annotate_worst_nine_and_count_others(self):
        failed = [
            CheckResult(f"s{n}", "shot", Status.FAIL, metrics={"match_pct": 99 - n})
            for n in range(10)
        ]
        self.assertNotIn("more failed", "".join(github.format_annotations(result_of(*failed))))
        *worst, count_line = github.format_annotations(
            result_of(*failed, CheckResult("run", "run", Status.CRASH))
        )
        names = [line.split("::")[2].partition(":")[0] for line in worst]
        self.assertEqual(names, ["run", *(f"s{n}" for n in range(9, 1, -1))])
        self.assertEqual(count_line, "::error title=render-verify::2 more failed: s1, s0")

    def test_annotation_names_kind_of_change(self):
        (line,) = github.format_annotations(result_of(*make_group("a", 1)))
        self.assertTrue(line.endswith("::a/0: psnr too low; global: darker by 0 levels"), line)


class SummaryTest(unittest.TestCase):
    def test_group_commands_replace_commands_of_their_members(self):
        summary = html.unescape(github.format_summary(make_grouped_result()))
        self.assertEqual(
            re.findall("rv --accept ([^<]+)", summary),
            ["@one", "@big", "odd/1", "odd/2", "odd/3", "odd/4"],
        )
        self.assertRegex(summary, "140 shots, worst big/139: global: .* omits 2 suspect.*@big")
        self.assertIn("--- |\n| CRASH |", summary)
        self.assertIn("<code>psnr too low; global: darker by 7 levels</code>", summary)

    def test_expected_failures_and_changed_references_are_not_shown_as_passes(self):
        new = CheckResult("added", "shot", Status.PASS, metrics={"change": "new"})
        summary = github.format_summary(result_of(PASS, XFAIL, new))
        self.assertIn("1 PASS · 1 NEW · 1 XFAIL", summary)
        self.assertIn("| NEW | <code>added</code>", summary)
        self.assertRegex(summary, r"\| XFAIL .*driver bug.*max_delta=2")

    def test_failures_come_first_with_notes_and_accept_commands(self):
        failed = CheckResult("zoom2_origin", "shot", Status.FAIL, ["flat"])
        actions = {("", failed.name): SuggestedAction("accept", "it")}
        summary = github.format_summary(
            result_of(PASS, SKIP, failed, notes=["a note"], actions=actions)
        )
        in_order = [
            "### ❌ render-verify: 1 of 3 checks failed",
            "1 PASS · 1 SKIP · 1 FAIL",
            "- <code>a note</code>",
            "| FAIL | <code>zoom2_origin</code> | <code>flat</code> |",
            "- <code>accept it</code>",
            "| PASS | <code>fine</code> | <code>max_delta=0</code> |",
            "| SKIP | <code>later</code> | <code>driver bug</code> |",
        ]
        self.assertRegex(summary, "(?s)" + ".*".join(map(re.escape, in_order)))

    def test_only_a_passed_run_looks_green(self):
        self.assertIn(
            "✅ render-verify: 1 check passed", github.format_summary(result_of(PASS, SKIP))
        )
        for checks in ([], [SKIP]):
            summary = github.format_summary(
                result_of(*checks, actions={("", c.name): SuggestedAction(c.name) for c in checks})
            )
            self.assertIn("❌ render-verify: nothing was checked", summary)

    def test_users_text_adds_no_markup(self):
        markdown = "| `a` *b* _c_ ~d~ ![e](http://f) www.g.test $h$ \\ </pre>"
        summary = github.format_summary(hostile_result(markdown + HOSTILE))
        harmless = github.format_summary(hostile_result("harmless"))
        for markup in [*"<>|`*_~[]$\\", "::", "://", "www."]:
            self.assertEqual(summary.count(markup), harmless.count(markup), markup)
        self.assertIn(markdown + HOSTILE_SHOWN, html.unescape(summary))
        summary.encode("utf-8")

    def test_huge_run_fits_githubs_limit_and_counts_what_it_left_out(self):
        text = "<" * 3000
        checks = [
            CheckResult(f"{number}{text}", "shot", status, [text], log_tail=text)
            for number in range(150)
            for status in (Status.FAIL, Status.SKIP)
        ]
        summary = github.format_summary(
            result_of(
                *checks,
                actions={("", c.name): SuggestedAction(c.name) for c in checks},
                notes=[text] * 150,
            )
        )
        self.assertLess(len(summary.encode()), 1 << 20)
        omitted = re.search(r"\| FAIL .*\n\n(\d+) more did not fit", summary)
        self.assertEqual(summary.count("| FAIL |") + int(omitted[1]), 150)
