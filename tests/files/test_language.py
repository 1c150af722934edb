import gzip
import json
from itertools import compress

import numpy as np
import py3langid
import pytest

from tests.files.helpers import encode_json_lines, make_bluesky_event, make_tweet, parse_objects
from tests.support import DATA, needs_real_data, parse_json_lines, run_cli
from tweetcat.errors import InsufficientDataError, SettingsError
from tweetcat.io.files.selection import Selector, read_selected_posts
from tweetcat.io.language import detectors
from tweetcat.io.language.filter import LanguageFilter
from tweetcat.records import Post, encode
from tweetcat.settings import Settings, load_settings

ENGLISH = "The weather has been lovely all week, so we are going to the beach"
FINNISH = "Sää on ollut ihana koko viikon, joten lähdemme huomenna rannalle"
both_detectors = pytest.mark.parametrize("detector", ["fast", "langdetect"])


def filter_texts(texts, declared=None, source="file", language="en", detector="fast"):
    posts = [Post(id="1", text=text, source=source) for text in texts]
    return LanguageFilter(language, detector).accepts(posts, [declared] * len(posts))


@both_detectors
def test_undeclared_posts_are_detected_in_any_language(detector):
    texts = [ENGLISH, ENGLISH.upper(), FINNISH + " #love #summer @the_beach_boys"]
    assert filter_texts(texts, detector=detector) == [True, True, False]
    assert filter_texts(texts, language="fi", detector=detector) == [False, False, True]


@both_detectors
def test_posts_without_words_are_unknown(detector):
    assert filter_texts(["", "https://example.com/a", "🎉🎉", "2024", "#tag @ann"], detector=detector) == [None] * 5


@both_detectors
def test_detection_is_deterministic(detector):
    assert len(set(filter_texts(["go team go"] * 20, detector=detector))) == 1


def test_the_batched_scores_are_py3langids_own():
    texts = [ENGLISH.lower(), FINNISH.lower(), "la la la la", "今日は"]
    detector = detectors.load_fast_detector()
    is_english = np.array(detector.languages) == "en"
    for text, row in zip(texts, detector.score_texts(texts, is_english), strict=True):
        scores = dict(py3langid.rank(f" {text} "))
        margin = (scores.pop("en") - max(scores.values())) / len(f" {text} ".encode()) ** 0.5
        assert row[is_english].max() - row[~is_english].max() == pytest.approx((margin + 1.5) / 2.5, abs=1e-3)


def test_x_is_trusted():
    assert filter_texts(["good morning", FINNISH], "en", "x") == [True, True]
    assert filter_texts([ENGLISH], "da", "x") == [False]
    assert filter_texts(["שלום"], "iw", "x", language="he") == [True]
    assert filter_texts([FINNISH], "EN-gb") == [True]


@pytest.mark.parametrize("code", ["und", "qht", "qme", "qam", "qct", "qst", "zxx"])
def test_pseudo_languages_are_no_language(code):
    assert filter_texts([ENGLISH], code, "x") == [None]
    with pytest.raises(SettingsError):
        LanguageFilter(code)


@both_detectors
def test_bluesky_is_overridden_only_by_a_decisive_text(detector):
    texts = [ENGLISH, FINNISH, "今日はとても良い天気ですね、散歩に行きましょう", "haha no way", "🎉"]
    assert filter_texts(texts, "en-US,de", "bluesky", detector=detector) == [True, False, False, True, True]
    assert filter_texts(texts, "fi", "bluesky", detector=detector) == [True, False, False, False, False]


@both_detectors
def test_a_language_that_cannot_be_detected_is_named(detector):
    with pytest.raises(SettingsError, match="Cannot detect the language 'chr'"):
        filter_texts([ENGLISH], language="chr", detector=detector)


def test_the_selector_counts_what_it_drops():
    chunk = parse_objects(
        make_tweet(1),
        make_tweet(2, "no tag"),
        make_tweet(3, lang="fi"),
        make_tweet(4, lang="qht"),
        make_bluesky_event({"text": "#a"}),
    )
    selector = Selector(Settings())
    assert selector.select_posts(chunk) == chunk.posts[:1]
    assert selector.dropped == {"no hashtag": 1, "other language": 1, "unknown language": 2}
    assert Selector(Settings(keep_untagged=True)).select_posts(chunk) == chunk.posts[:2]


def test_repeats_and_edits_are_kept_once(save):
    first, edit, later, earlier = (make_tweet(id=key) for key in "1243")
    edit["edit_history_tweet_ids"], later["edit_history_tweet_ids"] = ["1", "2"], ["3", "4"]
    path = save("a.jsonl", encode_json_lines([first, first, edit, later, earlier]))
    assert [post.id for posts in read_selected_posts([path, path], Settings()) for post in posts] == ["1", "4"]
    with pytest.raises(InsufficientDataError, match="5 other language"):
        list(read_selected_posts([path], Settings(language="fi")))


SPANISH = "El tiempo ha sido estupendo toda la semana, así que mañana vamos a la playa"
MIXED_ROWS = [
    {"id": "a", "text": ENGLISH},
    {"id": "b", "text": SPANISH},
    {"id": "c", "text": FINNISH},
    {"id": "d", "text": "🎉"},
    make_tweet(id="1", text="hola", lang="es-MX"),
    make_tweet(id="2", text="שלום", lang="iw"),
    make_tweet(id="3", text=ENGLISH, lang="und"),
]


def identify_languages(texts, declaration, source, language, detector="fast"):
    posts = [Post(id="1", text=text, source=source) for text in texts]
    results = LanguageFilter(language, detector).accepts(posts, [declaration] * len(posts))
    return [post.language or None for post in compress(posts, results)]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", {"a": "en"}),
        ("en,es", {"a": "en", "b": "es", "1": "es"}),
        ("all", {"a": "en", "b": "es", "c": "fi", "d": "absent", "1": "es", "2": "he", "3": "absent"}),
    ],
)
def test_collected_records_have_the_requested_languages(save, tmp_path, language, expected):
    path = save("a.jsonl", encode_json_lines(MIXED_ROWS))
    run_cli("collect", path, "--keep-untagged", "--language", language, "--home", tmp_path / "home")
    output = run_cli("tail", "--topic", "posts", "--from-start", "--no-follow", "--home", tmp_path / "home").stdout
    assert {record["id"]: record.get("language", "absent") for record in parse_json_lines(output)} == expected


@both_detectors
@pytest.mark.parametrize("language", ["en,es,fi", "all"])
def test_a_decisive_text_overrides_blueskys_declaration_among_requested_languages(detector, language):
    texts = [ENGLISH, SPANISH, "haha no way"]
    assert identify_languages(texts, "fi", "bluesky", language, detector) == ["en", "es", "fi"]


def test_the_first_requested_language_of_a_declaration_is_recorded():
    assert identify_languages(["ok"], "de,es-MX,en", "bluesky", "en,es") == ["es"]


def test_a_declared_language_that_the_detector_lacks_is_not_overridden():
    assert identify_languages([ENGLISH], "chr", "bluesky", "all") == ["chr"]


def test_own_records_are_filtered_only_if_they_have_a_language():
    records = [{"schema": 1, "id": "1", "text": FINNISH} | extra for extra in ({}, {"language": None})]
    chunk = parse_objects(*records, *(records[0] | {"language": code} for code in ("fi", "en")))
    selector = Selector(Settings(keep_untagged=True))
    assert selector.select_posts(chunk) == [*chunk.posts[:2], chunk.posts[3]]
    assert b"language" not in encode(chunk.posts[0])


def test_the_language_setting_is_normalized_from_every_source(save, monkeypatch):
    assert load_settings(language="EN, pt_BR,spa,en").language == "en,pt-br,es"
    assert load_settings(save("a.toml", 'language = ["en", "es"]')).language == "en,es"
    monkeypatch.setenv("TWEETCAT_LANGUAGE", "All")
    assert load_settings().language == "all"


@pytest.mark.parametrize(
    ("language", "code"), [("jp", "jp"), ("en,sp", "sp"), ("english", "english"), ("en,all", "all"), (",", "")]
)
def test_an_unknown_language_code_is_an_error(save, language, code):
    result = run_cli(
        "dataset",
        save("a.jsonl", encode_json_lines([make_tweet()])),
        "--variant=ht",
        "--language",
        language,
        check=False,
    )
    assert result.returncode == 1
    assert f"Unknown language code {code!r}" in result.stderr


@needs_real_data
def test_the_english_filter_on_real_tweets(tmp_path):
    path = DATA / "language" / "english-or-not.jsonl.gz"
    with gzip.open(path) as file:
        english = {row["id"] for row in map(json.loads, file) if row["english"]}
    run_cli("collect", path, "--keep-untagged", "--home", tmp_path)
    output = run_cli("tail", "--topic", "posts", "--from-start", "--no-follow", "--home", tmp_path).stdout
    collected_ids = {record["id"] for record in parse_json_lines(output)}
    assert len(collected_ids & english) / len(collected_ids) >= 0.95
    assert len(collected_ids & english) / len(english) >= 0.92
