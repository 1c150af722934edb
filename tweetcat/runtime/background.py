"""Background tasks that do not block the process's exit."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def run_in_background(name: str, function: Callable[[], T]) -> Future[T]:
    """Run `function` on a daemon thread. An executor's threads would block the exit until it returned."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
