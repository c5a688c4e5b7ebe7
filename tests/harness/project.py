"""A stub project, whose programs perform the actions that each test configures."""

import ast
import json
import os
import signal
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from tests.commands import (
    REPOSITORY,
    CommandTest,
    build_command_line,
    build_environment,
    run_tool,
)
from tests.harness import stub_program
from tests.harness.frames import ONE, THREE, TWO
from tests.harness.programs import EXE, write_program

OS_NAME = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
OTHER_OS = "linux" if OS_NAME == "windows" else "windows"
BACKEND = f"{OS_NAME}-debug"
SHOTS = {"one": ONE, "two": TWO, "three": THREE}
UPDATE = ("--update-references", "--force")


def number_frames(*frames, first=1):
    return {f"screenshot_{number:06}.png": frame for number, frame in enumerate(frames, first)}


def make_save_action(*frames, files=None, **options):
    """Return a `stub_program.py` action that saves `frames` by number and `files` by name."""
    named = {**number_frames(*frames), **(files or {})}
    return {"files": {str(name): data.hex() for name, data in named.items()}, **options}


def format_screenshot_log(*labels):
    lines = (f"{n}/{len(labels)}: {label}" for n, label in enumerate(labels, 1))
    return "".join(f"[info] AutoScreenshot {line} (zoom=1)\n" for line in lines)


def make_extra_run(name, *shots, **keys):
    return {"name": name, "demo_args": [f"--{name}"], "shots": shots, **keys}


def read_files_under(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


class Demo:
    """A built demo that saves `SHOTS`, with their references and a manifest."""

    def __init__(self, test, name, target, executable_directory=None):
        self._test, self.name, self.target = test, name, target
        self.manifest = test.directory / "creations/demos" / name / "test/references/manifest.json"
        self.references = self.manifest.parent / BACKEND
        self.executable_directory = test.directory / (
            executable_directory or f"build/creations/demos/{name}"
        )
        self.executable = self.executable_directory / f"{target}{EXE}"
        self.screenshots = self.executable_directory / "save_files/screenshots"
        self.last_run = test.directory / "build/render_verify" / name / "last"
        self.write_manifest()
        self.write_references(**SHOTS)
        self.configure_stub(make_save_action(*SHOTS.values()))

    def write_manifest(self, **keys):
        """Write the manifest. A key that is None is left out."""
        keys = {"target": self.target, "shots": list(SHOTS), **keys}
        manifest_keys = {key: value for key, value in keys.items() if value is not None}
        self._test.write(self.manifest, json.dumps(manifest_keys))

    def write_references(self, **frames):
        for stem, frame in frames.items():
            self._test.write(self.references / f"{stem}.png", frame)

    def read_reference(self, stem):
        return (self.references / f"{stem}.png").read_bytes()

    def configure_stub(self, *actions):
        stub_actions = [{"directory": "save_files/screenshots", **action} for action in actions]
        self._test.install(self.executable, *stub_actions)


class ProjectTest(CommandTest):
    """The project's root is `directory`, and `demo` is the default target."""

    def setUp(self):
        super().setUp()
        self._journal = self.write("stubs/journal", "")
        self.addCleanup(self.wait_until, self.have_stubs_exited)
        self.addCleanup(self.release)
        # A background job ignores Ctrl-C, and the commands that it starts would inherit that.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, inherited)
        self.settings = {"PATH": str(self.directory / "tools")}
        self.write("build/CMakeCache.txt", "CMAKE_BUILD_TYPE:STRING=Debug\n")
        self.demo = Demo(self, "shape_debug", "IRShapeDebug")

    def install(self, path, *actions):
        """Write a stub program at `path`, and return its file. A stub under `tools/` is on PATH."""
        path = self.directory / path
        name = path.name.removesuffix(".exe").removesuffix(".cmd")
        actions_path = self.write(f"stubs/{zlib.crc32(bytes(path))}", ascii(actions or [{}]))
        source = (
            f"import sys; sys.argv[1:1] = {[name, str(actions_path), str(self._journal)]!a}\n"
            f"with open({stub_program.__file__!a}, 'rb') as file: code = file.read()\n"
            "exec(code)\n"
        )
        return write_program(path, source)

    def install_fleet_tools(self, **runner):
        self.write("CMakePresets.json", '{"version": 3}')
        self.install("tools/fleet-build")
        self.install("tools/fleet-run", {"start": str(self.demo.executable), **runner})

    def preload(self, code):
        """Make each later command run `code` at startup."""
        hooks = Path(tempfile.mkdtemp(dir=self.directory))
        self.write(hooks / "sitecustomize.py", code)
        self.settings["PYTHONPATH"] = f"{hooks}{os.pathsep}{REPOSITORY}"

    def get_calls(self, program=None):
        calls = map(ast.literal_eval, self._journal.read_text().splitlines())
        return [call for call in calls if program in (None, call["program"])]

    def get_arguments(self, program="IRShapeDebug"):
        return [call["arguments"] for call in self.get_calls(program)]

    def verify(self, *args, build=False, cwd=None, env=None, **options):
        """Run render-verify. The result also has the JSON `report`, its `checks` and `statuses`."""
        report = self.directory / "report.json"
        report.unlink(missing_ok=True)
        arguments = [
            *([] if "--json" in args or "--prune" in args else ["--json", report]),
            *([] if build else ["--no-build"]),
            *args,
        ]
        settings = {**self.settings, **(env or {})}
        result = run_tool(
            "render-verify", *arguments, cwd=cwd or self.directory, env=settings, **options
        )
        result.report = json.loads(report.read_bytes()) if report.exists() else {"checks": []}
        result.checks = {check["name"]: check for check in result.report["checks"]}
        result.statuses = {name: check["status"] for name, check in result.checks.items()}
        return result

    def start(self, *args, **streams):
        """Start render-verify, with pipes unless `streams` are given."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            build_command_line("render-verify", "--no-build", *args),
            cwd=self.directory,
            env=build_environment(self.settings),
            encoding="utf-8",
            **{**pipes, **streams},
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start_until_hung(self, *args):
        process = self.start(*args)

        def consume_marker():
            try:
                self._journal.with_suffix(".waiting").unlink()
            except (FileNotFoundError, PermissionError):  # on Windows, until its writer closes it
                return False
            return True

        self.wait_until(lambda: consume_marker() or process.poll() is not None)
        self.assertIsNone(process.poll())
        return process

    def release(self):
        """Resume every stub that hangs."""
        self._journal.with_suffix(".released").touch()

    def have_stubs_exited(self):
        """Return whether no stub is running."""
        return not any(map(stub_program.is_held, self._journal.parent.glob("*.running")))

    def read_committed_files(self):
        return read_files_under(self.directory / "creations")

    def assert_fails(self, args, code, *phrases, **options):
        """Assert that the run exits with `code`, reports no success and changes no reference."""
        before = self.read_committed_files()
        result = self.verify(*args, **options)
        self.assert_exit(result, code, *phrases)
        self.assertNotRegex(result.output, r"all \d+ \w+ PASS|FRAME_SAVED")
        self.assertFalse(result.report.get("pass"))
        self.assertEqual(self.read_committed_files(), before)
        return result

    def assert_reference_not_updated(self, code, *phrases, args=()):
        """Assert that update, verify and accept all fail. Return the result of verify."""
        self.assert_fails([*args, *UPDATE], code, *phrases)
        result = self.assert_fails(args, code, *phrases)
        self.assert_fails([*args, "--accept", "--force"], code, *phrases[:1])
        return result

    def assert_passes(self, *args, verdict="all 3 shots PASS", **options):
        result = self.verify(*args, **options)
        self.assert_exit(result, 0)
        self.assertEqual(result.stdout.splitlines()[-1], f"[render-verify] {verdict}")
        return result
