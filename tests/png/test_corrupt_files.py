import random
import tracemalloc
import unittest
import zlib
from unittest import mock

from render_verify.errors import PngError
from render_verify.png.decode import Image
from tests import oracle, pictures
from tests.png.test_decode import decode_pixels

VALID = oracle.encode(pictures.checker())
HEADER, (_, STREAM), END = oracle.chunks(VALID)
LINES = zlib.decompress(STREAM)
MEMORY_GUARD_BYTES = 64 << 20


def build_png(stream, header=HEADER, extra=()):
    return oracle.assemble([header, *extra, (b"IDAT", stream), END])


def flip_bit(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset:][1:]


class CorruptFileTest(unittest.TestCase):
    def assert_refused(self, data, cause):
        with self.assertRaises(PngError) as raised:
            Image(data, "shot.png").validate_stream()
        self.assertRegex(str(raised.exception), f"^shot.png: .*{cause}")

    def test_empty(self):
        self.assert_refused(b"", "empty")

    def test_truncated_anywhere(self):
        for length in range(1, len(VALID)):
            self.assert_refused(VALID[:length], "truncated")

    def test_bad_crc(self):
        self.assert_refused(flip_bit(VALID, 50), "bad CRC in chunk IDAT")
        self.assert_refused(flip_bit(VALID, 18), "bad CRC in chunk IHDR")

    def test_lfs_pointer(self):
        self.assert_refused(
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"
        )

    def test_line_ending_conversion(self):
        for old, new in (b"\r\n", b"\n"), (b"\n", b"\r\n"), (b"\n", b"\r"):
            self.assert_refused(VALID.replace(old, new), r"\*\.png binary")

    def test_another_format(self):
        self.assert_refused(b"\xff\xd8\xff\xe0" + bytes(40), "JPEG")
        self.assert_refused(b"<html>" + bytes(40), "not a PNG")

    def test_illegal_header(self):
        self.assert_refused(build_png(STREAM, oracle.header(0, 12)), "size 0x12")
        self.assert_refused(build_png(STREAM, oracle.header(16, 12, 4)), "bit depth 4")
        self.assert_refused(build_png(STREAM, oracle.header(16, 12, 8, 5)), "colour type 5")

    def test_too_many_pixels(self):
        self.assert_refused(build_png(STREAM, oracle.header(1 << 14, (1 << 13) + 1)), r"2\^27")

    def test_bad_streams(self):
        self.assert_refused(build_png(flip_bit(STREAM, 0)), "zlib.*header")
        self.assert_refused(build_png(flip_bit(STREAM, len(STREAM) - 1)), "Adler-32")
        self.assert_refused(build_png(STREAM[:2] + b"\x07" * 20), "bad zlib stream")
        self.assert_refused(build_png(STREAM[:-2]), "zlib.*truncated")
        self.assert_refused(build_png(zlib.compress(LINES[:-1])), "too little")
        self.assert_refused(build_png(zlib.compress(LINES + b"\0")), "more image data")

    def test_illegal_filter(self):
        self.assert_refused(build_png(zlib.compress(b"\5" + LINES[1:])), "filter type 5")

    def test_missing_or_misordered_chunks(self):
        self.assert_refused(oracle.assemble([HEADER, END]), "no image data")
        self.assert_refused(build_png(STREAM, extra=[(b"ABCD", b"")]), "critical chunk ABCD")
        apart = [(b"IDAT", STREAM[:5]), (b"tEXt", b"a")]
        self.assert_refused(build_png(STREAM[5:], extra=apart), "not consecutive")

    def test_invalid_palette(self):
        header, (_, stream), _ = oracle.chunks(oracle.encode([[(0,), (1,)]], oracle.PALETTE))
        data, colours = (b"IDAT", stream), (b"PLTE", bytes(6))
        for chunks in [data], [data, colours], [colours, colours, data], [colours, data, colours]:
            self.assert_refused(oracle.assemble([header, *chunks, END]), "palette")

    def test_animated_png(self):
        self.assert_refused(build_png(STREAM, extra=[(b"acTL", bytes(8))]), "animated")

    def test_cgbi_variant(self):
        self.assert_refused(oracle.assemble([(b"CgBI", bytes(4)), *oracle.chunks(VALID)]), "CgBI")

    def test_bad_crc_is_ignored_in_unused_chunk(self):
        key, text = (build_png(STREAM, extra=[(n, bytes(6))]) for n in (b"tRNS", b"tEXt"))
        self.assert_refused(flip_bit(key, 42), "bad CRC in chunk tRNS")
        self.assertEqual(
            decode_pixels(Image(flip_bit(text, 42), "")), decode_pixels(Image(VALID, ""))
        )

    def test_side_over_limit(self):
        for size in (1, 262_145), (262_145, 1):
            self.assert_refused(build_png(STREAM, oracle.header(*size)), "262,144 a side")

    def test_stream_error_is_raised_for_every_reader(self):
        image = Image(build_png(flip_bit(STREAM, len(STREAM) - 1)), "shot.png")
        for read in decode_pixels, decode_pixels, Image.validate_stream, Image.decode_rows:
            with self.assertRaisesRegex(PngError, "^shot.png: bad zlib stream: wrong Adler"):
                read(image)

    def test_zlib_memory_error_is_not_reported_as_corruption(self):
        inflater = mock.Mock(eof=False)
        inflater.decompress.side_effect = zlib.error("Error -4 while decompressing data")
        with mock.patch.object(zlib, "decompressobj", return_value=inflater):
            image = Image(VALID, "shot.png")
        for read in Image.validate_stream, decode_pixels:
            self.assertRaises(MemoryError, read, image)


class BoundedMemoryTest(unittest.TestCase):
    def setUp(self):
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)

    def tearDown(self):
        self.assertLess(tracemalloc.get_traced_memory()[1], MEMORY_GUARD_BYTES)

    def test_inflation_stops_at_the_size_the_header_implies(self):
        deflater = zlib.compressobj()
        piece = deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
        with self.assertRaisesRegex(PngError, "more image data"):
            Image(build_png(piece + piece[2:] * 1000), "bomb").validate_stream()

    def test_huge_header_with_short_stream_allocates_nothing(self):
        for header in oracle.header(1 << 18, 512), oracle.header(512, 1 << 18, interlaced=True):
            with self.assertRaisesRegex(PngError, "too little"):
                decode_pixels(Image(build_png(STREAM, header), "huge"))

    def test_mutated_file_decodes_correctly_or_raises_png_error(self):
        outcomes = set()
        for seed in range(700):
            rng = random.Random(seed)
            form = pictures.any_format(rng)
            picture = form.any_picture(rng.randint(1, 10), rng.randint(1, 6))
            data = mutate_png(rng, form.encode(picture, pictures.any_filters(rng), seed % 4 == 0))
            with self.subTest(seed=seed):
                try:
                    pixels = decode_pixels(Image(data, "mutant"))
                except PngError as error:
                    self.assertRegex(str(error), "^mutant: .+; ")
                    outcomes.add("refused")
                else:
                    self.assertEqual(pixels, oracle.flatten(oracle.decode(data)))
                    outcomes.add("decoded")
        self.assertEqual(outcomes, {"refused", "decoded"})


def mutate_png(rng, data):
    """Changed in the file, in a chunk behind a good CRC, or in the lines behind a good stream."""

    def mutate_bytes(body):
        offset = rng.randrange(len(body))
        return body[:offset] + rng.randbytes(rng.choice([0, 1, 1, 1, 2])) + body[offset + 1 :]

    level = rng.choice(["file", "chunk", "lines"])
    if level == "file":
        return mutate_bytes(data[:-12]) + data[-12:]
    chunks = list(oracle.chunks(data))
    index = rng.randrange(len(chunks) - 1) if level == "chunk" else -2
    name, body = chunks[index]
    body = (
        mutate_bytes(body)
        if level == "chunk"
        else zlib.compress(mutate_bytes(zlib.decompress(body)))
    )
    chunks[index] = name, body
    return oracle.assemble(chunks)
