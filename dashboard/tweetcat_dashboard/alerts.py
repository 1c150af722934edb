"""The latest alerts, read from their topic."""

from dataclasses import dataclass

from msgspec.structs import replace

from tweetcat.log import Log, Reader, Topic
from tweetcat.records import decode_records
from tweetcat.trends.alerts import Alert

MAX_ALERTS = 1000


@dataclass(frozen=True)
class CachedAlert:
    #: Has no examples. Their text is stored only in the history, where deletions remove it.
    alert: Alert
    example_ids: list[str]


class AlertFollower:
    def __init__(self, log: Log) -> None:
        self.newest_first: list[CachedAlert] = []
        self._log = log
        self._reader: Reader | None = None

    def poll(self) -> bool:
        """Read new alerts, and return whether there were any."""
        self._reader = self._reader or self._log.reader(Topic.ALERTS)
        batch = self._reader.read(MAX_ALERTS, 0.01)
        added = [
            CachedAlert(replace(alert, examples=[]), [post.id for post in alert.examples])
            for alert in decode_records(batch.values, Alert)
        ]
        self.newest_first = [*reversed(added), *self.newest_first][:MAX_ALERTS]
        return bool(batch)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
