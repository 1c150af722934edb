import pytest

from tests.log.helpers import read_topic
from tests.services.feed import make_feed, make_post
from tweetcat.control.feedback import FeedbackStore
from tweetcat.errors import SettingsError
from tweetcat.labeling import label_posts
from tweetcat.log import Topic
from tweetcat.models.categories.hashtags import HashtagRules
from tweetcat.records import LabeledPost, decode_records
from tweetcat.settings import Settings


def make_posts(*groups):
    """Posts from (tags, times), each by another account."""
    tag_lists = [tags.split() for tags, count in groups for _ in range(count)]
    return [make_post(number, "words", tags, author=str(number)) for number, tags in enumerate(tag_lists)]


def select_categories(posts, **settings):
    return HashtagRules.from_settings(Settings(**settings)).choose_categories(posts)


def test_categories_are_the_tags_used_five_times_most_used_first():
    assert select_categories(make_posts(("a", 5), ("b", 4), ("c", 9))).names == ("c", "a")


def test_requested_tags_include_the_tags_that_co_occur():
    posts = make_posts(("golf masters", 5), ("golf rain", 4), ("rain", 20), ("nba", 1))
    categories = select_categories(posts, hashtags=("#Golf", "NBA"))
    assert categories.names == ("golf", "nba", "masters")
    assert categories.build_examples(make_posts(("rain", 1), ("rain golf", 1)), online=True).labels == [(), ("golf",)]


def test_a_named_category_stands_for_its_tags_and_keeps_its_spelling():
    categories = select_categories(
        make_posts(("golf", 1), ("nba golf", 1), ("tea", 5)), categories={"Sports": ["Golf", "#nba"]}
    )
    assert categories.names == ("Sports", "tea")
    assert categories.rules.map_hashtags(make_posts(("nba golf sports tea", 1))) == [("Sports", "tea")]
    assert categories.tags == {"golf", "nba", "sports", "tea"}


def test_what_the_user_names_is_exempt_from_the_cap():
    posts = make_posts(("a", 9), ("b", 8), ("golf", 1))
    assert select_categories(posts, max_categories=1, categories={"sports": ["golf"]}).names == ("sports", "a")


def test_named_only_makes_other_posts_negatives():
    posts = make_posts(("a", 9), ("golf", 1))
    categories = select_categories(posts, named_only=True, categories={"sports": ["golf"]})
    assert categories.build_examples(posts, online=True).labels == [()] * 9 + [("sports",)]


def test_named_only_needs_a_name():
    with pytest.raises(SettingsError, match="no category is named"):
        HashtagRules.from_settings(Settings(named_only=True))


def test_ignored_tags_are_neither_categories_nor_labels():
    posts = make_posts(("icymi", 9), ("icymi a", 5))
    categories = select_categories(posts, ignore=("ICYMI",))
    assert categories.names == ("a",)
    assert categories.rules.map_hashtags(posts) == [()] * 9 + [("a",)] * 5


def test_stream_learns_rare_tags_and_the_others_do_not():
    posts = make_posts(("a", 5), ("rare", 1))
    assert select_categories(posts).build_examples(posts, online=True).labels[-1] == ("rare",)
    assert select_categories(posts).build_examples(posts, online=False).labels[-1] == ()


def test_one_account_cannot_fill_the_categories():
    spam = [make_post(number, "buy", [f"spam{number % 100}"], author="bot") for number in range(5000)]
    names = select_categories(make_feed(400) + spam, max_categories=20).names
    assert set(names[:4]) == {"golf", "baking", "storm", "books"}
    assert len(names) == 14


def test_a_lone_author_has_all_the_categories():
    posts = [make_post(number, "diary", [f"tag{number % 50}"], author="me") for number in range(250)]
    assert len(select_categories(posts).names) == 50


def test_a_posts_own_tag_is_always_its_first_label(paper_model):
    posts = [make_post(1, "putt fairway birdie", tags) for tags in (["storm", "unheard"], ["golf"], [])]
    labels = [[(label.label, label.origin) for label in record.labels] for record in label_posts(paper_model, posts)]
    assert labels == [[("storm", "hashtag"), ("golf", "text")], [("golf", "hashtag")], [("golf", "text")]]


def test_workers_label_a_renamed_configured_category_under_its_new_name_alone(pipeline, log):
    pipeline.start_trainer(categories={"sports": ["golf"]}, method="paper")
    pipeline.start_worker()
    pipeline.append_posts(make_feed(250))
    pipeline.run_until_idle()
    with FeedbackStore(log) as store:
        store.rename_category("sports", "Games")
    pipeline.clock.advance(60)
    pipeline.run_until_idle()
    pipeline.append_posts([post := make_post(9000, "birdie on the green", ["golf"])])
    pipeline.run_until_idle()
    records = decode_records(read_topic(log, Topic.LABELED), LabeledPost)
    (record,) = [record for record in records if record.id == post.id]
    assert [(label.label, label.named) for label in record.labels if label.score == 1] == [("Games", True)]
