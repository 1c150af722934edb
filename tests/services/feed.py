"""Synthetic feeds whose topics can be learned, and helpers that append them to a log."""

import json
import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from tweetcat.control.registry import Registry
from tweetcat.log import Topic
from tweetcat.records import Post, encode

START = datetime(2024, 3, 1, tzinfo=UTC)
TOPICS = {
    "golf": ["putt", "fairway", "birdie", "bunker", "caddie", "tee"],
    "baking": ["oven", "dough", "flour", "yeast", "crust", "loaf"],
    "storm": ["thunder", "flood", "gale", "rain", "lightning", "hail"],
    "books": ["novel", "chapter", "author", "library", "plot", "poem"],
}
_SYLLABLES = ["ba", "ko", "mi", "nu", "pe", "ra", "si", "tu", "vo", "ze"]

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def make_post(number, text, tags=(), author=None):
    return Post(
        id=str(1000 + number),
        source="x",
        text=" ".join([text, *(f"#{tag}" for tag in tags)]),
        created_at=START + timedelta(minutes=10 * number),
        author_id=author or f"account{number % 40}",
        hashtags=tuple(tags),
    )


def make_feed(count, first=0, topics=TOPICS, random_tags=False):
    """Posts ten minutes apart. With `random_tags`, nothing in a post or its author tells its tag."""
    posts = []
    for number in range(first, first + count):
        generator = random.Random(number)
        topic = generator.choice(list(topics))
        filler = ["".join(generator.choices(_SYLLABLES, k=4)) for _ in range(3)]
        tag = generator.choice(list(topics)) if random_tags else topic
        posts.append(
            make_post(number, " ".join(["what a day for", *generator.sample(topics[topic], 3), *filler]), [tag])
        )
    return posts


def write_tweets(path, posts):
    tweets = (
        {"id": item.id, "text": item.text, "lang": "en", "author_id": item.author_id}
        | ({"created_at": item.created_at.isoformat()} if item.created_at else {})
        for item in posts
    )
    path.write_text("".join(json.dumps(tweet) + "\n" for tweet in tweets))
    return path


def append_records(log, topic, records):
    """Append records, or raw values, and wait until a reader can see them."""
    pairs = [(item.id, encode(item)) if hasattr(item, "id") else (None, item) for item in records]
    with log.open_writer("test") as writer:
        writer.append({topic: pairs})
    read_values(log, topic)


def read_values(log, topic):
    record_values = []
    with log.reader(topic) as reader:
        while reader.lag():
            record_values += reader.read(10_000, 1).values
    return record_values


def read_records(log, topic=Topic.LABELED):
    return [msgspec.json.decode(value) for value in read_values(log, topic)]


def publish_model(log, stored, scratch, keep=10):
    registry = Registry(log)
    with log.open_writer("publisher") as writer:
        return registry.publish(registry.upload(stored, scratch), writer, keep)
