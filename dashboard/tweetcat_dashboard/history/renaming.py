"""Follows the renames and merges of named categories, in the retained posts and in the counts of pruned ones."""

import sqlite3
from collections.abc import Iterator, Mapping

import msgspec

from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.records import Label, LabeledPost
from tweetcat_dashboard.history.counts import (
    ADD_ON_CONFLICT,
    SUM_COLUMNS,
    add_post_counts,
    delete_label_counts,
)
from tweetcat_dashboard.history.rows import read_posts_and_times, update_posts
from tweetcat_dashboard.history.tables import select_integers, to_json_array

_BATCH_SIZE = 4000


def apply_renames(db: sqlite3.Connection, categories: CategoryIndex) -> None:
    """Give every stored named label its current name. Call it in a transaction."""
    if db.execute("SELECT renames FROM rescoring").fetchone()[0] == categories.revision:
        return
    db.execute("UPDATE rescoring SET renames = ?", [categories.revision])
    stored_ids = dict(db.execute("SELECT label, category_id FROM once_named"))
    former_names = {name for category in categories.by_id.values() for name in category.former_names}
    new_names = {}
    for name in former_names | stored_ids.keys():
        current_name = categories.get_current_name_by_id(stored_ids.get(name) or categories.get_id(name))
        if current_name and current_name != name:
            new_names[name] = current_name
    query = "SELECT DISTINCT seq FROM labels WHERE label IN (SELECT value FROM json_each(?))"
    seqs = select_integers(db, query, [to_json_array(new_names)]).tolist()

    # With the retained posts subtracted, the counts that remain under an old name are those of pruned posts.
    for posts, times in _iter_batches(db, seqs):
        add_post_counts(db, posts.values(), times, -1)
    _move_counts(db, {name: new_names[name] for name in new_names.keys() & stored_ids.keys()}, categories)
    for posts, times in _iter_batches(db, seqs):
        renamed_posts = {seq: _rename_labels(post, new_names) for seq, post in posts.items()}
        update_posts(db, posts, renamed_posts)
        add_post_counts(db, renamed_posts.values(), times)


def _iter_batches(db: sqlite3.Connection, seqs: list[int]) -> Iterator[tuple[dict[int, LabeledPost], list[float]]]:
    for start in range(0, len(seqs), _BATCH_SIZE):
        yield read_posts_and_times(db, seqs[start : start + _BATCH_SIZE])


def _rename_labels(post: LabeledPost, new_names: Mapping[str, str]) -> LabeledPost:
    """Of several labels with one name, the named one with the highest score remains."""
    labels: dict[str, Label] = {}
    for label in sorted(post.labels, key=lambda label: (not label.named, -label.score)):
        name = new_names.get(label.label, label.label) if label.named else label.label
        labels.setdefault(name, msgspec.structs.replace(label, label=name))
    return msgspec.structs.replace(post, labels=sorted(labels.values(), key=lambda label: -label.score))


def _move_counts(db: sqlite3.Connection, new_names: Mapping[str, str], categories: CategoryIndex) -> None:
    """All names move at once, since two categories may have exchanged theirs."""
    rows = db.execute(
        f"""SELECT step, bucket, label, {", ".join(SUM_COLUMNS)} FROM counts
            WHERE posts > 0 AND label IN (SELECT value FROM json_each(?))""",
        [to_json_array(new_names)],
    ).fetchall()
    for name in new_names:
        delete_label_counts(db, name)
        db.execute("DELETE FROM once_named WHERE label = ?", [name])
    db.executemany(
        f"INSERT INTO counts VALUES (?, ?, ?, {', '.join('?' * len(SUM_COLUMNS))}) {ADD_ON_CONFLICT}",
        [(step, bucket, new_names[name], *sums) for step, bucket, name, *sums in rows],
    )
    db.executemany(
        "REPLACE INTO once_named VALUES (?, ?)", [(name, categories.get_id(name)) for name in new_names.values()]
    )
