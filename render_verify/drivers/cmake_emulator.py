"""Read CMAKE_CROSSCOMPILING_EMULATOR, which CMake's File API lacks before version 3.29."""

from __future__ import annotations

import os
from contextlib import suppress

from render_verify.drivers.cmake_cache import CACHE_FILE, read_cache
from render_verify.drivers.memo import read_once
from render_verify.errors import RenderVerifyError
from render_verify.system.files import read_file, write_file_atomically
from render_verify.system.process import run_process

_VARIABLE = "CMAKE_CROSSCOMPILING_EMULATOR"
_TIMEOUT_SECONDS = 60
# Script mode rejects the project commands that toolchain files use, so they are replaced.
_SCRIPT = f"""
foreach(name add_compile_definitions add_compile_options add_definitions add_link_options
        include_directories link_directories link_libraries)
    macro(${{name}})
    endmacro()
endforeach()
set(output "${{CMAKE_CURRENT_LIST_DIR}}/emulator")
include("${{CMAKE_TOOLCHAIN_FILE}}")
file(WRITE "${{output}}" "${{{_VARIABLE}}}")
"""


def read_emulator(build_directory: str) -> tuple[str, ...]:
    """Return the argv prefix from the toolchain file or the cache of a cross-compiling build."""
    return read_once(_load_emulator, build_directory, CACHE_FILE)


def _load_emulator(build_directory: str) -> tuple[str, ...]:
    cache = read_cache(build_directory)
    if not cache.is_cross_compiling:
        return ()
    value = cache.entries.get(_VARIABLE, "")
    if toolchain := cache.entries.get("CMAKE_TOOLCHAIN_FILE"):
        import tempfile  # slow to import, and most builds are native

        # Under --no-build, CMake or the toolchain file may be absent. The cache's value then holds.
        with tempfile.TemporaryDirectory() as directory, suppress(RenderVerifyError, OSError):
            write_file_atomically(script := os.path.join(directory, "read.cmake"), _SCRIPT.encode())
            variables = {
                _VARIABLE: value,
                "CMAKE_TOOLCHAIN_FILE": toolchain,
            }
            argv = [
                "cmake",
                *(f"-D{name}={text}" for name, text in variables.items()),
                "-P",
                script,
            ]
            with tempfile.TemporaryFile() as output:
                run_process(argv, cache.source, os.environ, _TIMEOUT_SECONDS, output)
            value = os.fsdecode(read_file(os.path.join(directory, "emulator")))
    return tuple(filter(None, value.split(";")))
