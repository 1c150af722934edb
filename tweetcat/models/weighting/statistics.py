"""The counts from which every weighting is computed."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tweetcat.models.weighting.formulas import compute_ratio
from tweetcat.models.weighting.terms import Document, index_names, list_terms

#: Several times a dict's size per entry. A dict above this consists mostly of deleted slots.
_MAX_BYTES_PER_ENTRY = 200


@dataclass
class TermStatistics:
    """Counts over labelled documents. After any `+=` and `-=`, they equal a recount of the remaining documents."""

    documents: int = 0
    category_documents: Counter[str] = field(default_factory=Counter)
    term_documents: Counter[str] = field(default_factory=Counter)
    term_occurrences: Counter[str] = field(default_factory=Counter)
    #: The number of fragments that contain a term, and the sum of their lengths.
    term_fragments: Counter[str] = field(default_factory=Counter)
    term_fragment_words: Counter[str] = field(default_factory=Counter)
    #: Document counts by (term, category).
    pair_documents: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def from_documents(cls, documents: Iterable[Document], labels: Iterable[Iterable[str]]) -> Self:
        statistics = cls()
        for document, names in zip(documents, labels, strict=True):
            statistics._add_document(document, set(names))
        return statistics

    def __iadd__(self, other: Self) -> Self:
        self.documents += other.documents
        for name, counter in self._get_counters().items():
            counter.update(getattr(other, name))
        return self

    def __isub__(self, other: Self) -> Self:
        counters = self._get_counters()
        if other.documents > self.documents or not all(
            _contains(counter, getattr(other, name)) for name, counter in counters.items()
        ):
            raise ValueError("Only documents that were added can be subtracted.")
        self.documents -= other.documents
        for name, counter in counters.items():
            setattr(self, name, _subtract_counts(counter, getattr(other, name)))
        return self

    def copy(self) -> Self:
        return replace(self, **{name: counter.copy() for name, counter in self._get_counters().items()})

    def to_term_counts(self, categories: Sequence[str]) -> "TermCounts":
        """Return the counts as arrays, over `categories` and all terms in sorted order."""
        terms = sorted(self.term_documents)
        rows, columns = index_names(categories), index_names(terms)
        cells = [
            (count, rows[name], columns[term]) for (term, name), count in self.pair_documents.items() if name in rows
        ]
        values, row, column = np.array(cells, np.int64).reshape(-1, 3).T
        return TermCounts(
            terms=terms,
            documents=self.documents,
            category_sizes=_gather_counts(self.category_documents, categories),
            df=_gather_counts(self.term_documents, terms),
            ctf=_gather_counts(self.term_occurrences, terms),
            ifl=compute_ratio(
                _gather_counts(self.term_fragments, terms), _gather_counts(self.term_fragment_words, terms)
            ),
            pairs=sparse.csr_array((values.astype(float), (row, column)), shape=(len(categories), len(terms))),
        )

    def _add_document(self, document: Document, categories: set[str]) -> None:
        occurrences = list_terms(document)
        terms = set(occurrences)
        self.documents += 1
        self.category_documents.update(categories)
        self.term_documents.update(terms)
        self.term_occurrences.update(occurrences)
        self.pair_documents.update([(term, category) for term in terms for category in categories])
        for fragment in document:
            for term in set(fragment.terms):
                self.term_fragments[term] += 1
                self.term_fragment_words[term] += fragment.length

    def _get_counters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Counter)}


class ContingencyTable(NamedTuple):
    """Per term, the number of documents with both term and category, the term only, the category only, and neither."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


@dataclass(frozen=True)
class TermCounts:
    """A snapshot of term statistics. `df`, `ctf` and `ifl` have an entry for each term."""

    terms: list[str]
    documents: int
    category_sizes: np.ndarray
    #: Document frequency, collection term frequency and inverse fragment length.
    df: np.ndarray
    ctf: np.ndarray
    ifl: np.ndarray
    #: Document counts, of shape (categories, terms).
    pairs: sparse.csr_array

    def get_contingency_table(self, category: int) -> ContingencyTable:
        a = self.pairs[[category]].toarray()[0]
        size = self.category_sizes[category]
        return ContingencyTable(a, self.df - a, size - a, self.documents - size - self.df + a)

    @cached_property
    def categories_per_term(self) -> np.ndarray:
        return np.bincount(self.pairs.indices, minlength=len(self.terms))


def _gather_counts(counter: Counter[str], keys: Sequence[str]) -> np.ndarray:
    return np.array([counter[key] for key in keys], float)


def _contains(counter: Counter, other: Counter) -> bool:
    # Counter's <= and -= iterate over both operands, which would make each update O(window size).
    return all(counter[key] >= count for key, count in other.items())


def _subtract_counts(counter: Counter, other: Counter) -> Counter:
    for key, count in list(other.items()):
        counter[key] -= count
        if not counter[key]:
            del counter[key]
    # A dict does not shrink when keys are deleted. Only a copy releases the memory.
    return Counter(dict(counter.items())) if sys.getsizeof(counter) > _MAX_BYTES_PER_ENTRY * len(counter) else counter
