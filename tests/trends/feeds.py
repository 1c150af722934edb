"""Synthetic posts on a few subjects."""

import random
from datetime import UTC, datetime, timedelta

from tweetcat.records import Label, LabeledPost, Post, encode

START = datetime(2024, 3, 4, tzinfo=UTC)
WORDS = {
    "golf": "golf putt birdie fairway bunker caddie",
    "coffee": "coffee espresso latte barista roast beans",
    "storm": "storm thunder flooding lightning hail gale",
    "jazz": "jazz saxophone trumpet bebop quartet swing",
}
TAGS = {"golf": ["golf", "pgatour"], "coffee": ["coffee", "coffeetime"], "storm": ["storm"], "jazz": ["jazz"]}
_FILLER = "today really quite morning friend little again people great long weekend town new late good old".split()  # noqa: SIM905


def make_post(rng, subject, number, created_at):
    name, *other_words = WORDS[subject].split()
    words = [name, *rng.sample(other_words, 2), *rng.sample(_FILLER, 3)]
    rng.shuffle(words)
    tags = (rng.choice(TAGS[subject]),) if rng.random() < 0.5 else ()
    text = " ".join(["The", *words, "is what we have", *(f"#{tag}" for tag in tags)])
    return Post(id=str(number), text=text, created_at=created_at, author_id=str(rng.randrange(300)), hashtags=tags)


def generate_feed(hours, storm_share, start=START, per_hour=40, seed=0):
    """Return (post, subject) pairs. `storm_share` maps an hour to the storm subject's share of it."""
    rng, rows = random.Random(seed), []
    for number in range(hours * per_hour):
        is_storm = rng.random() < storm_share(number // per_hour)
        subject = "storm" if is_storm else rng.choice(["golf", "coffee", "jazz"])
        rows.append((make_post(rng, subject, number, start + timedelta(hours=number / per_hour)), subject))
    return rows


def make_labeled_posts(rows, model="000001"):
    return [
        LabeledPost(
            **{name: getattr(post, name) for name in Post.__struct_fields__},
            model=model,
            labels=[Label(subject, 0.9, "text")] if subject else [],
        )
        for post, subject in rows
    ]


def generate_spike_feed(start=START):
    """Return labelled posts for 48 hours of baseline and a four-hour spike of "storm"."""
    return make_labeled_posts(generate_feed(52, lambda hour: 0.6 if hour >= 48 else 0.02, start))


def write_posts(path, posts):
    path.write_bytes(b"".join(encode(post) + b"\n" for post in posts))
    return path
