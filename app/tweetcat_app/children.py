"""The services that `run` starts as processes of their own."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from tweetcat.errors import TweetcatError
from tweetcat_app import channel

logger = logging.getLogger(__name__)

_STOP_TIMEOUT_SECONDS = 15
_DISPLAY_NAMES = {"alerts": "alert service"}


class Children:
    """Relays the children's log lines. If one exits early, `stopping` is set, and `__exit__` raises its error."""

    def __init__(self, flags: Mapping[str, Any], stopping: threading.Event) -> None:
        self._environment = os.environ | _to_environment(flags) | {"PYTHONIOENCODING": "utf-8"}
        self._stopping = stopping
        self._processes: list[tuple[subprocess.Popen, threading.Thread]] = []
        self._is_closing = False
        self._failure: str | None = None

    @property
    def failed(self) -> bool:
        return self._failure is not None

    def start(self, service: str, *arguments: object) -> None:
        self._watch_in_background(service, self._spawn(service, arguments))

    def start_dashboard(self, host: str, ports: Sequence[int]) -> str:
        """Start the dashboard on the first free port of `ports`, and return its URL."""
        process = self._spawn("dashboard", [host, *ports])
        message = channel.receive_message(process.stdout) if process.stdout else channel.ChildMessage()
        self._watch_in_background("dashboard", process)
        if not message.address:
            raise TweetcatError(message.error or "The dashboard did not start. Try again, or give --no-dashboard.")
        return message.address

    def _spawn(self, service: str, arguments: Sequence[object]) -> subprocess.Popen:
        return subprocess.Popen(
            # -P keeps the user's working directory off the import path.
            [sys.executable, "-P", "-m", "tweetcat_app.child", service, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._environment,
            # Ctrl-C must reach only the parent, which stops the children. `creationflags` does this on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _watch_in_background(self, service: str, process: subprocess.Popen) -> None:
        watcher = threading.Thread(target=self._watch_process, args=(service, process), daemon=True)
        watcher.start()
        self._processes.append((process, watcher))

    def _watch_process(self, service: str, process: subprocess.Popen) -> None:
        for line in process.stderr or ():  # Through the logger, so that a progress bar is drawn again below it.
            logger.info("%s", line.decode(errors="replace").rstrip())
        error = process.stdout and channel.receive_message(process.stdout).error
        return_code = process.wait()
        if not self._is_closing:
            cause = (
                f"It was ended by {signal.strsignal(-return_code)!r}"
                if return_code < 0
                else f"Its exit status was {return_code}"
            )
            reason = error or f"{cause}. Run the same command again to resume."
            self._failure = self._failure or f"The {_DISPLAY_NAMES.get(service, service)} stopped. {reason}"
            self._stopping.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *exception: object) -> None:
        self._is_closing = True
        for stdin in filter(None, (process.stdin for process, _ in self._processes)):
            stdin.close()  # This asks the child to stop. On Windows, `terminate` would kill it.
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        for process, watcher in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            watcher.join()
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()
        if self._failure and not exception_type:
            raise TweetcatError(self._failure)


def _to_environment(flags: Mapping[str, Any]) -> dict[str, str]:
    """Return `flags` as environment variables, so that every service has the parent's settings."""
    return {f"TWEETCAT_{key.upper()}": str(value) for key, value in flags.items() if value is not None}
