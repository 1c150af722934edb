import tempfile

import numpy as np
import pytest

from tests.services.feed import TOPICS, make_feed, make_post, write_tweets
from tests.support import parse_json_lines, run_cli
from tweetcat.errors import InputError
from tweetcat.records import Post
from tweetcat.storage import load_model
from tweetcat.training.batch import spool


@pytest.mark.parametrize(
    ("variant", "text"), [("ht", "What a great #Golf round! #rare"), ("rmht", "What a great round! #rare")]
)
def test_the_dataset_keeps_or_cuts_the_label_tags(tmp_path, variant, text):
    extra = [make_post(50, "What a great #Golf round! #rare"), make_post(51, "RT @a: What a great #Golf round! #rare")]
    path = write_tweets(
        tmp_path / "posts.jsonl", [*make_feed(50), *extra, make_post(52, "untagged"), make_post(53, "off", ["topic"])]
    )
    rows = parse_json_lines(run_cli("dataset", path, "--variant", variant).stdout)
    assert rows[50:] == [
        {"id": "1050", "text": text, "labels": ["golf"]},
        {"id": "1053", "text": "off #topic", "labels": []},
    ]
    assert len(parse_json_lines(run_cli("dataset", path, "--skip-unlabeled").stdout)) == 51


def test_the_dataset_is_oldest_first_and_keeps_the_oldest_copy(tmp_path):
    posts = make_feed(50)
    late_copy = make_post(60, posts[10].text.upper())
    path = write_tweets(tmp_path / "posts.jsonl", [late_copy, *reversed(posts)])
    rows = parse_json_lines(run_cli("dataset", path, "--variant", "ht").stdout)
    assert [(row["id"], row["text"]) for row in rows] == [(item.id, item.text) for item in posts]


@pytest.mark.parametrize("method", ["paper", "text", "stream"])
def test_a_model_of_hashtags_labels_untagged_text(tmp_path, method):
    run_cli(
        "train", write_tweets(tmp_path / "posts.jsonl", make_feed(250)), "--method", method, "--out", tmp_path / "model"
    )
    new = write_tweets(tmp_path / "new.jsonl", [make_post(251, "oven dough loaf"), make_post(252, "hello", ["golf"])])
    first, second = parse_json_lines(run_cli("classify", new, "--model", tmp_path / "model").stdout)
    assert [(label["label"], label["from"]) for label in first["labels"]] == [("baking", "text")]
    assert second["labels"][0] == {"label": "golf", "score": 1.0, "from": "hashtag"}


def test_a_label_column_keeps_its_spelling_and_the_same_data_gives_the_same_model(tmp_path):
    rows = [f"{item.text.split(' #')[0]},{item.hashtags[0].title()}" for item in make_feed(220)]
    (tmp_path / "rows.csv").write_text("\n".join(["text,code", *rows, "not coded yet,"]))
    for name in "ab":
        run_cli("train", tmp_path / "rows.csv", "--label-column", "code", "--method", "text", "--out", tmp_path / name)
    first, second = load_model(tmp_path / "a"), load_model(tmp_path / "b")
    assert (first.model.method, first.categories, first.facts["posts"]) == ("text", None, 220)
    assert sorted(first.model.categories) == sorted(map(str.title, TOPICS))
    assert first.name == second.name


@pytest.mark.parametrize(
    ("posts", "message"), [(make_feed(3), "No hashtag is used 5 times"), ([make_post(1, "plain")], "No post")]
)
def test_insufficient_data_gets_one_line_and_no_directory(tmp_path, posts, message):
    result = run_cli("train", write_tweets(tmp_path / "posts.jsonl", posts), "--out", tmp_path / "model", check=False)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("in_memory", [100, 10**6])
def test_spooled_posts_come_back_as_they_were(monkeypatch, in_memory):
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", in_memory)
    posts = [*make_feed(1500), Post(id="undated", text="語 🙂\0", content_labels=("porn",))]
    post_spool = spool.PostSpool()
    for batch in (posts[:700], [], posts[700:]):
        post_spool.extend(batch)
    order = np.random.default_rng(0).permutation(len(posts))
    assert list(post_spool.get_posts()) == posts
    assert post_spool.get_posts(order)[5::3] == [posts[index] for index in order[5::3]]


def test_a_temporary_directory_that_cannot_be_written_is_named_as_the_cause(monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="Set TMPDIR"):
        spool.PostSpool().extend(make_feed(5))
