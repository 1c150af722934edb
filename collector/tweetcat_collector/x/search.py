"""Recent search, which fills the stream's gaps and brings off-topic posts."""

import logging
from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from tweetcat.errors import FeedError
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat_collector.live import Backoff, Interruption
from tweetcat_collector.x.api import FIELDS, BadRequestError, create_search_client, decode_response
from tweetcat_collector.x.checkpoint import StreamCheckpoint, StreamPosition
from tweetcat_collector.x.rules import MAX_QUERY_LENGTH, build_off_topic_query

logger = logging.getLogger(__name__)

#: Search lags behind the stream, so the end of a gap is searched again after this long.
SEARCH_LAG_SECONDS = 15.0
_MAX_SEARCH_AGE_SECONDS = 7 * 86400 - 3600
_MIN_PAGE_SIZE, _MAX_PAGE_SIZE = 10, 100
_OFF_TOPIC_CAVEAT = "X refused the search for off-topic posts, so live precision looks better than it is."


class _PageMeta(msgspec.Struct):
    next_token: str | None = None


class _Page(msgspec.Struct):
    data: list[msgspec.Raw] = []
    meta: _PageMeta = msgspec.field(default_factory=_PageMeta)


class Search:
    """Runs the searches that are due each time `run_due_searches` is called. A failed search never stops the stream."""

    def __init__(
        self,
        settings: Settings,
        rules: Sequence[str],
        checkpoint: StreamCheckpoint,
        deliver: Callable[[list[bytes], bool], None],
        save_caveat: Callable[[str | None], None],
        clock: Clock,
    ) -> None:
        """`deliver` takes lines like the stream's, and whether they match the rules."""
        self._settings, self._checkpoint, self._deliver, self._save_caveat = settings, checkpoint, deliver, save_caveat
        self._client, self._clock = create_search_client(settings), clock
        # Without its `sample:` a rule would bring up to a hundred times as many posts, all of them billed.
        self._queries = [rule for rule in rules if len(rule) <= MAX_QUERY_LENGTH and "sample:" not in rule]
        if len(self._queries) < len(rules):
            logger.warning("Search cannot fill the gaps of a rule that has sample: or over 512 characters.")
        self._off_topic_share = 0.0 if settings.rules else settings.off_topic_share
        # Do not compensate for earlier runs that bought no off-topic posts: that could use all of a raised budget.
        checkpoint.off_topic_count = max(
            checkpoint.off_topic_count, int(checkpoint.spent_count * self._off_topic_share) - _MIN_PAGE_SIZE
        )
        #: The pages still to fetch for the gap, as a query and its `next_token`.
        self._pages: deque[tuple[str, str | None]] = deque()
        self._gap_end: StreamPosition | None = None
        self._connected_at = self._next_gap_search_at = self._retry_at = self._pass_started_at = 0.0
        self._backoff = Backoff(clock)

    def record_connection(self) -> None:
        self._checkpoint.open_gap(self._clock.get_time())
        self._pages.clear()
        self._connected_at = self._next_gap_search_at = self._clock.get_monotonic_time()

    def run_due_searches(self) -> None:
        if self._clock.get_monotonic_time() < self._retry_at:
            return
        try:
            while (
                self._checkpoint.gap
                and self._clock.get_monotonic_time() >= self._next_gap_search_at
                and self._get_max_page_size()
            ):
                self._fill_gap(self._checkpoint.gap)
            self._fetch_off_topic()
        except Interruption as interruption:
            seconds = max(self._backoff.record_failure(interruption), 1.0)
            self._retry_at = self._clock.get_monotonic_time() + seconds
            logger.warning("X's search failed: %s. Trying again in %.4g s.", interruption, seconds)

    def _fill_gap(self, gap: StreamPosition) -> None:
        """Fetch the gap's next page."""
        if not self._pages:
            self._start_pass(gap)
        if self._pages:
            query, token = self._pages[0]
            since_id = (self._checkpoint.gap or gap).since_id
            try:
                lines, token = self._fetch(query, self._get_max_page_size(), since_id=since_id, next_token=token)
            except BadRequestError as error:
                logger.warning("%s The posts of that search are missing.", error)
                lines, token = [], None
            self._pages.popleft()
            if token:
                self._pages.append((query, token))
            self._deliver(lines, True)
            self._gap_end = self._gap_end or self._checkpoint.newest
        if not self._pages:
            self._next_gap_search_at = self._connected_at + SEARCH_LAG_SECONDS
            self._checkpoint.gap = self._gap_end if self._pass_started_at < self._next_gap_search_at else None
            self._deliver([], True)

    def _start_pass(self, gap: StreamPosition) -> None:
        if gap.timestamp < (earliest_time := self._clock.get_time() - _MAX_SEARCH_AGE_SECONDS):
            logger.warning("X's search covers only seven days. The last post is older, so some may be missing.")
            self._checkpoint.gap = StreamPosition.from_time(earliest_time)
        self._pages.extend((query, None) for query in self._queries)
        self._pass_started_at, self._gap_end = self._clock.get_monotonic_time(), None

    def _fetch_off_topic(self) -> None:
        deficit = int(self._checkpoint.spent_count * self._off_topic_share) - self._checkpoint.off_topic_count
        if (size := min(deficit, self._get_max_page_size())) < _MIN_PAGE_SIZE:
            return
        try:
            lines, _ = self._fetch(build_off_topic_query(self._settings), size)
        except BadRequestError as error:
            logger.warning("%s %s", error, _OFF_TOPIC_CAVEAT)
            self._save_caveat(_OFF_TOPIC_CAVEAT)
            lines = []
        except (Interruption, FeedError):
            self._save_caveat(_OFF_TOPIC_CAVEAT)
            raise
        if lines:
            self._save_caveat(None)
        self._checkpoint.off_topic_count += size
        self._deliver(lines, False)

    def _get_max_page_size(self) -> int:
        remaining_budget = self._settings.budget - self._checkpoint.spent_count
        return min(remaining_budget, _MAX_PAGE_SIZE) if remaining_budget >= _MIN_PAGE_SIZE else 0

    def _fetch(self, query: str, size: int, **bounds: object) -> tuple[list[bytes], str | None]:
        response = self._client.search_recent_tweets(query, max_results=size, tweet_fields=FIELDS, **bounds)
        page = decode_response(response, _Page)
        self._backoff.reset()
        return [b'{"data":%b}' % post for post in reversed(page.data)], page.meta.next_token
