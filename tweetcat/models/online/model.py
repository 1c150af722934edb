"""The `stream` method.

For each post it retrieves candidate tags from the SVMs and from online statistics (word counts, similar posts, the
author's history and trends), and a small network reranks them into probabilities. Online corrections then learn from
its errors.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.models.base import Arrays, OnlineModel, Predictions, Progress
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.linear.calibration import sigmoid
from tweetcat.models.linear.evidence import build_word_evidence
from tweetcat.models.linear.scorer import Svms
from tweetcat.models.online.candidates import CandidateTags, Replay
from tweetcat.models.online.corrections import MAX_DRIFT, SLOT_COUNT, Corrections, UpdateSchedule
from tweetcat.models.online.explaining import explain_candidate, find_word_in_name
from tweetcat.models.online.fitting import fit_recent_svms, fit_reranker_and_cutoff, replay_latest
from tweetcat.models.online.lessons import HashedPosts, Lesson, hash_posts
from tweetcat.models.online.reranker import Reranker
from tweetcat.models.online.statistics import OnlineStatistics
from tweetcat.models.threads import ReadWriteLock
from tweetcat.models.validation import Parameters, require, require_array
from tweetcat.records import Evidence, Post
from tweetcat.text.hashtags import get_visible_texts
from tweetcat.text.terms import find_terms
from tweetcat.text.tokens import ALL_TAGS, analyze, analyze_in_batches

MIN_POSTS = 50
#: A new tag becomes a category only once about this many accounts have used it.
_MIN_AUTHORS = 2.0
#: The corrections train on only the first posts of each lesson, since those must be rescored.
_MAX_CORRECTION_POSTS = 64
#: Each scoring stage has large tables, and a large batch keeps them in the CPU cache.
_SCORING_BATCH_SIZE = 4096


class _StreamParameters(Parameters):
    min_uses: int
    drift: Annotated[float, msgspec.Meta(ge=-MAX_DRIFT, le=MAX_DRIFT)]
    tags: list[str]


class _ScoredCandidates(NamedTuple):
    """A batch's candidates, with the reranker's logits and the corrections to them."""

    candidates: CandidateTags
    logits: np.ndarray
    shifts: np.ndarray


@dataclass(eq=False)
class StreamModel(OnlineModel):
    method = "stream"

    categories: list[str]
    cutoff: float
    always_label: bool
    min_uses: int
    svms: Svms
    statistics: OnlineStatistics
    reranker: Reranker
    corrections: Corrections

    def __post_init__(self) -> None:
        self._columns = {category: column for column, category in enumerate(self.categories)}
        self._svm_tags = self.statistics.encode_tags(self.categories)
        #: Guards `statistics` and `corrections`, the only mutable state.
        self._lock = ReadWriteLock()

    @classmethod
    def fit(cls, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Self:
        """Replay the posts in order, so that the reranker trains only on prequential features."""
        categories = _select_categories(examples, options)
        svms, margins = fit_recent_svms(examples, categories, options, progress, with_margins=True)
        statistics, hashed, tags = _prepare_statistics(examples, categories)
        candidates = replay_latest(statistics, hashed, tags, margins, statistics.encode_tags(categories), options.seed)
        replay_start = len(tags) - len(margins)
        reranker, cutoff = fit_reranker_and_cutoff(candidates, tags[replay_start:], options)
        components = svms, statistics, reranker, Corrections.create_empty()
        model = cls(categories, cutoff, options.always_label, options.min_uses, *components)
        model._train_corrections(hashed.slice_posts(replay_start, len(tags)), candidates, tags[replay_start:])
        return model

    def refit(self, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Self:
        """Reuse the reranker and the cut-off, which depend on feature values and not on any word, author or tag."""
        categories = _select_categories(examples, options)
        with ThreadPoolExecutor(1) as pool:
            svm_future = pool.submit(fit_recent_svms, examples, categories, options, progress, with_margins=False)
            statistics, hashed, tags = _prepare_statistics(examples, categories)
            statistics.add_posts(hashed, tags)
        svms, corrections = svm_future.result()[0], Corrections.create_empty(self.drift)
        return replace(self, categories=categories, svms=svms, statistics=statistics, corrections=corrections)

    @property
    def drift(self) -> float:
        return float(self.corrections.drift[0])

    def apply_lesson(self, lesson: Lesson) -> None:
        with self._lock.lock_for_writing():
            tags = self.statistics.encode_labels(lesson.labels)
            sample = lesson.hashed.slice_posts(0, _MAX_CORRECTION_POSTS)
            margins = self.svms.compute_margins_from_hashes(sample.offsets, sample.hashes)
            self._train_corrections(sample, self.statistics.find_candidate_tags(sample, margins, self._svm_tags), tags)
            self.statistics.add_posts(lesson.hashed, tags)

    def _train_corrections(self, hashed: HashedPosts, candidates: CandidateTags, tags: np.ndarray) -> None:
        logits, schedule = self.reranker.compute_logits(candidates), UpdateSchedule.from_posts(hashed, is_update=True)
        self.corrections.apply_schedule(hashed, candidates, logits, candidates.match_tags(tags), schedule)

    def replay(
        self, posts: Sequence[Post], lesson: Lesson, learned_counts: np.ndarray, post_indices: np.ndarray
    ) -> Predictions:
        hashed, lesson_rows = Lesson.from_posts(posts, []).hashed, np.flatnonzero(post_indices >= 0)
        margins = self.svms.compute_margins_from_hashes(hashed.offsets, hashed.hashes)
        # The corrections train on each post when the statistics do, using its candidates from prediction time.
        order = np.argsort(np.append(learned_counts, lesson_rows), kind="stable")
        schedule = UpdateSchedule(
            np.append(np.arange(len(posts)), post_indices[lesson_rows])[order], order >= len(posts)
        )
        with self._lock.lock_for_writing():
            tags = self.statistics.encode_labels(lesson.labels)
            candidates = self.statistics.replay(
                hashed, margins, self._svm_tags, Replay(lesson.hashed, tags, learned_counts)
            )
            true_tags = np.zeros((len(posts), tags.shape[1]), tags.dtype)
            true_tags[post_indices[lesson_rows]] = tags[lesson_rows]
            logits = self.reranker.compute_logits(candidates)
            shifts = self.corrections.apply_schedule(
                hashed, candidates, logits, candidates.match_tags(true_tags), schedule
            )
            scored = _ScoredCandidates(candidates, logits, shifts)
            if self.always_label:
                return self._select_labels(self._build_score_matrix(scored))
            predicted = self._apply_cutoff(scored, np.zeros(len(posts), bool), 0)
        return Predictions.rank(len(posts), [predicted], self.statistics.names)

    def filter_categories(self, names: Sequence[str]) -> set[str]:
        """Return the tags that have an SVM, or have since had `min_uses` uses and more than one author."""
        with self._lock.lock_for_reading():
            uses, authors = self.statistics.count_uses(names)
        is_established = (uses >= self.min_uses) & (authors >= min(_MIN_AUTHORS, self.min_uses))
        return set(compress(names, is_established.tolist())) | (self._columns.keys() & names)

    def predict(self, posts: Sequence[Post]) -> Predictions:
        return self._predict(posts, np.zeros(len(posts), bool))

    def predict_on_feed(self, posts: Sequence[Post]) -> Predictions:
        """Shrink the score of an untagged post towards its score without author features.

        The reranker trains on tagged posts, where the author's history alone may predict the tag. An untagged post may
        be about anything.
        """
        return self._predict(posts, np.array([not post.hashtags for post in posts], bool))

    def _predict(self, posts: Sequence[Post], is_untagged: np.ndarray) -> Predictions:
        if self.always_label:
            return super().predict(posts)
        with self._lock.lock_for_reading():
            batches = [self._apply_cutoff(scored, is_untagged[rows], rows.start) for rows, scored in self._score(posts)]
        return Predictions.rank(len(posts), batches, self.statistics.names)

    def _apply_cutoff(
        self, scored: _ScoredCandidates, is_untagged: np.ndarray, first_post: int
    ) -> tuple[np.ndarray, ...]:
        """Return the posts, tags and scores of the candidates that reach the cut-off."""
        candidates = scored.candidates
        scores = sigmoid(scored.logits + scored.shifts)
        posts = scored.candidates.get_post_indices()
        if len(rescored_posts := np.unique(posts[(scores >= self.cutoff) & is_untagged[posts]])):
            indices = candidates.get_indices(rescored_posts)
            text_only = candidates.take_posts(rescored_posts).mask_author_features()
            text_only_scores = sigmoid(self.reranker.compute_logits(text_only) + scored.shifts[indices])
            scores[indices] = np.sqrt(scores[indices] * np.minimum(scores[indices], text_only_scores))
        predicted = np.flatnonzero(scores >= self.cutoff)
        return posts[predicted] + first_post, candidates.tags[predicted], scores[predicted]

    def predict_probabilities(self, posts: Sequence[Post]) -> np.ndarray:
        with self._lock.lock_for_reading():
            return np.concatenate([self._build_score_matrix(scored) for _, scored in self._score(posts)])

    def _build_score_matrix(self, scored: _ScoredCandidates) -> np.ndarray:
        """Return scores of shape (posts, categories). Tags with no SVM go to an extra column, which is dropped."""
        candidates = scored.candidates
        scores = np.zeros((len(candidates.offsets) - 1, len(self.categories) + 1), np.float32)
        columns = np.full(len(self.statistics.names), -1)
        columns[self._svm_tags] = np.arange(len(self.categories))
        scores[candidates.get_post_indices(), columns[candidates.tags]] = sigmoid(scored.logits + scored.shifts)
        return scores[:, :-1]

    def _score(self, posts: Sequence[Post]) -> Iterator[tuple[slice, _ScoredCandidates]]:
        for rows, tokens in analyze_in_batches(get_visible_texts(posts), ALL_TAGS, _SCORING_BATCH_SIZE):
            terms = find_terms(tokens)
            hashed = hash_posts(posts[rows], terms)
            candidates = self.statistics.find_candidate_tags(
                hashed, self.svms.compute_margins(tokens, terms), self._svm_tags
            )
            logits = self.reranker.compute_logits(candidates)
            shifts = self.corrections.compute_shifts(hashed, candidates, logits)
            yield rows, _ScoredCandidates(candidates, logits, shifts)

    def explain(self, post: Post, label: str) -> list[Evidence]:
        (text,) = get_visible_texts([post])
        tokens = analyze([text], ALL_TAGS)
        terms = find_terms(tokens)
        hashed, margins = hash_posts([post], terms), self.svms.compute_margins(tokens, terms)
        with self._lock.lock_for_reading():
            # A post that was learned after it was labelled must not be its own evidence.
            candidates = self.statistics.find_candidate_tags(
                hashed, margins, self._svm_tags, self.statistics.find_post_slot(hashed)
            )
            weights = self.statistics.compute_word_shares(hashed.keys, label) ** 2
        if label in self._columns:
            weights += self.svms.compute_contributions(tokens, terms, self._columns[label])
        words = build_word_evidence(text, tokens, terms, weights)
        names = [self.statistics.names[tag] for tag in candidates.tags]
        if label not in names:
            return words
        return explain_candidate(self.reranker, candidates, names.index(label), words, find_word_in_name(text, label))

    def get_top_terms(self, category: str) -> list[tuple[str, float]]:
        return self.svms.top_terms[self._columns[category]] if category in self._columns else []

    def export(self) -> tuple[dict[str, Any], Arrays]:
        parameters, arrays = self.svms.export()
        with self._lock.lock_for_reading():
            stream_parameters = {"min_uses": self.min_uses, "drift": self.drift, "tags": list(self.statistics.names)}
            arrays |= self.reranker.export() | self.statistics.export()
            arrays["corrections"] = self.corrections.weights.copy()
        return parameters | self._export_shared_parameters() | stream_parameters, arrays

    @classmethod
    def restore(cls, parameters: Mapping[str, Any], arrays: Arrays) -> Self:
        validated = _StreamParameters.read(parameters)
        svms = Svms(parameters, arrays, len(validated.categories))
        require(not svms.has_ngrams, "a stream model's SVMs cannot have character n-grams")
        corrections = Corrections(
            np.array([validated.drift]), require_array(arrays, "corrections", np.float32, SLOT_COUNT).copy()
        )
        components = svms, OnlineStatistics.restore(validated.tags, arrays), Reranker.restore(arrays), corrections
        return cls(validated.categories, validated.cutoff, validated.always_label, validated.min_uses, *components)


def _select_categories(examples: Examples, options: FitOptions) -> list[str]:
    if len(examples) < MIN_POSTS or not any(examples.labels):
        labeled_count = sum(map(bool, examples.labels))
        raise InsufficientDataError(f"Too little data: {labeled_count} labelled posts, and stream needs {MIN_POSTS}.")
    return examples.list_categories(options.categories)


def _prepare_statistics(examples: Examples, categories: list[str]) -> tuple[OnlineStatistics, HashedPosts, np.ndarray]:
    """Return empty statistics, with the hashed posts and tag numbers to add to them."""
    hashed = Lesson.from_posts(examples.posts, examples.labels).hashed
    statistics = OnlineStatistics.create_empty(hashed.times)
    statistics.encode_tags(categories)
    return statistics, hashed, statistics.encode_labels(examples.labels)
