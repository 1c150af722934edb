import numpy as np
import pytest

from tweetcat.kernels import loop
from tweetcat.kernels.simd import load, store
from tweetcat.kernels.vectors import (
    SIMD_WIDTH,
    approximate_log,
    approximate_negative_exp2,
    find_above,
    find_max,
    rank_best,
)
from tweetcat.models.linear import table
from tweetcat.text.tokens import hash_strings

pytestmark = pytest.mark.xdist_group("models")


@loop
def run_searches(values, threshold, above, scores, best):
    return find_max(values), find_above(values, threshold, above), rank_best(scores, len(values), 12, best)


@pytest.mark.parametrize("count", [1, 5, 15, 16, 17, 63, 64, 65, 200, 2000])
def test_searches_agree_with_numpy(count):
    values = (np.random.default_rng(count).integers(0, 50, count) / 8).astype(np.float32)
    above, best = np.zeros(count + 1, np.uint32), np.zeros(12, np.uint32)
    top, above_count, ranked = run_searches(
        values, 3.0, above, np.append(values, np.full(SIMD_WIDTH, 99, np.float32)), best
    )
    assert top == values.max()
    assert above[:above_count].tolist() == np.flatnonzero(values > 3).tolist()
    assert best[:ranked].tolist() == np.argsort(-values, kind="stable")[:12].tolist()


@loop
def compute_approximations(values, halved, logs):
    for index in range(0, len(values), SIMD_WIDTH):
        store(halved[0], index, approximate_negative_exp2(load(values, index, SIMD_WIDTH)))
        store(logs, index, approximate_log(1 + load(values, index, SIMD_WIDTH)))
    for index in range(len(values)):
        halved[1, index] = approximate_negative_exp2(values[index])


def test_approximations_meet_their_error_bounds():
    values = np.linspace(0, 30, 64 * SIMD_WIDTH, dtype=np.float32)
    halved, logs = np.empty((2, len(values)), np.float32), np.empty_like(values)
    compute_approximations(values, halved, logs)
    assert np.abs(halved / np.exp2(-values) - 1).max() < 1e-4
    assert halved[:, 0].tolist() == [1, 1]
    assert np.abs(logs - np.log1p(values)).max() < 0.06
    assert (np.diff(logs) > 0).all()


@loop
def put_and_get(hash_table, added, queried_keys, values_read, clear):
    if clear:
        table.clear(hash_table)
    for key in added:
        table.put(hash_table, key, key)
    for index, key in enumerate(queried_keys):
        values_read[index] = table.get(hash_table, key, np.uint64(0))


def test_an_overloaded_table_finds_its_keys_until_it_is_cleared():
    keys = hash_strings([str(number) for number in range(3000)])
    hash_table, values_read = table.build_table(keys[:1000], keys[:1000]), np.empty_like(keys)
    put_and_get(hash_table, keys[1000:2000], keys, values_read, False)
    assert values_read.tolist() == [*keys[:2000].tolist(), *[0] * 1000]
    put_and_get(hash_table, keys[2000:], keys, values_read, True)
    assert values_read.tolist() == [*[0] * 2000, *keys[2000:].tolist()]


def test_similar_strings_have_different_hashes():
    strings = [f"{stem}{number}" for stem in ("", "a" * 11, "1" * 14, "é" * 20) for number in range(50_000)]
    hashes = hash_strings(strings)
    assert len(np.unique(hashes)) == len(strings)
    assert len(np.unique(hashes.astype(np.uint32))) > len(strings) - 20
