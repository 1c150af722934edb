"""The classifiers of the paper and the ABCs. Each returns scores of shape (test documents, categories)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import Perceptron
from sklearn.naive_bayes import ComplementNB
from sklearn.neighbors import NearestNeighbors

from tweetcat.models.paper import compute_decision_values, fit_linear, fit_svms
from tweetcat.models.weighting.corpus import Corpus
from tweetcat.models.weighting.formulas import compute_ratio
from tweetcat.models.weighting.reduction import Reduction, apply_reduction
from tweetcat.models.weighting.weightings import WEIGHTINGS, Weighting, apply_term_weights, binarize_counts

_PERCEPTRON_EPOCHS = 5
#: Kivinen and Warmuth's rate, 2 / (3 R²), where R = 1 is the range of a binary vector's entries.
_GRADIENT_LEARNING_RATE = 2 / 3


@dataclass(frozen=True)
class Task:
    """A training corpus, and the term counts of the test documents."""

    train: Corpus
    test: sparse.csr_array
    reduction: Reduction
    seed: int = 0

    def get_weighting(self, name: str) -> Weighting:
        return apply_reduction(WEIGHTINGS[name], self.reduction)

    def compute_term_weights(self, name: str) -> np.ndarray:
        """Return weights of shape (terms, categories)."""
        compute_weights = self.get_weighting(name).term_weights
        return np.column_stack([compute_weights(self.train.counts, category) for category in self.train.categories])

    def build_shared_vectors(self, name: str) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Return training and test vectors for a multiclass model, with each term's maximum weight over categories."""
        weights, local = self.compute_term_weights(name).max(axis=1), WEIGHTINGS[name].local
        return apply_term_weights(local(self.train.occurrences), weights), apply_term_weights(local(self.test), weights)


def score_svm(task: Task, weighting: str) -> np.ndarray:
    """As in the paper, training documents are weighted and every term of a test document has the value 1."""
    return compute_decision_values(task.test, *fit_svms(task.train, task.get_weighting(weighting), task.seed))


def score_ordinary_svm(task: Task) -> np.ndarray:
    """The standard baseline, which applies TF-IDF to both training and test documents."""
    weights, intercepts = fit_svms(task.train, task.get_weighting("tfidf"), task.seed)
    columns = [
        vectors @ weights[:, [category]] for category, vectors in enumerate(_iter_tfidf_vectors(task, task.test))
    ]
    return sparse.hstack(columns).toarray() + intercepts


def score_naive_bayes(task: Task) -> np.ndarray:
    """Sum a document's T×T weights per category, and divide by the largest such sum."""
    sums = binarize_counts(task.test) @ task.compute_term_weights("txt")
    return compute_ratio(sums, sums.max(axis=1, keepdims=True))


def score_complement_naive_bayes(task: Task) -> np.ndarray:
    """TWCNB. The top category scores 0 and the others less. A document with no known term scores -1 throughout."""
    train, test = task.build_shared_vectors("tfidf-log")
    documents, categories = task.train.targets.nonzero()
    scores = np.full((test.shape[0], len(task.train.categories)), -1.0)
    nonempty_rows = np.flatnonzero(np.diff(test.indptr))
    if (
        len(nonempty_rows) and len(documents) and train.shape[1] > 1
    ):  # A single term has weight 0, which cannot be normalised.
        model = ComplementNB(norm=True).fit(train[documents], categories)
        log_probabilities = model.predict_joint_log_proba(test[nonempty_rows])
        scores[np.ix_(nonempty_rows, model.classes_)] = compute_ratio(
            log_probabilities, np.abs(log_probabilities).max(axis=1, keepdims=True)
        )
        scores[nonempty_rows] -= scores[nonempty_rows].max(axis=1, keepdims=True)
    return scores


@dataclass(frozen=True)
class Neighbors:
    """Each test document's nearest training documents by TF-IDF cosine, nearest first."""

    similarities: np.ndarray
    documents: np.ndarray
    targets: sparse.csr_array

    @classmethod
    def find(cls, task: Task, max_neighbors: int) -> "Neighbors":
        train, test = task.build_shared_vectors("tfidf")
        search = NearestNeighbors(n_neighbors=min(max_neighbors, train.shape[0]), metric="cosine").fit(train)
        distances, documents = search.kneighbors(test)
        return cls(1 - distances, documents, task.train.targets.tocsr())

    def compute_votes(self, k: int, min_similarity: float) -> np.ndarray:
        """Return each category's similarity share among the `k` nearest documents that reach `min_similarity`."""
        weights = self.similarities[:, :k] * (self.similarities[:, :k] >= min_similarity)
        shares = compute_ratio(weights, weights.sum(axis=1, keepdims=True))
        csr_arrays = shares.ravel(), self.documents[:, :k].ravel(), np.arange(len(shares) + 1) * shares.shape[1]
        return (sparse.csr_array(csr_arrays, shape=(len(shares), self.targets.shape[0])) @ self.targets).toarray()


def score_centroid(task: Task) -> np.ndarray:
    """Return the cosine between each document's TF-IDF vector and each category's mean vector."""
    pairs = zip(_iter_tfidf_vectors(task, task.train.occurrences), _iter_tfidf_vectors(task, task.test), strict=True)
    columns = []
    for category, (train, test) in enumerate(pairs):
        total = task.train.get_member_mask(category) @ train
        columns.append(test @ compute_ratio(total, np.linalg.norm(total)))
    return np.column_stack(columns)


def score_perceptron(task: Task) -> np.ndarray:
    train, test = binarize_counts(task.train.occurrences), binarize_counts(task.test)
    classifier = Perceptron(max_iter=_PERCEPTRON_EPOCHS, tol=None, random_state=task.seed)
    columns = []
    for category, term_mask in enumerate(task.compute_term_weights("binary").T):
        weights, intercept = fit_linear(
            classifier, train @ sparse.diags_array(term_mask), task.train.get_member_mask(category)
        )
        columns.append(test @ weights + intercept)
    return np.column_stack(columns)


def score_exponentiated_gradient(task: Task) -> np.ndarray:
    """Learn positive weights that sum to 1. Each document multiplies its terms' weights by exp(-2 x rate x error)."""
    weights = task.compute_term_weights("binary")
    totals = weights.sum(axis=0)
    occurrences, targets = task.train.occurrences, task.train.targets.toarray()
    order = np.random.default_rng(task.seed).permutation(len(targets))
    for document in order:
        terms = occurrences.indices[occurrences.indptr[document] : occurrences.indptr[document + 1]]
        term_weight_sums = weights[terms].sum(axis=0)
        factors = np.exp(-2 * _GRADIENT_LEARNING_RATE * (compute_ratio(term_weight_sums, totals) - targets[document]))
        weights[terms] *= factors
        # Running totals avoid normalising at every step. Renormalise before they lose floating-point precision.
        totals += term_weight_sums * (factors - 1)
        if (drifted := (totals > 1e3) | ((totals > 0) & (totals < 1e-3))).any():
            weights[:, drifted] /= weights[:, drifted].sum(axis=0)
            totals[drifted] = 1
    return binarize_counts(task.test) @ compute_ratio(weights, totals)


def _iter_tfidf_vectors(task: Task, occurrences: sparse.csr_array) -> Iterator[sparse.csr_array]:
    weighting = task.get_weighting("tfidf")
    return (weighting.vectorize(occurrences, task.train.counts, category) for category in task.train.categories)
