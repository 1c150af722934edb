"""The contract that `text` and `stream` share."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.synthetic import FILLER, TOPICS, make_feed, make_post, measure_precision_and_recall
from tweetcat.errors import InsufficientDataError
from tweetcat.models import Examples, FitOptions, get_model_class

pytestmark = pytest.mark.xdist_group("models")
EXAMPLES = Examples(*make_feed(800, noise=0.1), label_tags=frozenset(TOPICS))
words = st.sampled_from([*TOPICS["golf"].split(), *TOPICS["rain"].split(), *FILLER[:9], "!", "\n", "😀", "#x", "@y"])
texts = st.lists(words, max_size=12).map(" ".join) | st.text(max_size=30)


@pytest.fixture(scope="module", params=["text", "stream"])
def model(request):
    return get_model_class(request.param).fit(EXAMPLES, FitOptions())


def get_labels_and_scores(model, posts):
    predictions = model.predict(posts)
    return predictions.to_label_lists(), predictions.scores.tolist()


def test_it_learns_the_topics(model):
    assert min(measure_precision_and_recall(model, *make_feed(300, seed=1))) > 0.85


def test_it_predicts_for_a_post_with_no_author_or_time(model):
    assert model.predict([make_post("a birdie from the bunker")]).to_label_lists() == [["golf"]]


def test_scores_are_calibrated(model):
    posts, labels = make_feed(3000, seed=2, noise=0.1)
    assert model.predict(posts).scores.mean() == pytest.approx(
        measure_precision_and_recall(model, posts, labels)[0], abs=0.05
    )


def test_the_same_data_and_seed_give_the_same_model(model):
    (parameters, arrays), (refitted_parameters, refitted_arrays) = (
        model.export(),
        model.fit(EXAMPLES, FitOptions()).export(),
    )
    assert parameters == refitted_parameters
    assert all(np.array_equal(arrays[name], refitted_arrays[name]) for name in arrays)


def test_a_restored_model_predicts_the_same(model):
    parameters, arrays = model.export()
    restored = model.restore(json.loads(json.dumps(parameters)), arrays)
    posts, _ = make_feed(200, seed=3)
    assert get_labels_and_scores(restored, posts) == get_labels_and_scores(model, posts)
    assert restored.get_top_terms("golf") == model.get_top_terms("golf")


def test_labels_are_the_probabilities_that_reach_the_cutoff(model):
    posts, _ = make_feed(600, seed=4)
    expected = [
        {model.categories[column] for column in np.flatnonzero(row >= model.cutoff)}
        for row in model.predict_probabilities(posts)
    ]
    assert expected == [set(labels) for labels in model.predict(posts).to_label_lists()]


def test_hidden_tags_change_nothing(model):
    plain, tagged = make_post("one oven and one rocket ba1"), make_post("one oven #Golf and one rocket ba1 #rain")
    assert np.array_equal(model.predict_probabilities([plain]), model.predict_probabilities([tagged]))


def test_explanations_and_top_terms_name_topical_words(model):
    evidence = model.explain(make_post("ba1 ko2 Sourdough mi3"), "baking")
    assert next(entry.value for entry in evidence if entry.kind == "word") == "sourdough"
    assert {term for term, _ in model.get_top_terms("space")[:4]} <= set(TOPICS["space"].split())
    assert model.explain(make_post("oven"), "unheard-of") == model.get_top_terms("unheard-of") == []


def test_empty_and_huge_inputs(model):
    huge = " ".join(f"w{number}" for number in range(30_000))
    assert model.predict([]).to_label_lists() == []
    assert np.isfinite(model.predict_probabilities([make_post(""), make_post(huge), make_post("x" * 100_000)])).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(texts, max_size=30))
def test_a_post_scores_the_same_in_any_batch(model, batch):
    posts = [make_post(text) for text in batch]
    for single_post, batch_scores in zip(posts, model.predict_probabilities(posts), strict=True):
        assert np.array_equal(model.predict_probabilities([single_post])[0], batch_scores)


@pytest.mark.parametrize("method", ["text", "stream"])
def test_min_precision_trades_recall_for_precision(method):
    def make_ambiguous_feed(count, seed):
        """A third of the posts contain only the word `hintN`, and are labelled golf with probability N / 10."""
        posts, labels = make_feed(count, seed)
        generator = random.Random(seed)
        for index in range(0, count, 3):
            hint = generator.randrange(10)
            posts[index] = make_post(
                f"{generator.choice(FILLER)} hint{hint}", index, posts[index].author_id, index * 300
            )
            labels[index] = ["golf"] if generator.random() < hint / 10 else []
        return posts, labels

    strict, lenient = (
        get_model_class(method).fit(Examples(*make_ambiguous_feed(2400, 0)), FitOptions(min_precision=target))
        for target in (0.98, 0.7)
    )
    (precision, recall), (_, lenient_recall) = (
        measure_precision_and_recall(fitted, *make_ambiguous_feed(2400, 7)) for fitted in (strict, lenient)
    )
    assert precision > 0.96
    assert lenient_recall > recall > 0.6


@pytest.mark.parametrize("method", ["text", "stream"])
def test_too_little_data_is_refused(method):
    posts, _ = make_feed(100)
    for data in (make_feed(3), (posts, [[]] * 100)):
        with pytest.raises(InsufficientDataError, match="Too little data"):
            get_model_class(method).fit(Examples(*data), FitOptions())


@pytest.mark.parametrize("method", ["text", "stream"])
def test_posts_with_no_words_can_be_learned_from(method):
    posts = [make_post("", number) for number in range(100)]
    model = get_model_class(method).fit(Examples(posts, [["a"], ["b"]] * 50), FitOptions())
    assert np.isfinite(model.predict_probabilities([make_post("anything")])).all()
