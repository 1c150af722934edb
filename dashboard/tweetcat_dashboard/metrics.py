"""The dashboard's per-category metric. Only the largest categories get a series, which bounds its cardinality."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from tweetcat_dashboard.history import trends
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.periods import TimeRange, find_period

MAX_SERIES = 10


class LargestCategoriesCollector:
    def __init__(self, history: History) -> None:
        self._history = history

    def collect(self) -> Iterator[Metric]:
        with self._history.open_snapshot() as db:
            period = find_period(db, TimeRange("24h"))
            categories = trends.list_categories(db, period) if period else []
        description = "Posts with each of the largest labels, in the 24 hours up to the newest post."
        family = GaugeMetricFamily("tweetcat_top_category_posts", description, labels=["category"])
        for category in categories[:MAX_SERIES]:
            family.add_metric([category.name], category.posts)
        yield family
