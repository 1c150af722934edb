import gzip
import random
import statistics
import tomllib
from collections import Counter
from itertools import compress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import DATA, make_offline_env, needs_real_data, parse_json_lines, require_encoder, run_process
from tests.trends.feeds import WORDS, generate_feed, write_posts
from tweetcat.errors import InsufficientDataError
from tweetcat.models.encoders.download import DEFAULT_ENCODER, ENGLISH_STATIC_ENCODER, MULTILINGUAL_STATIC_ENCODER
from tweetcat.models.encoders.static import load_static_encoder
from tweetcat.records import Post
from tweetcat.settings import load_settings
from tweetcat.settings.categories import Definition
from tweetcat.suggestions import sampling, suggesting
from tweetcat.suggestions.sampling import sample_posts
from tweetcat.suggestions.suggesting import Suggestion, suggest_categories
from tweetcat.suggestions.terms import TermIndex
from tweetcat.suggestions.toml import format_toml

POSTS = [post for post, _ in generate_feed(15, lambda hour: 0.25)]


@pytest.fixture(params=[*(pytest.param(kind, marks=pytest.mark.encoder) for kind in ("transformer", "static")), "lsa"])
def encoder(request):
    if request.param == "lsa":
        return None
    transformer = require_encoder()
    return transformer if request.param == "transformer" else load_static_encoder()


def test_each_subject_is_suggested_once_with_its_hashtags(encoder):
    suggestions = suggest_categories(sample_posts(POSTS, 0), encoder)
    definitions = {suggestion.name: suggestion.definition for suggestion in suggestions}
    assert sorted(definitions) == sorted(WORDS)
    assert set(definitions["golf"].hashtags) == {"golf", "pgatour"} and "golf" in definitions["golf"].keywords
    assert all(
        len(definition.examples) == 3 and name in definition.examples[0] for name, definition in definitions.items()
    )


def test_covered_subjects_and_adult_examples_are_left_out(encoder):
    posts = [replace(post, content_labels=("porn",)) if "weekend" in post.text else post for post in POSTS]
    existing = {"Sport": Definition(hashtags=("#Golf", "pgatour")), "Coffee": Definition()}
    suggestions = suggest_categories(sample_posts(posts, 0), encoder, existing)
    assert sorted(suggestion.name for suggestion in suggestions) == ["jazz", "storm"]
    assert not any("weekend" in example for suggestion in suggestions for example in suggestion.definition.examples)


def test_one_account_cannot_create_a_subject():
    posts = [replace(post, author_id="bot") if "jazz" in post.text else post for post in POSTS]
    assert "jazz" not in {suggestion.name for suggestion in suggest_categories(sample_posts(posts, 0), None)}


def test_unrelated_posts_give_no_suggestion_and_too_few_raise(encoder):
    rng = random.Random(0)
    noise = [Post(id=str(number), text="".join(rng.choices("abcdefghij", k=9))) for number in range(40)]
    assert suggest_categories(noise, encoder) == []
    with pytest.raises(InsufficientDataError, match="1 distinct post"):
        suggest_categories(sample_posts([POSTS[0]] * 100, 0), encoder)


def test_the_sample_is_bounded_seeded_and_from_the_whole_feed(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_POSTS", 100)
    sample = sample_posts(iter(POSTS), 1)
    assert len(sample) == 100 and sample == sample_posts(POSTS, 1) != sample_posts(POSTS, 2)
    assert 30 < sum(int(post.id) < 300 for post in sample) < 70


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(min_size=1), st.text())
def test_any_text_gives_valid_toml(name, text):
    toml = format_toml([Suggestion(name, Definition(text, (text,), (text,), (text,)), 0.5)])
    parsed = msgspec.convert(tomllib.loads("[categories]\n" + toml)["categories"], dict[str, Definition])
    assert parsed[name].keywords == (text,) and parsed[name].examples[0].isprintable()


def test_without_an_encoder_it_warns_once_and_prints_valid_settings(tmp_path):
    offline = make_offline_env(tmp_path)
    process = run_process("suggest", write_posts(tmp_path / "posts.jsonl", POSTS), "--limit", 3, env=offline)
    assert process.stderr.count("by their words alone") == 1
    (tmp_path / "categories.toml").write_text(process.stdout, "utf-8")
    assert len(load_settings(tmp_path / "categories.toml").definitions.keys() & WORDS.keys()) == 3


@pytest.mark.parametrize(
    ("name", "language", "expected"),
    [
        (None, "en-GB", DEFAULT_ENCODER),
        (None, "fi", MULTILINGUAL_STATIC_ENCODER),
        (None, "en,es", MULTILINGUAL_STATIC_ENCODER),
        (None, "all", MULTILINGUAL_STATIC_ENCODER),
        (ENGLISH_STATIC_ENCODER, "en", ENGLISH_STATIC_ENCODER),
        (DEFAULT_ENCODER, "fi", DEFAULT_ENCODER),
        ("none", "en", None),
    ],
)
def test_the_settings_select_the_encoder(monkeypatch, name, language, expected):
    monkeypatch.setattr(suggesting, "load_encoder", lambda name: name)
    monkeypatch.setattr(suggesting, "load_static_encoder", lambda name: name)
    assert suggesting.load_suggestion_encoder(name, language) == expected


@needs_real_data
@pytest.mark.encoder
def test_spanish_suggestions_agree_with_the_true_topics():
    require_encoder()
    with gzip.open(DATA / "multilingual/sib-es/train.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = parse_json_lines(file.read())
    posts = [Post(id=row["id"], text=row["text"]) for row in rows]
    suggestions = suggest_categories(posts, suggesting.load_suggestion_encoder(None, "es"), language="es")[:10]
    index, purities = TermIndex(posts, "es"), []
    for suggestion in suggestions:
        topics = Counter(row["labels"][0] for row in compress(rows, index.match_any(suggestion.definition.keywords)))
        purities.append(max(topics.values()) / topics.total())
    assert len(suggestions) == 10 and statistics.mean(purities) > 0.7


def test_each_post_uses_the_stop_words_of_its_language():
    posts = [Post(id="1", text="the war", language="en"), Post(id="2", text="das war teuer", language="de")] * 3
    index = TermIndex(posts, "all")
    assert index.match_any(["war"]).tolist() == [True, False] * 3
    assert not index.match_any(["the", "das"]).any()
