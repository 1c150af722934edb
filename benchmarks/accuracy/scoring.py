"""Metrics computed without any of tweetcat's own evaluation code."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Row, read_rows

_BIN_COUNT = 10


def read_truth(path: Path) -> dict[str, list[str]]:
    return {row["id"]: row["labels"] for row in read_rows(path)}


def score_records(truth: Mapping[str, Collection[str]], records: Sequence[Row]) -> Row:
    """Score what `classify` or `backtest` printed. A post with no record counts as one that got no label."""
    scores_by_id = {record["id"]: {label["label"]: label["score"] for label in record["labels"]} for record in records}
    predicted = [scores_by_id.get(post_id, {}) for post_id in truth]
    predicted_sets, true_sets = list(map(set, predicted)), list(map(set, truth.values()))
    pairs = zip(predicted, true_sets, strict=True)
    is_correct = np.array([label in true_labels for labels, true_labels in pairs for label in labels])
    scores = np.array([score for label_scores in predicted for score in label_scores.values()])
    metrics = _compute_metrics(predicted_sets, true_sets)
    return metrics | {"calibration_error": _compute_calibration_error(scores, is_correct)}


def score_matrix(truth: Sequence[Collection[str]], predictions: np.ndarray, categories: Sequence[str]) -> Row:
    predicted = [{categories[column] for column in np.flatnonzero(row)} for row in predictions]
    return _compute_metrics(predicted, [set(true_labels) for true_labels in truth])


def make_truth_matrix(labels: Sequence[Collection[str]], categories: Sequence[str]) -> np.ndarray:
    columns = {category: column for column, category in enumerate(categories)}
    matrix = np.zeros((len(labels), len(categories)), bool)
    for row, row_labels in zip(matrix, labels, strict=True):
        row[[columns[label] for label in row_labels if label in columns]] = True
    return matrix


def find_best_cutoff(scores: np.ndarray, labels: Sequence[Collection[str]], categories: Sequence[str]) -> float:
    """Return the single cut-off that maximises micro-F0.5."""
    order = np.argsort(-scores, axis=None)
    ranked, true_positives = scores.ravel()[order], np.cumsum(make_truth_matrix(labels, categories).ravel()[order])
    ends = np.flatnonzero(np.append(ranked[:-1] != ranked[1:], True))
    return float(ranked[ends[np.argmax(_compute_f_score(true_positives[ends], ends + 1, sum(map(len, labels)), 0.5))]])


def _compute_metrics(predicted: list[set[str]], truth: list[set[str]]) -> Row:
    true_positives, predicted_counts, supports = np.array(
        [(len(a & b), len(a), len(b)) for a, b in zip(predicted, truth, strict=True)]
    ).T
    correct = [a & b for a, b in zip(predicted, truth, strict=True)]
    counts = [Counter(chain.from_iterable(rows)) for rows in (correct, predicted, truth)]
    by_category = [[counter[name] for counter in counts] for name in counts[-1]]
    return {
        "macro_f1": float(_compute_f_score(*np.transpose(by_category), 1).mean()),
        "f05": float(_compute_f_score(true_positives.sum(), predicted_counts.sum(), supports.sum(), 0.5)),
        "precision": float(true_positives.sum() / max(predicted_counts.sum(), 1)),
        "recall": float(true_positives.sum() / supports.sum()),
        "sample_f1": float(_compute_f_score(true_positives, predicted_counts, supports, 1).mean()),
    }


def _compute_f_score(true_positives: Any, predicted_count: Any, support: Any, beta: float) -> np.ndarray:
    weight = beta**2 * support + predicted_count
    return np.where(weight > 0, (1 + beta**2) * true_positives / np.maximum(weight, 1e-9), 1.0)


def _compute_calibration_error(scores: np.ndarray, is_correct: np.ndarray) -> float:
    """Expected calibration error among the labels given, in bins of equal width."""
    bins = np.minimum(scores * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - is_correct)).sum() / max(len(scores), 1))
