import base64
import hashlib
import io
import itertools
import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

from render_verify import read_png, write_png
from render_verify.report.page import writer
from render_verify.results import CheckResult, RunResult, Status, SuggestedAction
from tests.commands import CommandTest

HOSTILE = "</script><img src=x onerror=alert(1)><!-- ]]> &amp; \x00\x1b[1m\udcff\uffff\n::error::x"
HOSTILE_SHOWN = (
    "</script><img src=x onerror=alert(1)><!-- ]]> &amp; \\x00\\x1b[1m\\udcff\\uffff\n::error::x"
)


def hostile_result(text=HOSTILE):
    """Return a run with `text` in every field that can contain a user's text."""
    check = CheckResult(
        text,
        "shot",
        Status.FAIL,
        [text],
        demo=text,
        metrics={text: text},
        artifacts={"actual": text, "log": text},
        log_tail=text,
    )
    skip = CheckResult(text, "shot", Status.SKIP, [text])
    actions = {(text, text): SuggestedAction(text, text, text, [text])}
    metadata = dict.fromkeys(("commit", "host", "time"), text)
    return RunResult("render-verify", text, [check, skip], [text], actions, metadata)


def result_of(*checks, **details):
    return RunResult("render-verify", "IRDemo", checks, **details)


class ParsedPage(HTMLParser):
    """A written page: its `tags` with their attributes, and the text of each by id, else by tag."""

    def __init__(self, result, prepare=lambda page: None):
        super().__init__()
        self.tags, self.texts = [], {}
        out = io.BytesIO()
        page = writer.Page(out)
        prepare(page)
        self.draft = out.getvalue().decode()
        page.finish(result)
        self.source = out.getvalue().decode()
        self.feed(self.source)
        self.report = json.loads(self.texts["report"])
        self.rows = self.report["rows"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.tags:
            tag, attributes = self.tags[-1]
            self.texts.setdefault(attributes.get("id", tag), data)

    @property
    def images(self):
        encoded = re.findall(r"data:image/png;base64,([^<]+)<", self.source)
        return [base64.b64decode(text) for text in encoded]


class PageTest(CommandTest):
    def make_png(self, name, shade):
        path = self.directory / name
        write_png(path, 2, 1, bytes([shade, 0, 0, 0, 0, 255]), 3)
        return path

    def make_check(self, name, status=Status.FAIL, metrics=None, kind="shot", **files):
        artifacts = {role: str(path) for role, path in files.items()}
        return CheckResult(name, kind, status, metrics=metrics, artifacts=artifacts)

    def test_crashes_then_failures_sort_first_and_other_rows_are_stable(self):
        statuses = [Status.SKIP, Status.ERROR, Status.PASS, Status.FAIL, Status.CRASH]
        page = ParsedPage(
            result_of(*(self.make_check(status.value, status) for status in statuses))
        )
        self.assertEqual([r["name"] for r in page.rows], ["CRASH", "ERROR", "FAIL", "SKIP", "PASS"])

    def test_rows_sort_by_changed_fraction(self):
        expected = [
            CheckResult("build", "run", Status.ERROR),
            CheckResult("blank", "shot", Status.FAIL, cause="flat"),
            self.make_check("most", metrics={"match_pct": 60, "psnr_db": 30}),
            self.make_check("strong", metrics={"match_pct": 99, "psnr_db": 20}),
            self.make_check("faint", metrics={"match_pct": 99, "psnr_db": 40}),
            self.make_check("structural", metrics={"match_pct": "not a number"}, kind="structural"),
            self.make_check(
                "drift", Status.PASS, {"match_pct": 98, "psnr_db": "inf", "drift": True}
            ),
            self.make_check("pass", Status.PASS, {"match_pct": 97, "drift": False}),
        ]
        page = ParsedPage(result_of(*reversed(expected)))
        self.assertEqual([row["name"] for row in page.rows], [check.name for check in expected])

    def test_drifting_changed_and_acceptable_rows_have_images_too(self):
        paths = [self.make_png(f"{shade}.png", shade) for shade in range(4)]
        result = result_of(
            self.make_check("drift", Status.PASS, {"drift": True}, actual=paths[0]),
            self.make_check(
                "change", Status.PASS, {"change": "added"}, "reference", actual=paths[1]
            ),
            self.make_check("new", Status.SKIP, actual=paths[2]),
            self.make_check("same", Status.PASS, {"drift": False}, actual=paths[3]),
            actions={("", "new"): SuggestedAction("render-verify --accept", "new@12")},
        )
        self.assertCountEqual(ParsedPage(result).images, [path.read_bytes() for path in paths[:3]])

    def test_images_that_were_embedded_early_are_not_written_again(self):
        paths = [self.make_png(f"{shade}.png", shade) for shade in range(3)]
        late, early = (self.make_check(path.name, actual=path) for path in paths[:2])
        passed = self.make_check("passed", Status.PASS, actual=paths[2])
        result = result_of(late, early, passed)
        page = ParsedPage(result, lambda page: [page.embed(c) for c in (early, passed, early)])
        self.assertEqual(page.draft.count("base64,"), 1)
        self.assertEqual(page.images, [paths[1].read_bytes(), paths[0].read_bytes()])
        ids = [row["images"]["actual"]["id"] for row in page.rows[:2]]
        self.assertEqual(ids, ["image-1", "image-0"])

    def test_early_embedding_stops_at_half_of_the_size_limit(self):
        paths = [self.make_png(f"{shade}.png", shade) for shade in range(1, 9)]
        checks = [self.make_check(path.name, actual=path) for path in paths]
        with mock.patch.object(writer, "MAX_EMBEDDED_BYTES", 4 * paths[0].stat().st_size):
            page = ParsedPage(result_of(*checks), lambda page: list(map(page.embed, checks[::-1])))
        self.assertEqual(page.images, [paths[index].read_bytes() for index in (7, 6, 0, 1)])

    def test_file_that_changed_since_it_was_embedded_is_embedded_again(self):
        path = self.make_png("shot.png", 1)
        first, check = path.read_bytes(), self.make_check("a", actual=path)
        # The same size and the same last bytes, as if the checksums had collided.
        second = first[:42] + bytes([first[42] ^ 1]) + first[43:]

        def embed_then_rewrite(page):
            page.embed(check)
            path.write_bytes(second)
            os.utime(path, (1, 1))

        page = ParsedPage(result_of(check), embed_then_rewrite)
        self.assertEqual(page.images, [first, second])
        self.assertEqual(page.rows[0]["images"]["actual"]["id"], "image-1")

    def test_large_diff_is_omitted_unless_the_page_cannot_compute_it(self):
        image = self.make_png("image.png", 1)
        diff = self.write("diff.png", image.read_bytes() + bytes(999))
        deep_image = self.write("deep.png", image.read_bytes()[:24] + b"\x10")
        for pair, has_diff in (
            ({"reference": image, "actual": image}, False),
            ({"reference": deep_image, "actual": deep_image}, True),
            ({"actual": image}, True),
        ):
            (row,) = ParsedPage(result_of(self.make_check("a", diff=diff, **pair))).rows
            self.assertEqual("diff" in row["images"], has_diff, pair)

    def test_expected_failure_has_images_but_needs_no_review(self):
        path = self.make_png("a.png", 1)
        checks = self.make_check("pass", Status.PASS), self.make_check("a", Status.XFAIL, diff=path)
        page = ParsedPage(result_of(*checks, actions={("", "a"): SuggestedAction("rv", "a@12")}))
        self.assertEqual(page.images, [path.read_bytes()])
        self.assertEqual((page.rows[0]["result"], page.rows[0]["needs_review"]), ("XFAIL", False))

    def test_ungrouped_failures_sort_before_groups_and_small_groups_before_large(self):
        checks = [
            self.make_check(f"{group}{index}", metrics={"change_group": group, "match_pct": index})
            for group, size in (("large", 3), ("small", 2), ("single", 1))
            for index in reversed(range(size))
        ]
        group_actions = {("", "large"): SuggestedAction("rv --accept", "large@12")}
        page = ParsedPage(result_of(*checks, self.make_check("other"), group_actions=group_actions))
        self.assertEqual(
            [f"{row['name']} {row['group_index']}" for row in page.rows],
            ["single0 None", "other None", "small0 0", "small1 0"]
            + [f"large{index} 1" for index in range(3)],
        )
        arguments = [group["action"]["accept_argument"] for group in page.report["groups"]]
        self.assertEqual(arguments, ["", "large@12"])

    def test_size_limit_favours_small_groups_and_then_diffs(self):
        roles, shades = ("reference", "actual", "diff"), itertools.count(1)
        checks = []
        for group, size in (("large", 30), ("small", 2)):
            for index in range(size):
                paths = {r: self.make_png(f"{group}{index}{r}.png", next(shades)) for r in roles}
                paths["actual"].write_bytes(paths["actual"].read_bytes() + bytes(99))
                checks.append(self.make_check(f"{index}", metrics={"change_group": group}, **paths))
        for expected in ([roles] * 2 + [()] * 30, [roles] * 12 + [("diff",)] * 20):
            pairs = zip(checks[30:] + checks[:30], expected)
            limit = sum(Path(c.artifacts[r]).stat().st_size for c, subset in pairs for r in subset)
            with mock.patch.object(writer, "MAX_EMBEDDED_BYTES", limit):
                rows = ParsedPage(result_of(*checks)).rows
            embedded = [tuple(r for r in roles if "id" in row["images"][r]) for row in rows]
            self.assertEqual(embedded, expected)

    def test_different_files_with_equal_checksums_are_both_embedded(self):
        first = self.make_png("first.png", 1).read_bytes()
        second = first[:42] + bytes([first[42] ^ 1]) + first[43:]
        paths = {"reference": self.write("a.png", first), "actual": self.write("b.png", second)}
        page = ParsedPage(result_of(self.make_check("a", **paths)))
        self.assertEqual(page.images, [first, second])

    def test_other_image_format_is_embedded_as_png(self):
        path = self.write("a.ppm", b"P6 2 1 255\nabcdef")
        (image,) = ParsedPage(result_of(self.make_check("a", actual=path))).images
        self.assertTrue(image.startswith(b"\x89PNG"))
        self.assertEqual(read_png(self.write("a.png", image)), (2, 1, 3, b"abcdef"))

    def test_only_the_files_of_failures_are_embedded_and_as_they_are(self):
        failed, passed = self.make_png("failed.png", 1), self.make_png("passed.png", 2)
        failed.write_bytes(failed.read_bytes() + b"after the end")
        rows = (
            self.make_check("a", Status.PASS, actual=passed),
            self.make_check("b", actual=failed, log=passed),
        )
        page = ParsedPage(result_of(*rows))
        self.assertEqual(page.images, [failed.read_bytes()])
        self.assertEqual(page.rows[0]["images"], {"actual": {"id": "image-0", "size": [2, 1]}})

    def test_equal_files_are_embedded_once(self):
        one, copy, other = (
            self.make_png("one.png", 1),
            self.make_png("copy.png", 1),
            self.make_png("other.png", 2),
        )
        rows = (
            self.make_check("a", reference=one, actual=other),
            self.make_check("b", reference=one, actual=copy),
        )
        page = ParsedPage(result_of(*rows))
        self.assertEqual(page.images, [one.read_bytes(), other.read_bytes()])
        self.assertEqual({image["id"] for image in page.rows[1]["images"].values()}, {"image-0"})

    def test_unreadable_image_has_error_message(self):
        truncated = self.make_png("complete.png", 1).read_bytes()[:20]
        for path, phrase in (
            (self.directory / "gone.png", "did not exist"),
            (self.write("lfs.png", "version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
            (self.write("text.png", "<html>"), "not a PNG"),
            (self.write("short.png", truncated), "truncated"),
            (self.directory, ""),
        ):
            with self.subTest(path.name):
                page = ParsedPage(result_of(self.make_check("a", actual=path)))
                self.assertIn(phrase, page.rows[0]["images"]["actual"]["error"])
                self.assertEqual(page.images, [])

    def test_images_past_size_limit_are_omitted(self):
        first, second = self.make_png("first.png", 1), self.make_png("second.png", 2)
        with mock.patch.object(writer, "MAX_EMBEDDED_BYTES", first.stat().st_size + 1):
            page = ParsedPage(
                result_of(self.make_check("a", actual=first), self.make_check("b", actual=second))
            )
        self.assertEqual(page.images, [first.read_bytes()])
        self.assertIn("size limit", page.rows[1]["images"]["actual"]["error"])

    def test_users_text_adds_no_markup(self):
        page, harmless = ParsedPage(hostile_result()), ParsedPage(hostile_result("harmless"))
        self.assertEqual(page.tags, harmless.tags)
        self.assertEqual(page.source.count("<"), harmless.source.count("<"))
        self.assertEqual(page.rows[0]["log_tail"], HOSTILE_SHOWN)
        self.assertEqual(page.rows[0]["name"], HOSTILE_SHOWN.replace("\n", "\\n"))
        self.assertEqual(page.report["notes"], [HOSTILE_SHOWN])

    def test_redact_applies_to_all_strings_and_images_are_still_embedded(self):
        result = hostile_result("/private/project")
        result.checks.append(self.make_check("a", actual=self.make_png("private.png", 1)))
        out = io.BytesIO()
        writer.write(result, out, redact=lambda text: text.replace("private", "<redacted>"))
        self.assertNotIn(b"private", out.getvalue())
        self.assertIn(b"/\\u003credacted>/project", out.getvalue())
        self.assertEqual(out.getvalue().count(b"base64,"), 1)

    def test_numbers_that_json_lacks_become_text(self):
        metrics = {"ratio": float("nan"), "range": [float("inf")]}
        page = ParsedPage(result_of(CheckResult("a", "structural", Status.FAIL, metrics=metrics)))
        self.assertEqual(page.rows[0]["metrics"], {"ratio": "nan", "range": ["inf"]})

    def test_policy_allows_only_embedded_code(self):
        page = ParsedPage(result_of())
        (policy,) = (tag["content"] for _, tag in page.tags if "http-equiv" in tag)
        self.assertTrue(policy.startswith("default-src 'none';"))
        self.assertNotIn("unsafe", policy)
        digests = (hashlib.sha256(page.texts[n].encode()) for n in ("style", "decoder", "script"))
        hashes = (f"'sha256-{base64.b64encode(digest.digest()).decode()}'" for digest in digests)
        self.assertIn("style-src {}; script-src {} {};".format(*hashes), policy)
        self.assertNotRegex(page.source, "https?://")

    def test_run_with_no_checks_has_not_passed(self):
        self.assertFalse(ParsedPage(result_of()).report["passed"])

    def test_modules_require_exactly_the_names_that_earlier_modules_export(self):
        source = ParsedPage(result_of()).source
        modules = re.findall(r'\(\(module\) => {(.*?)}\)\(modules\["(.*?)"\]', source, re.DOTALL)
        script_names = [f"./{path.name}" for path in Path(writer.__file__).parent.glob("*.js")]
        self.assertCountEqual([name for _, name in modules], script_names)
        exported, imported = set(), set()
        for text, module_name in modules:
            for names, dependency in re.findall(r'const {([^}]*)} = require\("(.*?)"\)', text):
                imported |= {(dependency, name) for name in re.findall(r"\w+", names)}
            self.assertEqual(imported - exported, set(), module_name)
            (names,) = re.findall(r"module.exports = {([^}]*)}", text)
            exported |= {(module_name, name) for name in re.findall(r"\w+", names)}
        self.assertEqual({module_name for module_name, _ in exported - imported}, {"./page.js"})
