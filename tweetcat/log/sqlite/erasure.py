"""Removing the text of deleted posts.

The index from ids and authors to segments is brought up to date here, so that a log in which nothing is ever
deleted does not pay for it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from sqlite3 import Connection

from tweetcat.log.base import TOPICS_WITH_TEXT, Topic
from tweetcat.log.dead_letters import get_letter_id, get_tombstone_id
from tweetcat.log.deletions import (
    collect_fingerprints,
    list_implied_deletions,
    parse_post_header,
    parse_record_subjects,
)
from tweetcat.log.duplicates import encode_keys, record_seen_keys
from tweetcat.log.quotes import parse_quotes, remove_quotes
from tweetcat.log.sqlite.database import Database
from tweetcat.log.sqlite.scrubbing import request_scrub
from tweetcat.log.sqlite.segments import ERASED, Attributes, append, pack, unpack
from tweetcat.log.sqlite.tombstones import record_author_erasures
from tweetcat.records import DeadLetter, decode_records, encode

_STEP_RECORDS = 5_000


def erase(database: Database, ids: Sequence[str], authors: Mapping[str, float]) -> list[bytes]:
    """Erase in one transaction, and return one record of each post that was found."""
    if not (ids or authors):
        return []
    with _begin_indexed_write(database) as connection:
        eraser = _Eraser(connection)
        eraser.erase_with_copies(ids, authors)
        request_scrub(connection)  # A post that retention has dropped can have a stale copy too.
    if eraser.has_changed:
        database.truncate_wal()
    return list(eraser.posts.values())


def find_posts(database: Database, ids: Sequence[str]) -> list[bytes]:
    with database.begin_read() as connection:
        query = "SELECT value FROM json_each(?) CROSS JOIN seen ON seen.key = value AND erased_at IS NULL"
        if not (stored_ids := {post_id for (post_id,) in connection.execute(query, [encode_keys(ids)])}):
            return []
    with _begin_indexed_write(database) as connection:
        rows = connection.execute(
            "SELECT keys, body FROM segments WHERE topic = ?1 AND stop IN"
            " (SELECT stop FROM mentions WHERE subject IN (SELECT value FROM json_each(?2)) AND +topic = ?1)",
            [Topic.POSTS, encode_keys(list(_format_subjects(stored_ids, ())))],
        )
        records = (record for keys, body in rows for record in zip(unpack(keys), unpack(body), strict=True))
        return [value for key, value in records if key in stored_ids and value]


@contextmanager
def _begin_indexed_write(database: Database) -> Iterator[Connection]:
    """Yield the transaction of the last indexing step, so that no record is missed."""
    while True:
        with database.begin_write() as connection:
            if all(_index_topic(connection, topic) for topic in TOPICS_WITH_TEXT):
                yield connection
                return
        time.sleep(0.02)  # Let other processes write.


def iter_rewrite_steps(database: Database, topic: Topic, transform: Callable[[bytes], bytes]) -> Iterator[None]:
    """Only a segment that changes is transformed under the write lock, so that other processes rarely wait."""

    def transform_segment(connection: Connection, stop: int) -> bytes | None:
        row = connection.execute("SELECT body FROM segments WHERE topic = ? AND stop = ?", [topic, stop]).fetchone()
        values = unpack(row[0]) if row else []
        new_values = [transform(value) if isinstance(value, bytes) else value for value in values]
        return None if new_values == values else pack(new_values)

    with database.begin_read() as connection:
        stops = connection.execute("SELECT stop FROM segments WHERE topic = ?", [topic]).fetchall()
    for (stop,) in stops:
        yield
        with database.begin_read() as connection:
            if not transform_segment(connection, stop):
                continue
        with database.begin_write() as connection:
            if body := transform_segment(connection, stop):
                connection.execute("UPDATE segments SET body = ? WHERE topic = ? AND stop = ?", [body, topic, stop])
                request_scrub(connection)
    database.truncate_wal()


class _Eraser:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.has_changed = False
        #: The erased records of the posts and labelled topics, by key.
        self.posts: dict[str | None, bytes] = {}

    def erase_with_copies(self, ids: Sequence[str], authors: Mapping[str, float]) -> None:
        record_author_erasures(self._connection, authors, time.time())
        self._erase_subjects(ids, authors)
        # Retweets and dead letters that refer to an erased post by its id or its text.
        posts = list(map(parse_post_header, self.posts.values()))
        self._erase_subjects([*collect_fingerprints(posts), *({post.id for post in posts if post.id} - set(ids))], ())
        deletions = list_implied_deletions(map(parse_post_header, self.posts.values()), set(ids), authors)
        records = [(deletion.id, encode(deletion)) for deletion in deletions]
        append(self._connection, {Topic.DELETIONS: records}, Attributes(is_live=False))

    def _erase_subjects(self, ids: Sequence[str], authors: Iterable[str]) -> None:
        record_seen_keys(self._connection, ids, time.time())
        subjects = _format_subjects(ids, authors)
        segment_keys = self._connection.execute(
            "SELECT DISTINCT topic, stop FROM mentions WHERE subject IN (SELECT value FROM json_each(?))",
            [encode_keys(list(subjects))],
        ).fetchall()
        for topic, stop in segment_keys:
            self._erase_in_segment(topic, stop, subjects)

    def _erase_in_segment(self, topic: str, stop: int, subjects: set[str]) -> None:
        connection, parameters = self._connection, {"topic": topic, "stop": stop}
        first, packed_keys, body, quotes_field = connection.execute(
            "SELECT first, keys, body, quotes_field FROM segments WHERE topic = :topic AND stop = :stop", parameters
        ).fetchone()
        keys, values = unpack(packed_keys), unpack(body)
        matching_indices = [
            index
            for index, key in enumerate(keys)
            if not subjects.isdisjoint(_parse_subjects(topic, quotes_field, key, values[index]))
        ]
        if not matching_indices:
            return

        def is_deleted(quote: bytes) -> bool:
            return not subjects.isdisjoint(_parse_subjects(topic, None, None, quote))

        for index in matching_indices:
            if topic in (Topic.POSTS, Topic.LABELED):
                self.posts[keys[index]] = values[index]
            elif topic == Topic.DEAD_LETTERS:
                letters = decode_records([values[index]], DeadLetter)
                record_seen_keys(connection, [get_tombstone_id(get_letter_id(item)) for item in letters], time.time())
            values[index] = remove_quotes(values[index], quotes_field, is_deleted) if quotes_field else ERASED
            # A worker that has read this post must not write it out: its commit fails, and it reads the batch again.
            connection.execute(
                "UPDATE claims SET owner = NULL WHERE topic = ?1 AND first <= ?2 AND stop > ?2", [topic, first + index]
            )
        record_seen_keys(connection, [keys[index] for index in matching_indices], time.time())
        connection.execute(
            "UPDATE segments SET erased = 1, body = :body WHERE topic = :topic AND stop = :stop",
            parameters | {"body": pack(values)},
        )
        self.has_changed = True


def _format_subjects(ids: Iterable[str], authors: Iterable[str]) -> set[str]:
    return {*(f"post {name}" for name in ids), *(f"author {author}" for author in authors)}


def _parse_subjects(topic: str, quotes_field: str | None, key: str | None, value: bytes | bool | None) -> set[str]:
    """Return a record's entries in the `mentions` table."""
    if not isinstance(value, bytes):
        return set()
    if quotes_field:
        return set().union(*(_parse_subjects(topic, None, None, quote) for quote in parse_quotes(value, quotes_field)))
    ids, authors, _ = parse_record_subjects(topic, value)
    return _format_subjects(ids if key is None else [key, *ids], authors)


def _index_topic(connection: Connection, topic: Topic) -> bool:
    """Index about `_STEP_RECORDS` more records of `topic`, and return whether it is fully indexed."""
    row = connection.execute("SELECT max(indexed, first), stop FROM topics WHERE topic = ?", [topic]).fetchone()
    indexed, end = row or (0, 0)
    rows = connection.execute(
        "SELECT first, stop, keys, body, quotes_field FROM segments WHERE topic = ? AND stop > ? ORDER BY stop",
        [topic, indexed],
    )
    record_count = 0
    for first, stop, keys, body, quotes_field in rows:
        stored = zip(unpack(keys), unpack(body), strict=True)
        subjects = [subject for record in stored for subject in _parse_subjects(topic, quotes_field, *record)]
        connection.execute(
            "INSERT OR IGNORE INTO mentions SELECT value, ?, ? FROM json_each(?)", [topic, stop, encode_keys(subjects)]
        )
        if (record_count := record_count + stop - first) >= _STEP_RECORDS:
            indexed = stop
            break
    else:
        indexed = end
    rows.close()
    connection.execute("UPDATE topics SET indexed = ? WHERE topic = ?", [indexed, topic])
    return indexed == end
