"""`--init`: running a producer twice, and writing the manifest that fits what it saved."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from render_verify.capture.bundle import LaunchRecord
from render_verify.capture.launch import (
    Launch,
    collect_frames,
    create_frame_store,
    describe_crashes,
    read_log_entries,
    run_launch,
    run_producer,
)
from render_verify.capture.mapping import NUMBERED_NAME, parse_label
from render_verify.capture.output import open_output_directory, record_saved_files
from render_verify.drivers import build_together, log
from render_verify.drivers.base import SCREENSHOT_VARIABLE
from render_verify.errors import PngError, RenderVerifyError, SubprocessError
from render_verify.evaluation.tasks import ResultCache
from render_verify.formats import open_image
from render_verify.formats.suffixes import get_image_stem
from render_verify.jsonfile import Node
from render_verify.manifest import loading, project, values
from render_verify.manifest.loading import SCREENSHOT_DIR
from render_verify.manifest.passes import BY_NAME
from render_verify.pipeline.launches import DEFAULT_COMMAND
from render_verify.pipeline.model import Observer, RunOptions, Suite, SuiteRun
from render_verify.pipeline.noise import describe_noisy_shots
from render_verify.pipeline.preparation import SuitePlan, build_suite, plan_suite, start_suite
from render_verify.pipeline.run import JobResults, finish_suite, run_launches
from render_verify.pipeline.suites import create_suite
from render_verify.system.files import get_file_signature, get_relative_path, is_same_file
from render_verify.system.lock import LockTable
from render_verify.system.process import ProcessResult
from render_verify.text import format_list

_THRESHOLDS = {"patch_px": 16, "mean_shift": 0.5}
_FAILURE_PATTERNS = [
    r"^(SCRIPT|SHADER) ERROR:",  # Godot
    r"Validation Error:|VUID-\w+-",  # Vulkan's validation layers
    r"(ERROR|WARNING): \w+Sanitizer|:\d+: runtime error: ",
]
_CONTRACT = f"""\
A producer saves each frame as <label>.png, or as screenshot_<number>.png, and exits 0.
PPM, PGM, BMP and TGA files work too.
A command gets the directory as {SCREENSHOT_DIR} in its arguments, and as ${SCREENSHOT_VARIABLE}.
A target runs with --auto-screenshot N in its directory, and may save in any one directory there."""

ManifestKeys = dict[str, Any]


def initialize_suite(
    command: Sequence[str],
    scenes: Sequence[str],
    options: RunOptions,
    observer: Observer,
    locks: LockTable,
) -> SuiteRun:
    """Write the manifest `options.manifests[0]`, and return the two runs as one update's."""
    path, options = os.path.abspath(options.manifests[0]), options._replace(repeat_count=2)
    if os.path.lexists(path):
        raise RenderVerifyError(
            f"{path}: it exists, and --init never overwrites a manifest; use --update-references"
        )
    root = project.find_root_above(os.path.dirname(path))
    keys: ManifestKeys = {
        "target": next(iter(options.targets), None),
        "command": [_make_relative(text, root, index == 0) for index, text in enumerate(command)],
        "scenes": [_make_relative(text, root) if values.is_glob(text) else text for text in scenes],
        "shots": None if scenes else BY_NAME,
        "warmup": options.warmup,
        "timeout": options.timeout,
        "max_parallel": options.max_parallel,
        "thresholds": _THRESHOLDS,
        "fail_on_log": _FAILURE_PATTERNS,
    }
    keys = {key: value for key, value in keys.items() if value not in (None, [])}
    suite = _create_suite(keys, path, root, options)
    pass_ids = {capture_pass.id for capture_pass in suite.manifest.passes}
    start_suite(suite, pass_ids, options, locks)
    if options.should_build:
        build_together(list(suite.scene_drivers.values()), observer.log_message)
    plan = plan_suite(build_suite(suite, pass_ids, options, observer), pass_ids, options, observer)
    cache: ResultCache = {}
    if scenes:
        (results,) = run_launches([plan], options, observer, cache)
        _require_a_working_scene(plan, results)
    else:
        plan, results = _probe_producer(plan, keys, options, observer)

    lines = (f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in keys.items())
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "x", encoding="utf-8", newline="\n") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
    observer.log_message(f"wrote {path}")
    run = finish_suite(plan, results, options, observer, cache)
    notes = [*run.result.notes, *describe_noisy_shots(run.stored.bundle)]
    return run._replace(result=run.result.replace(notes=notes))


def _create_suite(keys: ManifestKeys, path: str, root: str, options: RunOptions) -> Suite:
    document = Node(json.loads(json.dumps(keys)), path)
    demo = project.create_demo(loading.parse_manifest(document, path, root), None)
    return create_suite(demo.name, demo, options)


def _make_relative(argument: str, root: str, is_program: bool = False) -> str:
    """Make a path in `argument` relative to `root`, so that another checkout uses its own file.

    The path may follow a `=`, and may have been typed in a directory below `root`.
    """
    for prefix in "", argument[: argument.find("=") + 1]:
        path = argument[len(prefix) :]
        fixed_part = os.path.dirname(values.get_literal_prefix(path)) or os.curdir
        exists = os.path.exists(path) or (
            values.is_glob(path) and os.path.isdir(fixed_part) and " " not in path
        )
        if not (os.path.isabs(path) or (exists and not is_same_file(os.curdir, root))):
            continue
        real_path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        for candidate, start in (os.path.abspath(path), root), (real_path, os.path.realpath(root)):
            relative_path = get_relative_path(candidate, start)
            if not (os.path.isabs(relative_path) or relative_path.split("/")[0] == os.pardir):
                return prefix + "./" * (is_program and "/" not in relative_path) + relative_path
    return argument


def _raise_unusable(problem: str, log_path: str) -> None:
    with open(log_path, "rb") as file:
        raise SubprocessError(
            f"{problem}, so no manifest was written.\n{_CONTRACT}", log.read_tail(file)
        )


def _require_a_working_scene(plan: SuitePlan, results: JobResults) -> None:
    if any(isinstance(result, list) and not result[0].has_failed for result in results):
        return
    if isinstance(first := results[0], Exception):
        raise first
    problem = (
        f"every scene failed; {first[0].pass_id.title}: {(first[0].crashes + first[0].errors)[0]}"
    )
    _raise_unusable(problem, os.path.join(plan.suite.workspace.bundle_directory, first[0].log))


def _probe_producer(
    plan: SuitePlan, keys: ManifestKeys, options: RunOptions, observer: Observer
) -> tuple[SuitePlan, JobResults]:
    """Complete `keys` from a first launch. Return the plan for them, and both launches' records."""
    suite, probe = plan.suite, plan.jobs[0].launches[0]
    observer.log_message(f"running {suite.driver.program}, run 1 of 2")
    result, directory, saved = _run_probe(probe, suite)
    if not is_same_file(directory, probe.output.path):
        keys["screenshot_subdir"] = get_relative_path(directory, probe.working_directory)
        if keys["screenshot_subdir"] == ".":  # which only a command may name
            keys.setdefault("command", list(DEFAULT_COMMAND))
    if all(map(NUMBERED_NAME.fullmatch, saved)):
        keys |= _list_numbered_shots(directory, list(saved), result)

    options = options._replace(should_build=False)
    final = _create_suite(keys, suite.manifest.path, suite.manifest.root, options)
    plan = plan_suite(final, plan.pass_ids, options, observer)
    first, second = plan.jobs[0].launches
    record_saved_files(first.output, saved)
    records: list[LaunchRecord] = [
        collect_frames(first, result, saved, create_frame_store(first), options.cores)
    ]
    if not records[0].has_failed:
        observer.log_message(f"running {suite.driver.program}, run 2 of 2")
        records.append(run_launch(second, options.cores))
    return plan, [records]


def _run_probe(launch: Launch, suite: Suite) -> tuple[ProcessResult, str, dict[str, int]]:
    """Run `launch`. Return its result, the directory that it saved in, and each image's time."""
    is_directed = launch.output.is_private and suite.manifest.mentions(SCREENSHOT_DIR)

    def list_signatures() -> dict[str, tuple[int, int, int]]:
        signatures: dict[str, tuple[int, int, int]] = {}
        for directory, subdirectories, names in (
            () if is_directed else os.walk(launch.working_directory)
        ):
            subdirectories[:] = [
                name
                for name in subdirectories
                if name[0] != "." and os.path.join(directory, name) != suite.driver.state_directory
            ]
            paths = (os.path.join(directory, name) for name in names if name[0] != ".")
            signatures |= {path: get_file_signature(path) for path in paths}
        return signatures

    with open_output_directory(launch.output, ()) as scan:
        before = list_signatures()
        result, saved = run_producer(launch), scan()
    log_path = os.path.join(launch.bundle_directory, launch.log_file)
    if crashes := describe_crashes(launch, result):
        _raise_unusable("; ".join(crashes), log_path)
    if saved:
        return result, launch.output.path, saved
    written = {
        path: now[0] for path, now in sorted(list_signatures().items()) if now != before.get(path)
    }
    images = {path: time for path, time in written.items() if get_image_stem(path)}
    directories = sorted(set(map(os.path.dirname, images)))
    if len(directories) > 1:
        _raise_unusable(
            f"the producer saved images in several directories: {format_list(directories)}",
            log_path,
        )
    if not directories:
        others = [*launch.output.list_files()] * launch.output.is_private + list(written)
        only = f", only {format_list(others)}" if others else ""
        _raise_unusable(f"the producer saved no frames{only}", log_path)
    return result, directories[0], {os.path.basename(path): time for path, time in images.items()}


def _list_numbered_shots(directory: str, names: list[str], result: ProcessResult) -> ManifestKeys:
    """Return the keys for numbered frames. A label comes from a crop, the log or the position."""
    files = sorted((int(m[1]), m[2] or "", m[0]) for m in map(NUMBERED_NAME.fullmatch, names) if m)
    logged = {entry.position: parse_label(entry.text, ()) for entry in read_log_entries(result)}
    crops_by_number: dict[int, list[list[str]]] = {}  # each is a label and a crop's name
    for number, stem, _ in (file for file in files if file[1]):
        crops_by_number.setdefault(number, []).append(stem.split(values.CROP_SEPARATOR, 1))
    shots, crops, sizes = [], {}, {}
    used_labels: set[str] = set()
    frames = {number: name for number, stem, name in files if not stem}
    for position, (number, name) in enumerate(frames.items(), 1):
        frame_crops = crops_by_number.get(number)
        label = frame_crops[0][0] if frame_crops else logged.get(position, "")
        label = f"shot_{position}" if values.validate_file_name(label) else label
        shots.append(label := values.make_unique_name(label, used_labels))
        if frame_crops:
            crops[label] = [crop for _, crop in frame_crops]
        with suppress(PngError):  # the update names it
            sizes[label] = open_image(os.path.join(directory, name)).size
    most_common = next(iter(Counter(sizes.values()).most_common(1)), [None])[0]
    overrides = {
        label: {"size": list(size)} for label, size in sizes.items() if size != most_common
    }
    keys = {"shots": shots, "crops": crops, "overrides": overrides}
    return {key: value for key, value in keys.items() if value}
