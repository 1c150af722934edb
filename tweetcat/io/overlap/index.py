"""The digests and ids of the rows that have been read, in a temporary database so that memory stays flat."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec

#: The table of the rows that were stored before there was an index.
UNINDEXED_TABLE = ""
_MAX_CANDIDATES = 8
_SELECT = "SELECT position, table_key, id, digest, detail FROM rows"


class IndexedRow(NamedTuple):
    #: Rows are numbered from 1 in the order in which they were added.
    position: int
    #: Identifies a file through its edits.
    table: str
    id: str
    #: Of the row's own id and text or, if it has no id, of all its cells.
    digest: int
    #: The digest of the time and author of a row that has its own id. It is 0 if the row has neither.
    detail: int


class RowIndex:
    def __init__(self) -> None:
        # With no name, SQLite uses a temporary file that it deletes itself, even after a crash.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -32000;
            CREATE TABLE rows (position INTEGER PRIMARY KEY, table_key TEXT, id TEXT, digest INTEGER, detail INTEGER);
            CREATE INDEX rows_by_id ON rows (id);
            CREATE INDEX rows_by_digest ON rows (digest);
            CREATE TABLE keys (key INTEGER PRIMARY KEY);
            """
        )
        self.row_count = 0
        self.row_counts_by_table: Counter[str] = Counter()

    def close(self) -> None:
        self._database.close()

    def add_rows(self, table: str, rows: Sequence[tuple[str, int, int]]) -> None:
        """Append rows, each given as its id, digest and detail."""
        self._database.executemany("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?)", [(table, *row) for row in rows])
        self.row_count += len(rows)
        self.row_counts_by_table[table] += len(rows)

    def add_keys(self, keys: Sequence[int]) -> set[int]:
        """Add keys to a plain set that is separate from the rows, and return those that it already had."""
        keys_json = msgspec.json.encode(sorted(keys)).decode()
        query = "SELECT value FROM json_each(?) CROSS JOIN keys ON keys.key = value"
        known_keys = {key for (key,) in self._database.execute(query, [keys_json])}
        self._database.execute("INSERT OR IGNORE INTO keys SELECT value FROM json_each(?)", [keys_json])
        return known_keys

    def find_by_id(self, post_id: str) -> IndexedRow | None:
        row = self._database.execute(f"{_SELECT} WHERE id = ?", [post_id]).fetchone()
        return row and IndexedRow(*row)

    def find_by_ids(self, post_ids: Collection[str]) -> dict[str, IndexedRow]:
        query = f"{_SELECT} WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(query, [msgspec.json.encode(list(post_ids)).decode()])
        return {row.id: row for row in map(IndexedRow._make, rows)}

    def find_by_digests(self, digests: Collection[int], last_position: int) -> dict[int, list[IndexedRow]]:
        """Return some rows up to `last_position` for each digest that has any: the first few and the last few."""
        query = (
            "SELECT DISTINCT value FROM json_each(?) "
            "WHERE EXISTS (SELECT 1 FROM rows WHERE digest = value AND position <= ?)"
        )
        known_digests = self._database.execute(
            query, [msgspec.json.encode(list(digests)).decode(), last_position]
        ).fetchall()
        return {digest: self._find_by_digest(digest, last_position) for (digest,) in known_digests}

    def _find_by_digest(self, digest: int, last_position: int) -> list[IndexedRow]:
        query = f"{_SELECT} WHERE digest = ? AND position <= ? ORDER BY position {{}} LIMIT {_MAX_CANDIDATES}"
        rows = self._database.execute(query.format("ASC"), [digest, last_position]).fetchall()
        if len(rows) == _MAX_CANDIDATES:
            rows += self._database.execute(query.format("DESC"), [digest, last_position])
        return list(map(IndexedRow._make, dict.fromkeys(rows)))

    def iter_table_rows(self, table: str, digest: int, last_position: int) -> Iterator[IndexedRow]:
        query = f"{_SELECT} WHERE digest = ? AND table_key = ? AND position <= ? ORDER BY position"
        return map(IndexedRow._make, self._database.execute(query, [digest, table, last_position]))

    def iter_neighbors(self, position: int, step: int) -> Iterator[IndexedRow]:
        """Yield the rows after `position` if `step` is 1, or those before it, nearest first, if it is -1."""
        condition = "> ? ORDER BY position" if step > 0 else "< ? ORDER BY position DESC"
        return map(IndexedRow._make, self._database.execute(f"{_SELECT} WHERE position {condition}", [position]))
