"""Synthetic survey responses whose labels are determined by their words."""

import json
import random
from datetime import UTC, datetime, timedelta

PHRASES = {
    "delivery": ["late courier", "slow shipping", "the parcel got lost", "delayed package"],
    "price": ["too expensive", "costs a fortune", "overpriced", "the fees keep rising"],
    "quality": ["flimsy plastic", "it broke quickly", "poor stitching", "scratched surface"],
    "service": ["rude staff", "unhelpful support", "nobody answered the phone", "impolite cashier"],
}
FILLER = ["honestly", "yesterday", "really", "maybe", "overall", "sadly", "frankly", "lately", "basically", "simply"]


def make_survey(row_count, *, noise=0.0, max_codes=2, seed=0):
    """Return texts and their labels. A fraction `noise` of the rows gets a random label instead."""
    generator = random.Random(seed)
    texts, labels = [], []
    for _ in range(row_count):
        codes = sorted(generator.sample(list(PHRASES), generator.randint(1, max_codes)))
        phrases = " and ".join(generator.choice(PHRASES[code]) for code in codes)
        texts.append(f"{' '.join(generator.sample(FILLER, 3))}, {phrases}")
        labels.append([generator.choice(list(PHRASES))] if generator.random() < noise else codes)
    return texts, labels


def write_rows(path, texts, labels):
    rows = (
        {"id": f"r{number}", "text": text, "labels": codes}
        for number, (text, codes) in enumerate(zip(texts, labels, strict=True))
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_tagged_posts(path, count):
    """Write dated English posts whose hashtags are their labels."""
    with path.open("w") as file:
        for number, (text, codes) in enumerate(zip(*make_survey(count, noise=0.3), strict=True)):
            time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=number)
            tagged = " ".join([text, *(f"#{code}" for code in codes)])
            print(
                json.dumps({"id": str(number), "text": tagged, "lang": "en", "created_at": time.isoformat()}), file=file
            )
    return path
