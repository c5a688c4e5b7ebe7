"""The benchmark's whole runs, producer included: against a shell pipeline, and at scale."""

from __future__ import annotations

import json
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmark_support import (
    CORES,
    REPOSITORY,
    Command,
    create_empty_directory,
    format_row,
    run_command,
)

sys.path.insert(0, str(REPOSITORY))
from render_verify import read_png

SCENE_COUNT = 48
PRODUCER_CPU_MS = 40
CHANGED_BRIGHTNESS = 12
SCALE_FRAME_SIZE = 320, 180
SCALE_ROWS = {"scale-200": 200, "scale-2000": 2000}


class WholeRun(NamedTuple):
    """The references are captured in `reference_format`, so "png" gives files that stb wrote."""

    name: str
    capture_format: str
    reference_format: str
    brightness: int


WHOLE_RUN_ROWS = {
    "ppm-none": WholeRun("PPM captures, none changed", "ppm", "ppm", 0),
    "ppm-all": WholeRun("PPM captures, all changed", "ppm", "ppm", CHANGED_BRIGHTNESS),
    "png-none": WholeRun("PNG captures, none changed", "png", "png", 0),
    "png-all": WholeRun("PNG captures, all changed", "png", "png", CHANGED_BRIGHTNESS),
    "stb-none": WholeRun("PPM captures, stb's references, none changed", "ppm", "png", 0),
}

# Arguments: the suffix, the odiff program, then one scene.
PIPELINE_STEP = (
    './producer frame.ppm "$2" "captures/$2.$0" && '
    '{ "$1" "baseline/$2.$0" "captures/$2.$0" "diffs/$2.png" || [ $? = 22 ]; }'
)


class SceneProject:
    """Creating one compiles the producer in `directory`. Every scene is a rotation of `frame`."""

    def __init__(self, directory: Path, frame: Path, python: Path, odiff: Path) -> None:
        self.directory, self._python, self._odiff = create_empty_directory(directory), python, odiff
        run_command(["git", "init"], directory)  # which makes it the root, wherever it lies
        source = Path(__file__).with_name("benchmark_producer.c")
        run_command(["cc", "-O2", source, "-o", directory / "producer", "-lm"])
        width, height, pixel_bytes, data = read_png(frame)
        pixels = bytearray(data)
        if pixel_bytes == 4:
            del pixels[3::4]
        (directory / "frame.ppm").write_bytes(b"P6\n%d %d\n255\n" % (width, height) + pixels)
        size = min(width, SCALE_FRAME_SIZE[0]), min(height, SCALE_FRAME_SIZE[1])
        starts = (3 * width * y for y in range((height - size[1]) // 2, (height + size[1]) // 2))
        rows = b"".join(pixels[start : start + 3 * size[0]] for start in starts)
        (directory / "small.ppm").write_bytes(b"P6\n%d %d\n255\n" % size + rows)

    def write_manifest(self, name: str, capture_format: str, scene_count: int = SCENE_COUNT) -> str:
        command = ["./producer", "frame.ppm", "{scene}", f"{{screenshot_dir}}/a.{capture_format}"]
        manifest = {"command": command, "scenes": [str(index) for index in range(scene_count)]}
        (self.directory / name).mkdir(exist_ok=True)
        (self.directory / name / "manifest.json").write_text(json.dumps(manifest))
        return f"{name}/manifest.json"

    def time_command(self, command: Command, brightness: int, cpu_ms: int, exit_code: int) -> float:
        variables = f"BRIGHTNESS={brightness}", f"CPU_MS={cpu_ms}"
        start = time.perf_counter()
        run_command(["env", *variables, *command], self.directory, exit_code)
        return time.perf_counter() - start

    def time_verify(self, arguments: Command, brightness: int = 0, cpu_ms: int = 0) -> float:
        command = [self._python, REPOSITORY / "scripts" / "render-verify.py", *arguments]
        return self.time_command(command, brightness, cpu_ms, 1 if brightness else 0)

    def write_baselines(self, suffix: str) -> None:
        (self.directory / "baseline").mkdir(exist_ok=True)
        for scene in range(SCENE_COUNT):
            run_command(
                ["./producer", "frame.ppm", scene, f"baseline/{scene}.{suffix}"], self.directory
            )

    def time_pipeline(self, suffix: str, brightness: int) -> float:
        for name in "captures", "diffs":
            create_empty_directory(self.directory / name)
        script = f'seq 0 {SCENE_COUNT - 1} | xargs -P{CORES} -n1 sh -c "$@"'
        command = ["sh", "-c", script, "sh", PIPELINE_STEP, suffix, self._odiff]
        return self.time_command(command, brightness, PRODUCER_CPU_MS, 0)


def print_whole_run_table(project: SceneProject, row_keys: Sequence[str], run_count: int) -> None:
    if not row_keys:
        return
    rows, limits = (
        [WHOLE_RUN_ROWS[key] for key in row_keys],
        ("--jobs", CORES, "--max-parallel", CORES),
    )
    for suffix in "png", "tiff":
        project.write_baselines(suffix)
    for name in {row.reference_format for row in rows}:
        manifest = project.write_manifest(name, name)
        project.time_verify(
            ["--manifest", manifest, "--update-references", "--force", "--confirm=*"]
        )
    print("| whole run | ours | PNG and odiff | TIFF and odiff |\n| --- | --- | --- | --- |")
    for row in rows:
        arguments = "--manifest", project.write_manifest(row.reference_format, row.capture_format)
        timers: list[Callable[[], float]] = [
            partial(project.time_verify, (*arguments, *limits), row.brightness, PRODUCER_CPU_MS),
            *(partial(project.time_pipeline, suffix, row.brightness) for suffix in ("png", "tiff")),
        ]
        rounds = [[timer() for timer in timers] for _ in range(run_count + 1)]
        ours, *peers = map(statistics.median, zip(*rounds[1:]))  # the first round warms the caches
        print(format_row(row.name, ours, peers), flush=True)
    print()


def time_scale_steps(project: SceneProject, scene_count: int) -> Iterator[tuple[str, float]]:
    """Yield the time of each step of a suite's life, with a producer that does almost no work."""
    for name in "scale", "bundle", "build":
        shutil.rmtree(project.directory / name, ignore_errors=True)
    suite, changed = ("--manifest", "scale/manifest.json"), CHANGED_BRIGHTNESS
    scenes = (f"--scenes={index}" for index in range(scene_count))
    command = "./producer", "small.ppm", "{scene}", "{screenshot_dir}/a.ppm"
    update = "--force", "--confirm=*"
    yield "`--init`", project.time_verify([*suite, "--init", *update, *scenes, "--", *command])
    yield "All pass", project.time_verify(suite)
    yield "All fail, with groups and the page", project.time_verify(suite, changed)
    yield "`--failed` after that", project.time_verify([*suite, "--failed"], changed)
    shard_times = [
        project.time_verify([*suite, f"--shard={number}/4", f"--bundle=bundle/{number}"], changed)
        for number in range(1, 5)
    ]
    yield "One failing shard of four, with `--bundle`", statistics.median(shard_times)
    merge = "--from", "bundle", "--html", "merged.html"
    yield "Merging the four into a page", project.time_verify(merge, changed)
    yield "`--accept --from` the four", project.time_verify(["--accept", "--from=bundle", *update])
    yield "An update of all", project.time_verify([*suite, "--update-references", *update])


def print_scale_table(project: SceneProject, scene_counts: Sequence[int]) -> None:
    if not scene_counts:
        return
    columns = [dict(time_scale_steps(project, count)) for count in scene_counts]
    titles = " | ".join(f"{count:,} scenes" for count in scene_counts)
    print(f"| step | {titles} |\n|{' --- |' * (len(columns) + 1)}")
    for step in columns[0]:
        print(f"| {step} | {' | '.join(f'{column[step]:.1f} s' for column in columns)} |")
    print()
