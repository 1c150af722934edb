"""Removing words and hashtags from a stored model."""

import json

import pytest

from tests.services.feed import make_feed, make_post
from tweetcat.settings import Settings
from tweetcat.storage.redaction import Vocabulary, redact_model
from tweetcat.training.fitting import fit_on_hashtags


def list_predictions(stored, posts):
    return stored.model.predict(posts).to_label_lists()


@pytest.mark.parametrize("method", ["stream", "text", "paper"])
def test_a_redacted_model_lacks_the_words_and_predicts_the_other_categories_as_before(method):
    deleted = [make_post(300 + n, f"zebrafish okapi tank{n}", ["aquarium"], "keeper") for n in range(8)]
    deleted.append(make_post(310, "tapir snout trunk", ["raretag"], "keeper"))
    stored = fit_on_hashtags(make_feed(250) + deleted, method, Settings())
    assert "zebrafish" in json.dumps(stored.model.export()[0])
    assert list_predictions(stored, deleted)[0] == ["aquarium"]

    vocabulary = Vocabulary({"zebrafish", "okapi", "aquarium", "raretag"}, {"aquarium", "raretag"})
    redacted = redact_model(stored, vocabulary)
    spelled = json.dumps([redacted.model.export()[0], redacted.categories.names])
    assert [word for word in vocabulary.words if word in spelled] == []
    assert set().union(*list_predictions(redacted, deleted)) <= {"golf", "baking", "storm", "books"}
    posts = make_feed(50, first=400)
    assert list_predictions(redacted, posts) == list_predictions(stored, posts)
    assert all(len(labels) == 1 for labels in list_predictions(redacted, posts))
    assert redact_model(redacted, vocabulary) is None
