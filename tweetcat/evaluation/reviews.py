"""Keeps the rows that people checked after `classify` out of a study's scores, if they are no random sample."""

from collections import Counter

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.evaluation.datasets import Dataset
from tweetcat.evaluation.evaluation import MIN_RELIABLE_ROWS
from tweetcat.formatting import format_count
from tweetcat.io.sources.chunks import Chunk
from tweetcat.io.sources.review_marks import get_review_mark, is_review_biased


class ReviewMarks:
    def __init__(self) -> None:
        self._coded_marks: list[bool | None] = []
        self._mark_counts: Counter[bool | None] = Counter()

    def add_chunk(self, chunk: Chunk) -> None:
        """`chunk` must have its `rows` and `labels`."""
        marks = list(map(get_review_mark, chunk.rows))
        self._mark_counts.update(marks)
        self._coded_marks += [mark for mark, labels in zip(marks, chunk.labels, strict=True) if labels is not None]

    def reserve_reviewed_rows(self, dataset: Dataset) -> Dataset:
        """`dataset` has the chunks' coded rows, in order."""
        reviewed_marks = [mark for mark in self._coded_marks if mark is not None]
        if not is_review_biased(reviewed_marks, self._mark_counts):
            return dataset
        if len(self._coded_marks) - len(reviewed_marks) < MIN_RELIABLE_ROWS:
            raise InsufficientDataError(
                f"{_describe_reviews(len(reviewed_marks))}, so they would understate accuracy. "
                f"Code a random sample of at least {MIN_RELIABLE_ROWS} rows in the file that you gave to `classify`."
            )
        return dataset.reserve_training_rows(np.array([mark is not None for mark in self._coded_marks]))


def describe_unscored_rows(dataset: Dataset) -> list[str]:
    row_count = len(dataset.training_only)
    return [f"{_describe_reviews(row_count)}, so they are not scored."] if row_count else []


def _describe_reviews(row_count: int) -> str:
    return f"The {format_count(row_count, 'row')} coded after `classify` favour the hard ones that it marked"
