"""Cancels a blocking read on a stop signal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TypeVar

Item = TypeVar("Item")


def iter_until_stopped(items: Iterator[Item], stopping: threading.Event) -> Iterator[Item]:
    """Yield `items` until a stop signal arrives.

    A handler that only sets `stopping` would not interrupt a read from an idle pipe.
    """
    signal_numbers = _get_stop_signals() if threading.current_thread() is threading.main_thread() else []
    while not stopping.is_set():
        try:
            with ExitStack() as exit_stack:
                for signal_number in signal_numbers:
                    exit_stack.callback(
                        signal.signal, signal_number, signal.signal(signal_number, signal.default_int_handler)
                    )
                item = next(items)
        except StopIteration:
            return
        except KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)  # Calls the service's handler, which also starts the shutdown timeout.
            stopping.set()
        else:
            yield item


def _get_stop_signals() -> list[signal.Signals]:
    """Include SIGHUP only if the service handles it: Windows lacks it, and `nohup` ignores it."""
    hangup = [
        signal_number
        for signal_number in signal.Signals
        if signal_number.name == "SIGHUP" and callable(signal.getsignal(signal_number))
    ]
    return [signal.SIGINT, signal.SIGTERM, *hangup]
