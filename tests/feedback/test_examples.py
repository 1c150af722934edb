"""The coded rows of `--examples`."""

import pytest

from tweetcat.control.erasure import delete_posts
from tweetcat.control.feedback import FeedbackStore, Verdict, make_post_from_text
from tweetcat.control.feedback.examples import create_example_feedback, store_examples
from tweetcat.errors import InputError
from tweetcat.log import TableName, Topic
from tweetcat.log.deletions import collect_fingerprints
from tweetcat.records import Deletion, Post, encode

SAME_TEXT = "I have no opinion"


def store_rows(log, *rows, path="coded.csv"):
    """Each row is an id, a text and a label."""
    posts = [Post(id=post_id, text=text, author_id=f"author {post_id}") for post_id, text, _ in rows]
    return store_examples(log, create_example_feedback(posts, [[label] for *_, label in rows], path))


def get_positives(store):
    """Return the names that have a yes, by the post's text."""
    judged_posts = store.read().judged.values()
    return {judged.post.text: [name for name, is_about in judged.labels.items() if is_about] for judged in judged_posts}


@pytest.mark.parametrize("other_rows", [[], [("2", "Sencha", "A"), ("3", "Par", "B")]])
def test_a_label_that_is_changed_and_changed_back_is_stored_each_time(log, store, other_rows):
    for label in "ABA":
        assert store_rows(log, ("1", "Oolong", label), *other_rows) >= 1
        assert get_positives(store)["Oolong"] == [label]
    assert store_rows(log, ("1", "Oolong", "A"), *other_rows) == 0


def test_an_unchanged_label_never_overrides_a_correction(log, store):
    rows = [("1", "Oolong", "tea"), ("2", "Par", "golf")]
    store_rows(log, *rows)
    store.add([Verdict(store.read().judged["1"].post, {"tea": False})])
    store.rename_category("golf", "sport")
    assert store_rows(log, *rows) == 0
    store_rows(log, *rows, ("3", "Bebop", "jazz"))
    assert get_positives(store) == {"Oolong": [], "Par": ["sport"], "Bebop": ["jazz"]}


def test_renumbered_rows_and_those_of_release_0_2_0_are_not_stored_twice(log, store):
    store.add([Verdict(make_post_from_text("Oolong"), {"golf": False, "tea": True})])
    assert store_rows(log, ("1", "Oolong", "tea"), ("2", "Par", "golf")) == 1
    assert store_rows(log, ("1", "Sencha", "tea"), ("2", "Oolong", "tea"), ("3", "Par", "golf")) == 1
    assert len(store.read().judged) == 3


def test_a_row_keeps_its_short_id_and_author_and_stays_deleted(log, store):
    rows = [("1", "Oolong", "tea"), ("2", "Par", "golf"), ("3", "Sencha", "tea")]
    store_rows(log, *rows)
    delete_posts(log, [Deletion(id="1", source="file"), Deletion(id=None, source="file", author_id="author 2")])
    assert store_rows(log, *rows) == 0
    assert get_positives(store) == {"Sencha": ["tea"]}


def test_a_label_that_was_changed_under_release_0_2_0_can_be_changed_back(log, keep):
    history = [("Oolong", {"A": True, "B": False}), ("Oolong", {"A": False, "B": True})]
    history += [("Par", {"A": False, "B": True}), ("Par", {"B": False})]  # The last is a correction.
    verdicts = [Verdict(make_post_from_text(text), labels, at=at) for at, (text, labels) in enumerate(history, 1)]
    log.get_table(TableName.STATE).write({f"feedback/entries/verdict/v{item.at}": encode(item) for item in verdicts})
    assert store_rows(log, ("1", "Oolong", "A"), ("2", "Par", "B")) == 1
    assert get_positives(keep(FeedbackStore(log))) == {"Oolong": ["A"], "Par": []}


def test_a_no_for_part_of_a_merged_category_is_not_stored_again(log, store):
    rows = [("1", "Oolong", "tea"), ("2", "Par", "golf"), ("3", "Putt", "golf")]
    store_rows(log, *rows)
    store.create_categories(["coffee"])
    store.merge_categories("coffee", "tea")
    store.add([Verdict(store.read().judged["3"].post, {"tea": True})])
    assert store_rows(log, *rows) == 0
    assert [store.read().judged[key].labels.get("tea") for key in "123"] == [True, None, True]


def test_a_deletion_leaves_another_respondents_identical_answer(log, store):
    rows = [("1", SAME_TEXT, "tea"), ("2", SAME_TEXT, "tea")]
    store_rows(log, *rows)
    store_rows(log, ("9", SAME_TEXT, "tea"), path="renumbered.csv")
    delete_posts(log, [Deletion(id="1", source="file")])
    store.refresh()
    assert store_rows(log, *rows) == 0
    assert list(store.refresh().judged) == ["2"]


def test_a_deletion_leaves_the_verdicts_on_other_collected_posts_with_its_text(log, store, settings):
    posts = [Post(id=post_id, text=SAME_TEXT) for post_id in "123"]
    with log.open_writer("test") as writer:
        writer.append({Topic.POSTS: [(post.id, encode(post)) for post in posts]})
    store_rows(log, ("2", SAME_TEXT, "tea"), ("9", SAME_TEXT, "tea"))
    store.add([Verdict(posts[2], {"tea": False}), Verdict(make_post_from_text(SAME_TEXT), {"tea": False})])
    log.erase(list(collect_fingerprints(posts)))  # On Kafka, `forget` does this.
    delete_posts(log, [Deletion(id="1", source="file")])
    assert list(store.refresh().judged) == (["3"] if settings.kafka else ["2", "3"])


def test_a_rows_verdict_does_not_apply_to_another_post_with_its_id(log, store):
    store_rows(log, ("1", "Oolong", "tea"))
    collected = Post(id="1", text="Par")
    assert store.read().get_post_labels(collected) == {}
    store.add([Verdict(collected, {"tea": False})])
    assert store.read().get_post_labels(collected) == {"tea": False}
    assert get_positives(store) == {"Oolong": ["tea"], "Par": []}


def test_too_many_labels_are_refused(log):
    with pytest.raises(InputError, match="5,000 named categories, and the limit is 200"):
        store_rows(log, *((str(number), "text", f"label {number}") for number in range(5000)))
