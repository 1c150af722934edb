"""A batch of texts as arrays: each character's code point, its class and its folded form."""

import sys
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import inlined, loop
from tweetcat.kernels.hashing import TOKEN, hash_bytes
from tweetcat.kernels.simd import convert, count_bits, gather, load, store
from tweetcat.kernels.vectors import SIMD_WIDTH

# The order matters: words are made of classes from JOINER up, and hashtags of those from TAG_ONLY up.
SPACE, BREAK, SIGN, TAG_ONLY, JOINER, DIGIT, MARK, LETTER = range(1, 9)
#: This many spaces follow the last text, so that kernels can look ahead.
LOOK_AHEAD = 64

_JOINERS = "_\u200c\u200d"
_TAG_ONLY = "\ua67e\u05be\u05f3\u05f4\uff5e\u301c\u309b\u309c\u30a0\u30fb\u3003\u0f0b\u0f0c\u00b7"
_LATER_JAMO = range(0x1160, 0x1200)
_MAX_FOLDED_BYTES = 7
_LANE_INDICES = np.arange(SIMD_WIDTH, dtype=np.uint32)

#: For each code point: its folded bytes, then four bits for their number and four for its class.
#: It is filled lazily, since computing all of Unicode would add seconds to every start.
_CHARACTER_TABLE = np.zeros(sys.maxunicode + 1, np.uint64)


class Characters(NamedTuple):
    """Concatenated texts, with a space after each."""

    #: The start index of each text.
    bounds: np.ndarray
    points: np.ndarray
    classes: np.ndarray
    #: The offset of each character in `folded`.
    byte_offsets: np.ndarray
    #: With case and compatibility forms folded, so "𝐆𝐨𝐥𝐟" is "golf". It is UTF-8, except that an accent is two
    #: continuation bytes, which make it part of the letter before.
    folded: np.ndarray


def read_characters(texts: Sequence[str]) -> Characters:
    bounds = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1, out=bounds[1:])
    points = np.array([" ".join([*texts, " " * (LOOK_AHEAD + -bounds[-1] % SIMD_WIDTH)])]).view(np.uint32)
    capacity = len(points)
    folded = np.empty(capacity * _MAX_FOLDED_BYTES, np.uint8)
    characters = Characters(bounds, points, np.empty(capacity, np.uint8), np.empty(capacity, np.uint32), folded)
    filled_count = 0
    while (filled_count := _fill_characters(characters, _CHARACTER_TABLE, filled_count)) < capacity:
        for point in points[filled_count : filled_count + SIMD_WIDTH].tolist():
            _CHARACTER_TABLE[point] = _CHARACTER_TABLE[point] or _encode_table_entry(chr(point))
    return characters


@inlined
def hash_span(characters: Characters, start: int, end: int) -> Any:
    byte_offsets = characters.byte_offsets
    return hash_bytes(characters.folded, byte_offsets[np.uint64(start)], byte_offsets[np.uint64(end)], TOKEN, 0)


@inlined
def is_letter_start(folded_byte: Any) -> bool:
    return folded_byte >> 6 != 2


@loop
def _fill_characters(characters: Characters, table: np.ndarray, start: int) -> int:
    """Fill `characters` from `start`. Return the index of the first block that `table` lacks, or the length."""
    byte_offset: Any = np.int64(characters.byte_offsets[start]) if start else 0
    for first in range(start, len(characters.classes), SIMD_WIDTH):
        entries = gather(table, load(characters.points, first, SIMD_WIDTH))
        if entries == 0:
            characters.byte_offsets[first] = byte_offset
            return first
        store(characters.classes, first, convert(entries >> 60, np.uint8))
        if count_bits((entries >> 56 & 15) == 1) == SIMD_WIDTH:
            store(characters.byte_offsets, first, load(_LANE_INDICES, 0, SIMD_WIDTH) + byte_offset)
            store(characters.folded, byte_offset, convert(entries, np.uint8))
            byte_offset += SIMD_WIDTH
        else:
            for index in range(first, first + SIMD_WIDTH):
                characters.byte_offsets[index], entry = byte_offset, table[characters.points[index]]
                store(characters.folded, byte_offset, entry)
                byte_offset += np.int64(entry >> 56 & 15)
    return len(characters.classes)


def _encode_table_entry(character: str) -> int:
    folded = b"".join(map(_encode_character, _fold_character(character)))
    if len(folded) > _MAX_FOLDED_BYTES:
        folded = _encode_character(character)
    return int.from_bytes(folded, "little") | len(folded) << 56 | _classify_character(character) << 60


def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if character in _JOINERS:
        return JOINER
    if character in _TAG_ONLY:
        return TAG_ONLY
    if character in ",!?.":
        return BREAK
    return {"L": LETTER, "M": MARK, "Z": SPACE, "C": SIGN if category == "Cn" else SPACE}.get(
        category[0], DIGIT if category == "Nd" else SIGN
    )


def _fold_character(character: str) -> str:
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return {"’": "'", "‘": "'", "“": '"', "”": '"'}.get(folded, folded)


def _encode_character(character: str) -> bytes:
    encoded = character.encode("utf-8", "surrogatepass")
    if unicodedata.combining(character) or ord(character) in _LATER_JAMO:
        return bytes(0x80 | byte & 0x3F for byte in encoded[-2:])
    return encoded
