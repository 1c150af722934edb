"""A worker's metrics. Only the largest categories get series, which bounds their cardinality."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tweetcat.control.follower import ModelFollower
from tweetcat.models.counts import OTHER, sum_counts
from tweetcat_worker.accuracy import RollingAccuracy

_MAX_LISTED_CATEGORIES = 20
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_SCORES = {"precision": "precision", "recall": "recall", "f05": "F0.5"}


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry, models: ModelFollower, accuracy: RollingAccuracy) -> None:
        self._models, self._accuracy = models, accuracy
        self.latency = Histogram(
            "tweetcat_label_latency_seconds",
            "From the append of a batch's oldest post to the commit of its labels.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.oldest_unread = Gauge(
            "tweetcat_oldest_unread_seconds", "How long the posts now being read have waited.", registry=registry
        )
        self._named_labels = Counter(
            "tweetcat_named_labels", "Posts that got a named category.", ["category"], registry=registry
        )
        registry.register(self)

    def count_named_labels(self, counts: Mapping[str, int]) -> None:
        for category, posts in counts.items():
            self._named_labels.labels(category).inc(posts)

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_model_metrics()
        totals = self._accuracy.totals
        yield CounterMetricFamily(
            "tweetcat_live_hits", "Labels that a hidden hashtag confirmed.", totals.true_positives
        )
        yield CounterMetricFamily(
            "tweetcat_live_said", "Labels given to posts with their tags hidden.", totals.predicted
        )
        yield CounterMetricFamily("tweetcat_live_true", "Hashtags that were hidden from the model.", totals.support)
        yield from self._collect_accuracy_metrics()

    def _collect_model_metrics(self) -> Iterator[Metric]:
        models, version = self._models, self._models.version
        yield GaugeMetricFamily(
            "tweetcat_model_version", "0 with none, and -1 for the user's own.", version.number if version else 0
        )
        yield GaugeMetricFamily("tweetcat_model_pinned", "1 if the model is pinned.", models.pinned)
        yield CounterMetricFamily("tweetcat_model_load_failures", "Failed loads of a model.", models.load_failures)
        if version:
            name = "tweetcat_model_published_timestamp_seconds"
            yield GaugeMetricFamily(name, "When the model in use was published.", version.published_at)
        named = models.named_version
        yield GaugeMetricFamily("tweetcat_named_model_version", "0 with none.", named.number if named else 0)
        if named:
            name = "tweetcat_named_model_published_timestamp_seconds"
            yield GaugeMetricFamily(name, "When the named categories' model was published.", named.published_at)

    def _collect_accuracy_metrics(self) -> Iterator[Metric]:
        counts = self._accuracy.get_counts(_MAX_LISTED_CATEGORIES)
        if not counts:
            return
        overall = sum_counts(counts.values())
        counts.pop(OTHER, None)
        for score, title in _SCORES.items():
            documentation = f"Rolling {title} on hashtagged posts, with their tags hidden."
            yield GaugeMetricFamily(f"tweetcat_live_{score}", documentation, getattr(overall, score))
            by_category = GaugeMetricFamily(f"tweetcat_category_{score}", documentation, labels=["category"])
            for category, category_counts in counts.items():
                by_category.add_metric([category], getattr(category_counts, score))
            yield by_category
