"""Key-value tables, each an SQL table of the same name."""

from collections.abc import Mapping
from sqlite3 import Connection

from tweetcat.log.base import MAX_CHARACTER, TABLES_WITH_TEXT, Table, TableName
from tweetcat.log.sqlite.database import Database
from tweetcat.log.sqlite.scrubbing import request_scrub


class SqliteTable(Table):
    def __init__(self, database: Database, name: TableName) -> None:
        self._database, self._name = database, TableName(name)

    def get(self, key: str) -> bytes | None:
        with self._database.begin_read() as connection:
            row = connection.execute(f"SELECT value FROM {self._name} WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def scan(self, prefix: str) -> dict[str, bytes]:
        query = f"SELECT key, value FROM {self._name} WHERE key >= ? AND key < ? ORDER BY key"
        with self._database.begin_read() as connection:
            return dict(connection.execute(query, [prefix, prefix + MAX_CHARACTER]))

    def get_version(self) -> int:
        with self._database.begin_read() as connection:
            row = connection.execute("SELECT version FROM table_versions WHERE name = ?", [self._name]).fetchone()
        return row[0] if row else 0

    def write(self, changes: Mapping[str, bytes | None]) -> None:
        if not changes:
            return
        with self._database.begin_write() as connection:
            has_removed_text = self._name in TABLES_WITH_TEXT and self._shrinks_entry(connection, changes)
            apply_changes(connection, self._name, changes)
            if has_removed_text:
                request_scrub(connection)
        if has_removed_text:
            self._database.truncate_wal()

    def _shrinks_entry(self, connection: Connection, changes: Mapping[str, bytes | None]) -> bool:
        query = f"SELECT 1 FROM {self._name} WHERE key = ? AND length(value) > ?"
        return any(connection.execute(query, [key, len(value or b"")]).fetchone() for key, value in changes.items())


def apply_changes(connection: Connection, name: TableName, changes: Mapping[str, bytes | None]) -> None:
    for key, value in changes.items():
        if value is None:
            connection.execute(f"DELETE FROM {name} WHERE key = ?", [key])
        else:
            connection.execute(f"INSERT OR REPLACE INTO {name} VALUES (?, ?)", [key, value])
    if changes:
        connection.execute(
            "INSERT INTO table_versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1", [name]
        )
