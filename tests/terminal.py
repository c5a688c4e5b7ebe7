"""Running a command at a terminal: a pty, or a pseudoconsole on Windows."""

import os
import queue
import re
import subprocess
import sys
import threading

from tests.commands import TIMEOUT_SECONDS

_COLUMNS, _ROWS = 500, 100
_CONTROL_SEQUENCE = r"\x1b\[[0-9;?]*[A-Za-z]"
# A process that is attached to a pseudoconsole still starts with its parent's streams.
_ON_THE_CONSOLE = """
import os, subprocess, sys
keys, screen = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
sys.exit(subprocess.call(sys.argv[1:], stdin=keys, stdout=screen, stderr=screen))
"""


class Terminal:
    """Use it in a `with`. `shown` is what has been read so far."""

    def __init__(self, argv, cwd, env):
        start = _start_on_pseudoconsole if os.name == "nt" else _start_on_pty
        self._output_fd, self._input_fd, self.wait, self._terminate = start(argv, cwd, env)
        self._chunks = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._terminate()
        os.close(self._input_fd)
        self._reader.join(1)  # Wine's desktop process may inherit the pipe, and hold it open

    def _read_output(self):
        try:
            while chunk := os.read(self._output_fd, 4096):
                self._chunks.put(chunk)
        except OSError:  # how Linux reports that the command has exited
            pass
        os.close(self._output_fd)
        self._chunks.put(b"")

    @property
    def text(self):
        """`shown`, without colours and cursor movements, and with single spaces."""
        return re.sub(
            f"(?:{_CONTROL_SEQUENCE}| )+",
            _replace_control_sequences,
            self.shown.decode(errors="replace"),
        )

    def expect(self, text, times=1):
        while self.text.count(text) < times:
            chunk = self._chunks.get(timeout=TIMEOUT_SECONDS)
            assert chunk, f"{text!r} is not in {self.shown!r}"
            self.shown += chunk

    def answer(self, line):
        os.write(self._input_fd, f"{line}\r".encode())


def _replace_control_sequences(match):
    """Return a space or nothing. A pseudoconsole may move the cursor instead of printing one."""
    return " " if " " in match[0] or "C" in match[0] else ""


def _start_on_pty(argv, cwd, env):
    controller_fd, terminal_fd = os.openpty()
    process = subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd
    )
    os.close(terminal_fd)

    def wait_for_exit():
        return process.wait(TIMEOUT_SECONDS)

    def terminate():
        process.kill()
        process.wait()

    return controller_fd, os.dup(controller_fd), wait_for_exit, terminate


def _start_on_pseudoconsole(argv, cwd, env):
    """`subprocess` cannot attach a process to a pseudoconsole, so this calls CreateProcess."""
    import _winapi
    import ctypes
    import msvcrt
    from ctypes import byref, c_size_t, c_uint32, c_void_p

    class StartupInfo(ctypes.Structure):
        """STARTUPINFOEXW"""

        _fields_ = (
            *(("size", c_uint32), ("names", c_void_p * 3), ("window", c_uint32 * 7)),
            *(("flags", c_uint32), ("show", c_uint32), ("reserved", c_void_p)),
            *(("streams", c_void_p * 3), ("attributes", c_void_p)),
        )

    pseudoconsole_attribute, extended_startup, unicode_environment = 0x20016, 0x80000, 0x400
    kernel = ctypes.WinDLL("kernel32")
    (input_read_fd, input_write_fd), (output_read_fd, output_write_fd) = os.pipe(), os.pipe()
    console = c_void_p()
    handles = (c_void_p(msvcrt.get_osfhandle(fd)) for fd in (input_read_fd, output_write_fd))
    assert kernel.CreatePseudoConsole(_ROWS << 16 | _COLUMNS, *handles, 0, byref(console)) == 0
    os.close(input_read_fd)
    os.close(output_write_fd)

    attributes = ctypes.create_string_buffer(1024)
    assert kernel.InitializeProcThreadAttributeList(attributes, 1, 0, byref(c_size_t(1024)))
    setting = c_size_t(pseudoconsole_attribute), console, c_size_t(ctypes.sizeof(console))
    assert kernel.UpdateProcThreadAttribute(attributes, 0, *setting, None, None)
    startup = StartupInfo(ctypes.sizeof(StartupInfo), attributes=ctypes.addressof(attributes))
    line = ctypes.create_unicode_buffer(
        subprocess.list2cmdline([sys.executable, "-IS", "-c", _ON_THE_CONSOLE, *argv])
    )
    block = ctypes.create_unicode_buffer("".join(f"{k}={v}\0" for k, v in env.items()))
    flags, process_info = extended_startup | unicode_environment, (c_void_p * 4)()
    assert kernel.CreateProcessW(
        None, line, None, None, False, flags, block, str(cwd), byref(startup), process_info
    )
    process, thread = process_info[:2]

    def wait_for_exit():
        _winapi.WaitForSingleObject(process, TIMEOUT_SECONDS * 1000)
        return _winapi.GetExitCodeProcess(process)

    def terminate():
        kernel.TerminateProcess(c_void_p(process), 1)
        wait_for_exit()
        kernel.ClosePseudoConsole(console)
        _winapi.CloseHandle(process)
        _winapi.CloseHandle(thread)

    return output_read_fd, input_write_fd, wait_for_exit, terminate
