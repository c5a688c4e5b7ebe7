#!/usr/bin/env python3
"""Time whole runs of render-verify, and render-compare, against odiff and three other peers.

Every figure is the median wall time of whole processes, diffs included. The tools take turns, so
that a slow moment of the machine falls on all of them. It needs pip and npm for the peers, a C
compiler and stb_image_write.h for the whole runs, and CMake if it is to render its own captures.
"""

from __future__ import annotations

import argparse
import filecmp
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
from benchmark_whole_run import (
    SCALE_ROWS,
    WHOLE_RUN_ROWS,
    SceneProject,
    print_scale_table,
    print_whole_run_table,
)

OURS = "ours"
COMPARISON_ROWS = "wait", "wait-textured", "none", "two", "all", "pair", "dense", "textured"
TEXTURED_SHOT_COUNT = 12
MISMATCH_EXIT_CODES = {OURS: 1, "odiff": 22}

# The two Python peers differ only in `compare`. Like render-compare, they skip identical files.
PYTHON_DRIVER = """
import sys

def job(paths):
    with open(paths[0], "rb") as a, open(paths[1], "rb") as b:
        if a.read() != b.read():
            compare(*paths)

def fails(samples, over, largest, squares):
    mse_limit = 255 ** 2 / 10 ** 3.5
    return 100 * (samples - over) / samples < 99.9 or largest > 64 or squares / samples > mse_limit

jobs = list(zip(*[iter(sys.argv[1:])] * 3))
if len(jobs) == 1:
    job(jobs[0])
else:
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(job, jobs))
"""

PILLOW_PEER = """
import numpy as np
from PIL import Image, ImageChops

def compare(actual, reference, diff):
    images = [Image.open(path) for path in (actual, reference)]
    mode = "RGBA" if any(image.has_transparency_data for image in images) else "RGB"
    delta = ImageChops.difference(*(i if i.mode == mode else i.convert(mode) for i in images))
    counts = np.array(delta.histogram()).reshape(-1, 256).sum(axis=0)
    values = np.arange(256)
    if fails(counts.sum(), counts[9:].sum(), values[counts > 0].max(), counts @ values ** 2):
        boosted = delta.convert("RGB").point([min(255, 4 * v) for v in range(256)] * 3)
        boosted.save(diff, compress_level=1)
"""

OPENCV_PEER = """
import cv2

def compare(actual, reference, diff):
    a, b = (cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in (actual, reference))
    if a.shape != b.shape or a.dtype != "uint8" or a.ndim == 2 or b.dtype != "uint8":
        a, b = cv2.imread(actual), cv2.imread(reference)
    delta = cv2.absdiff(a, b)
    samples = delta.reshape(delta.shape[0], -1)
    over = cv2.countNonZero(cv2.threshold(samples, 8, 1, cv2.THRESH_BINARY)[1])
    largest, squares = (cv2.norm(samples, norm) for norm in (cv2.NORM_INF, cv2.NORM_L2SQR))
    if fails(samples.size, over, largest, squares):
        colour = cv2.cvtColor(delta, cv2.COLOR_BGRA2BGR) if delta.shape[2] == 4 else delta
        cv2.imwrite(diff, cv2.convertScaleAbs(colour, alpha=4))
"""

PIXELMATCH_PEER = """
import fs from "node:fs";
import pixelmatch from "pixelmatch";
import { PNG } from "pngjs";

const paths = process.argv.slice(2);
for (let at = 0; at < paths.length; at += 3) {
  const [a, b] = paths.slice(at, at + 2).map((path) => PNG.sync.read(fs.readFileSync(path)));
  const diff = new PNG({ width: a.width, height: a.height });
  if (pixelmatch(a.data, b.data, diff.data, a.width, a.height)) {
    fs.writeFileSync(paths[at + 2], PNG.sync.write(diff, { deflateLevel: 1, filterType: 0 }));
  }
}
"""

# Grain over smooth light leaves no run to exploit. The change is a tint over the middle third of
# the width, top to bottom. The arguments are a size, then the two paths of each pair.
TEXTURE_RENDERER = """
import sys
import numpy as np
from PIL import Image

width, height, *paths = sys.argv[1:]
y, x = np.mgrid[: int(height), : int(width)]
for shot in range(0, len(paths), 2):
    waves = [120 + 80 * np.sin(x / (90 + 40 * c) + y / 130 + shot) for c in range(3)]
    pixels = np.stack(waves, axis=2) + np.random.default_rng(shot).normal(0, 3, (*x.shape, 1))
    for path, tint in zip(paths[shot:], (12, 0)):
        tinted = pixels + tint * (x * 3 // int(width) == 1)[..., None]
        Image.fromarray(tinted.clip(0, 255).astype("uint8")).convert("RGBA").save(path)
"""

# It keeps a core busy as a renderer would, saves a frame every 0.3 s, and notes when it ends.
STUB_DEMO = """
import os, shutil, sys, time

exit_time_path, directory, *frames = sys.argv[1:]
for number, frame in enumerate(frames):
    due = time.perf_counter() + 0.3
    while time.perf_counter() < due:
        pass
    shutil.copyfile(frame, os.path.join(directory, f"screenshot_{number:06}.png"))
with open(exit_time_path, "w") as file:
    file.write(repr(time.time()))
os._exit(0)
"""

Pair = tuple[Path, Path]


class Workload(NamedTuple):
    """A row of the table. Its runs cycle through `inputs`, each two files or two directories.

    With `after_demo`, our time is from a demo's exit to that of render-verify, which ran it.
    """

    name: str
    inputs: list[Pair]
    after_demo: bool = False


def make_venv(directory: Path, *packages: str) -> Path:
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        run_command(
            [sys.executable, "-m", "venv", directory, *([] if packages else ["--without-pip"])]
        )
    if packages:
        run_command([python, "-m", "pip", "install", *packages])
    return python


class Tools:
    """Making one installs the peers into `work_directory`."""

    def __init__(self, work_directory: Path) -> None:
        self._project = work_directory / "project"
        self.diffs = work_directory / "diffs"
        self.peer_python = make_venv(
            work_directory / "peers", "pillow", "numpy", "opencv-python-headless"
        )
        self.python = make_venv(work_directory / "clean")
        packages = "odiff-bin", "pixelmatch", "pngjs"
        run_command(
            [shutil.which("npm") or "npm", "install", "--prefix", work_directory, *packages]
        )
        self.odiff = odiff = next(work_directory.glob("node_modules/@odiff/*/odiff*"))
        pillow, opencv, pixelmatch = (
            work_directory / n for n in ("pil.py", "cv.py", "pixelmatch.mjs")
        )
        pillow.write_text(PILLOW_PEER + PYTHON_DRIVER)
        opencv.write_text(OPENCV_PEER + PYTHON_DRIVER)
        pixelmatch.write_text(PIXELMATCH_PEER)
        self.commands: dict[str, Callable[[Pair], list[Command]]] = {
            OURS: self._build_our_commands,
            "odiff": lambda pair: [[odiff, *job] for job in self._list_jobs(pair)],
            "Pillow": lambda pair: self._split_jobs([self.peer_python, pillow], pair, 1),
            "OpenCV": lambda pair: self._split_jobs([self.peer_python, opencv], pair, 1),
            "pixelmatch": lambda pair: self._split_jobs(["node", pixelmatch], pair, CORES),
        }

    def _build_our_commands(self, pair: Pair) -> list[Command]:
        diff = self.diffs if pair[0].is_dir() else self.diffs / "diff.png"
        script = REPOSITORY / "scripts" / "render-compare.py"
        return [[self.python, script, *pair, "--diff-out", diff, "--jobs", CORES]]

    def _list_jobs(self, pair: Pair) -> list[tuple[Path, Path, Path]]:
        pairs = list_pairs(*pair) if pair[0].is_dir() else [pair]
        return [(*files, self.diffs / files[0].name) for files in pairs]

    def _split_jobs(self, program: Command, pair: Pair, processes: int) -> list[Command]:
        batches = filter(None, (self._list_jobs(pair)[at::processes] for at in range(processes)))
        return [[*program, *(path for job in batch for path in job)] for batch in batches]

    def time_tool(self, tool: str, pair: Pair) -> float:
        commands, mismatch = self.commands[tool](pair), MISMATCH_EXIT_CODES.get(tool, 0)
        create_empty_directory(self.diffs)
        with ThreadPoolExecutor(CORES) as pool:
            start = time.perf_counter()
            list(
                pool.map(lambda command: run_command(command, allowed_exit_code=mismatch), commands)
            )
            return time.perf_counter() - start

    def time_wait_after_demo(self, directories: Pair) -> float:
        project, pairs = create_empty_directory(self._project), list_pairs(*directories)
        exit_time_path, references = (
            project / "ending.txt",
            create_empty_directory(project / "benchmark"),
        )
        for _, reference in pairs:
            shutil.copyfile(reference, references / f"{reference.stem}.png")
        demo, manifest = project / "demo.py", project / "manifest.json"
        demo.write_text(STUB_DEMO)
        command = [
            self.python,
            demo,
            exit_time_path,
            "{screenshot_dir}",
            *(a.resolve() for a, _ in pairs),
        ]
        shots = [reference.stem for _, reference in pairs]
        manifest.write_text(json.dumps({"command": list(map(str, command)), "shots": shots}))
        flags = "--backend", references.name, "--build-dir", project / "build", "--jobs", CORES
        script = REPOSITORY / "scripts" / "render-verify.py"
        run_command(
            [self.python, script, "--manifest", manifest, *flags], project, allowed_exit_code=1
        )
        return time.time() - float(exit_time_path.read_text())


def list_pairs(actual: Path, reference: Path) -> list[Pair]:
    files = sorted(path for path in actual.iterdir() if path.suffix.lower() == ".png")
    return [(path, reference / path.name) for path in files if (reference / path.name).exists()]


def render_demo(work_directory: Path) -> Pair:
    build = work_directory / "build"
    run_command(["cmake", "-S", REPOSITORY / "creations", "-B", build])
    run_command(["cmake", "--build", build, "--target", "IRShapeDebug", "--parallel", CORES])
    demo = next(path for path in build.rglob("IRShapeDebug*") if path.suffix in ("", ".exe"))
    for light in ("right", "left"):
        run_command(
            [demo, "--auto-screenshot", 1, "--light", light],
            create_empty_directory(work_directory / light),
        )
    return (
        work_directory / "right/save_files/screenshots",
        work_directory / "left/save_files/screenshots",
    )


def render_textures(tools: Tools, directory: Path, size: tuple[int, int], shots: int) -> Pair:
    directories = (
        create_empty_directory(directory / "actual"),
        create_empty_directory(directory / "reference"),
    )
    paths = (side / f"{shot:02}.png" for shot in range(shots) for side in directories)
    run_command([tools.peer_python, "-c", TEXTURE_RENDERER, *size, *paths])
    return directories


def plan_rows(
    captures: Pair, dense: Pair, textured: Pair, work_directory: Path
) -> dict[str, Workload]:
    pairs = list_pairs(*captures)
    changed = [pair for pair in pairs if not filecmp.cmp(*pair, shallow=False)]
    if not changed:
        sys.exit(f"{captures[0]} and {captures[1]} have no PNG of one name that differs")
    changed.sort(key=lambda pair: pair[0].stat().st_size)
    middle = changed[max(0, len(changed) // 2 - 1) :][:2]
    rows = {}
    for name, changed_pairs in ("none", []), ("two", middle), ("all", changed):
        directories = (
            create_empty_directory(work_directory / name / "actual"),
            create_empty_directory(work_directory / name / "reference"),
        )
        for pair in pairs:
            shutil.copyfile(pair[pair not in changed_pairs], directories[0] / pair[0].name)
            shutil.copyfile(pair[1], directories[1] / pair[0].name)
        rows[name] = Workload(f"{len(pairs)} shots, {name} changed", [directories])
    rows["pair"], rows["dense"] = (
        Workload("one changed pair", changed),
        Workload("one dense pair", [dense]),
    )
    rows["textured"] = Workload(
        f"{len(list_pairs(*textured))} textured shots, all changed", [textured]
    )
    for key, work in ("wait", rows["all"]), ("wait-textured", rows["textured"]):
        rows[key] = Workload(f"wait after the demo: {work.name}", work.inputs, after_demo=True)
    return rows


def measure_medians(tools: Tools, work: Workload, runs: int) -> dict[str, float]:
    times: dict[str, list[float]] = {tool: [] for tool in tools.commands}
    for round_index in range(
        -1, max(runs, len(work.inputs))
    ):  # the first turn only warms the caches
        pair = work.inputs[round_index % len(work.inputs)]
        for tool, samples in times.items():
            waits = work.after_demo and tool == OURS
            samples.append(
                tools.time_wait_after_demo(pair) if waits else tools.time_tool(tool, pair)
            )
    return {tool: statistics.median(samples[1:]) for tool, samples in times.items()}


def print_comparison_table(tools: Tools, workloads: list[Workload], run_count: int) -> None:
    print(f"| work | {' | '.join(tools.commands)} |\n|{' --- |' * (len(tools.commands) + 1)}")
    for workload in workloads:
        medians = measure_medians(tools, workload, run_count)
        print(format_row(workload.name, medians.pop(OURS), medians.values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directories", nargs="*", type=Path, metavar="DIRECTORY", help="captures, then references")
    add("--dense", nargs=2, type=Path, metavar="PNG", help="a textured pair, not a generated one")
    add("--textured", nargs=2, type=Path, metavar=("CAPTURES", "REFERENCES"),
        help="two directories of textured frames, not generated ones")  # fmt: skip
    add("--scene", type=Path, metavar="PNG", help="the whole runs' frame, not a generated one")
    add("--row", action="append", choices=(*WHOLE_RUN_ROWS, *COMPARISON_ROWS, *SCALE_ROWS),
        help="time only this row; repeatable. Scale rows run only if named")  # fmt: skip
    add("--runs", type=int, default=9, help="timed runs of each tool on each row (9)")
    add("--scratch", type=Path, default=REPOSITORY / ".scratch", help="where the peers go")
    args = parser.parse_args()
    directories = [*args.directories, *(args.textured or ())]
    if (
        len(args.directories) not in (0, 2)
        or not all(map(Path.is_dir, directories))
        or args.runs < 1
    ):
        parser.error("give two directories or none, and at least one run")
    directory, rows = (
        args.scratch.resolve() / "benchmark",
        args.row or [*WHOLE_RUN_ROWS, *COMPARISON_ROWS],
    )
    tools = Tools(directory)
    textured = args.textured or render_textures(
        tools, directory / "textured", (1280, 720), TEXTURED_SHOT_COUNT
    )
    print("Medians. In brackets: how many times as fast ours is.\n")
    if set(rows) - set(COMPARISON_ROWS):
        frame = args.scene or list_pairs(*textured)[0][1]
        project = SceneProject(directory / "scenes", frame, tools.python, tools.odiff)
        print_whole_run_table(project, [row for row in rows if row in WHOLE_RUN_ROWS], args.runs)
        print_scale_table(project, [SCALE_ROWS[row] for row in rows if row in SCALE_ROWS])
    if rows := [row for row in rows if row in COMPARISON_ROWS]:
        dense = (
            args.dense
            or list_pairs(*render_textures(tools, directory / "dense", (1920, 1080), 1))[0]
        )
        captures = (
            (args.directories[0], args.directories[1])
            if args.directories
            else render_demo(directory)
        )
        workloads = plan_rows(captures, (dense[0], dense[1]), (textured[0], textured[1]), directory)
        print_comparison_table(tools, [workloads[row] for row in rows], args.runs)


if __name__ == "__main__":
    main()
