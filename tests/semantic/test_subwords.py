"""Subword tokens, and static embeddings in the linear scorer."""

import json
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tests.semantic.encoder_files import DIMENSIONS, EMBEDDINGS, VOCABULARY, WORDS, get_token_ids, write_static_model
from tweetcat.models import Examples, FitOptions
from tweetcat.models.encoders.static import load_static_encoder
from tweetcat.models.linear.model import TextModel
from tweetcat.models.subwords import tokenizer as tokenizer_module
from tweetcat.models.subwords import weights as weights_module
from tweetcat.models.subwords.cleaning import clean_text
from tweetcat.models.subwords.tokenizer import SubwordTokenizer
from tweetcat.models.subwords.weights import StaticWeights, compute_static_features
from tweetcat.records import Post
from tweetcat.storage import StoredModel, load_model, save_model
from tweetcat.text.tokens import analyze

MEAN = EMBEDDINGS.mean(axis=0) + 0.3
TEXTS = [
    *(" ".join(np.random.default_rng(seed).choice([*WORDS, f"w{seed}", "#TeamUSA", "!"], 8)) for seed in range(600)),
    "",
    "https://example.com",
    "golf " * 3000,
    "x" * 90 + " \ud800 猫 😀",
]


def make_posts(texts):
    return [Post(id="", text=text) for text in texts]


def make_weights(category_count):
    return np.random.default_rng(1).normal(size=(DIMENSIONS, category_count)).astype(np.float32)


def compute_margins(model, texts):
    return np.concatenate([margins for _, margins, _ in model.iter_margins(make_posts(texts))])


@pytest.fixture(scope="module")
def static_encoder(tmp_path_factory):
    return load_static_encoder(write_static_model(tmp_path_factory.mktemp("static")))


@pytest.fixture(scope="module")
def plain_model():
    examples = Examples(make_posts(["golf putt", "rain today"] * 10), [["golf"], ["rain"]] * 10)
    return replace(TextModel.fit(examples, FitOptions()), hidden_tags=frozenset(["golf"]))


@pytest.fixture(scope="module")
def model(plain_model, static_encoder):
    return replace(plain_model, static=StaticWeights.from_projection(static_encoder, MEAN, make_weights(2)))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Go #TeamUSA, @city_news https://t.co/x", "go team usa , city news"),
        ("#teamusa #TeamUSA", "team ##u ##s ##a team usa"),
        ("𝐆𝐨𝐥𝐟 GOLF golf", "golf golf golf"),
        ('ß ss “go’s"', 'ß s ##s " go \' s "'),
        ("привет 猫 [UNK]", "猫 u ##n ##k"),
    ],
)
def test_token_counts(static_encoder, text, tokens):
    expected = np.bincount(get_token_ids(tokens), minlength=len(VOCABULARY))
    assert static_encoder.count_tokens([text]).toarray().tolist() == [expected.tolist()]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.from_regex(r"[#@]?[aGOgo][aGOgo1_]{0,8}[,!]?|https://t\.co/a", fullmatch=True), max_size=6))
def test_tokens_are_those_of_the_whole_cleaned_text(static_encoder, words):
    text, tokenizer = " ".join(words), Tokenizer.from_file(f"{static_encoder.name}/tokenizer.json").compile()
    expected = tokenizer.encode(clean_text(text).lower()).ids
    assert static_encoder.tokenizer.tokenize(analyze([text])).token_ids.tolist() == expected


@pytest.mark.parametrize("limit_name", ["_MAX_CACHED_WORDS", "_MAX_CACHED_TOKEN_IDS"])
def test_cache_eviction_does_not_change_tokens(static_encoder, monkeypatch, limit_name):
    batches = [analyze([text]) for text in TEXTS[-60:]]
    expected = [static_encoder.tokenizer.tokenize(batch).token_ids.tolist() for batch in batches]
    monkeypatch.setattr(tokenizer_module, limit_name, 20)
    tokenizer = SubwordTokenizer(zlib.decompress(static_encoder.tokenizer.compressed_definition))
    assert [tokenizer.tokenize(batch).token_ids.tolist() for batch in batches] == expected


def test_features_follow_their_definition(static_encoder):
    centered = EMBEDDINGS[get_token_ids("golf golf rain")] - MEAN
    features = compute_static_features(static_encoder, static_encoder.count_tokens(["golf golf rain", ""]), MEAN)
    assert features[0] == pytest.approx(centered.sum(axis=0) / np.linalg.norm(centered), abs=1e-5)
    assert not features[1].any()


def test_scoring_adds_the_margins_that_training_computes(static_encoder, plain_model, model):
    expected = compute_static_features(static_encoder, static_encoder.count_tokens(TEXTS), MEAN) @ make_weights(2)
    actual = compute_margins(model, TEXTS) - compute_margins(plain_model, TEXTS)
    assert actual == pytest.approx(expected, abs=0.02, rel=0.02)


@pytest.mark.parametrize(("category_count", "max_rank"), [(1, 99), (16, 99), (17, 99), (300, 99), (300, 5)])
def test_the_table_is_bounded_for_any_number_of_categories(static_encoder, monkeypatch, category_count, max_rank):
    monkeypatch.setattr(weights_module, "MAX_TABLE_BYTES", max_rank * len(VOCABULARY))
    weights = make_weights(category_count) * np.geomspace(1, 100, category_count, dtype=np.float32)
    if max_rank < DIMENSIONS:
        weights = make_weights(max_rank) @ weights[:max_rank]
    static = StaticWeights.from_projection(static_encoder, MEAN, weights)
    expected = compute_static_features(static_encoder, static_encoder.count_tokens(TEXTS), MEAN) @ weights
    errors = static.compute_margins(analyze(TEXTS)) - expected
    assert (np.abs(errors).mean(axis=0) < 0.02 * np.abs(expected).mean(axis=0)).all()
    assert static.export()["static_codes"].shape[1] == min(category_count, max_rank, DIMENSIONS)


def test_a_hidden_hashtag_has_no_effect(model):
    margins = compute_margins(model, ["storm team", "storm #Golf team", "storm #Putt team"])
    assert margins[0].tolist() == margins[1].tolist() != margins[2].tolist()


def test_explanations_include_words_known_only_to_the_embeddings(static_encoder, plain_model):
    birdie = EMBEDDINGS[VOCABULARY.index("birdie")] - MEAN
    weights = np.column_stack([birdie, -birdie])
    model = replace(plain_model, static=StaticWeights.from_projection(static_encoder, MEAN, weights))
    post = Post(id="", text="Birdie #golf birdie")
    (evidence,) = model.explain(post, "golf")
    assert evidence.value == "birdie"
    assert evidence.weight == pytest.approx(np.sqrt(2) * np.linalg.norm(birdie), rel=0.02)
    assert model.explain(Post(id="", text=""), "golf") == []


def test_copies_and_threads_score_identically(model, tmp_path):
    save_model(StoredModel(model), tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text())["tweetcat_model_format"] > 2
    models = [load_model(tmp_path).model, pickle.loads(pickle.dumps(model)), model, model]
    with ThreadPoolExecutor(len(models)) as executor:
        results = list(executor.map(compute_margins, models, [TEXTS] * len(models)))
    assert all(np.array_equal(margins, results[0]) for margins in results)


def test_restore_rejects_invalid_static_arrays(model):
    parameters, arrays = model.export()
    static_arrays = model.static.export()
    changes = [{name: array[: len(array) // 2]} for name, array in static_arrays.items()]
    changes += [{name: array.astype(np.float64)} for name, array in static_arrays.items()]
    changes += [{name: -arrays[name]} for name in ("static_scales", "static_squared_norms")]
    changes += [{"static_basis": arrays["static_basis"] * factor} for factor in (np.nan, 1e30)]
    for definition in b"{", zlib.compress(b'{"model": {}}'):
        changes.append({"static_tokenizer": np.frombuffer(definition, np.uint8)})
    for change in changes:
        with pytest.raises(ValueError):
            TextModel.restore(parameters, arrays | change)
    for name in static_arrays:
        with pytest.raises(ValueError, match=f"{name} is missing"):
            TextModel.restore(parameters, {key: array for key, array in arrays.items() if key != name})
