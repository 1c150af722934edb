"""A random sample of bounded size from any number of posts."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable

from tweetcat.records import Post
from tweetcat.text.copies import copy_keys

SAMPLE_POSTS = 20_000
#: One author's maximum fraction of a sample with many authors, so that a single account cannot create a subject.
_MAX_AUTHOR_SHARE = 0.005


def sample_posts(posts: Iterable[Post], seed: int) -> list[Post]:
    """Return up to `SAMPLE_POSTS` deduplicated posts in random order, with a limit per author."""
    draw = random.Random(seed).random
    drawn = heapq.nsmallest(2 * SAMPLE_POSTS, posts, key=lambda _: draw())
    distinct = list(dict(zip(copy_keys([post.text for post in drawn]).tolist(), drawn, strict=True)).values())
    author_count = len({post.author_id for post in distinct})
    max_per_author = min(len(distinct), SAMPLE_POSTS) * max(_MAX_AUTHOR_SHARE, 5 / max(author_count, 1))
    counts_by_author: Counter[str | None] = Counter()
    sample = []
    for post in distinct:
        counts_by_author[post.author_id] += 1
        if post.author_id is None or counts_by_author[post.author_id] <= max(max_per_author, 1):
            sample.append(post)
    return sample[:SAMPLE_POSTS]
