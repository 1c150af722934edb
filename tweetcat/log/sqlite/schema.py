"""The log's SQL schema, and the migrations from earlier formats."""

from contextlib import suppress
from sqlite3 import Connection

import msgspec

from tweetcat.log.base import Topic
from tweetcat.records import Deletion
from tweetcat.runtime.sqlite import Migration

SCHEMA = """
-- A topic holds offsets from `first` up to `stop`. `mentions` covers those below `indexed`, and those below `trimmed`
-- may be dropped at any age. `dropped` is the end of the last dropped segment; the size limit can leave gaps below it.
CREATE TABLE topics (
    topic TEXT PRIMARY KEY, first INT DEFAULT 0, stop INT DEFAULT 0, indexed INT DEFAULT 0, trimmed INT DEFAULT 0,
    live_bytes INT DEFAULT 0, dropped INT DEFAULT 0);
-- `live_bytes` is the size of a segment from a live feed, and otherwise 0. `is_backlog` is NULL before format 3.
CREATE TABLE segments (
    topic TEXT, first INT, stop INT, appended_at REAL, erased INT DEFAULT 0, keys BLOB, body BLOB,
    live_bytes INT DEFAULT 0, is_backlog INT, quotes_field TEXT);
CREATE UNIQUE INDEX segments_by_offset ON segments (topic, stop);
CREATE INDEX live_segments ON segments (topic, stop, appended_at, live_bytes) WHERE live_bytes > 0;
-- A group has committed every offset below `next`, except those that are claimed.
CREATE TABLE groups (topic TEXT, name TEXT, next INT, PRIMARY KEY (topic, name));
CREATE TABLE claims (topic TEXT, name TEXT, first INT, stop INT, owner TEXT, since REAL, lease REAL);
-- The ids of the retained posts, and every id or fingerprint that was ever erased.
CREATE TABLE seen (key TEXT PRIMARY KEY, erased_at REAL) WITHOUT ROWID;
CREATE INDEX tombstones ON seen (key) WHERE erased_at IS NOT NULL;
-- An index from each post and each author to the segments that hold their text.
CREATE TABLE mentions (subject TEXT, topic TEXT, stop INT, PRIMARY KEY (subject, topic, stop)) WITHOUT ROWID;
CREATE INDEX mentions_by_offset ON mentions (topic, stop);
-- One row: the limits that the user set, and the append time of the last segment that the size limit dropped.
CREATE TABLE retention (hours REAL, live_mb INT, dropped_until REAL);
INSERT INTO retention DEFAULT VALUES;
-- `by_live_feed` is 1 where the deletion was an event of a live feed.
CREATE TABLE erased_authors (author TEXT PRIMARY KEY, erased_at REAL, by_live_feed INT DEFAULT 0) WITHOUT ROWID;
-- The key-value tables, and the number of writes to each.
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE feedback (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE table_versions (name TEXT PRIMARY KEY, version INT);
-- One row: whether text has been removed since the last scrub began, and the earliest time for the next.
CREATE TABLE scrubbing AS SELECT 0 AS is_due, 0 AS next_at;
"""

_TO_FORMAT_2 = """
-- Format 1 did not record which segments came from a live feed, so the size limit drops none of them.
ALTER TABLE segments ADD COLUMN live_bytes INT DEFAULT 0;
CREATE INDEX live_segments ON segments (topic, stop, appended_at, live_bytes) WHERE live_bytes > 0;
ALTER TABLE topics ADD COLUMN live_bytes INT DEFAULT 0;
ALTER TABLE topics ADD COLUMN dropped INT DEFAULT 0;
CREATE TABLE retention (hours REAL, live_mb INT, dropped_until REAL);
INSERT INTO retention DEFAULT VALUES;
CREATE TABLE erased_authors (author TEXT PRIMARY KEY, erased_at REAL, by_live_feed INT DEFAULT 0) WITHOUT ROWID;
DROP INDEX seen_by_erasure;
"""

_TO_FORMAT_3 = """
-- Existing rows keep NULL, because an UPDATE would rewrite every stored post.
ALTER TABLE segments ADD COLUMN is_backlog INT;
ALTER TABLE segments ADD COLUMN quotes_field TEXT;
UPDATE segments SET quotes_field = 'examples' WHERE topic = 'alerts';
CREATE INDEX tombstones ON seen (key) WHERE erased_at IS NOT NULL;
-- `mentions` now covers retweets and dead letters, so the next deletion indexes every record again.
UPDATE topics SET indexed = 0;
CREATE TABLE feedback (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE table_versions (name TEXT PRIMARY KEY, version INT);
CREATE TABLE scrubbing AS SELECT EXISTS (SELECT 1 FROM seen WHERE erased_at IS NOT NULL) AS is_due, 0 AS next_at;
"""


def _copy_author_deletions(connection: Connection) -> None:
    """Format 1 stored the deletions of authors only in the deletions topic."""
    query = "SELECT appended_at, body FROM segments WHERE topic = ? ORDER BY stop"
    for appended_at, body in connection.execute(query, [Topic.DELETIONS]):
        for value in msgspec.msgpack.decode(body):
            with suppress(TypeError, ValueError):  # Another program may have written anything to the topic.
                deletion = msgspec.json.decode(value, type=Deletion)
                if deletion.id is None and deletion.author_id:
                    connection.execute(
                        "INSERT OR REPLACE INTO erased_authors VALUES (?, ?, 0)", [deletion.author_id, appended_at]
                    )


MIGRATIONS = Migration(_TO_FORMAT_2, _copy_author_deletions), Migration(_TO_FORMAT_3)
