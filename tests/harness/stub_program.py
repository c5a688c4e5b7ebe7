"""Stub of a demo, a fleet tool or cmake: `stub_program.py NAME ACTIONS JOURNAL ARGUMENT...`.

ACTIONS is a file with one action for each call; the last action repeats. Each call is appended to
JOURNAL, and locks a `.running` file in the same directory until its process exits. Both files hold
Python literals, since importing `json` would double the time of a call.
"""

import os
import sys
import time

GIVE_UP_S = 120  # so that a failed test leaves nothing running for long
WINDOWS = os.name == "nt"
ACCESS_VIOLATION = 0xC0000005 - (1 << 32)


def wait_for_file(path):
    deadline = time.monotonic() + GIVE_UP_S
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.01)


def save_files(directory, files):
    for name, content in files.items():
        path = os.path.join(directory, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(bytes.fromhex(content))


def start_child(action, arguments):
    """Start the demo as fleet-run does: `--timeout N TARGET ARGUMENT...`, in its directory."""
    import subprocess

    options = {}
    if action.get("detach") and WINDOWS:
        options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    elif action.get("detach"):
        options = {"preexec_fn": getattr(os, action["detach"])}
    directory = os.path.dirname(action["start"])
    return subprocess.Popen([action["start"], *arguments[3:]], cwd=directory, **options)


def raise_crash_signal(name):
    """Crash with the signal `name`, or with an access violation on Windows."""
    import signal

    if WINDOWS:
        os._exit(ACCESS_VIOLATION)
    os.kill(os.getpid(), getattr(signal, name))


def hold(path):
    """Lock `path` until exit. On Windows, an open file cannot be removed, which is the lock."""
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY)
    if not WINDOWS:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)


def is_held(path):
    try:
        if WINDOWS:
            os.remove(path)
        else:
            import fcntl

            with open(path) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (PermissionError, BlockingIOError):
        return True
    return False


def perform_action(action, arguments, marker_prefix):
    output_directories = [
        argument.partition("=")[2] for argument in arguments if argument.startswith("--out=")
    ]
    save_files(
        output_directories[0] if output_directories else action.get("directory", ""),
        action.get("files", {}),
    )
    if "start" in action:
        child = start_child(action, arguments)
        wait_for_file(f"{marker_prefix}.waiting") if action.get("abandon") else child.wait()
    sys.stdout.buffer.write(action.get("log", "").encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()
    if action.get("read_input"):
        sys.stdin.read()
    if action.get("hang"):
        import signal

        signal.signal(signal.SIGTERM, signal.SIG_IGN if action.get("stubborn") else signal.SIG_DFL)
        save_files("", {f"{marker_prefix}.waiting": ""})
        wait_for_file(f"{marker_prefix}.released")
    if "signal" in action:
        raise_crash_signal(action["signal"])
    return action.get("exit", 0)


def main(name, actions_path, journal_path, *arguments):
    hold(f"{journal_path}.{os.getpid()}.running")
    with open(actions_path) as file:
        actions = eval(file.read())
    with open(actions_path, "w") as file:
        file.write(ascii(actions[1:] or actions))
    call = {
        "program": name,
        "arguments": list(arguments),
        "directory": os.getcwd(),
        "build_dir": os.environ.get("IRREDEN_BUILD_DIR"),
    }
    with open(journal_path, "a") as journal:
        print(ascii(call), file=journal)
    return perform_action(actions[0], arguments, journal_path)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
