"""Rescores retained posts, so that the whole history has the named labels of one model."""

import sqlite3
from collections.abc import Sequence
from copy import copy

import msgspec

from tweetcat.control.feedback.categories import compute_digest
from tweetcat.records import Label, LabeledPost, encode
from tweetcat.runtime.clock import Clock
from tweetcat.trends.results import Relabeler
from tweetcat_dashboard.history.counts import delete_label_counts, replace_post_counts
from tweetcat_dashboard.history.posts import get_last_seq
from tweetcat_dashboard.history.rows import read_posts_and_times, update_posts
from tweetcat_dashboard.history.tables import insert_all, select_all, select_integers

_BATCH_SIZE = 4000
#: The cooldown after a pass, as a multiple of its duration. Changed definitions skip the cooldown. Without it, a long
#: history and frequent verdicts would occupy a core permanently.
_COOLDOWN_FACTOR = 3


def update_named_labels(db: sqlite3.Connection, relabeler: Relabeler, posts: dict[int, LabeledPost]) -> list[int]:
    """Replace the named labels of `posts` in place, and return the sequence numbers of those that changed.

    A named category displaces the hashtag label of the same name. That label is stored in `displaced`, and restored if
    the category is deleted.
    """
    query = "SELECT json_array(seq, json(labels)) FROM displaced WHERE seq BETWEEN ? AND ?"
    displaced = msgspec.convert(dict(select_all(db, query, [min(posts), max(posts)])), dict[int, list[Label]])
    hashtag_labels = [_get_hashtag_labels(post, displaced.get(seq, ())) for seq, post in posts.items()]
    old_label_lists = [post.labels for post in posts.values()]
    relabeler.relabel_posts(list(posts.values()), hashtag_labels)
    changed, displaced_rows = [], []
    for (seq, post), post_hashtag_labels, old_labels in zip(
        posts.items(), hashtag_labels, old_label_lists, strict=True
    ):
        if post_hashtag_labels:
            displaced_labels = [label for label in post_hashtag_labels if label not in post.labels]
            if displaced_labels != displaced.get(seq, []):
                displaced_rows.append((seq, encode(displaced_labels).decode()))
        if post.labels != old_labels:
            changed.append(seq)
    insert_all(db, "REPLACE INTO displaced VALUES {}", displaced_rows)
    return changed


def _get_hashtag_labels(post: LabeledPost, displaced: Sequence[Label]) -> list[Label]:
    labels = [label for label in post.labels if not label.named]
    return sorted([*labels, *displaced], key=lambda label: -label.score) if displaced else labels


def count_pending_rescoring(db: sqlite3.Connection) -> int:
    """Return the approximate number of posts not yet scored for the current definitions."""
    query = "SELECT max(0, next_seq - coalesce((SELECT min(seq) - 1 FROM posts), 0)) * redefined FROM rescoring"
    return db.execute(query).fetchone()[0]


class Rescorer:
    """Rescores the history from the newest post to the oldest, and resumes after a restart."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pass_seconds = self._cooldown_until = 0.0

    def rescore_batch(self, db: sqlite3.Connection, relabeler: Relabeler) -> bool:
        """Rescore one batch, and return whether the pass has more."""
        started = self._clock.get_monotonic_time()
        with db:
            if not (next_seq := self._get_next_seq(db, relabeler)):
                return False
            next_seq = _rescore_batch(db, relabeler, next_seq)
            db.execute("UPDATE rescoring SET next_seq = ?", [next_seq])
            if not next_seq:
                _drop_deleted_categories(db, relabeler)
        self._pass_seconds += self._clock.get_monotonic_time() - started
        if not next_seq:
            self._pass_seconds, self._cooldown_until = (
                0,
                self._clock.get_monotonic_time() + _COOLDOWN_FACTOR * self._pass_seconds,
            )
        return bool(next_seq)

    def _get_next_seq(self, db: sqlite3.Connection, relabeler: Relabeler) -> int:
        """Start a pass if one is due. A refit does not restart a pass, or the oldest posts might never be reached."""
        named = relabeler.models.named
        # A definition's examples may be the text of posts, so only a digest is stored.
        model, digest = (named.stored.name, compute_digest(encode(named.definitions).decode())) if named else (None, "")
        last_model, last_digest, next_seq = db.execute("SELECT model, digest, next_seq FROM rescoring").fetchone()
        redefined = digest != last_digest
        if redefined or (
            model != last_model and not next_seq and self._clock.get_monotonic_time() >= self._cooldown_until
        ):
            next_seq = get_last_seq(db)
            db.execute(
                "UPDATE rescoring SET model = ?, digest = ?, next_seq = ?, redefined = ?",
                (model, digest, next_seq, redefined),
            )
            rows = [(name, relabeler.categories.get_id(name)) for name in relabeler.list_named_categories()]
            insert_all(db, "REPLACE INTO once_named VALUES {}", rows)
        return next_seq


def _rescore_batch(db: sqlite3.Connection, relabeler: Relabeler, max_seq: int) -> int:
    """Rescore one batch of posts with `seq <= max_seq`. Return the next `max_seq`, or 0 at the end."""
    query = "SELECT seq FROM posts WHERE seq <= ? ORDER BY seq DESC LIMIT ?"
    if not (seqs := select_integers(db, query, [max_seq, _BATCH_SIZE]).tolist()):
        return 0
    old_posts, times = read_posts_and_times(db, seqs)
    posts, times_by_seq = {seq: copy(post) for seq, post in old_posts.items()}, dict(zip(old_posts, times, strict=True))
    changed_posts = {seq: posts[seq] for seq in update_named_labels(db, relabeler, posts)}
    replaced_posts = {seq: old_posts[seq] for seq in changed_posts}
    update_posts(db, replaced_posts, changed_posts)
    replace_post_counts(
        db, replaced_posts.values(), changed_posts.values(), [times_by_seq[seq] for seq in changed_posts]
    )
    return min(seqs) - 1 if len(seqs) == _BATCH_SIZE else 0


def _drop_deleted_categories(db: sqlite3.Connection, relabeler: Relabeler) -> None:
    """Delete the counts of deleted categories, which still include pruned posts that could not be rescored."""
    current_names = relabeler.list_named_categories()
    for (name,) in db.execute("SELECT label FROM once_named").fetchall():
        if name not in current_names:
            db.execute("DELETE FROM once_named WHERE label = ?", [name])
            if not db.execute("SELECT 1 FROM labels WHERE label = ?", [name]).fetchone():
                delete_label_counts(db, name)
