"""Small programs and jobs for tests. Spawned workers import this, so it avoids `unittest`."""

import io
import os
import signal
import sys
import time

from render_verify.errors import RenderVerifyError
from render_verify.system.lock import lock_directory
from render_verify.system.process import run_process

TIMEOUT_SECONDS = 180

LOCK_AND_SLEEP = f"""
import os, time
file = open(".render_verify.lock", "ab")
if os.name == "nt":
    import msvcrt; msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
else:
    import fcntl; fcntl.lockf(file, fcntl.LOCK_EX)
open("ready", "w").close()
time.sleep({2 * TIMEOUT_SECONDS})
"""
START_LOCKING_CHILD = f"""
import os, subprocess, sys, time
subprocess.Popen([sys.executable, "-S", "-c", {LOCK_AND_SLEEP!a}])
while not os.path.exists("ready"): time.sleep(0.01)
"""


def is_child_running(directory):
    """Return whether `LOCK_AND_SLEEP` is running in `directory`."""
    try:
        lock_directory(str(directory)).close()
    except RenderVerifyError:
        return True
    return False


def get_square_and_pid(number):
    return number * number, os.getpid()


def wait_for_processes(directory, process_count):
    """Return how many processes have called this, once there are `process_count` or on timeout."""
    open(os.path.join(directory, str(os.getpid())), "w").close()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while len(os.listdir(directory)) < process_count and time.monotonic() < deadline:
        time.sleep(0.01)
    return len(os.listdir(directory))


def kill_if_worker(caller_pid):
    if os.getpid() != caller_pid:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return "survived"


def run_hanging_program(directory):
    os.mkdir(directory)
    argv = [sys.executable, "-c", START_LOCKING_CHILD + "time.sleep(600)"]
    run_process(argv, str(directory), os.environ, 0, io.BytesIO())
