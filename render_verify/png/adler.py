"""Arithmetic on Adler-32 checksums, so that a line that recurs is summed only once."""

EMPTY = 1
_MODULUS = 65521


def concatenate_checksums(first: int, second: int, second_length: int, times: int = 1) -> int:
    """Return the Adler-32 of string `first` followed by `times` copies of string `second`."""
    total, added = first & 0xFFFF, (second & 0xFFFF) - 1
    carried = times * (total - 1) + added * times * (times - 1) // 2  # into all of the copies
    high = (first >> 16) + times * (second >> 16) + carried * second_length
    return high % _MODULUS << 16 | (total + times * added) % _MODULUS
