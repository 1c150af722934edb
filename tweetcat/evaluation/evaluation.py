"""Metrics and error analysis of one model's predictions."""

import msgspec
import numpy as np
from scipy import sparse
from sklearn.metrics import precision_recall_curve

from tweetcat.evaluation.metrics import JSON_FORMAT_VERSION, Metrics, compute_mean_f, compute_micro_metrics, find_best_f
from tweetcat.evaluation.predictions import PredictionTable

#: With fewer rows, the 95% confidence interval of a precision of 0.8 is wider than ±0.17.
MIN_RELIABLE_ROWS = 20
_MAX_LISTED_ERRORS = 10
_CURVE_POINTS = 100

Curve = list[tuple[float, float]]


class CategoryResult(Metrics, rename={"support": "rows", "predicted_count": "given"}):
    name: str
    support: int
    predicted_count: int
    best_f: float
    too_rare: bool
    #: Pairs of recall and precision.
    curve: Curve


class Confusion(msgspec.Struct, rename={"predicted_instead": "given_instead", "row_count": "rows"}):
    missed: str
    predicted_instead: str
    row_count: int


class Misclassification(msgspec.Struct, rename={"true_labels": "true", "predicted_labels": "given"}):
    """A row's largest error: `label` is a false negative or a false positive, with this `score`."""

    id: str
    text: str
    true_labels: list[str]
    predicted_labels: list[str]
    label: str
    score: float


class AutomaticCoding(msgspec.Struct, rename={"target_precision": "wanted_precision", "metrics": "figures"}):
    """The largest `share` of rows that needs no review at `target_precision`. `metrics` is None if unattainable."""

    target_precision: float
    share: float = 0.0
    check_below: float | None = None
    metrics: Metrics | None = None


class Evaluation(msgspec.Struct, kw_only=True, rename={"row_count": "rows", "misclassifications": "mistakes"}):
    format: int = JSON_FORMAT_VERSION
    method: str
    #: Sentences that describe how the predictions were obtained.
    basis: list[str]
    folds: int | None
    row_count: int
    beta: float
    cutoff: float
    overall: Metrics
    macro_f: float
    sample_f1: float
    best_f: float
    best_cutoff: float
    curve: Curve
    categories: list[CategoryResult]
    automatic: list[AutomaticCoding]
    confusions: list[Confusion]
    misclassifications: list[Misclassification]


def evaluate(table: PredictionTable, beta: float, precisions: list[float]) -> Evaluation:
    predicted, truth = table.predicted, table.truth
    has_support = truth.any(axis=0)
    best_f, best_cutoff = find_best_f(table.scores, truth, beta)
    categories = [
        _evaluate_category(table, column, beta)
        for column in np.flatnonzero(has_support | predicted.any(axis=0)).tolist()
    ]
    return Evaluation(
        method=table.method,
        basis=table.basis,
        folds=table.folds,
        row_count=len(truth),
        beta=beta,
        cutoff=table.cutoff,
        overall=compute_micro_metrics(predicted, truth, beta),
        macro_f=compute_mean_f(predicted[:, has_support], truth[:, has_support], beta, axis=0),
        sample_f1=compute_mean_f(predicted, truth, 1, axis=1),
        best_f=best_f,
        best_cutoff=best_cutoff,
        curve=_compute_curve(table.scores.ravel(), truth.ravel()),
        categories=sorted(categories, key=lambda category: (-category.support, category.name)),
        automatic=[_find_automatic_coding(table, precision, beta) for precision in precisions],
        confusions=_list_confusions(table),
        misclassifications=_list_misclassifications(table),
    )


def _evaluate_category(table: PredictionTable, column: int, beta: float) -> CategoryResult:
    scores, predicted, truth = table.scores[:, column], table.predicted[:, column], table.truth[:, column]
    metrics, support = compute_micro_metrics(predicted, truth, beta), int(truth.sum())
    return CategoryResult(
        **msgspec.structs.asdict(metrics),
        name=table.names[column],
        support=support,
        predicted_count=int(predicted.sum()),
        best_f=max(metrics.f, find_best_f(scores, truth, beta)[0]),
        too_rare=support < MIN_RELIABLE_ROWS,
        curve=_compute_curve(scores, truth),
    )


def _compute_curve(scores: np.ndarray, truth: np.ndarray) -> Curve:
    if not truth.any():
        return []
    # Order by ascending recall, and drop the point that scikit-learn appends at a recall of 0.
    precision, recall = (values[-2::-1] for values in precision_recall_curve(truth, scores)[:2])
    indices = np.unique(np.searchsorted(recall, np.linspace(1e-9, 1, _CURVE_POINTS)))
    return list(zip(recall[indices].round(4).tolist(), precision[indices].round(4).tolist(), strict=True))


def _find_automatic_coding(table: PredictionTable, target_precision: float, beta: float) -> AutomaticCoding:
    # The user passes the printed threshold to --check-below, so only two-decimal values are tried.
    thresholds = np.arange(1, 100) / 100
    for threshold in thresholds.tolist():
        unchecked = table.confidence >= threshold
        metrics = compute_micro_metrics(table.predicted[unchecked], table.truth[unchecked], beta)
        if unchecked.sum() >= MIN_RELIABLE_ROWS and metrics.precision >= target_precision:
            return AutomaticCoding(target_precision, float(unchecked.mean()), threshold, metrics)
    return AutomaticCoding(target_precision)


def _list_confusions(table: PredictionTable) -> list[Confusion]:
    false_negatives = sparse.csr_array(table.truth & ~table.predicted, dtype=int)
    pairs = (false_negatives.T @ sparse.csr_array(table.predicted & ~table.truth, dtype=int)).tocoo()
    top_indices = np.lexsort((pairs.col, pairs.row, -pairs.data))[:_MAX_LISTED_ERRORS]
    return [
        Confusion(table.names[pairs.row[index]], table.names[pairs.col[index]], int(pairs.data[index]))
        for index in top_indices
    ]


def _list_misclassifications(table: PredictionTable) -> list[Misclassification]:
    """Return the highest-scoring false positives, then the lowest-scoring false negatives.

    Half of the entries are reserved for each, since a rare category's false negatives all score near 0.
    """
    false_positives = np.where(table.predicted & ~table.truth, table.scores, -1)
    false_negatives = np.where(table.truth & ~table.predicted, 1 - table.scores, -1)
    columns_by_row: dict[int, int] = {}
    for errors, limit in ((false_positives, _MAX_LISTED_ERRORS // 2), (false_negatives, _MAX_LISTED_ERRORS)):
        max_errors = errors.max(axis=1)
        for row in np.argsort(-max_errors, kind="stable")[:_MAX_LISTED_ERRORS].tolist():
            if max_errors[row] >= 0 and len(columns_by_row) < limit:
                columns_by_row.setdefault(row, int(errors[row].argmax()))
    return [_build_misclassification(table, row, column) for row, column in columns_by_row.items()]


def _build_misclassification(table: PredictionTable, row: int, column: int) -> Misclassification:
    true_labels, predicted_labels = (
        [table.names[index] for index in np.flatnonzero(matrix[row])] for matrix in (table.truth, table.predicted)
    )
    post = table.posts[row]
    return Misclassification(
        post.id, post.text, true_labels, predicted_labels, table.names[column], float(table.scores[row, column])
    )
