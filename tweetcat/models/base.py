"""The interface that every method's model implements.

A model is thread-safe. Its weights are immutable after the fit, and each call has its own scratch buffers. Only an
`OnlineModel` is mutable, and it may be read while it learns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from tweetcat.models.examples import Examples, FitOptions
from tweetcat.records import Evidence, Post

if TYPE_CHECKING:
    from tweetcat.models.online.lessons import Lesson

Value = TypeVar("Value")
Arrays = Mapping[str, np.ndarray]
#: Called with the completed fraction of the work, from 0 to 1. It may raise to cancel the fit.
Progress = Callable[[float], object]


@dataclass(frozen=True)
class Predictions:
    """A batch's predicted labels. The arrays have one entry per label, sorted by post, then by descending score."""

    post_count: int
    posts: np.ndarray
    #: Indices into `names`.
    labels: np.ndarray
    scores: np.ndarray
    names: Sequence[str]

    @classmethod
    def rank(cls, post_count: int, batches: Sequence[tuple[np.ndarray, ...]], names: Sequence[str]) -> Self:
        """Concatenate and sort `batches` of (posts, labels, scores) that cover `count` posts."""
        posts, labels, scores = map(np.concatenate, zip(*batches, strict=True))
        order = np.lexsort((-scores, posts))
        return cls(post_count, posts[order], labels[order], scores[order], names)

    def to_label_lists(self) -> list[list[str]]:
        return self.group_by_post([self.names[label] for label in self.labels.tolist()])

    def group_by_post(self, values: Iterable[Value]) -> list[list[Value]]:
        """Group `values`, one per predicted label, into a list per post."""
        groups: list[list[Value]] = [[] for _ in range(self.post_count)]
        for post, value in zip(self.posts.tolist(), values, strict=True):
            groups[post].append(value)
        return groups


class Model(ABC):
    """A fitted model. It uses `Post.hashtags` only to mask those hashtags in the text."""

    method: ClassVar[str]
    categories: list[str]
    #: The minimum score of a predicted label. It is ignored if `always_label` is set.
    cutoff: float
    always_label: bool

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Self:
        """Raises `InsufficientDataError`."""

    @abstractmethod
    def predict_probabilities(self, posts: Sequence[Post]) -> np.ndarray:
        """Return scores from 0 to 1, of shape (len(posts), len(categories))."""

    def predict(self, posts: Sequence[Post]) -> Predictions:
        """Return the labels that `predict_probabilities` implies. Subclasses override this only for speed."""
        return self._select_labels(self.predict_probabilities(posts))

    def _select_labels(self, scores: np.ndarray) -> Predictions:
        if self.always_label:
            rows, labels = np.arange(len(scores)), scores.argmax(axis=1)
        else:
            rows, labels = np.nonzero(scores >= self.cutoff)
        return Predictions.rank(len(scores), [(rows, labels, scores[rows, labels])], self.categories)

    def predict_on_feed(self, posts: Sequence[Post]) -> Predictions:
        """Like `predict`, but a hashtag model may lower the scores of a post that has no hashtag."""
        return self.predict(posts)

    @abstractmethod
    def explain(self, post: Post, label: str) -> list[Evidence]:
        """Return the strongest evidence for predicting `label` for `post`."""

    @abstractmethod
    def get_top_terms(self, category: str) -> list[tuple[str, float]]:
        """Return the highest-weighted terms of `category` with their weights, or [] if it is unknown."""

    @abstractmethod
    def export(self) -> tuple[dict[str, Any], Arrays]:
        """Return a snapshot, as JSON parameters and arrays, from which `restore` builds an equal model."""

    @classmethod
    @abstractmethod
    def restore(cls, parameters: Mapping[str, Any], arrays: Arrays) -> Self:
        """Raises `ValueError` on any invalid type, shape or index, since kernels do no bounds checking."""

    def get_facts(self) -> dict[str, Any]:
        """Return the method-specific metadata that `models inspect` shows."""
        return {}

    def _export_shared_parameters(self) -> dict[str, Any]:
        return {"categories": list(self.categories), "cutoff": self.cutoff, "always_label": self.always_label}

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling and copying use export and restore, since a plain copy would lose the tables' memory alignment.
        return type(self).restore, self.export()


class OnlineModel(Model):
    """A model that keeps learning between refits. It masks every hashtag, since any may become a label."""

    @abstractmethod
    def refit(self, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Self:
        """A faster `fit`, for later posts of the same feed. The new model is trained only on `examples`."""

    @abstractmethod
    def apply_lesson(self, lesson: "Lesson") -> None:
        """Apply `lesson` atomically: a concurrent call sees the model either before or after it."""

    @abstractmethod
    def replay(
        self, posts: Sequence[Post], lesson: "Lesson", learned_counts: np.ndarray, post_indices: np.ndarray
    ) -> Predictions:
        """Predict `posts` while learning `lesson`. Post `i` is predicted after the lesson's first `known[i]` posts.

        `places` holds the index in `posts` of each of the lesson's posts, or -1.
        """

    @abstractmethod
    def filter_categories(self, names: Sequence[str]) -> set[str]:
        """Return the tags in `names` that currently qualify as categories."""
