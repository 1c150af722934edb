"""What each kind of evidence adds to `stream`: the real backtest, with the reranker shown only some features."""

from collections.abc import Iterator
from itertools import chain
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np

from benchmarks.accuracy.live import DAYS, DELAY, Task
from benchmarks.accuracy.scoring import score_records
from benchmarks.common import Row
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.models.online import statistics as layer
from tweetcat.models.online.candidates import FEATURES, CandidateTags, find_candidate_tags
from tweetcat.settings import Settings
from tweetcat_app.backtest import Backtest

_STEPS = {
    "SVM margins": ("margin",),
    "and online word counts and FLWCD": ("word", "flwcd"),
    "and similar posts": ("near", "overlap", "length"),
    "and the author": ("history",),
    "and trends and the tag's name: all of it": FEATURES,
}


def evaluate_layers(task: Task) -> Iterator[tuple[str, Row]]:
    settings = Settings()
    posts = list(chain.from_iterable(read_selected_posts(task.files, settings, ReadOptions())))
    feature_mask = np.zeros(len(FEATURES), bool)

    def find_masked_candidates(*arguments: Any) -> CandidateTags:
        candidates = find_candidate_tags(*arguments)
        return candidates._replace(features=candidates.features * feature_mask)

    for title, prefixes in _STEPS.items():
        feature_mask |= [feature.startswith(prefixes) for feature in FEATURES]
        with patch.object(layer, "find_candidate_tags", find_masked_candidates):
            backtest = Backtest(posts, settings, task.start, task.start + DAYS, DELAY.total_seconds())
            records = [msgspec.to_builtins(record) for batch in backtest.iter_batches(False) for record in batch]
        yield title, score_records(task.truth, records)
