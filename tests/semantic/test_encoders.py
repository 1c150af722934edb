"""Reading static and transformer encoders from directories and from the hub."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants as hub_constants

from tests.semantic.encoder_files import (
    EMBEDDINGS,
    VOCABULARY,
    get_token_ids,
    serve_hub,
    write_json,
    write_static_model,
    write_transformer,
)
from tweetcat.errors import EncoderError
from tweetcat.models.encoders import download
from tweetcat.models.encoders.download import DEFAULT_ENCODER, ENGLISH_STATIC_ENCODER, MULTILINGUAL_STATIC_ENCODER
from tweetcat.models.encoders.static import StaticEncoder, load_encoders, load_static_encoder, select_encoders
from tweetcat.models.encoders.transformer import Encoder, load_encoder

TEXT = "golf rain team"
TOKEN_VECTORS = EMBEDDINGS[get_token_ids(TEXT)]
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
QUERY_PROMPT = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
DENSE_MODULES = [{"type": f"sentence_transformers.models.{name}"} for name in ("Transformer", "Dense")]


def assert_direction(encoder, expected):
    assert encoder.embed([TEXT])[0] == pytest.approx(expected / np.linalg.norm(expected), abs=1e-3)


def compute_plain_checksum(directory):
    """The checksum that release 0.2.0 stored."""
    digests = (hashlib.sha256((directory / name).read_bytes()).digest() for name in ("model.onnx", "tokenizer.json"))
    return hashlib.sha256(b"".join(digests)).hexdigest()


@pytest.fixture
def hub_root(tmp_path, monkeypatch):
    with serve_hub(tmp_path / "hub") as url:
        monkeypatch.setattr(hub_constants, "ENDPOINT", url)
        monkeypatch.setattr(
            hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", False)
        yield tmp_path / "hub"


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(
    ("subdirectory", "tensor_name"), [("", "embeddings"), ("0_StaticEmbedding", "embedding.weight")]
)
def test_static_layouts_and_dtypes(tmp_path, dtype, subdirectory, tensor_name):
    table = (EMBEDDINGS * 20).astype(dtype)
    write_static_model(tmp_path / subdirectory, {tensor_name: table})
    static, transformer = load_encoders(str(tmp_path), "en")
    assert transformer is None
    assert_direction(static, table[get_token_ids(TEXT)].sum(axis=0, dtype=float))


def test_static_weights_are_indexed_by_the_unmapped_id(tmp_path):
    mapping, weights = np.arange(len(VOCABULARY)) % 5, np.linspace(0.1, 9, len(VOCABULARY))
    name = write_static_model(tmp_path, {"embeddings": EMBEDDINGS[:5], "mapping": mapping, "weights": weights})
    token_ids = get_token_ids(TEXT)
    assert_direction(load_static_encoder(name), weights[token_ids] @ EMBEDDINGS[mapping[token_ids]])


def test_a_text_with_no_known_token_embeds_as_zeros(tmp_path):
    encoder = load_static_encoder(write_static_model(tmp_path))
    assert not encoder.embed(["", "https://example.com/golf", "привет 😀"]).any()
    assert encoder.embed([]).shape == (0, encoder.dimensions)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"other": EMBEDDINGS}, "no embeddings matrix"),
        ({"embeddings": EMBEDDINGS[:-1]}, f"{len(VOCABULARY)} tokens and"),
        ({"embeddings": EMBEDDINGS, "weights": np.ones(3)}, "one value for each token"),
        ({"embeddings": EMBEDDINGS[:2], "mapping": np.arange(len(VOCABULARY))}, "out of bounds"),
        ({"embeddings": EMBEDDINGS > 0}, "unsupported type"),
    ],
)
def test_invalid_static_tensors_are_rejected(tmp_path, tensors, message):
    with pytest.raises(EncoderError, match=message):
        load_static_encoder(write_static_model(tmp_path, tensors))


@pytest.mark.parametrize("file_name", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("length", [0, 200])
def test_truncated_static_files_are_rejected(tmp_path, file_name, length):
    name = write_static_model(tmp_path)
    (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes()[:length])
    with pytest.raises(EncoderError, match="cannot be used"):
        load_static_encoder(name)


def test_encoder_selection(tmp_path):
    transformer = write_transformer(tmp_path / "onnx", configs={"config.json": {"model_type": "bert"}})
    write_static_model(tmp_path / "onnx")
    static = write_transformer(tmp_path / "static", configs={"config.json": {"model_type": "model2vec"}})
    write_static_model(tmp_path / "static")
    assert load_encoders("none", "en") == (None, None)
    assert select_encoders(None, "en-GB") == (ENGLISH_STATIC_ENCODER, DEFAULT_ENCODER)
    for language in "fi", "en,es", "all":
        assert select_encoders(None, language) == (MULTILINGUAL_STATIC_ENCODER, None)
    assert select_encoders(transformer, "fi") == (MULTILINGUAL_STATIC_ENCODER, transformer)
    assert select_encoders(static, "en") == (static, None)


def test_the_static_reader_does_not_import_onnxruntime():
    program = "import sys, tweetcat.models.encoders.static; print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_a_large_file_is_hashed_again_only_after_it_changes(tmp_path, monkeypatch):
    hashed_paths, hash_file = [], download._hash_file
    monkeypatch.setattr(download, "_MIN_BYTES_TO_CACHE_DIGEST", EMBEDDINGS.nbytes)
    monkeypatch.setattr(download, "_hash_file", lambda path: hashed_paths.append(path) or hash_file(path))
    monkeypatch.setattr(hub_constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    name = write_static_model(tmp_path)
    checksum = StaticEncoder(name).checksum
    assert StaticEncoder(name).checksum == checksum
    assert hashed_paths.count(tmp_path / "model.safetensors") == 1
    write_static_model(tmp_path, {"embeddings": EMBEDDINGS.astype(np.float64)})
    assert StaticEncoder(name).checksum != checksum


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"configs": {POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}}, TOKEN_VECTORS[0]),
        ({"configs": {POOLING: {"pooling_mode_max_tokens": True}}}, TOKEN_VECTORS.max(axis=0)),
        ({"configs": {POOLING: {"pooling_mode": "lasttoken"}}}, TOKEN_VECTORS[-1]),
        ({"configs": {PROMPTS: QUERY_PROMPT}}, EMBEDDINGS[get_token_ids(f"query : {TEXT}")].sum(axis=0)),
        (
            {"outputs": ["token_embeddings", "sentence_embedding"], "configs": {"modules.json": DENSE_MODULES}},
            TOKEN_VECTORS.max(axis=0),
        ),
    ],
)
def test_pooling_prompt_and_output_are_honoured_and_change_the_checksum(tmp_path, options, expected):
    encoder = load_encoder(write_transformer(tmp_path, **options))
    assert_direction(encoder, expected)
    assert not encoder.matches_checksum(compute_plain_checksum(tmp_path))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, TOKEN_VECTORS.mean(axis=0)),
        ({"configs": {POOLING: {"pooling_mode_mean_tokens": True}}}, TOKEN_VECTORS.mean(axis=0)),
        ({"configs": {PROMPTS: QUERY_PROMPT | {"default_prompt_name": None}}}, TOKEN_VECTORS.mean(axis=0)),
        ({"outputs": ["sentence_embedding", "token_embeddings"]}, TOKEN_VECTORS.max(axis=0)),
    ],
)
def test_an_encoder_that_was_read_correctly_keeps_its_checksum(tmp_path, options, expected):
    encoder = load_encoder(write_transformer(tmp_path, **options))
    assert_direction(encoder, expected)
    assert encoder.checksum == compute_plain_checksum(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"configs": {POOLING: {"pooling_mode_weightedmean_tokens": True}}}, "weightedmean pooling"),
        ({"configs": {POOLING: {"pooling_mode": ["cls", "mean"]}}}, r"cls \+ mean pooling"),
        ({"configs": {POOLING: {"include_prompt": False}, PROMPTS: QUERY_PROMPT}}, "include_prompt"),
        ({"configs": {POOLING: []}}, POOLING),
        ({"configs": {PROMPTS: {"default_prompt_name": "query"}}}, "undefined prompt query"),
        ({"configs": {"modules.json": DENSE_MODULES}}, "Dense module"),
        ({"outputs": ["logits"]}, "output logits"),
        ({"data_file": "../weights.bin"}, "outside its directory"),
    ],
)
def test_an_unsupported_feature_is_rejected_by_name(tmp_path, options, message):
    with pytest.raises(EncoderError, match=message):
        load_encoder(write_transformer(tmp_path / "model", **options))


def test_the_checksum_covers_external_data(tmp_path):
    name = write_transformer(tmp_path, data_file="weights.bin")
    encoder = Encoder(name)
    assert_direction(encoder, TOKEN_VECTORS.mean(axis=0))
    assert encoder.matches_checksum(compute_plain_checksum(tmp_path))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(EncoderError, match=r"no weights\.bin"):
        Encoder(name)
    (tmp_path / "weights.bin").write_bytes((-EMBEDDINGS).tobytes())
    assert not Encoder(name).matches_checksum(encoder.checksum)


def test_progress_is_reported_and_can_cancel(tmp_path):
    def cancel(fraction):
        fractions.append(fraction)
        raise InterruptedError

    encoder, texts, fractions = load_encoder(write_transformer(tmp_path)), [f"golf {n}" for n in range(100)], []
    with pytest.raises(InterruptedError):
        encoder.embed(texts, cancel)
    assert fractions == [0.04]
    assert np.array_equal(encoder.embed(texts, fractions.append), encoder.embed(texts))
    assert fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.parametrize("network", ["onnx/model.onnx", "model.onnx"])
def test_a_hub_transformer_is_found_past_404s_and_then_loads_offline(hub_root, monkeypatch, network):
    configs = {POOLING: {"pooling_mode_cls_token": True}}
    directory = write_transformer(hub_root / "test/onnx", network=network, data_file="model.onnx_data", configs=configs)
    for is_offline in False, True:
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", is_offline)
        assert select_encoders("test/onnx", "en") == (ENGLISH_STATIC_ENCODER, "test/onnx")
        assert_direction(encoder := Encoder("test/onnx"), TOKEN_VECTORS[0])
        assert encoder.checksum == Encoder(directory).checksum


@pytest.mark.parametrize("subdirectory", ["", "0_StaticEmbedding"])
def test_a_hub_static_model_loads_offline_after_one_download(hub_root, monkeypatch, subdirectory):
    write_static_model(hub_root / "test/static" / subdirectory)
    for is_offline in False, True:
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", is_offline)
        assert select_encoders("test/static", "fi") == ("test/static", None)
        assert_direction(StaticEncoder("test/static"), TOKEN_VECTORS.sum(axis=0))


def test_hub_errors_name_the_cause(hub_root, monkeypatch):
    write_static_model(hub_root / ENGLISH_STATIC_ENCODER)
    write_json(hub_root / "test/empty/tokenizer.json", {})
    monkeypatch.setitem(download.PINNED_MODELS, ENGLISH_STATIC_ENCODER, download.PinnedModel("1" * 40, "0"))
    with pytest.raises(EncoderError, match="fails its checksum") as raised:
        StaticEncoder(ENGLISH_STATIC_ENCODER)
    assert str(Path(hub_constants.HF_HUB_CACHE, "models--minishlab--potion-base-8M")) in str(raised.value)
    with pytest.raises(EncoderError, match=r"it has no model\.onnx"):
        Encoder("test/empty")
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EncoderError, match="Cannot download the encoder test/other"):
        StaticEncoder("test/other")


@pytest.mark.encoder
@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("en", ["The goalkeeper saved a penalty", "Voters elected a new parliament", "#HeavyRain and thunder tonight"]),
        (
            "fi",
            [
                "Maalivahti torjui rangaistuspotkun ottelussa",
                "Eduskuntavaalit pidetään huomenna",
                "Illalla sataa lunta",
            ],
        ),
        ("ja", ["サッカーの試合に勝った。", "首相は選挙で政党を率いた。", "明日は雨が降り、気温が下がる。"]),
    ],
)
def test_the_default_static_encoders_match_english_names(language, texts):
    encoder = load_static_encoder(None, language)
    similarities = encoder.embed(texts) @ encoder.embed(["football", "politics", "weather"]).T
    assert similarities.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.encoder
def test_the_default_transformer_keeps_its_checksum():
    assert load_encoder().checksum == "80f4ac48976a8863ccb0256d48a3bf60237ba4e6acf5c4e02c9ae5156872e5f7"
