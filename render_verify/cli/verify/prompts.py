"""Asking the user."""

from __future__ import annotations

import sys

_MAX_ANSWER_BYTES = 80


def prompt_confirmation(question: str) -> str:
    """Prompt with `question`. Return "" if confirmed, otherwise the error message."""
    print(f"{question} [y/N] ", end="", flush=True)
    try:
        answer = sys.stdin.buffer.readline(_MAX_ANSWER_BYTES)
    except OSError:
        answer = b""
    if not (answer.endswith(b"\n") and sys.stdin.isatty()):
        print(flush=True)
    if not answer:
        return "no answer on standard input (--force skips the question)"
    is_confirmed = answer.decode("utf-8-sig", "replace").strip().lower() in ("y", "yes")
    return "" if is_confirmed else "declined"
