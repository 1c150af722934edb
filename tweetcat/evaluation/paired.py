"""The difference between two models on the same rows, with a paired bootstrap interval."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from scipy import sparse

from tweetcat.evaluation.evaluation import MIN_RELIABLE_ROWS
from tweetcat.evaluation.metrics import JSON_FORMAT_VERSION
from tweetcat.evaluation.predictions import PredictionTable
from tweetcat.models.f_score import compute_f_beta

_RESAMPLE_COUNT = 2000
#: The most weights that are in memory at once.
_MAX_BATCH_WEIGHTS = 2_000_000


class Difference(msgspec.Struct):
    """A metric of both models. `low` and `high` are the 95% interval of `difference`, which is `second - first`."""

    first: float
    second: float
    difference: float
    low: float
    high: float


class CategoryDifference(Difference, rename={"support": "rows"}):
    """A category's F."""

    name: str
    support: int
    too_rare: bool


class ComparedModel(msgspec.Struct):
    path: str
    method: str


class PairedEvaluation(msgspec.Struct, kw_only=True, rename={"row_count": "rows"}):
    format: int = JSON_FORMAT_VERSION
    models: list[ComparedModel]
    #: Sentences that describe how the predictions were obtained.
    basis: list[str]
    row_count: int
    beta: float
    precision: Difference
    recall: Difference
    f: Difference
    macro_f: Difference
    #: The rows that only the first model, or only the second, labels exactly right.
    only_first_right: int
    only_second_right: int
    #: By descending change in F, with those that are too rare last.
    categories: list[CategoryDifference]


def compare_predictions(
    paths: Sequence[str], tables: Sequence[PredictionTable], groups: np.ndarray, beta: float, basis: list[str]
) -> PairedEvaluation:
    """`tables` have the same rows and categories. Rows with the same number in `groups` are resampled together."""
    truth, names = tables[0].truth, tables[0].names
    supports = truth.sum(axis=0)
    matrices = [matrix for table in tables for matrix in (table.predicted & truth, table.predicted, truth)]
    indicators = sparse.hstack([sparse.csr_array(matrix) for matrix in matrices]).astype(np.float64).tocsr()
    # The shape is (samples, models, metrics). The first sample is the rows themselves.
    metrics = np.concatenate(
        [
            _compute_metrics((weights @ indicators).reshape(len(weights), 2, 3, len(names)), supports > 0, beta)
            for weights in _iter_weights(groups, indicators.shape[1])
        ]
    )
    differences = metrics[:, 1] - metrics[:, 0]
    columns = np.vstack([metrics[0], differences[0], np.quantile(differences[1:], [0.025, 0.975], axis=0)])
    precision, recall, f, macro_f, *by_category = (Difference(*column) for column in columns.T.tolist())
    is_used = truth.any(axis=0) | tables[0].predicted.any(axis=0) | tables[1].predicted.any(axis=0)
    categories = [
        CategoryDifference(
            **msgspec.structs.asdict(by_category[column]),
            name=names[column],
            support=int(supports[column]),
            too_rare=bool(supports[column] < MIN_RELIABLE_ROWS),
        )
        for column in np.flatnonzero(is_used).tolist()
    ]
    is_first_right, is_second_right = ((table.predicted == truth).all(axis=1) for table in tables)
    return PairedEvaluation(
        models=[ComparedModel(path, table.method) for path, table in zip(paths, tables, strict=True)],
        basis=basis,
        row_count=len(truth),
        beta=beta,
        precision=precision,
        recall=recall,
        f=f,
        macro_f=macro_f,
        only_first_right=int((is_first_right & ~is_second_right).sum()),
        only_second_right=int((is_second_right & ~is_first_right).sum()),
        categories=sorted(categories, key=lambda category: (category.too_rare, -abs(category.difference))),
    )


def _iter_weights(groups: np.ndarray, column_count: int) -> Iterator[np.ndarray]:
    """Yield batches of row weights: first the rows as they are, then resamples of the groups."""
    yield np.ones((1, len(groups)))
    random = np.random.default_rng(0)
    unique_groups, group_indices = np.unique(groups, return_inverse=True)
    group_count = len(unique_groups)
    batch_size = max(_MAX_BATCH_WEIGHTS // max(len(groups), column_count), 1)
    for start in range(0, _RESAMPLE_COUNT, batch_size):
        draws = random.integers(group_count, size=(min(batch_size, _RESAMPLE_COUNT - start), group_count))
        yield np.array([np.bincount(draw, minlength=group_count)[group_indices] for draw in draws], np.float64)


def _compute_metrics(counts: np.ndarray, has_support: np.ndarray, beta: float) -> np.ndarray:
    """Return precision, recall, F, macro-F and then each category's F, along the last axis.

    `counts` has the shape (samples, models, 3, categories), and holds true positives, predictions and support.
    """
    true_positives, predicted, support = np.moveaxis(counts.sum(axis=3), 2, 0)
    f_by_category = compute_f_beta(counts[:, :, 0], counts[:, :, 1], counts[:, :, 2], beta)
    overall_metrics = [
        true_positives / np.maximum(predicted, 1),
        true_positives / np.maximum(support, 1),
        compute_f_beta(true_positives, predicted, support, beta),
        f_by_category[..., has_support].mean(axis=2),
    ]
    return np.concatenate([np.stack(overall_metrics, axis=2), f_by_category], axis=2)
