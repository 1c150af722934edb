"""The log that connects the services: SQLite on one machine, or Apache Kafka."""

from tweetcat.log.base import (
    Batch,
    Consumer,
    Log,
    Outputs,
    Position,
    Reader,
    Record,
    Relay,
    RetentionPolicy,
    Table,
    TableName,
    Topic,
    Writer,
)
from tweetcat.settings.log import LogSettings

__all__ = [
    "Batch",
    "Consumer",
    "Log",
    "Outputs",
    "Position",
    "Reader",
    "Record",
    "Relay",
    "RetentionPolicy",
    "Table",
    "TableName",
    "Topic",
    "Writer",
    "open_log",
]


def open_log(settings: LogSettings) -> Log:
    """Open the log that `settings` selects, creating it if necessary."""
    if settings.kafka:
        from tweetcat.log.kafka import KafkaLog

        return KafkaLog(settings)
    from tweetcat.log.sqlite import SqliteLog

    return SqliteLog(settings)
