"""Whether a new model may replace the current one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tweetcat.models import Model, OnlineModel
from tweetcat.models.categories.hashtags import Tags
from tweetcat.models.f_score import compute_f_beta
from tweetcat.models.online.lessons import Lesson
from tweetcat.records import Post

_BATCH_SIZE = 10
_RESAMPLE_COUNT = 1_000
#: A model is clearly worse if its F score is lower by more than `_MARGIN`, at this one-sided significance level.
_MARGIN = 0.02
_SIGNIFICANCE_LEVEL = 0.025


@dataclass(frozen=True)
class GateResult:
    """Both models' F scores on the same posts. The field names are stored in a model's facts."""

    posts: int
    candidate: float
    current: float
    clearly_worse: bool


def partial_fit(model: Model, posts: Sequence[Post], labels: Sequence[Tags]) -> None:
    """Update `model` if it is an `OnlineModel`."""
    if posts and isinstance(model, OnlineModel):
        model.apply_lesson(Lesson.from_posts(posts, labels))


def compare_models(
    candidate: Model, current: Model, posts: Sequence[Post], targets: Sequence[Tags], beta: float
) -> GateResult:
    """Evaluate both prequentially on `posts`, which neither has seen, and compare them by a paired bootstrap."""
    new_counts, old_counts = (_count_outcomes(model, posts, targets) for model in (candidate, current))
    resamples = np.random.default_rng(0).multinomial(len(posts), np.full(len(posts), 1 / len(posts)), _RESAMPLE_COUNT)

    def compute_score(weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        true_positives, predicted, support = (weights @ counts).T
        return compute_f_beta(true_positives, predicted, support, beta)

    gains = compute_score(resamples, new_counts) - compute_score(resamples, old_counts)
    scores = [round(float(compute_score(np.ones(len(posts)), counts)), 3) for counts in (new_counts, old_counts)]
    return GateResult(len(posts), scores[0], scores[1], bool(np.quantile(gains, 1 - _SIGNIFICANCE_LEVEL) < -_MARGIN))


def _count_outcomes(model: Model, posts: Sequence[Post], targets: Sequence[Tags]) -> np.ndarray:
    """Return a row for each post: its true positives, predicted labels and support."""
    rows = []
    for start in range(0, len(posts), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        for predicted, expected in zip(model.predict(posts[batch]).to_label_lists(), targets[batch], strict=True):
            rows.append((len(set(predicted).intersection(expected)), len(predicted), len(expected)))
        partial_fit(model, posts[batch], targets[batch])
    return np.array(rows)
