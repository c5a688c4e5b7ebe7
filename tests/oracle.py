"""The per-byte PNG codec, metrics and diff that the fast versions are tested against.

A picture is a list of rows, a row a list of pixels, and a pixel a tuple of samples.
"""

import collections
import itertools
import math
import struct
import zlib

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
FORMATS = [
    *((GREY, depth) for depth in (1, 2, 4, 8, 16)),
    *((PALETTE, depth) for depth in (1, 2, 4, 8)),
    *((kind, depth) for kind in (RGB, GREY_ALPHA, RGBA) for depth in (8, 16)),
]
NONE, SUB, UP, AVERAGE, PAETH = FILTERS = range(5)

# Which pass holds each pixel of an 8x8 tile.
_ADAM7_TILE = ["16462646", "77777777", "56565656", "77777777"]
_ADAM7_TILE += ["36463646", *_ADAM7_TILE[1:]]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def chunks(data):
    offset = len(SIGNATURE)
    while offset < len(data):
        (length,) = struct.unpack_from(">I", data, offset)
        yield data[offset + 4 : offset + 8], data[offset + 8 : offset + 8 + length]
        offset += 12 + length


def assemble(named_bodies):
    return SIGNATURE + b"".join(chunk(name, body) for name, body in named_bodies)


def header(width, height, depth=8, colour_type=RGB, interlaced=False):
    return b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)


def predict(kind, left, up, upleft):
    if kind != PAETH:
        return (0, left, up, (left + up) // 2)[kind]
    estimate = left + up - upleft
    to_left, to_up, to_upleft = abs(estimate - left), abs(estimate - up), abs(estimate - upleft)
    if to_left <= to_up and to_left <= to_upleft:
        return left
    return up if to_up <= to_upleft else upleft


def _get_adjacent_samples(row, above, offset, step):
    return (
        (row[offset - step], above[offset], above[offset - step])
        if offset >= step
        else (0, above[offset], 0)
    )


def filter_line(kind, row, above, step):
    if kind == NONE:
        return bytes(row)
    predictions = (
        predict(kind, *_get_adjacent_samples(row, above, offset, step))
        for offset in range(len(row))
    )
    return bytes((value - predicted) % 256 for value, predicted in zip(row, predictions))


def unfilter_line(kind, residuals, above, step):
    row = bytearray(residuals)
    for offset in range(len(row) if kind != NONE else 0):
        row[offset] = (
            row[offset] + predict(kind, *_get_adjacent_samples(row, above, offset, step))
        ) % 256
    return bytes(row)


def _iter_passes(width, height, interlaced):
    """Yield the lines of each pass, each as the (x, y) of its pixels."""
    for number in "1234567" if interlaced else [None]:
        lines = (
            [(x, y) for x in range(width) if number in (None, _ADAM7_TILE[y % 8][x % 8])]
            for y in range(height)
        )
        yield [line for line in lines if line]


def _pack_samples(samples, depth):
    if depth >= 8:
        return struct.pack(f">{len(samples)}{'B' if depth == 8 else 'H'}", *samples)
    bits = "".join(format(sample, f"0{depth}b") for sample in samples)
    return bytes(
        int(bits[offset : offset + 8].ljust(8, "0"), 2) for offset in range(0, len(bits), 8)
    )


def _unpack_samples(row, depth):
    if depth >= 8:
        return list(row if depth == 8 else struct.unpack(f">{len(row) // 2}H", row))
    bits = "".join(format(byte, "08b") for byte in row)
    return [int(bits[offset : offset + depth], 2) for offset in range(0, len(bits), depth)]


def encode(picture, colour_type=RGB, depth=8, filters=(NONE,), interlaced=False, extra=()):
    """Encode `picture` with `filters` in rotation, and the `extra` chunks before its data."""
    width, height = len(picture[0]), len(picture)
    step = max(1, SAMPLES[colour_type] * depth // 8)
    kinds, stream = itertools.cycle(filters), bytearray()
    for lines in _iter_passes(width, height, interlaced):
        above = None
        for line in lines:
            row = _pack_samples([sample for x, y in line for sample in picture[y][x]], depth)
            kind = next(kinds)
            stream += bytes([kind]) + filter_line(kind, row, above or bytes(len(row)), step)
            above = row
    first = header(width, height, depth, colour_type, interlaced)
    return assemble([first, *extra, (b"IDAT", zlib.compress(stream)), (b"IEND", b"")])


def decode(data, low_bytes=False):
    """Return the picture of `data` in 8-bit RGB, or RGBA if it has alpha or a tRNS chunk."""
    bodies = {}
    for name, body in chunks(data):
        bodies[name] = bodies.get(name, b"") + body
    width, height, depth, colour_type, _, _, interlaced = struct.unpack(">IIBBBBB", bodies[b"IHDR"])
    count, stream = SAMPLES[colour_type], zlib.decompress(bodies[b"IDAT"])
    picture, offset = [[None] * width for _ in range(height)], 0
    for lines in _iter_passes(width, height, interlaced):
        row = None
        for line in lines:
            length = math.ceil(len(line) * count * depth / 8)
            residuals, step = stream[offset + 1 : offset + 1 + length], max(1, count * depth // 8)
            row = unfilter_line(stream[offset], residuals, row or bytes(length), step)
            offset += 1 + length
            samples = _unpack_samples(row, depth)
            for index, (x, y) in enumerate(line):
                stored = samples[index * count : (index + 1) * count]
                picture[y][x] = _convert_pixel(stored, colour_type, depth, bodies, low_bytes)
    assert offset == len(stream)
    return picture


def _convert_pixel(stored, colour_type, depth, bodies, low_bytes):
    key = bodies.get(b"tRNS", b"")
    if colour_type == PALETTE:
        (index,) = stored
        colour = tuple(bodies[b"PLTE"][3 * index : 3 * index + 3]) or (0, 0, 0)
        fits = 0 < len(key) <= min(2**depth, len(bodies[b"PLTE"]) // 3)
        return (*colour, (key + b"\xff" * 256)[index]) if fits else colour
    if depth == 8:
        scaled = list(stored)
    elif depth == 16:
        scaled = [sample % 256 if low_bytes else sample >> 8 for sample in stored]
    else:
        scaled = [sample * 255 // (2**depth - 1) for sample in stored]
    if colour_type in (GREY, GREY_ALPHA):
        scaled = scaled[:1] * 2 + scaled
    if colour_type in (GREY, RGB) and len(key) == 2 * len(stored):
        transparent = [sample % 2**depth for sample in struct.unpack(f">{len(stored)}H", key)]
        scaled.append(0 if stored == transparent else 255)
    return tuple(scaled)


def flatten(picture):
    return bytes(sample for row in picture for pixel in row for sample in pixel)


def is_ignored(x, y, regions):
    return any(left <= x < left + w and top <= y < top + h for left, top, w, h in regions)


def is_flat(picture, regions=(), tolerance=8, large=65536, min_outliers=32):
    cells = ((x, y, pixel) for y, row in enumerate(picture) for x, pixel in enumerate(row))
    counts = collections.Counter(pixel for x, y, pixel in cells if not is_ignored(x, y, regions))
    if len(picture) * len(picture[0]) < large:
        return len(counts) == 1
    modal_pixel = max(sorted(counts), key=counts.get)
    return (
        sum(n for pixel, n in counts.items() if _is_over_tolerance(pixel, modal_pixel, tolerance))
        < min_outliers
    )


def _is_over_tolerance(p, q, tolerance):
    return any(abs(a - b) > tolerance for a, b in zip(p, q))


def find_detail_cells(picture, tolerance):
    """Return the cells in which a pixel differs from its left or upper one by over `tolerance`."""
    column, row = (
        {offset: i for i in range(32) for offset in range(i * length // 32, (i + 1) * length // 32)}
        for length in (len(picture[0]), len(picture))
    )
    return {
        (column[x], row[y])
        for x, y in itertools.product(column, row)
        for u, v in ((x - 1, y), (x, y - 1))
        if min(u, v) >= 0 and _is_over_tolerance(picture[y][x], picture[v][u], tolerance)
    }


def compute_signed_deltas(first, second, regions=(), decoded=None):
    """Return the deltas of two files outside `regions` by (x, y). `decoded` saves a decode."""
    deltas = _subtract_pictures(*(decoded or (decode(first), decode(second))))
    if first[24] == second[24] == 16:
        low = _subtract_pictures(decode(first, low_bytes=True), decode(second, low_bytes=True))
        for point, delta in deltas.items():
            deltas[point] = [a or (b > 0) - (b < 0) for a, b in zip(delta, low[point])]
    return {point: delta for point, delta in deltas.items() if not is_ignored(*point, regions)}


def _subtract_pictures(first, second):
    channels = max(len(first[0][0]), len(second[0][0]))
    return {
        (x, y): [a - b for a, b in zip((*p, 255)[:channels], (*q, 255)[:channels])]
        for y, rows in enumerate(zip(first, second))
        for x, (p, q) in enumerate(zip(*rows))
    }


def compute_mean_shift(signed):
    return max(abs(sum(channel)) for channel in zip(*signed.values())) / len(signed)


def get_adjacent_points(x, y):
    return (x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)


def find_components(points):
    left, components = set(points), []
    while left:
        component = [left.pop()]
        for point in component:
            reached = left.intersection(get_adjacent_points(*point))
            left -= reached
            component += reached
        components.append(component)
    return components


def find_patches(deltas_by_point, tolerance):
    """Return the area and the region of each connected set of pixels over `tolerance`."""
    over = (point for point, delta in deltas_by_point.items() if max(delta) > tolerance)
    return [locate_change(dict.fromkeys(points, (1,))) for points in find_components(over)]


def compute_metrics(deltas_by_point, tolerance):
    """Return `(match_pct, max_delta, psnr_db)`."""
    values = [value for delta in deltas_by_point.values() for value in delta]
    mean_square = sum(value**2 for value in values) / len(values)
    psnr = 10 * math.log10(255**2 / mean_square) if mean_square else math.inf
    return 100 * sum(value <= tolerance for value in values) / len(values), max(values), psnr


def locate_change(deltas_by_point):
    """Return the count of the pixels that differ, and their bounding region."""
    xs, ys = zip(*(point for point, delta in deltas_by_point.items() if any(delta)))
    return len(xs), (min(xs), min(ys), max(xs) + 1 - min(xs), max(ys) + 1 - min(ys))


def render_diff(deltas_by_point, width, height):
    def convert_delta(delta):
        return tuple(min(255, 4 * max([value, *delta[3:]])) for value in delta[:3])

    return [
        [convert_delta(deltas_by_point.get((x, y), [0] * 3)) for x in range(width)]
        for y in range(height)
    ]


def count_unexplained_samples(actual, reference, offset, tolerance, regions=()):
    """Count the deltas over `tolerance` after `reference` has moved by `offset`."""
    (dx, dy), width, height = offset, len(actual[0]), len(actual)
    return sum(
        abs(a - b) > tolerance
        for y in range(max(dy, 0), height + min(dy, 0))
        for x in range(max(dx, 0), width + min(dx, 0))
        if not (is_ignored(x, y, regions) or is_ignored(x - dx, y - dy, regions))
        for a, b in zip((*actual[y][x], 255)[:4], (*reference[y - dy][x - dx], 255)[:4])
    )


def classify_by_extent(signed, width, height):
    """Return the kind of a change that is neither a translation nor edge noise."""
    count, (_, _, region_width, region_height) = locate_change(signed)
    area = region_width * region_height
    if 8 * area <= width * height or (2 * area <= width * height and 2 * count >= area):
        return "local"
    is_global = 2 * count >= len(signed) or (
        4 * count >= len(signed) and compute_mean_shift(signed) > 0.5
    )
    return "global" if is_global else "scattered"
