"""Train/test splits of a data set."""

from collections import Counter
from itertools import chain

import numpy as np
from sklearn.model_selection import GroupKFold, GroupShuffleSplit

from tweetcat.errors import InputError, InsufficientDataError
from tweetcat.evaluation.datasets import Dataset
from tweetcat.formatting import format_count

Split = tuple[np.ndarray, np.ndarray]

_TEST_SHARE = 0.3
_MIN_ROWS = 20
MIN_TRAINING_DOCUMENTS = 2


def split_randomly(dataset: Dataset, split_count: int, seed: int) -> list[Split]:
    """Return the paper's random 70/30 splits."""
    _check_size(dataset)
    splitter = GroupShuffleSplit(split_count, test_size=_TEST_SHARE, random_state=seed)
    return [_filter_test_rows(dataset, *split) for split in splitter.split(dataset.groups, groups=dataset.groups)]


def split_by_time(dataset: Dataset) -> Split:
    """Train on the earliest 70% of the rows, and test on the later rows that do not duplicate a training text."""
    _check_size(dataset)
    times = [post.created_at.timestamp() for post in dataset.posts if post.created_at]
    if undated_count := len(dataset.posts) - len(times):
        raise InputError(
            f"Cannot split by time: it is missing in {format_count(undated_count, 'row')}. Give --time-column."
        )
    train, test = np.split(np.argsort(times, kind="stable"), [round(len(times) * (1 - _TEST_SHARE))])
    return _filter_test_rows(dataset, train, test[~np.isin(dataset.groups[test], dataset.groups[train])])


def split_folds(dataset: Dataset, fold_count: int, seed: int) -> list[Split]:
    _check_size(dataset)
    splitter = GroupKFold(fold_count, shuffle=True, random_state=seed)
    return list(splitter.split(dataset.groups, groups=dataset.groups))


def _check_size(dataset: Dataset) -> None:
    if (group_count := len(np.unique(dataset.groups))) < _MIN_ROWS:
        raise InsufficientDataError(
            f"Only {format_count(group_count, 'labelled row')}, and testing needs at least {_MIN_ROWS}."
        )


def _filter_test_rows(dataset: Dataset, train: np.ndarray, test: np.ndarray) -> Split:
    """As in the paper, keep a test row only if each of its labels has `MIN_TRAINING_DOCUMENTS` training rows."""
    sizes = Counter(chain.from_iterable(dataset.labels[row] for row in train))
    is_testable = [all(sizes[label] >= MIN_TRAINING_DOCUMENTS for label in dataset.labels[row]) for row in test]
    return train, test[np.array(is_testable, bool)]
