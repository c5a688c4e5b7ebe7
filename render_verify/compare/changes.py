"""The kind, description and group of a change, from exact measurements alone."""

from __future__ import annotations

from render_verify.compare.policy import DRIFT_LEVELS
from render_verify.text import format_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from render_verify.compare.delta.metrics import Metrics
    from render_verify.compare.regions import Region
    from render_verify.compare.translation import Translation

    Change = tuple[str, str, str]  # kind, description, group

_CHANNEL_NAMES = "red", "green", "blue", "alpha"
_MIN_SIGNED_SHARE = 1 / 16  # of a channel's absolute deltas; below it, the sign is arbitrary
_MAX_SMALL_SHARE = 1 / 32  # of the frame
_MAX_ISOLATED_DENSITY = 1 / 256  # changed pixels per pixel of their region
_MAX_WEAK_DELTA = 64


def describe_translation(translation: Translation) -> Change:
    dx, dy = translation.offset
    axes = (dx, "right" if dx > 0 else "left"), (dy, "down" if dy > 0 else "up")
    group = "moved " + " and ".join(
        f"{format_count(abs(distance), 'pixel')} {direction}"
        for distance, direction in axes
        if distance
    )
    if translation.is_exact:
        return "translation", group, group
    percentage = int(100 * translation.explained_share)
    description = f"{group}, which explains {percentage}% of the deltas over the tolerance"
    return "translation", description, f"{group}, with other changes"


def describe_edge_noise(metrics: Metrics, changed_count: int) -> Change:
    pixels, levels = format_count(changed_count, "pixel"), format_count(metrics.max_delta, "level")
    return "edge_noise", f"edge noise of up to {levels} in {pixels}", "edge noise"


def classify_by_extent(
    metrics: Metrics, changed_count: int, region: Region, size: tuple[int, int]
) -> Change:
    """Classify `changed_count` pixels within `region` of a frame as local, global or scattered."""
    region_share = region[2] * region[3] / (size[0] * size[1])
    density = changed_count / (region[2] * region[3])
    changed_share = changed_count / metrics.pixel_count
    is_shifted = changed_share >= 1 / 4 and metrics.mean_shift > DRIFT_LEVELS["mean_shift"]
    group = _format_group(metrics, changed_count, region_share, density)
    mean_change = _format_mean_change(metrics, changed_count)
    if region_share <= 1 / 8 or region_share <= 1 / 2 <= density:
        location = f"within x,y,w,h = {','.join(map(str, region))}"
        return "local", f"{mean_change} in {format_count(changed_count, 'pixel')} {location}", group
    if changed_share >= 1 / 2 or is_shifted:
        return "global", _format_mean_change(metrics, metrics.pixel_count), group
    return "scattered", f"{mean_change} in {format_count(changed_count, 'scattered pixel')}", group


def _format_group(metrics: Metrics, changed_count: int, region_share: float, density: float) -> str:
    """Return the direction, strength and extent of a change.

    The classes are coarser than the kinds, since one shader covers a different share of each scene.
    """
    signs = _get_signs(metrics)
    terms = (f"{'more' if sign > 0 else 'less'} {name}" for name, sign in signs.items() if sign)
    direction = _get_brightness_change(signs) or " and ".join(terms) or "no net change"
    if max(metrics.absolute_sums) > _MAX_WEAK_DELTA * changed_count:
        strength = "mean over"
    else:
        strength = "peak over" if metrics.max_delta > _MAX_WEAK_DELTA else "up to"
    if region_share <= _MAX_SMALL_SHARE:
        extent = "small area"
    else:
        extent = "isolated pixels" if density < _MAX_ISOLATED_DENSITY else "large area"
    return f"{direction}, {strength} {_MAX_WEAK_DELTA} levels, {extent}"


def _get_signs(metrics: Metrics) -> dict[str, int]:
    """Return 1 or -1 for each changed channel by name, or 0 where its deltas nearly cancel."""
    sums = zip(_CHANNEL_NAMES, metrics.signed_sums, metrics.absolute_sums)
    return {
        name: (1 if signed > 0 else -1) if abs(signed) >= _MIN_SIGNED_SHARE * absolute else 0
        for name, signed, absolute in sums
        if absolute
    }


def _get_brightness_change(signs: dict[str, int]) -> str:
    """Return "brighter" or "darker" if exactly the colour channels changed, alike, or else ""."""
    if signs == dict.fromkeys(_CHANNEL_NAMES[:3], 1):
        return "brighter"
    return "darker" if signs == dict.fromkeys(_CHANNEL_NAMES[:3], -1) else ""


def _format_mean_change(metrics: Metrics, pixel_count: int) -> str:
    """Describe the mean deltas of the changed channels over `pixel_count` pixels."""
    signs = _get_signs(metrics)
    if metrics.signed_share < 1 / 2:
        mean = sum(metrics.absolute_sums) / (len(signs) * pixel_count)
        return f"changed in both directions by {_format_levels(mean)} levels on average"
    if brightness := _get_brightness_change(signs):
        mean = sum(metrics.signed_sums) / (3 * pixel_count)
        return f"{brightness} by {_format_levels(mean)} levels on average"
    terms = (
        f"{name} {'up' if signed > 0 else 'down'} by {_format_levels(signed / pixel_count)}"
        for name, signed in zip(_CHANNEL_NAMES, metrics.signed_sums)
        if signs.get(name)
    )
    return f"{', '.join(terms)} levels on average"


def _format_levels(mean: float) -> str:
    return f"{abs(mean):.{1 if abs(mean) >= 0.1 else 3}f}"
