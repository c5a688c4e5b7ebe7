"""The file name suffixes that mark a file as an image."""

from __future__ import annotations

READABLE_SUFFIXES = frozenset(("png", "ppm", "pgm", "pnm", "bmp", "tga"))
# A file with one of these is refused by name, so that it is never left out in silence.
UNSUPPORTED_SUFFIXES = frozenset(
    ("jpg", "jpeg", "webp", "tif", "tiff", "exr", "gif", "hdr", "pfm", "pbm", "pam", "qoi", "avif")
)


def get_image_stem(name: str) -> str:
    """Return `name` without its image suffix, in any letter case, or "" if it has none."""
    stem, _, suffix = name.rpartition(".")
    is_image = suffix.lower() in READABLE_SUFFIXES or suffix.lower() in UNSUPPORTED_SUFFIXES
    return stem if is_image else ""
