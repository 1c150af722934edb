"""The retained posts that the review queue samples from."""

import sqlite3
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from tweetcat.models.base import Model
from tweetcat.records import Post
from tweetcat_dashboard.history.posts import read_records
from tweetcat_dashboard.history.tables import parse_integers, select_integers

_MAX_SCORED = 30_000
_BATCH_SIZE = 5000
_decode = msgspec.json.Decoder(Post).decode


@dataclass(frozen=True)
class ReviewPool:
    """`seqs` and `keys` have a row for each post. No text is stored, so deletions need not reach the pool."""

    seqs: np.ndarray
    keys: np.ndarray
    #: The rows that have scores: a random sample of at most `_MAX_SCORED`.
    scored: np.ndarray
    #: Shape `(len(scored), len(model.categories))`.
    scores: np.ndarray

    @classmethod
    def build(cls, db: sqlite3.Connection, model: Model | None) -> Self:
        seqs, keys = _read_seqs_and_keys(db)
        scored = _sample_rows(len(seqs), _MAX_SCORED if model else 0)
        score_batches = [np.empty((0, len(model.categories) if model else 0), np.float32)]
        for start in range(0, len(scored), _BATCH_SIZE):
            assert model
            posts = read_posts(db, seqs[scored[start : start + _BATCH_SIZE]])
            score_batches.append(model.predict_probabilities(list(posts.values())))
        return cls(seqs, keys, scored, np.concatenate(score_batches))


def sample_retained_posts(db: sqlite3.Connection, limit: int) -> list[Post]:
    return list(read_posts(db, sample_seqs(db, limit)).values())


def sample_seqs(db: sqlite3.Connection, limit: int) -> np.ndarray:
    seqs = select_integers(db, "SELECT seq FROM posts", [])
    return seqs[_sample_rows(len(seqs), limit)]


def read_posts(db: sqlite3.Connection, seqs: np.ndarray) -> dict[int, Post]:
    """Return the retained posts among `seqs`, in the order of `seqs`."""
    return {seq: _decode(record) for seq, record in read_records(db, seqs.tolist()).items()}


def read_texts(db: sqlite3.Connection, seqs: np.ndarray) -> list[str]:
    """Return the text of each of `seqs`, or "" for a post that is no longer retained."""
    posts = read_posts(db, seqs)
    return [posts[seq].text if seq in posts else "" for seq in seqs.tolist()]


def _read_seqs_and_keys(db: sqlite3.Connection) -> list[np.ndarray]:
    """Return the `seq` and `key` columns. An index covers both, so the records are not read."""
    return list(map(parse_integers, db.execute("SELECT group_concat(seq), group_concat(key) FROM posts").fetchone()))


def _sample_rows(size: int, limit: int) -> np.ndarray:
    return np.sort(np.random.default_rng().choice(size, min(size, limit), replace=False))
