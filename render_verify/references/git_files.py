"""Listing and reading the files of a commit or of the work tree, through links and submodules."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from render_verify.errors import RECOVERABLE_ERRORS, RenderVerifyError, describe_error
from render_verify.references.history import is_ancestor_of_head
from render_verify.system import git
from render_verify.system.files import get_relative_path, is_within, iter_ancestors, read_file

FILE_MODE, LINK_MODE, SUBMODULE_MODE = "100644", "120000", "160000"

_BLOBS_PER_PROCESS = 64
_MAX_LINK_DEPTH = 40


class GitFile(NamedTuple):
    """`path` is absolute, and `commit` is "" in the work tree.

    `object_id` is "" if the file may differ from the index.
    """

    path: str
    repository: str
    commit: str = ""
    mode: str = FILE_MODE
    object_id: str = ""

    @property
    def is_on_disk(self) -> bool:
        return not self.commit and (not self.object_id or os.path.lexists(self.path))

    def has_same_object(self, other: GitFile | None) -> bool:
        return bool(other and self.object_id and self.object_id == other.object_id)


def get_repository_path(path: str, root: str) -> str:
    """Return the absolute `path` relative to `root`, following only the links above `root`."""
    for ancestor in reversed(list(iter_ancestors(path))):
        if is_within(ancestor, root):
            path = os.path.join(os.path.realpath(ancestor), os.path.relpath(path, ancestor))
            break
    return get_relative_path(path, root)


def list_files(root: str, commit: str = "") -> dict[str, GitFile]:
    """Return the files of `commit`, or else of the work tree, by every path that leads to them.

    An entry has `LINK_MODE` only if git does not hold the link's target, and `SUBMODULE_MODE` only
    if the submodule cannot be listed.
    """
    files = dict(_iter_files(root, commit, ""))
    links = {path: file for path, file in files.items() if file.mode == LINK_MODE}
    if not links:
        return files
    # Read each link from its blob, since a sparse checkout or Windows may have no link on disk.
    blobs = iter_contents(
        [link._replace(commit="HEAD") for link in links.values() if link.object_id]
    )
    targets = {
        p: next(blobs) if link.object_id else os.readlink(link.path) for p, link in links.items()
    }
    children: dict[str, set[str]] = {}
    for path in files:
        while path:
            path, _, name = path.rpartition("/")
            children.setdefault(path, set()).add(name)

    def resolve_path(directory: str, relative_path: str, depth: int = 0) -> str:
        """Return the path without links. It is in neither `files` nor `children` if it dangles."""
        path = directory
        for name in relative_path.split("/"):
            if path in files:  # an unlisted submodule stands for everything under it
                break
            parent, path = path, posixpath.normpath(posixpath.join(path, name))
            path = "" if path == "." else path
            if isinstance(target := targets.get(path), (str, bytes)) and depth < _MAX_LINK_DEPTH:
                if os.path.isabs(target := os.fsdecode(target)):
                    parent, target = "", get_repository_path(target, root)
                path = resolve_path(parent, target.replace(os.sep, "/"), depth + 1)
        return path

    def iter_paths(prefix: str, *ancestors: str) -> Iterator[tuple[str, GitFile]]:
        directory = ancestors[-1]
        for name in sorted(children[directory]):
            path = resolve_path(directory, name)
            if path in files or path not in children:
                yield prefix + name, files.get(path) or files[posixpath.join(directory, name)]
            elif not any(f"{a}/".startswith(f"{path}/") for a in ancestors) and path:  # no cycle
                yield from iter_paths(f"{prefix}{name}/", *ancestors, path)

    return dict(iter_paths("", ""))


def _iter_files(repository: str, commit: str, prefix: str) -> Iterator[tuple[str, GitFile]]:
    entries = _list_commit(repository, commit) if commit else _list_work_tree(repository)
    for name, (mode, object_id) in entries.items():
        path = os.path.join(repository, name.replace("/", os.sep))
        if mode == SUBMODULE_MODE and os.path.exists(os.path.join(path, ".git")):
            # A checkout that lacks the recorded commit would hide what the branch changed.
            if (git.resolve_commit if commit else is_ancestor_of_head)(path, object_id):
                yield from _iter_files(path, commit and object_id, f"{prefix}{name}/")
                continue
            object_id = ""
        yield prefix + name, GitFile(path, repository, commit, mode, object_id)


def _read_records(repository: str, *arguments: str) -> list[str]:
    return os.fsdecode(git.get_git_output(repository, *arguments)).split("\0")[:-1]


def _list_commit(repository: str, commit: str) -> dict[str, tuple[str, str]]:
    records = (r.split("\t", 1) for r in _read_records(repository, "ls-tree", "-rz", commit))
    return {name: (fields.split()[0], fields.split()[2]) for fields, name in records}


def _list_work_tree(repository: str) -> dict[str, tuple[str, str]]:
    """Return the mode and object of each file that is not ignored, even outside a sparse cone."""
    entries, sparse_names = {}, set()
    dirty_names = _read_records(repository, "ls-files", "-zmo", "--exclude-standard")
    for record in _read_records(repository, "ls-files", "-zv", "--stage"):
        fields, name = record.split("\t", 1)
        tag, mode, object_id, _ = fields.split()
        entries[name] = mode, object_id
        if tag != "H":  # git does not compare such a file with the index
            dirty_names.append(name)
        if tag in "Ss":
            sparse_names.add(name)
    for name in dirty_names:
        if os.path.islink(path := os.path.join(repository, name)):
            entries[name] = LINK_MODE, ""
        elif os.path.isfile(path):
            entries[name] = FILE_MODE, ""
        elif name in entries and name not in sparse_names and entries[name][0] != SUBMODULE_MODE:
            del entries[name]
    return entries


def iter_contents(files: Sequence[GitFile]) -> Iterator[bytes | RenderVerifyError]:
    """Yield the content of each of `files`, or the error that reading it raised."""
    for start in range(0, len(files), _BLOBS_PER_PROCESS):
        batch = files[start : start + _BLOBS_PER_PROCESS]
        blobs: dict[str, bytes] = {}
        stored_files = [file for file in batch if not file.is_on_disk]
        for repository in {file.repository for file in stored_files}:
            object_ids = [file.object_id for file in stored_files if file.repository == repository]
            blobs.update(_iter_blobs(repository, object_ids))
        for file in batch:
            try:
                if file.object_id in blobs and not file.is_on_disk:
                    yield blobs[file.object_id]
                elif file.is_on_disk and os.path.isfile(file.path):
                    yield read_file(file.path)
                else:
                    cause = "not a file" if file.is_on_disk else "git cannot read or fetch its blob"
                    yield RenderVerifyError(f"{file.path}: {cause}")
            except RECOVERABLE_ERRORS as error:
                yield RenderVerifyError(describe_error(error))


def _iter_blobs(repository: str, object_ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the blobs that git has or, in a partial clone, can fetch."""
    request = "".join(f"{object_id}\n" for object_id in object_ids).encode()
    output, offset = git.run_git(repository, "cat-file", "--batch", stdin=request).stdout, 0
    while (header_end := output.find(b"\n", offset)) >= 0:
        object_id, *_, size = output[offset:header_end].decode().split()
        offset = header_end + 1
        if size.isdigit():  # else it is "missing"
            yield object_id, output[offset : offset + int(size)]
            offset += int(size) + 1


def resolve_lfs_pointer(file: GitFile, data: bytes) -> bytes:
    """Return `data`, the content of `file`, or the object that it names if it is an LFS pointer."""
    if not (digest := git.parse_lfs_hash(data)):
        return data
    path = os.path.join(_find_lfs_directory(file.repository), digest[:2], digest[2:4], digest)
    if os.path.isfile(path):  # this avoids a process for each file
        return read_file(path)
    result = git.run_git(file.repository, "lfs", "smudge", stdin=data)
    if result.returncode or git.parse_lfs_hash(result.stdout):
        git_message = os.fsdecode(result.stderr).strip().partition("\n")[0]
        raise RenderVerifyError(
            f"{file.path}: its Git LFS object is not fetched; run `git lfs fetch origin "
            f"{file.commit or 'HEAD'}` in {file.repository}, or unset GIT_LFS_SKIP_SMUDGE"
            + (f" ({git_message})" if result.returncode else "")
        )
    return result.stdout


@cache
def _find_lfs_directory(repository: str) -> str:
    git_directory = git.get_git_output(repository, "rev-parse", "--git-common-dir").rstrip(b"\n")
    return os.path.join(repository, os.fsdecode(git_directory), "lfs", "objects")
