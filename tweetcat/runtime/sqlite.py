"""Opening a versioned SQLite file: pragmas, the format check, migrations and error hints."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from tweetcat.errors import LogError

_DISK_HINT = "Check that the disk has free space and start again; nothing is lost."


class Migration(NamedTuple):
    """An upgrade by one format, in one transaction. Neither part may commit, as `executescript` would."""

    script: str
    #: Runs after `script`, for changes that SQL cannot express.
    convert_rows: Callable[[sqlite3.Connection], None] | None = None


@dataclass(frozen=True)
class SqliteFile:
    """A database in WAL mode whose `user_version` is its format, which is `len(migrations) + 1` once opened."""

    path: Path
    #: Names the file in error messages, as in "the log".
    description: str
    #: Creates the current format in a new file.
    schema: str
    #: `migrations[0]` upgrades format 1 to format 2, and so on.
    migrations: Sequence[Migration] = ()
    #: Run on every connection, before the file is first read.
    pragmas: str = ""
    busy_timeout_seconds: float = 60
    busy_hint: str = "Another process holds its lock; resume or stop that process."
    #: For errors other than a lock timeout or a full disk, such as a corrupt file.
    default_hint: str = "Delete it, and it is rebuilt from the log."

    def open(self, **options: Any) -> sqlite3.Connection:
        """Create or migrate the file, and return a connection. `options` are those of `sqlite3.connect`."""
        with self.translate_errors(), ExitStack() as on_failure:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite's busy timeout does not cover a change of journal mode.
            with FileLock(self.path.with_suffix(".opening"), timeout=max(self.busy_timeout_seconds, 60)):
                connection = self.connect(**options)
                on_failure.callback(connection.close)
                self._migrate(connection)
            on_failure.pop_all()
        return connection

    def connect(self, **options: Any) -> sqlite3.Connection:
        """Return another connection to a file that `open` has prepared."""
        connection: sqlite3.Connection = sqlite3.connect(self.path, self.busy_timeout_seconds, **options)
        try:
            # With NORMAL, a power cut may undo the last commits, but only whole ones.
            connection.executescript(f"{self.pragmas}; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    @contextmanager
    def translate_errors(self, *other_types: type[Exception]) -> Iterator[None]:
        """Raise `LogError`, with a hint, in place of `sqlite3.Error`, `OSError` and `other_types`."""
        error_types: tuple[type[Exception], ...] = (sqlite3.Error, OSError, *other_types)
        try:
            yield
        except error_types as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            hints = {
                sqlite3.SQLITE_FULL: "Free some disk space and start again; nothing is lost.",
                sqlite3.SQLITE_IOERR: _DISK_HINT,
                sqlite3.SQLITE_BUSY: self.busy_hint,
            }
            hint = self.busy_hint if isinstance(error, TimeoutError) else hints.get(primary_code, self.default_hint)
            raise LogError(f"Cannot use {self.description} {self.path}: {error}. {hint}") from error

    def _migrate(self, connection: sqlite3.Connection) -> None:
        (stored_format,) = connection.execute("PRAGMA user_version").fetchone()
        current_format = len(self.migrations) + 1
        if stored_format > current_format:
            raise LogError(f"{self.path} was written by a later release (format {stored_format}); upgrade tweetcat.")
        connection.executescript("PRAGMA journal_mode = WAL")
        if not stored_format:
            _apply_migration(connection, Migration(self.schema), current_format)
            return
        for new_format, migration in enumerate(self.migrations[stored_format - 1 :], stored_format + 1):
            _apply_migration(connection, migration, new_format)


def _apply_migration(connection: sqlite3.Connection, migration: Migration, new_format: int) -> None:
    with connection:
        connection.executescript(f"BEGIN IMMEDIATE; {migration.script}\n; PRAGMA user_version = {new_format};")
        if migration.convert_rows:
            migration.convert_rows(connection)
