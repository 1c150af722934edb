"""Inserts and updates a post's rows."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from tweetcat.records import LabeledPost, encode
from tweetcat_dashboard.history.counts import RECENT_BUCKET_COUNT, RECENT_STEPS, add_post_counts, advance_horizon
from tweetcat_dashboard.history.labels import LabelColumns, delete_labels, insert_labels
from tweetcat_dashboard.history.search import to_search_texts
from tweetcat_dashboard.history.segments import update_indexed_scores
from tweetcat_dashboard.history.tables import (
    hash_author_id,
    hash_id,
    insert_all,
    insert_columns,
    select_all,
    to_json_array,
)

#: A `created_at` further in the future than this is invalid, and the post is treated as undated.
_CLOCK_SKEW_SECONDS = 86400
#: The approximate disk size of a post's numeric columns, labels and index entries.
_OVERHEAD_BYTES = 300
#: Further names are stored and exported, but cannot be filtered or grouped by.
MAX_FIELD_NAMES = 1000
_decode = msgspec.json.Decoder(LabeledPost).decode


class PostBatch(NamedTuple):
    """Parallel sequences, with an element for each post."""

    seqs: Sequence[int]
    posts: Sequence[LabeledPost]
    records: Sequence[bytes]
    #: When the log received the post, and the latest time that the post is given.
    arrival_times: Sequence[float]
    max_times: Sequence[float]
    #: 1 if it came from a live feed.
    is_live: Sequence[int]


def insert_posts(db: sqlite3.Connection, batch: PostBatch) -> None:
    """Insert and count posts. This is most of the recorder's work, so it handles whole columns."""
    posts, max_times = batch.posts, np.array(batch.max_times)
    created_at = np.array([post.created_at.timestamp() if post.created_at else -1 for post in posts])
    is_dated = (created_at >= 0) & (created_at < max_times + _CLOCK_SKEW_SECONDS)
    times = np.where(is_dated, np.minimum(created_at, max_times), batch.arrival_times)
    labels, hashtag_lists = LabelColumns.from_posts(posts), [post.hashtags for post in posts]
    search_texts = to_search_texts([post.text for post in posts], hashtag_lists)
    sizes = np.fromiter(map(len, batch.records), int) + np.fromiter(map(len, search_texts), int) + _OVERHEAD_BYTES
    insert_columns(
        db,
        # With the default conflict rule, ABORT, SQLite would journal each statement's pages.
        "INSERT OR FAIL INTO posts VALUES {}",
        batch.seqs,
        [hash_id(post.id) for post in posts],
        [hash_author_id(post.author_id) if post.author_id else None for post in posts],
        times.tolist(),
        batch.arrival_times,
        batch.is_live,
        sizes.tolist(),
        *labels.get_top_scores(),
        [1 if hashtags else 0 for hashtags in hashtag_lists],
        search_texts,
        # `sqlite3` binds a bytearray directly, but looks for an adapter for each bytes object, which is much slower.
        list(map(bytearray, batch.records)),
    )
    insert_labels(db, batch.seqs, labels)
    count_field_names(db, posts)
    _update_newest(db, times[is_dated], times[~is_dated])
    add_post_counts(db, posts, times, labels=labels)


def read_posts_and_times(db: sqlite3.Connection, seqs: list[int]) -> tuple[dict[int, LabeledPost], list[float]]:
    """Return the retained posts among `seqs`, and their times in whole seconds."""
    query = """SELECT json_array(seq, CAST(at AS INTEGER), CAST(record AS TEXT))
        FROM json_each(?) CROSS JOIN posts ON seq = value"""
    rows = select_all(db, query, [to_json_array(seqs)])
    return {seq: _decode(record) for seq, _, record in rows}, [timestamp for _, timestamp, _ in rows]


def update_posts(db: sqlite3.Connection, old_posts: dict[int, LabeledPost], new_posts: dict[int, LabeledPost]) -> None:
    """Replace the records and labels of posts. The caller updates the counts."""
    seqs, labels = list(new_posts), LabelColumns.from_posts(new_posts.values())
    statement = """UPDATE posts SET score = column2, inferred_score = column3, record = column4
        FROM (VALUES {}) WHERE seq = column1"""
    insert_columns(db, statement, seqs, *labels.get_top_scores(), list(map(encode, new_posts.values())))
    update_indexed_scores(db, seqs)
    delete_labels(db, old_posts)
    insert_labels(db, seqs, labels)


def count_field_names(db: sqlite3.Connection, posts: Iterable[LabeledPost], sign: int = 1) -> None:
    if name_counts := Counter(chain.from_iterable(post.fields for post in posts if post.fields)):
        statement = "INSERT INTO field_names VALUES {} ON CONFLICT DO UPDATE SET posts = posts + excluded.posts"
        insert_all(db, statement, [(name, sign * count) for name, count in name_counts.items()])
        excess_query = "SELECT rowid FROM field_names ORDER BY rowid LIMIT -1 OFFSET ?"
        db.execute(f"DELETE FROM field_names WHERE posts <= 0 OR rowid IN ({excess_query})", [MAX_FIELD_NAMES])


def _update_newest(db: sqlite3.Connection, dated_times: np.ndarray, undated_times: np.ndarray) -> None:
    for is_dated, times in (False, undated_times), (True, dated_times):
        if len(times):
            db.execute(
                """INSERT INTO newest VALUES (?, ?, ?)
                   ON CONFLICT DO UPDATE SET posts = posts + excluded.posts, at = max(at, excluded.at)""",
                (is_dated, len(times), float(times.max())),
            )
    # A dated post takes precedence, since an undated one may arrive years after the rest of its archive.
    if row := db.execute("SELECT at FROM newest ORDER BY dated DESC").fetchone():
        for step in RECENT_STEPS:
            advance_horizon(db, step, row[0] - RECENT_BUCKET_COUNT * step)
