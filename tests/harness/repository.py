"""Real git, for tests."""

import os
import subprocess

from tests.commands import build_environment

_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def run_git(directory, *arguments):
    command = ["git", *map(str, arguments)]
    result = subprocess.run(
        command, cwd=directory, env=build_environment(_SETTINGS), capture_output=True
    )
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout.decode().strip()


def commit_all(directory, message="change"):
    """Commit everything, in a new repository if need be, and return the commit."""
    if not (directory / ".git").exists():
        run_git(directory, "init", "-b", "main")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "--allow-empty", "-m", message)
    return run_git(directory, "rev-parse", "HEAD")
