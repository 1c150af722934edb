"""Records, stored some hundreds to a row so that the cost of SQL is shared among them."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from tweetcat.log.base import Batch, Outputs, Record, Topic
from tweetcat.log.duplicates import filter_duplicates
from tweetcat.log.sqlite.tombstones import record_live_deletions, redact_new_records

_SEGMENT_RECORDS = 500
#: A segment ends with the record that takes it to this size, and a batch likewise.
_SEGMENT_BYTES = 1 << 20
BATCH_BYTES = 16 << 20
#: The placeholder for an erased value, so that the others keep their offsets.
ERASED = False

pack = msgspec.msgpack.encode
unpack = msgspec.msgpack.decode


class Attributes(NamedTuple):
    """What a writer declared about the records of one append. See `Log.open_writer` and `Writer.append`."""

    is_live: bool
    is_backlog: bool = False
    quotes_field: str | None = None


@dataclass
class Span:
    """What one read covered. It ends at a gap, and where `Batch.is_live` or `Batch.is_backlog` would change."""

    #: The offset at which the next read begins.
    stop: int
    batch: Batch = field(default_factory=Batch)
    #: How many offsets before the first record had been dropped by retention.
    skipped: int = 0


def get_bounds(connection: Connection, topic: Topic) -> tuple[int, int]:
    """The oldest offset that is kept, and the next to be written."""
    return connection.execute("SELECT first, stop FROM topics WHERE topic = ?", [topic]).fetchone() or (0, 0)


def append(connection: Connection, outputs: Outputs, attributes: Attributes) -> int:
    """Append to each topic, and return how many posts were skipped as duplicates or as deleted."""
    skipped_count, live = 0, attributes.is_live
    for topic, records in outputs.items():
        # A labelled post needs no check, since erasing it revokes the worker's claim.
        new_records = records if topic == Topic.LABELED else redact_new_records(connection, topic, records, live)
        if topic == Topic.POSTS and records:
            new_records = filter_duplicates(connection, new_records)
            skipped_count += len(records) - len(new_records)
        if new_records:
            _insert(connection, topic, new_records, attributes)
    if live and (deletions := outputs.get(Topic.DELETIONS)):
        record_live_deletions(connection, deletions)
    return skipped_count


def _insert(connection: Connection, topic: Topic, records: Sequence[Record], attributes: Attributes) -> None:
    declared = attributes.is_backlog and topic == Topic.POSTS, attributes.quotes_field
    _, end = get_bounds(connection, topic)
    start = live_bytes = 0
    while start < len(records):
        keys, values = zip(*records[start : start + _SEGMENT_RECORDS], strict=True)
        count, _ = _count_fitting_values(values, _SEGMENT_BYTES)
        packed_keys, body = pack(keys[:count]), pack(values[:count])
        size = len(packed_keys) + len(body) if attributes.is_live else 0
        connection.execute(
            "INSERT INTO segments (topic, first, stop, appended_at, keys, body, live_bytes, is_backlog, quotes_field)"
            " VALUES (?,?,?,?,?,?,?,?,?)",
            [topic, end + start, end + start + count, time.time(), packed_keys, body, size, *declared],
        )
        start, live_bytes = start + count, live_bytes + size
    connection.execute(
        "INSERT INTO topics (topic, stop, live_bytes) VALUES (?1, ?2, ?3)"
        " ON CONFLICT DO UPDATE SET stop = ?2, live_bytes = live_bytes + ?3",
        [topic, end + len(records), live_bytes],
    )


def _count_fitting_values(values: Sequence[bytes | None], remaining_bytes: int) -> tuple[int, int]:
    """Return the length and size of the shortest prefix of `values` that reaches `remaining_bytes`, or of all."""
    if (size := sum(map(len, filter(None, values)))) < remaining_bytes:
        return len(values), size
    sizes = list(accumulate(len(value or b"") for value in values))
    last = bisect_left(sizes, remaining_bytes)
    return last + 1, sizes[last]


def read(connection: Connection, topic: Topic, start: int, end: int, limit: int) -> Span:
    """Up to `limit` records, and about `BATCH_BYTES` at most, from `start` up to `end`. Erased ones are skipped."""
    # Before format 3 `is_backlog` is NULL, and the posts that did not come from a live feed are a backlog.
    query = (
        "SELECT first, stop, appended_at, erased, live_bytes > 0,"
        " coalesce(is_backlog, topic = 'posts' AND live_bytes = 0), body FROM segments"
        " WHERE topic = ? AND stop > ? ORDER BY stop"
    )
    span, remaining_bytes = None, BATCH_BYTES
    with closing(connection.execute(query, [topic, start])) as rows:
        for first, stop, appended_at, erased, live, is_backlog, body in rows:
            if first >= end or (
                span and (first, live, is_backlog) != (span.stop, span.batch.is_live, span.batch.is_backlog)
            ):
                break
            if span is None:
                batch = Batch(appended_at=appended_at, is_live=bool(live), is_backlog=bool(is_backlog))
                span = Span(max(start, first), batch, max(first - start, 0))
                end = min(end, span.stop + limit)
            remaining_bytes -= _extend(
                span, unpack(body)[span.stop - first : min(stop, end) - first], remaining_bytes, erased
            )
            if span.stop >= end or remaining_bytes <= 0:
                break
    return span or Span(end, skipped=end - start)


def _extend(span: Span, values: list, remaining_bytes: int, has_erased: bool) -> int:
    """Append `values` to `span` up to `remaining_bytes`, and return their size."""
    count, size = _count_fitting_values(values, remaining_bytes)
    offsets: Sequence[int] = range(span.stop, span.stop + count)
    values = values[:count]
    if has_erased:
        offsets = [offset for offset, value in zip(offsets, values, strict=True) if value is not ERASED]
        values = [value for value in values if value is not ERASED]
    span.stop += count
    span.batch.values += values
    span.batch.offsets += offsets
    span.batch.partitions += [0] * len(values)
    return size
