"""Fixtures that run the three commands as subprocesses."""

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 180
_INHERITED_SETTINGS = ("GITHUB_", "IRREDEN_", "NO_COLOR")

# Compiling the package is most of the cost of a short command, so all commands share one cache,
# even under PYTHONDONTWRITEBYTECODE. Set PYTHONPYCACHEPREFIX to share it between test processes.
_bytecode_directory = tempfile.TemporaryDirectory()
atexit.register(_bytecode_directory.cleanup)
BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": os.path.abspath(sys.pycache_prefix or _bytecode_directory.name),
}


def _can_create_symlinks():
    """Create a link to check: Windows needs a privilege, and Wine falsely reports success."""
    with tempfile.TemporaryDirectory() as directory, contextlib.suppress(OSError):
        Path(directory, "link").symlink_to("target")
        return Path(directory, "link").is_symlink()
    return False


def needs_unix(feature):
    """Return a decorator that skips a test of `feature` on Windows."""
    return unittest.skipIf(os.name == "nt", f"needs {feature}, which Windows lacks")


def needs_linux(feature):
    return unittest.skipIf(sys.platform != "linux", f"needs {feature}, which only Linux has")


needs_links = unittest.skipUnless(_can_create_symlinks(), "needs symbolic links, which Wine lacks")
needs_cmake = unittest.skipUnless(shutil.which("cmake"), "needs CMake")
needs_git = unittest.skipUnless(shutil.which("git"), "needs git")
needs_posix = unittest.skipUnless(os.name == "posix", "needs POSIX signals")


def build_command_line(tool, *args):
    return [sys.executable, str(REPOSITORY / "scripts" / f"{tool}.py"), *map(str, args)]


def build_environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_INHERITED_SETTINGS)}
    return {**inherited, **BYTECODE, **(extra or {})}


def run_tool(tool, *args, cwd=None, env=None, stdin="", **options):
    """Run `tool`. The result's `output` is its stdout and stderr, which never hold a traceback."""
    command = build_command_line(tool, *args)
    if "PYTHONPATH" not in (env or {}):  # a hook needs `site`, which is slow to import
        command.insert(1, "-S")
    result = subprocess.run(
        command,
        cwd=cwd,
        env=build_environment(env),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=TIMEOUT_SECONDS,
        **options,
    )
    result.output = result.stdout + result.stderr
    assert "Traceback (most recent" not in result.stderr, result.stderr
    return result


def _remove_with_retries(temp_directory):
    """Remove `temp_directory`, which Windows locks until a killed command's workers exit."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return temp_directory.cleanup()
        time.sleep(0.1)
    temp_directory.cleanup()


class CommandTest(unittest.TestCase):
    """A test with an empty temporary `directory`."""

    def setUp(self):
        temp_directory = tempfile.TemporaryDirectory()
        self.addCleanup(_remove_with_retries, temp_directory)
        self.directory = Path(temp_directory.name).resolve()

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"timed out after {TIMEOUT_SECONDS} s")
            time.sleep(0.01)

    def assert_exit(self, result, code, *phrases):
        self.assertEqual(result.returncode, code, result.output)
        for phrase in phrases:
            self.assertIn(phrase, result.output)
