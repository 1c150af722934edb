"""What a careful engineer would write in tweetcat's place: `python -m benchmarks.peers.scripts NAME ARGUMENT...`.

Each batches its work and imports only what it uses. The workers deliver at least once, which is less work than
exactly once. Those that leave their start-up out of the timing print their posts and CPU seconds.
"""

import gc
import gzip
import json
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from benchmarks.peers.cleaning import HASHTAG

BATCH_SIZE = 5000
_PRODUCER = {"linger_ms": 100, "batch_size": 900_000}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def read_batches(path: str) -> Iterator[list[bytes]]:
    with open(path, "rb") as lines:  # noqa: PTH123
        while batch := list(islice(lines, BATCH_SIZE)):
            yield batch


def _load_labeler(model_path: str, is_nested: bool = False) -> Callable[[list[bytes]], list[bytes]]:
    """With `is_nested`, the labels go in a `tweetcat` object, as on a user's own topic."""
    from benchmarks.peers import fast_text

    model = fast_text.load(model_path)

    def label(lines: list[bytes]) -> list[bytes]:
        rows = [json.loads(line.decode()) for line in lines]
        for row, names, scores in zip(rows, *fast_text.predict(model, [row["text"] for row in rows]), strict=True):
            labels = [
                {"label": name.removeprefix(fast_text.PREFIX), "score": round(score, 4)}
                for name, score in zip(names, scores.tolist(), strict=True)
                if name != fast_text.NONE
            ]
            if is_nested:
                row["tweetcat"] = {"labels": labels, "model": "1", "named_model": None}
            else:
                row["labels"] = labels
        return [_encode(row).encode() for row in rows]

    return label


def score(model_path: str, path: str) -> None:
    from benchmarks.peers import fast_text

    model, posts, seconds = fast_text.load(model_path), 0, 0.0
    for lines in read_batches(path):
        texts = [json.loads(line)["text"] for line in lines]
        start = time.process_time()
        fast_text.predict(model, texts)
        posts, seconds = posts + len(texts), seconds + time.process_time() - start
    print(posts, seconds)


def classify(model_path: str, path: str) -> None:
    label = _load_labeler(model_path)
    for lines in read_batches(path):
        sys.stdout.buffer.write(b"\n".join(label(lines)) + b"\n")


def collect(broker: str, topic: str, *paths: str) -> None:
    """It passes each line on as it is, and keeps neither its position nor the ids that it has seen."""
    from kafka import KafkaProducer

    producer, kept_count = KafkaProducer(bootstrap_servers=broker, **_PRODUCER), 0
    for path in paths:
        with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as lines:
            for line in lines:
                row = json.loads(line)
                if row["lang"] == "en" and "#" in row["text"] and HASHTAG.search(row["text"]):
                    producer.send(topic, line.encode(), row["id"].encode())
                    kept_count += 1
    producer.close()
    print(kept_count)


def run_kafka_python_worker(model_path: str, broker: str, source: str, target: str, count: str) -> None:
    from kafka import KafkaConsumer, KafkaProducer

    label, producer = _load_labeler(model_path), KafkaProducer(bootstrap_servers=broker, **_PRODUCER)
    options = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "max_poll_records": BATCH_SIZE}
    consumer = KafkaConsumer(source, bootstrap_servers=broker, group_id="kafka-python", **options)

    def process_batch() -> int:
        if records := [record for partition_records in consumer.poll(1000).values() for record in partition_records]:
            for record, value in zip(records, label([record.value for record in records]), strict=True):
                producer.send(target, value, record.key)
            producer.flush()
            consumer.commit()
        return len(records)

    _time_batches(process_batch, int(count))
    consumer.close()
    producer.close()


def run_confluent_worker(model_path: str, broker: str, source: str, target: str, count: str) -> None:
    from confluent_kafka import Consumer, Producer

    label, producer = _load_labeler(model_path), Producer({"bootstrap.servers": broker, "linger.ms": 100})
    options = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 50}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": "confluent", **options})
    consumer.subscribe([source])

    def process_batch() -> int:
        if records := consumer.consume(BATCH_SIZE, 1):
            for record, value in zip(records, label([record.value() for record in records]), strict=True):
                producer.produce(target, value, record.key())
            producer.flush()
            consumer.commit(asynchronous=False)
        return len(records)

    _time_batches(process_batch, int(count))
    consumer.close()


def run_confluent_relay(model_path: str, broker: str, source: str, target: str, count: str) -> None:
    """The job of `--input-topic`: keys, headers, partitions and tombstones are kept, exactly once and compressed."""
    from confluent_kafka import Consumer, Producer

    label = _load_labeler(model_path, is_nested=True)
    options = {"linger.ms": 100, "batch.size": 900_000, "compression.type": "zstd", "compression.level": 1}
    producer: Any = Producer({"bootstrap.servers": broker, "transactional.id": target, **options})
    producer.init_transactions()
    options = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 50}
    consumer: Any = Consumer({"bootstrap.servers": broker, "group.id": target, **options})
    consumer.subscribe([source])

    def process_batch() -> int:
        if records := consumer.consume(BATCH_SIZE, 1):
            values = [record.value() for record in records]
            labeled_values = iter(label(list(filter(None, values))))
            producer.begin_transaction()
            for record, value in zip(records, values, strict=True):
                output = value and next(labeled_values)
                producer.produce(target, output, record.key(), record.partition(), headers=record.headers())
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.commit_transaction()
        return len(records)

    _time_batches(process_batch, int(count))
    consumer.close()


def _time_batches(process_batch: Callable[[], int], count: int) -> None:
    """From the end of the first batch."""
    while not (first_count := process_batch()):
        pass
    start, processed_count = time.process_time(), first_count
    while processed_count < count:
        processed_count += process_batch()
    print(processed_count - first_count, time.process_time() - start)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # As tweetcat's commands do.
    scripts = score, classify, collect, run_kafka_python_worker, run_confluent_worker, run_confluent_relay
    {script.__name__: script for script in scripts}[sys.argv[1]](*sys.argv[2:])
