"""Samples in the 16-bit lanes of an integer: one colour.

The spare byte of each lane takes the carries and borrows of the arithmetic.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LANE_BITS = 16
_SIGN_BIT = 10  # Paeth's sums lie within +-765


def widen_samples(samples: bytes) -> int:
    spread = bytearray(2 * len(samples))
    spread[::2] = samples
    return int.from_bytes(spread, "little")


def narrow_lanes(lanes: int, count: int) -> bytes:
    return lanes.to_bytes(2 * count, "little")[::2]


def make_paeth_predictor(count: int) -> Callable[[tuple[int, int, int]], int]:
    """Return Paeth's predictor for `count` lanes of left, upper and upper-left samples.

    With `pivot = 3 * upleft - left - up`, that is the higher of left and up if the pivot is at most
    the lower, the lower if the pivot is at least the higher, and else upleft.
    """
    guard = 1 << LANE_BITS * count  # negative big integers are slow
    ones = widen_samples(b"\1" * count)
    signs = ones << _SIGN_BIT

    def predict_paeth(samples: tuple[int, int, int]) -> int:
        left, up, upleft = samples
        # A borrow fills its lane's spare byte, which marks the lanes to swap. It also takes one
        # from the next lane, which matters only where the two are equal and a swap changes nothing.
        swap = (left ^ up) & ((left | guard) - up) >> 8
        low, high = up ^ swap, left ^ swap
        minus_pivot = (left | signs) + up - upleft * 3  # a sign bit stays set at zero and above
        not_low = (minus_pivot + high - ones) & signs
        selects_high = (minus_pivot + low) & signs
        return (
            low
            ^ ((low ^ upleft) & (not_low - (not_low >> _SIGN_BIT)))
            ^ ((upleft ^ high) & (selects_high - (selects_high >> _SIGN_BIT)))
        )

    return predict_paeth
