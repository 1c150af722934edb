"""Settings for Kafka's connection and new topics."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

_TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    kafka_client: Literal["librdkafka", "kafka-python"] = "librdkafka"
    #: Further properties for that client, each as NAME=VALUE. `${VARIABLE}` in a value is read from the environment.
    kafka_properties: tuple[str, ...] = ()

    #: For new topics. The number of partitions is the maximum number of active workers.
    kafka_partitions: Annotated[int, Meta(ge=1, le=1000)] = 6
    #: None is three, or the number of brokers if there are fewer.
    kafka_replicas: Annotated[int, Meta(ge=1, le=100)] | None = None
    #: How long a running service waits for an unreachable broker.
    kafka_outage_seconds: Annotated[float, Meta(gt=0)] = 120.0

    #: The user's own topics, which workers then read and write in place of the posts topic.
    input_topic: _TopicName | None = None
    output_topic: _TopicName | None = None

    #: Naming any of the files also turns TLS on.
    kafka_tls: bool = False
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_key_password: str | None = field(default=None, repr=False)
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str | None = None
    kafka_password: str | None = field(default=None, repr=False)
