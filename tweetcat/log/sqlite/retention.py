"""The home's retention policy, and its enforcement. No record is dropped before every group has committed it."""

import heapq
import logging
import time
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

from tweetcat.log.base import RetentionPolicy, Topic
from tweetcat.log.duplicates import encode_keys
from tweetcat.log.sqlite.database import Database
from tweetcat.log.sqlite.segments import get_bounds, unpack
from tweetcat.settings.log import LogSettings

logger = logging.getLogger(__name__)

#: The size limit where the user has given no limit of either kind.
DEFAULT_LIVE_MB = 10_000
#: One write drops at most this many segments of a topic, and about this many bytes, so that it stays short.
_STEP_SEGMENTS = 1_000
_STEP_BYTES = 6 << 20
_WARNING_INTERVAL_SECONDS = 24 * 3600


class _Segment(NamedTuple):
    appended_at: float
    topic: Topic
    stop: int
    size: int


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_run_at = self._next_warning_at = 0.0

    def store(self, settings: LogSettings) -> None:
        """Store the limits that are set in `settings`, and leave the others unchanged."""
        if settings.retention_hours or settings.retention_mb:
            with self._database.begin_write() as connection:
                connection.execute(
                    "UPDATE retention SET hours = coalesce(?, hours), live_mb = coalesce(?, live_mb)",
                    [settings.retention_hours, settings.retention_mb],
                )

    def apply(self) -> None:
        """Called before every write, and usually does nothing."""
        if time.monotonic() < self._next_run_at:
            return
        with self._database.begin_write() as connection:
            policy = read_policy(connection)
            cutoff_time = time.time() - policy.hours * 3600 if policy.hours else 0.0
            expired = sum(_drop(connection, _find_expired(connection, topic, cutoff_time)) for topic in Topic)
            surplus = _drop_surplus(connection, policy.live_mb * 10**6) if policy.live_mb else 0
        if surplus:
            self._log_size_warning(policy)
        if not expired and not surplus:
            self._next_run_at = time.monotonic() + min((policy.hours or 1) * 360, 1.0)

    def _log_size_warning(self, policy: RetentionPolicy) -> None:
        if time.monotonic() >= self._next_warning_at:
            self._next_warning_at = time.monotonic() + _WARNING_INTERVAL_SECONDS
            logger.warning(
                "The log holds %s MB from live feeds, so their oldest records are being dropped. "
                "Raise retention_mb to keep more.",
                f"{policy.live_mb:,}",
            )


def read_policy(connection: Connection) -> RetentionPolicy:
    hours, live_mb, dropped_until = connection.execute("SELECT hours, live_mb, dropped_until FROM retention").fetchone()
    # Someone who asks for a year of records must not lose them sooner to a limit that they never set.
    return RetentionPolicy(hours, live_mb or (None if hours else DEFAULT_LIVE_MB), dropped_until)


def _find_expired(connection: Connection, topic: Topic, cutoff_time: float) -> list[_Segment]:
    """A topic's oldest segments, while they were appended before `cutoff_time` or are trimmed."""
    rows = connection.execute(
        "SELECT appended_at, segments.stop, length(body), trimmed FROM segments JOIN topics USING (topic)"
        " WHERE topic = ? AND segments.stop <= ? ORDER BY segments.stop LIMIT ?",
        [topic, _get_committed_offset(connection, topic), _STEP_SEGMENTS],
    )
    expired, remaining_bytes = [], _STEP_BYTES
    for appended_at, stop, size, trimmed in rows:
        if remaining_bytes <= 0 or (appended_at >= cutoff_time and stop > trimmed):
            break
        expired.append(_Segment(appended_at, topic, stop, size))
        remaining_bytes -= size
    rows.close()
    return expired


def _drop_surplus(connection: Connection, limit: int) -> int:
    """Drop the oldest live segments of all topics until the rest fit in `limit` bytes, and return how many."""
    (live_bytes,) = connection.execute("SELECT total(live_bytes) FROM topics").fetchone()
    if (surplus := min(live_bytes - limit, _STEP_BYTES)) <= 0:
        return 0
    oldest = []
    for segment in heapq.merge(*(_find_oldest_live(connection, topic) for topic in Topic)):
        oldest.append(segment)
        if (surplus := surplus - segment.size) <= 0 or len(oldest) == _STEP_SEGMENTS:
            break
    if oldest:
        connection.execute(
            "UPDATE retention SET dropped_until = max(coalesce(dropped_until, 0), ?)", [oldest[-1].appended_at]
        )
    return _drop(connection, oldest)


def _find_oldest_live(connection: Connection, topic: Topic) -> list[_Segment]:
    rows = connection.execute(
        "SELECT appended_at, stop, live_bytes FROM segments INDEXED BY live_segments"
        " WHERE topic = ? AND stop <= ? AND live_bytes > 0 ORDER BY stop LIMIT ?",
        [topic, _get_committed_offset(connection, topic), _STEP_SEGMENTS],
    )
    return [_Segment(appended_at, topic, stop, size) for appended_at, stop, size in rows]


def _drop(connection: Connection, segments: Iterable[_Segment]) -> int:
    dropped = 0
    for _, topic, stop, _ in segments:
        segment_filter = "topic = ?1 AND stop = ?2"
        keys, size = connection.execute(
            f"SELECT keys, live_bytes FROM segments WHERE {segment_filter}", [topic, stop]
        ).fetchone()
        connection.execute(f"DELETE FROM segments WHERE {segment_filter}", [topic, stop])
        connection.execute(f"DELETE FROM mentions WHERE {segment_filter}", [topic, stop])
        connection.execute(
            "UPDATE topics SET dropped = max(dropped, ?2), live_bytes = live_bytes - ?3,"
            " first = coalesce((SELECT first FROM segments WHERE topic = ?1 ORDER BY stop LIMIT 1), stop)"
            " WHERE topic = ?1",
            [topic, stop, size],
        )
        if topic == Topic.POSTS:
            query = "DELETE FROM seen WHERE erased_at IS NULL AND key IN (SELECT value FROM json_each(?))"
            connection.execute(query, [encode_keys(unpack(keys))])
        dropped += 1
    return dropped


def _get_committed_offset(connection: Connection, topic: Topic) -> int:
    """The offset below which every group has committed `topic`."""
    (min_offset,) = connection.execute(
        "SELECT min(next) FROM"
        " (SELECT next FROM groups WHERE topic = ?1 UNION ALL SELECT first FROM claims WHERE topic = ?1)",
        [topic],
    ).fetchone()
    if min_offset is not None:
        return min_offset
    return 0 if topic == Topic.POSTS else get_bounds(connection, topic)[1]  # Posts wait for the first worker.
