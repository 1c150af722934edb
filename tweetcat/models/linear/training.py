"""Training a `text` model: SVMs on several folds, then a calibration and a cut-off from their held-out margins."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.models.base import Progress
from tweetcat.models.cutoffs import choose_probability_cutoff
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.f_score import compute_f_beta
from tweetcat.models.lazy import LazySequence
from tweetcat.models.linear.calibration import MIN_CANDIDATE_MARGIN, Calibration, find_candidates, fit_calibration
from tweetcat.models.linear.corpus import FeatureWeights, build_corpus
from tweetcat.models.linear.fitting import TrainingFold, compute_recency_costs, fit_svms, get_category_members
from tweetcat.models.linear.model import TextModel
from tweetcat.text.hashtags import get_visible_texts
from tweetcat.text.tokens import make_hashtag_filter

FEATURE_WEIGHTS = FeatureWeights(bigram=0.9, ngram=0.5)
COST = 0.7
MIN_POSTS = 4

_TARGET_HELD_OUT = 8000
_MAX_HELD_OUT = 20_000
_MIN_TIMESTAMPS_FOR_TIME_SPLIT = 5000
#: In a collection with times, a post's weight halves over this fraction of the posts.
_HALF_LIFE_FRACTION = 0.35


class HeldOut(NamedTuple):
    """Margins for texts from fits that did not see them. The matrices have a column for each category."""

    rows: np.ndarray
    margins: np.ndarray
    #: Whether each label is correct or, for a teacher's label, its probability.
    truth: np.ndarray
    #: Each category's fraction of the training texts.
    shares: np.ndarray

    def calibrate(self, options: FitOptions) -> tuple[Calibration, float]:
        """Return a calibration of these margins, and its cut-off."""
        candidates = find_candidates(self.margins, np.float32(MIN_CANDIDATE_MARGIN))
        targets = self.truth[candidates.texts, candidates.categories]
        calibration = fit_calibration(candidates, targets, self.shares)
        scores, support = calibration.compute_probabilities(candidates), float(self.truth.sum())
        return calibration, choose_probability_cutoff(scores, targets, support, options.beta, options.min_precision)

    def compute_decisions(self, calibration: Calibration, cutoff: float, options: FitOptions) -> np.ndarray:
        scores = calibration.compute_probability_matrix(self.margins, cutoff)
        return scores >= (scores.max(axis=1, keepdims=True) if options.always_label else cutoff)

    def compute_f_score(self, calibration: Calibration, cutoff: float, options: FitOptions) -> float:
        predicted = self.compute_decisions(calibration, cutoff, options)
        return float(compute_f_beta(self.truth[predicted].sum(), predicted.sum(), self.truth.sum(), options.beta))

    def compute_brier_score(self, calibration: Calibration) -> float:
        """Return the summed squared error of the probabilities, which are 0 for all but the candidates."""
        candidates = find_candidates(self.margins, np.float32(MIN_CANDIDATE_MARGIN))
        errors = self.truth.astype(np.float32)
        errors[candidates.texts, candidates.categories] -= calibration.compute_probabilities(candidates)
        return float(np.square(errors).sum())


def fit_on_examples(examples: Examples, options: FitOptions, progress: Progress | None) -> tuple[TextModel, HeldOut]:
    categories, tags = examples.list_categories(options.categories), examples.hidden_tags
    members = get_category_members(categories, examples.labels)
    _check_enough_data(len(examples), members)
    folds = list(_plan_folds(examples, options.seed))
    rows = np.concatenate([fold.held_out for fold in folds])
    truth = np.column_stack([np.isin(rows, texts, kind="table") for texts in members])
    texts = LazySequence(examples.posts, partial(get_visible_texts, tags=tags))
    corpus = build_corpus(texts, make_hashtag_filter(tags), FEATURE_WEIGHTS)
    svms, margins = fit_svms(corpus, members, folds, options, progress)
    shares = np.array([max(len(category_members), 1) / len(texts) for category_members in members])
    held_out = HeldOut(rows, margins, truth, shares)
    calibration, cutoff = held_out.calibrate(options)
    return TextModel(categories, cutoff, options.always_label, tags, svms, calibration), held_out


def _check_enough_data(post_count: int, members: Sequence[np.ndarray]) -> None:
    if post_count < MIN_POSTS:
        raise InsufficientDataError(
            f"Too little data: {post_count} labelled posts, and training needs at least {MIN_POSTS}."
        )
    if not any(1 < len(texts) < post_count for texts in members):
        raise InsufficientDataError(
            "Too little data: training needs a label that at least two posts have and others lack."
        )


def get_time_order(examples: Examples) -> np.ndarray | None:
    """Return the rows, oldest first, or None if they have too few timestamps to hold out the latest."""
    times = np.fromiter((post.created_at.timestamp() for post in examples.posts if post.created_at), float)
    is_timed = len(times) == len(examples) and len(np.unique(times)) >= _MIN_TIMESTAMPS_FOR_TIME_SPLIT
    return np.argsort(times, kind="stable") if is_timed else None


def _plan_folds(examples: Examples, seed: int) -> Iterator[TrainingFold]:
    """Yield the cross-validation fits, followed by the final fit on all the posts."""
    count = len(examples)
    costs = np.full(count, COST, np.float32)
    if (order := get_time_order(examples)) is not None:
        # Topics drift, and a model scores later posts than it was trained on, so it is calibrated on later posts too.
        splits = [order[-min(count // 10, _MAX_HELD_OUT) :]]
        costs[order] = compute_recency_costs(count, _HALF_LIFE_FRACTION * count, COST)
    else:
        order = np.random.default_rng(seed).permutation(count)
        splits = np.array_split(order, min(10, count) if count < 2000 else max(5, count // _MAX_HELD_OUT))
        splits = splits[: -(-_TARGET_HELD_OUT // len(splits[0]))]
    if examples.weights is not None:
        costs *= examples.weights
    for split in [*splits, order[:0]]:
        yield TrainingFold.from_held_out(costs, split)
