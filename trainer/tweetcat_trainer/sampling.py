"""Learning from a sample when a live feed comes faster than the trainer can learn it."""

from collections import Counter
from collections.abc import Sequence

from tweetcat.records import Post

#: A tag is rare until this many of its posts have been kept.
_MIN_KEPT_USES = 5
#: The counts are reset at this many tags, which bounds memory and lets a returning tag be rare again.
_MAX_TAGS = 200_000
#: The capacity of the token bucket for rare tags.
_MAX_RARE_TOKENS = 20.0

_CHECK_SECONDS = 0.5
#: The trainer is behind with this many posts unread, if they are also this many seconds of the feed.
_MIN_LAG, _MIN_LAG_SECONDS = 10_000, 2.0
#: Below this share, reading is nearly all the work, so a trainer that is this far behind skips what is unread.
_MIN_SHARE, _SKIP_SECONDS = 1 / 64, 15.0


class TagSampler:
    """Keeps a share of the hashtagged posts: up to half of them for a rare or new tag, and the rest evenly."""

    def __init__(self) -> None:
        #: For every tag that has been seen, how many of its posts were kept.
        self._sampled_counts: Counter[str] = Counter()
        self._rare_tokens = self._tokens = 0.0

    def sample_posts(self, posts: Sequence[Post], share: float) -> list[Post]:
        if len(self._sampled_counts) > _MAX_TAGS:
            self._sampled_counts.clear()
        sample, sampled_counts = [], self._sampled_counts
        for post in posts:
            if not post.hashtags:
                continue
            if self._rare_tokens < _MAX_RARE_TOKENS:
                self._rare_tokens += share / 2
                self._tokens += share / 2
            else:
                self._tokens += share
            is_rare = False
            for tag in post.hashtags:
                # Most tags are used only once, so a tag counts as rare from its second use.
                is_rare |= sampled_counts.get(tag, _MIN_KEPT_USES) < _MIN_KEPT_USES
                sampled_counts.setdefault(tag, 0)
            if is_rare and self._rare_tokens >= 1:
                self._rare_tokens -= 1
            elif self._tokens >= 1:
                self._tokens -= 1
            else:
                continue
            sample.append(post)
            sampled_counts.update(post.hashtags)
        return sample


class Throttle:
    """Sets the share of posts to learn, from how fast they arrive and how fast they are read.

    Lag alone does not count, so a backlog on a slow feed is learned whole.
    """

    def __init__(self, now: float, lag: int) -> None:
        self.share = 1.0
        self._checked_at, self._lag, self._read_count = now, lag, 0

    def is_due(self, now: float, read_count: int) -> bool:
        """Add `read_count` to the posts read, and return whether `adjust` is due."""
        self._read_count += read_count
        return now - self._checked_at >= _CHECK_SECONDS

    def adjust(self, now: float, lag: int, on_backlog: bool) -> bool:
        """Return whether to skip the unread posts. Workers `on_backlog` wait, so no sample is needed."""
        arrived_count, seconds = lag - self._lag + self._read_count, now - self._checked_at
        is_behind = lag > _MIN_LAG and lag * seconds > _MIN_LAG_SECONDS * arrived_count
        is_too_slow = is_behind and self._read_count < 2 * arrived_count and not on_backlog
        must_skip = is_too_slow and self.share == _MIN_SHARE and lag * seconds > _SKIP_SECONDS * arrived_count
        if is_too_slow:
            self.share = max(self.share / 2, _MIN_SHARE)
        elif on_backlog or not is_behind:
            self.share = min(self.share * 1.25, 1)
        self._checked_at, self._lag, self._read_count = now, 0 if must_skip else lag, 0
        return must_skip
