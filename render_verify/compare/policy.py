"""The thresholds and settings that decide the verdict of one comparison."""

from __future__ import annotations

from render_verify.errors import RenderVerifyError
from render_verify.png.chunks import MAX_PIXELS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import ClassVar

    from render_verify.compare.delta.metrics import Metrics
    from render_verify.compare.regions import Region

DEFAULT_TOLERANCE = 8
DRIFT_LEVELS = {"patch_px": 16, "mean_shift": 0.5}

_MAX_DECIMALS = 17
_MIN_SUSPECT_FRACTION = 0.9


class Thresholds:
    """The bounds of a comparison, all inclusive. Their defaults are defined only here.

    With `allow_edge_noise`, the edge-noise rule replaces `match_pct`, `max_delta` and `psnr_db`.
    """

    RANGES: ClassVar = {
        "per_pixel_tol": (0, 255),
        "match_pct": (0, 100),
        "max_delta": (0, 255),
        "psnr_db": (0, 1000),
        "patch_px": (0, MAX_PIXELS),
        "mean_shift": (0, 255),
    }
    INTEGER_KEYS = "per_pixel_tol", "max_delta", "patch_px"

    def __init__(
        self,
        per_pixel_tol: int = DEFAULT_TOLERANCE,
        match_pct: float = 99.9,
        max_delta: int = 64,
        psnr_db: float = 35.0,
        patch_px: int | None = None,
        mean_shift: float | None = None,
        allow_edge_noise: bool = False,
    ) -> None:
        self.per_pixel_tol = per_pixel_tol
        self.match_pct = float(match_pct)
        self.max_delta = max_delta
        self.psnr_db = float(psnr_db)
        self.patch_px = patch_px
        self.mean_shift = mean_shift
        self.allow_edge_noise = allow_edge_noise
        for name, (low, high) in self.RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise RenderVerifyError(f"{name} must be from {low} to {high}, not {value}")
        if _MIN_SUSPECT_FRACTION <= self.match_pct < 1:
            percentage = f"{100 * self.match_pct:g}"
            raise RenderVerifyError(f"match_pct is a percentage; did you mean {percentage}?")

    def get_bounds(self) -> dict[str, float]:
        """Return the bounds that apply, keyed as in `CheckResult.bounds`."""
        default_bounds = {
            "min_match_pct": self.match_pct,
            "max_max_delta": self.max_delta,
            "min_psnr_db": self.psnr_db,
        }
        bounds = {
            **({} if self.allow_edge_noise else default_bounds),
            "max_patch_px": self.patch_px,
            "max_mean_shift": self.mean_shift,
        }
        return {name: bound for name, bound in bounds.items() if bound is not None}

    def get_violations(self, metrics: Metrics) -> list[str]:
        """Describe each of `max_delta`, `match_pct` and `psnr_db` that `metrics` violates."""
        violations = []
        if metrics.max_delta > self.max_delta:
            violations.append(f"max_delta {metrics.max_delta} > {self.max_delta}")
        if metrics.match_pct < self.match_pct:
            formatted = format_violating_value(metrics.match_pct, self.match_pct, 3)
            violations.append(f"match_pct {formatted}% < {self.match_pct}%")
        if metrics.psnr_db < self.psnr_db:
            formatted = format_violating_value(metrics.psnr_db, self.psnr_db, 2)
            violations.append(f"psnr {formatted}dB < {self.psnr_db}dB")
        return violations

    def get_optional_violations(self, values: Mapping[str, float]) -> tuple[list[str], list[str]]:
        """Describe the `values` that exceed a stated bound, and those that drift without one."""
        violations: list[str] = []
        drifts: list[str] = []
        for name, decimals in ("patch_px", 0), ("mean_shift", 3):
            bound = getattr(self, name)
            limit, messages = (DRIFT_LEVELS[name], drifts) if bound is None else (bound, violations)
            if values[name] > limit:
                formatted = format_violating_value(values[name], limit, decimals)
                messages.append(f"{name} {formatted} > {limit}")
        return violations, drifts


def format_violating_value(value: float, bound: float, decimals: int) -> str:
    """Format `value` with `decimals`, or more if rounding would move it onto or across `bound`."""
    while (round(value, decimals) - bound) * (value - bound) <= 0 and decimals < _MAX_DECIMALS:
        decimals += 1
    return f"{value:.{decimals}f}"


class Policy:
    """The settings of a comparison, from a manifest or flags. `size` is the required size."""

    def __init__(
        self,
        thresholds: Thresholds | None = None,
        ignore: Sequence[Region] = (),
        size: tuple[int, int] | None = None,
        allow_flat: bool = False,
    ) -> None:
        self.thresholds = thresholds or Thresholds()
        self.ignore = tuple(ignore)
        self.size = size
        self.allow_flat = allow_flat

    @classmethod
    def create_exact(cls, ignore: Sequence[Region] = ()) -> Policy:
        """Return a policy that fails any changed pixel outside `ignore`, and allows flat images."""
        return cls(Thresholds(max_delta=0), ignore, allow_flat=True)
