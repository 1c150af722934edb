"""The labelled rows of a study."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

import msgspec
import numpy as np

from tweetcat.errors import InputError, InsufficientDataError
from tweetcat.models import Examples
from tweetcat.models.categories.hashtags import Categories
from tweetcat.models.examples import Labels
from tweetcat.models.weighting.corpus import LabeledDocuments
from tweetcat.models.weighting.terms import Analyzer
from tweetcat.records import Post
from tweetcat.text.copies import copy_keys
from tweetcat.text.hashtags import remove_hashtags

#: The limit on rows x categories. A few dense score matrices of that size are in memory at once.
MAX_SCORE_CELLS = 50_000_000


@dataclass(frozen=True)
class Dataset:
    name: str
    posts: Sequence[Post]
    labels: Labels
    #: Rows with the same group number stay on the same side of a split.
    groups: np.ndarray
    #: The hashtags to mask, if the labels came from hashtags.
    label_tags: frozenset[str] | None = None
    #: The unlabelled rows and the category definitions, which every fit may use.
    context: Examples = field(default_factory=lambda: Examples([], []))
    #: Labelled rows that every fit may use, but that are not scored, since they are no random sample.
    training_only: Examples = field(default_factory=lambda: Examples([], []))

    @classmethod
    def from_column(cls, name: str, posts: Sequence[Post], labels: Labels) -> Self:
        """Put each row in a separate group, since identical texts also recur among the rows to be labelled."""
        return cls(name, posts, labels, np.arange(len(posts)))

    @classmethod
    def from_hashtags(cls, posts: Sequence[Post], categories: Categories) -> Self:
        """Group posts that differ only in hashtags, since they are duplicates once hashtags are masked."""
        groups = copy_keys([remove_hashtags(post) for post in posts])
        return cls("HT", posts, categories.filter_labels(categories.rules.map_hashtags(posts)), groups)

    @property
    def texts(self) -> list[str]:
        return [post.text for post in self.posts]

    @property
    def examples(self) -> Examples:
        posts, labels = [*self.posts, *self.training_only.posts], [*self.labels, *self.training_only.labels]
        return replace(self.context, posts=posts, labels=labels, label_tags=self.label_tags)

    @cached_property
    def sizes(self) -> Counter[str]:
        return Counter(chain.from_iterable(self.labels))

    def to_documents(self, categories: Sequence[str], language: str) -> LabeledDocuments:
        return LabeledDocuments(Analyzer.from_language(language).analyze_texts(self.texts), self.labels, categories)

    def take(self, rows: np.ndarray) -> Self:
        posts, labels = [self.posts[row] for row in rows], [self.labels[row] for row in rows]
        return replace(self, posts=posts, labels=labels, groups=self.groups[rows])

    def reserve_training_rows(self, is_reserved: np.ndarray) -> Self:
        reserved = self.take(np.flatnonzero(is_reserved))
        return replace(self.take(np.flatnonzero(~is_reserved)), training_only=Examples(reserved.posts, reserved.labels))

    def filter_labeled(self) -> Self:
        return self.take(np.flatnonzero([len(labels) for labels in self.labels]))

    def remove_tags(self, tags: frozenset[str]) -> Self:
        posts = [msgspec.structs.replace(post, text=remove_hashtags(post, tags)) for post in self.posts]
        return replace(self, name="RMHT", posts=posts)

    def sample(self, size: int | None, seed: int) -> Self:
        """Return at most `size` random rows in input order. Raises if none is labelled, or over `MAX_SCORE_CELLS`."""
        sampled = self.take(np.sort(np.random.default_rng(seed).permutation(len(self.posts))[:size]))
        if not sampled.sizes:
            raise InsufficientDataError(
                "No row has a label. Check --label-column, or give posts with commoner hashtags."
            )
        if len(sampled.posts) * len(sampled.sizes) > MAX_SCORE_CELLS:
            raise InputError(
                f"{len(sampled.posts):,} rows of {len(sampled.sizes):,} categories are too many to study at once. "
                f"Give --sample {MAX_SCORE_CELLS // len(sampled.sizes)} or less."
            )
        return sampled
