"""File locks that show which processes are alive. The system releases a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout


class Presence:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        """Hold a name that no other process uses."""
        try:
            with FileLock(self._get_lock_path(name), thread_local=False):
                yield
        finally:
            self._remove(name)

    def is_held(self, name: str) -> bool:
        try:
            FileLock(self._get_lock_path(name)).acquire(timeout=0).lock.release()
        except Timeout:
            return True
        self._remove(name)
        return False

    def _get_lock_path(self, name: str) -> Path:
        return self._directory / quote(name, safe="")

    def _remove(self, name: str) -> None:
        with suppress(OSError):  # Windows refuses while another process is testing the lock.
            self._get_lock_path(name).unlink()
