"""Rolling accuracy, in bounded memory."""

import threading
from collections.abc import Mapping

from tweetcat.control.accuracy import merge_into_other
from tweetcat.control.erased_hashtags import ErasedHashtags
from tweetcat.control.reports import Tally
from tweetcat.models.counts import Counts, add_counts, select_largest, sum_counts

#: A post counts half as much once this many hashtagged posts have followed it.
HALF_LIFE_POSTS = 2_000
_MAX_CATEGORIES = 1_000


class RollingAccuracy:
    """Exponentially decayed counts. New counts get a growing weight, which saves rescaling the old at each batch."""

    def __init__(self, initial_counts: Mapping[str, Counts], post_count: float = 0.0) -> None:
        #: The counts since this worker started, without decay.
        self.totals = Counts()
        self._counts: dict[str, Counts] = {}
        self._weight = 1.0
        #: The number of posts behind the counts, decayed in the same way.
        self.post_count = post_count
        self._lock = threading.Lock()
        add_counts(self._counts, initial_counts)

    def add(self, tally: Tally) -> None:
        with self._lock:
            growth = 2 ** (tally.posts / HALF_LIFE_POSTS)
            self._weight *= growth
            self.post_count = self.post_count / growth + tally.posts
            add_counts(self._counts, tally.categories, self._weight)
            self.totals.add(sum_counts(tally.categories.values()))
            if len(self._counts) > 10 * _MAX_CATEGORIES or self._weight > 1e100:
                self._counts, self._weight = self._get_decayed_counts(_MAX_CATEGORIES), 1.0

    def remove_hashtags(self, erased: ErasedHashtags) -> None:
        with self._lock:
            if hashtags := erased.select(self._counts):
                self._counts = merge_into_other(self._counts, hashtags)

    def get_counts(self, limit: int) -> dict[str, Counts]:
        """Return the `limit` largest categories, and the rest as `OTHER`."""
        with self._lock:
            return self._get_decayed_counts(limit)

    def _get_decayed_counts(self, limit: int) -> dict[str, Counts]:
        decayed: dict[str, Counts] = {}
        add_counts(decayed, select_largest(self._counts, limit), 1 / self._weight)
        return decayed
