"""Exporting a bundle for CI to upload, and opening one that was downloaded."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from render_verify.capture.bundle import Bundle, StoredRun
from render_verify.capture.bundle_format import (
    MAX_RECORD_MIB,
    RECORD_FILE,
    VERDICTS_FILE,
    CorruptBundleError,
    load_run,
    save_run,
)
from render_verify.errors import RenderVerifyError
from render_verify.manifest.values import make_unique_name
from render_verify.system.files import SUFFIX, is_within, read_file, remove_if_present
from render_verify.system.logs import LOG_END_BYTES
from render_verify.text import format_list

if TYPE_CHECKING:
    from zipfile import ZipInfo

_MAX_LOG_BYTES = 3 * LOG_END_BYTES
_MAX_UNZIPPED_GIB = 16
_UTF8_NAME_FLAG = 0x800
_DOWNLOAD_AGAIN = "download the bundle again"


def export_run(
    run: StoredRun, stems: Collection[str], directory: str, redact: Callable[[str], str]
) -> None:
    """Copy `run` to `directory` with only the frames of `stems`, and the logs that matter."""
    launches = []
    for launch in run.bundle.launches:
        frames = [f if f.stem in stems else f._replace(file="") for f in launch.frames]
        needs_log = launch.has_failed or any(frame.stem in stems for frame in frames)
        launches.append(launch._replace(log=launch.log if needs_log else "", frames=frames))
    exported = run.bundle._replace(directory=directory, launches=launches)
    # The record is first, so that `clear_export` knows the files of an interrupted export.
    save_run(run._replace(bundle=exported), redact)
    for file in exported.files:
        os.makedirs(os.path.dirname(exported.get_path(file)), exist_ok=True)
        shutil.copyfile(run.bundle.get_path(file), exported.get_path(file))


def clear_export(directory: str, report_paths: Collection[str]) -> str:
    """Remove an earlier export, and refuse a `directory` with files other than `report_paths`.

    A corrupt record cannot say which files are its bundle's, so then the directory is renamed,
    and its new path is returned.
    """
    paths = [
        os.path.join(parent, name) for parent, _, names in os.walk(directory) for name in names
    ]
    try:
        bundles = [load_run(path).bundle for path in _find_bundle_directories(directory)]
        files = ((b, file) for b in bundles for file in (*b.files, RECORD_FILE, VERDICTS_FILE))
        stale, is_corrupt = [bundle.get_path(file) for bundle, file in files], False
    except CorruptBundleError:
        suffixes = (SUFFIX, ".log", RECORD_FILE, VERDICTS_FILE)
        stale, is_corrupt = [path for path in paths if path.endswith(suffixes)], True
    expected = set(map(os.path.realpath, [*stale, *report_paths]))
    others = [path for path in paths if os.path.realpath(path) not in expected]
    if others := [path for path in others if not os.path.basename(path).startswith(".")]:
        raise RenderVerifyError(
            f"{directory}: it holds {format_list(others)}; give --bundle its own directory"
        )
    if is_corrupt:
        parent, name = os.path.split(real_path := os.path.realpath(directory))
        backup = os.path.join(parent, make_unique_name(f"{name}.corrupt", set(os.listdir(parent))))
        os.rename(real_path, backup)
        os.mkdir(real_path)
        return backup
    for path in set(paths).intersection(stale):
        remove_if_present(path)
    for subdirectory, _, _ in list(os.walk(directory, topdown=False))[:-1]:
        with suppress(OSError):
            os.rmdir(subdirectory)
    return ""


def _find_bundle_directories(directory: str) -> list[str]:
    return sorted(path for path, _, names in os.walk(directory) if RECORD_FILE in names)


def open_runs(path: str, temp_directory: str) -> list[StoredRun]:
    """Open each distinct bundle in `path`: a directory, a zip, or a directory of either."""
    os.stat(path)
    files = [
        os.path.join(parent, name) for parent, _, names in os.walk(path) for name in sorted(names)
    ]
    zips = [f for f in files if f.lower().endswith(".zip")] if os.path.isdir(path) else [path]
    runs = list(map(_load_verified_run, _find_bundle_directories(path)))
    for index, file in enumerate(zips):
        directory = os.path.join(temp_directory, str(index))
        try:
            _unzip_bundles(file, directory)
            runs += map(_load_verified_run, _find_bundle_directories(directory))
        except RenderVerifyError as error:
            raise RenderVerifyError(str(error).replace(directory, file)) from None
    if not runs:
        raise RenderVerifyError(
            f"{path}: it holds no {RECORD_FILE}; give --from what --bundle wrote"
        )
    distinct: dict[str, StoredRun] = {}
    for run in runs:
        distinct.setdefault(repr(run.bundle._replace(directory="")), run)
    return list(distinct.values())


def _load_verified_run(directory: str) -> StoredRun:
    bundle: Bundle = (run := load_run(directory)).bundle
    for path in map(bundle.get_path, bundle.files):
        if not (os.path.isfile(path) and is_within(path, directory)):
            raise RenderVerifyError(f"{path}: not a file of the bundle; {_DOWNLOAD_AGAIN}")
    for frame in bundle.frames:
        has_length = os.path.getsize(path := bundle.get_path(frame.file)) == frame.length
        if not has_length or hashlib.sha256(read_file(path)).hexdigest() != frame.sha256:
            raise RenderVerifyError(f"{path}: not the size or hash recorded; {_DOWNLOAD_AGAIN}")
    return run


def _decode_member_name(member: ZipInfo) -> str:
    """Decode as UTF-8 also without the flag that says so, which Info-ZIP leaves out."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _unzip_bundles(path: str, directory: str) -> None:
    """Unpack each record, and then only the files that it lists, up to the sizes that it gives."""
    import zipfile
    import zlib

    def unpack_member(name: str, max_bytes: int) -> None:
        if name not in members or members[name].file_size > max_bytes:
            raise RenderVerifyError(f"{path}: {name} is missing, or too large; {_DOWNLOAD_AGAIN}")
        if members[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RenderVerifyError(
                f"{path}: {name} is not deflated; unpack the zip, and give the directory"
            )
        os.makedirs(os.path.dirname(destination := os.path.join(directory, name)), exist_ok=True)
        with archive.open(members[name]) as source, open(destination, "wb") as file:
            shutil.copyfileobj(source, file)

    try:
        with zipfile.ZipFile(path) as archive:
            members = {_decode_member_name(member): member for member in archive.infolist()}
            for name in members:
                if name.startswith("/") or ".." in name.split("/") or name[1:2] == ":":
                    raise RenderVerifyError(f"{path}: {name} leaves the zip, so it is not a bundle")
            if sum(member.file_size for member in members.values()) > _MAX_UNZIPPED_GIB << 30:
                raise RenderVerifyError(f"{path}: over the limit of {_MAX_UNZIPPED_GIB} GiB")
            for name in (name for name in members if f"/{name}".endswith(f"/{RECORD_FILE}")):
                prefix = name.removesuffix(RECORD_FILE)
                for record_name in {name, prefix + VERDICTS_FILE}.intersection(members):
                    unpack_member(record_name, MAX_RECORD_MIB << 20)
                bundle = load_run(os.path.join(directory, prefix)).bundle
                lengths = {frame.file: frame.length for frame in bundle.frames}
                for file in bundle.files:
                    unpack_member(prefix + file, lengths.get(file, _MAX_LOG_BYTES))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise RenderVerifyError(
            f"{path}: not a readable zip ({error}); give the bundle's directory, or a complete zip"
        ) from None
