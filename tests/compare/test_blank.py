"""The rules that distinguish a rendered frame from a blank one, against the oracle."""

import random
import unittest
from unittest import mock

from render_verify.compare import flat
from render_verify.compare.detail import count_detail_cells, find_detail_loss, has_central_detail
from render_verify.compare.pair import build_ignore_mask, compare_images
from render_verify.compare.policy import Policy
from render_verify.png.decode import Image
from tests import oracle, pictures


def make_low_contrast_picture(rng, form, size, outlier_count, max_delta):
    """Return one colour, maybe dithered, with outliers within `max_delta` of it."""
    background, (width, height) = form.make_random_pixel(), size

    def make_similar_pixel(limit):
        return tuple(
            min(form.levels - 1, max(0, v + rng.randint(-limit, limit))) for v in background
        )

    colours = [background, make_similar_pixel(rng.choice([0, 1, 9]))]
    picture = [rng.choices(colours, k=width) for _ in range(height)]
    for _ in range(outlier_count):
        picture[rng.randrange(height)][rng.randrange(width)] = make_similar_pixel(max_delta)
    return [picture[y - y % rng.choice([1, 1, 3])] for y in range(height)]


class NearlyFlatProperties(unittest.TestCase):
    @mock.patch.object(flat, "_LARGE_PIXELS", 300)
    def test_flat_check_matches_oracle(self):
        outcomes = set()
        for seed in range(250):
            rng = random.Random(seed)
            form, size = pictures.any_format(rng), (rng.randint(14, 24), rng.randint(18, 24))
            picture = make_low_contrast_picture(
                rng, form, size, rng.randint(0, 70), rng.choice([12, 20, form.levels])
            )
            data = form.encode(picture, pictures.any_filters(rng), seed % 6 == 0)
            image, tolerance = Image(data, ""), rng.choice([0, 8, 8, 30])
            regions = [pictures.make_random_region(rng, size[0] - 1, size[1])] * (seed % 2)
            expected = oracle.is_flat(oracle.decode(data), regions, tolerance, large=300)
            description = flat.describe_flat(image, build_ignore_mask(image, regions), tolerance)
            self.assertEqual(bool(description), expected, seed)
            outcomes.add(expected)
        self.assertEqual(outcomes, {True, False})

    def test_outliers_on_both_sides_of_modal_colour(self):
        for low, high, counts, is_flat in (
            (92, 108, (40, 40), True),
            (0, 255, (16, 15), True),
            (0, 255, (16, 16), False),
        ):
            picture = pictures.flat(256, 256, (100,))
            picture[0][: sum(counts)] = [(low,)] * counts[0] + [(high,)] * counts[1]
            image = Image(oracle.encode(picture, oracle.GREY), "")
            self.assertEqual(bool(flat.describe_flat(image)), is_flat)


class DetailProperties(unittest.TestCase):
    def test_detail_cells_match_oracle(self):
        for seed in range(70):
            rng = random.Random(seed)
            form = pictures.any_format(rng) if seed % 2 else pictures.Format(rng, oracle.RGB, 8)
            size = rng.choice([5, 33, 70, 97]), rng.choice([3, 40, 67])
            picture = rng.choice(
                [
                    form.make_blocks(*size),
                    make_low_contrast_picture(rng, form, size, rng.choice([2, 300]), 12),
                ]
            )
            data = form.encode(picture, pictures.any_filters(rng), seed % 7 == 0)
            tolerance = rng.choice([0, 8, 8, 130])
            cells = oracle.find_detail_cells(oracle.decode(data), tolerance)
            self.assertEqual(count_detail_cells(Image(data, ""), tolerance), len(cells), seed)
            central = any(4 <= x < 28 and 4 <= y < 28 for x, y in cells)
            self.assertEqual(has_central_detail(Image(data, ""), tolerance), central, seed)

    def make_image(self, cells, first=0):
        """Return an image with detail in `cells` cells, in reading order from cell `first`."""
        picture = pictures.flat(96, 96, (0,))
        for cell in range(first, first + cells):
            picture[cell // 32 * 3 + 1][cell % 32 * 3 + 1] = (200,)
        return Image(oracle.encode(picture, oracle.GREY, filters=[oracle.UP]), "")

    def test_centre_is_cells_4_to_27(self):
        for x, y, central in (4, 4, True), (27, 27, True), (3, 9, False), (9, 28, False):
            self.assertEqual(has_central_detail(self.make_image(1, 32 * y + x), 8), central)

    def test_loss_is_under_a_quarter_of_every_other_count(self):
        for count, other_counts, expected in (
            (0, [], None),
            (0, [0], None),
            (0, [1], (0, 1)),
            (8, [32], None),
            (7, [29], (7, 29)),
            (32, [129, 900], (32, 129)),
            (32, [900, 128], None),
            (255, [1024], (255, 1024)),
            (256, [1024], None),
        ):
            for ignore in None, [], [(0, 0, 96, 9)]:
                capture, images = self.make_image(count), list(map(self.make_image, other_counts))
                regions = []
                for image in images[:1] if ignore is not None else []:
                    result = compare_images(capture, image, Policy.create_exact(ignore))
                    regions = [result.changed_region, *ignore] if result.changed_region else []
                loss = find_detail_loss(capture, images, 8, regions)
                self.assertEqual(loss, expected, (count, other_counts, ignore))

    def test_edges_on_cell_borders_count(self):
        rows = [[(left,)] * 32 + [(right,)] * 32 for left, right in ((0, 90), (180, 250))]
        for kind in oracle.FILTERS:
            data = oracle.encode([rows[0]] * 32 + [rows[1]] * 32, oracle.GREY, filters=[kind])
            self.assertEqual(count_detail_cells(Image(data, ""), 8), 63)
