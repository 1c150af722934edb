"""The paper's term weightings as a scikit-learn transformer."""

from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tweetcat.errors import InputError, InsufficientDataError
from tweetcat.estimator.targets import Targets
from tweetcat.estimator.texts import TextEstimator, read_language, read_texts
from tweetcat.models.weighting.corpus import LabeledDocuments, count_terms
from tweetcat.models.weighting.terms import Analyzer
from tweetcat.models.weighting.weightings import WEIGHTINGS, apply_term_weights


class FLWCDTransformer(TransformerMixin, TextEstimator):
    """Converts texts to unit vectors of stems, weighted by FLWCD or another of the weightings that `compare` runs.

    A term's weight depends on the category. With `category`, that category's weight is used, as in the paper. Otherwise
    it is the maximum over all categories. `X` and `y` are as for `ShortTextClassifier`.
    """

    def __init__(self, weighting: str = "flwcd", *, category: str | int | None = None, language: str = "en") -> None:
        self.weighting = weighting
        self.category = category
        self.language = language

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.weighting not in WEIGHTINGS:
            raise InputError(f"Unknown weighting {self.weighting!r}. Choose from {', '.join(WEIGHTINGS)}.")
        texts = read_texts(X)
        targets, labels = Targets.read(y, len(texts))
        if self.category is not None and self.category not in targets.classes:
            raise InputError(f"No text has the category {self.category!r}.")
        self.analyzer_ = Analyzer.from_language(read_language(self.language))
        counts = LabeledDocuments(self.analyzer_.analyze_texts(texts), labels, targets.names).corpus.counts
        if not counts.terms or not targets.classes:
            raise InsufficientDataError("Too little data: X must contain labelled texts with at least one word.")
        category_indices = (index for index, name in enumerate(targets.classes) if self.category in (None, name))
        self.terms_ = counts.terms
        self.weights_ = reduce(
            np.maximum, (WEIGHTINGS[self.weighting].term_weights(counts, category) for category in category_indices)
        )
        return self

    def transform(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self)
        occurrences = count_terms(self.analyzer_.analyze_texts(read_texts(X)), self.terms_)
        return apply_term_weights(WEIGHTINGS[self.weighting].local(occurrences), self.weights_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.terms_, object)
