"""Lessons: batches of labelled posts for online models to learn, with their words and authors hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple, Self

import msgspec
import numpy as np

from tweetcat.errors import ModelError
from tweetcat.models.examples import Labels
from tweetcat.records import Post
from tweetcat.text.hashtags import get_visible_texts
from tweetcat.text.terms import Terms, compute_fragment_lengths, find_terms
from tweetcat.text.tokens import ALL_TAGS, analyze_in_batches, hash_strings

FORMAT = 1
_NO_LENGTHS = np.zeros(0, np.uint8)


class HashedPosts(NamedTuple):
    """Posts without their text. `offsets` bounds each post's terms, and `splits` is where its bigrams start."""

    offsets: np.ndarray
    splits: np.ndarray
    hashes: np.ndarray
    #: Only learning needs these.
    fragment_lengths: np.ndarray
    #: Unix seconds, or NaN.
    times: np.ndarray
    #: Hashed author ids, or 0 for no author.
    authors: np.ndarray
    #: `hashes` truncated to 32 bits, as the online tables store them.
    keys: np.ndarray

    @classmethod
    def create_empty(cls) -> Self:
        arrays = [np.zeros(0, dtype) for dtype in _STORED_DTYPES]
        return cls._make([np.zeros(1, np.int64), *arrays[1:], truncate_hashes(arrays[2])])

    def slice_posts(self, start: int, end: int) -> Self:
        posts = slice(start, end)
        return self._replace(
            offsets=self.offsets[start : end + 1],
            splits=self.splits[posts],
            times=self.times[posts],
            authors=self.authors[posts],
        )


_STORED_DTYPES = ("<i8", "<i8", "<u8", "u1", "<f8", "<u4")


def truncate_hashes(hashes: np.ndarray) -> np.ndarray:
    """Return the low 32 bits of each hash, with 0 mapped to 1."""
    return np.maximum(hashes.astype(np.uint32), 1)


def hash_posts(posts: Sequence[Post], terms: Terms, lengths: np.ndarray = _NO_LENGTHS) -> HashedPosts:
    times = np.array([nan if post.created_at is None else post.created_at.timestamp() for post in posts], float)
    authors = hash_strings(["", *(post.author_id or "" for post in posts)])
    author_keys = truncate_hashes(authors[1:]) * (authors[1:] != authors[0])
    return HashedPosts(
        terms.offsets, terms.splits, terms.hashes, lengths, times, author_keys, truncate_hashes(terms.hashes)
    )


@dataclass(frozen=True)
class Lesson:
    """A batch of posts that any `stream` model can learn."""

    hashed: HashedPosts
    labels: Labels

    @classmethod
    def from_posts(cls, posts: Sequence[Post], labels: Labels) -> Self:
        batches, term_offset = [], 0
        for rows, tokens in analyze_in_batches(get_visible_texts(posts), ALL_TAGS):
            terms = find_terms(tokens)
            batch = hash_posts(posts[rows], terms, compute_fragment_lengths(tokens, terms))
            batches.append(
                batch._replace(offsets=batch.offsets[rows.start > 0 :] + term_offset, splits=batch.splits + term_offset)
            )
            term_offset += len(batch.keys)
        return cls(HashedPosts(*map(np.concatenate, zip(*batches, strict=True))), labels)

    def encode(self) -> bytes:
        arrays = [array.astype(dtype).tobytes() for array, dtype in zip(self.hashed[:-1], _STORED_DTYPES, strict=True)]
        return msgspec.msgpack.encode((FORMAT, arrays, self.labels))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            version, arrays, labels = msgspec.msgpack.decode(data, type=tuple[int, list[bytearray], list[list[str]]])
            if version != FORMAT:
                raise ModelError(f"A lesson has format {version}, and this release reads {FORMAT}. Upgrade tweetcat.")
            stored = [np.frombuffer(array, dtype) for array, dtype in zip(arrays, _STORED_DTYPES, strict=True)]
        except ValueError as error:
            raise ModelError(f"A lesson is damaged: {error}") from error
        hashed = HashedPosts._make([*stored, truncate_hashes(stored[2])])
        if not _is_consistent(hashed, len(labels)):
            raise ModelError("A lesson is damaged: its arrays are inconsistent.")
        return cls(hashed, labels)


def _is_consistent(hashed: HashedPosts, post_count: int) -> bool:
    """Validate a lesson that was read from the log, since kernels do no bounds checking."""
    offsets, splits, hashes, lengths, times, authors, _ = hashed
    return (
        bool(hashes.all())
        and len(offsets) - 1 == len(splits) == len(times) == len(authors) == post_count
        and (offsets[0], offsets[-1], len(lengths)) == (0, len(hashes), len(hashes))
        and bool(((offsets[:-1] <= splits) & (splits <= offsets[1:])).all())
    )
