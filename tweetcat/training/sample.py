"""A uniform sample of any number of posts, in bounded memory."""

import heapq
import math
import random
from collections.abc import Iterable
from itertools import islice

from tweetcat.records import Post
from tweetcat.training.buffer import compute_copy_keys, truncate_post

SAMPLE_SIZE = 12_000
_BATCH_SIZE = 2_000
_HASH_RANGE = 2**64


class PostSample:
    """A bottom-k sample by a seeded hash of the text, with one post for each set of copies.

    It does not depend on the order of the posts, and a sample of samples equals a sample of all their posts.
    """

    def __init__(self, seed: int, size: int = SAMPLE_SIZE) -> None:
        self.seen_count = 0
        self._size = size
        self._multiplier = random.Random(seed).randrange(1, _HASH_RANGE, 2)
        self._posts_by_rank: dict[int, Post] = {}
        self._max_rank = _HASH_RANGE

    def extend(self, posts: Iterable[Post]) -> None:
        iterator = map(truncate_post, posts)
        while batch := list(islice(iterator, _BATCH_SIZE)):
            self.seen_count += len(batch)
            for post, copy_key in zip(batch, compute_copy_keys(batch), strict=True):
                if (rank := copy_key * self._multiplier % _HASH_RANGE) <= self._max_rank:
                    self._posts_by_rank[rank] = min(self._posts_by_rank.get(rank, post), post, key=_get_sort_key)
            if len(self._posts_by_rank) > 2 * self._size:
                self._prune()

    def get_posts(self) -> list[Post]:
        """Return the sample, oldest first."""
        self._prune()
        return sorted(self._posts_by_rank.values(), key=_get_sort_key)

    def _prune(self) -> None:
        if len(self._posts_by_rank) > self._size:
            ranks = heapq.nsmallest(self._size, self._posts_by_rank)
            self._posts_by_rank, self._max_rank = {rank: self._posts_by_rank[rank] for rank in ranks}, ranks[-1]


def _get_sort_key(post: Post) -> tuple[float, str]:
    return post.created_at.timestamp() if post.created_at else -math.inf, post.text
