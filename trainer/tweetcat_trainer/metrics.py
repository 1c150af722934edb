"""The trainer's metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tweetcat.control.llm.status import LlmStatus
from tweetcat.training.scheduler import RefitScheduler
from tweetcat_trainer.intake import WindowFeeder
from tweetcat_trainer.llm_rounds import LlmRounds

_OUTCOMES = ("published", "refused", "too_little_data", "failed")


class TrainerMetrics:
    def __init__(
        self, feeder: WindowFeeder, hashtag_scheduler: RefitScheduler, named_scheduler: RefitScheduler, llm: LlmRounds
    ) -> None:
        self._feeder, self._llm = feeder, llm
        self._schedulers = {"tweetcat_refit": hashtag_scheduler, "tweetcat_named_refit": named_scheduler}
        self._initial_lesson = feeder.checkpoint.last_lesson

    def collect(self) -> Iterator[Metric]:
        feeder, hashtags, named = self._feeder, self._feeder.hashtags, self._feeder.named
        for name, documentation, value in (
            ("window_posts", "Posts in the window.", len(hashtags.buffer)),
            ("categories", "Categories that have an SVM.", len(hashtags.categories.names)),
            ("learned_share", "The share of posts that is learned from.", feeder.throttle.share),
            ("named_categories", "Named categories.", len(named.definitions)),
            ("pool_posts", "Posts in the pool.", len(named.buffer)),
            ("embedded_posts", "Posts that have a transformer's vector.", len(named.vectors)),
            ("encoder_missing", "1 if an encoder is disabled or unavailable.", named.encoder_loader.is_missing),
        ):
            yield GaugeMetricFamily(f"tweetcat_{name}", documentation, value)
        lesson_count = feeder.checkpoint.last_lesson - self._initial_lesson
        yield CounterMetricFamily("tweetcat_lessons", "Lessons sent to the workers.", lesson_count)
        yield CounterMetricFamily("tweetcat_forgotten_posts", "Deleted posts dropped.", feeder.deleted_count)
        verdicts = GaugeMetricFamily("tweetcat_verdicts", "Judged posts, by use.", labels=["use"])
        verdicts.add_metric(["training"], len(named.verdicts))
        verdicts.add_metric(["sample"], sum(judged.sampled for judged in named.feedback.judged.values()))
        yield verdicts
        for prefix, scheduler in self._schedulers.items():
            refits = CounterMetricFamily(f"{prefix}s", "Refits, by outcome.", labels=["outcome"])
            for outcome in _OUTCOMES:
                refits.add_metric([outcome], scheduler.outcome_counts[outcome])
            yield refits
            seconds = scheduler.last_duration_seconds
            yield GaugeMetricFamily(f"{prefix}_duration_seconds", "The duration of the last refit.", seconds)
        if status := self._llm.status:
            yield from _collect_llm_metrics(status)


def _collect_llm_metrics(status: LlmStatus) -> Iterator[Metric]:
    yield CounterMetricFamily("tweetcat_llm_posts", "Posts sent to the LLM.", status.posts)
    tokens = CounterMetricFamily("tweetcat_llm_tokens", "Tokens that the LLM's server reported.", labels=["kind"])
    tokens.add_metric(["prompt"], status.prompt_tokens)
    tokens.add_metric(["completion"], status.completion_tokens)
    yield tokens
    for name, documentation, value in (
        ("budget_posts", "The most posts to send in this budget period.", status.budget),
        ("budget_used_posts", "Posts sent in this budget period.", status.budget_used),
        ("agreement", "The student's agreement with the LLM on held-out answers.", status.agreement),
        ("plateaued", "1 if more answers have stopped raising the agreement.", status.plateaued),
        ("failing", "1 while the trainer is learning without the LLM.", status.problem is not None),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"tweetcat_llm_{name}", documentation, value)
