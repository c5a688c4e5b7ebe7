"""Planning the launches of a pass: each one's command line, environment and directories."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence

from render_verify.capture.launch import Launch
from render_verify.capture.output import OutputDirectory
from render_verify.drivers.base import SCREENSHOT_VARIABLE, Driver
from render_verify.drivers.cmake import DEFAULT_SCREENSHOT_SUBDIR
from render_verify.errors import RenderVerifyError
from render_verify.formats.suffixes import get_image_stem
from render_verify.manifest.loading import EXECUTABLE, ROOT, SCENE, SCREENSHOT_DIR, WARMUP
from render_verify.manifest.model import CapturePass
from render_verify.pipeline.model import RunOptions, Suite
from render_verify.pipeline.suites import get_timeout
from render_verify.system.files import is_within
from render_verify.system.host import normalize_variable_name

DEFAULT_COMMAND = (EXECUTABLE, "--auto-screenshot", WARMUP)

_PLACEHOLDER = re.compile(r"\{\w+\}")


def plan_launches(suite: Suite, pass_index: int, options: RunOptions) -> list[Launch]:
    """Return a launch for each repeat of a pass of `suite`, whose program must be built."""
    manifest, capture_pass = suite.manifest, suite.manifest.passes[pass_index]
    driver, timeout = suite.get_driver(capture_pass), get_timeout(suite, options)
    working_directory, output = locate_directories(suite, pass_index)
    template, process_timeout = driver.get_command(timeout)
    values = {
        SCREENSHOT_DIR: output.path,
        WARMUP: str(_get_warmup(suite, capture_pass, options.warmup)),
        EXECUTABLE: driver.executable,
    }
    arguments = [*capture_pass.demo_args, *(() if capture_pass.id.name else options.demo_args)]
    if capture_pass.id.scene:
        values |= {SCENE: capture_pass.scene_argument, ROOT: manifest.root}
        # A runner would choose the directories itself, so a scene's target runs directly.
        template = [template[0], *manifest.command[1:]] if manifest.command else DEFAULT_COMMAND
        process_timeout = timeout

    def fill_argument(text: str) -> str:
        if not capture_pass.id.scene or working_directory == manifest.root:
            return _fill_placeholders(text, values)
        absolute_values = {**values, SCENE: _make_scene_absolute(capture_pass, manifest.root)}
        absolute_text = _make_file_absolute(_fill_placeholders(text, values), manifest.root)
        return absolute_text or _fill_placeholders(text, absolute_values)

    variables: dict[str, str | None] = {SCREENSHOT_VARIABLE: output.path}
    for name, value in capture_pass.env.items():
        variables[normalize_variable_name(name)] = value and fill_argument(value)
    launch = Launch(
        capture_pass,
        1,
        list(map(fill_argument, _insert_emulator([*template, *arguments], driver))),
        suite.driver.environment,
        variables,
        working_directory,
        output,
        timeout,
        process_timeout,
        manifest.failure_patterns,
        driver.executable,
        driver.waits_for_gpu_lock and not capture_pass.id.scene,
        driver.may_count_from_zero,
        f"{manifest.screenshot_subdir or DEFAULT_SCREENSHOT_SUBDIR}/" * manifest.has_scenes,
        compute_input_hash(suite, capture_pass, options.warmup),
        suite.workspace.bundle_directory,
        suite.reference_set.directory,
    )
    return [launch._replace(repeat=repeat) for repeat in range(1, options.repeat_count + 1)]


def locate_directories(suite: Suite, pass_index: int) -> tuple[str, OutputDirectory]:
    """Return the working directory and the output directory of a pass."""
    manifest, capture_pass = suite.manifest, suite.manifest.passes[pass_index]
    driver, workspace = suite.get_driver(capture_pass), suite.workspace
    working_directory, shared_directory, is_default_location = driver.locate()
    if capture_pass.id.scene:
        output = workspace.get_private_output(pass_index + 1)
        return working_directory if manifest.mentions(SCREENSHOT_DIR) else output.path, output
    if not shared_directory:
        return working_directory, workspace.get_private_output(pass_index)
    base_directory = (
        os.path.dirname(driver.executable) if is_default_location else working_directory
    )
    history_path = os.path.join(workspace.directory, f"captured-{pass_index}")
    output = OutputDirectory(shared_directory, base_directory, history_path, is_default_location)
    return working_directory, output


def refuse_output_among_references(suite: Suite, output: OutputDirectory) -> None:
    directory, manifest = suite.reference_set.directory, suite.manifest
    if is_within(output.path, directory) and (
        manifest.discovers_shots or is_within(directory, output.path)
    ):
        raise RenderVerifyError(
            f"{manifest.path}: the frames in {output.path} would be saved over the references in "
            f"{directory}; choose another screenshot_subdir, --build-dir or directory"
        )


def compute_input_hash(suite: Suite, capture_pass: CapturePass, warmup: int | None) -> str:
    """Hash what the manifest says produces the frames of a pass. `warmup` is `--warmup`."""
    inputs = {
        "target": suite.demo.target,
        "command": suite.manifest.command,
        "demo_args": capture_pass.demo_args,
        "env": capture_pass.env,
        "scene": capture_pass.scene_argument,
        "warmup": _get_warmup(suite, capture_pass, warmup),
    }
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _get_warmup(suite: Suite, capture_pass: CapturePass, warmup: int | None) -> int:
    return next(n for n in (capture_pass.warmup, warmup, suite.manifest.warmup) if n is not None)


def _fill_placeholders(text: str, values: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values.get(match[0], match[0]), text)


def _insert_emulator(argv: Sequence[str], driver: Driver) -> list[str]:
    return [item for text in argv for item in (*driver.emulator * (text == EXECUTABLE), text)]


def _make_scene_absolute(capture_pass: CapturePass, root: str) -> str:
    """Make a glob's match, or an entry that is a file, absolute. Any other entry is a name."""
    argument = capture_pass.scene_argument
    path = os.path.normpath(os.path.join(root, argument))
    return path if argument != capture_pass.id.scene or os.path.isfile(path) else argument


def _make_file_absolute(argument: str, root: str) -> str:
    """Return `argument` with the file that it names, perhaps after a `=`, made absolute; or "".

    A plain word may be a subcommand, and an image may be the output of an earlier run by hand.
    """
    for prefix in "", argument[: argument.find("=") + 1]:
        path = argument[len(prefix) :]
        is_input = ("." in path or "/" in path) and not get_image_stem(path)
        if is_input and os.path.isfile(os.path.join(root, path)):
            return (
                argument
                if os.path.isabs(path)
                else prefix + os.path.normpath(os.path.join(root, path))
            )
    return ""
