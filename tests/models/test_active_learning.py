import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tweetcat.models.active_learning import select_posts_to_judge

GROUPS = ["bus fares rise"] * 6 + ["library opening hours"] * 3
TEXTS = np.array([*(f"{text} n{number}" for number, text in enumerate(GROUPS)), "zebra", "quartz", "fjord"], object)


POSITIVE_VERDICTS = {"parking": True, "potholes": True}


def select_rows(scores, count, judged=POSITIVE_VERDICTS, seed=0):
    return select_posts_to_judge(np.array(scores), 0.5, count, np.random.default_rng(seed), TEXTS.take, judged).tolist()


def get_subjects(rows):
    return [TEXTS[row].split()[0] for row in rows]


def test_each_selection_is_from_the_largest_group_without_a_verdict():
    assert get_subjects(select_rows([0.4] * 12, 2)) == ["bus", "library"]
    assert get_subjects(select_rows([0.4] * 12, 1, judged=POSITIVE_VERDICTS | {"bus fares rise": False})) == ["library"]


def test_a_representative_but_confident_negative_is_not_selected():
    assert set(select_rows([0.01] * 9 + [0.4] * 3, 2)) <= {9, 10, 11}


def test_without_positive_verdicts_the_highest_scores_are_selected():
    assert select_rows([0.001] * 10 + [0.03, 0.02], 2, judged={}) == [10, 11]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), max_size=12), st.integers(0, 15), st.integers(0, 99))
def test_the_requested_number_of_distinct_posts_is_selected(scores, count, seed):
    rows = select_rows(scores, count, seed=seed)
    assert len(rows) == len(set(rows)) == min(count, len(scores))
