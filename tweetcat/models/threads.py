"""Concurrency primitives for sharing one model between threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Workspace = TypeVar("Workspace")


@cache
def count_usable_cores() -> int:
    """Return the number of cores available to this process, given its CPU affinity and cgroup limit."""
    from joblib import cpu_count  # Slow to import, and scoring a few posts does not need it.

    return int(cpu_count())


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on a thread pool. Unlike `Executor.map`, it prefetches only `threads` items, so memory stays bounded."""
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for future in _submit_all(pool, function, items):
            pending.append(future)
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _submit_all(pool: Executor, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Future[Result]]:
    try:
        yield from (pool.submit(function, item) for item in items)
    except Exception as error:  # Queue the iterator's error, so that earlier results are yielded first.
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed


class WorkspacePool(Generic[Workspace]):
    """Gives each call exclusive use of a workspace. Allocation is costly, so up to one per CPU is cached."""

    def __init__(self, factory: Callable[[], Workspace]) -> None:
        self._factory = factory
        self.idle: deque[Workspace] = deque(maxlen=os.cpu_count() or 1)

    @contextmanager
    def acquire(self) -> Iterator[Workspace]:
        try:
            workspace = self.idle.pop()
        except IndexError:
            workspace = self._factory()
        yield workspace
        self.idle.append(workspace)  # Skipped after an exception, which may have left it inconsistent.


class ReadWriteLock:
    """Admits many readers or one writer. A waiting writer blocks new readers, so read locks are not reentrant."""

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._reader_released = threading.Condition()
        self._reader_count = 0

    @contextmanager
    def lock_for_reading(self) -> Iterator[None]:
        with self._entry_lock, self._reader_released:
            self._reader_count += 1
        try:
            yield
        finally:
            with self._reader_released:
                self._reader_count -= 1
                self._reader_released.notify()

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        with self._entry_lock:
            with self._reader_released:
                self._reader_released.wait_for(lambda: not self._reader_count)
            yield
