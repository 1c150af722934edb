"""Peers that are trained on a batch. Each returns a matrix of scores, of shape (texts, categories)."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from benchmarks.peers import fast_text

#: Takes training texts, their table of true categories, and the texts to score.
Scorer = Callable[[Sequence[str], np.ndarray, Sequence[str]], np.ndarray]


def score_with_fasttext(
    texts: Sequence[str], truth: np.ndarray, test_texts: Sequence[str], epochs: int | None = None
) -> np.ndarray:
    model = fast_text.train(texts, [[str(column) for column in np.flatnonzero(row)] for row in truth], epochs)
    scores = np.zeros((len(test_texts), truth.shape[1]))
    for row, labels, probabilities in zip(scores, *fast_text.predict(model, test_texts, 0.001), strict=True):
        for label, probability in zip(labels, probabilities, strict=True):
            if label != fast_text.NONE:
                row[int(label.removeprefix(fast_text.PREFIX))] = probability
    return scores


def score_with_plain_svm(texts: Sequence[str], truth: np.ndarray, test_texts: Sequence[str]) -> np.ndarray:
    return _compute_margins(TfidfVectorizer(), texts, truth, test_texts)


def score_with_tuned_svm(texts: Sequence[str], truth: np.ndarray, test_texts: Sequence[str]) -> np.ndarray:
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    return _compute_margins(features, texts, truth, test_texts)


def _compute_margins(vectorizer: Any, texts: Sequence[str], truth: np.ndarray, test_texts: Sequence[str]) -> np.ndarray:
    train_features, test_features = vectorizer.fit_transform(texts), vectorizer.transform(test_texts)
    margins = np.full((len(test_texts), truth.shape[1]), -np.inf)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for column in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
            margins[:, column] = (
                LinearSVC(random_state=0).fit(train_features, truth[:, column]).decision_function(test_features)
            )
    return margins
