"""A backtest as a user of Vowpal Wabbit would write it: `python -m benchmarks.peers.vowpal_backtest FILE FROM UNTIL`.

It prints each post's likeliest tags with their scores. It is told the feed's most used tags in advance.
"""

import gzip
import heapq
import html
import json
import sys
from collections import Counter
from datetime import datetime

import vowpalwabbit

from benchmarks.peers.cleaning import HASHTAG, extract_hashtags, normalize_text

#: Chosen on the days before the scored ones.
SETTINGS = "--multilabel_oaa {tags} --probabilities --loss_function hinge -b 26"
_TAG_COUNT, _PRINTED_TAG_COUNT, _DELAY_SECONDS = 1000, 20, 60


def main(path: str, start: str, end: str, settings: str = SETTINGS) -> None:
    first, last = (datetime.fromisoformat(bound).timestamp() for bound in (start, end))
    posts = []
    with gzip.open(path) as lines:
        for row in map(json.loads, lines):
            text, time = html.unescape(row["text"]), datetime.fromisoformat(row["created_at"]).timestamp()
            if time < last and (tags := extract_hashtags(text)):
                posts.append(
                    (time, row["id"], tags, f"|w {normalize_text(HASHTAG.sub(' ', text))} |a u{row['author_id']}")
                )
    posts.sort()
    names = [tag for tag, _ in Counter(tag for post in posts for tag in post[2]).most_common(_TAG_COUNT)]
    numbers = {name: str(number) for number, name in enumerate(names)}
    model, learned_count = vowpalwabbit.Workspace(f"{settings.format(tags=len(names))} --quiet"), 0
    for time, post_id, _, features in posts:
        if time < first:
            continue
        while (earlier := posts[learned_count])[0] <= time - _DELAY_SECONDS:
            labels = sorted((numbers[tag] for tag in earlier[2] if tag in numbers), post_id=int)
            if labels:
                model.apply_lesson(f"{','.join(labels)} {earlier[3]}")
            learned_count += 1
        scores = model.predict(features)[-len(names) :]  # Those of the posts just learned come first.
        best = heapq.nlargest(_PRINTED_TAG_COUNT, zip(scores, names, strict=True))
        print(json.dumps({"id": post_id, "labels": [{"label": name, "score": score} for score, name in best]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
