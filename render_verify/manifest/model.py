"""What a manifest describes. `loading` builds these values, and they are valid once built."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from render_verify.compare.policy import Policy
from render_verify.compare.regions import Region
from render_verify.compare.structural import Background
from render_verify.formats.suffixes import get_image_stem
from render_verify.jsonfile import Node

if TYPE_CHECKING:
    from render_verify.manifest.rules import ShotRules
    from render_verify.results import CheckKind

Size = tuple[int, int]


def _join_names(*names: str) -> str:
    return "/".join(filter(None, names))


class PassId(NamedTuple):
    """An extra run has a `name`, a scene has a `scene`, and the default pass has neither."""

    name: str = ""
    variant: str = ""
    scene: str = ""

    @property
    def title(self) -> str:
        return self.name or _join_names(self.variant, self.scene)


class ShotId(NamedTuple):
    """`label` is "" for the only image of a scene."""

    pass_id: PassId
    label: str = ""

    @property
    def stem(self) -> str:
        """The path of its reference in a set, without the suffix. It is unique in a manifest."""
        return _join_names(self.pass_id.variant, self.pass_id.scene, self.label)

    @property
    def title(self) -> str:
        return f"{self.pass_id.name}:{self.stem}" if self.pass_id.name else self.stem

    @property
    def names(self) -> list[str]:
        """What a glob may match: the shot or its scene, with or without the variant."""
        _, variant, scene = self.pass_id
        labels = (self.label, get_image_stem(self.label), "")  # an unreadable file keeps its suffix
        names = (_join_names(prefix, scene, label) for prefix in (variant, "") for label in labels)
        return list(filter(None, dict.fromkeys((*names, self.title))))


class StructuralCheck(NamedTuple):
    """A built-in metric has `bounds`; a project's metric has a `script` and its `arguments`."""

    metric: str
    roi: Region | None
    roi_size: Size | None
    bounds: dict[str, float]
    background: Background = Background()
    script: str = ""
    arguments: tuple[str, ...] = ()


class CheckSpec(NamedTuple):
    """What one row of the table checks: a shot's frame, a crop, or a structural metric.

    `title` is unique in its manifest. `stem` names the image, and `shot` is the shot's stem.
    """

    title: str
    shot: str
    kind: CheckKind
    stem: str
    policy: Policy
    structural: StructuralCheck | None = None


class Shot(NamedTuple):
    """`allow_flat`, `skip` and `expected_failure` are the manifest's reasons, or ""."""

    id: ShotId
    policy: Policy
    allow_flat: str
    skip: str
    expected_failure: str
    checks: tuple[CheckSpec, ...]

    @property
    def crop_stems(self) -> list[str]:
        return [check.stem for check in self.checks if check.kind == "crop"]

    @property
    def stems(self) -> list[str]:
        return [self.id.stem, *self.crop_stems]

    @property
    def comparisons(self) -> list[CheckSpec]:
        """The checks that have a reference."""
        return [check for check in self.checks if not check.structural]


class CapturePass(NamedTuple):
    """One way to launch the producer. Each repeat of it is a launch.

    In `env`, None unsets a variable. `discovers_shots` means that the saved files and the
    references define the shots. `scene_argument` is the value of `{scene}`. A scene that is
    skipped, or that only a reference still names, is not `is_launched`.
    """

    id: PassId
    shots: tuple[Shot, ...]
    demo_args: tuple[str, ...]
    env: dict[str, str | None]
    capture_offset: int = 0
    warmup: int | None = None
    discovers_shots: bool = False
    scene_argument: str = ""
    is_launched: bool = True


class Manifest(NamedTuple):
    """`document` is the JSON that it was read from, and `rules` are keyed by `PassId.name`.

    `placeholders` are those that the manifest uses, and `directories` has the path of the
    reference set of each backend that states one. Keys that were not given are "" or None.
    """

    path: str
    root: str
    document: Node
    demo: str
    target: str
    command: tuple[str, ...]
    screenshot_subdir: str
    warmup: int
    timeout: float | None
    max_parallel: int | None
    failure_patterns: tuple[str, ...]
    directories: dict[str, str]
    placeholders: frozenset[str]
    rules: dict[str, ShotRules]
    passes: tuple[CapturePass, ...]

    @property
    def shots(self) -> list[Shot]:
        return [shot for capture_pass in self.passes for shot in capture_pass.shots]

    @property
    def stems(self) -> list[str]:
        return [stem for shot in self.shots for stem in shot.stems]

    @property
    def discovers_shots(self) -> bool:
        return any(capture_pass.discovers_shots for capture_pass in self.passes)

    @property
    def has_scenes(self) -> bool:
        return bool(self.passes[0].id.scene)

    def mentions(self, placeholder: str) -> bool:
        return placeholder in self.placeholders
