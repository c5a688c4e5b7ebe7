"""Turning Python source into a program that the OS can start."""

import ensurepip
import functools
import io
import os
import shlex
import sys
import sysconfig
import zipfile
from pathlib import Path

WINDOWS = os.name == "nt"
EXE = ".exe" if WINDOWS else ""
_LAUNCHERS = {"win32": "t32.exe", "win-amd64": "t64.exe", "win-arm64": "t64-arm.exe"}


def write_program(path, source):
    """Make a program that runs `source`, and return its path.

    On Windows it takes the form that such a program has there: a name that ends in `.cmd` is a
    batch file, a fleet tool is a script with no extension, and any other is an `.exe`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if not WINDOWS:
        command = shlex.join([sys.executable, "-IS", "-c", source])
        content = os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
    elif path.suffix == ".cmd":
        path.with_suffix(".source").write_text(source, encoding="utf-8")
        content = f'@"{sys.executable}" -IS "%~dpn0.source" %*\r\n'.encode("oem")
    elif path.name.startswith("fleet-"):
        content = f'#!"{sys.executable}" -IS\n{source}'.encode()
    else:
        path = path if path.suffix == EXE else path.with_name(path.name + EXE)
        content = _read_launcher() + f'#!"{sys.executable}" -IS\n'.encode() + _build_archive(source)
    if not (path.exists() and path.read_bytes() == content):  # Windows locks a running program
        path.write_bytes(content)
    path.chmod(0o755)
    return path


@functools.cache
def _read_launcher():
    """Return pip's launcher, which runs an appended archive with the Python in its shebang."""
    (wheel,) = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
    with zipfile.ZipFile(wheel) as files:
        return files.read(f"pip/_vendor/distlib/{_LAUNCHERS[sysconfig.get_platform()]}")


def _build_archive(source):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(zipfile.ZipInfo("__main__.py"), source)
    return archive.getvalue()
