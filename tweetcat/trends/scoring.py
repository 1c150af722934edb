"""The scores from which shares are estimated."""

from collections.abc import Iterator, Sequence

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.models import Examples, FitOptions, Model, get_model_class
from tweetcat.records import Post
from tweetcat.storage import StoredModel
from tweetcat.text.copies import copy_keys

_FOLD_COUNT = 5


def compute_category_scores(stored: StoredModel, posts: Sequence[Post], categories: Sequence[str]) -> np.ndarray:
    """Return scores of shape (posts, categories). A post with a category's hashtag scores 1."""
    scores = _predict_columns(stored.model, posts, categories)
    if stored.categories:
        scores = np.maximum(scores, build_indicator_matrix(stored.categories.rules.map_hashtags(posts), categories))
    return scores


def build_indicator_matrix(labels: Sequence[Sequence[str]], categories: Sequence[str]) -> np.ndarray:
    """Return the indicator matrix of `labels`, of shape (posts, categories)."""
    columns = {name: column for column, name in enumerate(categories)}
    matrix = np.zeros((len(labels), len(categories)), np.float32)
    indices = [(row, columns[name]) for row, names in enumerate(labels) for name in names if name in columns]
    matrix[tuple(np.array(indices, np.intp).reshape(-1, 2).T)] = 1
    return matrix


def mask_training_posts(stored: StoredModel, posts: Sequence[Post]) -> np.ndarray:
    """Return whether the model was trained on human labels for each post's text, where its accuracy is inflated."""
    if stored.training_keys is None or stored.categories:
        return np.zeros(len(posts), bool)
    return np.isin(copy_keys([post.text for post in posts]), stored.training_keys)


class CrossFittedModels:
    """Models of the coded posts, such that each post is scored by one that was not trained on its text.

    One sample can then both train and correct (cross-prediction; Zrnic and Candès, 2024).
    """

    def __init__(self, posts: Sequence[Post], labels: Sequence[Sequence[str]]) -> None:
        folds = _assign_folds(posts)
        self._models = [_fit_fold(posts, labels, np.flatnonzero(folds != fold)) for fold in range(_FOLD_COUNT)]

    def compute_scores(self, posts: Sequence[Post], categories: Sequence[str]) -> np.ndarray:
        scores = np.zeros((len(posts), len(categories)), np.float32)
        for model, rows in self._group_by_model(posts):
            scores[rows] = _predict_columns(model, [posts[row] for row in rows], categories)
        return scores

    def predict_labels(self, posts: Sequence[Post]) -> list[list[str]]:
        labels: list[list[str]] = [[] for _ in posts]
        for model, rows in self._group_by_model(posts):
            predictions = model.predict([posts[row] for row in rows]).to_label_lists()
            for row, post_labels in zip(rows, predictions, strict=True):
                labels[row] = post_labels
        return labels

    def _group_by_model(self, posts: Sequence[Post]) -> Iterator[tuple[Model, list[int]]]:
        folds = _assign_folds(posts)
        for fold, model in enumerate(self._models):
            if model and (rows := np.flatnonzero(folds == fold).tolist()):
                yield model, rows


def _assign_folds(posts: Sequence[Post]) -> np.ndarray:
    return copy_keys([post.text for post in posts]) % _FOLD_COUNT


def _fit_fold(posts: Sequence[Post], labels: Sequence[Sequence[str]], rows: np.ndarray) -> Model | None:
    try:
        examples = Examples([posts[row] for row in rows], [labels[row] for row in rows])
        return get_model_class("text").fit(examples, FitOptions())
    except InsufficientDataError:
        return None  # With scores of 0, the estimate depends only on the coded posts.


def _predict_columns(model: Model, posts: Sequence[Post], categories: Sequence[str]) -> np.ndarray:
    """Return the model's probabilities in the order of `categories`, with 0 for an unknown category."""
    columns = {name: column for column, name in enumerate(model.categories)}
    padded = np.pad(model.predict_probabilities(posts), ((0, 0), (0, 1)))
    return padded[:, [columns.get(name, -1) for name in categories]]
