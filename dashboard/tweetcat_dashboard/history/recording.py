"""Converts batches of log records to rows. The caller commits them in one transaction with its position."""

import sqlite3
from typing import TypeVar

import msgspec
import numpy as np

from tweetcat.control.erasure import exclude_deleted_posts
from tweetcat.control.reports import Tally
from tweetcat.errors import TweetcatError
from tweetcat.log import Batch, Log
from tweetcat.models.counts import OTHER, Counts, sum_counts
from tweetcat.records import SCHEMA, DeadLetter, LabeledPost, encode
from tweetcat.trends.results import Relabeler
from tweetcat_dashboard.history.counts import add_counts
from tweetcat_dashboard.history.dead_letters import add_dead_letters
from tweetcat_dashboard.history.posts import get_last_seq
from tweetcat_dashboard.history.rescoring import update_named_labels
from tweetcat_dashboard.history.rows import PostBatch, insert_posts
from tweetcat_dashboard.history.sensitive import count_marked_tags
from tweetcat_dashboard.history.tables import ALL, hash_id, insert_all

Record = TypeVar("Record", LabeledPost, Tally, DeadLetter)

#: Workers swap models at slightly different times. Alternation within this interval counts as one change.
_SWAP_SECONDS = 10


def record_posts(db: sqlite3.Connection, batch: Batch, now: float, log: Log, relabeler: Relabeler) -> None:
    posts, records = _decode_batch(batch, LabeledPost)
    # A deletion can arrive before its post, which has to pass through a worker, and a post can be redelivered.
    if len(kept_posts := exclude_deleted_posts(log, posts)) < len(posts):
        records_by_identity = dict(zip(map(id, posts), records, strict=True))
        posts, records = kept_posts, [records_by_identity[id(post)] for post in kept_posts]
    first_seq, count = get_last_seq(db) + 1, len(posts)
    # A worker may have used an earlier named model, and the rescoring pass does not visit new posts.
    if stale_posts := {first_seq + index: posts[index] for index in relabeler.find_stale_indices(posts)}:
        for seq in update_named_labels(db, relabeler, stale_posts):
            records[seq - first_seq] = encode(stale_posts[seq])
    arrival_columns = [batch.appended_at] * count, [now] * count, [int(batch.is_live)] * count
    insert_posts(db, PostBatch(range(first_seq, first_seq + count), posts, records, *arrival_columns))
    count_marked_tags(db, posts)


def record_tallies(db: sqlite3.Connection, batch: Batch, now: float) -> None:
    tallies, _ = _decode_batch(batch, Tally)
    times, labels, all_counts = list[float](), list[str](), list[Counts]()
    for tally in tallies:
        timestamp = min(max(tally.posted_at, 0), now)
        counts_by_label = {label: counts for label, counts in tally.categories.items() if label != OTHER}
        counts_by_label[ALL] = sum_counts(tally.categories.values())
        times += [timestamp] * len(counts_by_label)
        labels += counts_by_label
        all_counts += counts_by_label.values()
        _record_model_change(db, tally, timestamp)
    values = [(0, 0, 0, counts.true_positives, counts.predicted, counts.support) for counts in all_counts]
    add_counts(db, np.array(times), labels, np.array(values, float).T)
    db.execute("UPDATE scored SET posts = posts + ?", [sum(tally.posts for tally in tallies)])
    missed = [(label, hash_id(post_id)) for tally in tallies for post_id, label in tally.missed]
    insert_all(db, "INSERT INTO missed VALUES {}", missed)


def record_dead_letters(db: sqlite3.Connection, batch: Batch, now: float) -> None:
    add_dead_letters(db, _decode_batch(batch, DeadLetter)[0], batch.appended_at)


def _decode_batch(batch: Batch, record_type: type[Record]) -> tuple[list[Record], list[bytes]]:
    """Return the records and their bytes. Skip undecodable values, and raise on a schema above `SCHEMA`."""
    decode, records, values = msgspec.json.Decoder(record_type).decode, [], []
    for value in filter(None, batch.values):
        try:
            records.append(decode(value))
        except (ValueError, RecursionError):
            continue
        values.append(value)
    if max([record.schema for record in records], default=SCHEMA) > SCHEMA:
        raise TweetcatError("The log holds records from a later release; upgrade tweetcat.")
    return records, values


def _record_model_change(db: sqlite3.Connection, tally: Tally, timestamp: float) -> None:
    latest = db.execute("SELECT model, seen FROM model_changes ORDER BY rowid DESC LIMIT 2").fetchall()
    versions = [model for model, _ in latest]
    if versions[:1] == [tally.model] or (tally.model in versions and tally.labeled_at < latest[0][1] + _SWAP_SECONDS):
        return
    db.execute("INSERT INTO model_changes VALUES (?, ?, ?)", (tally.model, timestamp, tally.labeled_at))
