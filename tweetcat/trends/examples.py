"""A summary of the posts that pass through a share estimate: their time range, and examples of each category."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from tweetcat.models import Model
from tweetcat.records import Post
from tweetcat.trends.alerts import choose_examples

#: More than are quoted, since `choose_examples` drops copies and posts with a content warning.
_CANDIDATE_COUNT = 24


def get_min_example_score(model: Model) -> float:
    return 0.5 if model.always_label else model.cutoff


class PostSummary:
    """Keeps a uniform sample of the posts that reach each category's cut-off. The top scores would flatter a model."""

    def __init__(self) -> None:
        self.time_range: tuple[datetime, datetime] | None = None
        self._random = np.random.default_rng(0)
        self._candidates: defaultdict[str, list[tuple[float, Post]]] = defaultdict(list)

    def add(self, posts: Sequence[Post], categories: Sequence[str], is_match: np.ndarray) -> None:
        """`is_match` has the shape (posts, categories)."""
        if times := [*(self.time_range or ()), *(post.created_at for post in posts if post.created_at)]:
            self.time_range = min(times, key=datetime.timestamp), max(times, key=datetime.timestamp)
        keys = self._random.random(len(posts))
        for column in np.flatnonzero(is_match.any(axis=0)).tolist():
            candidates = self._candidates[categories[column]]
            max_key = candidates[-1][0] if len(candidates) == _CANDIDATE_COUNT else 1.0
            if rows := np.flatnonzero(is_match[:, column] & (keys < max_key)).tolist():
                candidates += [(keys[row], posts[row]) for row in rows]
                candidates.sort(key=lambda candidate: candidate[0])
                del candidates[_CANDIDATE_COUNT:]

    def get_examples(self, category: str) -> list[Post]:
        return choose_examples([post for _, post in self._candidates[category]])
