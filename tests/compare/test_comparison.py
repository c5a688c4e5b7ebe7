import gc
import random
import threading
import weakref
from unittest import mock

from render_verify import Flat, Measured, RenderVerifyError, Thresholds, compare_files, read_png
from render_verify.compare import pair as comparison
from render_verify.compare.delta import bands, measurement
from render_verify.compare.delta import diff as diff_module
from render_verify.compare.flat import describe_flat
from render_verify.compare.pair import compare_images
from render_verify.compare.policy import Policy
from render_verify.png import pair
from render_verify.png.decode import Image
from tests import oracle, pictures
from tests.commands import CommandTest


# The low limits send small pictures down the two-core paths of large ones.
@mock.patch.object(comparison, "_MIN_PIXELS_FOR_THREAD", 1)
@mock.patch.object(pair, "_MIN_BYTES_FOR_OFFLOADING", 200)
@mock.patch.object(pair, "_MIN_SHARED_GAP", 16)
class ComparisonProperties(CommandTest):
    def assert_like_oracle(self, first, second, tolerance=8, ignore=()):
        """Compare the files `first` and `second` on one core and on two, once in strips."""
        paths = self.write("a.png", first), self.write("b.png", second)
        diff = self.directory / "diff.png"
        a, b = oracle.decode(first), oracle.decode(second)
        signed = oracle.compute_signed_deltas(first, second, ignore, (a, b))
        deltas = {point: list(map(abs, delta)) for point, delta in signed.items()}
        if not deltas:
            with self.assertRaisesRegex(RenderVerifyError, "cover the whole"):
                compare_files(*paths, ignore=ignore)
            return
        is_flat = oracle.is_flat(a, ignore) or oracle.is_flat(b, ignore)
        self.assertIsInstance(compare_files(*paths, ignore=ignore), Flat if is_flat else Measured)

        def compare_on_both(thresholds):
            results, diffs = [], set()
            for jobs in 1, 2:
                options = {"ignore": ignore, "allow_flat": True, "diff_path": diff, "jobs": jobs}
                strip_pixels = len(a[0]) * (7 if jobs == 1 + len(first) % 2 else len(a))
                with mock.patch.object(measurement, "_MAX_STRIP_PIXELS", strip_pixels):
                    results.append(compare_files(*paths, thresholds, **options))
                diffs.add(read_png(diff) if diff.exists() else None)
            self.assertEqual((vars(results[0]), len(diffs)), (vars(results[1]), 1))
            return results[1]

        result = compare_on_both(Thresholds(per_pixel_tol=tolerance, max_delta=0))
        match_pct, max_delta, psnr_db = oracle.compute_metrics(deltas, tolerance)
        self.assertEqual((result.match_pct, result.max_delta), (match_pct, max_delta))
        self.assertAlmostEqual(result.psnr_db, psnr_db, places=9)
        self.assertEqual(result.passed, max_delta == 0)
        self.assertEqual(diff.exists(), max_delta > 0)
        if max_delta:
            self.assertEqual(
                (result.changed_px, result.changed_region), oracle.locate_change(deltas)
            )
            self.assertEqual(
                oracle.decode(diff.read_bytes()), oracle.render_diff(deltas, *result.size)
            )
        if result.change_kind == "translation":
            counts = (
                oracle.count_unexplained_samples(a, b, offset, tolerance, ignore)
                for offset in (result.offset, (0, 0))
            )
            self.assertLessEqual(20 * next(counts), next(counts))
        elif max_delta and result.change_kind != "edge_noise":
            self.assertEqual(result.change_kind, oracle.classify_by_extent(signed, *result.size))
        is_edge_noise = not max_delta or result.change_kind == "edge_noise"
        may_be_noise = result.change_kind == "translation"

        result = compare_on_both(Thresholds(tolerance, 0, 255, 0))
        patches, shift = oracle.find_patches(deltas, tolerance), oracle.compute_mean_shift(signed)
        largest = max(patches, default=(0,))[0]
        self.assertEqual(
            (result.passed, result.patch_px, result.mean_shift), (True, largest, shift)
        )
        self.assertIn((largest, result.patch_region), patches or [(0, None)])
        self.assertEqual(diff.exists(), result.drift)
        if is_edge_noise:  # the thresholds that the rule replaces would have failed
            result = compare_on_both(Thresholds(tolerance, max_delta=0, allow_edge_noise=True))
            self.assertEqual((result.passed, result.patch_px), (True, largest))
        if largest > 16 or shift > 0.5:
            self.assertTrue(result.drift)
        elif not may_be_noise:
            self.assertEqual(result.drift, not is_edge_noise)

    def test_picture_against_a_changed_copy(self):
        for seed in range(220):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                form, size = pictures.any_format(rng), pictures.any_size(rng)
                first = second = form.any_picture(*size)
                for _ in range(rng.randint(0, 3)):
                    second = form.add_random_patch(second)
                filters = pictures.any_filters(rng)
                others = filters if rng.random() < 0.8 else pictures.any_filters(rng)
                ignore = [
                    pictures.make_random_region(rng, *size) for _ in range(rng.choice([0, 0, 1, 3]))
                ]
                files = form.encode(first, filters), form.encode(second, others)
                self.assert_like_oracle(*files, rng.choice([0, 8, 100, 255]), ignore)

    def test_unrelated_pictures_in_unrelated_encodings(self):
        for seed in range(80):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                size, files = pictures.any_size(rng), []
                for form in pictures.any_format(rng), pictures.any_format(rng):
                    filters, interlaced = pictures.any_filters(rng), rng.random() < 0.3
                    files.append(form.encode(form.any_picture(*size), filters, interlaced))
                self.assert_like_oracle(
                    *files, ignore=[pictures.make_random_region(rng, *size)] * (seed % 2)
                )

    def test_wide_frames_with_changes_far_apart(self):
        for seed in range(6):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                form = pictures.Format(rng, (oracle.RGB, oracle.RGBA)[seed % 2], 8)
                first = (form.make_blocks, form.make_blocks, form.bands)[seed % 3](350, 48)
                second = [list(row) for row in first]
                for y in rng.randrange(5), rng.randrange(42, 48):
                    second[y][rng.randrange(350)] = form.make_random_pixel()
                filters = pictures.any_filters(rng)
                self.assert_like_oracle(form.encode(first, filters), form.encode(second, filters))

    def test_flat_shaded_patch_in_each_channel_alone(self):
        first = [[(90, 90, 90, 200)] * 60 + [(0, 0, 0, 255)] * 60] * 9
        for channel in range(4):
            pixel = tuple(value + 20 * (c == channel) for c, value in enumerate(first[0][0]))
            second = first[:3] + [[pixel] * 7 + first[0][7:]] * 3 + first[6:]
            files = (oracle.encode(p, oracle.RGBA, filters=[oracle.SUB]) for p in (first, second))
            self.assert_like_oracle(*files)

    def test_change_that_equal_lines_carry_downwards(self):
        for kind in oracle.UP, oracle.PAETH:
            first, second = pictures.checker(20, 90), pictures.checker(20, 90)
            for y in range(3, 80):
                second[y] = [tuple(value + 9 for value in pixel) for pixel in second[y]]
            files = (oracle.encode(picture, filters=[kind]) for picture in (first, second))
            self.assert_like_oracle(*files)

    def test_large_shifts_in_both_directions(self):
        rng = random.Random(1)
        for height, repeats in (300, 1), (2, 300):
            rows = [[(255, 0, rng.randrange(256)) for _ in range(3)] for _ in range(height)]
            first = [row for row in rows for _ in range(repeats)]
            second = [[(0, 250, blue) for _, _, blue in row] for row in first]
            self.assert_like_oracle(oracle.encode(first), oracle.encode(second))
            self.assert_like_oracle(oracle.encode(second), oracle.encode(first))

    def test_dense_rows_that_differ_in_few_columns(self):
        for seed in range(8):
            with self.subTest(seed=seed), mock.patch.object(bands, "_MAX_BLOCK_PIXELS", 1000):
                rng = random.Random(seed)
                form = pictures.Format(rng, (oracle.RGB, oracle.RGBA)[seed % 2], 8)
                first = form.noise(300, 12)
                second, edges = (
                    [list(row) for row in first],
                    [127, 128, 255, 256, 299, 0][: seed + 1],
                )
                for row in second:
                    for x in rng.sample(edges, rng.randint(0, 1)):
                        row[x] = (*row[x][:-1], row[x][-1] ^ 0x55)
                doubled = (
                    [row for row in p for _ in range(1 + seed // 4)] for p in (first, second)
                )
                self.assert_like_oracle(*(form.encode(p, [oracle.SUB]) for p in doubled))

    def test_16_bit_samples_that_differ_in_their_low_bytes(self):
        for seed in range(40):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                kind = rng.choice([kind for kind, depth in oracle.FORMATS if depth == 16])
                form = pictures.Format(rng, kind, 16, transparent=seed % 3 == 0)
                first = form.any_picture(rng.randint(1, 9), rng.randint(1, 9))
                flips = [0] * rng.choice([1, 30]) + [1, 0x80, 0x101]
                second = [[tuple(v ^ rng.choice(flips) for v in p) for p in row] for row in first]
                filters, interlaced = pictures.any_filters(rng), seed % 5 == 0
                files = (form.encode(picture, filters, interlaced) for picture in (first, second))
                self.assert_like_oracle(*files, tolerance=0)

    def test_one_pixel_anywhere_is_not_flat(self):
        for y, x, interlaced in ((y, x, i) for y in range(9) for x in range(9) for i in (0, 1)):
            picture = pictures.flat(9, 9, (5, 6, 7, 255))
            picture[y][x] = (5, 6, 7, 254)
            path = self.write("a.png", oracle.encode(picture, oracle.RGBA, 8, [x % 5], interlaced))
            self.assertTrue(compare_files(path, path).passed, (x, y))

    def test_flat_picture_is_flat_in_every_encoding(self):
        rng = random.Random(3)
        for colour_type, depth in oracle.FORMATS:
            form = pictures.Format(rng, colour_type, depth)
            for kind in oracle.FILTERS:
                picture = pictures.flat(13, 9, form.make_random_pixel())
                path = self.write("a.png", form.encode(picture, [kind], rng.random() < 0.4))
                self.assertIsInstance(compare_files(path, path), Flat)

    def test_equal_lines_under_another_palette_or_transparency_differ(self):
        indexes, colours = [[(0,), (1,)]], (b"PLTE", b"abcdef")
        for picture, kind, first, second in (
            (indexes, oracle.PALETTE, [colours], [(b"PLTE", b"abcxyz")]),
            (indexes, oracle.PALETTE, [colours, (b"tRNS", b"a")], [colours, (b"tRNS", b"z")]),
            (indexes, oracle.GREY, [], [(b"tRNS", b"\0\1")]),
            ([[(0, 0, 0), (1, 2, 3)]], oracle.RGB, [(b"tRNS", bytes(6))], []),
        ):
            self.assert_like_oracle(
                *(oracle.encode(picture, kind, extra=e) for e in (first, second))
            )

    def test_flat_check_scans_each_unchecked_image_once(self):
        image = Image(oracle.encode([[(0, 0, 0), (0, 0, 0), (9, 9, 9)]]), "")
        for is_checked, count in (False, 1), (True, 0):
            with mock.patch.object(image, "scan_pixels", wraps=image.scan_pixels) as scan:
                self.assertTrue(
                    compare_images(image, image, Policy(), is_actual_checked=is_checked)
                )
            self.assertEqual(scan.call_count, count)
        self.assertTrue(describe_flat(image, comparison.build_ignore_mask(image, [(2, 0, 1, 1)])))
        flat = Image(oracle.encode(pictures.flat(3, 1)), "")
        self.assertIsInstance(compare_images(image, flat, Policy(), is_actual_checked=True), Flat)

    def test_images_are_freed_without_a_garbage_collection(self):
        form = pictures.Format(random.Random(0), oracle.RGB, 8)
        files = [form.encode(form.noise(40, 30), [oracle.PAETH]) for _ in range(2)]
        gc.disable()
        self.addCleanup(gc.enable)
        for thresholds in Thresholds(), Thresholds(8, 0, 255, 0), Thresholds(allow_edge_noise=True):
            images = [Image(data, "") for data in files]
            references = list(map(weakref.ref, images))
            compare_images(*images, Policy(thresholds), str(self.directory / "diff.png"))
            del images
            self.assertEqual([reference() for reference in references], [None, None])

    def test_noisy_diff_is_stored_and_smooth_diff_is_deflated(self):
        form = pictures.Format(random.Random(0), oracle.RGB, 8)
        noise = form.noise(90, 20)
        brighter = [
            [tuple(min(255, value + 1) for value in pixel) for pixel in row] for row in noise
        ]
        for other, is_stored in (form.noise(90, 20), True), (brighter, False):
            files = oracle.encode(noise), oracle.encode(other)
            with mock.patch.object(diff_module, "_MIN_STORED_PIXELS", 1):
                self.assert_like_oracle(*files)
                paths = (self.directory / name for name in ("a.png", "b.png"))
                compare_files(*paths, diff_path=self.directory / "diff.png")
            size = (self.directory / "diff.png").stat().st_size
            self.assertEqual(size > 3 * 90 * 20, is_stored)

    def test_two_palette_entries_of_one_colour_are_flat(self):
        data = oracle.encode([[(0,), (1,)]], oracle.PALETTE, extra=[(b"PLTE", b"abcabc")])
        path = self.write("a.png", data)
        self.assertIsInstance(compare_files(path, path), Flat)

    def test_program_with_other_threads_is_not_forked(self):
        form = pictures.Format(random.Random(0), oracle.RGB, 8)
        files = [form.encode(form.noise(20, 20), [oracle.SUB]) for _ in range(2)]
        finished = threading.Event()
        thread = threading.Thread(target=finished.wait)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(finished.set)
        with mock.patch("os.fork", side_effect=AssertionError, create=True):
            self.assert_like_oracle(*files)
