"""The labels of a batch of posts, as columns."""

import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np

from tweetcat.records import LabeledPost
from tweetcat_dashboard.history.tables import insert_all, insert_columns

_NO_SCORE = -1.0


class LabelColumns(NamedTuple):
    """All but `post_count` have an element for each label of each post."""

    post_count: int
    post_indices: np.ndarray
    names: list[str]
    scores: np.ndarray
    #: Whether the model predicted the label without the author having written its hashtag.
    is_inferred: np.ndarray

    @classmethod
    def from_posts(cls, posts: Collection[LabeledPost]) -> Self:
        labels = [label for post in posts for label in post.labels]
        # A tag that is too rare to be a category can still be predicted for a post that carries it.
        is_inferred = [
            label.origin == "text" and label.label not in post.hashtags for post in posts for label in post.labels
        ]
        return cls(
            len(posts),
            np.repeat(np.arange(len(posts)), np.array([len(post.labels) for post in posts], int)),
            [label.label for label in labels],
            np.array([label.score for label in labels], float),
            np.array(is_inferred, bool),
        )

    def get_top_scores(self) -> tuple[list[float], list[float]]:
        """Return the posts' `score` and `inferred_score` columns."""
        scores, inferred_scores = np.full((2, self.post_count), _NO_SCORE)
        np.maximum.at(scores, self.post_indices, self.scores)
        np.maximum.at(inferred_scores, self.post_indices[self.is_inferred], self.scores[self.is_inferred])
        return scores.tolist(), inferred_scores.tolist()


def insert_labels(db: sqlite3.Connection, seqs: Sequence[int], labels: LabelColumns) -> None:
    label_seqs, is_inferred = np.array(seqs)[labels.post_indices].tolist(), labels.is_inferred.astype(int).tolist()
    insert_columns(
        db, "INSERT OR IGNORE INTO labels VALUES {}", labels.names, label_seqs, is_inferred, labels.scores.tolist()
    )


def delete_labels(db: sqlite3.Connection, posts: dict[int, LabeledPost]) -> None:
    rows = [(label.label, seq) for seq, post in posts.items() for label in post.labels]
    insert_all(db, "DELETE FROM labels WHERE (label, seq) IN (SELECT * FROM (VALUES {}))", rows)
