"""Sharing a topic in a group.

A member claims a range of offsets, and releases the claim in the transaction that writes its output. It holds a
file lock while it lives, so others take a dead member's claims at once, and a stalled member's when its lease expires.
"""

import time
import uuid
from contextlib import ExitStack, suppress
from sqlite3 import Connection

from tweetcat.errors import LogError
from tweetcat.log.base import Batch, Consumer, Outputs, Topic
from tweetcat.log.sqlite import segments
from tweetcat.log.sqlite.database import Database
from tweetcat.log.sqlite.reader import Polling
from tweetcat.log.sqlite.retention import Retention

LEASE_SECONDS = 30.0
_CLAIM_CHECK_SECONDS = 0.25
_GROUP_FILTER = "topic = :topic AND name = :name"


def get_group_lag(connection: Connection, topic: Topic, group: str) -> int:
    first, end = segments.get_bounds(connection, topic)
    next_offset, claimed_count = connection.execute(
        f"SELECT (SELECT next FROM groups WHERE {_GROUP_FILTER}),"
        f" (SELECT sum(stop - first) FROM claims WHERE {_GROUP_FILTER})",
        {"topic": topic, "name": group},
    ).fetchone()
    return max(end - max(next_offset or 0, first), 0) + (claimed_count or 0)


class SqliteConsumer(Polling, Consumer):
    def __init__(self, database: Database, retention: Retention, topic: Topic, group: str) -> None:
        self._database, self._retention = database, retention
        self._topic, self._group = topic, group
        self._owner = uuid.uuid4().hex
        self._parameters = {"topic": topic, "name": group, "owner": self._owner}
        #: For each batch since the last commit, whether it came from a live feed.
        self._batch_live_flags: list[bool] = []
        self._claim_check_due = 0.0
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(database.presence.hold(f"member-{self._owner}"))
        with database.begin_write() as connection:
            connection.execute(
                "INSERT OR IGNORE INTO groups VALUES (?, ?, ?)",
                [topic, group, segments.get_bounds(connection, topic)[0]],
            )

    def _poll(self, limit: int) -> Batch | None:
        self._release_abandoned_claims()
        with self._database.begin_read() as connection:
            if not self._find_available_range(connection):
                return None
        with self._database.begin_write() as connection:
            if not (available := self._find_available_range(connection)):
                return None
            first, end, lease = available
            span = segments.read(connection, self._topic, first, end, limit)
            claim = self._parameters | {"first": first, "stop": span.stop, "since": time.time(), "lease": lease}
            connection.execute(f"UPDATE groups SET next = max(next, :stop) WHERE {_GROUP_FILTER}", claim)
            connection.execute(f"UPDATE claims SET first = :stop WHERE {_GROUP_FILTER} AND first = :first", claim)
            connection.execute("DELETE FROM claims WHERE first = stop")
            if span.batch:
                connection.execute(
                    "INSERT INTO claims VALUES (:topic, :name, :first, :stop, :owner, :since, :lease)", claim
                )
        if span.batch:
            self._batch_live_flags.append(span.batch.is_live)
        return span.batch

    def _find_available_range(self, connection: Connection) -> tuple[int, int, float] | None:
        """Return the oldest unclaimed offset range, and its lease in seconds."""
        query = f"SELECT first, stop, lease FROM claims WHERE {_GROUP_FILTER} AND owner IS NULL ORDER BY first LIMIT 1"
        if released_claim := connection.execute(query, self._parameters).fetchone():
            return released_claim
        (first,) = connection.execute(f"SELECT next FROM groups WHERE {_GROUP_FILTER}", self._parameters).fetchone()
        _, end = segments.get_bounds(connection, self._topic)
        return (first, end, LEASE_SECONDS) if first < end else None

    def _release_abandoned_claims(self) -> None:
        if time.monotonic() < self._claim_check_due:
            return
        self._claim_check_due = time.monotonic() + _CLAIM_CHECK_SECONDS
        with self._database.begin_read() as connection:
            query = f"SELECT owner, since, lease FROM claims WHERE {_GROUP_FILTER} AND owner != :owner"
            claims = connection.execute(query, self._parameters).fetchall()
        for owner, since, lease in claims:
            is_expired = time.time() > since + lease
            if is_expired or not self._database.presence.is_held(f"member-{owner}"):
                # A longer lease next time stops slow members from taking one batch from each other for ever.
                with self._database.begin_write() as connection:
                    connection.execute(
                        "UPDATE claims SET owner = NULL, lease = ? WHERE owner = ? AND since = ?",
                        [lease * 2 if is_expired else lease, owner, since],
                    )

    def commit(self, outputs: Outputs) -> bool:
        self._retention.apply()
        with self._database.begin_write() as connection:
            (claim_count,) = connection.execute(
                "SELECT count(*) FROM claims WHERE owner = :owner", self._parameters
            ).fetchone()
            holds_all_claims = claim_count == len(self._batch_live_flags)
            if holds_all_claims:
                segments.append(
                    connection,
                    outputs,
                    segments.Attributes(is_live=bool(self._batch_live_flags) and all(self._batch_live_flags)),
                )
                connection.execute("DELETE FROM claims WHERE owner = :owner", self._parameters)
            else:
                self._release(connection)
        self._batch_live_flags = []
        return holds_all_claims

    def _release(self, connection: Connection) -> None:
        connection.execute("UPDATE claims SET owner = NULL WHERE owner = :owner", self._parameters)

    def lag(self) -> int:
        with self._database.begin_read() as connection:
            return get_group_lag(connection, self._topic, self._group)

    def close(self) -> None:
        with (
            suppress(LogError),
            self._database.begin_write() as connection,
        ):  # If this fails, another member releases them.
            self._release(connection)
        self._exit_stack.close()
