"""Per-pixel writers of the uncompressed formats. A picture has 1 to 4 samples a pixel."""

import itertools
import struct

from tests import oracle, pictures

COLOUR_TYPES = {1: oracle.GREY, 2: oracle.GREY_ALPHA, 3: oracle.RGB, 4: oracle.RGBA}


def make_picture(rng, channel_count, width, height):
    return pictures.Format(rng, COLOUR_TYPES[channel_count], 8).any_picture(width, height)


def expand_grey(picture):
    """Return `picture` as it is decoded: in RGB or RGBA."""
    return [[pixel[:1] * 2 * (len(pixel) < 3) + pixel for pixel in row] for row in picture]


def encode_netpbm(picture, separator=b"\n", maximum=255):
    magic = b"P5" if len(picture[0][0]) == 1 else b"P6"
    fields = (b"%d" % value for value in (len(picture[0]), len(picture), maximum))
    return separator.join([magic, *fields]) + b"\n" + oracle.flatten(picture)


def encode_bmp(picture, layout="BGR", info_size=40, compression=0, top_down=False, gap=b""):
    """Write each pixel in the order of `layout`, in which X is an unused byte."""
    rows = []
    for row in picture if top_down else picture[::-1]:
        samples = bytes((*pixel, 0, 77)["RGBAX".index(c)] for pixel in row for c in layout)
        rows.append(samples + b"\xee" * (-len(samples) % 4))
    height = -len(picture) if top_down else len(picture)
    info = struct.pack(
        "<IiiHHI20x", info_size, len(picture[0]), height, 1, 8 * len(layout), compression
    )
    if compression:
        masks = [0xFF << 8 * layout.index(c) if c in layout else 0 for c in "RGBA"]
        info += struct.pack("<4I", *masks)[: 16 if info_size > 52 or compression == 6 else 12]
    info = info.ljust(info_size, b"\0") + gap
    pixels = b"".join(rows)
    return b"BM" + struct.pack("<I4xI", 14 + len(info + pixels), 14 + len(info)) + info + pixels


def encode_tga(picture, run_length=False, origin=0, image_id=b"", map_length=0):
    """Write from the corner `origin`: bit 0 means right, and bit 1 top. Packets cross rows."""
    channel_count = len(picture[0][0])
    pixels = [
        bytes(pixel[2::-1] + pixel[3:] if channel_count > 2 else pixel)
        for row in (picture if origin & 2 else picture[::-1])
        for pixel in (row[::-1] if origin & 1 else row)
    ]
    image_type = (2 if channel_count > 2 else 3) + 8 * run_length
    descriptor = origin << 4 | 8 * (channel_count in (2, 4))
    header = struct.pack("<BBB2xHB4x", len(image_id), bool(map_length), image_type, map_length, 15)
    header += struct.pack("<HHBB", len(picture[0]), len(picture), 8 * channel_count, descriptor)
    body = b"".join(_iter_packets(pixels) if run_length else pixels)
    return header + image_id + bytes(2 * map_length) + body


def _iter_packets(pixels):
    while pixels:
        run = list(itertools.takewhile(pixels[0].__eq__, pixels[:128]))
        count = len(run) if len(run) > 1 else len(pixels[: 128 if pixels[0][0] % 8 == 0 else 3])
        if len(run) > 1:
            yield bytes([127 + count]) + pixels[0]
        else:
            yield bytes([count - 1]) + b"".join(pixels[:count])
        pixels = pixels[count:]


# The channel count, the writer and its options.
VARIANTS = [
    *(
        (channel_count, encode_netpbm, {"separator": separator})
        for channel_count in (1, 3)
        for separator in (b"\n", b" \t", b"\r\n# 7 comment\r\n#\n", b"#1\n")
    ),
    *(
        (3 + ("A" in options.get("layout", "")), encode_bmp, {**options, "top_down": top_down})
        for top_down in (False, True)
        for options in (
            {},
            {"gap": b"unused palette", "info_size": 124},
            {"layout": "BGRX"},
            {"layout": "XBGR", "compression": 3},
            {"layout": "RGBX", "compression": 3, "info_size": 108},
            {"layout": "BGRA", "compression": 3, "info_size": 108},
            {"layout": "ABGR", "compression": 3, "info_size": 56},
            {"layout": "RGBA", "compression": 6},
        )
    ),
    *(
        (channel_count, encode_tga, {"run_length": run_length, "origin": origin})
        for channel_count, run_length, origin in itertools.product(range(1, 5), (0, 1), range(4))
    ),
    (3, encode_tga, {"image_id": b"P" * 80, "map_length": 5}),
]
