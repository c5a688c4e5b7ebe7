"""The built-in structural metrics: properties of one capture that need no reference."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from render_verify.compare import masks
from render_verify.compare.policy import format_violating_value
from render_verify.compare.regions import Region
from render_verify.errors import RenderVerifyError
from render_verify.png.decode import Image
from render_verify.text import format_size

MetricValues = dict[str, float]

_SHADOW = ((180, 255), (0, 90), (180, 255))
_LIT = ((0, 70),) * 3
_DECIMALS = 4


class Background(NamedTuple):
    colour: tuple[int, ...] = (0, 0, 0)
    tolerance: int = 16


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else 0.0


def _build_background_mask(image: Image, roi: Region, background: Background) -> masks.Mask:
    tolerance = background.tolerance
    ranges = [(value - tolerance, value + tolerance) for value in background.colour]
    return masks.build_colour_mask(image, roi, ranges)


def _measure_coverage(image: Image, roi: Region, background: Background) -> MetricValues:
    background_mask = _build_background_mask(image, roi, background)
    holes = masks.find_enclosed_areas(background_mask)
    foreground = roi[2] * roi[3] - masks.count_set_pixels(background_mask)
    silhouette = foreground + sum(holes)
    return {
        "fg_px": foreground,
        "hole_px": sum(holes),
        "silhouette_px": silhouette,
        "hole_ratio": _compute_ratio(sum(holes), silhouette),
        "coverage": _compute_ratio(foreground, silhouette),
        "hole_components": len(holes),
        "largest_hole_frac": _compute_ratio(max(holes, default=0), silhouette),
    }


def _measure_components(areas: list[int]) -> MetricValues:
    return {
        "components": len(areas),
        "largest_frac": _compute_ratio(max(areas, default=0), sum(areas)),
    }


def _measure_silhouette(image: Image, roi: Region, background: Background) -> MetricValues:
    foreground = masks.invert_mask(_build_background_mask(image, roi, background))
    areas, perimeter = masks.find_component_areas(foreground), masks.measure_perimeter(foreground)
    return {
        "area": sum(areas),
        "perimeter": perimeter,
        "perimeter_ratio": _compute_ratio(perimeter**2, sum(areas)),
        **_measure_components(areas),
    }


def _measure_clip(image: Image, roi: Region, background: Background) -> MetricValues:
    _, _, width, height = roi
    foreground = masks.invert_mask(_build_background_mask(image, roi, background))
    area = masks.count_set_pixels(foreground)
    edge_count = area - masks.count_set_pixels(masks.remove_border(foreground))
    border_count = width * height - max(0, width - 2) * max(0, height - 2)
    return {
        "fg_px": area,
        "total_px": width * height,
        "occupancy": _compute_ratio(area, width * height),
        "edge_px": edge_count,
        "edge_total": border_count,
        "edge_touch_frac": _compute_ratio(edge_count, border_count),
    }


def _measure_shadow(image: Image, roi: Region, _: Background) -> MetricValues:
    areas = masks.find_component_areas(masks.build_colour_mask(image, roi, _SHADOW))
    lit = masks.count_set_pixels(masks.build_colour_mask(image, roi, _LIT))
    return {
        "shadow_px": sum(areas),
        "lit_px": lit,
        "hole_ratio": _compute_ratio(lit, lit + sum(areas)),
        **_measure_components(areas),
    }


class Metric(NamedTuple):
    """A bound is "min_" or "max_" and a value's name. Not all `required_metrics` may be 0."""

    measure: Callable[[Image, Region, Background], MetricValues]
    bounds: tuple[str, ...]
    required_metrics: tuple[str, ...]
    reads_background: bool = True

    def evaluate(
        self, metrics: MetricValues, bounds: Mapping[str, float]
    ) -> tuple[MetricValues, str]:
        """Return `metrics` rounded for the reports, and their violations of `bounds`."""
        rounded = {name: round(value, _DECIMALS) for name, value in metrics.items()}
        if self.required_metrics and not any(metrics[name] for name in self.required_metrics):
            return rounded, f"nothing to measure: {' + '.join(self.required_metrics)} is 0"
        violations = []
        for bound, limit in bounds.items():
            side, name = bound.split("_", 1)
            value = metrics[name]
            if value < limit if side == "min" else value > limit:
                text = format_violating_value(value, limit, _DECIMALS).rstrip("0").rstrip(".")
                rounded[name] = type(value)(text)
                violations.append(f"{name} {text} {'<' if side == 'min' else '>'} {limit}")
        return rounded, "; ".join(violations)


METRICS = {
    "coverage": Metric(
        _measure_coverage, ("max_hole_ratio", "min_coverage", "max_hole_components"), ("fg_px",)
    ),
    "silhouette": Metric(_measure_silhouette, ("max_perimeter_ratio", "max_components"), ("area",)),
    "clip": Metric(_measure_clip, ("min_occupancy", "max_edge_touch_frac"), ()),
    "shadow": Metric(
        _measure_shadow,
        ("max_hole_ratio", "min_hole_ratio", "max_components", "min_largest_frac"),
        ("lit_px", "shadow_px"),
        reads_background=False,
    ),
}


def resolve_roi(roi: Region, roi_size: tuple[int, int] | None, size: tuple[int, int]) -> Region:
    """Scale `roi` from `roi_size` to `size`, with each edge at the nearest pixel boundary."""
    source_size = roi_size or size
    if any(roi[axis] + roi[axis + 2] > source_size[axis] for axis in (0, 1)):
        raise RenderVerifyError(
            f"roi {list(roi)} leaves the {format_size(source_size)} frame; "
            'set "roi_size": [w, h] to the frame size that it was written for'
        )

    def scale_axis(axis: int) -> tuple[int, int]:
        edges = roi[axis], roi[axis] + roi[axis + 2]
        start, end = (
            (2 * e * size[axis] + source_size[axis]) // (2 * source_size[axis]) for e in edges
        )
        start = min(start, size[axis] - 1)
        return start, max(1, end - start)

    (x, width), (y, height) = scale_axis(0), scale_axis(1)
    return x, y, width, height
