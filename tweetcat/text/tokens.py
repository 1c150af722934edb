"""The one text analyser: it splits texts into words, hashtags, mentions, links and symbols.

Hashtags follow Twitter's grammar. The same pass finds them for the collector and hides them from models.
`visible_texts` handles the tags that another network declares and this grammar does not cover.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.kernels.simd import count_trailing_zeros, load, select
from tweetcat.text.characters import (
    BREAK,
    DIGIT,
    JOINER,
    LETTER,
    LOOK_AHEAD,
    MARK,
    SIGN,
    SPACE,
    TAG_ONLY,
    Characters,
    hash_span,
    read_characters,
)

# Kinds of token. Those up to MENTION are spelled with letters.
WORD, HASHTAG, MENTION, LINK, SYMBOL, STOP = range(6)
_HIDDEN = 6

_HASH, _WIDE_HASH, _AT, _DOT, _COMMA, _SLASH, _COLON, _HYPHEN = map(ord, "#＃@.,/:-")
_AMPERSAND, _APOSTROPHE = map(ord, "&'")
_TEXT_STYLE, _EMOJI_STYLE, _KEYCAP = 0xFE0E, 0xFE0F, 0x20E3
_TRAILING_PUNCTUATION = tuple(map(ord, ".,!?:;)]'"))
_NEVER_IN_LINK = tuple(map(ord, '"<>'))
_WWW, *_tlds = (int.from_bytes(name) for name in (b"www", b"com", b"org", b"net", b"gov", b"edu"))
_COMMON_TLDS = tuple(_tlds)
_MAX_HOST_LENGTH = 253
_BATCH_SIZE = 512


class Tokens(NamedTuple):
    """The tokens of a batch. Text `i` has those from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    kinds: np.ndarray
    #: Of the folded spelling, with any # or @. A link's is that of its host.
    hashes: np.ndarray
    #: Indices into `characters`.
    starts: np.ndarray
    ends: np.ndarray
    characters: Characters


class HashtagFilter(NamedTuple):
    """Hashtags to omit from the tokens, so that their neighbours become adjacent."""

    hashes: np.ndarray = np.zeros(0, np.uint64)
    everything: bool = False


NO_TAGS = HashtagFilter()
ALL_TAGS = HashtagFilter(everything=True)


def make_hashtag_filter(tags: Iterable[str]) -> HashtagFilter:
    return HashtagFilter(np.sort(hash_strings([f"#{tag}" for tag in tags])))


def analyze(texts: Sequence[str], hide: HashtagFilter = NO_TAGS) -> Tokens:
    characters = read_characters(texts)
    capacity, offsets = len(characters.points), np.zeros(len(texts) + 1, np.int64)
    kinds, hashes, starts, ends = (np.empty(capacity, dtype) for dtype in (np.uint8, np.uint64, np.uint32, np.uint32))
    _scan_texts(Tokens(offsets, kinds, hashes, starts, ends, characters), hide)
    filled = slice(offsets[-1])
    return Tokens(offsets, kinds[filled], hashes[filled], starts[filled], ends[filled], characters)


def analyze_in_batches(
    texts: Sequence[str], hide: HashtagFilter = NO_TAGS, size: int = _BATCH_SIZE
) -> Iterator[tuple[slice, Tokens]]:
    """Yield each batch's slice of `texts` and its tokens. The default size stays in the processor's cache."""
    for start in range(0, max(len(texts), 1), size):
        batch = slice(start, start + size)
        yield batch, analyze(texts[batch], hide)


def hash_strings(strings: Sequence[str]) -> np.ndarray:
    """Return the hash that each string would have as a token."""
    hashes = np.empty(len(strings), np.uint64)
    _hash_strings(read_characters(strings), hashes)
    return hashes


def get_spellings(texts: Sequence[str], tokens: Tokens, selected: np.ndarray) -> list[str]:
    """Return the original spellings of the `selected` tokens."""
    joined = " ".join(texts)
    starts, ends = tokens.starts[selected].tolist(), tokens.ends[selected].tolist()
    return [joined[start:end] for start, end in zip(starts, ends, strict=True)]


def group_by_text(tokens: Tokens, selected: np.ndarray) -> Iterable[tuple[int, int]]:
    """Return, for each text, the range of `selected` (ascending token indices) that lies in it."""
    return pairwise(np.searchsorted(selected, tokens.offsets).tolist())


@loop
def _hash_strings(characters: Characters, hashes: np.ndarray) -> None:
    for text in range(len(hashes)):
        hashes[text] = hash_span(characters, characters.bounds[text], characters.bounds[text + 1] - 1)


@loop
def _scan_texts(tokens: Tokens, hide: HashtagFilter) -> None:
    characters, count = tokens.characters, np.uint64(0)
    for text in range(len(tokens.offsets) - 1):
        index, last = characters.bounds[text], characters.bounds[text + 1] - 1
        while index < last:
            index, count = _scan_window(tokens, hide, index, last, count)
        tokens.offsets[text + 1] = count


@inlined
def _scan_window(tokens: Tokens, hide: HashtagFilter, first: int, last: int, count: Any) -> tuple[int, Any]:
    """Add the tokens that begin in the next `LOOK_AHEAD` characters. Return the next index and the new count.

    The masks have a bit for each character. Most tokens are a word or a symbol just before a space, where no rule
    about links or tags can apply, and the masks alone give their ends.
    """
    characters, window = tokens.characters, load(tokens.characters.classes, first, LOOK_AHEAD)
    word_starts, breaks = (window == LETTER) | (window == DIGIT), window == BREAK
    separators, spaces = window < JOINER, window == SPACE
    pending, end = (word_starts | breaks | (window == SIGN)) & ~_mask_from(last - first), first
    while pending:
        bit, start = pending & -pending, first + count_trailing_zeros(pending)
        is_word = bit & word_starts != 0
        end_bit = select(is_word, separators & -bit, bit << 1)
        end_bit &= -end_bit
        if end_bit & select(is_word, spaces | spaces >> 1, spaces):
            kind, end = (
                select(is_word, WORD, select(bit & breaks != 0, STOP, SYMBOL)),
                first + count_trailing_zeros(end_bit),
            )
            key, pending = hash_span(characters, start, end), pending & -end_bit
        else:
            kind, end, key = _scan_word(characters, start) if is_word else _scan_symbol(characters, start, hide)
            pending &= _mask_from(end - first)
        tokens.kinds[count], tokens.hashes[count], tokens.starts[count], tokens.ends[count] = kind, key, start, end
        count += np.uint64(kind != _HIDDEN)
    return max(end, first + LOOK_AHEAD), count


@inlined
def _mask_from(bit_index: int) -> int:
    return -1 << bit_index if bit_index < LOOK_AHEAD else 0


@inlined
def _find_run_end(characters: Characters, index: int, min_class: int) -> int:
    length = LOOK_AHEAD
    while length == LOOK_AHEAD:
        length = count_trailing_zeros(load(characters.classes, index, LOOK_AHEAD) < min_class)
        index += length
    return index


@inlined
def _scan_word(characters: Characters, start: int) -> tuple[int, int, Any]:
    """Return the kind, end and hash of a word (with any inner apostrophe or decimal point), or of a link."""
    end = _find_run_end(characters, start, JOINER)
    while _is_word_joiner(characters, end):
        end = _find_run_end(characters, end + 1, JOINER)
    if _is_scheme_end(characters.points, end):
        return _scan_link(characters, end + 3)
    if characters.points[end] == _DOT and _is_host(characters, start):
        return _scan_link(characters, start)
    return WORD, end, hash_span(characters, start, end)


@inlined
def _is_word_joiner(characters: Characters, index: int) -> bool:
    points, classes = characters.points, characters.classes
    if points[index] == _DOT or points[index] == _COMMA:
        return classes[index + 1] == DIGIT and classes[index - 1] == DIGIT
    return characters.folded[characters.byte_offsets[index]] == _APOSTROPHE and classes[index + 1] == LETTER


@inlined
def _is_scheme_end(points: np.ndarray, index: int) -> bool:
    return points[index] == _COLON and points[index + 1] == _SLASH and points[index + 2] == _SLASH


@inlined
def _find_host_end(characters: Characters, start: int) -> int:
    points, classes, end = characters.points, characters.classes, start
    while end - start < _MAX_HOST_LENGTH and points[end] < 128:
        joined = (points[end] == _DOT or points[end] == _HYPHEN) and classes[end + 1] >= DIGIT
        if classes[end] < DIGIT and not joined:
            break
        end += 1
    return end


@inlined
def _pack_three_letters(points: np.ndarray, index: int) -> Any:
    return (np.int64(points[index]) << 16 | np.int64(points[index + 1]) << 8 | np.int64(points[index + 2])) | 0x202020


@inlined
def _is_host(characters: Characters, start: int) -> bool:
    """Distinguish "example.com" and "bit.ly/x" from a full stop with no space after it."""
    points, classes = characters.points, characters.classes
    tld_start = end = _find_host_end(characters, start)
    while tld_start > start and classes[tld_start - 1] == LETTER:
        tld_start -= 1
    if end - tld_start < 2 or tld_start == start or points[tld_start - 1] != _DOT:
        return False
    has_path = points[end] == _SLASH and points[end + 1] != _SLASH and classes[end + 1] >= SIGN
    has_common_tld = end - tld_start == 3 and _pack_three_letters(points, tld_start) in _COMMON_TLDS
    return has_path or has_common_tld or _pack_three_letters(points, start) == _WWW


@inlined
def _scan_link(characters: Characters, host: int) -> tuple[int, int, Any]:
    points, classes = characters.points, characters.classes
    end = host_end = _find_host_end(characters, host)
    if classes[end] >= BREAK and points[end] != _COMMA:
        while classes[end] >= (BREAK if points[end] < 128 else DIGIT) and points[end] not in _NEVER_IN_LINK:
            end = _find_run_end(characters, end + 1, DIGIT)
        while end > host_end and points[end - 1] in _TRAILING_PUNCTUATION:
            end -= 1
    return LINK, end, hash_span(characters, host, host_end)


@inlined
def _scan_symbol(characters: Characters, start: int, hide: HashtagFilter) -> tuple[int, int, Any]:
    """Return the kind, end and hash of a single symbol, or of the hashtag or mention that it starts."""
    points, classes, end = characters.points, characters.classes, start + 1
    kind = STOP if classes[start] == BREAK else SYMBOL
    if points[start] in (_HASH, _WIDE_HASH):
        tag_end, valid = _scan_hashtag(characters, start)
        if tag_end > end and not _is_scheme_end(points, tag_end):
            key = hash_span(characters, start, tag_end)
            # Hidden whether it is valid or not, since other networks accept what Twitter does not, such as #2026.
            if hide.everything or _contains_key(hide.hashes, key):
                return _HIDDEN, tag_end, key
            if valid:
                return HASHTAG, tag_end, key
    elif points[start] == _AT and classes[start - 1] < JOINER:
        while points[end] < 128 and classes[end] >= JOINER:
            kind, end = MENTION, end + 1
    return kind, end, hash_span(characters, start, end)


@inlined
def _scan_hashtag(characters: Characters, start: int) -> tuple[int, bool]:
    """Return the end of the tag characters after a hash sign, and whether Twitter's grammar accepts the hashtag."""
    points, classes, letter = characters.points, characters.classes, start + 1
    if points[letter] == _EMOJI_STYLE or points[letter] == _KEYCAP:
        return letter, False
    while TAG_ONLY <= classes[letter] < MARK:
        letter += 1
    end, before = _find_run_end(characters, letter, TAG_ONLY), points[start - 1]  # Index -1 is padding.
    while end > letter and points[end - 1] in (_TEXT_STYLE, _EMOJI_STYLE):  # Left over from a deleted emoji.
        end -= 1
    has_valid_start = before in (_TEXT_STYLE, _EMOJI_STYLE) or (classes[start - 1] < TAG_ONLY and before != _AMPERSAND)
    has_valid_end = points[end] != _HASH and points[end] != _WIDE_HASH and not _is_scheme_end(points, end)
    return end, letter < end and has_valid_start and has_valid_end


@inlined
def _contains_key(sorted_keys: np.ndarray, key: Any) -> Any:
    low, span = np.uint64(0), np.uint64(len(sorted_keys))
    while span > 1:
        half = span >> np.uint64(1)
        low, span = select(sorted_keys[low + half] <= key, low + half, low), span - half
    return span > 0 and sorted_keys[low] == key
