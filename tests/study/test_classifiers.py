from math import exp, log

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Perceptron
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.svm import LinearSVC

from tests.study.surveys import PHRASES, make_survey
from tweetcat.evaluation import classifiers
from tweetcat.evaluation.classifiers import Neighbors, Task
from tweetcat.models.weighting.corpus import LabeledDocuments
from tweetcat.models.weighting.reduction import select_by_document_frequency, select_by_score
from tweetcat.models.weighting.terms import Fragment
from tweetcat.models.weighting.weightings import compute_information_gain

KEEP_ALL = select_by_document_frequency(0)


def make_task(texts, labels, test_texts, reduction=KEEP_ALL):
    """Each text is one fragment of terms, with no stemming and no stop words."""

    def make_documents(subset_texts, subset_labels):
        fragments = [(Fragment(len(text.split()), tuple(text.split())),) for text in subset_texts]
        return LabeledDocuments(fragments, subset_labels, sorted({label for row in labels for label in row}))

    fold = make_documents(texts, labels).make_fold(make_documents(test_texts, [[]] * len(test_texts)))
    return Task(fold.train, fold.test, reduction)


class Reference:
    """A task, and the same texts as dense matrices built by scikit-learn."""

    def __init__(self, max_codes):
        texts, labels = make_survey(150, noise=0.1, max_codes=max_codes)
        texts = [text + " again again" * (number % 3) for number, text in enumerate(texts)]
        self.task = make_task(texts[:120], labels[:120], texts[120:])
        vectorizer = CountVectorizer(analyzer=str.split)
        self.train = vectorizer.fit_transform(texts[:120]).toarray()
        self.test = vectorizer.transform(texts[120:]).toarray()
        self.targets = MultiLabelBinarizer().fit_transform(labels[:120]).astype(bool)
        self.idf = np.log(120 / (self.train > 0).sum(axis=0))

    def compute_tfidf(self, counts):
        return normalize(counts * self.idf)

    def fit_one_vs_rest(self, classifier, train, test):
        return np.column_stack(
            [classifier.fit(train, is_member).decision_function(test) for is_member in self.targets.T]
        )


MULTI_LABEL, SINGLE_LABEL = Reference(max_codes=2), Reference(max_codes=1)


def test_the_papers_svm_scores_plain_ones_and_the_ordinary_svm_scores_weighted_vectors():
    def make_expected(test):
        return pytest.approx(
            MULTI_LABEL.fit_one_vs_rest(LinearSVC(), MULTI_LABEL.compute_tfidf(MULTI_LABEL.train), test), abs=5e-3
        )

    assert classifiers.score_svm(MULTI_LABEL.task, "tfidf") == make_expected(MULTI_LABEL.test > 0)
    assert classifiers.score_ordinary_svm(MULTI_LABEL.task) == make_expected(
        MULTI_LABEL.compute_tfidf(MULTI_LABEL.test)
    )


def test_a_negative_weight_does_not_invert_a_terms_sign():
    task = make_task(["a"] * 5 + ["b"] * 5, [["x"]] * 5 + [["y"]] * 5, ["a", "b"])
    assert (task.compute_term_weights("ridf") < 0).all()
    assert (classifiers.score_svm(task, "ridf") > 0).tolist() == [[True, False], [False, True]]


def test_naive_bayes_sums_two_times_two_weights():
    task = make_task(["a b", "a", "b c"], [["x"], ["x"], ["y"]], ["a b", "c", "new"])
    a_in_x, b_in_x, b_in_y = (1 + 1) * (2 / 3 + 1), (1 / 2 + 1 / 2) * (1 / 2 + 1 / 2), (1 / 2 + 1) * (1 / 2 + 1 / 2)
    assert classifiers.score_naive_bayes(task) == pytest.approx(
        np.array([[1, b_in_y / (a_in_x + b_in_x)], [0, 1], [0, 0]])
    )


def test_twcnb_follows_rennies_steps():
    train, test = (
        SINGLE_LABEL.compute_tfidf(np.log1p(SINGLE_LABEL.train)),
        SINGLE_LABEL.compute_tfidf(np.log1p(SINGLE_LABEL.test)),
    )
    complements = np.array([train[~is_member].sum(axis=0) + 1 for is_member in SINGLE_LABEL.targets.T])
    weights = normalize(np.log(complements / complements.sum(axis=1, keepdims=True)), "l1")
    scores = classifiers.score_complement_naive_bayes(SINGLE_LABEL.task)
    assert (np.argsort(-scores) == np.argsort(test @ weights.T)).all()
    assert ((scores >= 0).sum(axis=1) == 1).all()


def test_twcnb_predicts_nothing_for_a_text_of_unknown_words():
    assert (classifiers.score_complement_naive_bayes(make_task(["a", "b"], [["x"], ["y"]], ["new"])) < 0).all()


def test_neighbours_vote_by_similarity():
    reference = KNeighborsClassifier(5, metric="cosine", weights=lambda distances: 1 - distances)
    expected = reference.fit(
        SINGLE_LABEL.compute_tfidf(SINGLE_LABEL.train), SINGLE_LABEL.targets.argmax(axis=1)
    ).predict_proba(SINGLE_LABEL.compute_tfidf(SINGLE_LABEL.test))
    assert Neighbors.find(SINGLE_LABEL.task, 40).compute_votes(5, 0) == pytest.approx(expected)


def test_neighbours_below_min_similarity_have_no_vote():
    neighbors = Neighbors.find(make_task(["a", "a b", "c"], [["x"], ["y"], ["y"]], ["a", "new"]), 40)
    second = log(1.5) / np.hypot(log(1.5), log(3))
    assert neighbors.compute_votes(3, 0)[0] == pytest.approx(np.array([1, second]) / (1 + second))
    assert neighbors.compute_votes(3, second + 0.01).tolist() == [[1, 0], [0, 0]]


def test_centroid_is_the_cosine_to_the_mean_vector():
    means = [
        MULTI_LABEL.compute_tfidf(MULTI_LABEL.train)[is_member].mean(axis=0) for is_member in MULTI_LABEL.targets.T
    ]
    assert classifiers.score_centroid(MULTI_LABEL.task) == pytest.approx(
        cosine_similarity(MULTI_LABEL.compute_tfidf(MULTI_LABEL.test), means)
    )


def test_the_perceptron_learns_from_binary_vectors():
    reference = Perceptron(max_iter=5, tol=None, random_state=0)
    expected = MULTI_LABEL.fit_one_vs_rest(
        reference, csr_matrix(MULTI_LABEL.train > 0, dtype=float), MULTI_LABEL.test > 0
    )
    assert classifiers.score_perceptron(MULTI_LABEL.task) == pytest.approx(expected)


def test_exponentiated_gradient_matches_a_worked_example():
    # From weights of a half each, "a" scores 0.5 against a target of 1. "a b" scores 1, and changes nothing.
    scores = classifiers.score_exponentiated_gradient(make_task(["a", "a b"], [["x"], ["x"]], ["a", "b b"]))
    factor = exp(2 * 2 / 3 * 0.5)
    assert scores[:, 0] == pytest.approx([factor / (factor + 1), 1 / (factor + 1)])


def test_exponentiated_gradient_equals_normalising_at_every_step():
    weights = np.full((MULTI_LABEL.train.shape[1], len(PHRASES)), 1 / MULTI_LABEL.train.shape[1])
    for row in np.random.default_rng(0).permutation(120):
        present = MULTI_LABEL.train[row] > 0
        weights *= np.exp(-4 / 3 * np.outer(present, present @ weights - MULTI_LABEL.targets[row]))
        weights /= weights.sum(axis=0)
    assert classifiers.score_exponentiated_gradient(MULTI_LABEL.task) == pytest.approx((MULTI_LABEL.test > 0) @ weights)


@pytest.mark.parametrize(
    "score",
    [
        lambda task: classifiers.score_svm(task, "flwcd"),
        lambda task: Neighbors.find(task, 2).compute_votes(2, 0.1),
        classifiers.score_ordinary_svm,
        classifiers.score_naive_bayes,
        classifiers.score_complement_naive_bayes,
        classifiers.score_centroid,
        classifiers.score_perceptron,
        classifiers.score_exponentiated_gradient,
    ],
)
@pytest.mark.parametrize("reduction", [select_by_document_frequency(1), select_by_score(compute_information_gain, 2)])
def test_a_dropped_term_changes_no_score(score, reduction):
    texts, labels = ["a", "a rare", "a", "b", "b", "b"], [["x"]] * 3 + [["y"]] * 3
    with_term, without_term = score(make_task(texts, labels, ["b rare", "b"], reduction))
    assert with_term.tolist() == without_term.tolist()
    assert without_term[1] > without_term[0]
