"""Ranks the latest retained posts against a draft definition, by static embeddings and by words."""

import logging
import math
import sqlite3
import threading
from typing import Literal, NamedTuple

import numpy as np

from tweetcat.errors import EncoderError
from tweetcat.models.encoders.static import StaticEncoder, load_static_encoder, select_encoders
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.settings.learning import NO_ENCODER
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.posts import PostFilter, count_posts, get_last_seq
from tweetcat_dashboard.history.tables import select_all, select_integers, to_json_array
from tweetcat_dashboard.named.words import MAX_POSTS, rank_posts, score_by_words

logger = logging.getLogger(__name__)

_BATCH_SIZE = 5000
#: Only this many characters of a post are embedded.
_MAX_CHARACTERS = 1000
#: The index is freed this long after the last request. A failed load of the encoder is retried after the same time.
IDLE_SECONDS = 600
#: The index is incomplete below this fraction of the posts. A live feed never reaches 1.
_MIN_COVERAGE = 0.99
#: The weights of the lexical score (0 to 1) and of the similarity to an `exclude` item, relative to the cosine.
_WORDS_WEIGHT, _EXCLUDE_WEIGHT = 0.2, 1.0
#: The maximum number of examples, and of `exclude` items, that are embedded.
_MAX_ITEMS = 20

MatchMethod = Literal["words", "meaning"]


class Matches(NamedTuple):
    #: Best first.
    seqs: list[int]
    method: MatchMethod
    #: True while the encoder is loading or the index is incomplete.
    is_improving: bool


class _EmbeddingIndex:
    """A unit vector for each of the latest `MAX_POSTS` posts. One thread calls `update`, and any may call `score`."""

    def __init__(self, encoder: StaticEncoder) -> None:
        self._encoder, self._lock = encoder, threading.Lock()
        #: 0 marks a free row.
        self._seqs = np.zeros(MAX_POSTS, np.int64)
        self._vectors = np.zeros((MAX_POSTS, encoder.dimensions), np.float32)
        #: Vectors are centred on their mean, so that what all posts share does not count.
        self._mean = np.zeros(encoder.dimensions, np.float32)
        #: The reciprocal of each centred vector's norm, or 0 for a free row or a post with no known token.
        self._inverse_norms = np.zeros(MAX_POSTS, np.float32)
        self._history_version: tuple[int, int] | None = None

    def update(self, db: sqlite3.Connection) -> bool:
        """Evict posts that are no longer retained, embed a batch of new ones, and return whether more are pending."""
        if (version := (get_last_seq(db), count_posts(db, PostFilter()))) == self._history_version:
            return False
        retained = select_integers(db, "SELECT seq FROM posts ORDER BY seq DESC LIMIT ?", [MAX_POSTS])
        missing = retained[~np.isin(retained, self._seqs)]
        rows = select_all(
            db,
            """SELECT json_array(seq, substr(json_extract(CAST(record AS TEXT), '$.text'), 1, ?))
               FROM json_each(?) CROSS JOIN posts ON seq = value""",
            (_MAX_CHARACTERS, to_json_array(missing[:_BATCH_SIZE].tolist())),
        )
        vectors = self._encoder.embed([text for _, text in rows])
        is_free = ~np.isin(self._seqs, retained)
        evicted_rows, new_rows = is_free & (self._seqs > 0), np.flatnonzero(is_free)[: len(rows)]
        with self._lock:
            self._seqs[evicted_rows], self._vectors[evicted_rows] = 0, 0
            self._seqs[new_rows], self._vectors[new_rows] = [seq for seq, _ in rows], vectors
            has_vector = np.einsum("ij,ij->i", self._vectors, self._vectors)  # 1 or 0.
            self._mean = mean = has_vector @ self._vectors / max(float(has_vector.sum()), 1)
            self._inverse_norms = has_vector / np.sqrt(np.maximum(1 - 2 * (self._vectors @ mean) + mean @ mean, 1e-4))
        self._history_version = version if len(missing) <= _BATCH_SIZE else None
        return self._history_version is None

    def score(self, seqs: np.ndarray, name: str, definition: Definition) -> tuple[np.ndarray, int]:
        """Return the similarity of each of `seqs` (0 if it is not embedded), and the number that are embedded."""
        fields = name, definition.description, ", ".join(definition.keywords), " ".join(definition.tags)
        positives = self._embed([*fields, *definition.examples[:_MAX_ITEMS]])
        negatives = self._embed([*definition.exclude[:_MAX_ITEMS]])
        with self._lock:
            _, positions, rows = np.intersect1d(seqs, self._seqs, return_indices=True)
            query = _normalize((positives - self._mean).sum(axis=0))
            # Only an `exclude` item's component orthogonal to the query distinguishes it from the category.
            negatives -= self._mean
            directions = np.vstack([query, _normalize(negatives - np.outer(negatives @ query, query))])
            cosines = (directions @ self._vectors.T - (directions @ self._mean)[:, None]) * self._inverse_norms
        scores = np.zeros(len(seqs))
        scores[positions] = (cosines[0] - _EXCLUDE_WEIGHT * cosines[1:].max(axis=0, initial=0))[rows]
        return scores, len(rows)

    def _embed(self, texts: list[str]) -> np.ndarray:
        """Omit the texts that have no known token."""
        vectors = self._encoder.embed(texts)
        return vectors[vectors.any(axis=1)]


class DraftMatcher:
    """`poll` loads the encoder and maintains the index in the background, and only after a request by meaning."""

    def __init__(self, history: History, settings: Settings, clock: Clock) -> None:
        self._history, self._settings, self._clock = history, settings, clock
        self._index: _EmbeddingIndex | None = None
        self._requested_at = -math.inf
        self._has_failed = settings.encoder == NO_ENCODER
        self._retry_at = -math.inf

    def find_matches(self, db: sqlite3.Connection, name: str, definition: Definition, method: MatchMethod) -> Matches:
        """Never waits for the encoder. Only posts that are retained in the snapshot `db` are returned."""
        seqs, word_scores = score_by_words(db, name, definition)
        if method == "words":
            return Matches(rank_posts(seqs, word_scores), "words", False)
        self._requested_at = self._clock.get_monotonic_time()
        if (index := self._index) is None:
            return Matches(rank_posts(seqs, word_scores), "words", not self._has_failed)
        similarities, embedded_count = index.score(seqs, name, definition)
        ranking = rank_posts(seqs, similarities + _WORDS_WEIGHT * word_scores)
        return Matches(ranking, "meaning" if embedded_count else "words", embedded_count < _MIN_COVERAGE * len(seqs))

    def poll(self) -> bool:
        """Return whether more posts are waiting to be embedded."""
        now = self._clock.get_monotonic_time()
        if now > self._requested_at + IDLE_SECONDS:
            self._index = None
        elif self._index is None and now >= self._retry_at:
            encoder = self._load_encoder()
            self._index = _EmbeddingIndex(encoder) if encoder else None
            self._has_failed, self._retry_at = not encoder, now + IDLE_SECONDS * (not encoder)
        if self._index is None:
            return False
        with self._history.open_snapshot() as db:
            return self._index.update(db)

    def _load_encoder(self) -> StaticEncoder | None:
        try:
            name, _ = select_encoders(self._settings.encoder, self._settings.language)
            return load_static_encoder(name) if name else None
        except EncoderError as error:
            logger.warning("Drafts are matched by their words alone. %s", error)
            return None


def _normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale to unit length along the last axis. A vector that is nearly zero stays nearly zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-3)
