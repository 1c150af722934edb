"""Predictions for labelled rows, from a stored model or by cross-validation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tweetcat.errors import SettingsError
from tweetcat.evaluation.datasets import Dataset
from tweetcat.evaluation.metrics import compute_micro_metrics
from tweetcat.evaluation.splits import split_folds
from tweetcat.formatting import format_count
from tweetcat.models import Model, OnlineModel, is_online_method
from tweetcat.models.confidence import compute_row_confidence
from tweetcat.models.scores import score_categories
from tweetcat.models.weighting.terms import build_indicator_matrix
from tweetcat.records import Post
from tweetcat.storage import StoredModel
from tweetcat.text.copies import copy_keys
from tweetcat.training.default_method import MethodChoice


@dataclass
class PredictionTable:
    """The matrices have shape (len(posts), len(names))."""

    method: str
    posts: Sequence[Post]
    names: list[str]
    truth: np.ndarray
    scores: np.ndarray
    predicted: np.ndarray
    #: Per row, the confidence that `classify --check-below` compares with.
    confidence: np.ndarray
    cutoff: float
    #: Sentences that describe how the predictions were obtained.
    basis: list[str] = field(default_factory=list)
    folds: int | None = None

    def align_categories(self, names: list[str]) -> Self:
        """Return a copy with a column for each of `names`, which must include its own."""
        indices = {name: index for index, name in enumerate(self.names)}
        columns = [indices.get(name, -1) for name in names]
        truth, scores, predicted = (
            np.pad(matrix, ((0, 0), (0, 1)))[:, columns] for matrix in (self.truth, self.scores, self.predicted)
        )
        return replace(self, names=names, truth=truth, scores=scores, predicted=predicted)


def cross_validate(
    dataset: Dataset, choice: MethodChoice, fold_count: int, on_fold_done: Callable[[], object] = lambda: None
) -> PredictionTable:
    if is_online_method(choice.method):
        raise SettingsError("Cross-validation leaks future posts to a stream model. Use `tweetcat backtest`.")

    def fit_fold(train: Dataset) -> Model:
        model = choice.fit(train.examples)
        on_fold_done()
        return model

    models = (
        (fit_fold(dataset.take(train)), test) for train, test in split_folds(dataset, fold_count, choice.options.seed)
    )
    table = _build_table(dataset, dataset.examples.list_categories(), models)
    table.folds = fold_count
    table.basis = [
        *filter(None, [choice.reason]),
        f"{fold_count}-fold cross-validation on {len(dataset.posts):,} rows: each was scored by a model that had not "
        "seen it, and which chose its cut-off without it.",
    ]
    return table


def predict_with_stored_model(dataset: Dataset, stored: StoredModel, beta: float) -> PredictionTable:
    names = sorted({*dataset.sizes, *stored.model.categories})
    table = _build_table(dataset, names, [(stored.model, np.arange(len(dataset.posts)))])
    table.basis = [f"Model {stored.name} on {format_count(len(dataset.posts), 'row')}."]
    if isinstance(stored.model, OnlineModel):
        table.basis.append("It learns nothing as it goes here. `tweetcat backtest` measures it as it runs live.")
    if stored.training_keys is None:
        table.basis.append("It keeps no record of its training rows. If these are among them, the figures flatter it.")
    elif (is_seen := np.isin(copy_keys(dataset.texts), stored.training_keys)).any():
        metrics = compute_micro_metrics(table.predicted[~is_seen], table.truth[~is_seen], beta)
        table.basis.append(
            f"{is_seen.sum():,} of them repeat a text that it was trained on. "
            f"On the others, F{beta:g} is {metrics.f:.3f}."
        )
    return table


def is_trained_on(stored: StoredModel, dataset: Dataset) -> bool:
    """Return whether over half of the distinct texts were training rows. New data repeats only a few common ones."""
    if stored.training_keys is None:
        return False
    return bool(np.isin(np.unique(copy_keys(dataset.texts)), stored.training_keys).mean() > 0.5)


def _build_table(dataset: Dataset, names: list[str], models: Iterable[tuple[Model, np.ndarray]]) -> PredictionTable:
    """Combine the predictions of each (model, row indices) pair in `models`."""
    truth = build_indicator_matrix(dataset.labels, names).toarray()
    scores, predicted, confidence, cutoffs = np.zeros(truth.shape), np.zeros_like(truth), np.zeros(len(truth)), []
    for model, rows in models:
        posts = dataset.take(rows).posts
        scores[rows] = score_categories(model, posts, names)
        predicted[rows] = build_indicator_matrix(model.predict(posts).to_label_lists(), names).toarray()
        confidence[rows] = compute_row_confidence(scores[rows], model.cutoff)
        cutoffs.append(model.cutoff)
    return PredictionTable(
        model.method, dataset.posts, names, truth, scores, predicted, confidence, float(np.mean(cutoffs))
    )
