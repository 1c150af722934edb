"""Matching a draft of a category against the retained posts."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tests.dashboard.running import InProcessDashboard, append_deletion, append_records, make_labeled_record
from tests.support import ROOT, parse_json_lines
from tweetcat.errors import EncoderError
from tweetcat_dashboard.history.posts import PostFilter, find_posts
from tweetcat_dashboard.history.search import to_search_text
from tweetcat_dashboard.named import matcher, words

TOPICS = [
    {"tea", "oolong", "sencha"},
    {"cake", "scone"},
    {"cats", "dogs"},
    {"apple"},
    {"phone", "laptop"},
    {"pie", "tart"},
]
FILLER = ["Cats and dogs"] * 20


class TopicEncoder:
    """A static encoder with one dimension for each of `TOPICS`."""

    dimensions = len(TOPICS)

    def embed(self, texts):
        counts = [[len(topic & set(text.lower().split())) for topic in TOPICS] for text in texts]
        vectors = np.array(counts, np.float32).reshape(-1, self.dimensions)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


@pytest.fixture
def embedding_server(settings, log, monkeypatch):
    monkeypatch.setattr(matcher, "load_static_encoder", lambda name: TopicEncoder())
    with InProcessDashboard(replace(settings, encoder=None)) as server:
        yield server


def add_texts(writer, server, texts, start=0):
    append_records(writer, [make_labeled_record(number, text) for number, text in enumerate(texts, start)])
    server.step()


def find_matches(server, by="meaning", **draft):
    """Return `by`, `improving` and the texts."""
    page = server.send_json("POST", f"matches?by={by}", draft)
    return page["by"], page["improving"], [post["text"] for post in page["posts"]]


def build_index(server):
    find_matches(server, name="")
    server.step()


def test_without_an_encoder_a_draft_is_matched_by_its_words(writer, server):
    assert find_matches(server, name="tea") == ("words", False, [])
    texts = ["Oolong tea and cake", "Green tea", "Steam and teams", *FILLER]
    add_texts(writer, server, texts)
    assert find_matches(server, name="tea", description="Oolong and sencha") == ("words", False, texts[:2])
    assert find_matches(server, name="oolo") == ("words", False, texts[:1]), "a partly typed name"
    assert find_matches(server, name="?!", hashtags=["\n\n"], exclude=["..."]) == ("words", False, [])


def test_the_word_scan_agrees_with_substring_search(writer, server):
    texts = ["a", "ab a", "Abc abcd", "abcde é", "東京 ab", "", "éa abcdef a b"]
    add_texts(writer, server, texts)
    with server.backend.pipeline.history.open_snapshot() as db:
        search_texts = words._SearchTexts(db)
        assert search_texts.seqs.tolist() == [seq for seq, _ in find_posts(db, PostFilter(), 99)]

    @hypothesis_settings(derandomize=True, deadline=None, max_examples=200)
    @given(st.text("abcde é東", min_size=1, max_size=7))
    def check_pattern(suffix):
        expected = [row for row, text in enumerate(reversed(texts)) if f" {suffix}" in to_search_text(text)]
        assert search_texts.find_rows(f" {suffix}").tolist() == expected

    check_pattern()


def test_a_match_by_meaning_needs_no_shared_word_and_follows_new_and_deleted_posts(writer, embedding_server):
    server = embedding_server
    add_texts(writer, server, ["Green tea", "Oolong with cake", "No known token", *FILLER])
    assert find_matches(server, name="tea") == ("words", True, ["Green tea"])
    server.step()
    assert find_matches(server, name="tea") == ("meaning", False, ["Green tea", "Oolong with cake"])
    assert find_matches(server, "words", name="tea") == ("words", False, ["Green tea"])
    assert find_matches(server, name="unheard") == ("meaning", False, [])

    append_deletion(writer, "0")
    append_records(writer, [make_labeled_record(99, "Sencha")])
    next(task for task in server.backend.tasks if task.description == "record the history").poll()
    assert find_matches(server, name="tea") == ("meaning", True, ["Oolong with cake"]), "before the index is updated"
    server.step()
    assert find_matches(server, name="tea") == ("meaning", False, ["Sencha", "Oolong with cake"])


@pytest.mark.parametrize(("by", "look_alike"), [("words", "apple pie"), ("meaning", "apple tart")])
def test_exclude_lowers_look_alikes(writer, embedding_server, by, look_alike):
    add_texts(writer, embedding_server, [*FILLER, "apple phone laptop", look_alike])
    build_index(embedding_server)
    assert find_matches(embedding_server, by, name="apple")[2] == [look_alike, "apple phone laptop"]
    assert find_matches(embedding_server, by, name="apple", exclude=["apple pie"])[2][0] == "apple phone laptop"


def test_the_index_holds_only_the_latest_posts_and_is_freed_when_idle(writer, embedding_server, monkeypatch):
    for module in words, matcher:
        monkeypatch.setattr(module, "MAX_POSTS", 25)
    monkeypatch.setattr(matcher, "_BATCH_SIZE", 10)
    add_texts(writer, embedding_server, ["Oolong", *FILLER])
    build_index(embedding_server)
    assert find_matches(embedding_server, name="tea") == ("meaning", False, ["Oolong"])
    add_texts(writer, embedding_server, ["Sencha", *FILLER], start=100)
    assert find_matches(embedding_server, name="tea") == ("meaning", False, ["Sencha"])
    embedding_server.clock.advance(matcher.IDLE_SECONDS + 1)
    embedding_server.step()
    assert find_matches(embedding_server, name="tea") == ("words", True, [])


def test_a_download_blocks_no_request_and_a_failed_one_is_retried(writer, embedding_server, monkeypatch, caplog):
    server, started, released = embedding_server, threading.Event(), threading.Event()

    def fail_download(name):
        started.set()
        released.wait()
        raise EncoderError("Cannot download the encoder.")

    with monkeypatch.context() as patch:
        patch.setattr(matcher, "load_static_encoder", fail_download)
        add_texts(writer, server, ["Green tea", "Oolong", *FILLER])
        assert not started.is_set(), "nothing is downloaded before the first request"
        find_matches(server, name="tea")
        thread = threading.Thread(target=server.backend.pipeline.matcher.poll, daemon=True)
        thread.start()
        assert started.wait(60)
        assert find_matches(server, name="tea") == ("words", True, ["Green tea"])
        released.set()
        thread.join()
    server.step()
    assert find_matches(server, name="tea") == ("words", False, ["Green tea"])
    assert caplog.text.count("matched by their words alone") == 1
    server.clock.advance(matcher.IDLE_SECONDS + 1)
    build_index(server)
    assert find_matches(server, name="tea") == ("meaning", False, ["Green tea", "Oolong"])


@pytest.mark.encoder
def test_the_default_embeddings_find_posts_without_the_name(settings, writer):
    sample = parse_json_lines((ROOT / "collector/tweetcat_collector/sample/posts.jsonl").read_text())
    texts = [post["text"] for post in sample if "text" in post]
    with InProcessDashboard(replace(settings, encoder=None)) as server:
        add_texts(writer, server, [*texts, "The cello and the violin play a sonata"])
        assert find_matches(server, name="orchestral") == ("words", True, [])
        server.step()
        by, is_improving, matches = find_matches(server, name="orchestral")
        assert (by, is_improving, matches[0]) == ("meaning", False, "The cello and the violin play a sonata")
