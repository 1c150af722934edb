"""Where a refit runs: on a thread beside the trainer's loop, or inline."""

import gc
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from tweetcat.runtime.background import run_in_background
from tweetcat.runtime.memory import release_freed_memory

_NICENESS = 10

#: Takes a task, and whether it has low priority.
Executor = Callable[[Callable[[], Any], bool], Future[Any]]


def execute_on_thread(task: Callable[[], Any], has_low_priority: bool) -> Future[Any]:
    def run_task() -> Any:
        if has_low_priority:
            if sys.platform == "linux":  # Elsewhere this would apply to the whole process.
                os.nice(_NICENESS)
            gc.collect()  # A rejected model stays in its exception's reference cycle.
        return task()

    future = run_in_background("refit", run_task)
    future.add_done_callback(lambda _: release_freed_memory())
    return future


def execute_inline(task: Callable[[], Any], has_low_priority: bool) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(task())
    except Exception as error:
        future.set_exception(error)
    return future
