"""Counts of true positives, predictions and support, by category."""

from collections.abc import Iterable, Mapping

import msgspec

from tweetcat.models.f_score import compute_f_beta

#: The key that aggregates the categories that are too small to list, so that totals stay exact.
OTHER = ""


class Counts(msgspec.Struct, array_like=True, gc=False):
    """The counts from which precision and recall are computed. `support` is the number of true labels."""

    true_positives: float = 0
    predicted: float = 0
    support: float = 0

    def add(self, other: "Counts", weight: float = 1) -> None:
        self.true_positives += weight * other.true_positives
        self.predicted += weight * other.predicted
        self.support += weight * other.support

    @property
    def precision(self) -> float:
        return self.true_positives / self.predicted if self.predicted else 0.0

    @property
    def recall(self) -> float:
        return self.true_positives / self.support if self.support else 0.0

    @property
    def f05(self) -> float:
        return compute_f_beta(self.true_positives, self.predicted, self.support)


def sum_counts(counts: Iterable[Counts]) -> Counts:
    summed = Counts()
    for category_counts in counts:
        summed.add(category_counts)
    return summed


def add_counts(sums: dict[str, Counts], increments: Mapping[str, Counts], weight: float = 1) -> None:
    for category, counts in increments.items():
        if category not in sums:
            sums[category] = Counts()
        sums[category].add(counts, weight)


def select_largest(counts: Mapping[str, Counts], limit: int) -> dict[str, Counts]:
    """Return the top `limit` categories by `support + predicted`, descending, and the remainder summed as `OTHER`."""
    ranked = sorted(counts.keys() - {OTHER}, key=lambda name: (-counts[name].support - counts[name].predicted, name))
    remainder = sum_counts(counts[name] for name in [*ranked[limit:], OTHER] if name in counts)
    return {name: counts[name] for name in ranked[:limit]} | (
        {OTHER: remainder} if remainder.support or remainder.predicted else {}
    )
