"""Static token embeddings, read from the files of a model2vec model, and the choice of encoders for a language."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from scipy.sparse import csr_array

from tweetcat.models.encoders.download import (
    DEFAULT_ENCODER,
    ENGLISH_STATIC_ENCODER,
    MULTILINGUAL_STATIC_ENCODER,
    ModelSource,
    is_english,
    resolve_name,
)
from tweetcat.models.subwords.tokenizer import load_tokenizer
from tweetcat.models.validation import require
from tweetcat.settings.learning import NO_ENCODER
from tweetcat.text.tokens import NO_TAGS, HashtagFilter, analyze_in_batches

if TYPE_CHECKING:
    from tweetcat.models.encoders.transformer import Encoder

_TENSOR_FILES = ("0_StaticEmbedding/model.safetensors", "model.safetensors")
_TOKENIZER_FILES = ("0_StaticEmbedding/tokenizer.json", "tokenizer.json")
#: The names of the table in model2vec's layout and in that of sentence-transformers.
_TABLE_NAMES = ("embeddings", "embedding.weight")
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1"} | {
    "U64": "<u8",
    "U32": "<u4",
    "U16": "<u2",
    "U8": "u1",
}


class StaticEncoder:
    """Thread-safe. Get one from `load_static_encoder`."""

    def __init__(self, name: str) -> None:
        source = ModelSource(name)
        tensor_path = source.require_file(*_TENSOR_FILES[-1:] if source.pin else _TENSOR_FILES)
        is_nested = tensor_path.match(_TENSOR_FILES[0])
        tokenizer_path = source.require_file(*_TOKENIZER_FILES if is_nested else _TOKENIZER_FILES[-1:])
        self.name = name
        try:
            self.checksum = source.verify_checksum([tensor_path, tokenizer_path])
            #: A float32 row for each token id, with `mapping` and `weights` applied. It may be memory-mapped.
            self.embeddings = _read_embeddings(tensor_path)
            self.tokenizer = load_tokenizer(tokenizer_path.read_bytes())
            self.vocabulary_size, self.dimensions = self.embeddings.shape
            require(
                self.tokenizer.vocabulary_size == self.vocabulary_size,
                f"it has {self.tokenizer.vocabulary_size} tokens and {self.vocabulary_size} embeddings",
            )
        except (OSError, ValueError, IndexError, SafetensorError) as error:
            raise source.make_invalid_error(error, "model2vec model") from error

    def count_tokens(self, texts: Sequence[str], hide: HashtagFilter = NO_TAGS) -> csr_array:
        """Return float32 counts (texts x vocabulary) of the tokens that the scorer sees, except hashtags in `hide`."""
        lengths, token_ids = [np.zeros(1, np.int64)], []
        for _, words in analyze_in_batches(texts, hide):
            subwords = self.tokenizer.tokenize(words)
            lengths.append(np.diff(subwords.offsets[words.offsets]))
            token_ids.append(subwords.token_ids)
        indices, offsets = np.concatenate(token_ids), np.cumsum(np.concatenate(lengths), dtype=np.int32)
        counts = csr_array((np.ones(len(indices), np.float32), indices, offsets), (len(texts), self.vocabulary_size))
        counts.sum_duplicates()
        return counts

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return a float32 unit vector for each text, or zeros if it has no known token."""
        vectors = self.count_tokens(texts) @ self.embeddings
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        vectors /= np.where(norms > 0, norms, 1)[:, None]
        return vectors


class Encoders(NamedTuple):
    static: StaticEncoder | None
    transformer: "Encoder | None"


class _Config(msgspec.Struct):
    model_type: str = "model2vec"


def load_static_encoder(name: str | None = None, language: str = "en") -> StaticEncoder:
    """Load a model2vec directory or hub repository, or the default for `language`. Raises `EncoderError`."""
    default_name = ENGLISH_STATIC_ENCODER if is_english(language) else MULTILINGUAL_STATIC_ENCODER
    return _load_cached(resolve_name(name or default_name))


def load_encoders(encoder_name: str | None, language: str) -> Encoders:
    """Load the encoders that the `encoder` and `language` settings select. Raises `EncoderError`."""
    static_name, transformer_name = select_encoders(encoder_name, language)
    static = load_static_encoder(static_name) if static_name else None
    if not transformer_name:
        return Encoders(static, None)
    from tweetcat.models.encoders.transformer import load_encoder  # onnxruntime is slow to import.

    return Encoders(static, load_encoder(transformer_name))


def select_encoders(encoder_name: str | None, language: str) -> tuple[str | None, str | None]:
    """Return the names of the static encoder and the transformer, so that each can be loaded when it is needed."""
    if encoder_name == NO_ENCODER:
        return None, None
    if encoder_name and _is_static_model(resolve_name(encoder_name)):
        return encoder_name, None
    if is_english(language):
        return ENGLISH_STATIC_ENCODER, encoder_name or DEFAULT_ENCODER
    return MULTILINGUAL_STATIC_ENCODER, encoder_name or None


_load_cached = cache(StaticEncoder)


def _is_static_model(name: str) -> bool:
    """Both kinds of model may include an ONNX export and a `model.safetensors`, so `config.json` decides."""
    source = ModelSource(name)
    if source.pin:
        return name != DEFAULT_ENCODER
    if not source.is_directory:
        # Both kinds have a tokenizer. The hub's cache records a file's absence only after a first download.
        source.require_file(*_TOKENIZER_FILES)
    if source.read_json("config.json", _Config, _Config()).model_type != "model2vec":
        return False
    return source.find_file(*_TENSOR_FILES) is not None


def _read_embeddings(path: Path) -> np.ndarray:
    tensors = _map_tensors(path)
    table = next((tensors[name] for name in _TABLE_NAMES if name in tensors), None)
    if table is None or table.ndim != 2:
        raise ValueError(f"{path.name} has no embeddings matrix")
    if "mapping" in tensors:
        table = table[tensors["mapping"]]
    table = np.require(table, np.float32, ["ALIGNED"])
    if "weights" in tensors:
        require(tensors["weights"].shape == table.shape[:1], "weights does not have one value for each token")
        table = table * tensors["weights"].astype(np.float32)[:, None]
    return table


def _map_tensors(path: Path) -> dict[str, np.ndarray]:
    """Memory-map each tensor, which the library would copy. It verifies that they are contiguous and end the file."""
    tensors, remaining = {}, np.asarray(np.memmap(path, np.uint8, "r"))
    with safe_open(path, "numpy") as file:
        for name in reversed(file.offset_keys()):
            header = file.get_slice(name)
            require(header.get_dtype() in _DTYPES, f"{name} has the unsupported type {header.get_dtype()}")
            dtype = np.dtype(_DTYPES[header.get_dtype()])
            remaining, data = np.split(remaining, [len(remaining) - math.prod(header.get_shape()) * dtype.itemsize])
            tensors[name] = data.view(dtype).reshape(header.get_shape())
    return tensors
