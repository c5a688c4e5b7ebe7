"""What the parts of the benchmark share."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CORES = 2

Command = Sequence[object]


def run_command(
    command: Command, directory: Path | None = None, allowed_exit_code: int = 0
) -> None:
    # Without this, a setting of the calling shell would have Python compile every module anew.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "OPENBLAS"))}
    result = subprocess.run(
        list(map(str, command)), cwd=directory, env=environment, capture_output=True
    )
    if result.returncode not in (0, allowed_exit_code):
        sys.exit(
            f"{command[0]} failed:\n{(result.stdout + result.stderr).decode(errors='replace')}"
        )


def create_empty_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def format_row(name: str, our_seconds: float, peer_seconds: Iterable[float]) -> str:
    cells = (f"{seconds * 1000:.0f} ms ({seconds / our_seconds:.2f}x)" for seconds in peer_seconds)
    return f"| {name} | {our_seconds * 1000:.0f} ms | {' | '.join(cells)} |"
