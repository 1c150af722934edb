"""Draw a category's stratified random sample.

A subject may be 2% of all posts, so a uniform sample would contain few positives. Draws favour the posts that have the
label or nearly do. Every post has a nonzero probability, which each draw records, so weighted estimates are unbiased.
"""

from typing import NamedTuple, Self

import numpy as np

from tweetcat.control.feedback.accuracy import MIN_SAMPLE_SIZE
from tweetcat.control.feedback.verdicts import RESERVED_ONE_IN, Feedback

#: The share of draws from each stratum: posts with the label, posts that nearly have it, and all others.
_ALLOCATION = np.array([0.4, 0.25, 0.35])
LABELED, NEAR, OTHER = range(3)
#: A review has this many teaching posts before each draw: until the sample has `MIN_SAMPLE_SIZE` posts, and afterwards.
_INITIAL_DRAW_GAP, _DRAW_GAP = 1, 3


class SampleProgress(NamedTuple):
    """The position of a category's review in its fixed schedule of teaching posts and draws."""

    sample_size: int = 0
    verdicts_since_draw: int = 0

    @classmethod
    def from_feedback(cls, feedback: Feedback, category: str) -> Self:
        verdicts_since_draw = 0
        for verdict in reversed(feedback.verdicts.values()):
            if verdicts_since_draw == _DRAW_GAP or (verdict.draw and verdict.draw.category == category):
                break
            verdicts_since_draw += category in verdict.labels
        return cls(len(feedback.get_sample(category)), verdicts_since_draw)

    @property
    def is_draw_due(self) -> bool:
        return self.verdicts_since_draw >= (_INITIAL_DRAW_GAP if self.count_missing_draws() else _DRAW_GAP)

    def advance(self, is_draw: bool) -> "SampleProgress":
        return SampleProgress(self.sample_size + is_draw, 0 if is_draw else self.verdicts_since_draw + 1)

    def count_missing_draws(self) -> int:
        return max(MIN_SAMPLE_SIZE - self.sample_size, 0)

    def count_missing_reviews(self) -> int:
        """Return the number of verdicts, of both kinds, until the sample has `MIN_SAMPLE_SIZE` posts.

        >>> [SampleProgress(*counts).count_missing_reviews() for counts in [(0, 0), (0, 3), (19, 1), (20, 0)]]
        [40, 39, 1, 0]
        """
        total = self.count_missing_draws() * (_INITIAL_DRAW_GAP + 1)
        return total and total - min(self.verdicts_since_draw, _INITIAL_DRAW_GAP)


def is_reserved(fingerprints: np.ndarray) -> np.ndarray:
    """Return which posts are reserved for random samples, from hashes of their ids.

    Active learning selects the model's hardest posts. If it drew from the same pool, the sample would be left with the
    easy ones, and would overestimate accuracy.
    """
    return fingerprints % RESERVED_ONE_IN == 0


def draw_sample(strata: np.ndarray, count: int, random: np.random.Generator) -> list[tuple[int, float]]:
    """Return indices into `strata`, which covers the undrawn reserved posts, each with its `Draw.weight`."""
    pools = [np.flatnonzero(strata == stratum) for stratum in (LABELED, NEAR, OTHER)]
    sizes = np.array([len(pool) for pool in pools])
    draws = []
    for _ in range(min(count, len(strata))):
        probabilities = _ALLOCATION * (sizes > 0)
        probabilities /= probabilities.sum()
        stratum = random.choice(len(pools), p=probabilities)
        pool, index = pools[stratum], random.integers(sizes[stratum])
        draws.append((int(pool[index]), float(RESERVED_ONE_IN * sizes[stratum] / probabilities[stratum])))
        sizes[stratum] -= 1
        pool[index] = pool[sizes[stratum]]
    return draws
