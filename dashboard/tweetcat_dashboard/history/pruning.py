"""Enforces the tables' size limits. Posts from files have no size limit."""

import sqlite3

from tweetcat_dashboard.history.counts import advance_horizon, read_horizons
from tweetcat_dashboard.history.periods import get_newest_time
from tweetcat_dashboard.history.tables import ALL, WEEK, select_all

#: Each step shorter than a week retains its latest buckets, up to this many rows.
MAX_ROWS_PER_STEP = 400_000
#: A bucket retains its largest categories. An open bucket retains more, since any of them may still grow.
CATEGORIES_PER_BUCKET = 1000
CATEGORIES_IN_OPEN_BUCKET = 50_000
_MAX_ROWS = {"missed": 200_000, "model_changes": 1000, "pulse": 900}
MAX_DEAD_LETTERS = 10_000


def prune(db: sqlite3.Connection, max_live_bytes: int, min_arrival_time: float | None) -> None:
    """Limit live posts to `max_live_bytes`, and delete any post that arrived before `min_arrival_time`."""
    for table, max_rows in _MAX_ROWS.items():
        db.execute(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", [max_rows])
    _prune_dead_letters(db)
    rarest_query = "SELECT tag FROM marked_tags ORDER BY posts DESC LIMIT -1 OFFSET ?"
    db.execute(f"DELETE FROM marked_tags WHERE tag IN ({rarest_query})", [CATEGORIES_IN_OPEN_BUCKET])
    if min_arrival_time is not None:
        _prune_old_posts(db, min_arrival_time)
    _prune_live_posts(db, max_live_bytes)


def _prune_dead_letters(db: sqlite3.Connection) -> None:
    oldest_query = "SELECT rowid FROM dead_letters ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    cursor = db.execute(f"DELETE FROM dead_letters WHERE rowid IN ({oldest_query})", [MAX_DEAD_LETTERS])
    if removed_count := cursor.rowcount:
        db.execute("UPDATE pruned SET dead_letters = dead_letters + ?", [removed_count])


def prune_counts(db: sqlite3.Connection) -> None:
    if (now := get_newest_time(db)) is not None:
        for step in read_horizons(db):
            _prune_step(db, step, now)


def _prune_step(db: sqlite3.Connection, step: int, now: float) -> None:
    query = "SELECT json_array(bucket, count(*)) FROM counts WHERE step = ? GROUP BY bucket ORDER BY bucket DESC"
    row_count = 0
    for bucket, size in select_all(db, query, [step]):
        limit = CATEGORIES_IN_OPEN_BUCKET if bucket <= now < bucket + step else CATEGORIES_PER_BUCKET
        if size > limit:
            db.execute(
                """DELETE FROM counts WHERE step = :step AND bucket = :bucket AND label IN (
                       SELECT label FROM counts WHERE step = :step AND bucket = :bucket
                       ORDER BY label = :all DESC, posts DESC, support DESC LIMIT -1 OFFSET :limit)""",
                {"step": step, "bucket": bucket, "all": ALL, "limit": limit},
            )
        row_count += min(size, limit)
        if step < WEEK and row_count > MAX_ROWS_PER_STEP:
            advance_horizon(db, step, bucket + step)
            break
    db.execute("DELETE FROM counts WHERE step = ? AND bucket < ?", [step, read_horizons(db)[step]])


def _prune_old_posts(db: sqlite3.Connection, min_arrival_time: float) -> None:
    first_retained_query = "SELECT seq FROM posts WHERE seen >= ? ORDER BY seq LIMIT 1"
    query = f"SELECT max(seq) FROM posts WHERE seq < coalesce(({first_retained_query}), 1 << 62)"
    if max_seq := db.execute(query, [min_arrival_time]).fetchone()[0]:
        _remove_posts(db, max_seq, "TRUE", "for_age")


def _prune_live_posts(db: sqlite3.Connection, max_live_bytes: int) -> None:
    excess_bytes = db.execute("SELECT total(size) FROM posts WHERE live").fetchone()[0] - max_live_bytes
    if excess_bytes > 0:
        cumulative_query = "SELECT seq, sum(size) OVER (ORDER BY seq) AS freed FROM posts WHERE live"
        query = f"SELECT seq FROM ({cumulative_query}) WHERE freed >= ? LIMIT 1"
        (max_seq,) = db.execute(query, [excess_bytes]).fetchone()
        _remove_posts(db, max_seq, "live", "for_size")


def _remove_posts(db: sqlite3.Connection, max_seq: int, condition: str, counter_column: str) -> None:
    removed_count = db.execute(f"DELETE FROM posts WHERE seq <= ? AND {condition}", [max_seq]).rowcount
    for table in ("labels", "displaced"):
        db.execute(f"DELETE FROM {table} WHERE seq <= ? AND seq NOT IN (SELECT seq FROM posts)", [max_seq])
    db.execute(
        f"UPDATE pruned SET last_seq = max(last_seq, ?), {counter_column} = {counter_column} + ?",
        (max_seq, removed_count),
    )
