"""The metrics that are specific to the collector."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tweetcat_collector.intake import CollectionSummary
from tweetcat_collector.live import Cause, LiveFeed


class CollectorMetrics:
    def __init__(self, summary: CollectionSummary, feed: object) -> None:
        self._summary, self._feed = summary, feed

    def collect(self) -> Iterator[Metric]:
        yield CounterMetricFamily("tweetcat_deletions", "Deletions passed on.", self._summary.deletion_count)
        if not isinstance(feed := self._feed, LiveFeed):
            return
        yield GaugeMetricFamily(
            "tweetcat_feed_last_event_timestamp_seconds", "When the feed last sent anything.", feed.last_event_at
        )
        reconnect_counts = CounterMetricFamily(
            "tweetcat_feed_reconnects", "Connections lost or refused.", labels=["cause"]
        )
        for cause in get_args(Cause):
            reconnect_counts.add_metric([cause], feed.reconnect_counts[cause])
        yield reconnect_counts
        if feed.budget:
            spent_count, max_count = feed.budget
            yield GaugeMetricFamily("tweetcat_feed_budget_posts", "The maximum number of posts to pay for.", max_count)
            yield GaugeMetricFamily("tweetcat_feed_budget_spent_posts", "Posts paid for, over all runs.", spent_count)
