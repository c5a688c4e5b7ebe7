"""Each fast path on its own, against the per-byte version."""

import itertools
import random
import unittest
import zlib
from unittest import mock

from render_verify.compare.regions import clip_spans
from render_verify.png import adler, lanes, sparse, wide
from render_verify.png import filters as png_filters
from render_verify.png.decode import Image
from render_verify.png.pair import iter_row_pairs
from render_verify.png.rows import as_bytes, find_differing_spans
from render_verify.png.wavefront import unfilter_band
from tests import oracle, pictures

PIXEL_SIZES = 1, 2, 3, 4, 6
EDGE_VALUES = 0, 1, 2, 64, 85, 127, 128, 129, 170, 254, 255


def build_runs(row, step):
    runs, end = [], 0
    for pixel, same in itertools.groupby(
        row[offset : offset + step] for offset in range(0, len(row), step)
    ):
        end += len(list(same))
        runs.append((end, wide.widen_samples(pixel)))
    return runs


def make_row_of_runs(rng, width, step):
    colours = [rng.randbytes(step) for _ in range(3)] + [bytes(step)]
    row = b"".join(rng.choice(colours) * rng.choice([1, 1, 2, 9]) for _ in range(width))
    return row[: width * step]


class LanesTest(unittest.TestCase):
    def test_every_pair_of_bytes(self):
        pairs = list(itertools.product(range(256), repeat=2))
        random.Random(0).shuffle(pairs)
        a, b = map(bytes, zip(*pairs))
        self.assertEqual(lanes.add_rows(a, b), bytes((x + y) % 256 for x, y in pairs))
        differences = lanes.subtract_lanes(lanes.load_lanes(a), lanes.load_lanes(b), len(a))
        self.assertEqual(differences, bytes((x - y) % 256 for x, y in pairs))
        self.assertEqual(lanes.compute_maximum(a, b), bytes(map(max, pairs)))
        distances = bytes(abs(x - y) for x, y in pairs)
        negative_deltas = bytes(max(0, y - x) for x, y in pairs)
        self.assertEqual(
            lanes.compute_distance(a, b),
            (lanes.load_lanes(distances), lanes.load_lanes(negative_deltas)),
        )

    def test_sum_of_bytes(self):
        for data in b"", bytes(9), b"\1" * 140_000, b"\xff" * 1000, random.Random(0).randbytes(777):
            self.assertEqual(lanes.sum_bytes(data, max(data, default=0)), sum(data))

    def test_paeth(self):
        rng = random.Random(0)
        triples = [*itertools.product(EDGE_VALUES, repeat=3)]
        triples += (tuple(rng.randbytes(3)) for _ in range(5000))
        rng.shuffle(triples)
        samples = tuple(wide.widen_samples(bytes(samples)) for samples in zip(*triples))
        actual = wide.narrow_lanes(wide.make_paeth_predictor(len(triples))(samples), len(triples))
        self.assertEqual(actual, bytes(oracle.predict(oracle.PAETH, *t) for t in triples))
        narrow_lanes = (lanes.load_lanes(bytes(samples)) for samples in zip(*triples))
        self.assertEqual(
            lanes.make_paeth_predictor(len(triples))(*narrow_lanes), lanes.load_lanes(actual)
        )

    def test_joined_checksums(self):
        a, b = random.Random(0).randbytes(70_000), b"\xff" * 70_000
        for (first, second), times in itertools.product(((a, b), (b, a)), (0, 1, 2, 7)):
            joined = adler.concatenate_checksums(
                *map(zlib.adler32, (first, second)), len(second), times
            )
            self.assertEqual(joined, zlib.adler32(first + second * times))


class UnfilterTest(unittest.TestCase):
    def iter_cases(self):
        rng = random.Random(1)
        for step, width, _ in itertools.product(PIXEL_SIZES, (1, 2, 7, 60), range(6)):
            yield rng, step, width

    def test_runs(self):
        methods = {oracle.PAETH: sparse.unfilter_paeth, oracle.AVERAGE: sparse.unfilter_average}
        for (rng, step, width), (filter_type, method) in itertools.product(
            self.iter_cases(), methods.items()
        ):
            above, row = make_row_of_runs(rng, width, step), make_row_of_runs(rng, width, step)
            actual = method(
                oracle.filter_line(filter_type, row, above, step), build_runs(above, step), step
            )
            self.assertEqual(actual, build_runs(row, step))

    def test_apply_filter(self):
        for (rng, step, width), filter_type in itertools.product(self.iter_cases(), oracle.FILTERS):
            above, row = (bytes(rng.choices(EDGE_VALUES, k=width * step)) for _ in range(2))
            expected = oracle.filter_line(filter_type, row, above, step)
            self.assertEqual(png_filters.apply_filter(filter_type, row, above, step), expected)

    def test_running_sum(self):
        for rng, step, width in self.iter_cases():
            data = rng.randbytes(width * step)
            expected = oracle.unfilter_line(oracle.SUB, data, bytes(len(data)), step)
            self.assertEqual(lanes.compute_running_sum(data, step), expected)
            with mock.patch.object(lanes, "_import_lzma", lambda: None):
                self.assertEqual(lanes.compute_running_sum(data, step), expected)

    def test_running_sum_of_a_row_longer_than_a_chunk(self):
        data = random.Random(0).randbytes(3 * 50_000)
        expected = oracle.unfilter_line(oracle.SUB, data, bytes(len(data)), 3)
        self.assertEqual(lanes.compute_running_sum(data, 3), expected)

    def test_band_starts_at_third_dense_row(self):
        rng = random.Random(3)
        rows = [rng.randbytes(300) for _ in range(9)]
        lines = [
            (oracle.PAETH, oracle.filter_line(oracle.PAETH, row, above, 3))
            for above, row in zip(rows, rows[1:])
        ]
        for count, may_stop, band_heights in (8, False, [6]), (8, True, [6]), (2, False, []):
            with mock.patch.object(png_filters, "unfilter_band", wraps=unfilter_band) as band:
                actual = list(png_filters.unfilter_lines(lines[:count], 300, 3, rows[0], may_stop))
            self.assertEqual([as_bytes(row, 3) for row in actual], rows[1 : count + 1])
            self.assertEqual([len(call.args[0]) for call in band.call_args_list], band_heights)

    def test_wavefront(self):
        for rng, step, width in self.iter_cases():
            rows = [bytearray(rng.randbytes(width * step)) for _ in range(rng.randint(2, 12))]
            for channel in rng.sample(range(step), rng.randint(0, step)):
                value = rng.randbytes(1)
                for row in rows:
                    row[channel::step] = value * width
            lines = []
            for above, row in zip(rows, rows[1:]):
                filter_type = rng.choice(oracle.FILTERS)
                lines.append((filter_type, oracle.filter_line(filter_type, row, above, step)))
            self.assertEqual(unfilter_band(lines, bytes(rows[0]), step), rows[1:])


class SpansTest(unittest.TestCase):
    def paint_spans(self, spans, width):
        row = [0] * width
        for start, end, colour in spans:
            row[start:end] = [colour] * (end - start)
        return row

    def test_differing_spans_less_ignored_columns(self):
        rng = random.Random(2)
        for _ in range(300):
            width = rng.randint(1, 40)
            a, b = make_row_of_runs(rng, width, 1), make_row_of_runs(rng, width, 1)
            spans = find_differing_spans(build_runs(a, 1), build_runs(b, 1))
            expected = [x - y for x, y in zip(a, b)]
            self.assertEqual(self.paint_spans(spans, width), expected)
            edges = sorted(rng.sample(range(width + 6), 6))
            columns = tuple(zip(edges[::2], edges[1::2]))
            remaining = clip_spans(spans, columns)
            for start, end in columns:
                expected[start:end] = [0] * len(expected[start:end])
            self.assertEqual(self.paint_spans(remaining, width), expected)
            self.assertTrue(all(start < end for start, end, _ in remaining))


class PairTest(unittest.TestCase):
    def test_only_rows_near_a_change_are_decoded(self):
        first = pictures.Format(random.Random(4), oracle.RGB, 8).noise(12, 400)
        second = [[(1, 2, 3)] * 12 if y in (50, 350) else row for y, row in enumerate(first)]
        for filters in [oracle.PAETH], [oracle.SUB], oracle.FILTERS:
            images = (
                Image(oracle.encode(p, filters=filters), "").validate_stream()
                for p in (first, second)
            )
            ((_, pairs),) = iter_row_pairs(*images, None)
            actual = {y: (as_bytes(a, 3), as_bytes(b, 3)) for y, a, b in pairs}
            self.assertLessEqual({50, 350}, set(actual))
            self.assertLessEqual(set(actual), {50, 51, 350, 351})
            for y, rows in actual.items():
                self.assertEqual(rows, (oracle.flatten([first[y]]), oracle.flatten([second[y]])))
