"""The review queue: the most informative posts, interleaved with a random sample."""

import sqlite3
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from tweetcat.control.feedback import Category, CategoryIndex, Draw, Feedback, sampling
from tweetcat.control.feedback.sampling import SampleProgress
from tweetcat.models.active_learning import select_posts_to_judge
from tweetcat.records import LabeledPost
from tweetcat.storage.named_model import NamedModel
from tweetcat_dashboard.history.posts import get_last_seq, read_records
from tweetcat_dashboard.history.tables import hash_id, select_integers
from tweetcat_dashboard.named.answers import LlmAnswers
from tweetcat_dashboard.named.pool import ReviewPool, read_texts
from tweetcat_dashboard.named.words import rank_posts, score_by_words

Purpose = Literal["both", "teach", "measure"]

#: The size of the near-threshold stratum (the highest-scoring unlabelled posts), as a fraction of the scored posts.
_NEAR_FRACTION = 0.05
#: The pool is rebuilt for a new model, and for new posts after `_POOL_TTL_SECONDS` or above `_MAX_POOL_GROWTH`.
_POOL_TTL_SECONDS, _MAX_POOL_GROWTH = 60, 0.1
_MAX_DRAWS = 20_000


class QueuedPost(NamedTuple):
    post: LabeledPost
    draw: Draw | None


class _Ranking(NamedTuple):
    """A subset of the pool's rows, with their scores for one category."""

    rows: np.ndarray
    scores: np.ndarray
    cutoff: float


class ReviewQueue:
    """Records its random draws, so that a verdict need not state whether it belongs to the sample."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._random = np.random.default_rng()
        self._pool: ReviewPool | None = None
        self._pool_model: NamedModel | None = None
        self._pool_seq, self._pool_built_at = 0, 0.0
        self._draw_weights: OrderedDict[tuple[str, str, float], float] = OrderedDict()

    def select_posts(
        self,
        db: sqlite3.Connection,
        named: NamedModel | None,
        answers: LlmAnswers,
        category: Category,
        count: int,
        purpose: Purpose,
    ) -> list[QueuedPost]:
        name, feedback = category.name, answers.feedback
        with self._lock:
            pool = self._get_pool(db, named)
            ranking = _rank_by_model(pool, named, feedback.categories, name) or _rank_by_words(db, pool, category)
            training_count = count * (purpose != "measure")
            sample = self._draw_sample(db, pool, ranking, feedback, name, count * (purpose != "teach"))
            disagreements = list(islice(answers.iter_disagreements(db, named, name), training_count))
            uncertain_seqs = self._select_training_seqs(db, pool, ranking, feedback, name, training_count)
            training_seqs = list(dict.fromkeys([*disagreements, *uncertain_seqs]))
            selected = _interleave_draws(training_seqs, sample, count, SampleProgress.from_feedback(feedback, name))
            records = read_records(db, list(selected))
            queued = [
                QueuedPost(msgspec.json.decode(record, type=LabeledPost), selected[seq])
                for seq, record in records.items()
            ]
            self._record_draws(queued, category)
        return queued

    def get_draw(self, post_id: str, categories: Iterable[Category]) -> Draw | None:
        """Return the post's draw for one of `categories`, under that category's current name."""
        for category in categories:
            if weight := self._draw_weights.get(_get_draw_key(post_id, category)):
                return Draw(category.name, weight)
        return None

    def _get_pool(self, db: sqlite3.Connection, named: NamedModel | None) -> ReviewPool:
        new_post_count = get_last_seq(db) - self._pool_seq
        is_expired = new_post_count > 0 and time.monotonic() > self._pool_built_at + _POOL_TTL_SECONDS
        is_stale = self._pool and (is_expired or new_post_count > _MAX_POOL_GROWTH * len(self._pool.seqs))
        if not self._pool or is_stale or named is not self._pool_model:
            self._pool = ReviewPool.build(db, named.stored.model if named else None)
            self._pool_model, self._pool_seq, self._pool_built_at = named, get_last_seq(db), time.monotonic()
        return self._pool

    def _select_training_seqs(
        self, db: sqlite3.Connection, pool: ReviewPool, ranking: _Ranking, feedback: Feedback, name: str, count: int
    ) -> list[int]:
        judged_keys = [
            hash_id(key) for key, judged in feedback.judged.items() if name in judged.labels or judged.sampled
        ]
        keys = pool.keys[ranking.rows]
        is_eligible = ~sampling.is_reserved(keys) & ~np.isin(keys, np.array(judged_keys, np.int64))
        # A post with one of the category's hashtags always has the label, so a verdict on it adds nothing.
        tagged = select_integers(db, "SELECT seq FROM labels WHERE label = ? AND NOT inferred", [name])
        is_eligible &= ~np.isin(pool.seqs[ranking.rows], tagged)
        seqs, scores = pool.seqs[ranking.rows[is_eligible]], ranking.scores[is_eligible]
        training_posts = (judged for judged in feedback.judged.values() if name in judged.labels and not judged.sampled)
        labels_by_text = {judged.post.text: judged.labels[name] for judged in training_posts}
        selected = select_posts_to_judge(
            scores, ranking.cutoff, count, self._random, lambda rows: read_texts(db, seqs[rows]), labels_by_text
        )
        return seqs[selected].tolist()

    def _draw_sample(
        self, db: sqlite3.Connection, pool: ReviewPool, ranking: _Ranking, feedback: Feedback, name: str, count: int
    ) -> list[tuple[int, Draw]]:
        drawn_keys = np.array([hash_id(sampled_post.post.id) for sampled_post in feedback.get_sample(name)], np.int64)
        is_eligible = sampling.is_reserved(pool.keys) & ~np.isin(pool.keys, drawn_keys)
        seqs, strata = pool.seqs[is_eligible], _assign_strata(db, pool, ranking, name)[is_eligible]
        draws = sampling.draw_sample(strata, count, self._random)
        return [(int(seqs[row]), Draw(name, weight)) for row, weight in draws]

    def _record_draws(self, queued: list[QueuedPost], category: Category) -> None:
        """A post that is now offered for teaching was not chosen at random, whatever an earlier queue drew."""
        for post, draw in queued:
            self._draw_weights.pop(key := _get_draw_key(post.id, category), None)
            if draw:
                self._draw_weights[key] = draw.weight
        while len(self._draw_weights) > _MAX_DRAWS:
            self._draw_weights.popitem(last=False)


def _get_draw_key(post_id: str, category: Category) -> tuple[str, str, float]:
    """A draw survives a rename, but not a merge."""
    return post_id, category.id, category.last_merged_at


def _interleave_draws(
    training_seqs: list[int], sample: list[tuple[int, Draw]], count: int, progress: SampleProgress
) -> dict[int, Draw | None]:
    """Preserve the order of both lists, since a draw's weight depends on the draws before it.

    A post that is in both lists is a draw if the queue reaches that draw.
    """
    interleaved: dict[int, Draw | None] = {}
    pending_seqs, pending_draws = deque(training_seqs), deque(sample)
    while len(interleaved) < count and (pending_seqs or pending_draws):
        if pending_draws and (progress.is_draw_due or not pending_seqs):
            seq, draw = pending_draws.popleft()
            interleaved[seq], progress = draw, progress.advance(is_draw=True)
        elif (seq := pending_seqs.popleft()) not in interleaved:
            interleaved[seq], progress = None, progress.advance(is_draw=False)
    return interleaved


def _rank_by_model(pool: ReviewPool, named: NamedModel | None, categories: CategoryIndex, name: str) -> _Ranking | None:
    """The model may predate a rename or a merge."""
    if named is None:
        return None
    model = named.stored.model
    is_match = [categories.get_current_name(label, named.stored.name) == name for label in model.categories]
    return _Ranking(pool.scored, pool.scores[:, is_match].max(axis=1), float(model.cutoff)) if any(is_match) else None


def _rank_by_words(db: sqlite3.Connection, pool: ReviewPool, category: Category) -> _Ranking:
    """Until a model has the category, score the posts that contain its words just below the cutoff."""
    matches = rank_posts(*score_by_words(db, category.definition.get_subject(category.name), category.definition))
    return _Ranking(np.arange(len(pool.seqs)), 0.49 * np.isin(pool.seqs, matches), 0.5)


def _assign_strata(db: sqlite3.Connection, pool: ReviewPool, ranking: _Ranking, name: str) -> np.ndarray:
    has_label = np.isin(pool.seqs, select_integers(db, "SELECT seq FROM labels WHERE label = ?", [name]))
    has_label[ranking.rows[ranking.scores >= ranking.cutoff]] = True
    unlabeled_rows = np.flatnonzero(~has_label[ranking.rows] & (ranking.scores > 0))
    near_rows = unlabeled_rows[np.argsort(-ranking.scores[unlabeled_rows])[: int(_NEAR_FRACTION * len(ranking.rows))]]
    strata = np.where(has_label, sampling.LABELED, sampling.OTHER)
    strata[ranking.rows[near_rows]] = sampling.NEAR
    return strata
