import random
import unittest

from render_verify import RenderVerifyError
from render_verify.compare.structural import METRICS, Background, resolve_roi
from render_verify.png.decode import Image
from tests import oracle, pictures
from tests.oracle import find_components, get_adjacent_points

# Each lies on one side of a limit of the default background, of shadow or of lit.
COLOURS = [(0, 0, 0), (16, 16, 16), (0, 17, 0), (70, 70, 70), (71, 0, 0), (180, 90, 180)]
COLOURS += [(255, 0, 255), (179, 0, 255), (255, 91, 255)]


def compute_ratio(numerator, denominator):
    return numerator / denominator if denominator else 0.0


def measure_components(points):
    sizes = list(map(len, find_components(points)))
    return {
        "components": len(sizes),
        "largest_frac": compute_ratio(max(sizes, default=0), len(points)),
    }


def compute_expected_metrics(picture, roi, background):
    left, top, width, height = roi
    rgb = {(x, y): picture[top + y][left + x][:3] for x in range(width) for y in range(height)}
    ring = {point for point in rgb if any(side not in rgb for side in get_adjacent_points(*point))}
    foreground = {
        point
        for point, pixel in rgb.items()
        if any(abs(a - b) > background.tolerance for a, b in zip(pixel, background.colour))
    }
    holes = [len(c) for c in find_components(set(rgb) - foreground) if not ring.intersection(c)]
    filled = len(foreground) + sum(holes)
    perimeter = sum(
        side not in foreground for point in foreground for side in get_adjacent_points(*point)
    )
    shadow = {point for point, (r, g, b) in rgb.items() if min(r, b) >= 180 and g <= 90}
    lit = sum(max(pixel) <= 70 for pixel in rgb.values())
    return {
        "coverage": {
            "fg_px": len(foreground),
            "hole_px": sum(holes),
            "silhouette_px": filled,
            "hole_ratio": compute_ratio(sum(holes), filled),
            "coverage": compute_ratio(len(foreground), filled),
            "hole_components": len(holes),
            "largest_hole_frac": compute_ratio(max(holes, default=0), filled),
        },
        "silhouette": {
            "area": len(foreground),
            "perimeter": perimeter,
            "perimeter_ratio": compute_ratio(perimeter**2, len(foreground)),
            **measure_components(foreground),
        },
        "clip": {
            "fg_px": len(foreground),
            "total_px": len(rgb),
            "occupancy": compute_ratio(len(foreground), len(rgb)),
            "edge_px": len(foreground & ring),
            "edge_total": len(ring),
            "edge_touch_frac": compute_ratio(len(foreground & ring), len(ring)),
        },
        "shadow": {
            "shadow_px": len(shadow),
            "lit_px": lit,
            "hole_ratio": compute_ratio(lit, lit + len(shadow)),
            **measure_components(shadow),
        },
    }


class StructuralProperties(unittest.TestCase):
    def test_each_metric_matches_flood_fill(self):
        for seed in range(150):
            rng = random.Random(seed)
            form = pictures.Format(rng, rng.choice([oracle.RGB, oracle.RGBA]), 8)
            alpha = (rng.randrange(256),) * (form.colour_type == oracle.RGBA)
            form.common_pixels = [
                colour + alpha for colour in rng.sample(COLOURS, rng.randint(2, 4))
            ]
            width, height = pictures.any_size(rng)
            picture = form.make_blocks(width, height)
            if seed % 2:
                picture = [rng.choices(form.common_pixels, k=width) for _ in range(height)]
            roi = rng.choice(
                [(0, 0, width, height), pictures.make_random_region(rng, width, height)]
            )
            background = rng.choice([Background(), Background(rng.choice(COLOURS), seed % 3)])
            image = Image(form.encode(picture, pictures.any_filters(rng)), "frame").decode_rows()
            for name, expected in compute_expected_metrics(picture, roi, background).items():
                with self.subTest(seed=seed, metric=name):
                    self.assertEqual(METRICS[name].measure(image, roi, background), expected)


class BoundsTest(unittest.TestCase):
    def evaluate_bounds(self, **bounds):
        picture = pictures.flat(200, 200, (99, 99, 99))
        picture[5][5] = (0, 0, 0)
        image, metric = Image(oracle.encode(picture), "frame"), METRICS["coverage"]
        return metric.evaluate(metric.measure(image, (0, 0, 200, 200), Background()), bounds)

    def test_bounds_apply_before_rounding(self):
        rounded, violations = self.evaluate_bounds(
            max_hole_ratio=0, min_coverage=1, max_hole_components=0
        )
        self.assertEqual(
            violations,
            f"hole_ratio 0.00003 > 0; coverage {39_999 / 40_000:.5f} < 1; hole_components 1 > 0",
        )
        self.assertEqual((rounded["hole_ratio"], rounded["largest_hole_frac"]), (0.00003, 0))

    def test_bounds_are_inclusive(self):
        self.assertEqual(
            self.evaluate_bounds(max_hole_ratio=1 / 40_000, max_hole_components=1)[1], ""
        )


class RoiTest(unittest.TestCase):
    def test_roi_scales_to_capture(self):
        roi = (1010, 540, 450, 250)
        self.assertEqual(resolve_roi(roi, (2560, 1440), (1280, 720)), (505, 270, 225, 125))
        self.assertEqual(resolve_roi(roi, None, (2560, 1440)), roi)

    def test_roi_keeps_at_least_one_pixel(self):
        self.assertEqual(resolve_roi((99, 99, 1, 1), (100, 100), (10, 10)), (9, 9, 1, 1))

    def test_roi_outside_frame_names_roi_size(self):
        with self.assertRaisesRegex(RenderVerifyError, "roi_size"):
            resolve_roi((1010, 540, 450, 250), None, (1280, 720))
