import json

from tests.support import wait_until
from tweetcat.log import Topic


def make_posts(numbers, author="a"):
    return [
        (str(n), json.dumps({"id": str(n), "text": f"words-of-{n}.", "author_id": author}).encode()) for n in numbers
    ]


def append_records(log, records, topic=Topic.POSTS):
    with log.open_writer("test") as writer:
        return writer.append({topic: records})


def drain(source):
    values = []
    while source.lag():
        values += source.read(1000, 0.2).values
    return values


def read_topic(log, topic=Topic.POSTS):
    with log.reader(topic) as reader:
        return drain(reader)


def parse_sorted_ids(values):
    return sorted(int(json.loads(value)["id"]) for value in values)


def read_next_batch(source, limit=1000):
    return wait_until(lambda: source.read(limit, 0.2), "a batch")


def make_labeled_outputs(batch):
    return {Topic.LABELED: [(json.loads(value)["id"], value) for value in batch.values]}


def copy_all(log, consumer, limit=1000):
    while log.lag(Topic.POSTS, "workers"):
        if batch := consumer.read(limit, 0.2):
            consumer.commit(make_labeled_outputs(batch))
