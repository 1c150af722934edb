"""Whether a round of verdicts changed a category's labels."""

import gc
import weakref
from contextlib import closing

import pytest

from tests.dashboard.running import make_labeled_record
from tests.dashboard.test_history import add_deletion, add_posts
from tweetcat.control.feedback import Feedback, Verdict
from tweetcat.models import Examples, FitOptions, get_model_class
from tweetcat.records import Post
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel
from tweetcat.storage.named_model import NamedModel
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.named.stability import Stability

WORDS = "golf", "tennis", "coffee", "bread"


def fit_model(*sports, description=""):
    posts = [Post(id=f"{word}{n}", text=f"{word} day {n}") for word in WORDS for n in range(20)]
    labels = [["sports" if post.text.startswith(sports) else "food"] for post in posts]
    model = get_model_class("text").fit(Examples(posts, labels), FitOptions(always_label=True))
    return NamedModel(StoredModel(model), {"sports": Definition(description), "food": Definition()})


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.sqlite")


@pytest.fixture
def observe_model(history):
    """Observes a model published after `verdicts` verdicts on "sports", and returns that category's `changed`."""
    stability = Stability(history)

    def observe(model, verdicts):
        verdicts_by_id = {
            str(n): Verdict(Post(id=f"judged{n}", text="golf"), {"sports": True}) for n in range(verdicts)
        }
        stability.observe_model(model, Feedback(verdicts=verdicts_by_id), published_at=1)
        assert stability.rounds["food"].changed is None
        return stability.rounds["sports"].changed

    return observe


def add_history_posts(history):
    with closing(history.connect()) as db, db:
        add_posts(db, [make_labeled_record(f"{word}{n}", f"{word} day") for word in WORDS for n in range(10)])


def test_a_whole_round_gives_the_share_of_labels_that_changed(history, observe_model):
    golf, both = fit_model("golf"), fit_model("golf", "tennis")
    assert observe_model(golf, 0) is None  # The history is empty.
    add_history_posts(history)
    assert [observe_model(golf, 0), observe_model(both, 24), observe_model(both, 25)] == [None, None, 0.5]
    assert [observe_model(both, 25), observe_model(both, 49), observe_model(both, 50)] == [0.5, 0.5, 0]
    assert observe_model(fit_model("golf", description="Only golf"), 80) is None


def test_the_sample_is_stale_once_the_history_has_doubled(history):
    stability, model = Stability(history), fit_model("golf")
    stability.observe_model(model, Feedback(), published_at=1)
    is_stale = [stability.is_sample_stale()]
    add_history_posts(history)
    is_stale.append(stability.is_sample_stale())
    stability.observe_model(model, Feedback(), published_at=1)
    for _ in range(2):
        add_history_posts(history)
        is_stale.append(stability.is_sample_stale())
    assert is_stale == [False, True, False, True]


def test_a_post_that_is_deleted_meanwhile_is_no_change(history, log, observe_model):
    golf = fit_model("golf")
    add_history_posts(history)
    observe_model(golf, 0)
    with closing(history.connect()) as db, db:
        add_deletion(db, log, id="golf0")
    assert observe_model(golf, 25) == 0


def test_an_unfinished_round_keeps_no_model_alive(history, observe_model):
    add_history_posts(history)
    first = fit_model("golf")
    reference = weakref.ref(first)
    observe_model(first, 0)
    observe_model(fit_model("tennis"), 5)
    del first
    gc.collect()
    assert reference() is None
