"""The alert service's loop: count labelled posts, write alerts, and deliver them."""

import logging
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial

from msgspec import UnsetType

from tweetcat.control.checkpoints import ALERT_CHECKED_POSITION
from tweetcat.control.erased_hashtags import ErasedHashtagsFollower
from tweetcat.control.erasure import exclude_deleted_posts
from tweetcat.control.feedback import read_categories
from tweetcat.control.reports import WORKERS_GROUP, read_reports
from tweetcat.control.service import Service
from tweetcat.log import Log, Position, Topic, Writer, open_log
from tweetcat.records import LabeledPost, decode_records
from tweetcat.runtime.terminal import make_printable
from tweetcat.settings import Settings
from tweetcat.trends.alerts import Alert, describe_alert
from tweetcat.trends.spikes import SpikeDetector
from tweetcat_alerts.checkpoints import DetectorCheckpoints
from tweetcat_alerts.delivery import Delivery
from tweetcat_alerts.outcomes import is_recent_alert
from tweetcat_alerts.webhook import Webhook

logger = logging.getLogger(__name__)

NAME = "alerts"
_BATCH_RECORDS = 5_000
_CHECKPOINT_SECONDS = 10.0
_CATEGORIES_TTL_SECONDS = _ERASURES_POLL_SECONDS = 1.0
#: The author's device sets a post's time, and a time in the future would stall the detector's event time.
_MAX_CLOCK_SKEW_SECONDS = 300


class _StopRequested(Exception):
    pass


def run_alerts(settings: Settings, port: int | None = None) -> None:
    webhook = Webhook(settings.alert_webhook) if settings.alert_webhook else None
    with ExitStack() as stack, suppress(_StopRequested):
        log = stack.enter_context(open_log(settings))
        writer = stack.enter_context(log.open_writer(NAME))
        service = stack.enter_context(Service(NAME, log, settings, port))
        watcher = stack.enter_context(closing(SpikeWatcher(log, writer, service, settings)))

        def watch_for(seconds: float) -> None:
            """Run at least one step. The delivery sleeps with this, so detection continues during a backoff."""
            deadline = service.clock.get_monotonic_time() + seconds
            while not service.stopping.is_set():
                service.report.message = (delivery and delivery.error) or "watching for spikes"
                watcher.step()
                if service.clock.get_monotonic_time() >= deadline:
                    return
            raise _StopRequested

        delivery = webhook and stack.enter_context(closing(Delivery(log, writer, webhook, service.clock, watch_for)))
        while True:
            watch_for(0)
            if delivery:
                delivery.deliver_pending()


class SpikeWatcher:
    """Alerts are written atomically with the counts and the position, so a crash neither loses nor repeats one."""

    def __init__(self, log: Log, writer: Writer, service: Service, settings: Settings) -> None:
        self._log, self._writer, self._service, self._clock = log, writer, service, service.clock
        self._checkpoints = DetectorCheckpoints(log, writer)
        self._erased_hashtags, self._erasures_poll_at = ErasedHashtagsFollower(log), 0.0
        state, position = self._checkpoints.load()
        self._create_detector = partial(
            SpikeDetector, settings.alert_min_share, filter_deleted=partial(exclude_deleted_posts, log)
        )
        self._detector = self._create_detector(state)
        self._update_categories()
        self._reader = log.reader(Topic.LABELED, position)
        self._saved_at, self._has_unchecked_posts = self._clock.get_monotonic_time(), False
        self._checked_position: Position | None = None
        self._named_models: set[str | UnsetType] = set()

    def step(self, timeout: float = 0.2) -> None:
        batch = self._reader.read(_BATCH_RECORDS, timeout)
        posts = list(decode_records(batch.values, LabeledPost))
        is_due = self._clock.get_monotonic_time() - self._saved_at > _CHECKPOINT_SECONDS
        if batch:
            self._has_unchecked_posts = True
            self._rename_labels(posts)
            if (alerts := self._detector.add(self._exclude_future_posts(posts))) or is_due:
                self._save(alerts)
        elif self._reader.position != self._checked_position and (is_due or self._has_input_ended()):
            self._check_latest_posts()
        self._remove_erased_hashtags()
        self._service.count_posts(len(posts))
        self._service.sample_lag(self._reader.lag, progressed=bool(batch))
        self._service.linger_after_small_batch(len(batch), _BATCH_RECORDS)

    def close(self) -> None:
        self._reader.close()

    def _remove_erased_hashtags(self) -> None:
        if (now := self._clock.get_monotonic_time()) >= self._erasures_poll_at:
            self._erasures_poll_at = now + _ERASURES_POLL_SECONDS
            if erased := self._erased_hashtags.poll():
                self._checkpoints.remove_hashtags(self._detector.state, erased)
                self._save([])

    def _update_categories(self) -> None:
        self._categories, self._categories_read_at = read_categories(self._log), self._clock.get_monotonic_time()
        if self._checkpoints.rename_categories(self._detector.state, self._categories):
            self._detector = self._create_detector(self._detector.state)  # Its recent posts have the old names.

    def _rename_labels(self, posts: list[LabeledPost]) -> None:
        """Otherwise a renamed category would have no baseline, and no cooldown."""
        # A post from a model that was fitted after a rename must not be counted before that rename is applied.
        named_models = {post.named_model for post in posts} - self._named_models
        if named_models or self._clock.get_monotonic_time() > self._categories_read_at + _CATEGORIES_TTL_SECONDS:
            self._named_models = {post.named_model for post in posts}
            self._update_categories()
        for post in posts if self._categories.has_renames else ():
            self._categories.rename_labels(post)

    def _has_input_ended(self) -> bool:
        """`run` waits for the last check, so that is not delayed by `_CHECKPOINT_SECONDS`."""
        is_collecting = any(report.alive for report in read_reports(self._log, "collector", self._clock))
        return not is_collecting and not self._log.lag(Topic.POSTS, WORKERS_GROUP)

    def _check_latest_posts(self) -> None:
        """The detector checks when a later post arrives, which does not happen on a feed that has paused or ended."""
        if self._has_unchecked_posts:
            self._save(self._detector.check())
            self._has_unchecked_posts = False
        # The end offsets can exceed the reader's position after retention. They are read before the lag, which proves
        # that no record precedes them.
        end = self._log.get_end_position(Topic.LABELED)
        if not self._reader.lag():
            self._writer.append({}, ALERT_CHECKED_POSITION.encode(end))
            self._checked_position = self._reader.position

    def _save(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            category = self._categories.find_by_current_name(alert.category)
            alert.category_id = category.id if category and not category.is_deleted else None
        self._checkpoints.save(self._detector.state, self._reader.position, alerts)
        self._saved_at = self._clock.get_monotonic_time()
        for alert in alerts:
            if is_recent_alert(alert, self._clock):
                logger.info("Alert: %s", make_printable(describe_alert(alert)))

    def _exclude_future_posts(self, posts: list[LabeledPost]) -> list[LabeledPost]:
        limit = datetime.fromtimestamp(self._clock.get_time() + _MAX_CLOCK_SKEW_SECONDS, UTC)
        return [
            post
            for post in posts
            if post.created_at and post.created_at.replace(tzinfo=post.created_at.tzinfo or UTC) <= limit
        ]
