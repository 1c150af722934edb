"""Corrections to the reranker's logits, learned from its errors since the fit.

They are an online logistic regression on top of the reranker. Its bias, `drift`, applies to every candidate, since a
feed's predictability varies over time. The other weights are hashed, one per (term, tag) pair.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.models.online.candidates import CandidateTags
from tweetcat.models.online.lessons import HashedPosts

_SLOT_BITS = 20
SLOT_COUNT = 1 << _SLOT_BITS
#: A candidate at or below this logit gets only the drift, and causes no update.
_MIN_LOGIT = -3.0
#: Each update multiplies a weight by `_WEIGHT_DECAY`, which keeps it bounded.
_LEARNING_RATE, _WEIGHT_DECAY = np.float32(1 / 40), np.float32(0.99)
_TYPICAL_TERM_COUNT = 80
#: The drift tracks about the last 400 labels that score over `_MIN_DRIFT_SCORE`.
_DRIFT_LEARNING_RATE, _MIN_DRIFT_SCORE, MAX_DRIFT = 1 / 70, 0.4, 1.0
_TAG_MULTIPLIER, _HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


class UpdateSchedule(NamedTuple):
    """The processing order of a batch. Step `i` updates on `posts[i]` if `is_update[i]`, or else scores it."""

    posts: np.ndarray
    is_update: np.ndarray

    @classmethod
    def from_posts(cls, hashed: HashedPosts, is_update: bool) -> Self:
        return cls(np.arange(len(hashed.times)), np.full(len(hashed.times), is_update))


class Corrections(NamedTuple):
    #: Of shape (1,).
    drift: np.ndarray
    weights: np.ndarray

    @classmethod
    def create_empty(cls, drift: float = 0.0) -> Self:
        return cls(np.array([drift]), np.zeros(SLOT_COUNT, np.float32))

    def compute_shifts(self, hashed: HashedPosts, candidates: CandidateTags, logits: np.ndarray) -> np.ndarray:
        """Return the correction to add to each candidate's logit."""
        return self.apply_schedule(
            hashed, candidates, logits, np.zeros(0, bool), UpdateSchedule.from_posts(hashed, is_update=False)
        )

    def apply_schedule(
        self,
        hashed: HashedPosts,
        candidates: CandidateTags,
        logits: np.ndarray,
        targets: np.ndarray,
        schedule: UpdateSchedule,
    ) -> np.ndarray:
        """Like `compute_shifts`, but the update steps of `schedule` also train on `targets`."""
        shifts = np.zeros_like(logits)
        _run_schedule(self, hashed, candidates, logits, targets, schedule, shifts)
        return shifts


@inlined
def _hash_slot(key: Any, tag: Any) -> Any:
    return (np.uint64(key) + np.uint64(tag) * _TAG_MULTIPLIER) * _HASH_MULTIPLIER >> np.uint64(64 - _SLOT_BITS)


@loop
def _run_schedule(
    corrections: Corrections,
    hashed: HashedPosts,
    candidates: CandidateTags,
    logits: np.ndarray,
    targets: np.ndarray,
    schedule: UpdateSchedule,
    shifts: np.ndarray,
) -> None:
    drift, weights = corrections
    for step_index, post in enumerate(schedule.posts):
        keys = hashed.keys[hashed.offsets[post] : hashed.offsets[post + 1]]
        for index in range(candidates.offsets[post], candidates.offsets[post + 1]):
            tag, shift, is_eligible = candidates.tags[index], np.float32(drift[0]), logits[index] > _MIN_LOGIT
            if is_eligible:
                for key in keys:
                    shift += weights[_hash_slot(key, tag)]
            if not schedule.is_update[step_index]:
                shifts[index] = shift
            elif is_eligible:
                score = 1 / (1 + np.exp(-logits[index] - shift))
                error = targets[index] - score
                drift[0] = min(
                    max(drift[0] + error * _DRIFT_LEARNING_RATE * (score > _MIN_DRIFT_SCORE), -MAX_DRIFT), MAX_DRIFT
                )
                # Scale the step down beyond `_TYPICAL_TERM_COUNT` terms, so that a long post cannot overshoot.
                step = np.float32(error * _LEARNING_RATE * min(1, _TYPICAL_TERM_COUNT / (len(keys) + 1)))
                for key in keys:
                    weights[_hash_slot(key, tag)] = weights[_hash_slot(key, tag)] * _WEIGHT_DECAY + step
