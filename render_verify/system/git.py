"""Running git, and reading Git LFS pointers."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess

from render_verify.errors import RenderVerifyError

# A hook sets these for its own repository; they would misdirect git in a nested one.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_LFS_POINTER = re.compile(rb"version https://git-lfs[^\0]*?\noid sha256:([0-9a-f]{64})")
LFS_POINTER_BYTES = 1024
LIST_FILES = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


def run_git(
    directory: str, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run git with English messages and literal pathspecs. Raise OSError if git is missing."""
    inherited = {key: value for key, value in os.environ.items() if key not in _LOCATION_VARIABLES}
    environment = {**inherited, "LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}
    return subprocess.run(
        ["git", *arguments], cwd=directory, env=environment, input=stdin, capture_output=True
    )


def get_git_output(directory: str, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return git's stdout. Exit code 1 without a message means "no result", not an error."""
    result = run_git(directory, *arguments, stdin=stdin)
    if result.returncode and (result.returncode > 1 or result.stderr):
        raise RenderVerifyError(
            f"git {arguments[0]} in {directory}: {os.fsdecode(result.stderr).strip()}"
        )
    return result.stdout


def resolve_commit(directory: str, revision: str) -> str:
    """Return the commit hash of `revision`, or "" if the repository has no such commit."""
    arguments = "rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}"
    return get_git_output(directory, *arguments).decode().strip()


def find_merge_base(directory: str, commit: str) -> str:
    """Return the merge base of `commit` and HEAD, or "" if they share no history."""
    return get_git_output(directory, "merge-base", commit, "HEAD").decode().strip()


def parse_lfs_hash(data: bytes) -> str:
    """Return the SHA-256 in the Git LFS pointer `data`, or "" for any other file."""
    match = _LFS_POINTER.match(data[:LFS_POINTER_BYTES])
    return match[1].decode() if match else ""


def compute_content_hash(data: bytes) -> str:
    """Return the SHA-256 of `data` or, for a Git LFS pointer, of the content that it names."""
    return parse_lfs_hash(data) or hashlib.sha256(data).hexdigest()
