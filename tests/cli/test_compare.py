import itertools
import json
import os
import random
import subprocess
import sys
import zlib

from render_verify import RenderVerifyError, compare_files
from tests import oracle, pictures
from tests.commands import CommandTest, build_command_line, build_environment, needs_linux, run_tool

CHECKER = oracle.encode(pictures.checker())
CHECKER_PPM = b"P6 16 12 255\n" + oracle.flatten(pictures.checker())
BLANK = oracle.encode(pictures.flat(colour=(1, 2, 3)))


def encode_changed_checker(delta, points=((3, 2),)):
    picture = pictures.checker()
    for x, y in points:
        red, green, blue = picture[y][x]
        picture[y][x] = red + delta if red < 128 else red - delta, green, blue
    return oracle.encode(picture)


def encode_patched_checker(width, height=1, delta=9):
    """Return a frame in which a patch of up to 32 pixels passes the three metrics."""
    picture = pictures.checker(128, 96)
    for y in range(10, 10 + height):
        picture[y][20 : 20 + width] = [(r + delta, g, b) for r, g, b in picture[y][20 : 20 + width]]
    return oracle.encode(picture)


def make_diagonal_edge(flipped_rows=(), firefly=None):
    """Return two grey triangles. In `flipped_rows`, the other triangle owns the edge's pixel."""
    ends = (y + 20 + (y in flipped_rows) for y in range(64))
    picture = [[(200, 200, 200)] * end + [(30, 30, 30)] * (128 - end) for end in ends]
    picture[5][100] = firefly or picture[5][100]
    return oracle.encode(picture)


class TwoFilesTest(CommandTest):
    def run_compare(self, actual, reference, *flags):
        self.write("actual.png", actual), self.write("reference.png", reference)
        return run_tool("render-compare", "actual.png", "reference.png", *flags, cwd=self.directory)

    def test_identical(self):
        result = self.run_compare(CHECKER, CHECKER, "--diff-out", "diff.png")
        self.assert_exit(result, 0)
        self.assertEqual(result.stdout, "PASS  match=100.0%  max_delta=0  psnr=infdB\n")
        self.assertFalse((self.directory / "diff.png").exists())

    def test_failure_prints_reasons_diff_region_and_kind(self):
        result = self.run_compare(
            encode_changed_checker(150), CHECKER, "--diff-out", "out/diff.png"
        )
        self.assert_exit(result, 1)
        self.assertEqual(
            result.stdout.splitlines(),
            [
                "FAIL  match=99.8264%  max_delta=150  psnr=32.21dB",
                "  reason: max_delta 150 > 64; match_pct 99.826% < 99.9%; psnr 32.21dB < 35.0dB",
                "  diff:   out/diff.png",
                "  where:  1 pixel changed, within x,y,w,h = 3,2,1,1",
                "  change: local: red up by 150.0 levels on average in 1 pixel"
                " within x,y,w,h = 3,2,1,1",
            ],
        )
        self.assertEqual(
            oracle.decode((self.directory / "out/diff.png").read_bytes())[2][3], (255, 0, 0)
        )

    def test_pass_removes_the_diff_of_an_earlier_failure(self):
        for actual, code in (
            (encode_changed_checker(99), 1),
            (encode_changed_checker(98), 1),
            (CHECKER, 0),
        ):
            self.assert_exit(self.run_compare(actual, CHECKER, "--diff-out", "d.png"), code)
            self.assertEqual((self.directory / "d.png").exists(), bool(code))

    def test_failure_or_an_error_is_annotated_on_github(self):
        self.write("b.png", CHECKER)
        options = {"cwd": self.directory, "env": {"GITHUB_ACTIONS": "true"}}
        for data, code in (encode_changed_checker(99), 1), (CHECKER[:50], 2):
            self.write("a.png", data)
            self.assert_exit(
                run_tool("render-compare", "a.png", "b.png", **options), code, "::error "
            )
            result = run_tool("render-compare", "a.png", "b.png", "--json", **options)
            self.assertNotIn("::error", result.output)

    def test_fraction_is_not_taken_for_a_percentage(self):
        result = self.run_compare(CHECKER, CHECKER, "--threshold-match-pct", 0.999)
        self.assert_exit(result, 2, "did you mean 99.9?")

    def test_bounds_are_inclusive(self):
        self.assert_exit(self.run_compare(encode_changed_checker(8), CHECKER), 0)
        self.assert_exit(self.run_compare(encode_changed_checker(9), CHECKER), 1, "match_pct")
        self.assert_exit(
            self.run_compare(encode_changed_checker(8), CHECKER, "--threshold-match-pct", 100), 0
        )
        self.assert_exit(
            self.run_compare(encode_changed_checker(64), CHECKER, "--threshold-match-pct", 99), 0
        )
        self.assert_exit(
            self.run_compare(encode_changed_checker(65), CHECKER, "--per-pixel-tol", 65),
            1,
            "65 > 64",
        )

    def test_psnr_bound_is_inclusive(self):
        black_white = oracle.encode([[(0, 0, 0), (255, 255, 255)]])
        white_black = oracle.encode([[(255, 255, 255), (0, 0, 0)]])
        flags = "--threshold-match-pct", 0, "--threshold-max-delta", 255, "--threshold-psnr"
        self.assert_exit(self.run_compare(black_white, white_black, *flags, 0), 0, "psnr=0.0dB")
        self.assert_exit(self.run_compare(black_white, white_black, *flags, 0.001), 1, "psnr")

    def test_allow_edge_noise_replaces_three_thresholds(self):
        reference, noisy = make_diagonal_edge(), make_diagonal_edge(flipped_rows=(10, 30, 50))
        self.assert_exit(self.run_compare(noisy, reference), 1, "change: edge_noise: ")
        result = self.run_compare(noisy, reference, "--allow-edge-noise")
        self.assert_exit(result, 0)
        self.assertNotIn("drift", result.output)
        for flag, name in ("--threshold-patch-px", "patch_px"), ("--threshold-mean-shift", "mean_"):
            result = self.run_compare(noisy, reference, "--allow-edge-noise", flag, 0)
            self.assert_exit(result, 1, f"reason: {name}")
        self.assert_exit(self.run_compare(BLANK, BLANK, "--allow-edge-noise"), 1, "flat")
        self.assert_exit(
            self.run_compare(CHECKER, reference, "--allow-edge-noise"), 1, "shape mismatch"
        )

    def test_pass_that_is_not_edge_noise_drifts_or_fails(self):
        reference, firefly = make_diagonal_edge(), make_diagonal_edge(firefly=(90, 90, 90))
        result = self.run_compare(firefly, reference, "--diff-out", "diff.png")
        self.assert_exit(result, 0, "drift:  not edge noise: ", "diff:   diff.png", "change: local")
        result = self.run_compare(firefly, reference, "--allow-edge-noise")
        self.assert_exit(result, 1, "reason: not edge noise: ")

    def test_translation_in_json(self):
        rng = random.Random(0)
        picture = pictures.Format(rng, oracle.RGB, 8).noise(24, 24)
        moved = [row[-2:] + row[:-2] for row in picture[1:] + picture[:1]]
        report = json.loads(
            self.run_compare(*map(oracle.encode, (moved, picture)), "--json").stdout
        )
        self.assertEqual((report["change_kind"], report["offset"]), ("translation", [2, -1]))
        self.assertEqual(report["change_description"], "moved 2 pixels right and 1 pixel up")
        self.assertEqual(report["change_group"], report["change_description"])

    def test_either_input_may_be_uncompressed(self):
        for files in (CHECKER_PPM, CHECKER), (CHECKER, CHECKER_PPM), (CHECKER_PPM, CHECKER_PPM):
            self.assert_exit(self.run_compare(*files), 0, "max_delta=0")
        self.assert_exit(
            self.run_compare(encode_changed_checker(99), CHECKER_PPM), 1, "max_delta 99"
        )
        self.assert_exit(self.run_compare(CHECKER_PPM[:-1], CHECKER), 2, "actual.png", "truncated")

    def test_bounds_apply_before_rounding(self):
        result = self.run_compare(
            encode_changed_checker(9), CHECKER, "--threshold-match-pct", 99.8264
        )
        self.assert_exit(result, 1, "match_pct 99.826% < 99.8264%")
        result = self.run_compare(encode_changed_checker(1), CHECKER, "--threshold-psnr", 75.7351)
        self.assert_exit(result, 1, "psnr 75.735dB < 75.7351dB")

    def test_patch_drifts_unless_it_is_bounded(self):
        actual, reference = encode_patched_checker(17), encode_patched_checker(0)
        result = self.run_compare(actual, reference, "--diff-out", "diff.png")
        point = "the largest patch is within x,y,w,h = 20,10,17,1"
        self.assert_exit(result, 0, "PASS", "drift:  patch_px 17 > 16", "diff:   diff.png", point)
        self.assertTrue(json.loads(self.run_compare(actual, reference, "--json").stdout)["drift"])
        result = self.run_compare(actual, reference, "--threshold-patch-px", 16)
        self.assert_exit(result, 1, "reason: patch_px 17 > 16", point)
        result = self.run_compare(actual, reference, "--threshold-patch-px", 17)
        self.assert_exit(result, 0)
        self.assertNotIn("drift", result.output)
        result = self.run_compare(encode_patched_checker(16), reference)
        self.assert_exit(result, 0)
        self.assertNotIn("patch_px", result.output)

    def test_shift_drifts_unless_it_is_bounded(self):
        self.assert_exit(
            self.run_compare(encode_changed_checker(1), CHECKER, "--threshold-mean-shift", 0.005),
            1,
            "mean_shift 0.0052 > 0.005",
        )
        darker = oracle.encode(pictures.checker(dark=(9, 20, 30)))
        self.assertNotIn("drift", self.run_compare(darker, CHECKER).output)
        darker = oracle.encode(pictures.checker(dark=(8, 20, 30)))
        self.assert_exit(self.run_compare(darker, CHECKER), 0, "drift:  mean_shift 1.000 > 0.5")
        self.assertNotIn(
            "drift", self.run_compare(darker, CHECKER, "--threshold-mean-shift", 1).output
        )

    def test_nearly_flat_is_flat(self):
        def compare_with_itself(picture, *flags):
            return self.run_compare(*[oracle.encode(picture)] * 2, *flags)

        self.assert_exit(compare_with_itself(pictures.specks(31)), 1, "flat", "but for 31 pixels")
        self.assert_exit(compare_with_itself(pictures.specks(32)), 0)
        self.assert_exit(
            compare_with_itself(pictures.specks(32), "--per-pixel-tol", 9), 1, "within 9 of"
        )
        self.assert_exit(compare_with_itself(pictures.specks(32), "--ignore", "0,0,1,1"), 1, "flat")
        self.assert_exit(compare_with_itself(pictures.specks(1, 257, 255)), 0)

    def test_diff_never_replaces_a_file_that_may_be_a_reference(self):
        self.write("set/manifest.json", "{}")
        names = ["other.png", "other.diff.png", "far/other.png", "set/linux/a.diff.png"]
        names.append("set/linux/nested/a.diff.png")
        protected_paths = [self.write(name, BLANK) for name in names]
        if os.name != "nt":
            (self.directory / "far/diff.png").symlink_to("other.png")
            names.append("far/diff.png")
        for name, actual in itertools.product(names, (encode_changed_checker(99), CHECKER)):
            self.assert_exit(
                self.run_compare(actual, CHECKER, "--diff-out", name), 2, name, "not a diff"
            )
        with self.assertRaisesRegex(RenderVerifyError, "not a diff"):
            compare_files(
                self.directory / "actual.png",
                self.directory / "reference.png",
                diff_path=protected_paths[0],
            )
        self.assertEqual([path.read_bytes() for path in protected_paths], [BLANK] * 5)
        self.write("empty.png", b"")
        self.assert_exit(
            self.run_compare(encode_changed_checker(99), CHECKER, "--diff-out", "empty.png"), 1
        )

    def test_json(self):
        report = json.loads(self.run_compare(CHECKER, CHECKER, "--json").stdout)
        expected = {"pass": True, "match_pct": 100.0, "max_delta": 0, "psnr_db": "inf"}
        self.assertEqual(
            report, {**expected, "size": [16, 12], "patch_px": 0, "mean_shift": 0, "drift": False}
        )
        report = json.loads(
            self.run_compare(
                encode_changed_checker(70), CHECKER, "--json", "--diff-out", "d"
            ).stdout
        )
        self.assertEqual((report["pass"], report["diff_path"]), (False, "d"))
        self.assertIn("max_delta 70", report["reason"])

    def test_flat_on_either_side(self):
        for actual, reference, side in (BLANK, CHECKER, "actual"), (CHECKER, BLANK, "reference"):
            result = self.run_compare(actual, reference, "--json", "--diff-out", "diff.png")
            self.assert_exit(result, 1, f"{side} is flat", "rgb(1, 2, 3)", "16x12")
            numbers = [
                json.loads(result.stdout)[key] for key in ("match_pct", "max_delta", "psnr_db")
            ]
            self.assertEqual(numbers, [0.0, 255, 0.0])
            self.assertFalse((self.directory / "diff.png").exists())
        self.assert_exit(self.run_compare(BLANK, BLANK), 1, "flat")
        self.assert_exit(self.run_compare(BLANK, BLANK, "--allow-flat"), 0)

    def test_shape_mismatch_suspects_hidpi_only_for_one_factor(self):
        result = self.run_compare(oracle.encode(pictures.checker(32, 24)), CHECKER)
        self.assert_exit(result, 1, "shape mismatch: actual=32x24, reference=16x12", "HiDPI")
        for size in (32, 12), (17, 12), (16, 13), (17, 13), (32, 36), (160, 120), (22, 17):
            result = self.run_compare(oracle.encode(pictures.checker(*size)), CHECKER)
            self.assert_exit(result, 1, "shape mismatch")
            self.assertNotIn("HiDPI", result.output)

    def test_corrupt_file_is_error_even_against_flat_or_smaller_image(self):
        first, (_, stream), last = oracle.chunks(oracle.encode(pictures.checker(20, 20)))
        bad = oracle.assemble([first, (b"IDAT", stream[:-1] + b"?"), last])
        for other in BLANK, CHECKER:
            self.assert_exit(self.run_compare(other, bad), 2, "reference.png", "Adler-32")
        self.assert_exit(
            self.run_compare(CHECKER[:-20], CHECKER[:-20]), 2, "actual.png", "truncated"
        )

    def test_identical_files_are_decoded_only_until_proven_not_flat(self):
        stream = zlib.compress((b"\0" + bytes(range(250)) * 12) * 100)
        chunks = oracle.header(1000, 100), (b"IDAT", stream[:-1] + b"?"), (b"IEND", b"")
        self.assert_exit(self.run_compare(*[oracle.assemble(chunks)] * 2), 0)

    def test_outputs_never_overwrite_an_input(self):
        self.write("reference.png", CHECKER)
        os.link(self.directory / "reference.png", self.directory / "link.png")
        for flag, path in (
            ("--diff-out", "link.png"),
            ("--diff-out", "./actual.png"),
            ("--html", "actual.png"),
        ):
            self.assert_exit(
                self.run_compare(encode_changed_checker(99), CHECKER, flag, path),
                2,
                "overwrite an input",
            )
            self.assertEqual(
                (self.directory / "actual.png").read_bytes(), encode_changed_checker(99)
            )
            self.assertEqual((self.directory / "reference.png").read_bytes(), CHECKER)

    def test_ignore(self):
        self.assert_exit(
            self.run_compare(encode_changed_checker(99), CHECKER, "--ignore", "0,0,4,12"),
            0,
            "25.0% ignored",
        )
        self.assert_exit(
            self.run_compare(encode_changed_checker(99), CHECKER, "--ignore", "4,0,99,99"), 1
        )
        halves = "--ignore", "0,0,8,12", "--ignore", "8,0,99,99"
        self.assert_exit(
            self.run_compare(CHECKER, CHECKER, *halves), 2, "cover the whole 16x12 frame"
        )
        only_a_tile = "--ignore", "2,0,14,12", "--ignore", "0,2,2,10"
        self.assert_exit(self.run_compare(CHECKER, CHECKER, *only_a_tile), 1, "flat")

    def test_usage_errors(self):
        for flags in (
            ["--ignore", "1,2,3"],
            ["--ignore", "1,2,0,4"],
            ["--threshold-psnr", "nan"],
            ["--threshold-match-pct", "101"],
            ["--per-pixel-tol", "-1"],
            ["--allow"],
            ["--jobs", "0"],
        ):
            result = self.run_compare(CHECKER, CHECKER, *flags)
            self.assert_exit(result, 2)
            self.assertLessEqual(len(result.stderr.splitlines()), 2, result.stderr)
        missing = run_tool(
            "render-compare", "actual.png", "gone.png", "--junit", "j.xml", cwd=self.directory
        )
        self.assert_exit(missing, 2, "gone.png")
        self.assertIn("<error", (self.directory / "j.xml").read_text())
        self.assert_exit(
            run_tool("render-compare", "actual.png", ".", cwd=self.directory), 2, "two directories"
        )

    def test_heavy_modules_stay_unimported(self):
        paths = self.write("a.png", encode_changed_checker(99)), self.write("b.png", CHECKER)
        _, *command = build_command_line(
            "render-compare", *paths, "--diff-out", self.directory / "d.png"
        )
        traced = [sys.executable, "-S", "-X", "importtime", *command]
        log = subprocess.run(traced, env=build_environment(), capture_output=True, text=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        self.assertIn("render_verify.compare.delta.diff", imported)
        heavy = {"typing", "json", "pathlib", "subprocess", "pickle", "hashlib", "multiprocessing"}
        self.assertEqual(imported & heavy, set())


class TwoDirectoriesTest(CommandTest):
    def run_compare(self, files, *flags):
        for name, get_adjacent_points in files.items():
            for side, data in zip(("actual", "reference"), get_adjacent_points):
                if data is not None:
                    self.write(f"{side}/{name}", data)
        return run_tool("render-compare", "actual", "reference", *flags, cwd=self.directory)

    def test_all_pass(self):
        self.write("reference/upper.png", CHECKER)
        result = self.run_compare(
            {"a.png": (CHECKER, CHECKER), "upper.PNG": (CHECKER,), "notes.txt": (b"",)}
        )
        self.assert_exit(result, 0)
        self.assertTrue(result.stdout.endswith("[render-compare] all 2 shots PASS\n"))

    def test_each_file_gets_separate_result(self):
        files = {
            "deep/changed.png": (encode_changed_checker(99), CHECKER),
            "damaged.png": (CHECKER[:50], CHECKER),
            "flat.png": (BLANK, BLANK),
            "good.png": (CHECKER, CHECKER),
            "new.png": (CHECKER, None),
            "old.png": (None, CHECKER),
        }
        result = self.run_compare(files, "--json", "--diff-out", "diffs")
        self.assert_exit(result, 1)
        statuses = {check["name"]: check["status"] for check in json.loads(result.stdout)["checks"]}
        expected = {**dict.fromkeys(files, "FAIL"), "damaged.png": "ERROR", "good.png": "PASS"}
        self.assertEqual(statuses, expected)
        diffs = [path.name for path in (self.directory / "diffs").rglob("*.png")]
        self.assertEqual(diffs, ["changed.diff.png"])

    def test_error_alone_exits_2(self):
        self.assert_exit(
            self.run_compare({"a.png": (b"", CHECKER), "b.png": (CHECKER, CHECKER)}), 2, "empty"
        )

    @needs_linux("names that differ in letter case alone")
    def test_two_files_of_one_name_are_an_error(self):
        result = self.run_compare(
            {"a.png": (CHECKER, CHECKER), "a.PNG": (encode_changed_checker(99),)}
        )
        self.assert_exit(result, 2, "have the same name")

    def test_no_images_is_error(self):
        self.assert_exit(self.run_compare({"a.txt": (b"", b"")}), 2, "nothing to compare")

    def test_files_pair_by_stem_across_formats(self):
        files = {"a/b.ppm": (CHECKER_PPM,), "a/b.png": (None, encode_changed_checker(99))}
        self.assert_exit(
            self.run_compare(files, "--diff-out", "diffs"), 1, "a/b.ppm", "max_delta 99"
        )
        self.assertTrue((self.directory / "diffs/a/b.diff.png").exists())
        self.assert_exit(self.run_compare({"a/b.png": (None, CHECKER)}), 0, "all 1 shots PASS")
        self.assert_exit(self.run_compare({"a/b.png": (CHECKER,)}), 2, "have the same name")

    def test_unsupported_image_is_error_unless_identical(self):
        files = {"a.png": (CHECKER, CHECKER), "a.exr": (b"x", b"x"), "b.JPG": (b"x", b"x")}
        self.assert_exit(self.run_compare(files), 0, "2 skipped")
        files = {"b.JPG": (b"x", b"y"), "c.webp": (None, b"x")}
        files |= {"d.exr": (b"x",), "d.png": (None, CHECKER)}
        result = self.run_compare(files, "--json")
        checks = json.loads(result.stdout)["checks"]
        self.assert_exit(result, 2)
        self.assertEqual(
            {check["name"]: check["status"] for check in checks},
            {
                "a.png": "PASS",
                "a.exr": "SKIP",
                **dict.fromkeys(("b.JPG", "c.webp", "d.exr"), "ERROR"),
            },
        )
        for check in checks[2:]:
            self.assertIn(f"{check['name']}: ", check["reasons"][0])

    def test_diffs_inside_inputs_never_fail_later_comparison(self):
        files = {"x/y/a.png": (encode_changed_checker(99), CHECKER)}
        for diff_directory in "actual", "reference", "actual/diffs":
            self.assert_exit(
                self.run_compare(files, "--diff-out", diff_directory), 1, "1 of 1 shots"
            )
        paths = "actual/x/y/a.png", "reference/x/y/a.png", "--diff-out", "actual/single.png"
        self.assert_exit(run_tool("render-compare", *paths, cwd=self.directory), 1)
        self.assert_exit(self.run_compare({"x/y/a.png": (CHECKER,)}), 0, "all 1 shots PASS")
        self.assert_exit(
            self.run_compare({"b.diff.png": (CHECKER,)}), 1, "missing from the reference"
        )

    def test_swap_is_explained(self):
        result = self.run_compare(
            {
                "a.png": (encode_changed_checker(99), CHECKER),
                "b.png": (CHECKER, encode_changed_checker(99)),
            }
        )
        self.assert_exit(result, 1, "this capture equals the reference of shot b.png")

    def test_swap_is_explained_whatever_the_encoding(self):
        other = oracle.encode(pictures.checker(), filters=[oracle.PAETH])
        result = self.run_compare(
            {"a.png": (other, encode_changed_checker(99)), "b.png": (CHECKER, CHECKER)}
        )
        self.assert_exit(result, 1, "this capture equals the reference of shot b.png")

    def test_diffs_inside_an_input_are_not_captures_and_go_when_fixed(self):
        flags = "--diff-out", "actual/diffs"
        self.assert_exit(
            self.run_compare({"a.png": (encode_changed_checker(99), CHECKER)}, *flags), 1
        )
        self.assertTrue((self.directory / "actual/diffs/a.diff.png").exists())
        self.assert_exit(self.run_compare({"a.png": (CHECKER, CHECKER)}, *flags), 0, "all 1 shots")
        self.assertFalse((self.directory / "actual/diffs/a.diff.png").exists())

    def test_diff_never_overwrites_an_input(self):
        files = {"a.png": (encode_changed_checker(99), CHECKER), "a.diff.png": (CHECKER, CHECKER)}
        self.assert_exit(self.run_compare(files, "--diff-out", "reference"), 2, "overwrite")
        self.assertEqual((self.directory / "reference/a.diff.png").read_bytes(), CHECKER)

    def test_diff_never_removes_input_in_subdirectory(self):
        files = {"a.png": (CHECKER, CHECKER), "sub/a.diff.png": (None, CHECKER)}
        self.assert_exit(self.run_compare(files, "--diff-out", "reference/sub"), 2, "overwrite")
        self.assertEqual((self.directory / "reference/sub/a.diff.png").read_bytes(), CHECKER)

    def test_drift_is_marked_and_named_before_the_last_line(self):
        result = self.run_compare(
            {
                "a.png": (encode_patched_checker(5, 4), encode_patched_checker(0)),
                "b.png": (CHECKER, CHECKER),
            }
        )
        self.assert_exit(result, 0)
        *table, _, named, point, last = result.stdout.splitlines()
        self.assertEqual([row.endswith("drift") for row in table[2:]], [True, False])
        self.assertEqual(named, "[render-compare] drift in a.png: patch_px 20 > 16")
        self.assertIn("20,10,5,4", point)
        self.assertEqual(last, "[render-compare] all 2 shots PASS")

    @needs_linux("RLIMIT_AS")
    def test_running_out_of_memory_is_an_error_of_one_row(self):
        import resource

        def limit_memory():
            resource.setrlimit(resource.RLIMIT_AS, (100 << 20, 100 << 20))

        for side, kind in ("actual", oracle.UP), ("reference", oracle.AVERAGE):
            stream = zlib.compress((bytes([kind, 1]) + bytes(23_999)) * 4000, 1)
            chunks = oracle.header(8000, 4000), (b"IDAT", stream), (b"IEND", b"")
            (
                self.write(f"{side}/a.png", oracle.assemble(chunks)),
                self.write(f"{side}/b.png", CHECKER),
            )
        options = {"cwd": self.directory, "preexec_fn": limit_memory}
        result = run_tool("render-compare", "actual", "reference", **options)
        self.assert_exit(result, 2, "a.png: out of memory", "1 of 2 shots")
        result = run_tool("render-compare", "actual/a.png", "reference/a.png", **options)
        self.assert_exit(result, 2, "out of memory")

    def test_workers_give_the_same_report(self):
        files = {f"{n}.png": (encode_changed_checker(n % 120), CHECKER) for n in range(300)}
        reports = [self.run_compare(files, "--json", "--jobs", jobs).stdout for jobs in (1, 3)]
        self.assertEqual(len(json.loads(reports[0])["checks"]), 300)
        self.assertEqual(*reports)
