"""The paper's experimental protocol: every method is run on the same splits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from joblib import Parallel, delayed

from tweetcat.errors import InsufficientDataError
from tweetcat.evaluation.datasets import Dataset
from tweetcat.evaluation.methods import DEFAULT_METHODS, METHODS, Trial
from tweetcat.evaluation.metrics import JSON_FORMAT_VERSION, compute_micro_metrics, find_best_f
from tweetcat.evaluation.splits import MIN_TRAINING_DOCUMENTS, Split, split_by_time, split_randomly
from tweetcat.models import FitOptions
from tweetcat.models.weighting.reduction import Reduction, select_by_document_frequency, select_by_score
from tweetcat.models.weighting.terms import list_terms
from tweetcat.models.weighting.weightings import compute_bns_weights, compute_information_gain
from tweetcat.text.words import split_fragments


@dataclass(frozen=True)
class Protocol:
    options: FitOptions
    methods: tuple[str, ...] = DEFAULT_METHODS
    splits: int = 10
    by_time: bool = False
    #: The feature selection method (`df`, `mi` or `bns`) and its parameter m.
    reduce: tuple[str, int] | None = None

    @property
    def reduction(self) -> Reduction:
        kind, m = self.reduce or ("df", 0)
        return (
            select_by_document_frequency(m)
            if kind == "df"
            else select_by_score(compute_information_gain if kind == "mi" else compute_bns_weights, m)
        )

    def split(self, dataset: Dataset) -> list[Split]:
        return [split_by_time(dataset)] if self.by_time else split_randomly(dataset, self.splits, self.options.seed)


class Result(msgspec.Struct):
    """One method's means over the splits. `f_spread` is the standard deviation of `f`, or None for a single split."""

    f: float
    f_spread: float | None
    precision: float
    recall: float
    best_f: float
    f_by_split: list[float]


class DatasetResults(msgspec.Struct):
    name: str
    documents: int
    categories: int
    words_per_document: float
    categories_per_document: float
    term_frequency: float
    tested_per_split: float
    methods: dict[str, Result]


class Comparison(msgspec.Struct, kw_only=True):
    format: int = JSON_FORMAT_VERSION
    beta: float
    min_precision: float | None
    seed: int
    splits: int
    by_time: bool
    reduce: tuple[str, int] | None
    datasets: list[DatasetResults]


def compare(
    datasets: Sequence[Dataset], protocol: Protocol, jobs: int = 1, on_split_done: Callable[[], object] = lambda: None
) -> Comparison:
    """Run `protocol` on each data set. Splits depend only on the seed and `groups`, so HT and RMHT share them."""
    results = []
    for dataset in datasets:
        splits = protocol.split(dataset)
        tasks = (delayed(_run_split)(dataset, split, protocol) for split in splits)
        runs = []
        for run in Parallel(min(jobs, len(splits)), return_as="generator")(tasks):
            runs.append(run)
            on_split_done()
        results.append(_summarize_dataset(dataset, splits, np.array(runs), protocol))
    options = protocol.options
    return Comparison(
        beta=options.beta,
        min_precision=options.min_precision,
        seed=options.seed,
        splits=len(splits),
        by_time=protocol.by_time,
        reduce=protocol.reduce,
        datasets=results,
    )


def _run_split(dataset: Dataset, split: Split, protocol: Protocol) -> list[tuple[float, float, float, float]]:
    """Return each method's F, precision, recall and best F."""
    train, test = dataset.take(split[0]), dataset.take(split[1])
    categories = sorted(name for name, size in train.sizes.items() if size >= MIN_TRAINING_DOCUMENTS)
    trial = Trial(train, test, categories, protocol.options, protocol.reduction)
    if not any(test.labels) or not trial.fold.test.nnz:
        raise InsufficientDataError("Too few labelled rows to compare methods: a split has no usable test row.")
    rows = []
    for name in protocol.methods:
        margins = METHODS[name].compute_margins(trial)
        metrics = compute_micro_metrics(margins >= 0, trial.fold.truth, protocol.options.beta)
        best_f, _ = find_best_f(margins, trial.fold.truth, protocol.options.beta)
        rows.append((metrics.f, metrics.precision, metrics.recall, best_f))
    return rows


def _summarize_dataset(dataset: Dataset, splits: list[Split], runs: np.ndarray, protocol: Protocol) -> DatasetResults:
    terms = list(map(list_terms, dataset.to_documents([], protocol.options.language).documents))
    return DatasetResults(
        name=dataset.name,
        documents=len(dataset.posts),
        categories=len(dataset.sizes),
        words_per_document=_compute_mean(sum(map(len, text)) for text in split_fragments(dataset.texts)),
        categories_per_document=_compute_mean(map(len, dataset.labels)),
        term_frequency=_compute_mean(
            len(document_terms) / len(set(document_terms)) for document_terms in terms if document_terms
        ),
        tested_per_split=_compute_mean(len(test) for _, test in splits),
        methods={name: _summarize_method(runs[:, method_index]) for method_index, name in enumerate(protocol.methods)},
    )


def _summarize_method(runs: np.ndarray) -> Result:
    f, precision, recall, best_f = runs.mean(axis=0).tolist()
    standard_deviation = float(runs[:, 0].std(ddof=1)) if len(runs) > 1 else None
    return Result(f, standard_deviation, precision, recall, best_f, runs[:, 0].tolist())


def _compute_mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))
