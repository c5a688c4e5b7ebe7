import random
import struct
import tracemalloc
import unittest

import render_verify
from render_verify import formats
from render_verify.errors import PngError
from tests import oracle, pictures
from tests.commands import CommandTest
from tests.formats.readers import decode_picture
from tests.formats.writers import (
    VARIANTS,
    encode_bmp,
    encode_netpbm,
    encode_tga,
    expand_grey,
    make_picture,
)
from tests.png.test_decode import decode_pixels

PICTURE = pictures.checker()
PPM, BMP, TGA = encode_netpbm(PICTURE), encode_bmp(PICTURE), encode_tga(PICTURE)
MAX_MEMORY_BYTES = 4 << 20


def replace_field(data, offset, layout, *values):
    field = struct.pack(layout, *values)
    return data[:offset] + field + data[offset + len(field) :]


def iter_files(rng, sizes):
    for channel_count, encode, options in VARIANTS:
        for size in sizes:
            picture = make_picture(rng, channel_count, *size)
            yield picture, encode(picture, **options)


class ValidFileTest(unittest.TestCase):
    def test_every_variant_decodes_to_its_pixels(self):
        for picture, data in iter_files(random.Random(1), [(1, 1), (2, 5), (7, 3), (48, 9)]):
            with self.subTest(header=data[:60]):
                image = formats.decode_image(data, "shot")
                self.assertEqual(decode_pixels(image), oracle.flatten(expand_grey(picture)))
                self.assertEqual(image.size, (len(picture[0]), len(picture)))
                self.assertEqual(formats.read_image_size(data), image.size)
                self.assertTrue(formats.is_complete(data))

    def test_wide_repeated_rows(self):
        picture = pictures.checker(400, 7)
        image = formats.decode_image(encode_bmp(picture), "shot")
        self.assertEqual(decode_pixels(image), oracle.flatten(picture))

    def test_netpbm_pixels_may_start_with_whitespace(self):
        for pixels in b"\n\n ", b"#1\n", b"123":
            image = formats.decode_image(b"P6 1 1 255\n" + pixels, "shot")
            self.assertEqual(decode_pixels(image), pixels)

    def test_trailing_metadata_is_ignored(self):
        footer = bytes(8) + b"TRUEVISION-XFILE.\0"
        for data in PPM + b"\n", BMP + b"profile", TGA + footer, encode_tga(PICTURE, 1) + footer:
            self.assertEqual(decode_pixels(formats.decode_image(data, "")), oracle.flatten(PICTURE))


class InvalidFileTest(unittest.TestCase):
    def assert_refused(self, data, cause):
        for read in formats.decode_image, formats.convert_to_png:
            with self.assertRaisesRegex(PngError, f"^shot: .*{cause}"):
                read(data, "shot")

    def test_unsupported_formats_are_named(self):
        for start, name in (
            (b"\xff\xd8\xff\xe0", "JPEG"),
            (b"RIFF\1\2\0\0WEBP", "WebP"),
            (b"II*\0", "TIFF"),
            (b"MM\0*", "TIFF"),
            (b"v/1\1", "OpenEXR"),
            (b"P3\n", "ASCII PPM"),
            (b"P4 ", "PBM"),
            (b"P7\n", "PAM"),
            (b"PF\n", "PFM"),
            (b"", "not a PNG or another supported"),
        ):
            self.assert_refused(start + bytes(40), name)
            self.assertIsNone(formats.read_image_size(start + bytes(40)))

    def test_unsupported_variants_are_named(self):
        with_masks = encode_bmp(PICTURE, "BGRX", compression=3)
        for data, name in (
            (encode_netpbm(PICTURE, maximum=65535), "maximum value of 65535"),
            (replace_field(BMP, 14, "<I", 12), "OS/2"),
            (replace_field(BMP, 28, "<H", 8), "8-bit palette BMP"),
            (replace_field(BMP, 28, "<H", 16), "16-bit BMP"),
            (replace_field(BMP, 28, "<HI", 4, 2), "RLE4"),
            (replace_field(with_masks, 54, "<3I", 0x3FF00000, 0xFFC00, 0x3FF), "bit masks"),
            (replace_field(with_masks, 54, "<I", 0xFF), "bit masks"),
            (replace_field(TGA, 1, "BB", 1, 1), "colour-mapped TGA"),
            (replace_field(TGA, 16, "B", 16), "16-bit true-colour TGA"),
            (replace_field(TGA, 17, "B", 0x40), "interleaved TGA"),
        ):
            self.assert_refused(data, f"{name}.* is not supported")

    def test_corrupt_files_are_refused(self):
        for data, cause in (
            (b"P6 16 x 255\n", "malformed PPM header"),
            (b"P6 0 12 255\n", "illegal size 0x12"),
            (PPM.replace(b"\n", b"\r\n"), "line-ending conversion"),
            (b"P6 1 1 255\r\nab ", "line-ending conversion"),
            (PPM + PPM, "a second image"),
            (replace_field(BMP, 18, "<i", -16), "illegal size -16x12"),
            (replace_field(BMP, 10, "<I", 53), "malformed BMP header"),
            (replace_field(encode_tga(pictures.flat(), 1), 14, "<H", 11), "more image data"),
        ):
            self.assert_refused(data, cause)

    def test_every_prefix_is_incomplete_and_refused(self):
        for _, data in iter_files(random.Random(2), [(3, 2)]):
            for length in range(len(data)):
                self.assertFalse(formats.is_complete(data[:length]))
                self.assertRaises(PngError, formats.decode_image, data[:length], "shot")

    def test_png_is_complete_only_with_its_last_chunk(self):
        data = oracle.encode(PICTURE)
        lengths = [n for n in range(len(data) + 1) if formats.is_complete(data[:n])]
        self.assertEqual(lengths, [len(data)])


class MutationTest(unittest.TestCase):
    def setUp(self):
        self.files = list(iter_files(random.Random(3), [(5, 4)]))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)

    def tearDown(self):
        self.assertLess(tracemalloc.get_traced_memory()[1], MAX_MEMORY_BYTES)

    def test_large_header_with_few_pixels_allocates_nothing(self):
        for data in (
            b"P6 11000 11000 255\nabc",
            replace_field(BMP, 18, "<ii", 11000, 11000),
            replace_field(TGA, 12, "<HH", 11000, 11000),
            replace_field(encode_tga(PICTURE, 1), 12, "<HH", 11000, 11000),
        ):
            self.assertRaisesRegex(PngError, "truncated", formats.decode_image, data, "shot")

    def test_mutated_file_decodes_correctly_or_raises_png_error(self):
        rng, outcomes = random.Random(4), set()
        for _, data in self.files * 25:
            offset = rng.randrange(min(len(data), rng.choice([20, 70, 1000])))
            data = data[:offset] + rng.randbytes(rng.choice([0, 1, 1, 1, 2])) + data[offset + 1 :]
            try:
                pixels = decode_pixels(formats.decode_image(data, "mutant"))
            except PngError as error:
                self.assertRegex(str(error), "^mutant: .+; ")
                outcomes.add("refused")
            else:
                self.assertEqual(pixels, oracle.flatten(expand_grey(decode_picture(data))), data)
                outcomes.add("decoded")
        self.assertEqual(outcomes, {"refused", "decoded"})


class FileTest(CommandTest):
    def test_format_is_detected_from_content(self):
        for data in PPM, BMP, TGA, oracle.encode(PICTURE):
            for name in "shot.png", "shot.tga":
                image = render_verify.read_png(self.write(name, data))
                self.assertEqual(image, (16, 12, 3, oracle.flatten(PICTURE)))

    def test_size_limits_apply_before_the_pixels_are_read(self):
        for header in (
            b"P6 262145 1 255\n",
            b"P5 16384 8193 255\n",
            replace_field(BMP, 18, "<ii", 1, -(1 << 31)),
            replace_field(TGA, 12, "<HH", 65535, 65535),
        ):
            path = self.write("shot", header + bytes(MAX_MEMORY_BYTES))
            self.addCleanup(tracemalloc.stop)
            tracemalloc.start()
            with self.assertRaisesRegex(PngError, "^name: too large"):
                formats.read_image_bytes(str(path), "name")
            self.assertLess(tracemalloc.get_traced_memory()[1], MAX_MEMORY_BYTES)
            tracemalloc.stop()
