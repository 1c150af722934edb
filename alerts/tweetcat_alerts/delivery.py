"""Deliver the alerts topic to the webhook, in order and at most once."""

import logging
from collections.abc import Callable

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from tweetcat.control.checkpoints import ALERT_DELIVERY_POSITION
from tweetcat.control.erasure import exclude_deleted_posts
from tweetcat.control.feedback import read_categories
from tweetcat.log import Log, Position, Topic, Writer
from tweetcat.records import decode_records
from tweetcat.runtime.clock import Clock
from tweetcat.runtime.terminal import make_printable
from tweetcat.trends.alerts import Alert, rename_alert
from tweetcat_alerts.outcomes import DELIVERY_STATUS, MAX_ALERT_AGE_SECONDS, DeliveryStatus, is_recent_alert
from tweetcat_alerts.webhook import DeliveryError, RetryableDeliveryError, Webhook

logger = logging.getLogger(__name__)

#: Slack accepts one message per second.
_MIN_INTERVAL_SECONDS = 1.0
_BACKOFF = wait_exponential(min=_MIN_INTERVAL_SECONDS, max=300)


class Delivery:
    """`sleep` is called between attempts with a number of seconds. If it raises, the next process retries the alert."""

    def __init__(
        self, log: Log, writer: Writer, webhook: Webhook, clock: Clock, sleep: Callable[[float], None]
    ) -> None:
        #: The error of the latest attempt, if it failed.
        self.error: str | None = None
        self._log, self._writer, self._webhook, self._clock, self._sleep = log, writer, webhook, clock, sleep
        self._status = DELIVERY_STATUS.read(log) or DeliveryStatus()
        self._reader = log.reader(Topic.ALERTS, ALERT_DELIVERY_POSITION.read(log))
        self._retrying = Retrying(
            retry=retry_if_exception_type(RetryableDeliveryError),
            wait=_get_retry_delay,
            before_sleep=self._log_retry,
            sleep=sleep,
        )

    def deliver_pending(self) -> None:
        """Send every recent alert that the topic holds, retrying each until it succeeds or fails permanently."""
        while True:
            start = self._reader.position
            if not (batch := self._reader.read(1, 0.01)):
                return
            for alert in decode_records(batch.values, Alert):
                if is_recent_alert(alert, self._clock):
                    self._deliver(alert, batch.offsets[0], start)

    def close(self) -> None:
        self._reader.close()

    def _deliver(self, alert: Alert, offset: int, start: Position) -> None:
        try:
            self._retrying(self._send, alert, start)
            self.error = None
            self._status.record_outcome(offset)
        except DeliveryError as error:
            logger.error("Gave up on the alert for %s: %s.", make_printable(alert.category), error)
            self.error = f"gave up on an alert: {error}"
            self._status.record_outcome(offset, str(error))
        self._writer.append({}, DELIVERY_STATUS.encode(self._status))
        self._sleep(_MIN_INTERVAL_SECONDS)

    def _send(self, alert: Alert, start: Position) -> None:
        if not is_recent_alert(alert, self._clock):
            raise DeliveryError("it is over six hours old")
        alert.examples = exclude_deleted_posts(self._log, alert.examples)
        renamed_alert = rename_alert(alert, read_categories(self._log))
        # A webhook cannot detect a duplicate, so the position is committed before the request, and rewound to `start`
        # only after a definite failure. A crash between the two loses the message instead of duplicating it.
        self._commit_position(self._reader.position)
        try:
            self._webhook.send(renamed_alert)
        except RetryableDeliveryError as error:
            self.error = self._status.retry_reason = str(error)
            self._commit_position(start)
            raise

    def _log_retry(self, attempt: RetryCallState) -> None:
        category, delay = make_printable(attempt.args[0].category), attempt.upcoming_sleep
        logger.warning("The alert for %s will be sent again in %.0f s: %s.", category, delay, self.error)

    def _commit_position(self, position: Position) -> None:
        self._writer.append({}, ALERT_DELIVERY_POSITION.encode(position) | DELIVERY_STATUS.encode(self._status))


def _get_retry_delay(attempt: RetryCallState) -> float:
    error = attempt.outcome and attempt.outcome.exception()
    assert isinstance(error, RetryableDeliveryError)
    return min(max(_BACKOFF(attempt), error.retry_after_seconds), MAX_ALERT_AGE_SECONDS)
