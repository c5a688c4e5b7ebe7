"""The signals that ask a program to stop, and the one that reports a child's end."""

from __future__ import annotations

import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

_STOP_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
STOP_SIGNALS = [getattr(signal, name) for name in _STOP_NAMES if hasattr(signal, name)]


class StopSignal(KeyboardInterrupt):
    """Unwinds on any stop signal as on Ctrl-C, so that the same clean-up runs."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def raise_on_stop_signals(always: Collection[int] = ()) -> None:
    """Make the first stop signal raise `StopSignal`. Ignored ones stay so, unless in `always`."""
    for number in STOP_SIGNALS:
        if number in always or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _raise_stop_signal)


def _raise_stop_signal(signal_number: int, _frame: object) -> None:
    for number in STOP_SIGNALS:  # a second signal must not interrupt the clean-up
        signal.signal(number, signal.SIG_IGN)
    raise StopSignal(signal_number)


def keep_exit_codes() -> None:
    """Reset an inherited SIG_IGN for SIGCHLD, under which every child seems to exit with 0."""
    if hasattr(signal, "SIGCHLD") and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


class DeferredSignals:
    """Defers the Python handlers of stop signals until the block ends.

    Other handlers are left alone, since one that a C host installed could not be restored.
    """

    def __enter__(self) -> None:
        self._received: list[int] = []
        try:
            self._handlers = {
                number: signal.signal(number, lambda received, _: self._received.append(received))
                for number in STOP_SIGNALS
                if callable(signal.getsignal(number))
            }
        except ValueError:  # not the main thread, which is the only one that signals interrupt
            self._handlers = {}

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self._received:
            signal.raise_signal(self._received[0])
