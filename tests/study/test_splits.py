from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tweetcat.errors import InputError
from tweetcat.evaluation.datasets import Dataset
from tweetcat.evaluation.splits import split_by_time, split_folds, split_randomly
from tweetcat.models.categories.hashtags import HashtagRules
from tweetcat.records import Post

START = datetime(2024, 1, 1, tzinfo=UTC)


def make_column_dataset(labels):
    return Dataset.from_column("rows", [Post(id=str(index), text="same") for index in range(len(labels))], labels)


def make_hashtag_dataset():
    """Posts n, n + 41 and n + 82 have the same text with alternating hashtags. The newest post is first."""
    posts = [
        Post(
            id=str(index),
            text=f"story {index % 41 if index < 100 else index} #tag{index % 2}",
            hashtags=(f"tag{index % 2}",),
            created_at=START + timedelta(index),
        )
        for index in reversed(range(120))
    ]
    return Dataset.from_hashtags(posts, HashtagRules().choose_categories(posts))


def test_random_splits_are_70_30_and_follow_the_seed():
    dataset = make_column_dataset([["a"]] * 100)
    splits = split_randomly(dataset, 10, seed=1)
    assert {(len(train), len(test), len({*train, *test})) for train, test in splits} == {(70, 30, 100)}
    assert len({tuple(test) for _, test in splits}) == 10
    assert np.array_equal(splits[3][1], split_randomly(dataset, 10, seed=1)[3][1])


def test_a_row_is_tested_only_if_its_categories_have_two_training_rows():
    dataset = make_column_dataset([["common", "rare"]] * 3 + [["common"]] * 20 + [[]] * 7)
    rare_rows = {(int((train < 3).sum()), int((test < 3).sum())) for train, test in split_randomly(dataset, 200, 0)}
    assert rare_rows == {(0, 0), (1, 0), (2, 1), (3, 0)}


def test_duplicates_are_never_on_both_sides_of_a_split():
    dataset = make_hashtag_dataset()
    texts = np.array(dataset.remove_tags(frozenset({"tag0", "tag1"})).texts)
    assert len(set(texts)) < len(texts)
    for train, test in [*split_randomly(dataset, 10, 0), *split_folds(dataset, 5, 0), split_by_time(dataset)]:
        assert len(test) and set(texts[train]).isdisjoint(texts[test])


def test_a_split_by_time_tests_on_later_posts():
    dataset = make_hashtag_dataset()
    train, test = ({int(dataset.posts[row].id) for row in rows} for rows in split_by_time(dataset))
    assert (train, test) == (set(range(84)), set(range(100, 120)))


def test_a_split_by_time_needs_times():
    with pytest.raises(InputError, match="missing in 30 rows"):
        split_by_time(make_column_dataset([["a"]] * 30))


def test_too_many_score_cells_are_rejected_with_a_valid_sample_size():
    dataset = make_column_dataset([[str(number)] for number in range(10_000)])
    with pytest.raises(InputError, match="--sample 5000"):
        dataset.sample(None, 0)
    assert len(dataset.sample(5000, 0).posts) == 5000
