"""This machine's OS, cores and console, and the file names that every OS can hold."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from render_verify.system.files import read_file

OS_NAMES = {"darwin": "macos", "win32": "windows", "cygwin": "windows", "msys": "windows"}
KNOWN_OSES = ("linux", "macos", "windows")
HOST_OS = OS_NAMES.get(sys.platform, sys.platform)

# Windows would give a pipe or a file its ANSI code page, which cannot encode most of Unicode.
OUTPUT_ENCODING = "utf-8" if os.name == "nt" and not os.environ.get("PYTHONIOENCODING") else None

_REUSED_BLOCK_BYTES = 30 << 20
_IDLE_PRIORITY_CLASS = 0x40
_PROCESS_SET_INFORMATION = 0x200
_LOWEST_NICENESS = 19
_FORBIDDEN_CHARACTER = r'[<>:"/\\|?*\x00-\x1f]'
_DEVICE = r"(?i)(con|conin\$|conout\$|prn|aux|nul|(?:com|lpt)[1-9¹²³]) *(?:\.|\Z)"


def collect_garbage_rarely() -> None:
    """Raise the collector's threshold: decoded rows are a million small tuples with no cycle."""
    gc.set_threshold(2_000_000)


def tune_memory() -> None:
    """Tune the allocator and the garbage collector. Never call this in a host program."""
    collect_garbage_rarely()
    atexit.register(gc.freeze)  # or Python would look for cycles several times as it ends
    # Once glibc has freed a block this large, it reuses smaller ones instead of unmapping them.
    bytes(_REUSED_BLOCK_BYTES)


def count_available_cores(root: str = "/") -> int:
    """Return the number of cores that this process may use. `root` is where /proc and /sys are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(_read_cgroup_quotas(root) if sys.platform == "linux" else ())])


def _read_cgroup_quotas(root: str) -> list[int]:
    """Return the CPU quotas, rounded up to cores, of this process's cgroups and their ancestors.

    A container may have its own group mounted as the root, so a missing directory is skipped.
    """
    quotas = []
    for line in _read_text_or_empty(f"{root}proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        parts = group.rstrip("/").split("/")
        for depth in range(1, len(parts) + 1):
            directory = root + mount + "/".join(parts[:depth])
            fields = " ".join(_read_text_or_empty(f"{directory}/{name}") for name in names).split()
            if len(fields) == 2 and fields[0].isdecimal():  # no quota is "max" or -1
                quotas.append(-(-int(fields[0]) // int(fields[1])))
    return quotas


def _read_text_or_empty(path: str) -> str:
    try:
        return os.fsdecode(read_file(path))
    except OSError:
        return ""


def lower_priority(pid: int) -> None:
    """Give idle scheduling priority to the process `pid`, which must be a session leader."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.OpenProcess.restype = ctypes.c_void_p
        process = ctypes.c_void_p(kernel.OpenProcess(_PROCESS_SET_INFORMATION, False, pid))
        kernel.SetPriorityClass(process, _IDLE_PRIORITY_CLASS)
        kernel.CloseHandle(process)
        return
    try:
        os.setpriority(os.PRIO_PROCESS, pid, _LOWEST_NICENESS)
        if sys.platform == "linux":
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
            # Linux may share the cores out by session first, whatever a process's own priority.
            with open(f"/proc/{pid}/autogroup", "wb", buffering=0) as file:
                file.write(b"%d" % _LOWEST_NICENESS)
    except OSError:  # a sandbox may refuse, which only costs the demo some time
        pass


def validate_portable_name(name: str) -> str:
    """Return why `name` is not a valid file name on Windows, or "". Every OS agrees on this."""
    import re  # not at the top, so that it comes after `collect_garbage_rarely`

    if match := re.search(_FORBIDDEN_CHARACTER, name):
        return f"Windows forbids {match[0]!r} in a file name"
    if match := re.match(_DEVICE, name):
        return f"Windows reserves the name {match[1]!r} for a device"
    if name.endswith((".", " ")):
        return "Windows drops a dot or a space at the end of a file name"
    return ""


def normalize_variable_name(name: str) -> str:
    """Return `name` as `os.environ` stores it."""
    return name.upper() if os.name == "nt" else name


def supports_terminal_colour() -> bool:
    if sys.platform == "win32":
        return "WT_SESSION" in os.environ or "TERM" in os.environ
    return os.environ.get("TERM") != "dumb"


def print_line(text: str) -> None:
    """Print `text` on a host program's stdout, with escapes for what its encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
