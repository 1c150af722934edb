import numpy as np
import pytest
from msgspec.structs import astuple

from tweetcat.evaluation.paired import compare_predictions
from tweetcat.evaluation.predictions import PredictionTable


def compare_equally_good_models(seed, copy_count):
    """Each row is repeated `copy_count` times. The models share most of their errors."""
    random = np.random.default_rng(seed)
    truth = random.random((150, 2)) < 0.3
    shared = truth ^ (random.random(truth.shape) < 0.15)
    matrices = [truth, *(shared ^ (random.random(truth.shape) < 0.03) for _ in range(2))]
    truth, *predictions = (matrix.repeat(copy_count, axis=0) for matrix in matrices)
    tables = [
        PredictionTable("text", [], ["a", "b"], truth, matrix, matrix, np.zeros(0), 0.5) for matrix in predictions
    ]
    return compare_predictions(["a", "b"], tables, np.arange(150).repeat(copy_count), 0.5, []).f


def test_the_interval_covers_no_difference_and_is_narrowed_by_pairing():
    differences = [compare_equally_good_models(seed, 1) for seed in range(60)]
    assert np.mean([difference.low <= 0 <= difference.high for difference in differences]) >= 0.9
    # Two independent samples of this size would give an interval about 0.22 wide.
    assert np.mean([difference.high - difference.low for difference in differences]) < 0.14


def test_copies_of_a_row_do_not_narrow_the_interval():
    assert astuple(compare_equally_good_models(0, 5)) == pytest.approx(astuple(compare_equally_good_models(0, 1)))
