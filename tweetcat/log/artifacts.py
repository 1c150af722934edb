"""Artifacts as local directories, which are created and removed atomically."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from tweetcat.errors import LogError

_STAGING_PREFIX = "+staging-"  # Quoting leaves no plus sign in a name.
_ABANDONED_SECONDS = 3600


class ArtifactStore:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def get_path(self, name: str) -> Path:
        return self._root / quote(name, safe="").replace(".", "%2E")

    def list_names(self) -> list[str]:
        return [unquote(path.name) for path in self._root.glob("[!+]*")]

    def move_directory(self, name: str, directory: Path) -> None:
        with self.stage_directory(name) as staged:
            shutil.move(directory, staged)

    @contextmanager
    def stage_directory(self, name: str) -> Iterator[Path]:
        """Yield a path at which to create a directory, which is then fsynced and atomically renamed to `name`."""
        try:
            with self._make_staging_directory() as staging:
                staged = staging / "artifact"
                yield staged
                for path in [*staged.rglob("*"), staged]:
                    _fsync(path)
                try:
                    staged.rename(self.get_path(name))
                except OSError:
                    if not self.get_path(name).is_dir():  # Otherwise another process fetched the same artifact first.
                        raise
                _fsync(self._root)
        except OSError as error:
            raise LogError(f"Cannot store {name} in {self._root}: {error.strerror or error}.") from error

    def drop(self, name: str) -> None:
        with self._make_staging_directory() as staging, suppress(FileNotFoundError):
            self.get_path(name).rename(staging / "artifact")

    @contextmanager
    def _make_staging_directory(self) -> Iterator[Path]:
        self._root.mkdir(parents=True, exist_ok=True)
        for stale_directory in self._root.glob(_STAGING_PREFIX + "*"):
            with suppress(FileNotFoundError):
                if time.time() - stale_directory.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(stale_directory)
        with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=self._root) as staging:
            yield Path(staging)


def _fsync(path: Path) -> None:
    if os.name == "posix":  # Windows cannot fsync a directory, or a file that is open for reading.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
