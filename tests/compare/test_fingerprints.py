import random
from unittest import mock

from render_verify.compare import fingerprints
from render_verify.compare.fingerprints import (
    compute_fingerprint,
    find_equal_images,
    has_same_pixels,
)
from render_verify.compare.pair import compare_images, open_pair
from render_verify.compare.policy import Policy
from render_verify.png.decode import Image
from tests import oracle, pictures
from tests.commands import CommandTest


def encode_randomly(rng, picture):
    """Encode the grey `picture` with a random colour type that can hold it."""
    kind, samples = rng.choice(
        [
            (oracle.GREY, lambda v: (v,)),
            (oracle.PALETTE, lambda v: (v,)),
            (oracle.RGB, lambda v: (v, v, v)),
            (oracle.RGBA, lambda v: (v, v, v, 255)),
        ]
    )
    ramp = [(b"PLTE", bytes(v for v in range(256) for _ in "rgb"))] * (kind == oracle.PALETTE)
    stored = [[samples(value) for (value,) in row] for row in picture]
    return oracle.encode(stored, kind, 8, pictures.any_filters(rng), rng.random() < 0.2, ramp)


def make_near_copies(rng, height):
    """Return pictures that differ in one pixel, at various heights."""
    first = pictures.Format(rng, oracle.GREY, 8).any_picture(5, height)
    results = [first]
    for y in 0, height // 2, rng.randrange(height), height - 1:
        results.append([list(row) for row in first])
        results[-1][y][2] = (first[y][2][0] ^ 1,)
    return results


class FingerprintsTest(CommandTest):
    def find_matches(self, captures, references, precomputed=None):
        equal = find_equal_images(captures, references, precomputed or {}, 1)
        return {key: list(others) for key, others in equal.items()}

    def test_only_equal_pictures_match(self):
        for seed in range(25):
            rng = random.Random(seed)
            choices = make_near_copies(rng, rng.choice([1, 30, 200]))
            pictures_by_side = [{key: rng.choice(choices) for key in "abcd"} for _ in range(2)]
            captures, references = (
                {
                    k: str(self.write(f"{side}/{k}.png", encode_randomly(rng, p)))
                    for k, p in by.items()
                }
                for side, by in enumerate(pictures_by_side)
            )
            expected = {
                key: [
                    other
                    for other, old in pictures_by_side[1].items()
                    if other != key and old == new
                ]
                for key, new in pictures_by_side[0].items()
            }
            precomputed = {}
            for key in rng.sample("abcd", rng.randint(0, 4)):
                images = open_pair(captures[key], references[key])
                compare_images(*images, Policy(allow_flat=True))
                precomputed.update(
                    {image.name: compute_fingerprint(image, rng.random() < 0.3) for image in images}
                )
            self.assertEqual(
                self.find_matches(captures, references, precomputed),
                {k: v for k, v in expected.items() if v},
            )

    def test_same_pixels(self):
        for seed in range(100):
            rng = random.Random(seed)
            a, b = rng.choices(make_near_copies(rng, 9) + make_near_copies(rng, 8)[:1], k=2)
            images = (Image(encode_randomly(rng, picture), "") for picture in (a, b))
            self.assertEqual(has_same_pixels(*images), a == b, seed)

    def test_equal_indexes_into_other_palettes_are_other_pixels(self):
        palettes = ([(b"PLTE", colours)] for colours in (b"abcdef", b"abcxyz"))
        files = (oracle.encode([[(0,), (1,)]], oracle.PALETTE, extra=p) for p in palettes)
        self.assertFalse(has_same_pixels(*(Image(data, "") for data in files)))

    def test_copies_of_one_file_match_after_their_first_rows_alone(self):
        paths = [
            str(self.write(f"{name}.png", oracle.encode(pictures.checker()))) for name in "abc"
        ]
        with mock.patch.object(fingerprints, "open_image", wraps=fingerprints.open_image) as opened:
            results = self.find_matches({"a": paths[0]}, dict(zip("bc", paths[1:])))
        self.assertEqual((results, opened.call_count), ({"a": ["b", "c"]}, 3))

    def test_unreadable_file_matches_nothing(self):
        cut = str(self.write("cut.png", oracle.encode(pictures.checker())[:60]))
        gone = str(self.directory / "gone.png")
        self.assertEqual(self.find_matches({"a": cut, "b": gone}, {"c": cut, "d": gone}), {})

    def test_out_of_memory_and_io_errors_are_raised(self):
        path = str(self.write("a.png", oracle.encode(pictures.checker())))
        for error in MemoryError, PermissionError:
            patch = mock.patch.object(fingerprints, "open_image", side_effect=error)
            with patch, self.assertRaises(error):
                self.find_matches({"a": path}, {"b": path})

    def test_each_file_is_opened_a_few_times_however_many_are_alike(self):
        paths = []
        for number in range(120):
            picture = pictures.checker(4, 4)
            picture[3][3] = (number, 0, 0)
            paths.append(str(self.write(f"{number}.png", oracle.encode(picture))))
        with mock.patch.object(fingerprints, "open_image", wraps=fingerprints.open_image) as opened:
            self.assertEqual(
                self.find_matches(dict(enumerate(paths[:60])), dict(enumerate(paths[60:]))), {}
            )
        self.assertLessEqual(opened.call_count, 4 * len(paths))
