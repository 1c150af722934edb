"""Verdicts, and snapshots of all feedback."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import msgspec

from tweetcat.control.feedback.categories import CategoryIndex, compute_digest
from tweetcat.io.sources.ids import is_local_id
from tweetcat.records import Post
from tweetcat.settings.categories import Definition

PERSON = "person"
_TEXT_ID_PREFIX = "text-"


class Draw(msgspec.Struct, frozen=True):
    """The draw that put a post into a category's random sample."""

    category: str
    #: The inverse of the probability that this draw selected this post.
    weight: float


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """One annotation of one post: for each category in `labels`, whether the post is about it."""

    post: Post
    labels: dict[str, bool]
    draw: Draw | None = None
    #: When it was given, in Unix seconds. If it is 0, the store takes the time of writing.
    at: float = 0.0
    #: The name of the file whose row it was, if any.
    file: str = ""
    #: Whether it was a row of `--examples`.
    is_example: bool = False
    #: `PERSON`, or "llm:MODEL". The feedback store holds only people's verdicts.
    annotator: str = PERSON


class JudgedPost(msgspec.Struct, frozen=True, gc=False):
    """A post with the latest verdict for each category."""

    post: Post
    labels: dict[str, bool]
    #: True if it is in any category's random sample, in which case no model may be trained on it.
    sampled: bool = False


class SampledPost(NamedTuple):
    post: Post
    is_about: bool
    #: The number of retained posts that it represents.
    weight: float


@dataclass(frozen=True)
class Feedback:
    """All definitions and verdicts at one moment."""

    #: Depends only on the contents, so it is the same in every process. It is empty when they are.
    revision: str = ""
    #: Those that the feedback table holds, by current name. `get_definitions` adds those of the settings.
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    #: By id, oldest first, including those that later ones override.
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    categories: CategoryIndex = field(default_factory=CategoryIndex, compare=False)

    def get_definitions(self, configured: Mapping[str, Definition]) -> dict[str, Definition]:
        """Return every category by its current name, where `configured` is `[categories]`."""
        return {**self.definitions, **self.categories.with_configured(configured).definitions}

    @cached_property
    def judged(self) -> dict[str, JudgedPost]:
        """In the order that they were first judged. By the post's id, or by `get_post_key` if another post has that."""
        return _apply_verdicts({}, self.verdicts.values())

    def extend(self, revision: str, new_verdicts: Mapping[str, Verdict]) -> "Feedback":
        """Return a snapshot that also has these later verdicts, without another pass over the earlier ones."""
        extended = replace(self, revision=revision, verdicts={**self.verdicts, **new_verdicts})
        if "judged" in vars(self):  # That is where `cached_property` keeps its value.
            vars(extended)["judged"] = _apply_verdicts(dict(self.judged), new_verdicts.values())
        return extended

    @cached_property
    def answer_counts(self) -> Counter[tuple[str, bool]]:
        """The number of posts by category and latest verdict."""
        return Counter(answer for judged in self.judged.values() for answer in judged.labels.items())

    @cached_property
    def _drawn_verdicts(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts.values() if verdict.draw]

    def get_post_labels(self, post: Post) -> dict[str, bool]:
        """Return the latest verdict on `post` for each category."""
        return judged.labels if (judged := self.judged.get(_select_key(self.judged, post))) else {}

    def find_verdicts(self, post: Post) -> dict[str, Verdict]:
        """Return the verdicts on `post` by id, oldest first."""
        key = get_post_key(post)
        return {
            verdict_id: verdict
            for verdict_id, verdict in self.verdicts.items()
            if verdict.post.id == post.id and get_post_key(verdict.post) == key
        }

    def get_training_posts(self) -> list[JudgedPost]:
        """Return the posts that may be used for training. A category missing from `labels` is unknown, not negative."""
        return [judged for judged in self.judged.values() if not judged.sampled]

    def get_sample(self, category: str) -> list[SampledPost]:
        """Return a category's random sample. A weighted sum over it is an unbiased estimate of the population's sum."""
        weights: dict[str, float] = {}
        for verdict in self._drawn_verdicts:
            if verdict.draw and verdict.draw.category == category:
                weights.setdefault(_select_key(self.judged, verdict.post), verdict.draw.weight)
        judged = [self.judged[key] for key in weights]
        return [
            SampledPost(judged_post.post, judged_post.labels[category], weight)
            for judged_post, weight in zip(judged, compute_des_raj_weights(list(weights.values())), strict=True)
        ]


def get_post_key(post: Post) -> str:
    """Return what identifies a post. An id such as a row's number does so only together with the text."""
    return f"{post.id} {compute_digest(post.text)}" if is_local_id(post) else post.id


def _select_key(judged: Mapping[str, JudgedPost], post: Post) -> str:
    first = judged.get(post.id)
    return post.id if first is None or first.post.text == post.text else get_post_key(post)


def _apply_verdicts(judged: dict[str, JudgedPost], verdicts: Iterable[Verdict]) -> dict[str, JudgedPost]:
    """Update and return `judged`. Its values are replaced and never mutated, since snapshots share them."""
    for verdict in verdicts:
        previous = judged.get(key := _select_key(judged, verdict.post)) or JudgedPost(verdict.post, {})
        judged[key] = JudgedPost(
            previous.post, previous.labels | verdict.labels, previous.sampled or bool(verdict.draw)
        )
    return judged


def map_names(verdict: Verdict, get_name: Callable[[str], str]) -> Verdict:
    """Return `verdict` with other names for its categories. Where several get one name, a yes takes precedence."""
    labels: dict[str, bool] = {}
    for name, is_about in zip(map(get_name, verdict.labels), verdict.labels.values(), strict=True):
        labels[name] = is_about or labels.get(name, False)
    draw = verdict.draw and Draw(get_name(verdict.draw.category), verdict.draw.weight)
    return msgspec.structs.replace(verdict, labels=labels, draw=draw)


#: One post in this many is reserved for random samples. Active learning selects from the others.
RESERVED_ONE_IN = 2


def compute_des_raj_weights(draw_weights: list[float]) -> list[float]:
    """Return weights for draws without replacement, which are unbiased even if the probabilities vary by draw.

    This is Des Raj's estimator. Each draw estimates the sum over the posts that remained, and adds the values of the
    posts drawn before it. The estimates are then averaged.

    >>> compute_des_raj_weights([6, 4, 2])  # All three reserved posts of six, drawn with equal chances.
    [3.3333333333333335, 2.0, 0.6666666666666666]
    """
    draw_count = len(draw_weights)
    return [
        (weight + RESERVED_ONE_IN * (draw_count - index)) / draw_count for index, weight in enumerate(draw_weights, 1)
    ]


def compute_text_id(text: str) -> str:
    return _TEXT_ID_PREFIX + compute_digest(text)


def is_text_id(post_id: str) -> bool:
    return post_id.startswith(_TEXT_ID_PREFIX)


def make_post_from_text(text: str) -> Post:
    """Return a post for a text with no id. Equal texts get the same id, so the latest verdict applies."""
    from tweetcat.text.hashtags import extract_hashtags  # Numba is too slow to import for `--help`.

    return Post(id=compute_text_id(text), source="api", text=text, hashtags=extract_hashtags([text])[0])
