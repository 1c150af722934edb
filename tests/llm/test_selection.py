import numpy as np
import pytest

from tests.llm.server import list_topics
from tests.services.feed import TOPICS, make_feed
from tweetcat.control.llm.answers import LlmVerdict
from tweetcat.models import Examples, FitOptions, fit_model
from tweetcat.training.llm.selection import measure_agreement, select_posts


def fit_student(verdicts):
    labels = [[name for name, value in verdict.labels.items() if value] for verdict in verdicts]
    return fit_model("text", Examples([verdict.post for verdict in verdicts], labels), FitOptions(always_label=True))


def make_verdicts(posts):
    return [
        LlmVerdict(post, {name: name in list_topics(post.text) for name in TOPICS}, "llm:x", 0, True) for post in posts
    ]


def test_the_posts_that_the_student_is_unsure_of_are_chosen():
    posts = make_feed(100, 200)
    ambiguous_posts = posts[50:54]
    for post in ambiguous_posts:
        post.text = "putt oven thunder novel"
    drawn, chosen = select_posts(posts, 30, fit_student(make_verdicts(make_feed(100))))
    assert (drawn, len({post.id for post in chosen})) == (posts[:10], 20)
    assert all(post in chosen for post in ambiguous_posts)


@pytest.mark.parametrize(("first_half_topics", "expected"), [(list(TOPICS), True), (["golf", "books"], False)])
def test_a_plateau_is_reported_when_half_of_the_answers_teach_as_much(first_half_topics, expected):
    posts = make_feed(280, topics={name: TOPICS[name] for name in first_half_topics}) + make_feed(160, 280)
    learned_counts = []

    def fit_and_count(verdicts):
        learned_counts.append(len(verdicts))
        return fit_student(verdicts)

    agreement = measure_agreement(make_verdicts(posts), fit_and_count)
    assert (agreement.held_out_count, learned_counts, agreement.has_plateaued) == (110, [330, 165], expected)
    np.testing.assert_allclose(agreement.score, 1)
    assert ("stopped helping" in agreement.format_text()) == expected
