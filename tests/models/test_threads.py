import threading
from itertools import count, islice

import pytest

from tweetcat.models.threads import map_in_order


def test_results_keep_input_order_when_a_later_item_finishes_first():
    second_done = threading.Event()

    def negate(number):
        if number == 0:
            assert second_done.wait(60)
        second_done.set()
        return -number

    assert list(map_in_order(negate, range(20), 2)) == [-number for number in range(20)]


@pytest.mark.parametrize("threads", [1, 3])
def test_prefetching_is_bounded(threads):
    items = count()
    assert list(islice(map_in_order(str, items, threads), 2)) == ["0", "1"]
    assert next(items) <= 2 + threads


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("fails_in", ["reading", "work"])
def test_a_failure_comes_after_the_results_before_it(threads, fails_in):
    texts = ["1", "2", "three", "4"]
    results = map_in_order(int, map(int, texts) if fails_in == "reading" else texts, threads)
    assert list(islice(results, 2)) == [1, 2]
    with pytest.raises(ValueError, match="three"):
        next(results)
