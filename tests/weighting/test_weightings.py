from math import exp, log, log10
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score

from tweetcat.models.weighting import formulas
from tweetcat.models.weighting.corpus import LabeledDocuments
from tweetcat.models.weighting.reduction import apply_reduction, select_by_document_frequency, select_by_score
from tweetcat.models.weighting.statistics import TermCounts
from tweetcat.models.weighting.terms import Fragment
from tweetcat.models.weighting.weightings import WEIGHTINGS, compute_bns_weights, compute_information_gain

z = NormalDist().inv_cdf

# The ABCs' example: of 1,000 documents, 30 have the category, 50 the term and 20 both.
A, B, C, D = 20, 30, 10, 940


def make_term_counts(df, in_category, ctf=None):
    df = np.array(df, float)
    pairs = sparse.csr_array(np.array([in_category, df - in_category]))
    terms = [f"t{number}" for number in range(len(df))]
    return TermCounts(terms, 1000, np.array([30.0, 970.0]), df, np.array(ctf or df), np.full(len(df), 0.25), pairs)


def compute_entropy(*counts):
    return stats.entropy(counts)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bns", z(20 / 30) - z(30 / 970)),
        ("flwcd", (z(20 / 30) - z(30 / 970)) * 0.4 * 0.25),
        ("txt", (0.4 + 2 / 3) * (0.25 + 1 / 2)),
        ("chi2", stats.chi2_contingency([[A, B], [C, D]], correction=False).statistic),
        ("pmi", log(20 * 1000 / (30 * 50))),
        ("ig", compute_entropy(30, 970) - 0.05 * compute_entropy(A, B) - 0.95 * compute_entropy(C, D)),
        ("ig", mutual_info_score(None, None, contingency=np.array([[A, B], [C, D]]))),
        ("odds", log(20.5 * 940.5 / (30.5 * 10.5))),
        ("ridf", -log(0.05) + log(1 - exp(-0.08))),
        ("tfidf", log(20)),
        ("tf", 1),
        ("binary", 1),
    ],
)
def test_term_weights_match_independently_computed_values(name, expected):
    assert WEIGHTINGS[name].term_weights(make_term_counts([50], [20], ctf=[80]), 0) == pytest.approx([expected])


@pytest.mark.parametrize("name", ["flwcd", "txt", "pmi", "odds"])
def test_a_term_absent_from_the_category_has_weight_zero(name):
    assert WEIGHTINGS[name].term_weights(make_term_counts([1], [0]), 0).tolist() == [0]


def test_bns_clips_both_rates():
    assert formulas.compute_bns(1, 0) == pytest.approx(2 * z(0.9995))


def test_flwcd_broadcasts_and_is_zero_for_an_unseen_term():
    weights = formulas.compute_flwcd(np.array([[0], [A]]), np.array([[0], [B]]), C, D, np.array([1, 0.5]))
    assert weights.shape == (2, 2)
    assert weights[0].tolist() == [0, 0]
    assert weights[1, 0] == pytest.approx(2 * weights[1, 1])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("tfidf", [4.80, 6, 3]),
        ("tfidf-raw", [4.80, 6, 3]),
        ("tfidf-log", [log10(3) * log10(250), log10(4) * 2, log10(2) * 3]),
        ("tf", [2, 3, 1]),
        ("binary", [1, 1, 1]),
    ],
)
def test_the_abcs_document_as_a_unit_vector(name, values):
    vector = WEIGHTINGS[name].vectorize(sparse.csr_array([[2.0, 3, 1]]), make_term_counts([4, 10, 1], [0, 0, 0]))
    assert vector.toarray()[0] == pytest.approx(np.divide(values, np.linalg.norm(values)), abs=5e-4)


def test_the_abcs_tfidf_norm_as_corrected():
    weights = WEIGHTINGS["tfidf"].term_weights(make_term_counts([4, 10, 1], [0, 0, 0]), 0) / log(10)
    assert np.linalg.norm(weights * [2, 3, 1]) == pytest.approx(8.25, abs=0.005)


def test_tfidf_divides_counts_by_the_documents_length():
    assert WEIGHTINGS["tfidf"].local(sparse.csr_array([[1.0, 3], [0, 0]])).toarray().tolist() == [[0.25, 0.75], [0, 0]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.text("abc", max_size=4), st.text("xy", max_size=2)), min_size=1, max_size=6))
def test_every_vector_has_length_one_or_zero_whatever_the_counts(rows):
    documents = [(Fragment(len(terms) + 1, tuple(terms)),) for terms, _ in rows]
    corpus = LabeledDocuments(documents, [labels for _, labels in rows], ["x", "y"]).corpus
    for weighting in WEIGHTINGS.values():
        lengths = np.linalg.norm(weighting.vectorize(corpus.occurrences, corpus.counts).toarray(), axis=1)
        assert set(lengths.round(9)) <= {0, 1}


def test_reduction_by_document_frequency_drops_terms_in_at_most_m_documents():
    assert select_by_document_frequency(2)(make_term_counts([1, 2, 3], [0, 0, 0]), 0).tolist() == [False, False, True]


def test_mutual_information_favours_the_common_term_and_bns_the_pure_one():
    counts = make_term_counts([100, 6, 500], [20, 6, 15])
    assert select_by_score(compute_information_gain, 1)(counts, 0).tolist() == [True, False, False]
    assert select_by_score(compute_bns_weights, 1)(counts, 0).tolist() == [False, True, False]


def test_dropped_terms_leave_a_vector_before_it_is_normalised():
    weighting = apply_reduction(WEIGHTINGS["binary"], select_by_document_frequency(2))
    assert weighting.vectorize(sparse.csr_array([[1.0, 1]]), make_term_counts([2, 3], [0, 0])).toarray().tolist() == [
        [0, 1]
    ]
