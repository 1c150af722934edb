"""The ids and authors that were erased, by which deleted text is refused however late it arrives."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

from tweetcat.log.base import Record, Topic
from tweetcat.log.deletions import parse_post_header, redact_records
from tweetcat.log.duplicates import encode_keys


class SqliteTombstones:
    """Look-ups within the caller's transaction.

    With `skip_live`, authors whose deletion came from a live feed are left out. A live feed is in order, so a post that
    follows its own deletion event is newer than that event. The time of the erasure would mislead there, since a
    collector that is catching up records old events now.
    """

    def __init__(self, connection: Connection, skip_live: bool = False) -> None:
        self._connection, self._skip_live = connection, skip_live

    def is_empty(self) -> bool:
        query = "SELECT 1 FROM seen WHERE erased_at IS NOT NULL UNION ALL SELECT 1 FROM erased_authors LIMIT 1"
        return not self._connection.execute(query).fetchone()

    def get_erased_ids(self, ids: Iterable[str]) -> set[str]:
        keys = list(ids)
        query = (
            "SELECT listed.key FROM json_each(?) listed CROSS JOIN seen ON seen.key = value AND erased_at IS NOT NULL"
        )
        return {keys[index] for (index,) in self._connection.execute(query, [encode_keys(keys)])}

    def get_author_erasure_times(self, authors: Iterable[str]) -> dict[str, float]:
        author_ids = list(authors)
        query = (
            "SELECT key, erased_at FROM json_each(?) CROSS JOIN erased_authors ON author = value"
            " WHERE NOT (? AND by_live_feed)"
        )
        rows = self._connection.execute(query, [encode_keys(author_ids), self._skip_live])
        return {author_ids[index]: timestamp for index, timestamp in rows}


def record_author_erasures(connection: Connection, deleted_at: Mapping[str, float], now: float) -> None:
    """An old deletion that is read again never lowers `erased_at`."""
    connection.executemany(
        "INSERT INTO erased_authors VALUES (?, ?, 0)"
        " ON CONFLICT DO UPDATE SET erased_at = max(erased_at, excluded.erased_at), by_live_feed = 0",
        [(author, min(timestamp, now)) for author, timestamp in deleted_at.items()],
    )


def record_live_deletions(connection: Connection, deletions: Sequence[Record]) -> None:
    """Record which erasures came from a live feed. The deletion of an author has no key."""
    authors = [parse_post_header(value).author_id for key, value in deletions if key is None]
    query = "UPDATE erased_authors SET by_live_feed = 1 WHERE author IN (SELECT value FROM json_each(?))"
    connection.execute(query, [encode_keys(authors)])


def redact_new_records(
    connection: Connection, topic: Topic, records: Sequence[Record], is_live: bool
) -> Sequence[Record]:
    """Return `records` without deleted text."""
    tombstones = SqliteTombstones(connection, skip_live=is_live)
    if tombstones.is_empty() or not (changes := redact_records(tombstones, topic, [value for _, value in records])):
        return records
    return [
        (key, changes.get(index) or value)
        for index, (key, value) in enumerate(records)
        if index not in changes or changes[index]
    ]
