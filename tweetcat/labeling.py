"""Build labelled records from posts and models."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter

import msgspec
import numpy as np

from tweetcat.models import OnlineModel, Predictions
from tweetcat.models.categories.hashtags import Tags
from tweetcat.records import Label, LabeledPost, Post
from tweetcat.storage import StoredModel
from tweetcat.storage.named_model import NamedModel

_get_score = attrgetter("score")


@dataclass(frozen=True)
class ActiveModels:
    """The models that the pipeline labels with. It is false while there is none."""

    #: The hashtag model, or the user-published model.
    main: StoredModel | None = None
    named: NamedModel | None = None

    def __bool__(self) -> bool:
        return bool(self.main or self.named)

    @property
    def reserved_names(self) -> frozenset[str]:
        """The names of the named categories, which are excluded from accuracy against hashtags."""
        return self.named.reserved_names if self.named else frozenset()

    @property
    def name(self) -> str | None:
        """The `model` of its records."""
        return self.main.name if self.main else self.named.stored.name if self.named else None


def label_with_active_models(models: ActiveModels, posts: Sequence[Post], explain: bool = False) -> list[LabeledPost]:
    """Return a record for each post, in order, as a worker would write it."""
    labels = _predict_with_hashtag_labels(models.main, posts, explain) if models.main else [[] for _ in posts]
    return build_merged_records(models, posts, labels, explain)


def build_merged_records(
    models: ActiveModels, posts: Sequence[Post], labels: Sequence[list[Label]], explain: bool = False
) -> list[LabeledPost]:
    """Return records with the main model's `labels` and the named categories."""
    if not models.named:
        return build_labeled_records(posts, labels, models.name)
    merged = merge_labels(models.named, predict_named_labels(models.named, posts, explain), labels)
    return build_labeled_records(posts, merged, models.name, models.named.stored.name)


def predict_named_labels(named: NamedModel, posts: Sequence[Post], explain: bool = False) -> list[list[Label]]:
    """Return each post's named categories by descending score. One whose hashtag the post carries scores 1."""
    labels, by_tag = predict_labels(named.stored, posts, explain), named.categories_by_tag
    for post_labels in filter(None, labels):
        for label in post_labels:
            label.named = True
    has_no_tag = by_tag.keys().isdisjoint
    for index in [index for index, post in enumerate(posts) if not has_no_tag(post.hashtags)]:
        tagged_names = dict.fromkeys(name for tag in posts[index].hashtags for name in by_tag.get(tag, ()))
        post_labels = [Label(name, 1.0, "hashtag", named=True) for name in tagged_names]
        post_labels += [label for label in labels[index] if label.label not in tagged_names]
        labels[index] = post_labels[:1] if named.stored.model.always_label else post_labels
    return labels


def merge_labels(
    named: NamedModel, named_label_lists: Sequence[list[Label]], main_label_lists: Sequence[list[Label]]
) -> list[list[Label]]:
    """Merge both lists by descending score. A named category replaces a hashtag label of the same name."""
    reserved_names = named.reserved_names
    merged = [
        [label for label in post_labels if label.label not in reserved_names] if post_labels else post_labels
        for post_labels in main_label_lists
    ]
    for index, post_labels in compress(enumerate(named_label_lists), named_label_lists):
        merged[index] = (
            sorted(post_labels + merged[index], key=_get_score, reverse=True) if merged[index] else post_labels
        )
    return merged


def label_posts(stored: StoredModel, posts: Sequence[Post], explain: bool = False) -> list[LabeledPost]:
    """Return a record for each post, in order. With a hashtag model, a post's hashtags are labels too."""
    return build_labeled_records(posts, _predict_with_hashtag_labels(stored, posts, explain), stored.name)


def _predict_with_hashtag_labels(stored: StoredModel, posts: Sequence[Post], explain: bool) -> list[list[Label]]:
    labels = predict_labels(stored, posts, explain)
    return (
        add_hashtag_labels(stored, labels, stored.categories.rules.map_hashtags(posts)) if stored.categories else labels
    )


def predict_labels(
    stored: StoredModel, posts: Sequence[Post], explain: bool = False, ignore_tag_presence: bool = False
) -> list[list[Label]]:
    """Return each post's predicted labels by descending score. With `blind`, untagged posts get no stricter test."""
    if not posts:
        return []
    predictions = (
        stored.model.predict(posts)
        if ignore_tag_presence or not stored.categories
        else stored.model.predict_on_feed(posts)
    )
    labels = convert_predictions(predictions)
    if explain:
        for post, post_labels in zip(posts, labels, strict=True):
            for label in post_labels:
                label.evidence = stored.model.explain(post, label.label)
    return labels


def convert_predictions(predictions: Predictions) -> list[list[Label]]:
    names = map(predictions.names.__getitem__, predictions.labels.tolist())
    scores = predictions.scores.astype(np.float64).round(4).tolist()
    return predictions.group_by_post(Label(name, score, "text") for name, score in zip(names, scores, strict=True))


def add_hashtag_labels(stored: StoredModel, predicted: list[list[Label]], usable: Sequence[Tags]) -> list[list[Label]]:
    """Prepend, with a score of 1, the categories whose hashtags a post carries."""
    hashtag_labels = {name: Label(name, 1.0, "hashtag") for name in _select_categories(stored, set().union(*usable))}
    merged = predicted.copy()
    for index, tags in compress(enumerate(usable), usable):
        post_labels = []
        for tag in tags:
            if tag in hashtag_labels:
                post_labels.append(hashtag_labels[tag])
        for label in predicted[index]:
            if label.label not in tags or label.label not in hashtag_labels:
                post_labels.append(label)
        merged[index] = post_labels[:1] if stored.model.always_label else post_labels
    return merged


def _select_categories(stored: StoredModel, names: set[str]) -> set[str]:
    if stored.categories is None:
        return set()
    known = names & stored.categories.members
    if stored.categories.rules.is_restrictive or not isinstance(stored.model, OnlineModel):
        return known
    return known | stored.model.filter_categories(list(names - known))


def build_labeled_records(
    posts: Sequence[Post],
    labels: Sequence[list[Label]],
    model: str | None,
    named_model: str | msgspec.UnsetType = msgspec.UNSET,
) -> list[LabeledPost]:
    # With a 16th keyword argument, CPython builds a dict for each call, which takes four times as long.
    records = [
        LabeledPost(
            id=post.id,
            source=post.source,
            text=post.text,
            created_at=post.created_at,
            author_id=post.author_id,
            hashtags=post.hashtags,
            content_labels=post.content_labels,
            language=post.language,
            fields=post.fields,
            file=post.file,
            edited_at=post.edited_at,
            original_id=post.original_id,
            original_author_id=post.original_author_id,
            model=model,
            labels=post_labels,
        )
        for post, post_labels in zip(posts, labels, strict=True)
    ]
    for record in records if named_model else ():
        record.named_model = named_model
    return records
