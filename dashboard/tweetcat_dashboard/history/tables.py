"""The history's tables, and helpers for writing and reading many rows."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

WEEK = 7 * 86400
#: The widths of the buckets in which posts are counted, in seconds. Each divides the next.
STEPS = (5, 60, 900, 3 * 3600, 86400, WEEK)
#: A step so wide that its single bucket counts every post ever recorded.
ALL_TIME = 2**40
#: The label of the row that counts all of a bucket's posts.
ALL = ""
_BATCH_SIZE = 200
_ID_HASH = hashlib.blake2b(digest_size=8)
#: Ids are indexed within blocks of consecutive posts, so that a batch dirties a few pages, not the whole index.
_BLOCK_BITS = 14
#: A search by `key` or `author` needs this condition to use those indexes.
ANY_BLOCK = f"seq >> {_BLOCK_BITS} IN blocks"
#: The search index is built and dropped in segments of consecutive posts. A post's segment is `seq >> SEGMENT_BITS`.
SEGMENT_BITS = 12


def _define_range_view(name: str, bits: int) -> str:
    """Return a view of the distinct values of `seq >> bits`, which costs one seek for each."""
    return f"""CREATE VIEW {name} AS WITH RECURSIVE each(number) AS (
    SELECT min(seq) >> {bits} FROM posts UNION ALL
    SELECT (SELECT min(seq) FROM posts WHERE seq >= (number + 1) << {bits}) >> {bits}
    FROM each WHERE number NOT NULL) SELECT number FROM each WHERE number NOT NULL;"""


TABLES = f"""
CREATE TABLE positions (topic TEXT PRIMARY KEY, position BLOB);
-- `at` is when a post was written, or when it arrived if it has no date. `seen` is when the log received it.
-- `key` and `author` are hashes of ids, and `words` is the text as it is searched. `score` is the highest score among
-- its labels, and `inferred_score` among its inferred labels; each is -1 if there is no such label.
CREATE TABLE posts (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER, author INTEGER, at REAL, seen REAL, live INTEGER,
    size INTEGER, score REAL, inferred_score REAL, tagged INTEGER, words BLOB, record BLOB);
CREATE INDEX posts_by_key ON posts (seq >> {_BLOCK_BITS}, key);
CREATE INDEX posts_by_author ON posts (seq >> {_BLOCK_BITS}, author);
CREATE INDEX live_posts ON posts (seq, size) WHERE live;
{_define_range_view("blocks", _BLOCK_BITS)}
{_define_range_view("occupied_segments", SEGMENT_BITS)}
-- The search index, which `segments.py` describes. Deleting a post drops its whole segment, so no trace of it remains.
CREATE TABLE segments (segment INTEGER PRIMARY KEY, has_words INTEGER);
CREATE TABLE segment_columns (segment INTEGER, name TEXT, content BLOB, PRIMARY KEY (segment, name));
CREATE TABLE segment_words (
    segment INTEGER, first_key INTEGER, last_key INTEGER, keys BLOB, bounds BLOB, positions BLOB);
CREATE INDEX shards_by_key ON segment_words (segment, last_key, first_key);
CREATE TABLE segment_fields (segment INTEGER, name TEXT, texts BLOB, codes BLOB, PRIMARY KEY (segment, name));
CREATE TRIGGER drop_segment AFTER DELETE ON posts BEGIN
    DELETE FROM segments WHERE segment = old.seq >> {SEGMENT_BITS}; END;
CREATE TRIGGER drop_segment_content AFTER DELETE ON segments BEGIN
    DELETE FROM segment_words WHERE segment = old.segment;
    DELETE FROM segment_columns WHERE segment = old.segment;
    DELETE FROM segment_fields WHERE segment = old.segment; END;
-- The hashed id, author or fingerprint by which each retweet refers to its original. `erasure.py` fills it on demand.
CREATE TABLE retweets (seq INTEGER, original INTEGER, PRIMARY KEY (seq, original)) WITHOUT ROWID;
CREATE INDEX retweets_by_original ON retweets (original);
CREATE TRIGGER drop_retweet AFTER DELETE ON posts BEGIN DELETE FROM retweets WHERE seq = old.seq; END;
-- The names of the users' kept columns, with the number of posts that have had each.
CREATE TABLE field_names (name TEXT PRIMARY KEY, posts INTEGER);
-- A label is `inferred` if the post's author did not write it.
CREATE TABLE labels (label TEXT, seq INTEGER, inferred INTEGER, score REAL, PRIMARY KEY (label, seq)) WITHOUT ROWID;
-- The hashtag labels that a post has lost to named categories of the same names, as JSON.
CREATE TABLE displaced (seq INTEGER PRIMARY KEY, labels TEXT);
-- The pass that rescores the posts: the named model that began it, a digest of its definitions, whether those were
-- new, and the `seq` that it has come down to, which is 0 once it is done. `renames` is the revision of the categories'
-- names that the history has.
CREATE TABLE rescoring AS SELECT NULL AS model, '' AS digest, 0 AS redefined, 0 AS next_seq, '' AS renames;
-- The named categories that may have counts, with their stable ids.
CREATE TABLE once_named (label TEXT PRIMARY KEY, category_id TEXT);
-- How many posts that are marked as adult or graphic have used each hashtag.
CREATE TABLE marked_tags (tag TEXT PRIMARY KEY, posts INTEGER) WITHOUT ROWID;
CREATE TABLE missed (label TEXT, key INTEGER);
-- `unmodeled` posts passed before there was a hashtag model, so they could have only named categories.
CREATE TABLE counts (
    step INTEGER, bucket INTEGER, label TEXT, posts INTEGER, inferred INTEGER, unmodeled INTEGER,
    true_positives REAL, predicted REAL, support REAL, PRIMARY KEY (step, bucket, label)) WITHOUT ROWID;
-- For each step, the time from which its buckets are complete. Earlier buckets are neither written nor read.
CREATE TABLE horizons (step INTEGER PRIMARY KEY, start INTEGER);
INSERT INTO horizons VALUES {", ".join(f"({step}, 0)" for step in (*STEPS, ALL_TIME))};
-- How many posts have had a date and how many have not, and the latest time of each kind.
CREATE TABLE newest (dated INTEGER PRIMARY KEY, posts INTEGER, at REAL);
-- How many hashtagged posts live accuracy has been measured on.
CREATE TABLE scored AS SELECT 0 AS posts;
CREATE TABLE model_changes (model TEXT, at REAL, seen REAL);
CREATE TABLE dead_letters (id TEXT UNIQUE, times INTEGER, seen REAL, service TEXT, reason TEXT, origin TEXT);
CREATE TABLE pulse (seen REAL, posts_per_second REAL, lag INTEGER);
-- Whether text has been erased since the file was last rewritten.
CREATE TABLE vacuuming AS SELECT 0 AS is_due;
-- What pruning has removed: the last post's `seq`, the posts by cause, and the dead letters.
CREATE TABLE pruned AS SELECT 0 AS last_seq, 0 AS for_size, 0 AS for_age, 0 AS dead_letters;
"""


def insert_columns(db: sqlite3.Connection, statement: str, *columns: Sequence[object]) -> None:
    """Execute `statement` with placeholders for the rows of `columns` substituted for its `{}`.

    `executemany` releases the GIL at every row, which makes it very slow while another thread is busy.
    """
    width, placeholders = len(columns), f"({','.join('?' * len(columns))})"
    values: list[object] = [None] * (width * len(columns[0]))
    for index, column in enumerate(columns):
        values[index::width] = column
    for start in range(0, len(values), _BATCH_SIZE * width):
        batch = values[start : start + _BATCH_SIZE * width]
        db.execute(statement.format(",".join([placeholders] * (len(batch) // width))), batch)


def insert_all(db: sqlite3.Connection, statement: str, rows: Sequence[tuple]) -> None:
    if rows:
        insert_columns(db, statement, *zip(*rows, strict=True))


def select_all(db: sqlite3.Connection, query: str, parameters: Sequence[object]) -> list[list]:
    """Return the rows of a `query` whose only column is a `json_array`. One fetch releases the GIL only once."""
    aggregate_query = f"WITH found(row) AS ({query}) SELECT json_group_array(json(row)) FROM found"
    return msgspec.json.decode(db.execute(aggregate_query, parameters).fetchone()[0])


def select_integers(db: sqlite3.Connection, query: str, parameters: Sequence[object]) -> np.ndarray:
    """Return the only column of `query`, in one fetch."""
    (joined,) = db.execute(f"WITH found(n) AS ({query}) SELECT group_concat(n) FROM found", parameters).fetchone()
    return parse_integers(joined)


def parse_integers(joined: str | None) -> np.ndarray:
    """Parse a result of `group_concat`."""
    return np.fromstring(joined or "", np.int64, sep=",")


def to_json_array(values: Iterable[object]) -> str:
    """Return `values` as a parameter for `json_each`."""
    return msgspec.json.encode(list(values)).decode()


def hash_id(identifier: str) -> int:
    """Return a 64-bit hash of `identifier`. Bluesky's ids are too long to index cheaply."""
    digest = _ID_HASH.copy()
    digest.update(identifier.encode())
    return int.from_bytes(digest.digest(), signed=True)


def hash_author_id(author_id: str) -> int:
    """It is only 32 bits, so check the author of each post that it finds."""
    return zlib.crc32(author_id.encode())
