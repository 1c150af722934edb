"""The search syntax. Posts and queries are both normalised to space-delimited words."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tweetcat.errors import InputError

MAX_QUERY_TERMS = 32
_UNSPACED_SCRIPTS = "CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR"
#: An optional minus, and then a quoted phrase or a run of other non-space characters. Phones insert curly quotes.
_TERMS = re.compile(r'(-?)(?:["“”„]([^"“”„]*)["“”„]?(\*?)|([^\s"“”„]+))')
_NOT_IN_TAG = re.compile(r"[\s\0\ufe00-\ufe0f]")
#: It separates the texts of a batch. It is not valid in UTF-8.
_TEXT_SEPARATOR = b"\xff"
#: Lowers ASCII letters and turns ASCII separators into spaces. The bytes of other characters are unchanged.
_ASCII_TABLE = bytes(code if code > 127 or chr(code).isalnum() else ord(" ") for code in range(256)).lower()


class Term(NamedTuple):
    """Consecutive words. Each starts with a space, and also ends with one unless it is a prefix."""

    words: tuple[bytes, ...]
    is_negated: bool = False

    def compile_pattern(self) -> re.Pattern[bytes]:
        """Return the pattern that a post's UTF-8 `to_search_text` must contain."""
        parts = (re.escape(word[:-1]) if word.endswith(b" ") else re.escape(word) + b"[^ ]*" for word in self.words)
        return re.compile(b"".join(parts) + b" ")


#: A post matches if, in every inner list, it satisfies at least one term.
SearchQuery = list[list[Term]]


def to_search_text(text: str, hashtags: Iterable[str] = ()) -> str:
    """Return the normalised words of `text`, followed by `hashtags`.

    >>> to_search_text("Don’t stop, #Café!", ["café"])
    ' don t stop café #café '
    """
    return to_search_texts([text], [hashtags])[0].decode()


def to_search_texts(texts: Sequence[str], hashtag_lists: Sequence[Iterable[str]] = ()) -> list[bytearray]:
    """Return `to_search_text` of each post, in UTF-8. A whole batch is normalised at once, which is much faster."""
    # After NFC no ASCII letter combines with what follows it, so each run of other characters is normalised on its own.
    encoded_texts = [unicodedata.normalize("NFC", text).encode("utf-8", "replace") for text in texts]
    joined = b" %s " % (b" %s " % _TEXT_SEPARATOR).join(encoded_texts)
    content = np.frombuffer(joined, np.uint8)
    bounds = (np.flatnonzero(np.diff((content > 127) & (content != _TEXT_SEPARATOR[0]))) + 1).tolist()
    pieces = [joined[start:stop] for start, stop in pairwise([0, *bounds, len(joined)])]
    pieces[1::2] = map(_normalize_run, pieces[1::2])
    content = np.frombuffer(b"".join(pieces).translate(_ASCII_TABLE), np.uint8)
    is_kept = content != ord(" ")
    is_kept[1:] |= is_kept[:-1]
    is_kept[0] = True
    search_texts = bytearray(content[is_kept]).split(_TEXT_SEPARATOR)[: len(texts)]
    for words, hashtags in zip(search_texts, hashtag_lists, strict=False):
        for tag in hashtags:
            words += _normalize_tag(tag)
    return search_texts


def parse_search_query(query: str) -> SearchQuery:
    """
    >>> [[term.words for term in clause] for clause in parse_search_query('''"Voting right*" don't #NATO OR un''')]
    [[(b' voting ', b' right')], [(b' don ', b' t ')], [(b' #nato ',), (b' un ',)]]
    """
    clauses: SearchQuery = []
    matches, is_alternative = _TERMS.findall(query), False
    for index, (minus, phrase, star, bare_term) in enumerate(matches):
        if bare_term == "OR" and not minus and clauses and index + 1 < len(matches):
            is_alternative = True
        elif words := _parse_tag(bare_term) or _parse_phrase(bare_term or phrase.rstrip() + star):
            if not is_alternative:
                clauses.append([])
            clauses[-1].append(Term(words, bool(minus)))
            is_alternative = False
    if (term_count := sum(map(len, clauses))) > MAX_QUERY_TERMS:
        raise InputError(f"`search` can have at most {MAX_QUERY_TERMS} terms, but has {term_count}.")
    # A query of punctuation alone matches no post, as an empty clause does.
    return clauses or [[]] * bool(query.strip())


def _parse_tag(term: str) -> tuple[bytes, ...]:
    if not (term.startswith("#") and _split_words(term)):
        return ()
    word = b" " + _normalize_tag(term[1:].rstrip("*.,;:!?"))
    return (word[:-1] if term.endswith("*") else word,)


def _parse_phrase(phrase: str) -> tuple[bytes, ...]:
    words: list[bytes] = []
    for piece in phrase.split():
        piece_words = [b" %s " % word for word in _split_words(piece)]
        if piece_words and piece.endswith("*"):
            piece_words[-1] = piece_words[-1][:-1]
        words += piece_words
    return tuple(words)


def _split_words(text: str) -> list[bytearray]:
    return to_search_texts([text])[0].split()


@lru_cache(maxsize=4096)
def _normalize_tag(tag: str) -> bytes:
    return f"#{_NOT_IN_TAG.sub('', _fold_text(tag))} ".encode(errors="replace")


@lru_cache(maxsize=1024)
def _normalize_run(characters: bytes) -> bytes:
    return "".join(map(_normalize_character, _fold_text(characters.decode()))).encode()


def _fold_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@cache
def _normalize_character(character: str) -> str:
    """Map a separator to a space, and pad an emoji or a character of an unspaced script, which is one word."""
    kind, name = unicodedata.category(character), unicodedata.name(character, "")
    if name.startswith("VARIATION SELECTOR") or character == "\N{MODIFIER LETTER APOSTROPHE}":
        return " "
    if kind == "So" or (kind[0] in "LM" and name.startswith(_UNSPACED_SCRIPTS)):
        return f" {character} "
    return character if kind[0] in "LMN" else " "
