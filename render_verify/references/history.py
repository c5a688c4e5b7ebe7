"""The commit that is checked out, and its ancestry."""

from __future__ import annotations

from render_verify.system import git


def read_head_commit(directory: str) -> tuple[str, list[str]]:
    """Return HEAD's commit, or "", and its parents, which a shallow clone also records."""
    output = git.get_git_output(directory, "cat-file", "--batch", stdin=b"HEAD\n")
    header, *lines = output.partition(b"\n\n")[0].decode(errors="replace").split("\n")
    parents = [line.split()[1] for line in lines if line.startswith("parent ")]
    return "" if header.endswith(" missing") else header.split()[0], parents


def is_ancestor_of_head(directory: str, revision: str) -> bool:
    commit = git.resolve_commit(directory, revision)
    return bool(commit) and git.find_merge_base(directory, commit) == commit
