"""Running one process, and storing the frames that it saved."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from render_verify.capture.bundle import FrameRecord, LaunchRecord, make_bundle_file_name
from render_verify.capture.frames import FrameStore
from render_verify.capture.mapping import (
    SCREENSHOT_LOG_PATTERN,
    FrameMapping,
    ScreenshotLogEntry,
    map_frames,
    parse_log_entries,
)
from render_verify.capture.output import OutputDirectory, ScanFunction, open_output_directory
from render_verify.drivers import CRASH_LOG_PATTERNS, detect_crashes, log
from render_verify.manifest.model import CapturePass
from render_verify.system.files import has_png_suffix, remove_if_present
from render_verify.system.process import ProcessResult, run_process
from render_verify.system.secrets import mask_secrets
from render_verify.text import format_list

# Called often while a launch runs, with a function that returns its new partial record, if any.
PollCallback = Callable[[Callable[[], "LaunchRecord | None"]], object]


class Launch(NamedTuple):
    """One process: the `repeat`th run of a pass, from 1.

    `variables` change `environment`, which all launches of a suite share; None unsets one.
    `timeout` is the user's, and `process_timeout` includes a runner's grace period; 0 is none.
    `input_hash` identifies what produces the frames. `label_prefix` is for `map_frames`.
    """

    capture_pass: CapturePass
    repeat: int
    argv: list[str]
    environment: Mapping[str, str]
    variables: dict[str, str | None]
    working_directory: str
    output: OutputDirectory
    timeout: float
    process_timeout: float
    failure_patterns: tuple[str, ...]
    executable: str
    waits_for_gpu_lock: bool
    may_count_from_zero: bool
    label_prefix: str
    input_hash: str
    bundle_directory: str
    reference_directory: str

    @property
    def log_file(self) -> str:
        pass_id = self.capture_pass.id
        name = pass_id.title if pass_id.scene else ".".join(filter(None, ("run", pass_id.name)))
        return make_bundle_file_name(name, self.repeat, ".log")

    def build_environment(self) -> dict[str, str]:
        variables = {**self.environment, **self.variables}
        return {name: value for name, value in variables.items() if value is not None}


def compute_frame_hashes(capture_pass: CapturePass, input_hash: str) -> dict[str, str]:
    """Return the input hash of each numbered frame, by stem. It depends on the frame's index."""
    return {
        stem: hashlib.sha256(f"{input_hash} {index}".encode()).hexdigest()
        for index, shot in enumerate(capture_pass.shots, capture_pass.capture_offset)
        for stem in shot.stems
    }


def run_launch(launch: Launch, cores: int = 1, on_poll: PollCallback | None = None) -> LaunchRecord:
    """Run `launch`, and store its frames in its bundle, on up to `cores` cores."""
    store = create_frame_store(launch)
    stems = [stem for shot in launch.capture_pass.shots if not shot.skip for stem in shot.stems]
    with open_output_directory(launch.output, stems) as scan:
        watcher = _FrameWatcher(launch, store, scan)
        result = run_producer(launch, lambda: on_poll and on_poll(watcher.poll_files))
        return collect_frames(launch, result, scan(), store, cores)


def create_frame_store(launch: Launch) -> FrameStore:
    directories = launch.output.path, launch.bundle_directory, launch.reference_directory
    return FrameStore(launch.capture_pass.id.name, launch.repeat, *directories)


def run_producer(launch: Launch, poll_callback: Callable[[], object] = int) -> ProcessResult:
    log_path = os.path.join(launch.bundle_directory, launch.log_file)
    os.makedirs(os.path.dirname(log_path), exist_ok=True)
    with open(log_path, "wb") as log_file:
        return run_process(
            launch.argv,
            launch.working_directory,
            launch.build_environment(),
            launch.process_timeout,
            log_file,
            log_patterns=(SCREENSHOT_LOG_PATTERN, *CRASH_LOG_PATTERNS),
            failure_patterns=launch.failure_patterns,
            poll_callback=poll_callback,
        )


def describe_crashes(launch: Launch, result: ProcessResult) -> list[str]:
    lines = list(map(log.decode_text, result.lines))
    crashes = detect_crashes(
        result, lines, launch.timeout, launch.executable, launch.waits_for_gpu_lock
    )
    return [mask_secrets(crash, launch.build_environment()) for crash in crashes]


def read_log_entries(result: ProcessResult) -> list[ScreenshotLogEntry]:
    return parse_log_entries(list(map(log.decode_text, result.lines)))


def collect_frames(
    launch: Launch, result: ProcessResult, saved: dict[str, int], store: FrameStore, cores: int
) -> LaunchRecord:
    """Map the `saved` files of a process that has exited to shots, and store them."""
    capture_pass, output = launch.capture_pass, launch.output
    mapping = _map_saved_files(launch, saved, read_log_entries(result))
    numbered_hashes = (
        {} if mapping.is_named else compute_frame_hashes(capture_pass, launch.input_hash)
    )
    frames = [
        frame._replace(input_hash=numbered_hashes.get(frame.stem, launch.input_hash))
        for frame in store.store_frames(mapping.files, cores)
    ]
    errors = [f"the log matches fail_on_log: {line}" for line in result.failure_lines]
    errors += mapping.errors
    errors += [] if mapping.files else [_describe_missing_frames(launch, saved)]
    record = LaunchRecord(
        capture_pass.id,
        launch.log_file,
        describe_crashes(launch, result),
        [mask_secrets(error, launch.build_environment()) for error in errors],
        mapping.unchecked_count,
        mapping.is_named,
        frames,
        result.duration_seconds,
    )
    _remove_originals(output, record) if output.is_private else None
    return record


def _remove_originals(output: OutputDirectory, record: LaunchRecord) -> None:
    """Free the space of what the bundle now holds: uncompressed frames, or a scene's directory."""
    stored = [frame.source for frame in record.frames if frame.file]
    if record.pass_id.scene and not record.has_failed and len(stored) == len(record.frames):
        shutil.rmtree(output.path, ignore_errors=True)
        return
    for name in (name for name in stored if not has_png_suffix(name)):
        with suppress(PermissionError):  # a viewer holds it open
            remove_if_present(os.path.join(output.path, name))


def _map_saved_files(
    launch: Launch, saved: dict[str, int], log_entries: list[ScreenshotLogEntry]
) -> FrameMapping:
    options = launch.may_count_from_zero, launch.label_prefix
    return map_frames(launch.capture_pass, saved, log_entries, *options)


def _describe_missing_frames(launch: Launch, saved: dict[str, int]) -> str:
    output, names = launch.output, launch.output.list_files()
    contents = f"; it holds {format_list(names)}" if names else ""
    if names and not (output.is_private or saved):
        contents += ", from before this run; is screenshot_subdir right?"
    if launch.capture_pass.discovers_shots:
        return f"the demo saved no image in {output.path}{contents}"
    return f"no screenshot_<number>.png in {output.path}, and no <label>.png{contents}"


class _FrameWatcher:
    """Stores frames while the producer runs. `collect_frames` reads every file again afterwards."""

    def __init__(self, launch: Launch, store: FrameStore, scan: ScanFunction) -> None:
        self._launch, self._store, self._scan = launch, store, scan
        self._saved: dict[str, int] = {}
        self._handled_names: set[str] = set()
        self._frames: dict[str, FrameRecord] = {}

    def poll_files(self) -> LaunchRecord | None:
        """Store the complete files that did not change since the last poll, if there are any."""
        capture_pass = self._launch.capture_pass
        if capture_pass.id.scene or capture_pass.capture_offset < 0:
            return None  # its names depend on the final number of frames
        previous, self._saved = self._saved, (saved := self._scan())
        names = {n for n in saved.keys() - self._handled_names if saved[n] == previous.get(n)}
        if not names:
            return None
        mapping, frame_count = _map_saved_files(self._launch, saved, []), len(self._frames)
        self._handled_names |= names.difference(mapping.files.values())
        for stem, name in mapping.files.items():
            is_new = name in names and stem not in self._frames
            if is_new and (frame := self._store.store_if_complete(stem, name)):
                self._frames[stem] = frame
                self._handled_names.add(name)
        if len(self._frames) == frame_count:
            return None
        return LaunchRecord(
            capture_pass.id, "", [], [], 0, mapping.is_named, [*self._frames.values()]
        )
