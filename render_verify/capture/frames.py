"""Storing a launch's files in its bundle. Whatever their format, the bundle holds PNGs."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from render_verify.capture.bundle import FrameRecord, make_bundle_file_name
from render_verify.errors import PngError
from render_verify.formats import convert_to_png, is_complete, read_image_bytes, read_image_size
from render_verify.system.files import (
    SUFFIX,
    get_file_signature,
    has_png_suffix,
    open_shared,
    read_file,
)
from render_verify.system.workers import run_jobs

_COPIED_BYTES_PER_MS = 500_000
_CONVERTED_BYTES_PER_MS = 100_000
_MAX_EARLY_BYTES = 1 << 28  # a larger file waits for the limits that its header is held to


class FrameStore:
    """The frames of the `repeat`th launch of the pass `pass_name`."""

    def __init__(
        self,
        pass_name: str,
        repeat: int,
        output_directory: str,
        bundle_directory: str,
        reference_directory: str,
    ) -> None:
        self._prefix, self._repeat = f"{pass_name}:" if pass_name else "", repeat
        self._output_directory, self._bundle_directory = output_directory, bundle_directory
        self._reference_directory = reference_directory
        self._early_frames: dict[str, tuple[bytes, FrameRecord]] = {}  # with the source's hash

    def store_if_complete(self, stem: str, name: str) -> FrameRecord | None:
        """Store the file `name` while the producer runs, unless it is still being written."""
        with suppress(OSError, PngError), open_shared(self._get_source(name)) as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, _MAX_EARLY_BYTES))
            file.close()  # before the slow part, since Windows keeps an open file's name in use
            if is_complete(data):
                frame = self._store_bytes(stem, name, data)
                self._early_frames[stem] = hashlib.sha256(data).digest(), frame
                return frame
        return None

    def store_frames(self, files: Mapping[str, str], cores: int) -> list[FrameRecord]:
        """Store the final content of `files`, which has the file name for each stem."""
        jobs = [partial(self._store_file, stem, name) for stem, name in files.items()]
        return run_jobs(
            jobs, [self._estimate_ms(stem, name) for stem, name in files.items()], cores
        )

    def _estimate_ms(self, stem: str, name: str) -> float:
        is_copy = has_png_suffix(name) or stem in self._early_frames
        size = get_file_signature(self._get_source(name))[1]
        return size / (_COPIED_BYTES_PER_MS if is_copy else _CONVERTED_BYTES_PER_MS)

    def _get_source(self, name: str) -> str:
        return os.path.join(self._output_directory, name)

    def _store_file(self, stem: str, name: str) -> FrameRecord:
        try:
            data = read_image_bytes(self._get_source(name))
            source_hash, frame = self._early_frames.get(stem, (b"", None))
            if frame and frame.source == name and source_hash == hashlib.sha256(data).digest():
                return frame
            return self._store_bytes(stem, name, data)
        except PngError as error:  # it becomes the result of that shot alone
            return FrameRecord(stem, "", name, "", 0, None, error=str(error))

    def _store_bytes(self, stem: str, name: str, data: bytes) -> FrameRecord:
        """Store `data`, or a copy of the reference if that has an uncompressed frame's pixels."""
        reference_path = os.path.join(self._reference_directory, stem + SUFFIX)
        reference = None
        if not has_png_suffix(name) and os.path.isfile(reference_path):
            with suppress(OSError):  # the comparison names it
                reference = read_file(reference_path)
        png = convert_to_png(data, self._get_source(name), reference)
        file = make_bundle_file_name(self._prefix + stem, self._repeat, SUFFIX)
        os.makedirs(
            os.path.dirname(path := os.path.join(self._bundle_directory, file)), exist_ok=True
        )
        with open(path, "wb") as copy:
            copy.write(png)
        digest = hashlib.sha256(png).hexdigest()
        return FrameRecord(stem, file, name, digest, len(png), read_image_size(png))
