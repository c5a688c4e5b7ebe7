"""What a shell does and Windows leaves to each program: lookup, quoting and wildcards."""

from __future__ import annotations

import os
import re
import sys

from render_verify.errors import RenderVerifyError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

_WINDOWS = sys.platform == "win32"
PYTHON = "python" if _WINDOWS else "python3"  # as a user types it

_BATCH_SUFFIXES = (".bat", ".cmd")
_PROGRAM_SUFFIXES = (".com", ".exe", *_BATCH_SUFFIXES)
_BATCH_LINE_VARIABLE = "RENDER_VERIFY_BATCH_LINE"
_PLAIN_CHARACTERS = r"\w./:=+-"  # means nothing to cmd or to PowerShell
_SHEBANG = r'#! *(?:/usr/bin/env +)?(?:"(.+?)"|(\S+))(.*)'
_SHEBANG_BYTES = 1024


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Expand `*` and `?` where no shell has. A pattern that matches nothing stays as it is."""
    if not _WINDOWS:
        return list(paths)
    from glob import glob

    return [match for path in paths for match in sorted(glob(path.replace("[", "[[]"))) or [path]]


def format_command_line(argv: Iterable[str]) -> str:
    return " ".join(map(quote_argument, argv))


def quote_argument(text: str) -> str:
    """Quote `text` for a user to paste into sh or, on Windows, into either cmd or PowerShell.

    Between double quotes PowerShell still expands `$name`, and cmd `%name%`. Both leave them alone
    if a quote comes before the name, so in such an argument each run of punctuation is quoted
    separately. No form suits both shells for quotes, a backtick, a `$` before punctuation, or such
    an argument that starts with punctuation; those are correct for cmd.
    """
    if not _WINDOWS:
        import shlex

        return shlex.quote(text)
    if re.fullmatch(f"[{_PLAIN_CHARACTERS}]+", text):
        return text
    if re.search(r"\$[\w:]|%.+%", text):
        return re.sub(
            rf"(?:\\*[^\\{_PLAIN_CHARACTERS}])+",
            lambda match: _quote_for_c_runtime(match[0], '""'),
            text,
        )
    return _quote_for_c_runtime(text, '""')


def _quote_for_c_runtime(argument: str, quote: str = '\\"') -> str:
    """Quote `argument`. cmd keeps track of quotes only if the escaped `quote` is `""`."""
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", argument).replace('"', quote) + '"'


def find_program(name: str, path: str | None = None) -> str | None:
    """Return the absolute path of the program `name` on `path`, which defaults to PATH.

    On Windows, a script with a `#!` line and no extension counts if nothing else has the name.
    """
    path = os.environ.get("PATH", os.defpath) if path is None else path
    directories = [""] if os.path.dirname(name) else filter(None, path.split(os.pathsep))
    candidates = [
        os.path.abspath(os.path.join(directory.strip('"'), name)) for directory in directories
    ]
    if not _WINDOWS:
        return next((p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK)), None)
    suffixes = ("",) if name.lower().endswith(_PROGRAM_SUFFIXES) else _PROGRAM_SUFFIXES
    programs = filter(
        os.path.isfile, (candidate + suffix for candidate in candidates for suffix in suffixes)
    )
    return next(programs, None) or next(filter(_read_shebang, candidates), None)


def build_launch_command(
    argv: Sequence[str], working_directory: str, environment: Mapping[str, str]
) -> tuple[Sequence[str] | str, Mapping[str, str]]:
    """Return the command and environment with which `Popen` starts `argv` as a shell would.

    By default, Windows searches Python's directory, our working directory and our PATH rather than
    the child's, and only for an `.exe`.
    """
    if not _WINDOWS:
        return argv, environment
    name, *arguments = argv
    path_entries = environment.get("PATH", "").split(os.pathsep)
    path = os.pathsep.join(
        os.path.join(working_directory, entry.strip('"')) for entry in path_entries if entry
    )
    local_path = os.path.join(working_directory, name)
    program = (None if os.path.dirname(name) else find_program(name, path)) or find_program(
        local_path
    )
    if program and program.lower().endswith(_BATCH_SUFFIXES):
        return _build_batch_command([program, *arguments], environment)
    if program and (shebang := _read_shebang(program)):
        interpreter = _find_interpreter(shebang[0], path)
        if not interpreter:
            raise RenderVerifyError(f"cannot run {program}: it needs {shebang[0]} on PATH")
        # An MSYS shell expands any argument that is not quoted, and needs its own `find` and
        # `sort`, from its own directory, to come before those of Windows.
        script_argv = [interpreter, *shebang[1:], program.replace("\\", "/"), *arguments]
        path = os.pathsep.join([os.path.dirname(interpreter), *path_entries])
        return " ".join(map(_quote_for_c_runtime, script_argv)), {**environment, "PATH": path}
    return [program or local_path, *arguments], environment


def _build_batch_command(
    argv: list[str], environment: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    """Pass `argv` through a variable, since cmd does not expand a `%` in a variable's value."""
    if any("\n" in argument or "\r" in argument for argument in argv):
        raise RenderVerifyError(f"cannot run {argv[0]}: a batch file cannot take a line break")
    line = " ".join(
        arg if re.fullmatch(r"[\w./\\:+-]+", arg) else _quote_for_c_runtime(arg, '""')
        for arg in argv
    )
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    command = f'"{cmd}" /d /v:off /s /c "%{_BATCH_LINE_VARIABLE}%"'
    return command, {**environment, _BATCH_LINE_VARIABLE: line}


def _read_shebang(path: str) -> list[str]:
    """Return the interpreter and options on the `#!` line of `path`, or [] if it has none."""
    try:
        with open(path, "rb") as file:
            match = re.match(_SHEBANG, file.readline(_SHEBANG_BYTES).decode(errors="replace"))
    except OSError:
        return []
    return [match[1] or match[2], *match[3].split()] if match else []


def _find_interpreter(name: str, path: str) -> str | None:
    """Find `name` on `path` or in Git's `bin`. Skip Windows' own `bash`, which starts WSL."""
    system_directory = os.path.normcase(os.path.join(os.environ["SYSTEMROOT"], "System32"))
    directories = [
        directory
        for directory in map(os.path.normpath, path.split(os.pathsep))
        if os.path.normcase(directory) != system_directory
        and os.path.basename(directory) != "WindowsApps"
    ]
    if git := find_program("git", path):
        directories.append(os.path.join(os.path.dirname(git), os.pardir, "bin"))
    return find_program(
        name if os.path.isfile(name) else os.path.basename(name), ";".join(directories)
    )
