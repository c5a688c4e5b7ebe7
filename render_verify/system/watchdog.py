"""A shell that kills our children's process groups if this process is killed. POSIX only.

One shell serves all launches of a process. Each line of its input lists the groups that run.
"""

from __future__ import annotations

import atexit
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen

_SCRIPT = 'while read -r line; do ids=$line; done; for id in $ids; do kill -s KILL -- "-$id"; done'


class Watchdog:
    def __init__(self) -> None:
        self._shell: Popen[bytes] | None = None
        self._group_ids: set[int] = set()
        atexit.register(self.stop_shell)

    def start_shell(self) -> None:
        """Start the shell, unless it is running."""
        from subprocess import DEVNULL, PIPE, Popen

        if self._shell is None or self._shell.poll() is not None:
            self.stop_shell()
            self._shell = Popen(
                ["/bin/sh", "-c", _SCRIPT],
                bufsize=0,
                cwd="/",
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                start_new_session=True,
            )

    def add_group(self, group_id: int) -> None:
        self._group_ids.add(group_id)
        self._send_group_ids()

    def remove_group(self, group_id: int) -> None:
        self._group_ids.discard(group_id)
        self._send_group_ids()

    def _send_group_ids(self) -> None:
        assert self._shell and self._shell.stdin
        try:
            self._shell.stdin.write(" ".join(map(str, self._group_ids)).encode() + b"\n")
        except BrokenPipeError:  # the shell was killed, and the next launch restarts it
            pass

    def stop_shell(self) -> None:
        """Close the shell's input and reap it, since a container may have no init to do so."""
        shell, self._shell = self._shell, None
        if shell:
            if not self._group_ids:
                shell.kill()
            shell.communicate()


_watchdogs_by_pid: dict[int, Watchdog] = {}


def get_watchdog() -> Watchdog:
    """Return this process's watchdog. A fork does not share its parent's."""
    if (pid := os.getpid()) not in _watchdogs_by_pid:
        _watchdogs_by_pid[pid] = Watchdog()
    return _watchdogs_by_pid[pid]
