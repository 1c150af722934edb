"""Upgrades a history that release 0.1.0 (format 1) or 0.2.0 (format 2) wrote."""

import sqlite3

import msgspec

from tweetcat.records import LabeledPost
from tweetcat.runtime.sqlite import Migration
from tweetcat_dashboard.history.counts import advance_horizon, delete_label_counts
from tweetcat_dashboard.history.rows import PostBatch, insert_posts
from tweetcat_dashboard.history.tables import ALL, ALL_TIME, STEPS, TABLES, WEEK

_BATCH_SIZE = 5000
#: Formats 1 and 2 kept this many buckets of each step below a week.
_OLD_BUCKETS_PER_STEP = 400

#: It adds what the upgrade to format 3 reads of format 2. That upgrade recomputes the posts' other columns.
_FROM_FORMAT_1 = f"""
-- Format 1 does not record which posts came from a live feed, so all are retained as posts from files.
ALTER TABLE posts ADD COLUMN live INTEGER DEFAULT 0;
ALTER TABLE counts RENAME hits TO true_positives;
ALTER TABLE counts RENAME said TO predicted;
ALTER TABLE counts RENAME true_tags TO support;
INSERT INTO counts SELECT {ALL_TIME}, 0, label, sum(posts), sum(inferred), sum(true_positives), sum(predicted),
    sum(support) FROM counts WHERE step = {WEEK} GROUP BY label;
-- Format 1 did not count the posts that were scored, so the number of their tags is used instead.
CREATE TABLE scored AS SELECT total(support) AS posts FROM counts WHERE step = {ALL_TIME} AND label = '{ALL}';
CREATE TABLE pruned AS SELECT first - 1 AS last_seq, 0 AS for_size, 0 AS for_age,
    (SELECT coalesce(max(rowid), 0) - count(*) FROM dead_letters) AS dead_letters FROM horizon;
CREATE TABLE grouped_letters AS SELECT NULL AS key, count(*) AS times, max(seen) AS seen, service, reason, origin
    FROM dead_letters GROUP BY service, reason, origin ORDER BY max(rowid);
DROP TABLE dead_letters;
ALTER TABLE grouped_letters RENAME TO dead_letters;
-- If every post has expired, the newest post's time is recovered from the counts.
CREATE TABLE newest AS SELECT 1 AS dated, posts, bucket AS at FROM counts
    WHERE step = {STEPS[0]} AND label = '{ALL}' AND posts > 0 AND NOT EXISTS (SELECT 1 FROM posts)
    ORDER BY bucket DESC LIMIT 1;
CREATE TABLE rescoring AS SELECT NULL AS model, '{{}}' AS definitions;
CREATE TABLE displaced (seq, labels);
CREATE TABLE once_named (label);
CREATE TABLE marked_tags (tag, posts);
DROP VIEW blocks;
DROP TABLE horizon;
"""

_UNCHANGED_TABLES = "positions", "missed", "model_changes", "pulse", "displaced", "marked_tags"
_SINGLE_ROW_TABLES = "scored", "pruned"
_OLD_TABLES = (
    *_UNCHANGED_TABLES,
    *_SINGLE_ROW_TABLES,
    "posts",
    "labels",
    "once_named",
    "counts",
    "newest",
    "dead_letters",
    "rescoring",
)
_FROM_FORMAT_2 = "\n".join(
    [
        "DROP VIEW IF EXISTS blocks; DROP INDEX posts_by_key; DROP INDEX posts_by_author;",
        "DROP INDEX IF EXISTS live_posts; DROP TABLE deleted;",
        *(f"ALTER TABLE {table} RENAME TO old_{table};" for table in _OLD_TABLES),
        TABLES,
        *(f"DELETE FROM {table};" for table in _SINGLE_ROW_TABLES),
        *(f"INSERT INTO {table} SELECT * FROM old_{table};" for table in (*_UNCHANGED_TABLES, *_SINGLE_ROW_TABLES)),
        """INSERT INTO dead_letters SELECT iif(key IS NULL, NULL, printf('%016x', key)), times, seen, service, reason,
               origin FROM old_dead_letters ORDER BY rowid;""",
        "INSERT INTO once_named SELECT label, NULL FROM old_once_named;",
        "INSERT INTO sqlite_sequence SELECT 'posts', seq FROM sqlite_sequence WHERE name = 'old_posts';",
        # No digest equals this one, so the posts are rescored.
        "UPDATE rescoring SET digest = 'unknown' WHERE (SELECT definitions != '{}' FROM old_rescoring);",
    ]
)
_COPY_COUNTS = """
INSERT INTO counts SELECT step, bucket, label, posts, inferred, 0, true_positives, predicted, support FROM old_counts
WHERE step = ? AND bucket >= ? ON CONFLICT DO UPDATE SET posts = excluded.posts, inferred = excluded.inferred,
    true_positives = excluded.true_positives, predicted = excluded.predicted, support = excluded.support
"""


def _convert_rows(db: sqlite3.Connection) -> None:
    decode = msgspec.json.Decoder(LabeledPost).decode
    query = "SELECT seq, record, seen, max(at, seen), live FROM old_posts ORDER BY seq LIMIT ?"
    while rows := db.execute(query, [_BATCH_SIZE]).fetchall():
        # Deleting first lets the new rows reuse the pages, so the file does not double.
        db.execute("DELETE FROM old_posts WHERE seq <= ?", [rows[-1][0]])
        seqs, records, *arrival_columns = zip(*rows, strict=True)
        insert_posts(db, PostBatch(seqs, list(map(decode, records)), records, *arrival_columns))
    db.execute("REPLACE INTO newest SELECT * FROM old_newest")
    _copy_counts(db)
    _erase_deleted_labels(db)
    for table in _OLD_TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _copy_counts(db: sqlite3.Connection) -> None:
    """Keep the stored counts. The buckets that had expired are recounted from the posts, unless some were pruned."""
    (was_pruned,) = db.execute("SELECT last_seq FROM pruned").fetchone()
    oldest_query = "SELECT DISTINCT bucket FROM old_counts WHERE step = ? ORDER BY bucket DESC LIMIT 1 OFFSET ?"
    for step in (*STEPS, ALL_TIME):
        row = db.execute(oldest_query, [step, _OLD_BUCKETS_PER_STEP - 1]).fetchone() if step < WEEK else None
        start = row[0] if row else 0
        db.execute(_COPY_COUNTS, [step, start])
        if was_pruned:
            advance_horizon(db, step, start)


def _erase_deleted_labels(db: sqlite3.Connection) -> None:
    """Earlier formats kept the labels of deleted posts. Remove the names that no other post has had."""
    query = f"""SELECT label FROM old_labels WHERE label NOT IN (SELECT label FROM labels) GROUP BY label
        HAVING count(*) >= (
            SELECT posts FROM counts WHERE step = {ALL_TIME} AND bucket = 0 AND label = old_labels.label)"""
    for (label,) in db.execute(query).fetchall():
        delete_label_counts(db, label)
    db.execute("DELETE FROM displaced WHERE seq NOT IN (SELECT seq FROM posts)")


MIGRATIONS = [Migration(_FROM_FORMAT_1), Migration(_FROM_FORMAT_2, _convert_rows)]
