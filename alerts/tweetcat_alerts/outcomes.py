"""The outcome of each delivery, by which `run` waits for its alerts and reports those that were not sent."""

import threading

import msgspec

from tweetcat.control.checkpoints import ALERT_DELIVERY_POSITION
from tweetcat.control.store import StoredValue, make_json_codec
from tweetcat.formatting import format_count
from tweetcat.log import Log, Position, Topic
from tweetcat.records import decode_records
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.runtime.terminal import make_printable
from tweetcat.trends.alerts import Alert

#: Older alerts are neither sent nor logged, so that a replayed archive does not flood the channel and the terminal.
MAX_ALERT_AGE_SECONDS = 6 * 3600
#: How long `wait_for_delivery` waits for the next outcome.
STALL_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.05
_MAX_FAILURES = 1000


class DeliveryStatus(msgspec.Struct):
    #: The offset of the last alert that was sent or given up. The alerts topic has one partition.
    settled_offset: int = -1
    #: The reason for each of the latest alerts that were given up, by offset.
    failures: dict[int, str] = {}
    #: Why the next alert is being retried.
    retry_reason: str | None = None

    def record_outcome(self, offset: int, failure: str | None = None) -> None:
        self.settled_offset, self.retry_reason = offset, None
        if failure:
            self.failures = dict([*self.failures.items(), (offset, failure)][-_MAX_FAILURES:])


DELIVERY_STATUS = StoredValue("alerts/delivery-status", make_json_codec(DeliveryStatus))


def is_recent_alert(alert: Alert, clock: Clock) -> bool:
    return clock.get_time() - alert.at.timestamp() < MAX_ALERT_AGE_SECONDS


def wait_for_delivery(log: Log, start: Position, stopping: threading.Event, clock: Clock = SYSTEM_CLOCK) -> list[str]:
    """Wait until the alerts from `start` on, and any earlier ones that are pending, are sent or given up.

    Return a line for each that was not sent. The wait ends after `STALL_TIMEOUT_SECONDS` with no outcome.
    """
    start_offset = start.get(0, 0)
    pending_offset = (ALERT_DELIVERY_POSITION.read(log) or {}).get(0, 0)
    alerts = _read_alerts(log, min(start_offset, pending_offset), clock)
    recent_alerts = {offset: alert for offset, alert in alerts.items() if is_recent_alert(alert, clock)}
    status = _wait_for_offset(log, max(recent_alerts, default=-1), stopping, clock)
    pending_reason = f"{status.retry_reason or 'it is still queued'}. The next run tries again"
    lines = [
        f"The alert for {make_printable(alert.category)} at {alert.at:%Y-%m-%d %H:%M} UTC was not sent: {reason}."
        for offset, alert in recent_alerts.items()
        if (reason := pending_reason if offset > status.settled_offset else status.failures.get(offset))
    ]
    if old_count := sum(offset >= start_offset for offset in alerts.keys() - recent_alerts.keys()):
        lines.append(f"Did not send {format_count(old_count, 'alert')} about posts that are over six hours old.")
    return lines


def _read_alerts(log: Log, start_offset: int, clock: Clock) -> dict[int, Alert]:
    """Return them by offset. The timeout covers another program's open Kafka transaction."""
    alerts, deadline = {}, clock.get_monotonic_time() + STALL_TIMEOUT_SECONDS
    with log.reader(Topic.ALERTS, {0: start_offset} if start_offset else None) as reader:
        while reader.lag() and clock.get_monotonic_time() < deadline:
            batch = reader.read(1_000, 0.2)
            for offset, value in zip(batch.offsets, batch.values, strict=True):
                for alert in decode_records([value], Alert):
                    alerts[offset] = alert
    return alerts


def _wait_for_offset(log: Log, offset: int, stopping: threading.Event, clock: Clock) -> DeliveryStatus:
    settled_offset, progressed_at = -1, clock.get_monotonic_time()
    while (status := DELIVERY_STATUS.read(log) or DeliveryStatus()).settled_offset < offset:
        if status.settled_offset != settled_offset:
            settled_offset, progressed_at = status.settled_offset, clock.get_monotonic_time()
        if clock.get_monotonic_time() > progressed_at + STALL_TIMEOUT_SECONDS or stopping.wait(_POLL_SECONDS):
            break
    return status
