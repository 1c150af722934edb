"""The history's part in the deletion mechanism."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from tweetcat.control.erased_hashtags import read_erased_hashtags
from tweetcat.control.erasure import DeletionBatch
from tweetcat.log import Log, Position, Topic
from tweetcat.log.deletions import get_post_subjects, parse_post_header
from tweetcat.records import LabeledPost
from tweetcat.settings import Settings
from tweetcat_dashboard.history.counts import add_post_counts, delete_label_counts, replace_post_counts
from tweetcat_dashboard.history.database import History, get_history_path, read_position, write_position
from tweetcat_dashboard.history.dead_letters import remove_settled_dead_letters
from tweetcat_dashboard.history.labels import delete_labels
from tweetcat_dashboard.history.rows import count_field_names, read_posts_and_times, update_posts
from tweetcat_dashboard.history.sensitive import count_marked_tags
from tweetcat_dashboard.history.tables import (
    ALL_TIME,
    ANY_BLOCK,
    hash_author_id,
    hash_id,
    insert_all,
    select_integers,
    to_json_array,
)

_IN_ARRAY = "IN (SELECT value FROM json_each(?))"
_HAS_NAME = f"json_extract(value, '$.label') {_IN_ARRAY}"
_NAMES_QUERY = f"""SELECT label FROM counts WHERE step = {ALL_TIME} AND bucket = 0
    UNION SELECT label FROM missed UNION SELECT tag FROM marked_tags"""
#: The keys in `positions` of the last publication of erased hashtags that was applied, and the last indexed `seq`.
_ERASED_HASHTAGS_KEY, _RETWEETS_KEY = "erased-hashtags", "retweets"
_decode = msgspec.json.Decoder(LabeledPost).decode


class HistoryEraser:
    """A `TextStore` on the history's writer connection."""

    def __init__(self, db: sqlite3.Connection, log: Log) -> None:
        self._db, self._log = db, log

    def get_deletions_position(self) -> Position | None:
        return read_position(self._db, self._log, Topic.DELETIONS)

    def erase(self, deletions: DeletionBatch) -> list[LabeledPost]:
        with self._db:
            _index_retweets(self._db)
        posts, times = _find_covered_posts(self._db, deletions)
        if posts:  # Kafka appends no deletions for the retweets of these posts, as the embedded log does.
            posts, times = _find_covered_posts(self._db, deletions.add_copies(posts.values()))
        with self._db:
            write_position(self._db, Topic.DELETIONS, deletions.position)
            if posts:
                _erase_posts(self._db, posts, times)
        return list(posts.values())

    def apply_erased_hashtags(self) -> None:
        """Call it when the history has caught up with the log, since Kafka's records keep their labels."""
        if erased := read_erased_hashtags(self._log, _read_number(self._db, _ERASED_HASHTAGS_KEY)):
            names = erased.select(name for (name,) in self._db.execute(_NAMES_QUERY))
            if hashtags := {name for name in names if not _has_other_uses(self._db, name)}:
                self.erase_hashtags(hashtags)
            with self._db:
                _write_number(self._db, _ERASED_HASHTAGS_KEY, erased.last_position)

    def erase_hashtags(self, hashtags: set[str]) -> None:
        """Remove hashtags that only deleted posts had, including from the other posts that were labelled with them."""
        db, names = self._db, to_json_array(hashtags)
        named_names = {name for (name,) in db.execute("SELECT label FROM once_named")}
        seqs = select_integers(db, f"SELECT DISTINCT seq FROM labels WHERE label {_IN_ARRAY}", [names])
        old_posts, times = read_posts_and_times(db, seqs.tolist())
        posts = {
            seq: replace(post, labels=[label for label in post.labels if label.named or label.label not in hashtags])
            for seq, post in old_posts.items()
        }
        with db:
            db.execute("UPDATE vacuuming SET is_due = 1")
            update_posts(db, old_posts, posts)
            replace_post_counts(db, old_posts.values(), posts.values(), times)
            for name in hashtags - named_names:
                delete_label_counts(db, name)
            db.execute(f"DELETE FROM missed WHERE label {_IN_ARRAY}", [names])
            db.execute(f"DELETE FROM marked_tags WHERE tag {_IN_ARRAY}", [names])
            remaining_labels = f"SELECT json_group_array(json(value)) FROM json_each(labels) WHERE NOT {_HAS_NAME}"
            has_name = f"EXISTS (SELECT 1 FROM json_each(labels) WHERE {_HAS_NAME})"
            db.execute(f"UPDATE displaced SET labels = ({remaining_labels}) WHERE {has_name}", [names, names])


def _index_retweets(db: sqlite3.Connection) -> None:
    """Bring `retweets` up to date. This is done here, so that a history without deletions does not pay for it."""
    last_seq = _read_number(db, _RETWEETS_KEY)
    rows: list[tuple[int, int]] = []
    for seq, record in db.execute("SELECT seq, record FROM posts WHERE seq > ? ORDER BY seq", [last_seq]):
        last_seq, post = seq, parse_post_header(record)
        ids, authors, _ = get_post_subjects(post)
        if len(ids) > 1 or post.original_author_id:
            rows += [(seq, hash_id(name)) for name in {*ids, *authors} - {post.id}]
    insert_all(db, "INSERT OR IGNORE INTO retweets VALUES {}", rows)
    _write_number(db, _RETWEETS_KEY, last_seq)


def _find_covered_posts(db: sqlite3.Connection, deletions: DeletionBatch) -> tuple[dict[int, LabeledPost], list[float]]:
    """Return the posts by `seq`, and their times in the same order."""
    keys_by_condition = {
        f"{ANY_BLOCK} AND key {_IN_ARRAY}": map(hash_id, deletions.ids),
        f"{ANY_BLOCK} AND author {_IN_ARRAY}": map(hash_author_id, deletions.authors),
        f"seq IN (SELECT seq FROM retweets WHERE original {_IN_ARRAY})": map(
            hash_id, [*deletions.ids, *deletions.authors]
        ),
    }
    posts, times = {}, {}
    for condition, keys in keys_by_condition.items():
        query = f"SELECT seq, at, record FROM posts WHERE {condition}"
        for seq, timestamp, record in db.execute(query, [to_json_array(keys)]).fetchall():
            if deletions.covers(post := _decode(record)):
                posts[seq], times[seq] = post, timestamp
    return posts, list(times.values())


def _has_other_uses(db: sqlite3.Connection, hashtag: str) -> bool:
    """The history can outlast the log. One use by a pruned post is taken to be the deleted post's."""
    query = f"""SELECT 1 FROM labels WHERE label = ?1 AND NOT inferred UNION ALL
        SELECT 1 FROM counts WHERE step = {ALL_TIME} AND bucket = 0 AND label = ?1 AND posts - inferred > 1"""
    return bool(db.execute(query, [hashtag]).fetchone())


def _erase_posts(db: sqlite3.Connection, posts: dict[int, LabeledPost], times: list[float]) -> None:
    """Remove `posts` and their share of every count, and then each label that no other post has had."""
    db.execute("UPDATE vacuuming SET is_due = 1")
    for table in "posts", "displaced":
        db.execute(f"DELETE FROM {table} WHERE seq {_IN_ARRAY}", [to_json_array(posts)])
    db.execute(
        f"DELETE FROM missed WHERE key {_IN_ARRAY}", [to_json_array(hash_id(post.id) for post in posts.values())]
    )
    delete_labels(db, posts)
    count_field_names(db, posts.values(), -1)
    count_marked_tags(db, posts.values(), -1)
    add_post_counts(db, posts.values(), times, -1)
    names = {label.label for post in posts.values() for label in post.labels}
    unused_query = f"""SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM labels WHERE label = value)
        AND NOT EXISTS (SELECT 1 FROM counts WHERE step = {ALL_TIME} AND bucket = 0 AND label = value AND posts > 0)"""
    for (name,) in db.execute(unused_query, [to_json_array(names)]).fetchall():
        delete_label_counts(db, name)


def _read_number(db: sqlite3.Connection, key: str) -> int:
    row = db.execute("SELECT position FROM positions WHERE topic = ?", [key]).fetchone()
    return row[0] if row else 0


def _write_number(db: sqlite3.Connection, key: str, number: int) -> None:
    db.execute("REPLACE INTO positions VALUES (?, ?)", [key, number])


def vacuum_file_if_due(db: sqlite3.Connection) -> bool:
    """Rewrite the file if text has been erased since the last rewrite, and return whether it did.

    `secure_delete` zeroes a deleted row, but not the stale copies that SQLite leaves when it rebalances pages.
    """
    if not db.execute("SELECT is_due FROM vacuuming").fetchone()[0]:
        return False
    db.executescript("VACUUM; UPDATE vacuuming SET is_due = 0")
    return True


@contextmanager
def open_idle_store(settings: Settings, log: Log) -> Iterator[HistoryEraser | None]:
    """Yield None if there is no history, or if a running dashboard holds it and so erases by itself."""
    if not (path := get_history_path(settings)).exists():
        yield None
        return
    with History(path).open_writer() as db:
        yield HistoryEraser(db, log) if db else None
        if db:
            HistoryEraser(db, log).apply_erased_hashtags()
            with db:
                remove_settled_dead_letters(db, log)
            vacuum_file_if_due(db)
