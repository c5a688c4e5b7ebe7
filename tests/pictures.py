"""Seeded pictures of the kinds that take different paths through the decoder."""

import struct

from tests import oracle


class Format:
    """A colour type and depth, with a random palette and, if asked for, transparency."""

    def __init__(self, rng, colour_type, depth, transparent=False):
        self.rng, self.colour_type, self.depth = rng, colour_type, depth
        self.levels = 2**depth
        self.extra = []
        if colour_type == oracle.PALETTE:
            self.levels = rng.randint(2, self.levels)
            self.extra.append((b"PLTE", rng.randbytes(3 * self.levels)))
        self.common_pixels = [self.make_random_pixel() for _ in range(4)]
        if transparent and colour_type == oracle.PALETTE:
            self.extra.append((b"tRNS", rng.randbytes(rng.randint(1, self.levels))))
        elif transparent and colour_type in (oracle.GREY, oracle.RGB):
            key = self.common_pixels[0]
            self.common_pixels[1] = (*key[:-1], key[-1] ^ 1)  # differs from it in the lowest bit
            self.extra.append((b"tRNS", struct.pack(f">{len(key)}H", *key)))

    def make_random_pixel(self):
        return tuple(
            self.rng.randrange(self.levels) for _ in range(oracle.SAMPLES[self.colour_type])
        )

    def encode(self, picture, filters, interlaced=False):
        return oracle.encode(picture, self.colour_type, self.depth, filters, interlaced, self.extra)

    def make_blocks(self, width, height):
        """Return a few rectangles on a plain background, like a flat-shaded frame."""
        picture = [[self.rng.choice(self.common_pixels)] * width] * height
        for _ in range(self.rng.randint(1, 5)):
            picture = self.add_random_patch(picture)
        return picture

    def noise(self, width, height):
        return [[self.make_random_pixel() for _ in range(width)] for _ in range(height)]

    def opaque_noise(self, width, height):
        """Return noise whose last channel is constant."""
        last = self.make_random_pixel()[-1]
        return [[(*pixel[:-1], last) for pixel in row] for row in self.noise(width, height)]

    def gradient(self, width, height):
        """Return a picture in which every pixel is an edge, yet most residuals are zero."""
        start = self.make_random_pixel()
        return [
            [tuple((sample + x + 2 * y) % self.levels for sample in start) for x in range(width)]
            for y in range(height)
        ]

    def bands(self, width, height):
        """Return bands of the other kinds of picture, with some rows doubled."""
        picture = []
        while len(picture) < height:
            kind = self.rng.choice([self.make_blocks, self.noise, self.gradient])
            for row in kind(width, self.rng.randint(1, 12)):
                picture += [row] * self.rng.choice([1, 1, 2])
        return picture[:height]

    def any_picture(self, width, height):
        kinds = [self.make_blocks, self.noise, self.opaque_noise, self.gradient, self.bands]
        return self.rng.choice(kinds)(width, height)

    def add_random_patch(self, picture):
        region = make_random_region(self.rng, len(picture[0]), len(picture))
        pixel = self.rng.choice([*self.common_pixels, self.make_random_pixel()])
        return [
            [pixel if oracle.is_ignored(x, y, [region]) else old for x, old in enumerate(row)]
            for y, row in enumerate(picture)
        ]


def any_format(rng):
    return Format(rng, *rng.choice(oracle.FORMATS), transparent=rng.random() < 0.3)


def make_random_region(rng, width, height):
    x, y = rng.randrange(width), rng.randrange(height)
    longest = rng.choice([2, width + height])
    return x, y, rng.randint(1, min(longest, width - x)), rng.randint(1, min(longest, height - y))


def any_filters(rng):
    """Return one filter, a random mix, or mostly Paeth as adaptive encoders choose."""
    mixed = rng.choices(oracle.FILTERS, k=23)
    adaptive = rng.choices(oracle.FILTERS, weights=[1, 1, 2, 1, 30], k=61)
    return rng.choice([[rng.choice(oracle.FILTERS)], mixed, adaptive])


def any_size(rng):
    return rng.choice([1, 2, 3, 5, 9, 17, 40, 70]), rng.choice([1, 2, 3, 8, 21, 50])


def checker(width=16, height=12, dark=(10, 20, 30), light=(200, 180, 160)):
    return [[light if (x // 2 + y // 2) % 2 else dark for x in range(width)] for y in range(height)]


def flat(width=16, height=12, colour=(0, 0, 0)):
    return [[colour] * width for _ in range(height)]


def specks(count, width=256, height=256, colour=(0, 9, 0)):
    """Return a black picture with `count` pixels of `colour` on the diagonal."""
    picture = flat(width, height)
    for at in range(count):
        picture[at][at] = colour
    return picture
