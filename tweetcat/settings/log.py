"""Settings for the log's location and retention."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from tweetcat.errors import SettingsError
from tweetcat.settings.kafka import KafkaSettings

_KAFKA_RETENTION_HOURS = 168.0


@dataclass(frozen=True)
class LogSettings(KafkaSettings):
    home: Path = Path(".tweetcat")
    kafka: str | None = None
    topic_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "tweetcat"
    #: None means not given: the embedded log follows the policy stored in its home, and Kafka keeps a week.
    retention_hours: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    #: The embedded log's limit on records from live feeds. None means not given, as above.
    retention_mb: Annotated[int, Meta(ge=1, le=10**9)] | None = None

    @property
    def kafka_retention_hours(self) -> float:
        """The retention period of new Kafka topics."""
        return self.retention_hours or _KAFKA_RETENTION_HOURS

    def check_user_topics(self) -> None:
        if bool(self.input_topic) != bool(self.output_topic):
            raise SettingsError("Give both --input-topic and --output-topic, or neither.")
        if self.input_topic and not self.kafka:
            raise SettingsError("--input-topic names a Kafka topic, so give --kafka too.")
        if self.input_topic and self.input_topic == self.output_topic:
            raise SettingsError("--output-topic must differ from --input-topic, or every output would be read again.")
