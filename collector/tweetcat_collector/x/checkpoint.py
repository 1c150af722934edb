"""What has been received from X, and the gaps left to fill. It is committed together with the posts."""

import msgspec

from tweetcat.control.checkpoints import CollectorCheckpoint, get_feed_checkpoint_store
from tweetcat.control.store import Changes

#: An id begins with the milliseconds since this Unix time.
_EPOCH_MS = 1_288_834_974_657
_IDS_PER_SECOND = 1000 << 22
#: The stream is unordered, so a gap is taken to begin this long before the newest post.
_GAP_MARGIN_IDS = 30 * _IDS_PER_SECOND
_MAX_RECENT_IDS = 20_000
_MAX_STORED_IDS = 500


class StreamPosition(msgspec.Struct, frozen=True):
    """A post id in the stream, and the Unix time at which it was reached."""

    id: int
    timestamp: float = msgspec.field(name="at")

    @classmethod
    def from_time(cls, timestamp: float) -> "StreamPosition":
        return cls(int(timestamp * 1000 - _EPOCH_MS) << 22, timestamp)

    @property
    def since_id(self) -> int:
        return max(self.id - _GAP_MARGIN_IDS, 1)


class StreamCheckpoint(CollectorCheckpoint):
    spent_count: int = msgspec.field(default=0, name="spent")
    #: The number of off-topic posts requested, whether or not they were returned.
    off_topic_count: int = msgspec.field(default=0, name="off_topic")
    #: The newest post or, until there is one, the first connection.
    newest: StreamPosition | None = None
    has_post: bool = msgspec.field(default=False, name="any_post")
    #: The start of the oldest gap that search has yet to fill.
    gap: StreamPosition | None = None
    #: Recent ids, in order of arrival. X does not bill twice in a day for a post, and neither does the budget.
    recent_ids: dict[int, None] = msgspec.field(default_factory=dict, name="recent")

    def open_gap(self, now: float) -> None:
        """Record a new connection: posts since the newest one may have been missed. The first has no gap."""
        self.gap = self.gap or self.newest
        self.newest = self.newest or StreamPosition.from_time(now)

    def record_post(self, post_id: int | None) -> bool:
        """Count a post against the budget, and return whether it is new. One with no readable id counts too."""
        if post_id in self.recent_ids:
            return False
        self.spent_count += 1
        if post_id is not None:
            self.recent_ids[post_id] = None
            if len(self.recent_ids) > _MAX_RECENT_IDS:
                del self.recent_ids[next(iter(self.recent_ids))]
        return True

    def advance(self, post_id: int, now: float) -> None:
        if not self.has_post or self.newest is None or post_id > self.newest.id:
            self.newest, self.has_post = StreamPosition(post_id, now), True

    def encode(self) -> Changes:
        start = self.gap or self.newest
        since_id = start.since_id if start else 0
        latest_ids = [post_id for post_id, _ in zip(reversed(self.recent_ids), range(_MAX_STORED_IDS), strict=False)]
        recent_ids = dict.fromkeys(post_id for post_id in reversed(latest_ids) if post_id >= since_id)
        return CHECKPOINT_STORE.encode(msgspec.structs.replace(self, recent_ids=recent_ids))


CHECKPOINT_STORE = get_feed_checkpoint_store("x", StreamCheckpoint)
