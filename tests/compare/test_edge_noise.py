"""The edge-noise rule, against a per-pixel oracle and on small rendered scenes."""

import random
import re
import unittest
from collections import Counter

from render_verify.compare.delta.bands import Delta
from render_verify.compare.edge_noise import find_failed_test
from render_verify.compare.regions import IgnoreMask
from render_verify.png.decode import Image
from render_verify.png.pair import iter_row_pairs
from tests import oracle

REASON_PATTERNS = {
    "tile_bias": r"over 4 tiles of 8x8 pixels are brighter or darker by over 1\.5 levels",
    "solid_square": r"all 5x5 pixels at \(\d+, \d+\) differ by over 8",
    "mean_shift": r"small deltas shift a channel by [\d.]+ levels",
    "edge_share": r"\d+ pixels differ, and the reference's edges allow \d+",
    "novel_pixel": r"the pixel at \(\d+, \d+\) differs by \d+, and no nearby edge explains it",
    "novel_area": r"over \d+ pixels differ where no nearby edge explains it",
    "cluster": r"a cluster at \(\d+, \d+\) has \d+ of \d+ differing pixels",
    "sharpness": r"edges are (sharper|softer) at \d+ of \d+ differing pixels",
}
# The product reports the first failed stage. The tests of one stage share a pass over the pixels.
STAGES = (
    {"tile_bias", "solid_square"},
    {"mean_shift"},
    {"edge_share"},
    {"novel_pixel", "novel_area"},
    {"cluster"},
    {"sharpness"},
)
DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1)
BACKGROUND, FOREGROUND = (40, 60, 80), (220, 200, 160)


def get_distance(first, second):
    return max(abs(p - q) for p, q in zip(first, second))


def get_neighbour(pixels, x, y, dx, dy):
    return pixels.get((x + dx, y + dy), pixels[x, y])


def get_step(pixels, x, y):
    return max(get_distance(pixels[x, y], get_neighbour(pixels, x, y, *d)) for d in DIRECTIONS)


def get_novelty(pixels, other, x, y):
    square = [get_neighbour(other, x, y, dx, dy) for dx in range(-2, 3) for dy in range(-2, 3)]
    excess = max(max(v - max(s), min(s) - v) for v, s in zip(pixels[x, y], zip(*square)))
    return excess - 4 * get_step(other, x, y)


def get_residual(a, b, x, y):
    return min(
        max(
            get_distance(a[x, y], get_neighbour(b, x, y, dx, dy)),
            get_distance(b[x, y], get_neighbour(a, x, y, -dx, -dy)),
        )
        for dx, dy in [(0, 0), *DIRECTIONS]
    )


def get_failed_tests(actual, reference, regions=()):
    """Apply every test of docs/edge-noise.md to two pictures, one pixel at a time."""
    a, b = (
        {
            (x, y): (*pixel, 255)[:4]
            for y, row in enumerate(picture)
            for x, pixel in enumerate(row)
            if not any(0 <= x - left < w and 0 <= y - top < h for left, top, w, h in regions)
        }
        for picture in (actual, reference)
    )
    changed = {point for point in a if a[point] != b[point]}
    differing = {point for point in changed if get_distance(a[point], b[point]) > 8}
    tile_sums, channel_sums, windows = Counter(), Counter(), Counter()
    for x, y in changed - differing:
        for channel, (p, q) in enumerate(zip(a[x, y], b[x, y])):
            tile_sums[x // 8, y // 8, channel] += p - q
            channel_sums[channel] += p - q
    left_edges, upper_edges = (
        {point for point in b if get_distance(b[point], get_neighbour(b, *point, *direction)) > 8}
        for direction in [(-1, 0), (0, -1)]
    )
    excess_count = len(differing) - 64
    novelties = [max(get_novelty(a, b, *point), get_novelty(b, a, *point)) for point in differing]
    weights = {point: 16 + get_residual(a, b, *point) for point in differing}
    for (x, y), weight in weights.items():
        windows.update({(x // 4 - i, y // 4 - j): weight for i in (0, 1) for j in (0, 1)})
    window_weight = max(windows.values(), default=0)
    step_changes = [get_step(a, *point) - get_step(b, *point) for point in differing]
    balance = sum((change > 0) - (change < 0) for change in step_changes)
    results = {
        "tile_bias": len({key[:2] for key, total in tile_sums.items() if abs(total) > 96}) > 4,
        "solid_square": any(
            all((x + i, y + j) in differing for i in range(5) for j in range(5))
            for x, y in differing
        ),
        "mean_shift": any(2 * abs(total) > len(a) for total in channel_sums.values()),
        "edge_share": 4 * excess_count > len(left_edges | upper_edges)
        or 2 * excess_count > min(len(left_edges), len(upper_edges)),
        "novel_pixel": any(novelty > 32 for novelty in novelties),
        "novel_area": sum(novelty > 8 for novelty in novelties) > min(32, 2 + len(differing) // 32),
        "cluster": window_weight > 1280 or window_weight**2 > 80 * sum(weights.values()),
        "sharpness": 2 * abs(balance) > len(differing) + 64,
    }
    if len(differing) <= 16 and all(get_distance(a[point], b[point]) <= 16 for point in differing):
        results.update(novel_area=False, cluster=False)
    return {name for name, has_failed in results.items() if has_failed}


def load_image(picture, filters=(oracle.NONE,)):
    colour_type = 6 if len(picture[0][0]) == 4 else 2
    return Image(oracle.encode(picture, colour_type, filters=filters), "picture")


def find_reason(actual, reference, regions=(), filters=(oracle.NONE,)):
    images = load_image(actual, filters), load_image(reference, filters)
    return find_failed_test(*images, IgnoreMask(regions, images[0].size))


def get_test_name(reason):
    """Return the name of the test that gives `reason`, or "" for an empty reason."""
    names = [name for name, pattern in REASON_PATTERNS.items() if re.fullmatch(pattern, reason)]
    return names[0] if reason else ""


def make_picture(width, height, get_pixel=lambda x, y: BACKGROUND):
    return [[get_pixel(x, y) for x in range(width)] for y in range(height)]


def get_checker_pixel(x, y):
    return 200 * ((x // 2 + y // 2) % 2), 0, 0


def replace_pixels(picture, points, colour):
    result = [list(row) for row in picture]
    for x, y in points:
        result[y][x] = colour
    return result


def add_levels(pixel, level_count):
    return tuple(min(max(value + level_count, 0), 255) for value in pixel)


def render_discs(offset=0.0, sample_count=1, size=(96, 64)):
    """Rasterize a lattice of discs, moved by `offset`, with `sample_count` samples per axis."""
    positions = [(index + 0.5) / sample_count - offset for index in range(sample_count)]

    def get_pixel(x, y):
        coverage = sum(
            ((x + dx) % 15.7 - 8) ** 2 + ((y + dy) % 16.3 - 8) ** 2 < 30
            for dx in positions
            for dy in positions
        )
        return tuple(
            low + (high - low) * coverage // sample_count**2
            for low, high in zip(BACKGROUND, FOREGROUND)
        )

    return make_picture(*size, get_pixel)


def make_random_pair(rng):
    """Return stripes, and a copy with one or two kinds of change near the rule's limits."""
    width, height = rng.choice([(1, 9), (9, 1), (13, 11), (41, 27), (41, 27), (150, 12)])
    channel_count, period = rng.choice([3, 3, 4]), rng.choice([2, 3, 7, 40])
    contrast, slope = rng.choice([9, 30, 100]), rng.choice([0, 0, 1, 3])
    colours = [
        tuple(120 + rng.randint(-contrast, contrast) for _ in range(channel_count))
        for _ in range(3)
    ]
    reference = make_picture(width, height, lambda x, y: colours[(x + y * slope) // period % 3])
    actual = [list(row) for row in reference]
    for kind in rng.choices(["flip", "speck", "band", "square"], [4, 3, 2, 1], k=rng.randint(1, 2)):
        share, level_count = rng.choice([0.004, 0.03, 0.1, 0.2]), rng.choice([9, 20, 33, 90])
        left, top = rng.randrange(width), rng.randrange(height)
        side, small_level_count = rng.randint(4, 6), rng.choice([-8, -2, -1, 1, 2, 8])
        for y, row in enumerate(actual):
            for x, pixel in enumerate(row):
                if kind == "flip" and rng.random() < 4 * share:
                    row[x] = reference[y][max(x - 1, 0)]
                elif kind == "speck" and rng.random() < share:
                    row[x] = add_levels(pixel, level_count)
                elif kind == "band" and x >= left and y >= top // 2:
                    row[x] = add_levels(pixel, small_level_count)
                elif kind == "square" and 0 <= x - left < side and 0 <= y - top < side:
                    row[x] = add_levels(pixel, level_count)
    if channel_count == 3 and rng.random() < 0.2:
        actual = [[(*pixel, 255) for pixel in row] for row in actual]
    return (actual, reference) if rng.random() < 0.5 else (reference, actual)


class OracleTest(unittest.TestCase):
    def test_random_pairs_fail_first_stage_that_oracle_fails(self):
        outcomes = set()
        for seed in range(140):
            rng = random.Random(seed)
            actual, reference = make_random_pair(rng)
            width, height = len(actual[0]), len(actual)
            region = rng.randrange(width), rng.randrange(height), width // 3 + 1, height // 3 + 1
            regions = [region] * (seed % 3 == 0)
            filters = [rng.choice([oracle.NONE, 1, 2])]  # Sub and Up rows decode to runs
            name = get_test_name(find_reason(actual, reference, regions, filters))
            failed_tests = get_failed_tests(actual, reference, regions)
            expected = next((s & failed_tests for s in STAGES if s & failed_tests), {""})
            self.assertIn(name, expected, seed)
            outcomes.add(name)
        self.assertEqual(outcomes, {"", *REASON_PATTERNS})

    def test_delta_parts_may_split_row_of_tiles(self):
        reference = make_picture(40, 32)
        actual = make_picture(40, 32, lambda x, y: add_levels(BACKGROUND, 2 * (8 <= y < 16)))
        images, ignore_mask = (load_image(actual), load_image(reference)), IgnoreMask((), (40, 32))
        ((_, pairs),) = iter_row_pairs(*images, None)
        pairs = list(pairs)
        parts = [
            Delta((pair for pair in pairs if pair[0] in rows), 3, ignore_mask)
            for rows in (range(12), range(12, 32))
        ]
        self.assertEqual(get_test_name(find_failed_test(*images, ignore_mask, parts)), "tile_bias")


class LimitTest(unittest.TestCase):
    """Each test passes at its documented limit, and fails one unit above it."""

    def assert_limit(self, name, make_actual, limit, reference):
        self.assertEqual(find_reason(make_actual(limit), reference), "")
        self.assertEqual(get_test_name(find_reason(make_actual(limit + 1), reference)), name)

    def test_tile_sum_of_96_in_either_direction(self):
        reference = make_picture(45, 32)
        for sign in 1, -1:

            def make_actual(total, sign=sign):
                def get_pixel(x, y):
                    level_count = (total + y * 8 + x % 8) // 64 if x < 40 and y < 8 else 0
                    return add_levels(BACKGROUND, sign * level_count)

                return make_picture(45, 32, get_pixel)

            self.assert_limit("tile_bias", make_actual, 96, reference)

    def test_four_biased_tiles(self):
        reference = make_picture(48, 32)

        def make_actual(count):
            points = [(x, y) for x in range(8 * count) for y in range(8)]
            return replace_pixels(reference, points, add_levels(BACKGROUND, 2))

        self.assert_limit("tile_bias", make_actual, 4, reference)

    def test_mean_shift_of_half_level(self):
        def make_actual(count):
            return make_picture(20, 10, lambda x, y: add_levels(BACKGROUND, y * 20 + x < count))

        self.assert_limit("mean_shift", make_actual, 100, make_picture(20, 10))

    def test_novelty_of_32(self):
        reference = make_picture(9, 9)

        def make_actual(level_count):
            return replace_pixels(reference, [(4, 4)], add_levels(BACKGROUND, level_count))

        self.assert_limit("novel_pixel", make_actual, 32, reference)

    def test_two_novel_pixels_plus_one_per_32_differing_up_to_32(self):
        reference = make_picture(
            140, 100, lambda x, y: get_checker_pixel(x, y) if y > 7 else (0,) * 3
        )
        for bottom, limit in (0, 2), (13, 4), (100, 32):
            noisy = [
                row[:1] + row[:-1] if y in range(12, bottom, 5) else row
                for y, row in enumerate(reference)
            ]

            def make_actual(count, noisy=noisy):
                return replace_pixels(noisy, [(4 * index, 2) for index in range(count)], (17, 0, 0))

            self.assert_limit("novel_area", make_actual, limit, reference)

    def test_16_pixels_that_differ_by_16(self):
        reference = make_picture(20, 5)

        def make_actual(count=16, level_count=16):
            points = [(x, 2) for x in range(count)]
            return replace_pixels(reference, points, add_levels(BACKGROUND, level_count))

        self.assert_limit("novel_area", make_actual, 16, reference)
        self.assert_limit("novel_area", lambda value: make_actual(level_count=value), 16, reference)

    def test_five_adjacent_flipped_pixels(self):
        reference = make_picture(16, 8, lambda x, y: FOREGROUND if y < 4 else BACKGROUND)

        def make_actual(count):
            return replace_pixels(reference, [(x, 4) for x in range(count)], FOREGROUND)

        self.assert_limit("cluster", make_actual, 5, reference)

    def test_64_differing_pixels_plus_share_of_edge_pixels(self):
        def get_pixel(x, y):
            return 200 * (y < 4), 100 * (x < 2), 0

        # The picture has `width` upper edges and `height` left edges, and one pixel is both.
        for height, limit in (8, 64 + 8 // 2), (140, 64 + (140 + 140 - 1) // 4):
            reference = make_picture(140, height, get_pixel)

            def make_actual(count, reference=reference):
                return replace_pixels(reference, [(4 + x, 4) for x in range(count)], (200, 0, 0))

            self.assert_limit("edge_share", make_actual, limit, reference)

    def test_window_weight_of_1280_among_many_flipped_pixels(self):
        reference = make_picture(160, 160, get_checker_pixel)
        noisy = make_picture(160, 160, lambda x, y: reference[y][x - (x > 15 and y % 8 == 0)])
        points = [(x, y) for x in range(4, 8) for y in range(4)]

        def make_actual(level_count):
            actual = [list(row) for row in noisy]
            for x, y in points:
                actual[y][x] = reference[y][x][0], level_count, 0
            return actual

        self.assert_limit("cluster", make_actual, 1280 // len(points) - 16, reference)


class SceneTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.reference, cls.jittered = render_discs(), render_discs(0.06)

    def test_identical_image_is_edge_noise(self):
        image = load_image(self.reference)
        self.assertEqual(find_failed_test(image, image, IgnoreMask((), image.size)), "")

    def test_subpixel_jitter_is_edge_noise(self):
        self.assertNotEqual(self.jittered, self.reference)
        self.assertEqual(find_reason(self.jittered, self.reference), "")
        self.assertEqual(find_reason(render_discs(0.03, 2), render_discs(0, 2)), "")

    def test_one_pixel_move_is_change(self):
        self.assertEqual(get_test_name(find_reason(render_discs(1), self.reference)), "edge_share")

    def test_lost_antialiasing_is_change(self):
        def render_edges(edge_colour):
            column = [BACKGROUND, BACKGROUND, edge_colour, FOREGROUND, FOREGROUND]
            return make_picture(
                100, 9, lambda x, y: column[y] if y < 5 else get_checker_pixel(x, y)
            )

        aliased, antialiased = render_edges(BACKGROUND), render_edges(add_levels(BACKGROUND, 45))
        self.assertEqual(
            find_reason(aliased, antialiased), "edges are sharper at 100 of 100 differing pixels"
        )
        self.assertEqual(
            find_reason(antialiased, aliased), "edges are softer at 100 of 100 differing pixels"
        )

    def test_firefly_among_jitter_is_change_unless_ignored(self):
        actual = replace_pixels(self.jittered, [(16, 16)], (255, 255, 255))
        self.assertEqual(
            find_reason(actual, self.reference),
            "the pixel at (16, 16) differs by 215, and no nearby edge explains it",
        )
        self.assertEqual(find_reason(actual, self.reference, [(16, 16, 1, 1)]), "")

    def test_wrong_digit_among_jitter_is_change(self):
        def draw_digit(picture, rows):
            cells = [
                (x, y) for y, row in enumerate(rows.split()) for x in range(3) if row[x] == "#"
            ]
            cleared = replace_pixels(
                picture, [(x, y) for x in range(9) for y in range(9)], (0,) * 3
            )
            return replace_pixels(cleared, [(x + 2, y + 2) for x, y in cells], (255,) * 3)

        actual = draw_digit(self.jittered, "### ..# ### #.. ###")
        reference = draw_digit(self.reference, "### #.. ### ..# ###")
        self.assertEqual(get_test_name(find_reason(actual, reference)), "cluster")

    def test_detached_corner_pixel_among_jitter_is_edge_noise(self):
        self.assertEqual([self.reference[8][x] for x in (1, 2, 3)], [BACKGROUND] * 2 + [FOREGROUND])
        actual = replace_pixels(render_discs(0.12), [(1, 8)], FOREGROUND)
        self.assertEqual(find_reason(actual, self.reference), "")

    def test_ignored_pixels_do_not_explain_their_neighbours(self):
        reference = make_picture(9, 9, lambda x, y: FOREGROUND if x < 4 else BACKGROUND)
        actual = replace_pixels(reference, [(4, 4)], FOREGROUND)
        self.assertEqual(find_reason(actual, reference), "")
        reason = find_reason(actual, reference, [(0, 0, 4, 9)])
        self.assertEqual(get_test_name(reason), "novel_pixel")

    def test_edges_in_and_around_ignored_region_do_not_count(self):
        def get_pixel(x, y):
            return get_checker_pixel(x, y) if y > 7 else (200 * (y < 4), 0, 0)

        reference = make_picture(140, 40, get_pixel)
        actual = replace_pixels(reference, [(x, 4) for x in range(136)], (200, 0, 0))
        self.assertEqual(find_reason(actual, reference), "")
        # Row 4 keeps its 140 upper edges, and rows 9, 11 and 13 their 69 left edges each.
        regions = [(0, 8, 140, 1), (0, 10, 140, 1), (0, 12, 140, 1), (0, 14, 140, 26)]
        self.assertEqual(
            find_reason(actual, reference, regions),
            f"136 pixels differ, and the reference's edges allow {64 + 140 // 2}",
        )

    def test_small_deltas_in_different_columns_do_not_add_up(self):
        def get_pixel(x, y):
            is_changed = (y < 3 and x < 40) or (3 < y < 7 and 128 <= x < 168)
            return add_levels(get_checker_pixel(x, y), 3 * is_changed)

        pictures = (make_picture(200, 16, function) for function in (get_pixel, get_checker_pixel))
        self.assertEqual(find_reason(*pictures), "")
