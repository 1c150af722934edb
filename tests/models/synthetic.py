"""Synthetic posts with known topics."""

import random
from datetime import UTC, datetime, timedelta

from tweetcat.records import Post

TOPICS = {
    "golf": "birdie putter fairway caddie bunker tee eagle green",
    "baking": "sourdough oven flour crumb yeast knead loaf butter",
    "space": "orbit rocket telescope comet lunar booster nebula launch",
    "rain": "drizzle umbrella puddle downpour soaked cloudy thunder gutter",
}
FILLER = [f"{first}{second}" for first in ("ba", "ko", "mi", "ru", "ze", "ta") for second in range(40)]
START = datetime(2024, 3, 1, tzinfo=UTC)


def make_post(text, number=0, author=None, seconds=None):
    created_at = None if seconds is None else START + timedelta(seconds=seconds)
    return Post(id=str(number), text=text, author_id=author, created_at=created_at)


def make_feed(count, seed=0, gap=300.0, noise=0.0, topics=TOPICS):
    """Return posts of two topical and six filler words, and their labels. A fraction `noise` is labelled at random."""
    generator = random.Random(seed)
    posts, labels = [], []
    for number in range(count):
        topic = generator.choice(list(topics))
        words = generator.sample(topics[topic].split(), 2) + generator.sample(FILLER, 6)
        generator.shuffle(words)
        label = generator.choice(list(topics)) if generator.random() < noise else topic
        posts.append(make_post(" ".join(words), number, str(generator.randrange(60)), gap and number * gap))
        labels.append([label])
    return posts, labels


def measure_precision_and_recall(model, posts, labels):
    predicted = model.predict(posts).to_label_lists()
    true_positives = sum(
        len(set(predicted_labels) & set(true_labels))
        for predicted_labels, true_labels in zip(predicted, labels, strict=True)
    )
    return true_positives / max(sum(map(len, predicted)), 1), true_positives / sum(map(len, labels))
