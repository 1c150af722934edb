"""Mapping the analyser's tokens (called words here) to subword token ids, with one tokenizer call per distinct word.

Words are tokenised in lower case. Links are dropped, and hashtags and mentions are split into words first.
"""

import unicodedata
import zlib
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from tokenizers import Tokenizer

from tweetcat.kernels import inlined, loop
from tweetcat.kernels.hashing import TOKEN, hash_bytes
from tweetcat.kernels.simd import load, store
from tweetcat.models.linear import table
from tweetcat.models.threads import WorkspacePool
from tweetcat.models.validation import require
from tweetcat.text.tokens import HASHTAG, LINK, MENTION, Tokens

_MAX_CACHED_WORDS = 1 << 18
_MAX_CACHED_TOKEN_IDS = 1 << 22
_MAX_CACHED_TOKENIZERS = 4
_MAX_DEFINITION_BYTES = 256 << 20
#: Every link has this key, which is cached as a word with no subword tokens.
_LINK_KEY = TOKEN
_BLOCK = 8
_NOT_FOUND = np.uint64(2**63)
#: New words are tokenised as one string, with this special token between them. No word holds a control character.
_SEPARATOR = "\x1e\x1e"
_SEPARATOR_POINT, _SPACE, _UNDERSCORE, _APOSTROPHE, _QUOTE = map(ord, "\x1e _'\"")
_SINGLE_QUOTES, _DOUBLE_QUOTES = tuple(map(ord, "‘’")), tuple(map(ord, "“”"))


class Subwords(NamedTuple):
    """The subword tokens of a batch. Word `i` has `token_ids[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    token_ids: np.ndarray


class _ModelSpec(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None


class _TokenizerSpec(msgspec.Struct):
    model: _ModelSpec


class _WordCache:
    """Maps a word's key to its index, and its index to a range of `token_ids`."""

    def __init__(self) -> None:
        self.reset(_MAX_CACHED_WORDS)

    def reset(self, capacity: int) -> None:
        self.indices = table.create_table(capacity)
        self.offsets = np.zeros(capacity + 1, np.int64)
        self.token_ids = np.empty(capacity + _BLOCK, np.int32)
        self.word_count = 0

    def reserve(self, word_count: int) -> None:
        """Evict every word unless `word_count` more fit."""
        if self.word_count + word_count >= len(self.offsets) or self.offsets[self.word_count] > _MAX_CACHED_TOKEN_IDS:
            self.reset(max(word_count, _MAX_CACHED_WORDS))

    def append(self, words: Subwords) -> None:
        start = self.offsets[self.word_count]
        end = start + len(words.token_ids)
        if end + _BLOCK > len(self.token_ids):
            self.token_ids = np.resize(self.token_ids, 2 * end + _BLOCK)
        self.token_ids[start:end] = words.token_ids
        self.offsets[self.word_count : self.word_count + len(words.offsets)] = start + words.offsets
        self.word_count += len(words.offsets) - 1


class SubwordTokenizer:
    """Thread-safe. Get one from `load_tokenizer`, so that models share its compiled form and its word cache."""

    def __init__(self, definition: bytes) -> None:
        self._definition = definition
        model = msgspec.json.decode(definition, type=_TokenizerSpec).model
        try:
            tokenizer = Tokenizer.from_str(definition.decode())
            tokenizer.padding = tokenizer.truncation = None
            tokenizer.add_special_tokens([_SEPARATOR])
            self._compiled = tokenizer.compile()
        except Exception as error:  # The library raises plain `Exception`s.
            raise ValueError(f"the tokenizer is invalid: {error}") from error
        self.vocabulary_size = self._compiled.get_vocab_size() - 1
        require(
            self._compiled.token_to_id(_SEPARATOR) == self.vocabulary_size, "the tokenizer's ids are not consecutive"
        )
        self._unknown_id = self._compiled.token_to_id(model.unk_token) if model.unk_token else model.unk_id
        self._caches = WorkspacePool(_WordCache)

    @cached_property
    def compressed_definition(self) -> bytes:
        """The form that a model stores, and `load_compressed_tokenizer` reads."""
        return zlib.compress(self._definition, level=1)

    def tokenize(self, words: Tokens) -> Subwords:
        """Return the subword tokens of `words`, without the unknown token."""
        word_count = len(words.kinds)
        keys, indices = np.empty(word_count, np.uint64), np.empty(word_count, np.uint32)
        misses, offsets = np.empty(word_count, np.int64), np.zeros(word_count + 1, np.int64)
        _hash_words(words, words.characters.points.view(np.uint8), keys)
        with self._caches.acquire() as cache:
            cache.reserve(word_count)
            if miss_count := _index_words(cache.indices, cache.word_count, keys, indices, misses):
                cache.append(self._encode_words(words, misses[:miss_count]))
            _accumulate_lengths(cache.offsets, indices, offsets)
            subwords = Subwords(offsets, np.empty(offsets[-1] + _BLOCK, np.int32)[:-_BLOCK])
            _gather_token_ids(Subwords(cache.offsets, cache.token_ids), indices, subwords)
        return subwords

    def _encode_words(self, words: Tokens, selected: np.ndarray) -> Subwords:
        points = np.empty(2 * int((words.ends[selected] - words.starts[selected]).sum()) + 3 * len(selected), np.uint32)
        joined = str(points[: _join_words(words, selected, points)].data, "utf-32-le")
        encoding = self._compiled.encode(unicodedata.normalize("NFKC", joined).lower(), add_special_tokens=False)
        token_ids = np.from_dlpack(encoding.ids_dlpack)
        # Kernels index tables by these ids and offsets with no bounds checks.
        is_known = (token_ids != self._unknown_id) & (token_ids < self.vocabulary_size)
        offsets = np.cumsum(is_known)[token_ids == self.vocabulary_size]
        require(len(offsets) == len(selected), "the tokenizer does not keep words apart")
        return Subwords(np.append(offsets, is_known.sum()), token_ids[is_known])


@lru_cache(_MAX_CACHED_TOKENIZERS)
def load_tokenizer(definition: bytes) -> SubwordTokenizer:
    """Compile the content of a `tokenizer.json`, once per process. Raises `ValueError` if it is invalid."""
    return SubwordTokenizer(definition)


def load_compressed_tokenizer(compressed_definition: bytes) -> SubwordTokenizer:
    try:
        return load_tokenizer(zlib.decompressobj().decompress(compressed_definition, _MAX_DEFINITION_BYTES))
    except zlib.error as error:
        raise ValueError(f"the tokenizer cannot be decompressed: {error}") from error


@loop
def _join_words(words: Tokens, selected: np.ndarray, output: np.ndarray) -> int:
    """Write the separator, a space and the cleaned code points of each selected word. Return the length written."""
    points, length = words.characters.points, 0
    for word in selected:
        output[length], output[length + 1], output[length + 2] = _SEPARATOR_POINT, _SEPARATOR_POINT, _SPACE
        length += 3
        is_tag = words.kinds[word] in (HASHTAG, MENTION)
        start, end = np.int64(words.starts[word]) + is_tag, np.int64(words.ends[word])
        for index in range(start, start if words.kinds[word] == LINK else end):
            output[length] = _SPACE
            length += is_tag and _is_word_break(points, index, end)
            output[length] = _clean_point(points[index])
            length += 1
    return length


@inlined
def _clean_point(point: Any) -> Any:
    """Curly quotes become ASCII, as they do in the analyser's hash."""
    if point in _SINGLE_QUOTES:
        return _APOSTROPHE
    if point in _DOUBLE_QUOTES:
        return _QUOTE
    return _SPACE if point == _UNDERSCORE else np.int64(point)


@inlined
def _is_word_break(points: np.ndarray, index: int, end: Any) -> bool:
    """Whether a word of a hashtag starts at `index`, by the rule of `clean_text`."""
    previous, current = points[index - 1], points[index]
    if _is_lower(previous):
        return _is_upper(current) or ord("0") <= current <= ord("9")
    return _is_upper(previous) and _is_upper(current) and index + 1 < end and _is_lower(points[index + 1])


@inlined
def _is_lower(point: Any) -> bool:
    return ord("a") <= point <= ord("z")


@inlined
def _is_upper(point: Any) -> bool:
    return ord("A") <= point <= ord("Z")


@loop
def _hash_words(words: Tokens, point_bytes: np.ndarray, keys: np.ndarray) -> None:
    """Fill in `keys`, so that words with equal keys are equal once cleaned and lower-cased."""
    for word in range(len(keys)):
        keys[word] = _hash_word(words, point_bytes, word)


@inlined
def _hash_word(words: Tokens, point_bytes: np.ndarray, word: int) -> Any:
    kind, start, end, byte_offsets = (
        words.kinds[word],
        words.starts[word],
        words.ends[word],
        words.characters.byte_offsets,
    )
    if kind == LINK:
        return _LINK_KEY
    # The analyser's hash ignores case, which splits a hashtag or a mention, and conflates spellings such as ß and ss.
    if kind in (HASHTAG, MENTION) or byte_offsets[end] - byte_offsets[start] != end - start:
        return hash_bytes(point_bytes, 4 * np.int64(start), 4 * np.int64(end), TOKEN, 1)
    return words.hashes[word]


@loop
def _index_words(cache: np.ndarray, word_count: int, keys: np.ndarray, indices: np.ndarray, misses: np.ndarray) -> int:
    """Fill in each key's index, numbering new keys from `word_count`. List those in `misses`, and return how many."""
    miss_count = 0
    for word, key in enumerate(keys):
        table.prefetch_key(cache, keys[np.uint64(min(word + table.PREFETCH_DISTANCE, len(keys) - 1))])
        index = table.get(cache, key, _NOT_FOUND)
        if index == _NOT_FOUND:
            index = np.uint64(word_count + miss_count)
            table.put(cache, key, index)
            misses[miss_count] = word
            miss_count += 1
        indices[word] = index
    return miss_count


@loop
def _accumulate_lengths(cached_offsets: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> None:
    total = 0
    for word, index in enumerate(indices):
        total += cached_offsets[index + np.uint32(1)] - cached_offsets[index]
        offsets[word + 1] = total


@loop
def _gather_token_ids(cached: Subwords, indices: np.ndarray, output: Subwords) -> None:
    """It copies whole blocks, so both arrays of ids need `_BLOCK` spare values at the end."""
    for word, index in enumerate(indices):
        source, start = cached.offsets[index], output.offsets[word]
        store(output.token_ids, start, load(cached.token_ids, source, _BLOCK))
        for offset in range(_BLOCK, output.offsets[word + 1] - start, _BLOCK):
            store(output.token_ids, start + offset, load(cached.token_ids, source + offset, _BLOCK))
