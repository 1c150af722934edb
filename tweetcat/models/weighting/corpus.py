"""Labelled documents as sparse matrices, with their term statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tweetcat.models.weighting.statistics import TermCounts, TermStatistics
from tweetcat.models.weighting.terms import (
    Document,
    build_count_matrix,
    build_indicator_matrix,
    index_names,
    list_terms,
)


@dataclass(frozen=True)
class Corpus:
    counts: TermCounts
    #: Term counts, of shape (documents, len(counts.terms)).
    occurrences: sparse.csr_array
    #: Booleans, of shape (documents, categories).
    targets: sparse.csc_array

    @property
    def categories(self) -> range:
        return range(self.targets.shape[1])

    def get_member_mask(self, category: int) -> np.ndarray:
        """Return whether each document has `category`."""
        return self.targets[:, [category]].toarray()[:, 0]


class Fold(NamedTuple):
    """A training corpus, with the term counts and label matrix of held-out documents."""

    train: Corpus
    test: sparse.csr_array
    truth: np.ndarray


@dataclass
class LabeledDocuments:
    documents: Sequence[Document]
    labels: Sequence[Sequence[str]]
    categories: Sequence[str]
    #: Precomputed statistics of `documents`. None computes them on demand.
    statistics: TermStatistics | None = None

    @cached_property
    def corpus(self) -> Corpus:
        counts = (self.statistics or TermStatistics.from_documents(self.documents, self.labels)).to_term_counts(
            self.categories
        )
        targets = build_indicator_matrix(self.labels, self.categories).tocsc()
        return Corpus(counts, count_terms(self.documents, counts.terms), targets)

    def take(self, rows: np.ndarray) -> "LabeledDocuments":
        return LabeledDocuments(
            [self.documents[row] for row in rows], [self.labels[row] for row in rows], self.categories
        )

    def make_fold(self, test: "LabeledDocuments") -> Fold:
        truth = build_indicator_matrix(test.labels, self.categories).toarray()
        return Fold(self.corpus, count_terms(test.documents, self.corpus.counts.terms), truth)

    def split_folds(self, fold_count: int, seed: int) -> list[Fold]:
        """Return cross-validation folds. Statistics are computed per fold, so held-out labels never affect a weight."""
        fold_numbers = np.random.default_rng(seed).permutation(len(self.documents)) % fold_count
        return [
            self.take(np.flatnonzero(fold_numbers != fold)).make_fold(self.take(np.flatnonzero(fold_numbers == fold)))
            for fold in np.unique(fold_numbers)
        ]


def count_terms(documents: Sequence[Document], terms: Sequence[str]) -> sparse.csr_array:
    return build_count_matrix(map(list_terms, documents), index_names(terms))
