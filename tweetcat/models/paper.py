"""Timonen's method: FLWCD weights and a linear SVM for each category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from tweetcat.errors import InsufficientDataError
from tweetcat.models.base import Arrays, Model, Progress
from tweetcat.models.cutoffs import choose_cutoff
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.validation import Parameters, require, require_array
from tweetcat.models.weighting.corpus import Corpus, LabeledDocuments
from tweetcat.models.weighting.statistics import TermStatistics
from tweetcat.models.weighting.terms import Analyzer, build_count_matrix, index_names
from tweetcat.models.weighting.weightings import WEIGHTINGS, Weighting, binarize_counts
from tweetcat.records import Evidence, Post
from tweetcat.text.hashtags import get_visible_texts
from tweetcat.text.words import split_fragments

#: The score of a post on an SVM's decision boundary.
BOUNDARY = 0.5
_CUTOFF_FOLDS = 3
_MAX_EVIDENCE_WORDS = 5
_MAX_TOP_TERMS = 20


class _PaperParameters(Parameters):
    language: str
    stop_words: frozenset[str]
    hidden_tags: frozenset[str]
    terms: list[str]


@dataclass(eq=False)
class PaperModel(Model):
    """Scores are the logistic function of the SVMs' decision values. They rank well but are not calibrated."""

    method: ClassVar[str] = "paper"

    analyzer: Analyzer
    categories: list[str]
    terms: list[str]
    #: Of shape (terms, categories).
    weights: sparse.csr_array
    intercepts: np.ndarray
    cutoff: float = BOUNDARY
    always_label: bool = False
    _rows: dict[str, int] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._rows = index_names(self.terms)

    @classmethod
    def fit(
        cls,
        examples: Examples,
        options: FitOptions,
        progress: Progress | None = None,
        statistics: TermStatistics | None = None,
    ) -> Self:
        """`statistics`, if not None, are the precomputed statistics of `examples`."""
        analyzer = Analyzer.from_language(options.language, examples.hidden_tags)
        categories = examples.list_categories(options.categories)
        documents = analyzer.analyze_texts(get_visible_texts(examples.posts, examples.hidden_tags))
        labeled_documents = LabeledDocuments(documents, examples.labels, categories, statistics)
        corpus = labeled_documents.corpus
        if not corpus.counts.terms or not (corpus.counts.category_sizes < len(examples)).any():
            raise InsufficientDataError("Too little data: the texts must contain words, and their labels must differ.")
        weights, intercepts = fit_svms(corpus, WEIGHTINGS["flwcd"], options.seed, progress)
        nonzero_rows = np.flatnonzero(np.diff(weights.indptr))
        terms = [corpus.counts.terms[row] for row in nonzero_rows]
        return cls(
            analyzer,
            categories,
            terms,
            weights[nonzero_rows],
            intercepts,
            _fit_cutoff(labeled_documents, options),
            options.always_label,
        )

    def predict_probabilities(self, posts: Sequence[Post]) -> np.ndarray:
        # Scoring needs no fragment lengths, so no `Document` is built.
        texts = self._tokenize(posts)
        stems = self.analyzer.map_words_to_stems(chain.from_iterable(texts))
        terms = ([stems[word] for word in words if word in stems] for words in texts)
        return expit(compute_decision_values(build_count_matrix(terms, self._rows), self.weights, self.intercepts))

    def explain(self, post: Post, label: str) -> list[Evidence]:
        if label not in self.categories:
            return []
        column = self.categories.index(label)
        spellings = {
            term: word for word, term in sorted(self.analyzer.map_words_to_stems(self._tokenize([post])[0]).items())
        }
        evidence = [
            Evidence("word", word, round(float(self.weights[self._rows[term], column]), 4))
            for term, word in spellings.items()
            if term in self._rows
        ]
        return sorted((entry for entry in evidence if entry.weight > 0), key=lambda entry: -entry.weight)[
            :_MAX_EVIDENCE_WORDS
        ]

    def get_top_terms(self, category: str) -> list[tuple[str, float]]:
        if category not in self.categories:
            return []
        weights = self.weights[:, [self.categories.index(category)]].toarray()[:, 0]
        top_rows = np.argsort(-weights, kind="stable")[:_MAX_TOP_TERMS]
        return [(self.terms[row], round(float(weights[row]), 4)) for row in top_rows if weights[row] > 0]

    def export(self) -> tuple[dict[str, Any], Arrays]:
        parameters = self._export_shared_parameters() | {
            "language": self.analyzer.language,
            "stop_words": sorted(self.analyzer.stop_words),
            "hidden_tags": sorted(self.analyzer.hidden_tags),
            "terms": self.terms,
        }
        weights = {"weights": self.weights.data, "columns": self.weights.indices, "offsets": self.weights.indptr}
        return parameters, weights | {"intercepts": self.intercepts}

    @classmethod
    def restore(cls, parameters: Mapping[str, Any], arrays: Arrays) -> Self:
        validated = _PaperParameters.read(parameters)
        values = require_array(arrays, "weights", np.float32, None)
        require(all(arrays[name].dtype.kind == "i" for name in ("columns", "offsets")), "an index is not an integer")
        csr_arrays = values, arrays["columns"], arrays["offsets"]
        weights = sparse.csr_array(csr_arrays, shape=(len(validated.terms), len(validated.categories)), copy=True)
        weights.check_format(full_check=True)
        intercepts = require_array(arrays, "intercepts", np.float64, len(validated.categories))
        analyzer = Analyzer(validated.language, validated.stop_words, validated.hidden_tags)
        return cls(
            analyzer,
            validated.categories,
            validated.terms,
            weights,
            intercepts,
            validated.cutoff,
            validated.always_label,
        )

    def _tokenize(self, posts: Sequence[Post]) -> list[list[str]]:
        texts = split_fragments(get_visible_texts(posts, self.analyzer.hidden_tags), self.analyzer.hidden_tags)
        return [list(chain.from_iterable(text)) for text in texts]


def _fit_cutoff(documents: LabeledDocuments, options: FitOptions) -> float:
    """Return `BOUNDARY`, the paper's rule, for F0.5. For any other objective, tune the cut-off by cross-validation."""
    if options.beta == 0.5 and options.min_precision is None:
        return BOUNDARY
    folds = documents.split_folds(_CUTOFF_FOLDS, options.seed)
    held_out_values = [
        compute_decision_values(fold.test, *fit_svms(fold.train, WEIGHTINGS["flwcd"], options.seed)) for fold in folds
    ]
    targets = np.vstack([fold.truth for fold in folds]).ravel()
    return choose_cutoff(
        expit(np.vstack(held_out_values)).ravel(), targets, targets.sum(), options.beta, options.min_precision
    )


def compute_decision_values(
    occurrences: sparse.csr_array, weights: sparse.csr_array, intercepts: np.ndarray
) -> np.ndarray:
    """Return the SVMs' decision values. As in the paper, every known term of a document has the value 1."""
    return (binarize_counts(occurrences) @ weights).toarray() + intercepts


def fit_svms(
    corpus: Corpus, weighting: Weighting, seed: int, progress: Progress | None = None
) -> tuple[sparse.csr_array, np.ndarray]:
    """Fit one SVM per category on documents weighted for that category. Return term weights and intercepts."""
    from sklearn.svm import LinearSVC  # Slow to import, and scoring does not need it.

    svm = LinearSVC(C=1, dual=True, random_state=seed)
    rows, intercepts = [], []
    for category in corpus.categories:
        # Terms have the value +1 in scoring, so training on a negative weight would invert the term's sign.
        vectors = abs(weighting.vectorize(corpus.occurrences, corpus.counts, category))
        weights, intercept = fit_linear(svm, vectors, corpus.get_member_mask(category))
        rows.append(sparse.csr_array(weights[np.newaxis].astype(np.float32)))
        intercepts.append(intercept)
        if progress:
            progress(len(rows) / len(corpus.categories))
    return sparse.vstack(rows).T.tocsr(), np.array(intercepts)


def fit_linear(classifier: Any, vectors: sparse.csr_array, is_member: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the fitted weights and intercept, or a constant model if there is only one class or no term."""
    if is_member.all() or not is_member.any() or not vectors.nnz:
        return np.zeros(vectors.shape[1]), 1.0 if is_member.mean() > 0.5 else -1.0
    classifier.fit(vectors, is_member)
    return classifier.coef_[0], float(classifier.intercept_[0])
