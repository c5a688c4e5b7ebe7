import itertools
import random
import unittest
import zlib

from render_verify.png.decode import Image
from render_verify.png.rows import as_bytes
from tests import oracle, pictures


def decode_pixels(image):
    return b"".join(as_bytes(row, image.channels) for row in image.iter_rows())


class DecodeTest(unittest.TestCase):
    def assert_decodes(self, data):
        expected = oracle.flatten(oracle.decode(data))
        self.assertEqual(decode_pixels(Image(data, "streamed")), expected)
        self.assertEqual(decode_pixels(Image(data, "checked").validate_stream()), expected)
        self.assertEqual(decode_pixels(Image(data, "kept").decode_rows()), expected)

    def test_every_format_with_every_filter(self):
        rng = random.Random(1)
        for (colour_type, depth), filter_type in itertools.product(oracle.FORMATS, oracle.FILTERS):
            for interlaced, transparent in itertools.product([False, True], repeat=2):
                with self.subTest(
                    type=colour_type, depth=depth, filter=filter_type, adam7=interlaced
                ):
                    form = pictures.Format(rng, colour_type, depth, transparent)
                    picture = form.any_picture(rng.randint(1, 24), rng.randint(1, 12))
                    self.assert_decodes(form.encode(picture, [filter_type], interlaced))

    def test_mixed_filters_and_content(self):
        for seed in range(120):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                form = pictures.any_format(rng)
                picture = form.any_picture(*pictures.any_size(rng))
                self.assert_decodes(form.encode(picture, pictures.any_filters(rng), seed % 5 == 0))

    def test_wide_rows_that_go_between_sparse_and_dense(self):
        for seed in range(4):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                form = pictures.Format(rng, rng.choice([oracle.RGB, oracle.RGBA]), 8)
                self.assert_decodes(form.encode(form.bands(200, 70), pictures.any_filters(rng)))

    def test_oracle_round_trip(self):
        picture = pictures.Format(random.Random(2), oracle.RGBA, 8).noise(11, 9)
        data = oracle.encode(picture, oracle.RGBA, filters=oracle.FILTERS, interlaced=True)
        self.assertEqual(oracle.decode(data), picture)

    def test_decode_matches_libpng_on_recoverable_errors(self):
        header, data, end = oracle.chunks(oracle.encode([[(0,), (2,)]], oracle.PALETTE))
        colours, alpha = (b"PLTE", b"abcdef"), (b"tRNS", b"x")
        opaque, clear = b"abc\0\0\0", b"abcx\0\0\0\xff"
        for chunks, expected in (
            ([colours, data], opaque),
            ([colours, alpha, (b"tRNS", b"y"), data], clear),
            ([colours, (b"tRNS", b"zzz"), data], opaque),
            ([colours, (b"tRNS", b"zzz"), alpha, data], clear),
            ([alpha, colours, data], opaque),
            ([colours, data, alpha], opaque),
        ):
            self.assertEqual(
                decode_pixels(Image(oracle.assemble([header, *chunks, end]), "")), expected
            )
        overlong = oracle.encode([[(0, 0, 0)]], extra=[(b"tRNS", bytes(8))])
        self.assertEqual(decode_pixels(Image(overlong, "")), bytes(3))

    def test_chunk_layout_does_not_change_pixels(self):
        picture = pictures.checker()
        first, (_, stream), last = oracle.chunks(oracle.encode(picture))
        stored = zlib.compress(zlib.decompress(stream), 0)
        forms = {
            "a byte an IDAT": [first, *((b"IDAT", bytes([byte])) for byte in stream), last],
            "empty IDATs": [first, (b"IDAT", b""), (b"IDAT", stream), (b"IDAT", b""), last],
            "stored blocks": [first, (b"IDAT", stored), last],
            "ancillary chunks": [
                first,
                (b"gAMA", bytes(4)),
                (b"IDAT", stream),
                (b"tEXt", b"a"),
                last,
            ],
            "a suggested palette": [first, (b"PLTE", bytes(6)), (b"IDAT", stream), last],
        }
        for name, chunks in forms.items():
            with self.subTest(name):
                data = oracle.assemble(chunks) + b"bytes after IEND"
                self.assertEqual(decode_pixels(Image(data, name)), oracle.flatten(picture))
