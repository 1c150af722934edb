"""The live task: name each post's hidden hashtags, for ten days, after two months of history."""

import html
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.scoring import find_best_cutoff, make_truth_matrix, read_truth, score_matrix, score_records
from benchmarks.common import Row, find_month_files, get_cached_result, measure_tweetcat, read_rows, write_rows
from benchmarks.peers.batch import Scorer, score_with_fasttext, score_with_plain_svm
from benchmarks.peers.cleaning import HASHTAG, extract_hashtags
from benchmarks.peers.vowpal import Online

MAIN_MONTH = "2022-02"
OTHER_MONTHS = ("2021-07", "2021-11", "2022-04")
DAYS = timedelta(days=10)
DELAY = timedelta(seconds=60)
_MIN_TAG_USES = 5


class TaggedPost(NamedTuple):
    id: str
    time: datetime
    author: str
    #: With every hashtag hidden.
    text: str
    tags: list[str]


@dataclass
class Task:
    data: Path
    month: str

    @property
    def start(self) -> datetime:
        return datetime.strptime(self.month, "%Y-%m").replace(tzinfo=UTC)

    @property
    def files(self) -> list[Path]:
        return find_month_files(self.data, f"{self.start - timedelta(days=45):%Y-%m}", self.month)

    @cached_property
    def posts(self) -> list[TaggedPost]:
        """The English posts with a hashtag, up to the end of the ten days."""
        posts = (_parse_post(row) for row in read_rows(*self.files) if row["lang"] == "en")
        return [post for post in posts if post.tags and post.time < self.start + DAYS]

    @cached_property
    def test_posts(self) -> list[TaggedPost]:
        return [post for post in self.posts if post.time >= self.start]

    @cached_property
    def truth(self) -> dict[str, list[str]]:
        if self.month == MAIN_MONTH:
            return read_truth(self.data / "stream" / "live-truth.jsonl.gz")
        return {post.id: post.tags for post in self.test_posts}


def _parse_post(row: Row) -> TaggedPost:
    text, time = html.unescape(row["text"]), datetime.fromisoformat(row["created_at"])
    return TaggedPost(row["id"], time, row["author_id"], HASHTAG.sub(" ", text), extract_hashtags(text))


def run_tweetcat(task: Task, method: str, scratch: Path, speedup: int = 1) -> Row:
    """`speedup` makes the feed that many times as dense, and the delay that many times as short."""
    files = task.files
    if speedup > 1:
        files = [
            write_rows(scratch / "compressed.jsonl", (_compress_time(row, task, speedup) for row in read_rows(*files)))
        ]
    span = "--from", task.start.isoformat(), "--until", (task.start + DAYS / speedup).isoformat()
    flags = "--method", method, "--delay", (DELAY / speedup).total_seconds()
    cost = measure_tweetcat("backtest", *files, *span, *flags, output_path=scratch / "predictions.jsonl")
    return score_records(task.truth, read_rows(scratch / "predictions.jsonl")) | vars(cost)


def _compress_time(row: Row, task: Task, speedup: int) -> Row:
    time = task.start + (datetime.fromisoformat(row["created_at"]) - task.start) / speedup
    return row | {"created_at": time.isoformat()}


def run_peer(task: Task, peer: str, compute: bool) -> Row | None:
    def evaluate() -> Row:
        categories = sorted({tag for post in task.posts for tag in post.tags})
        scores = dict(zip((post.id for post in task.test_posts), PEERS[peer](task, categories), strict=True))
        matrix = np.array([scores.get(post_id, np.full(len(categories), -np.inf)) for post_id in task.truth])
        truth = list(task.truth.values())
        # The peers get the best cut-off in hindsight.
        return score_matrix(truth, matrix >= find_best_cutoff(matrix, truth, categories), categories)

    return get_cached_result(f"live-{task.month}-{peer}", task.files, evaluate if compute else None)


def _score_in_batches(scorer: Scorer, task: Task, categories: list[str], daily: bool = False) -> np.ndarray:
    blocks = []
    for _, group in groupby(task.test_posts, lambda post: daily and post.time.date()):
        test_posts = list(group)
        train_posts = [post for post in task.posts if post.time <= test_posts[0].time - DELAY]
        uses = Counter(tag for post in train_posts for tag in post.tags)
        columns = [column for column, tag in enumerate(categories) if uses[tag] >= _MIN_TAG_USES]
        truth = make_truth_matrix([post.tags for post in train_posts], [categories[column] for column in columns])
        scores = np.full((len(test_posts), len(categories)), -np.inf, np.float32)
        scores[:, columns] = scorer([post.text for post in train_posts], truth, [post.text for post in test_posts])
        blocks.append(scores)
    return np.concatenate(blocks)


def _score_online(task: Task, categories: list[str]) -> np.ndarray:
    """It is told every category in advance, which `--oaa` needs."""
    model, columns = Online(len(categories)), {tag: column for column, tag in enumerate(categories)}
    scores, learned_count = [], 0
    for post in task.test_posts:
        while (earlier := task.posts[learned_count]).time <= post.time - DELAY:
            for tag in earlier.tags:
                model.update(earlier.text, earlier.author, columns[tag])
            learned_count += 1
        scores.append(model.score(post.text, post.author))
    return np.array(scores)


PEERS = {
    "fasttext": partial(_score_in_batches, score_with_fasttext),
    "once": partial(_score_in_batches, score_with_plain_svm),
    "daily": partial(_score_in_batches, score_with_plain_svm, daily=True),
    "vowpal": _score_online,
}
