"""The source of time for services, which tests replace."""

import threading
import time


class Clock:
    def get_time(self) -> float:
        """Return Unix seconds."""
        return time.time()

    def get_monotonic_time(self) -> float:
        return time.monotonic()

    def wait(self, event: threading.Event, timeout_seconds: float) -> bool:
        """Block until `event` is set or the timeout expires, and return whether it is set."""
        return event.wait(timeout_seconds)


SYSTEM_CLOCK = Clock()
