"""Comparing a model's predictions with the hashtags that were hidden from it."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from itertools import chain, compress, islice
from statistics import median_high
from typing import Self

from tweetcat.control.reports import Tally
from tweetcat.labeling import ActiveModels, add_hashtag_labels, build_merged_records, predict_labels
from tweetcat.models.categories.hashtags import Tags
from tweetcat.models.counts import Counts, select_largest
from tweetcat.records import Label, LabeledPost, Post
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.storage import StoredModel

_MAX_TALLY_CATEGORIES = 1_000
_MAX_LISTED_MISSES = 20


class Outcomes:
    """True positives, predictions and support, by category."""

    def __init__(self) -> None:
        self._true_positives, self._predicted, self._support = Counter[str](), Counter[str](), Counter[str]()

    def add(self, predicted: Sequence[list[Label]], targets: Sequence[Tags]) -> Self:
        pairs = compress(zip(predicted, targets, strict=True), predicted)
        self._true_positives.update(
            [label.label for labels, target in pairs for label in labels if label.label in target]
        )
        self._predicted.update([label.label for label in chain.from_iterable(predicted)])
        self._support.update(chain.from_iterable(targets))
        return self

    def get_counts(self, excluded_names: Set[str] = frozenset()) -> dict[str, Counts]:
        true_positives, predicted, support = self._true_positives.get, self._predicted.get, self._support.get
        return {
            name: Counts(true_positives(name, 0), predicted(name, 0), support(name, 0))
            for name in (self._support.keys() | self._predicted) - excluded_names
        }


class BatchLabeler:
    """Labels the chunks of one batch, and tallies the model's accuracy on the posts that have a hashtag."""

    def __init__(self, models: ActiveModels, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._models, self._stored, self._outcomes, self._tagged_count = models, models.main, Outcomes(), 0
        self._times: list[float] = []
        self._missed: list[tuple[str, str]] = []
        #: How many posts got each named category.
        self.named_counts = Counter[str]()

    def label_posts(self, posts: Sequence[Post]) -> list[LabeledPost]:
        labels = self._predict_main_labels(self._stored, posts) if self._stored else [[] for _ in posts]
        records = build_merged_records(self._models, posts, labels)
        if self._models.named:
            self.named_counts.update([label.label for record in records for label in record.labels if label.named])
        return records

    def _predict_main_labels(self, stored: StoredModel, posts: Sequence[Post]) -> list[list[Label]]:
        predicted = predict_labels(stored, posts)
        if not stored.categories:
            return predicted
        usable_tags = stored.categories.rules.map_hashtags(posts)
        targets = stored.categories.get_true_labels(list(filter(None, usable_tags)))
        self._record_outcomes(list(compress(posts, usable_tags)), list(compress(predicted, usable_tags)), targets)
        return add_hashtag_labels(stored, predicted, usable_tags)

    def _record_outcomes(
        self, posts: Sequence[Post], predicted: Sequence[list[Label]], targets: Sequence[Tags]
    ) -> None:
        self._outcomes.add(predicted, targets)
        self._tagged_count += len(posts)
        self._times += [post.created_at.timestamp() for post in posts[:: len(posts) // 9 + 1] if post.created_at]
        named = self._models.reserved_names
        misses = (miss for miss in _iter_misses(posts, predicted, targets) if miss[1] not in named)
        self._missed += islice(misses, _MAX_LISTED_MISSES - len(self._missed))

    def create_tally(self) -> Tally | None:
        if not (self._stored and self._tagged_count):
            return None
        counts, now = self._outcomes.get_counts(self._models.reserved_names), self._clock.get_time()
        return Tally(
            model=self._stored.name,
            # The median of a sample, which is robust to an invalid `created_at`.
            posted_at=median_high(self._times or [now]),
            labeled_at=now,
            posts=self._tagged_count,
            categories=select_largest(counts, _MAX_TALLY_CATEGORIES) if len(counts) > _MAX_TALLY_CATEGORIES else counts,
            missed=self._missed,
        )


def _iter_misses(
    posts: Sequence[Post], predicted: Sequence[list[Label]], targets: Sequence[Tags]
) -> Iterable[tuple[str, str]]:
    for post, labels, target in zip(posts, predicted, targets, strict=True):
        predicted_names = {label.label for label in labels}
        yield from ((post.id, name) for name in target if name not in predicted_names)
