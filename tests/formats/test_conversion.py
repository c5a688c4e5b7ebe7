import itertools
import math
import random
import unittest
import zlib
from unittest import mock

from render_verify.formats import conversion, convert_to_png
from render_verify.png import compression
from tests import oracle, pictures
from tests.formats.writers import COLOUR_TYPES, encode_netpbm, encode_tga, expand_grey, make_picture

PICTURE = pictures.checker()
CAPTURE = encode_netpbm(PICTURE)
CONVERTED = convert_to_png(CAPTURE, "shot")


def flip_sample(picture, x, y, channel):
    changed = [list(row) for row in picture]
    changed[y][x] = tuple(value ^ (index == channel) for index, value in enumerate(picture[y][x]))
    return changed


def add_alpha(picture):
    return [[(*pixel, 255) for pixel in row] for row in picture]


class EncodingTest(unittest.TestCase):
    def test_converted_file_has_the_same_pixels(self):
        rng = random.Random(1)
        for channel_count in [*COLOUR_TYPES] * 12:
            picture = make_picture(rng, channel_count, *pictures.any_size(rng))
            png = convert_to_png(encode_tga(picture), "shot")
            self.assertEqual(oracle.decode(png), expand_grey(picture))
            self.assertEqual(convert_to_png(encode_tga(picture, run_length=True), "other"), png)

    def test_png_is_returned_unchanged(self):
        for png in oracle.encode(PICTURE), oracle.encode(PICTURE)[:20]:
            self.assertIs(convert_to_png(png, "shot", CONVERTED), png)

    def test_settings_depend_on_content(self):
        rng, noise = random.Random(2), random.Random(3).randbytes(3000)
        waves = [int(100 + 90 * math.sin(x / 70)) for x in range(1000)]
        frames = {
            (oracle.SUB, 1, zlib.Z_RLE): lambda y: bytes(rng.randrange(16) for _ in range(3000)),
            (oracle.SUB, 1, 0): lambda y: bytes(
                sample for wave in waves for sample in [wave + rng.randrange(3)] * 3
            ),
            (oracle.UP, 1, 0): lambda y: bytes((sample + y // 2) % 256 for sample in noise),
        }
        for expected, make_row in frames.items():
            rows = [make_row(y) for y in range(17)]
            settings = compression._choose_settings(list(zip(rows[1:], rows)), 3)
            self.assertEqual(settings, expected)


class ReferenceTest(unittest.TestCase):
    def assert_not_matched(self, capture, reference):
        self.assertEqual(convert_to_png(capture, "", reference), convert_to_png(capture, ""))

    def test_converted_reference_is_not_inflated(self):
        changed = encode_netpbm(flip_sample(PICTURE, 15, 11, 2))
        with mock.patch.object(conversion.Image, "has_rows", side_effect=AssertionError):
            self.assertIs(convert_to_png(CAPTURE, "shot", CONVERTED), CONVERTED)
            self.assert_not_matched(changed, CONVERTED)

    def test_reference_of_any_encoding_matches_only_its_pixels(self):
        for seed in range(120):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                colour_type, depth = rng.choice([f for f in oracle.FORMATS if f[1] < 16])
                colour_type, depth = rng.choice([(colour_type, depth), (oracle.RGB, 8)])
                form = pictures.Format(rng, colour_type, depth, transparent=seed % 5 == 0)
                width, height = rng.randint(1, 12), rng.randint(1, 9)
                stored = form.any_picture(width, height)
                reference = form.encode(stored, pictures.any_filters(rng), seed % 7 == 0)
                picture = oracle.decode(reference)
                self.assertIs(convert_to_png(encode_tga(picture), "", reference), reference)
                position = map(rng.randrange, (width, height, len(picture[0][0])))
                self.assert_not_matched(encode_tga(flip_sample(picture, *position)), reference)

    def test_grey_and_opaque_alpha_match_in_both_directions(self):
        grey = [[pixel[:1] for pixel in row] for row in PICTURE]
        forms = grey, add_alpha(grey), expand_grey(grey), add_alpha(expand_grey(grey))
        for picture, other in itertools.product(forms, repeat=2):
            reference = convert_to_png(encode_tga(other), "")
            self.assertIs(convert_to_png(encode_tga(picture), "", reference), reference)
            changed = flip_sample(picture, 3, 11, len(picture[0][0]) - 1)
            self.assert_not_matched(encode_tga(changed), reference)

    def test_same_bytes_in_another_shape_do_not_match(self):
        self.assert_not_matched(CAPTURE.replace(b"16\n12", b"12\n16", 1), CONVERTED)
        self.assert_not_matched(encode_netpbm(PICTURE[:-1]), oracle.encode(PICTURE))

    def test_16_bit_reference_does_not_match_by_its_high_bytes(self):
        deep = [[tuple(256 * sample + 1 for sample in pixel) for pixel in row] for row in PICTURE]
        self.assert_not_matched(CAPTURE, oracle.encode(deep, depth=16))

    def test_edited_reference_never_matches_by_stale_digest(self):
        header, pixels, digest, end = oracle.chunks(CONVERTED)
        edited_picture = flip_sample(PICTURE, 15, 11, 0)
        _, edited_pixels, _ = oracle.chunks(oracle.encode(edited_picture))
        edited = oracle.assemble([header, edited_pixels, digest, end])
        self.assert_not_matched(CAPTURE, edited)
        self.assertIs(convert_to_png(encode_netpbm(edited_picture), "", edited), edited)
        colour_key = b"tRNS", b"\0\x0a\0\x14\0\x1e"
        self.assert_not_matched(CAPTURE, oracle.assemble([header, colour_key, pixels, digest, end]))

    def test_reference_without_digest_still_matches(self):
        header, pixels, digest, end = oracle.chunks(CONVERTED)
        for chunks in [header, pixels, end], [header, (b"tEXt", b"a\0b"), pixels, digest, end]:
            reference = oracle.assemble(chunks)
            self.assertIs(convert_to_png(CAPTURE, "shot", reference), reference)

    def test_corrupt_reference_does_not_match(self):
        header, (_, stream), end = oracle.chunks(oracle.encode(PICTURE))
        wrong_checksum = oracle.assemble([header, (b"IDAT", stream[:-4] + bytes(4)), end])
        for reference in b"", b"version https://git-lfs", wrong_checksum, CAPTURE, CONVERTED[:-1]:
            self.assert_not_matched(CAPTURE, reference)
        for offset in range(CONVERTED.index(b"rvDG") - 4):
            reference = bytearray(CONVERTED)
            reference[offset] ^= 1
            self.assert_not_matched(CAPTURE, bytes(reference))
