"""The table and the reports of a run."""

import os
from xml.etree import ElementTree

from tests.commands import TIMEOUT_SECONDS, build_command_line, build_environment, run_tool
from tests.harness.frames import CHANGED, ONE, THREE, TWO
from tests.harness.programs import WINDOWS
from tests.harness.project import ProjectTest, format_screenshot_log, make_save_action
from tests.terminal import Terminal

REPORTS = ("--junit", "out/junit.xml", "--html", "out/page.html")
GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}


class TableTest(ProjectTest):
    def test_columns_widen_for_a_long_label(self):
        long = "l" * 34
        self.demo.write_manifest(shots=["one", long])
        self.demo.write_references(**{long: CHANGED})
        self.assertIn(
            "shot                                result     match%   max_d     psnr\n"
            "----------------------------------------------------------------------\n"
            "one                                 PASS        100.0       0      inf\n"
            f"{long}  FAIL      83.3333     255     7.78\n",
            self.verify().stdout,
        )

    def capture_terminal_output(self, **settings):
        settings = build_environment({**self.settings, "TERM": "xterm", **settings})
        command = build_command_line("render-verify", "--no-build", "--jobs", "1")
        with Terminal(command, self.directory, settings) as terminal:
            terminal.expect("shots PASS")
        return terminal.shown.decode()

    def test_colour_and_progress_are_for_terminals(self):
        self.assertRegex(self.capture_terminal_output(), r"(?s)comparing 0/3.*\x1b\[32mone")
        self.assertNotRegex(self.verify().output, r"\x1b|comparing")
        self.assertNotIn("\x1b[32m", self.capture_terminal_output(NO_COLOR="1"))

    def test_closed_stdout_ends_run_without_error_output(self):
        reader, writer = os.pipe()
        os.close(reader)
        with (self.directory / "errors").open("w+") as errors:
            process = self.start(stdout=writer, stderr=errors)
            os.close(writer)
            self.assertEqual(process.wait(TIMEOUT_SECONDS), 2)
        self.assertEqual((self.directory / "errors").read_text(), "")


class ReportTest(ProjectTest):
    def read_report(self, name):
        return (self.directory / name).read_text(encoding="utf-8")

    def test_json_report_describes_run_and_checks(self):
        self.assertIs(self.assert_passes().report["pass"], True)
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        result = self.assert_fails([], 1)
        check = result.checks["two"]
        self.assertEqual(result.report["schema"], 1)
        self.assertEqual((check["demo"], check["kind"]), ("shape_debug", "shot"))
        self.assertEqual(check["measures"]["max_delta"], 255)
        self.assertEqual(check["artifacts"].keys(), {"actual", "reference", "diff"})
        self.assertTrue(all(map(os.path.isfile, check["artifacts"].values())))

    def test_failed_run_writes_default_page_and_next_run_clears_it(self):
        page = self.demo.screenshots / "diffs/report.html"
        self.demo.configure_stub(
            make_save_action(ONE, CHANGED, THREE), make_save_action(ONE, TWO, THREE)
        )
        self.assert_fails([], 1, f"review page: {page}")
        self.assertRegex(self.read_report(page), r'"accept_argument":\W*two@')
        self.assert_passes()
        self.assertFalse(page.exists())

    def assert_reported(self, code, phrase):
        result = self.assert_fails(REPORTS, code, env=GITHUB)
        self.assertRegex(result.stdout, f"\n?::error title=.*{phrase}")
        for name in ("report.json", "out/junit.xml", "out/page.html", "summary.md"):
            self.assertIn(phrase, self.read_report(name), name)
        return result

    def test_crashed_run_writes_reports(self):
        self.demo.configure_stub(make_save_action(ONE, exit=7))
        self.assert_reported(1, "exited with code 7")

    def test_run_that_could_not_start_writes_reports(self):
        self.demo.write_manifest(shotz=[])
        self.assert_reported(2, "shotz")

    def test_passing_run_has_a_step_summary_and_no_annotation(self):
        self.assertNotIn("::", self.assert_passes(*REPORTS, env=GITHUB).stdout)
        self.assertIn("3 checks passed", self.read_report("summary.md"))

    def test_report_that_cannot_be_written_hides_no_verdict_and_no_other_report(self):
        blocked = ("--json", "build", *REPORTS)
        self.assert_fails(blocked, 2, "cannot write a report: build")
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assert_fails(blocked, 1, "cannot write a report", "1 of 3 shots FAIL")
        self.assertIn("<failure", self.read_report("out/junit.xml"))

    def assert_leaves_no_pass(self, run_with_reports):
        self.assert_passes(*REPORTS, "--json", "out/r.json")
        run_with_reports(*REPORTS, "--json", "out/r.json")
        self.assertEqual(list((self.directory / "out").iterdir()), [])

    def test_usage_error_leaves_no_earlier_report(self):
        self.assert_leaves_no_pass(lambda *reports: self.assert_fails(["--oops", *reports], 2))

    def test_terminated_run_leaves_no_earlier_report(self):
        def terminate_run(*reports):
            process = self.start_until_hung(*reports)
            process.terminate()
            process.wait(TIMEOUT_SECONDS)

        self.demo.configure_stub(make_save_action(ONE, TWO, THREE), make_save_action(hang=True))
        self.assert_leaves_no_pass(terminate_run)

    def test_closed_pipe_leaves_no_earlier_report(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assert_leaves_no_pass(
            lambda *reports: self.start(*reports, stdout=writer).wait(TIMEOUT_SECONDS)
        )

    def test_report_replaces_only_an_empty_file_or_one_of_its_own_kind(self):
        source = self.write("demo.py", '{"schema": "mine"}')
        for flag, other in ("--json", "--junit"), ("--junit", "--html"), ("--html", "--json"):
            self.assert_fails([flag, source], 2, "would overwrite")
            report = self.write("out/report", "")
            self.assert_passes(flag, report), self.assert_passes(flag, report)
            self.assert_fails([other, report], 2, "would overwrite")
        for arguments in ["frames", "."], ["producers", "."]:
            result = run_tool("render-audit", *arguments, "--json", source, cwd=self.directory)
            self.assert_exit(result, 2, "would overwrite")
        self.assertEqual(source.read_text(), '{"schema": "mine"}')

    def test_quiet_leaves_out_passing_and_unchanged_rows(self):
        self.assertNotIn("one", self.assert_passes("--quiet").stdout)
        self.demo.configure_stub(make_save_action(ONE, CHANGED, THREE))
        self.assertRegex(self.verify("--quiet").stdout, r"---\ntwo +FAIL.*\n\n")
        result = self.verify("--quiet", "--update-references", "--force")
        self.assertRegex(result.stdout, r"2 unchanged\n +changed +two .*\nFRAME_SAVED")

    def test_running_out_of_memory_is_an_error_row(self):
        self.preload(
            "from render_verify.evaluation import shots\n"
            "def fail(*_, **__): raise MemoryError\nshots.compare_images = fail"
        )
        self.assertEqual(
            set(self.assert_fails([], 2, "out of memory").statuses.values()), {"ERROR"}
        )

    def test_special_characters_in_labels_paths_and_logs_are_escaped(self):
        label = "::warning::<b onx='1'> ]]> & %0A | ##[error] é (x)"
        log = (
            "::stop-commands::x\n\r::add-mask::y\n</script><img src=x> ]]> \x1b]0;t\x07 \0 \udcff\n"
        )
        build = self.directory / "<i> \n::notice::z"
        if WINDOWS:
            label, build = "x='1' ]] & %0A ##[error] é (x)", self.directory / "&lt; ##[notice]z"
        self.demo.write_manifest(shots=[label])
        self.demo.write_references(**{label: ONE})
        self.demo.configure_stub(
            make_save_action(TWO, log=format_screenshot_log(label) + log, exit=1)
        )
        (self.directory / "build").rename(build)
        result = self.assert_fails([*REPORTS, "--build-dir", build], 1, env=GITHUB)
        self.assertEqual(result.statuses, {"IRShapeDebug (run)": "CRASH", label: "FAIL"})
        for line in result.output.splitlines():
            self.assertTrue(line.isprintable(), ascii(line))
            if not line.startswith("::error title=render-verify"):
                self.assertNotRegex(line, r"^\s*::|##\[")
        cases = ElementTree.parse(self.directory / "out/junit.xml").iter("testcase")
        self.assertIn(label, [case.get("name") for case in cases])
        for name in ("out/page.html", "summary.md"):
            self.assertNotRegex(self.read_report(name), "<b onx|<img src=x|<i> ")
