"""Post counts and live accuracy counts, in buckets of every width."""

import sqlite3
from collections.abc import Collection, Sequence

import numpy as np

from tweetcat.control.registry import NAMED_MODELS
from tweetcat.records import LabeledPost
from tweetcat_dashboard.history.labels import LabelColumns
from tweetcat_dashboard.history.tables import ALL, ALL_TIME, STEPS, insert_columns

SUM_COLUMNS = "posts", "inferred", "unmodeled", "true_positives", "predicted", "support"
ADD_ON_CONFLICT = "ON CONFLICT DO UPDATE SET " + ", ".join(f"{name} = {name} + excluded.{name}" for name in SUM_COLUMNS)
#: Buckets of these steps are kept for only the latest `RECENT_BUCKET_COUNT` widths, since most hold one post.
RECENT_STEPS, RECENT_BUCKET_COUNT = STEPS[:2], 400

#: A skip scan, which reads one row of each bucket.
_DELETE_LABEL = """
WITH RECURSIVE buckets(start) AS (
    SELECT min(bucket) FROM counts WHERE step = :step UNION ALL
    SELECT (SELECT min(bucket) FROM counts WHERE step = :step AND bucket > start) FROM buckets WHERE start NOT NULL)
DELETE FROM counts WHERE step = :step AND bucket IN buckets AND label = :label
"""


def add_post_counts(
    db: sqlite3.Connection,
    posts: Collection[LabeledPost],
    times: Sequence[float] | np.ndarray,
    signs: int | Sequence[int] = 1,
    labels: LabelColumns | None = None,
) -> None:
    """Add `posts` to the counts, or subtract those whose sign is -1. `labels` are theirs, if already computed."""
    labels, models = labels or LabelColumns.from_posts(posts), [post.model for post in posts]
    is_unmodeled = {model: model is None or model.startswith(NAMED_MODELS.name_prefix) for model in set(models)}
    # An increment for each post, under `ALL`, and then one for each label.
    post_indices = np.append(np.arange(len(posts)), labels.post_indices)
    values = np.zeros((len(SUM_COLUMNS), len(post_indices)))
    values[0] = 1
    values[1, labels.post_indices[labels.is_inferred]] = 1
    values[1, len(posts) :] = labels.is_inferred
    values[2, : len(posts)] = list(map(is_unmodeled.get, models))
    values *= np.broadcast_to(signs, len(posts))[post_indices]
    add_counts(db, np.asarray(times)[post_indices], [ALL] * len(posts) + labels.names, values)


def replace_post_counts(
    db: sqlite3.Connection, old_posts: Collection[LabeledPost], new_posts: Collection[LabeledPost], times: list[float]
) -> None:
    add_post_counts(db, [*old_posts, *new_posts], times * 2, [-1] * len(times) + [1] * len(times))


def add_counts(db: sqlite3.Connection, times: np.ndarray, labels: Sequence[str], values: np.ndarray) -> None:
    """Add increments to the buckets of every step. `values` has shape `(len(SUM_COLUMNS), len(labels))`."""
    if not labels:
        return
    names = np.array(sorted(set(labels)), object)
    indices_by_name = dict(zip(names, range(len(names)), strict=True))
    starts, indices = times.astype(np.int64), np.fromiter(map(indices_by_name.get, labels), np.int64)
    # Each step's buckets are summed from those of the narrower step before it.
    for step, horizon in read_horizons(db).items():
        keys, groups = np.unique(starts // step * len(names) + indices, return_inverse=True)
        starts, indices = keys // len(names) * step, keys % len(names)
        values = np.array([np.bincount(groups, column) for column in values])
        is_written = (starts >= horizon) & values.any(axis=0)
        columns = starts[is_written].tolist(), names[indices[is_written]].tolist(), *values[:, is_written].tolist()
        insert_columns(
            db, f"INSERT OR FAIL INTO counts VALUES {{}} {ADD_ON_CONFLICT}", [step] * len(columns[0]), *columns
        )


def delete_label_counts(db: sqlite3.Connection, label: str) -> None:
    db.executemany(_DELETE_LABEL, [{"step": step, "label": label} for step in (*STEPS, ALL_TIME)])


def read_horizons(db: sqlite3.Connection) -> dict[int, int]:
    """Return, for each step in ascending order, the time from which its buckets are complete."""
    return dict(db.execute("SELECT step, start FROM horizons"))


def advance_horizon(db: sqlite3.Connection, step: int, timestamp: float) -> None:
    db.execute("UPDATE horizons SET start = max(start, ?) WHERE step = ?", (int(timestamp // step * step), step))
