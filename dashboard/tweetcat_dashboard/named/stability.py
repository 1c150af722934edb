"""Detects convergence of a review: further verdicts hardly change the labels.

This is active learning's stabilising-predictions stopping rule. It needs no extra verdicts, whereas measuring a gain
in accuracy would take hundreds.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tweetcat.control.feedback import Feedback
from tweetcat.settings.categories import Definition
from tweetcat.storage.named_model import NamedModel
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.posts import get_last_seq
from tweetcat_dashboard.named.pool import read_posts, sample_seqs

#: The minimum number of verdicts between two compared models.
ROUND_VERDICTS = 25
#: The labels have converged if a round changed less than this fraction of them.
SETTLED_SHARE = 0.05
_SAMPLE_SIZE = 10_000


class Labeling(NamedTuple):
    """A model's predictions on a sample of retained posts. They are stored instead of the much larger model."""

    seqs: np.ndarray
    labeled: dict[str, list[int]]


class Round(NamedTuple):
    """The state of one category at the start of a round of verdicts."""

    definition: Definition | None
    verdicts: int
    labeling: Labeling
    #: The Jaccard distance between the labelled posts before and after the last complete round.
    changed: float | None = None


class Stability:
    def __init__(self, history: History) -> None:
        self._history = history
        self.rounds: dict[str, Round] = {}
        self._sampled_seq = 0

    def is_sample_stale(self) -> bool:
        """Return whether a small history has doubled since it was sampled. A model can precede the first post."""
        if self._sampled_seq >= _SAMPLE_SIZE:
            return False
        with self._history.open_snapshot() as db:
            return get_last_seq(db) > 2 * self._sampled_seq

    def observe_model(self, named: NamedModel, feedback: Feedback, published_at: float) -> None:
        """Update `rounds`. Call for each new named model, and again if `is_sample_stale`."""
        earlier_feedback = Feedback(
            verdicts={key: verdict for key, verdict in feedback.verdicts.items() if verdict.at < published_at}
        )
        training_verdicts = earlier_feedback.get_training_posts()
        with self._history.open_snapshot() as db:
            seqs, self._sampled_seq = sample_seqs(db, _SAMPLE_SIZE), get_last_seq(db)
        labeling = self._label_posts(named, seqs)
        self.rounds = {
            name: self._advance_round(
                named, name, sum(name in verdict.labels for verdict in training_verdicts), labeling
            )
            for name in named.stored.model.categories
        }

    def _advance_round(self, named: NamedModel, name: str, verdict_count: int, labeling: Labeling) -> Round:
        last_round, new_round = self.rounds.get(name), Round(named.definitions.get(name), verdict_count, labeling)
        if last_round is None or last_round.definition != new_round.definition:
            return new_round
        # A round starts at its first verdict, on the posts that are retained then.
        if verdict_count == last_round.verdicts:
            return new_round._replace(changed=last_round.changed)
        if verdict_count < last_round.verdicts + ROUND_VERDICTS:
            return last_round
        current_labeling = self._label_posts(named, last_round.labeling.seqs)
        before = set(last_round.labeling.labeled.get(name, ())).intersection(current_labeling.seqs.tolist())
        after = set(current_labeling.labeled.get(name, ()))
        return new_round._replace(changed=len(before ^ after) / len(before | after) if before or after else None)

    def _label_posts(self, named: NamedModel, seqs: np.ndarray) -> Labeling:
        with self._history.open_snapshot() as db:
            posts = read_posts(db, seqs)
        labeled = defaultdict(list)
        for seq, labels in zip(posts, named.stored.model.predict(list(posts.values())).to_label_lists(), strict=True):
            for label in labels:
                labeled[label].append(seq)
        return Labeling(np.array(list(posts), np.int64), labeled)
