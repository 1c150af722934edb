"""Finds the words, phrases and hashtags that distinguish a group of posts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tweetcat.models.weighting.languages import get_stop_words
from tweetcat.records import Post
from tweetcat.text.words import split_fragments

_MIN_POSTS, _MAX_PHRASE_WORDS, _MIN_SUBPHRASE_SHARE = 3, 4, 0.65


class GroupTerm(NamedTuple):
    #: A word, a phrase, or a hashtag with its "#".
    text: str
    #: The number of the group's posts that contain the term, and their fraction of all posts that contain it.
    post_count: int
    precision: float


class TermIndex:
    def __init__(self, posts: Sequence[Post], language: str) -> None:
        # A post with a known language uses only that stop list, since "war" and "die" are German stop words.
        stop_lists = {code: get_stop_words(code or language) for code in {post.language for post in posts}}
        post_terms = [
            {*_iter_phrases(runs, stop_lists[post.language]), *(f"#{tag}" for tag in post.hashtags)}
            for post, runs in zip(posts, split_fragments([post.text for post in posts]), strict=True)
        ]
        counts = {term: count for term, count in Counter(chain(*post_terms)).items() if count >= _MIN_POSTS}
        self._terms, subphrases = sorted(counts), _find_subphrases(counts)
        self._is_standalone = np.array([term not in subphrases for term in self._terms], bool)
        self._columns = {term: column for column, term in enumerate(self._terms)}
        columns = [[self._columns[term] for term in terms if term in self._columns] for terms in post_terms]
        offsets = np.cumsum([0, *map(len, columns)])
        self._table = sparse.csr_array(
            (np.ones(offsets[-1], np.int32), np.fromiter(chain(*columns), np.int32), offsets),
            (len(posts), len(self._terms)),
        )
        self._table_csc = self._table.tocsc()
        self._counts = self._table.sum(axis=0)

    def compute_tf_idf(self) -> sparse.csr_array:
        """Return a unit TF-IDF vector per post."""
        weighted = self._table * (self._is_standalone * np.log(1 + self._table.shape[0] / self._counts))
        return sparse.csr_array(weighted / np.maximum(np.sqrt((weighted**2).sum(axis=1)), 1e-9)[:, None])

    def list_frequent_tags(self, limit: int) -> list[str]:
        by_frequency = (self._terms[column] for column in np.argsort(-self._counts, kind="stable"))
        return [term for term in by_frequency if term.startswith("#")][:limit]

    def match_any(self, terms: Sequence[str]) -> np.ndarray:
        """Return, per post, whether it contains any of `terms`."""
        return self._table_csc[:, [self._columns[term] for term in terms if term in self._columns]].sum(axis=1) > 0

    def rank_group_terms(self, rows: np.ndarray, limit: int) -> list[GroupTerm]:
        """Return the top `limit` terms of the posts at `rows`, by `post_count * precision`."""
        group_counts = self._table[rows].sum(axis=0)
        columns = np.flatnonzero((group_counts >= _MIN_POSTS) & self._is_standalone)
        precisions = group_counts[columns] / self._counts[columns]
        order = np.argsort(-group_counts[columns] * precisions, kind="stable")[:limit]
        return [
            GroupTerm(self._terms[columns[index]], int(group_counts[columns[index]]), float(precisions[index]))
            for index in order
        ]


def _iter_phrases(runs: list[list[str]], stop_words: frozenset[str]) -> Iterator[str]:
    """Yield each n-gram that contains no hashtag or mention, and neither starts nor ends with a stop word."""
    for run in runs:
        content_indices = [index for index, word in enumerate(run) if _has_content(word, stop_words)]
        for start, first in enumerate(content_indices):
            for last in content_indices[start : start + _MAX_PHRASE_WORDS]:
                phrase = " ".join(run[first : last + 1])
                if last - first < _MAX_PHRASE_WORDS and "#" not in phrase and "@" not in phrase:
                    yield phrase.removesuffix("'s")


def _has_content(word: str, stop_words: frozenset[str]) -> bool:
    stem = word.partition("'")[0]
    return stem[:1].isalpha() and stem not in stop_words and not word.endswith("n't") and stem != "rt"


def _find_subphrases(counts: Mapping[str, int]) -> set[str]:
    """Return the terms that mostly occur inside one longer phrase, as "supreme" does in "supreme court"."""
    subphrases: set[str] = set()
    for term, count in counts.items():
        words = term.split()
        parts = (" ".join(part) for split in range(1, len(words)) for part in (words[:split], words[split:]))
        subphrases.update(part for part in parts if count >= _MIN_SUBPHRASE_SHARE * counts.get(part, 0))
    return subphrases
