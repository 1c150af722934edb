"""Shares of a table or an archive in which some rows may be coded."""

import logging
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tweetcat.control.feedback import SampledPost
from tweetcat.control.feedback.accuracy import SampleAccuracy, estimate_sample_accuracy
from tweetcat.errors import InputError
from tweetcat.formatting import format_count
from tweetcat.labeling import label_posts
from tweetcat.records import Post
from tweetcat.storage import StoredModel
from tweetcat.trends.breakdown import Cell
from tweetcat.trends.examples import PostSummary, get_min_example_score
from tweetcat.trends.inference import MIN_CODED_POSTS
from tweetcat.trends.scoring import (
    CrossFittedModels,
    build_indicator_matrix,
    compute_category_scores,
    mask_training_posts,
)
from tweetcat.trends.shares import Share, ShareEstimator

logger = logging.getLogger(__name__)


class GroupedPost(NamedTuple):
    post: Post
    #: None for a coded row outside the time range, which only measures the model's error.
    cell: str | Cell | None
    #: All categories that an annotator assigned, or None if the row is not coded.
    codes: Sequence[str] | None = None
    #: Whether `classify` marked the row to be checked, or None if it did not code the row.
    is_marked: bool | None = None


class RowScorer:
    """Scores rows such that no row of the coded sample is scored by a model that was trained on it."""

    def __init__(self, stored: StoredModel, coded: Sequence[GroupedPost] = ()) -> None:
        """`coded` holds the rows that have codes, which must be a random sample."""
        self.stored = stored
        self.categories, self.coded_categories = _select_categories(stored, coded)
        #: Sentences on how training rows were handled.
        self.notes: list[str] = []
        self._sample, self._cross_fitted_models = coded, None
        is_training_row = mask_training_posts(stored, [row.post for row in coded]) if coded else np.zeros(0, bool)
        training_count = int(is_training_row.sum())
        # The held-out rows must be more than a remainder, such as a few that were edited after training.
        self._excludes_training_rows = 0 < min(MIN_CODED_POSTS, training_count) <= len(coded) - training_count
        if self._excludes_training_rows:
            self._sample = list(compress(coded, ~is_training_row))
            self.notes.append(
                f"The model learned from {format_count(training_count, 'coded row')}, so only the others correct it."
            )
        elif training_count:
            self._cross_fitted_models = CrossFittedModels(
                [row.post for row in coded], [row.codes or () for row in coded]
            )
            self.notes.append(
                "The model learned from the coded rows, so models fitted on parts of them are used in its place."
            )
        for note in self.notes:
            logger.info(note)

    def estimate_shares(
        self,
        batches: Iterable[Sequence[GroupedPost]],
        categories: Sequence[str] = (),
        summary: PostSummary | None = None,
    ) -> list[Share]:
        """`batches` holds every row, including the coded ones. `summary` is given the scored rows that have a cell."""
        estimator = ShareEstimator(categories or self.categories)
        for rows in batches:
            if self._excludes_training_rows:
                is_known = mask_training_posts(self.stored, [row.post for row in rows])
                _add_known(estimator, self.stored, list(compress(rows, is_known)))
                rows = list(compress(rows, ~is_known))
            if rows:
                self._add_scored(estimator, rows, summary)
        return estimator.shares()

    def measure_accuracy(self, categories: Sequence[str]) -> dict[str, SampleAccuracy]:
        accuracy = {name: SampleAccuracy() for name in categories}
        if self._sample:
            labels = self._predict_labels([row.post for row in self._sample])
            for name in self.coded_categories.intersection(categories):
                sample = [SampledPost(row.post, name in (row.codes or ()), 1.0) for row in self._sample]
                accuracy[name] = estimate_sample_accuracy(sample, [name in row_labels for row_labels in labels])
        return accuracy

    def _predict_labels(self, posts: Sequence[Post]) -> list[list[str]]:
        if self._cross_fitted_models:
            return self._cross_fitted_models.predict_labels(posts)
        return [[label.label for label in record.labels] for record in label_posts(self.stored, posts)]

    def _add_scored(self, estimator: ShareEstimator, rows: Sequence[GroupedPost], summary: PostSummary | None) -> None:
        posts, cells = [row.post for row in rows], [row.cell for row in rows]
        if self._cross_fitted_models:
            scores = self._cross_fitted_models.compute_scores(posts, estimator.categories)
        else:
            scores = compute_category_scores(self.stored, posts, estimator.categories)
        estimator.add(cells, scores)
        for row, row_scores in zip(rows, scores, strict=True):
            if row.codes is not None:
                estimator.add_coded(row.cell, row_scores, {name: name in row.codes for name in self.coded_categories})
        if summary:
            has_cell = [cell is not None for cell in cells]
            is_match = scores[has_cell] >= get_min_example_score(self.stored.model)
            summary.add(list(compress(posts, has_cell)), estimator.categories, is_match)


def _select_categories(stored: StoredModel, coded: Sequence[GroupedPost]) -> tuple[list[str], set[str]]:
    """Return the categories to report, and the subset for which the rows are coded."""
    model_categories, used_codes = set(stored.model.categories), {code for row in coded for code in row.codes or ()}
    if used_codes and model_categories.isdisjoint(used_codes):
        raise InputError(
            f"The codes, such as {min(used_codes)!r}, are not the model's categories, "
            f"such as {min(model_categories)!r}. Check --label-column and --model."
        )
    if unknown := sorted(used_codes - model_categories):
        names = ", ".join(map(repr, unknown[:10]))
        logger.warning("The model does not know %s. Only coded rows can show that.", names)
    # A hashtag model has hundreds of categories that the annotators did not consider.
    coded_categories = (
        model_categories.intersection(stored.categories.rules.named) if stored.categories else model_categories
    )
    return sorted(model_categories | used_codes), coded_categories | used_codes


def _add_known(estimator: ShareEstimator, stored: StoredModel, rows: Sequence[GroupedPost]) -> None:
    """Add training rows with their codes. An uncoded duplicate of one gets the model's prediction."""
    if rows:
        predictions = stored.model.predict([row.post for row in rows]).to_label_lists()
        labels = [
            predicted if row.codes is None else row.codes for row, predicted in zip(rows, predictions, strict=True)
        ]
        estimator.add_known([row.cell for row in rows], build_indicator_matrix(labels, estimator.categories))
