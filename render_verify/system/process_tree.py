"""Starting a process so that it can be ended with everything that it started."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from render_verify.system.files import read_file
from render_verify.system.watchdog import get_watchdog

HAS_PROC = os.path.exists("/proc/self/stat")
_KILL_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
_POLL_SECONDS = 0.002


class _ProcessInfo(NamedTuple):
    pid: int
    parent: int
    group: int
    session_id: int


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = wintypes.HANDLE
    _CREATE_SUSPENDED = 0x4
    _SEM_FAILCRITICALERRORS = 0x1
    _KILL_ON_JOB_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x400
    _BASIC_ACCOUNTING, _EXTENDED_LIMITS = 1, 9

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

        _fields_ = (
            ("times", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("other_basic_limits", ctypes.c_size_t * 4),
            ("classes", wintypes.DWORD * 2),
            ("io_counters", ctypes.c_uint64 * 6),
            ("memory", ctypes.c_size_t * 4),
        )

    class _Accounting(ctypes.Structure):
        """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION"""

        _fields_ = (
            ("times", ctypes.c_int64 * 4),
            ("page_faults", wintypes.DWORD),
            ("total", wintypes.DWORD),
            ("active", wintypes.DWORD),
            ("terminated", wintypes.DWORD),
        )

    def _check_result(result: int) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    class ProcessTree:
        """A process and its descendants, in a Job Object, which Windows ends if we are killed.

        A crash or a missing DLL ends a process at once, where it would wait on a dialog.
        """

        def __init__(self, command: Sequence[str] | str, **options: Any) -> None:
            _kernel.SetErrorMode(_kernel.GetErrorMode() | _SEM_FAILCRITICALERRORS)
            # Suspended, it can start no child before it is in the job. Ctrl-C is ours to handle.
            flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
            self.leader = subprocess.Popen(command, creationflags=flags, **options)
            handle = wintypes.HANDLE(self.leader._handle)  # type: ignore[attr-defined]
            self._job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
            limits = _Limits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
            try:
                self._call_job_function(_kernel.SetInformationJobObject, _EXTENDED_LIMITS, limits)
                _check_result(_kernel.AssignProcessToJobObject(self._job, handle))
            except OSError:
                self.leader.kill()
                self.terminate()
                raise
            ctypes.windll.ntdll.NtResumeProcess(handle)  # Popen keeps no handle of the thread

        def _call_job_function(
            self, function: Any, info_class: int, record: ctypes.Structure, *extra_arguments: None
        ) -> None:
            _check_result(
                function(
                    self._job,
                    info_class,
                    ctypes.byref(record),
                    ctypes.sizeof(record),
                    *extra_arguments,
                )
            )

        def _is_running(self) -> bool:
            counts = _Accounting()
            self._call_job_function(
                _kernel.QueryInformationJobObject, _BASIC_ACCOUNTING, counts, None
            )
            return bool(counts.active)

        def terminate(self) -> None:
            _kernel.TerminateJobObject(self._job, 1)
            deadline = time.monotonic() + _KILL_GRACE_SECONDS
            while self._is_running() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            _kernel.CloseHandle(self._job)
            _reap_process(self.leader)

else:

    class ProcessTree:
        """A process and its descendants, in a session of their own."""

        def __init__(self, command: Sequence[str] | str, **options: Any) -> None:
            get_watchdog().start_shell()
            self.leader = subprocess.Popen(command, start_new_session=True, **options)
            get_watchdog().add_group(self.leader.pid)

        def terminate(self) -> None:
            _terminate_session(self.leader)
            get_watchdog().remove_group(self.leader.pid)


def _reap_process(process: subprocess.Popen[bytes]) -> None:
    """Wait for `process` with a timeout, since one blocked in a GPU driver cannot be killed."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_KILL_GRACE_SECONDS)


def _terminate_session(leader: subprocess.Popen[bytes]) -> None:
    groups = set() if _is_empty_session(leader.pid) else {leader.pid}
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        for group in (groups := _find_live_groups(leader.pid, groups)):
            _send_signal_to_group(group, signal_number)
        deadline = time.monotonic() + _KILL_GRACE_SECONDS
        while groups and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            groups = _find_live_groups(leader.pid, groups)
    _reap_process(leader)


def _is_empty_session(session_id: int) -> bool:
    """Return True if the session is certainly empty, without reading a file for each process."""
    if not HAS_PROC:
        return False
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # it has just ended
            if os.getsid(int(pid)) == session_id:
                return False
    return True


def _send_signal_to_group(group: int, signal_number: int) -> bool:
    try:
        os.killpg(group, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _find_live_groups(session_id: int, groups: set[int]) -> set[int]:
    """Return the live `groups` and those that their members created, as `timeout` does."""
    if not groups:
        return groups
    processes = list(_iter_processes_from_proc() if HAS_PROC else _iter_processes_from_ps())
    if not processes:
        return {group for group in groups if _send_signal_to_group(group, 0)}
    tree_pids = {p.pid for p in processes if p.session_id == session_id or p.group in groups}
    while children := {p.pid for p in processes if p.parent in tree_pids} - tree_pids:
        tree_pids |= children
    return {p.group for p in processes if p.pid in tree_pids}


def _iter_processes_from_proc() -> Iterator[_ProcessInfo]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        try:
            fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            state, parent, group, session_id = fields[:4]
        except (OSError, ValueError):  # it has just ended
            continue
        if state != b"Z":
            yield _ProcessInfo(int(pid), int(parent), int(group), int(session_id))


def _iter_processes_from_ps() -> Iterator[_ProcessInfo]:
    columns = [f"-o{column}=" for column in ("pid", "ppid", "pgid", "state")]
    try:
        listing = subprocess.run(["/bin/ps", "-A", *columns], capture_output=True).stdout
    except OSError:
        return
    for line in listing.splitlines():
        try:
            pid, parent, group, state = line.split()
            if not state.startswith(b"Z"):
                yield _ProcessInfo(int(pid), int(parent), int(group), os.getsid(int(pid)))
        except (OSError, ValueError):  # it has just ended
            continue
