"""Manifests that are refused, and forms that read the same."""

import json

from tests.commands import needs_links, needs_linux
from tests.harness.project import UPDATE, ProjectTest, make_extra_run


def make_structural_keys(**keys):
    return {"structural": {"one": [{"metric": "clip", "min_occupancy": 0.1, **keys}]}}


def make_night_keys(**keys):
    return {"extra_runs": [{**make_extra_run("night", "four"), **keys}]}


# Keys to add to a valid manifest, or a complete file, and the expected error message.
MISSPELT = [
    ({"treshholds": {}}, "unknown key 'treshholds'; did you mean 'thresholds'?"),
    ({"thresholds": {"max_detla": 1}}, "did you mean 'max_delta'?"),
    ({"overrides": {"one": {"ignor": []}}}, "did you mean 'ignore'?"),
    (make_night_keys(capture_ofset=1), "extra_runs[0]: unknown key 'capture_ofset'"),
    (make_night_keys(screenshot_subdir="x"), "unknown key 'screenshot_subdir'"),
    (make_structural_keys(min_ocupancy=1), "did you mean 'min_occupancy'?"),
    (make_structural_keys(metric="covrage"), "did you mean 'coverage'?"),
    (make_structural_keys(max_hole_ratio=0.1), "unknown key 'max_hole_ratio'"),
    ({"structural": {"onne": []}}, "did you mean 'one'?"),
    ({"structural_only": ["onne"]}, "not a shot"),
    *(({key: {"onne": "why"}}, "not a shot") for key in ("skip", "allow_flat", "crops")),
    ({"overrides": {"onne": {}}}, "not a shot"),
    (make_night_keys(skip={"one": "of another pass"}), "not a shot of this pass"),
]
BAD_VALUES = [
    ({"shots": []}, "at least one shot"),
    ({"shots": "one"}, "shots: expected a list"),
    ({"shots": [1]}, "shots[0]: expected a string"),
    ({"notes": 1}, "notes: expected a string"),
    ({"warmup": "10"}, "expected an integer"),
    ({"warmup": True}, "expected an integer"),
    ({"warmup": 1.5}, "expected an integer"),
    ({"warmup": -1}, "from 0"),
    ({"thresholds": None}, "expected an object"),
    ({"thresholds": {"match_pct": 100.1}}, "from 0 to 100"),
    ({"thresholds": {"max_delta": 256}}, "from 0 to 255"),
    ({"thresholds": {"psnr_db": float("nan")}}, "NaN"),
    ({"thresholds": {"psnr_db": float("-inf")}}, "Infinity"),
    ({"size": [32]}, "a list of 2"),
    ({"size": [32, 0]}, "size[1]"),
    ({"allow_flat": {"one": " "}}, "allow_flat.one: expected some text"),
    ({"skip": {"one": True}}, "skip.one: expected a string"),
    ({"command": []}, "a program"),
    ({"command": "run it"}, "expected a list"),
    ({"command": ["a\0"]}, "NUL"),
    ({"structural_only": ["one"]}, "shot 'one' is in structural_only but has no"),
    (
        {"structural_only": ["one"], "structural": {"one": []}},
        "shot 'one' is in structural_only but has no",
    ),
    ({"structural": {"one": [{"metric": "clip"}]}}, "at least one bound"),
    ({"structural": {"one": [{"min_occupancy": 0}]}}, "'metric' is missing"),
    (make_structural_keys(min_occupancy=15), "from 0 to 1"),
    (make_structural_keys(roi=[0, 0, 0, 1]), "roi[2]"),
    (make_structural_keys(bg="1,2"), "r,g,b"),
    ({"size": [32, 24], "overrides": {"one": {"ignore": [[0, 0, 32, 24]]}}}, "whole 32x24 frame"),
    ({"extra_runs": [{"name": "night", "shots": ["four"]}]}, "'demo_args' is missing"),
    (make_night_keys(demo_args="--night"), "expected a list"),
    (make_night_keys(shots=["four", "five"], capture_offset=-1), "cannot hold 2 shots"),
]
BAD_NAMES = [
    *(({"shots": [label]}, "separator") for label in ("../up", "/root", "a\\b", "a\nb")),
    ({"shots": [".hidden"]}, "dot"),
    ({"shots": [""]}, "blank"),
    ({"shots": ["é" * 150]}, "bytes long"),
    ({"shots": ["\ud800"]}, "surrogate"),
    ({"shots": ["one", "ONE"]}, "duplicate name"),
    ({"shots": ["\u00e9", "e\u0301"]}, "duplicate name"),
    ({"shots": ["one", "one__crop_c"], "crops": {"one": ["c"]}}, "duplicate name"),
    ({"crops": {"one": ["../c"]}}, "separator"),
    ({"target": "../tool"}, "separator"),
    (make_structural_keys(metric="../x"), "separator"),
    (make_night_keys(shots=["One"]), "duplicate name"),
    (make_night_keys(name="../night"), "separator"),
    (
        {"extra_runs": [make_extra_run("night", "a"), make_extra_run("night", "b")]},
        "duplicate name",
    ),
    *(
        ({"screenshot_subdir": path}, "strictly inside")
        for path in (".", "..", "a/..", "a/../../b", "..\\b", "/shots", "C:shots")
    ),
]
BAD_FILES = [
    (b"", "not valid JSON"),
    (b'{"shots": ["one",]}', "line 1"),
    (b'{"shots": ["\xe9"]}', "not valid JSON"),
    (b"[" * 100_000, "not valid JSON"),
    (b"[]", "expected an object"),
    (b"{}", "'shots' is missing"),
    (b'{"shots": ["one"], "shots": ["two"]}', "duplicate key 'shots'"),
    (b'{"shots": ["one"], "warmup": 1e999}', "expected an integer"),
    (b'{"shots": ["one"]}' + b" " * 2**20, "1 MiB"),
]


class RefusedManifestTest(ProjectTest):
    def test_each_validation_error_names_its_file(self):
        expected = {}
        for number, (content, phrase) in enumerate(MISSPELT + BAD_VALUES + BAD_NAMES + BAD_FILES):
            if isinstance(content, dict):
                content = json.dumps({"shots": ["one"], **content})
            path = f"creations/demos/bad{number}/test/references/manifest.json"
            expected[f"bad{number}"] = self.write(path, content), phrase
        for args in ((), UPDATE):
            result = self.assert_fails(["--all", *args], 2)
            for name, (path, phrase) in expected.items():
                with self.subTest(phrase, args=args):
                    self.assertEqual(result.statuses[name], "ERROR")
                    (reason,) = result.checks[name]["reasons"]
                    self.assertIn(f"{path}: ", reason)
                    self.assertIn(phrase, reason)

    def test_invalid_manifest_prints_one_error_line_before_build(self):
        self.install("tools/cmake")
        self.demo.write_manifest(**make_night_keys(treshholds={}))
        for args in ((), UPDATE):
            result = self.assert_fails(args, 2, "treshholds", build=True)
            self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1))
        self.assertEqual(self.get_calls(), [])

    @needs_linux("file names in the locale's encoding")
    def test_text_that_locale_cannot_encode_is_refused(self):
        ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        for keys in (
            {"shots": ["é"]},
            {"screenshot_subdir": "é"},
            make_night_keys(demo_args=["é"]),
        ):
            self.demo.write_manifest(**keys)
            self.assert_fails([], 2, "PYTHONUTF8=1", env=ascii_only)

    @needs_links
    def test_screenshot_directory_linked_outside_is_refused(self):
        unrelated_file = self.write("elsewhere/screenshots/screenshot_1.png", "precious")
        (self.demo.executable_directory / "save_files").symlink_to(self.directory / "elsewhere")
        for args in ((), UPDATE):
            self.assert_fails(args, 2, "screenshot_subdir", "link")
        self.assertEqual(unrelated_file.read_text(), "precious")


class AcceptedManifestTest(ProjectTest):
    def test_encodings_comments_and_integral_floats_are_accepted(self):
        manifest = {
            "$schema": "é",
            "shots": ["one", "two", "three"],
            "warmup": 7.0,
            "thresholds": {"_why": [], "max_delta": 64.0, "match_pct": 99},
            "skip": {"_none": "for now"},
            "overrides": {"one": {"thresholds": {"match_pct": 99.5}}},
        }
        text = json.dumps(manifest, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
            self.write(self.demo.manifest, text.encode(encoding))
            self.assert_passes()
        self.assertEqual(self.get_arguments()[0], ["--auto-screenshot", "7"])
