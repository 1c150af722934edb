"""Lexical matching of a definition, which needs no model."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from tweetcat.settings.categories import Definition
from tweetcat_dashboard.history.search import to_search_text
from tweetcat_dashboard.history.tables import parse_integers

#: Only this many of the latest posts are matched, and only the start of each text, which bounds time and memory.
MAX_POSTS, _MAX_BYTES = 50_000, 2000
#: The maximum numbers of patterns for what belongs to the category, and for all of its `exclude` items.
_MAX_PATTERNS, _MAX_EXCLUDE_PATTERNS = 24, 48
#: The weight of a name, keyword or hashtag. A word of the description or of an example has weight 1.
_KEYWORD_WEIGHT = 3.0
#: A word of weight 1 that occurs in more than this fraction of the posts, such as "and", is ignored.
_MAX_DOCUMENT_FREQUENCY = 0.04
_MIN_PREFIX_LENGTH = 4
#: The fraction of its score that a post loses if it has every distinguishing word of an `exclude` item.
_EXCLUDE_PENALTY = 0.95


class _SearchTexts:
    """The latest posts' search texts in one buffer, which is much faster to scan than a list of strings or SQLite."""

    def __init__(self, db: sqlite3.Connection) -> None:
        seqs, content = db.execute(
            """SELECT group_concat(seq), CAST(group_concat(prefix, char(10)) AS BLOB)
               FROM (SELECT seq, substr(words, 1, ?) AS prefix FROM posts ORDER BY seq DESC LIMIT ?)""",
            (_MAX_BYTES, MAX_POSTS),
        ).fetchone()
        self.seqs = parse_integers(seqs)
        self._bytes = np.frombuffer((content or b"") + b"\n" * 4, np.uint8)
        self._post_ends = np.flatnonzero(self._bytes == ord("\n"))
        self._spaces = np.flatnonzero(self._bytes == ord(" "))
        #: The four bytes after each space, as one integer.
        self._heads = np.ndarray(len(self._bytes) - 4, "<u4", self._bytes, offset=1, strides=(1,))[self._spaces]

    def find_rows(self, pattern: str) -> np.ndarray:
        """Return the rows that contain `pattern`, which starts with a space."""
        encoded = pattern.encode()
        head = encoded[1:5]
        heads = self._heads if len(head) == 4 else self._heads & (256 ** len(head) - 1)
        starts = self._spaces[np.flatnonzero(heads == int.from_bytes(head, "little"))]
        for offset in range(5, len(encoded)):
            if not len(starts):
                break
            starts = starts[self._bytes[starts + offset] == encoded[offset]]
        rows = np.searchsorted(self._post_ends, starts)
        return rows[np.diff(rows, prepend=-1) > 0]

    def sum_weights(self, weights: dict[str, float]) -> tuple[np.ndarray, float]:
        """Return each post's sum of weight times IDF over the patterns that it contains, and the maximum possible."""
        scores, max_score = np.zeros(len(self.seqs)), 0.0
        for pattern, weight in weights.items():
            rows = self.find_rows(pattern)
            if len(rows) and (weight > 1 or len(rows) <= max(_MAX_DOCUMENT_FREQUENCY * len(scores), 10)):
                score = weight * np.log1p(len(scores) / (len(rows) + 1))
                scores[rows] += score
                max_score += score
        return scores, max_score


def score_by_words(db: sqlite3.Connection, name: str, definition: Definition) -> tuple[np.ndarray, np.ndarray]:
    """Return the latest posts' sequence numbers, newest first, and their scores from 0 to 1."""
    texts, weights = _SearchTexts(db), _get_pattern_weights(name, definition)
    scores, _ = texts.sum_weights(dict(list(weights.items())[:_MAX_PATTERNS]))
    scores /= scores.max(initial=1e-9)
    overlap, remaining_count = np.zeros(len(scores)), _MAX_EXCLUDE_PATTERNS
    for item in definition.exclude:
        # A word that the definition also has does not distinguish the item from the category.
        patterns = [pattern for pattern in _make_word_patterns([item]) if pattern not in weights][:remaining_count]
        remaining_count -= len(patterns)
        if patterns:
            item_scores, max_score = texts.sum_weights(dict.fromkeys(patterns, _KEYWORD_WEIGHT))
            overlap = np.maximum(overlap, item_scores / (max_score or 1))
    return texts.seqs, scores * (1 - _EXCLUDE_PENALTY * overlap)


def rank_posts(seqs: np.ndarray, scores: np.ndarray) -> list[int]:
    """Return the sequence numbers that have a positive score, best first. Ties keep their order."""
    return seqs[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]].tolist()


def _get_pattern_weights(name: str, definition: Definition) -> dict[str, float]:
    """Map substrings of `to_search_text` to weights, in descending order of weight."""
    weights = dict.fromkeys(map(to_search_text, [name, *definition.keywords]), _KEYWORD_WEIGHT)
    if len(prefix := to_search_text(name).rstrip()) > _MIN_PREFIX_LENGTH:  # The name may be partly typed.
        weights[prefix] = _KEYWORD_WEIGHT
    weights |= {f" #{tag} ": _KEYWORD_WEIGHT for tag in definition.tags if tag.isprintable()}
    for pattern in _make_word_patterns([name, definition.description, *definition.examples]):
        weights.setdefault(pattern, 1.0)
    return {pattern: weight for pattern, weight in weights.items() if pattern.strip()}


def _make_word_patterns(texts: Iterable[str]) -> list[str]:
    words = dict.fromkeys(to_search_text(" ".join(texts)).split())
    return [f" {word} " for word in words if len(word) > 2 or not word.isascii()]
