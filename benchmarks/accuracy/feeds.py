"""The live task on open feeds: keyword searches, where most accounts post once or twice."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np

from benchmarks.accuracy.scoring import find_best_cutoff, read_truth, score_records
from benchmarks.common import Cost, Row, get_cached_result, measure_process, measure_tweetcat, read_rows
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.training.hashtag_strategy import HashtagStrategy
from tweetcat_app.backtest import Backtest
from tweetcat_trainer.sampling import TagSampler

SCORED_DAYS = {"london": ("2020-03-28", "2020-03-30"), "crypto": ("2021-02-01", "2021-02-11")}
_SEARCH_TAG_SHARE = 0.1


@dataclass
class Feed:
    files: list[Path]
    truth_file: Path
    start: datetime
    end: datetime

    @cached_property
    def truth(self) -> dict[str, list[str]]:
        return read_truth(self.truth_file)

    @cached_property
    def search_tags(self) -> set[str]:
        use_counts = Counter(chain.from_iterable(self.truth.values()))
        return {tag for tag, count in use_counts.items() if count > _SEARCH_TAG_SHARE * len(self.truth)}

    def run_backtest(self, output_path: Path) -> Cost:
        period = "--from", self.start.isoformat(), "--until", self.end.isoformat()
        return measure_tweetcat("backtest", *self.files, *period, output_path=output_path)

    def run_vowpal_backtest(self, output_path: Path) -> Cost:
        period = self.start.isoformat(), self.end.isoformat()
        return measure_process(
            sys.executable, "-m", "benchmarks.peers.vowpal_backtest", *self.files, *period, output_path=output_path
        )

    def score(self, records: Sequence[Row], hindsight: bool = False) -> Row:
        """Return metrics with and without the search tags. With `hindsight`, each uses its optimal cut-off."""
        metrics = {}
        for name, excluded_tags in ("all", set()), ("without", self.search_tags):
            truth = {post_id: [tag for tag in tags if tag not in excluded_tags] for post_id, tags in self.truth.items()}
            filtered = _filter_labels(records, excluded_tags, -np.inf)
            metrics[name] = score_records(
                truth, _filter_labels(filtered, set(), _find_cutoff(truth, filtered)) if hindsight else filtered
            )
        return metrics["without"] | {"all": metrics["all"]["f05"]}


def open_feed(data: Path, name: str) -> Feed:
    directory, period = data / "feeds" / name, (datetime.fromisoformat(f"{day}T00:00Z") for day in SCORED_DAYS[name])
    return Feed([directory / "posts.jsonl.gz"], directory / "truth.jsonl.gz", *period)


def _filter_labels(records: Sequence[Row], excluded_tags: set[str], cutoff: float) -> list[Row]:
    def is_kept(label: Row) -> bool:
        return label["label"] not in excluded_tags and label["score"] >= cutoff

    return [record | {"labels": list(filter(is_kept, record["labels"]))} for record in records]


def _find_cutoff(truth: dict[str, list[str]], records: Sequence[Row]) -> float:
    labels_by_id = {record["id"]: record["labels"] for record in records}
    names = sorted({label["label"] for record in records for label in record["labels"]})
    columns, matrix = {name: column for column, name in enumerate(names)}, np.full((len(truth), len(names)), -np.inf)
    for row, post_id in zip(matrix, truth, strict=True):
        for label in labels_by_id.get(post_id, ()):
            row[columns[label["label"]]] = label["score"]
    return find_best_cutoff(matrix, list(truth.values()), names)


def run_tweetcat(feed: Feed, scratch: Path) -> Row:
    feed.run_backtest(scratch / "predictions.jsonl")
    return feed.score(read_rows(scratch / "predictions.jsonl"))


def run_vowpal(feed: Feed, scratch: Path, compute: bool) -> Row | None:
    def evaluate() -> Row:
        feed.run_vowpal_backtest(scratch / "predictions.jsonl")
        return feed.score(read_rows(scratch / "predictions.jsonl"), hindsight=True)

    return get_cached_result("feed-vowpal", feed.files, evaluate if compute else None)


def run_on_sample(feed: Feed, share: float, keeps_rare_tags: bool) -> Row:
    """Backtest a trainer that learns only the fraction `share` of the posts."""
    settings, sampler, add, random = Settings(), TagSampler(), HashtagStrategy.add, np.random.default_rng(0)

    def add_sample(strategy: HashtagStrategy, posts: Sequence[Post]) -> list[Post]:
        sample = (
            sampler.sample_posts(posts, share) if keeps_rare_tags else [p for p in posts if random.random() < share]
        )
        return add(strategy, sample)

    with patch.object(HashtagStrategy, "add", add_sample):
        posts = chain.from_iterable(read_selected_posts(feed.files, settings, ReadOptions()))
        batches = Backtest(posts, settings, feed.start, feed.end, delay=60).iter_batches()
        return feed.score([msgspec.to_builtins(record) for batch in batches for record in batch])
