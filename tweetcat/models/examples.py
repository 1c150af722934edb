"""What a model is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from tweetcat.errors import SettingsError
from tweetcat.records import Post
from tweetcat.settings.categories import Definition

Labels = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Examples:
    """Posts with their labels, oldest first where they have times."""

    posts: Sequence[Post]
    labels: Labels
    #: The hashtags that the labels came from, or None if people gave the labels. The model hides these tags in
    #: training and in scoring, or it would only learn to copy them.
    label_tags: frozenset[str] | None = None
    #: How much each post counts, for `text` and `semantic`. None is 1 for all.
    weights: np.ndarray | None = None

    # Only `semantic` learns from the rest.
    unlabeled: Sequence[Post] = ()
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    #: Posts that people judged for some categories only, with yes or no for each of those.
    verdicts: Sequence[tuple[Post, Mapping[str, bool]]] = ()
    #: The same from an LLM, with whether the post was drawn at random. People's labels override these.
    llm_verdicts: Sequence[tuple[Post, Mapping[str, bool], bool]] = ()

    def __len__(self) -> int:
        return len(self.posts)

    @property
    def hidden_tags(self) -> frozenset[str]:
        return self.label_tags or frozenset()

    def list_categories(self, requested: Sequence[str] | None = None) -> list[str]:
        """The labels in use, in order. If `requested` is given, only those of them."""
        used = set(chain.from_iterable(self.labels))
        return sorted(used if requested is None else used.intersection(requested))


@dataclass(frozen=True)
class FitOptions:
    language: str = "en"
    #: The cut-off maximises F-beta, unless `min_precision` is given.
    beta: float = 0.5
    min_precision: float | None = None
    #: Give every post exactly its best label, whatever the cut-off.
    always_label: bool = False
    seed: int = 0
    #: The labels that get an SVM. None is all of them.
    categories: tuple[str, ...] | None = None
    #: How often a tag that an online model meets after its fit must be used to become a category.
    min_uses: int = 5
    #: A directory or a repository on the hub. None is the default encoder.
    encoder: str | None = None
    #: Hashtags that never imply a named category, although they spell its name.
    ignored_tags: frozenset[str] = frozenset()
    #: Keep only `semantic`'s student. With the encoder "none", it is taught from words alone.
    distill: bool = False

    def __post_init__(self) -> None:
        if self.always_label and self.min_precision is not None:
            raise SettingsError(
                "A model that labels every row cannot promise a precision. Leave out --always-label or --min-precision."
            )
