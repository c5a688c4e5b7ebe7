"""The start of a command line that means the same demos again."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from render_verify.cli.verify.arguments import Arguments
from render_verify.evaluation.bundles import TOOL
from render_verify.manifest.project import Demo
from render_verify.pipeline.actions import build_option
from render_verify.system.files import get_relative_path, is_within
from render_verify.system.shell import PYTHON, format_command_line

DEFAULT_BUNDLE_NAME = "bundle"  # where the manual says to unpack one


def build_command_prefix(
    arguments: Arguments, demos: Sequence[Demo], backend: str | None, reads_run: bool = True
) -> str:
    """Build the command. If it `reads_run`, it also names the bundles or the build directory.

    With `--bundle` it is for the root of any clone, so it has no path of this machine.
    """
    options, root, bundle = arguments.options, demos[0].root, arguments.bundle_directory

    def make_portable(path: str, fallback: str) -> str:
        if not bundle:
            return path
        return get_relative_path(path, root) if is_within(path, root) else fallback

    script = make_portable(sys.argv[0], "") if sys.argv[0].endswith(".py") else ""
    flags: list[tuple[str, str | None]] = []
    manifests = {os.path.abspath(path): path for path in options.manifests}
    for demo in demos:
        if path := manifests.get(demo.manifest.path):
            flags.append(("--manifest", make_portable(path, get_relative_path(path, root))))
        elif options.demos or options.all_demos:
            flags.append(("--demo", demo.name))
        elif not options.names_demos and arguments.source:
            flags.append(("--manifest", get_relative_path(demo.manifest.path, os.curdir)))
    targets = [
        t for t in options.targets if not options.targets[1:] or t in (d.target for d in demos)
    ]
    flags += (("--target", target) for target in targets if not options.all_demos)
    flags.append(("--backend", backend))
    if reads_run:
        flags.append(("--build-dir", None if bundle else options.build_directory))
        flags.append(
            ("--from", make_portable(bundle, DEFAULT_BUNDLE_NAME) if bundle else arguments.source)
        )
    argv = [PYTHON, script] if script else [TOOL]
    return format_command_line(
        [*argv, *(a for f, value in flags if value for a in build_option(f, value))]
    )
