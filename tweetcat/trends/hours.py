"""Hourly counts of labels and words, which are the spike detector's only persistent data."""

from collections.abc import Sequence

import msgspec
import numpy as np

from tweetcat.records import LabeledPost
from tweetcat.text.tokens import MENTION, analyze_in_batches

#: Words are counted by hash, so the counts hold no text and their size does not depend on the feed.
WORD_BUCKETS = 2**14


class HourCounts(msgspec.Struct):
    posts: int = 0
    #: Posts by category.
    labels: dict[str, int] = {}
    #: Each combination of models that labelled them.
    models: set[str] = set()
    packed_words: bytearray = msgspec.field(default_factory=lambda: bytearray(4 * WORD_BUCKETS))

    @property
    def words(self) -> np.ndarray:
        """The number of posts with a word in each bucket."""
        return np.frombuffer(self.packed_words, "<u4")

    def add(self, posts: Sequence[LabeledPost], word_buckets: np.ndarray) -> None:
        """`word_buckets` is the part of `list_word_buckets` for `posts`."""
        self.posts += len(posts)
        for post in posts:
            self.models.add(f"{post.model} {post.named_model or ''}")
            for label in post.labels:
                self.labels[label.label] = self.labels.get(label.label, 0) + 1
        np.add.at(self.words, word_buckets, np.uint32(1))


def list_word_buckets(texts: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Return `buckets` and `bounds`. Text `i` has a word, hashtag or mention in `buckets[bounds[i]:bounds[i + 1]]`."""
    pair_arrays = []
    for batch, tokens in analyze_in_batches(texts):
        rows = np.repeat(np.arange(len(tokens.offsets) - 1) + batch.start, np.diff(tokens.offsets))
        pairs = rows * WORD_BUCKETS + (tokens.hashes % WORD_BUCKETS).astype(np.int64)
        pair_arrays.append(np.sort(pairs[tokens.kinds <= MENTION]))
    pairs = np.concatenate(pair_arrays)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs % WORD_BUCKETS, pairs.searchsorted(np.arange(len(texts) + 1) * WORD_BUCKETS).tolist()
