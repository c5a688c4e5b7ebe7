"""The kinds, descriptions and groups of changes. `test_comparison` checks kinds on random pairs."""

import random

from render_verify import compare_files
from tests import oracle, pictures
from tests.commands import CommandTest

WIDTH, HEIGHT = 72, 64
FRAME = 0, 0, WIDTH, HEIGHT


def make_scene(rng):
    """Return textured or plain rectangles of random sizes on a plain background."""
    picture = pictures.flat(WIDTH, HEIGHT, tuple(rng.randint(20, 40) for _ in "rgb"))
    for _ in range(rng.randint(2, 5)):
        left, top = rng.randint(20, 36), rng.randint(19, 30)
        colour, amplitude = [rng.randint(80, 200) for _ in "rgb"], rng.choice([0, 20])
        right, bottom = left + rng.randint(13, 25), top + rng.randint(13, 20)
        for y in range(top, bottom):
            for x in range(left, right):
                picture[y][x] = tuple(value + rng.randint(0, amplitude) for value in colour)
    return picture


def map_pixels(picture, function, region=FRAME):
    return [
        [
            function(pixel) if oracle.is_ignored(x, y, [region]) else pixel
            for x, pixel in enumerate(row)
        ]
        for y, row in enumerate(picture)
    ]


def add_levels(picture, deltas, region=FRAME):
    return map_pixels(picture, lambda pixel: tuple(map(sum, zip(pixel, deltas))), region)


def translate_picture(picture, dx, dy):
    return [row[-dx:] + row[:-dx] for row in picture[-dy:] + picture[:-dy]]


class ChangeTest(CommandTest):
    def compare_pictures(self, actual, reference, **options):
        paths = (
            self.write(name, oracle.encode(picture))
            for name, picture in (("a.png", actual), ("b.png", reference))
        )
        return compare_files(*paths, **options)

    def test_translation_has_its_offset(self):
        for seed in range(40):
            rng = random.Random(seed)
            scene, limit = make_scene(rng), rng.choice([1, 3, 16])
            offset = rng.choice([-limit, limit]), rng.randint(-limit, limit)
            offset = offset[:: rng.choice([1, -1])]
            result = self.compare_pictures(translate_picture(scene, *offset), scene)
            self.assertEqual((result.change_kind, result.offset), ("translation", offset), seed)
            self.assertEqual(result.metrics()["offset"], list(offset))

    def test_periodic_pattern_gives_smallest_offset(self):
        tile = pictures.Format(random.Random(0), oracle.RGB, 8).noise(6, 8)
        scene = [row * (WIDTH // 6) for row in tile] * (HEIGHT // 8)
        self.assertEqual(
            self.compare_pictures(translate_picture(scene, 5, 2), scene).offset, (-1, 2)
        )

    def test_translation_tolerates_only_small_other_changes(self):
        scene = make_scene(random.Random(1))
        moved, white = translate_picture(scene, 3, -2), lambda _: (255, 255, 255)
        result = self.compare_pictures(map_pixels(moved, white, (9, 58, 2, 1)), scene)
        self.assertEqual(
            result.change_group, "moved 3 pixels right and 2 pixels up, with other changes"
        )
        self.assertIn("explains 99% of the deltas", result.change_description)
        overlaid = map_pixels(moved, white, (2, 52, 40, 8))
        self.assertIsNone(self.compare_pictures(overlaid, scene).offset)
        result = self.compare_pictures(overlaid, scene, ignore=[(2, 52, 40, 8)])
        self.assertEqual(result.change_group, "moved 3 pixels right and 2 pixels up")

    def test_one_moved_object_is_not_translation(self):
        scene = make_scene(random.Random(2))
        actual, reference = (add_levels(scene, (99, 0, 0), (x, 56, 4, 4)) for x in (21, 20))
        result = self.compare_pictures(actual, reference)
        self.assertEqual((result.change_kind, result.offset), ("local", None))
        self.assertNotIn("offset", result.metrics())

    def test_descriptions_state_measured_means(self):
        scene = make_scene(random.Random(3))
        corners = add_levels(add_levels(scene, (90,) * 3, (2, 2, 1, 1)), (60,) * 3, (68, 60, 1, 1))
        halves = add_levels(add_levels(scene, (9,) * 3), (-18,) * 3, (0, 0, WIDTH // 2, HEIGHT))
        for actual, kind, description in (
            (add_levels(scene, (-2, -3, -4)), "global", "darker by 3.0 levels on average"),
            (
                add_levels(scene, (4, 0, -6), (0, 0, WIDTH, 48)),
                "global",
                "red up by 3.0, blue down by 4.5 levels on average",
            ),
            (halves, "global", "changed in both directions by 9.0 levels on average"),
            (
                add_levels(scene, (20, 20, 20), (3, 4, 5, 6)),
                "local",
                "brighter by 20.0 levels on average in 30 pixels within x,y,w,h = 3,4,5,6",
            ),
            (corners, "scattered", "brighter by 75.0 levels on average in 2 scattered pixels"),
        ):
            result = self.compare_pictures(actual, scene)
            self.assertEqual((result.change_kind, result.change_description), (kind, description))

    def test_pass_without_drift_has_no_kind(self):
        scene = make_scene(random.Random(4))
        result = self.compare_pictures(add_levels(scene, (1, 0, 0), (3, 3, 1, 1)), scene)
        self.assertEqual((result.drift, result.change_kind), (False, None))
        self.assertNotIn("change_group", result.metrics())

    def test_each_cause_forms_one_group_across_scenes(self):
        def scale_foreground(pixel):
            return pixel if pixel[0] <= 40 else tuple(value * 9 // 10 for value in pixel)

        def set_corners_white(scene):
            first = map_pixels(scene, lambda _: (255, 255, 255), (1, 1, 1, 1))
            return map_pixels(first, lambda _: (255, 255, 255), (70, 62, 1, 1))

        causes = [
            lambda scene: map_pixels(scene, scale_foreground),
            lambda scene: add_levels(scene, (-15, -15, -15), (2, 2, 8, 8)),
            lambda scene: add_levels(scene, (12, 0, 0)),
            lambda scene: add_levels(scene, (12, 12, 12)),
            lambda scene: add_levels(add_levels(scene, (12, 12, 12)), (90,) * 3, (2, 2, 8, 8)),
            lambda scene: map_pixels(scene, lambda _: (255, 255, 255)),
            set_corners_white,
        ]
        scenes = [make_scene(random.Random(seed)) for seed in range(8)]
        groups = [
            {
                self.compare_pictures(cause(scene), scene, allow_flat=True).change_group
                for scene in scenes
            }
            for cause in causes
        ]
        self.assertEqual(list(map(len, groups)), [1] * len(causes), groups)
        self.assertEqual(len(set.union(*groups)), len(causes), groups)
        self.assertEqual(groups[0], {"darker, up to 64 levels, large area"})
