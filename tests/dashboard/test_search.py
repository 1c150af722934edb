"""The search syntax, and the index against a plain scan."""

import random
import re
from collections import Counter
from contextlib import closing

import pytest
from msgspec.structs import replace

from tests.dashboard.running import make_labeled_record
from tests.dashboard.test_history import NOW, add_deletion, add_posts, find_ids, to_datetime
from tweetcat.errors import InputError
from tweetcat.records import Label
from tweetcat_dashboard.history import segments
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.posts import PostFilter, count_field_values, count_posts, find_posts
from tweetcat_dashboard.history.rows import read_posts_and_times, update_posts
from tweetcat_dashboard.history.search import to_search_text, to_search_texts
from tweetcat_dashboard.history.segments import SEGMENT_SIZE, index_segments

WORDS = ["war", "warm", "ward", "peace", "a", "ab", "é", "éa", "東", "🐈", "9"]
#: Words that end on each side of a chunk's boundary, and of the last indexed byte.
WORDS += ["ukraine", "ukraines", "ukrainesukraine", "ukraineukraines", "x" * 56, "x" * 57, "x" * 57 + "y"]


@pytest.fixture
def db(tmp_path):
    with closing(History(tmp_path / "history.sqlite").connect()) as connection:
        yield connection


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("ukraine -russia", "1"),
        ("-ukraine", "345"),
        ('ukraine -"russia and"', "1"),
        ("-#nato war", "3"),
        ("russia OR rights", "245"),
        ("war ukraine OR peace", "13"),
        ("ukraine OR -war", "1245"),
        ("war or peace", "3"),
        ("peace OR", "3"),
        ('"voting right*"', "45"),
        ('"voting right"*', "45"),
        ('"vot* rights"', "4"),
        ('"vot* act"', ""),
        ("covid-19 -", "5"),
        ("#nato\N{VARIATION SELECTOR-16}", "1"),
        ("#nat*", "1"),
    ],
)
def test_search_has_negation_alternatives_and_prefixes_in_phrases(db, search, expected):
    texts = [
        "War in Ukraine #NATO",
        "Russia and Ukraine",
        "War or peace",
        "Voting rights act",
        "Rights? Voting right, COVID-19",
    ]
    add_posts(db, [make_labeled_record(n, text, hashtags=("nato",) * ("#" in text)) for n, text in enumerate(texts, 1)])
    assert find_ids(db, search=search) == list(expected)


def test_a_query_of_too_many_terms_is_refused(db):
    with pytest.raises(InputError, match="at most 32 terms"):
        find_ids(db, search="a " * 33)


def test_a_batch_is_normalised_like_each_text_alone():
    texts = ["", "É", "e\N{COMBINING ACUTE ACCENT}…ＡＢ", "ÿ", "\0a\nb ", "™x", "😀"]
    expected = [" ", " é ", " é ab ", " ÿ ", " a b ", " tmx ", " 😀 "]
    assert [words.decode() for words in to_search_texts(texts)] == list(map(to_search_text, texts)) == expected


def generate_term(rng):
    """Return a term of a query, and a regular expression for it."""
    words = [word + rng.choice(["", "", "*"]) for word in rng.choices([*WORDS, "zzz"], k=rng.choice([1, 1, 2]))]
    return f'"{" ".join(words)}"', re.compile(f" {' '.join(words).replace('*', '[^ ]*')} ")


def test_the_index_agrees_with_a_scan_before_and_after_a_deletion(db, log, monkeypatch):
    rng = random.Random(0)
    posts = {
        seq: (
            f" {' '.join(rng.choices(WORDS, k=rng.randrange(5)))} ",
            rng.sample("xy", rng.randrange(2)),
            NOW - rng.randrange(1000),
            rng.choice([{}, {"region": "north"}, {"region": 7}]),
        )
        for seq in range(1, 2 * SEGMENT_SIZE + 100)
    }
    add_posts(
        db,
        [
            make_labeled_record(seq, text, labels, created_at=to_datetime(time), fields=fields)
            for seq, (text, labels, time, fields) in posts.items()
        ],
    )

    def check_queries():
        for _ in range(10):
            (first, first_pattern), (second, second_pattern), (third, third_pattern) = (
                generate_term(rng) for _ in "123"
            )
            category, since = rng.choice([None, "x"]), NOW - rng.randrange(1000)
            regions = frozenset(rng.sample(["", "north", "7"], 2))
            post_filter = PostFilter(
                category, f"{first} OR {second} -{third}", since=since, fields=(("region", regions),)
            )
            expected = {
                seq: region
                for seq, (text, labels, time, fields) in posts.items()
                if time >= since
                and category in (None, *labels)
                and (region := str(fields.get("region", ""))) in regions
                and (first_pattern.search(text) or second_pattern.search(text))
                and not third_pattern.search(text)
            }
            assert [seq for seq, _ in find_posts(db, post_filter, 10**6)] == list(expected)[::-1], post_filter
            assert count_posts(db, post_filter) == len(expected)
            assert count_field_values(db, post_filter, "region") == Counter(expected.values())

    assert not index_segments(db, 2, limit=2)
    check_queries()
    add_deletion(db, log, id="5")
    del posts[5]
    assert db.execute("SELECT segment FROM segments").fetchall() == [(1,)]
    check_queries()
    monkeypatch.setattr(segments, "_MAX_CONTENT_BYTES", 0)
    index_segments(db, 2, limit=1)
    assert db.execute("SELECT segment, has_words FROM segments").fetchall() == [(0, 0), (1, 1)]
    check_queries()


def test_a_search_of_indexed_posts_reads_none_of_them(db):
    add_posts(db, [make_labeled_record(n, "rare word" if n == 7 else "word rare") for n in range(1, SEGMENT_SIZE)])
    index_segments(db, 1, limit=1)
    db.execute("UPDATE posts SET words = NULL")
    assert find_ids(db, search='"rar* word" -"word rare"') == ["7"]


def test_indexed_scores_follow_a_change_of_labels(db):
    add_posts(db, [make_labeled_record(n, labels=["golf"] * (n < 3)) for n in range(1, SEGMENT_SIZE)])
    index_segments(db, 1, limit=1)
    assert find_ids(db, predicted=True, untagged=True, min_score=0.8) == ["1", "2"]
    old_posts, _ = read_posts_and_times(db, [1, 5])
    labels = {1: [], 5: [Label("golf", 0.8001, "text")]}
    update_posts(db, old_posts, {seq: replace(post, labels=labels[seq]) for seq, post in old_posts.items()})
    assert find_ids(db, predicted=True) == find_ids(db, min_score=0) == ["2", "5"]
    assert find_ids(db, min_score=0.8001) == ["5"]


def test_the_index_finds_every_word_and_prefix_across_its_shards(db):
    texts = {seq: " ".join(random.Random(seq).choices(WORDS, k=3)) for seq in range(1, SEGMENT_SIZE)}
    add_posts(db, [make_labeled_record(seq, text) for seq, text in texts.items()])
    index_segments(db, 1, limit=1)
    for word in WORDS:
        assert count_posts(db, PostFilter(search=word)) == sum(word in text.split() for text in texts.values())
        assert count_posts(db, PostFilter(search=f"{word}*")) == sum(
            f" {word}" in f" {text}" for text in texts.values()
        )
