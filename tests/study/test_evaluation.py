import numpy as np
import pytest
from sklearn.metrics import f1_score, fbeta_score, precision_recall_fscore_support

from tweetcat.evaluation.evaluation import evaluate
from tweetcat.evaluation.metrics import compute_micro_metrics, find_best_f
from tweetcat.evaluation.predictions import PredictionTable
from tweetcat.models.confidence import compute_row_confidence
from tweetcat.records import Post


def make_table(truth, scores):
    truth, scores = np.array(truth, bool), np.array(scores, float)
    posts = [Post(id=str(row), text=f"text {row}") for row in range(len(truth))]
    return PredictionTable(
        "text", posts, list("abc"), truth, scores, scores >= 0.5, compute_row_confidence(scores, 0.5), 0.5
    )


def test_the_abcs_precision_and_recall():
    documents = np.arange(100)
    metrics = compute_micro_metrics(predicted=(documents >= 10) & (documents < 35), truth=documents < 30, beta=1)
    assert (metrics.precision, metrics.recall, metrics.f) == pytest.approx((0.8, 2 / 3, 8 / 11))


def test_recall_is_one_without_true_labels():
    assert compute_micro_metrics(np.array([True]), np.array([False]), 1).recall == 1


def test_the_best_f_is_that_of_the_best_threshold():
    f, threshold = find_best_f(np.array([0.9, 0.8, 0.7, 0.6, 0.2]), np.array([1, 0, 1, 1, 0], bool), beta=1)
    assert f == pytest.approx(6 / 7)
    assert 0.2 < threshold <= 0.6


def test_metrics_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    truth = generator.random((200, 3)) < [0.5, 0.3, 0.05]
    table = make_table(truth, 0.3 * truth + 0.7 * generator.random(truth.shape))
    evaluation = evaluate(table, 0.5, [])
    assert evaluation.overall.f == pytest.approx(fbeta_score(truth, table.predicted, beta=0.5, average="micro"))
    assert evaluation.macro_f == pytest.approx(fbeta_score(truth, table.predicted, beta=0.5, average="macro"))
    assert evaluation.sample_f1 == pytest.approx(f1_score(truth, table.predicted, average="samples", zero_division=1))
    actual = [(category.precision, category.recall, category.f, category.support) for category in evaluation.categories]
    assert np.transpose(actual) == pytest.approx(
        np.array(precision_recall_fscore_support(truth, table.predicted, beta=0.5))
    )
    assert [category.too_rare for category in evaluation.categories] == [False, False, True]
    assert evaluation.best_f > evaluation.overall.f


def test_confusions_misclassifications_and_curves():
    truth = [[1, 0, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]]
    scores = [[0.3, 0.7, 0], [0.2, 0.95, 0], [0.6, 0, 0.4], [0, 0.9, 0], [0.1, 0, 0]]
    evaluation = evaluate(make_table(truth, scores), 0.5, [])
    assert [(pair.missed, pair.predicted_instead, pair.row_count) for pair in evaluation.confusions] == [
        ("a", "b", 2),
        ("c", "a", 1),
    ]
    assert [(error.id, error.label) for error in evaluation.misclassifications] == [
        ("1", "b"),
        ("0", "b"),
        ("2", "a"),
        ("4", "a"),
    ]
    assert evaluation.categories[0].curve == [(0.3333, 0.5), (0.6667, 0.6667), (1, 0.75)]


def test_automatic_coding_maximises_the_share_at_the_target_precision():
    correct, incorrect = [1, 0, 0], [0, 1, 0]
    rows = (
        [(correct, 0.95)] * 38
        + [(incorrect, 0.95)] * 2
        + [(correct, 0.6)] * 20
        + [(incorrect, 0.6)] * 20
        + [(correct, 0.1)] * 20
    )
    table = make_table([truth for truth, _ in rows], [[score, 0, 0] for _, score in rows])
    loose, strict, impossible = evaluate(table, 1, [0.7, 0.9, 0.99]).automatic
    assert (loose.share, strict.share, impossible.share) == (0.8, 0.4, 0)
    assert (strict.check_below, strict.metrics.precision, impossible.check_below) == (0.61, 0.95, None)
