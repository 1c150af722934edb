"""Graceful shutdown on signals."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: Within the ten seconds that Docker allows.
_GRACE_SECONDS = 8.0
#: Some wrappers forward one signal twice, so a repeat within this time does not count as a second signal.
_DEBOUNCE_SECONDS = 1.0
#: Windows lacks SIGHUP, and only Windows has SIGBREAK.
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


@contextmanager
def stop_on_signals(stopping: threading.Event, grace_seconds: float = _GRACE_SECONDS) -> Iterator[None]:
    """Set `stopping` on SIGINT, SIGTERM or SIGHUP. Only the main thread can handle signals, so others do nothing.

    A call to an unresponsive broker can block for minutes, and every write is atomic. So the process exits
    immediately on a second signal, or `grace` seconds after the first.
    """
    exit_timer = threading.Timer(grace_seconds, _exit_now)
    exit_timer.daemon = True
    first_signal_at: float | None = None
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def handle_signal(*_: object) -> None:
        nonlocal first_signal_at
        _discard_output_if_closed(terminals)
        if first_signal_at is None:
            first_signal_at = time.monotonic()
            # The interrupted code may hold the event's own lock, so another thread sets it.
            threading.Thread(target=stopping.set, daemon=True).start()
            exit_timer.start()
        elif time.monotonic() - first_signal_at > _DEBOUNCE_SECONDS:
            _exit_now()

    signal_numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    previous_handlers = {
        number: signal.signal(number, handle_signal) for number in signal_numbers if not _is_under_nohup(number)
    }
    try:
        yield
    finally:
        exit_timer.cancel()
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _discard_output_if_closed(terminals: list[int]) -> None:
    """Writing to a terminal that has closed fails, which would turn a clean stop into an error."""
    for descriptor in terminals:
        if not os.isatty(descriptor):
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), descriptor)


def _is_under_nohup(number: signal.Signals) -> bool:
    return number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN


def _exit_now() -> None:
    with suppress(OSError):
        os.write(2, b"Stopped without finishing the current step. It is repeated at the next start.\n")
    os._exit(1)
