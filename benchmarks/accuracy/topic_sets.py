"""Sets for learning from names or a few labelled rows, with the other training rows as the unlabelled pool."""

import json
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from benchmarks.accuracy.scoring import score_records
from benchmarks.common import ROOT, Row, measure_process, read_rows, write_rows
from tweetcat.io.files import ReadOptions
from tweetcat.labeling import label_posts
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel, load_model
from tweetcat.training.batch.training import train_model

ENGLISH_SETS = (
    "topics/tweet-topic",
    "topics/policy",
    "labelled/finance-topics",
    "labelled/banking77",
    "topics/airline-reasons",
)
MULTILINGUAL_SETS = tuple(f"multilingual/sib-{language}" for language in ("fi", "es", "de", "ja"))
#: The tasks, as numbers of labelled rows: none, that many for each category, and that many in all.
NAMES_ONLY, PER_CATEGORY, AT_RANDOM = 0, 8, 200
SEEDS = (0, 1, 2)
#: An interpreter that has sentence-transformers and SetFit. Without it, those peers are skipped.
TORCH_PYTHON = os.environ.get("TORCH_PYTHON")


@dataclass
class LabeledSet:
    directory: Path

    @cached_property
    def train(self) -> list[Row]:
        return read_rows(self.directory / "train.jsonl.gz")

    @cached_property
    def test(self) -> list[Row]:
        return read_rows(self.directory / "test.jsonl.gz")

    @property
    def categories(self) -> list[str]:
        return sorted({label for row in self.train for label in row["labels"]})

    @property
    def is_single_label(self) -> bool:
        return all(len(row["labels"]) == 1 for row in self.train)

    @property
    def language(self) -> str:
        return self.directory.name.removeprefix("sib-") if self.directory.name.startswith("sib-") else "en"

    def mask_labels(self, task: int, seed: int) -> list[Row]:
        """Return the training rows, with `labels` set to None in all but those that `task` selects."""
        order = random.Random(seed).sample(range(len(self.train)), len(self.train))
        indices_by_label = defaultdict(list)
        for index in order:
            indices_by_label[min(self.train[index]["labels"], default=None)].append(index)
        groups = [order] if task == AT_RANDOM else indices_by_label.values()
        labeled_indices = {index for group in groups for index in group[:task]}
        return [row if index in labeled_indices else row | {"labels": None} for index, row in enumerate(self.train)]

    def score_model(self, stored: StoredModel) -> Row:
        records = label_posts(stored, [Post(id=row["id"], text=row["text"]) for row in self.test])
        return score_records({row["id"]: row["labels"] for row in self.test}, msgspec.to_builtins(records))

    def score_classes(self, classes: Sequence[str]) -> Row:
        """Score a peer's class for each test row, where "" is no label."""
        records = [
            {"id": row["id"], "labels": [{"label": name, "score": 1}] * bool(name)}
            for row, name in zip(self.test, classes, strict=True)
        ]
        metrics = score_records({row["id"]: row["labels"] for row in self.test}, records)
        del metrics["calibration_error"]  # The peers give no scores.
        return metrics


def run_tweetcat(
    dataset: LabeledSet, rows: list[Row], scratch: Path, method: str = "semantic", distill: bool = False
) -> Row:
    """Run the code of `train` in this process, so that its caches serve every task, and score the model."""
    has_labels = any(row["labels"] for row in rows)
    names = {} if has_labels else {"categories": {name: [] for name in dataset.categories}, "named_only": True}
    objective = {"always_label": True} if dataset.is_single_label else {"optimize": "f1"}
    settings = Settings(method=method, distill=distill, language=dataset.language, **names, **objective)
    train_path = write_rows(scratch / "train.jsonl", rows)
    train_model([train_path], ReadOptions(label_column="labels"), settings, scratch / "model")
    return dataset.score_model(load_model(scratch / "model"))


def run_torch_peer(dataset: LabeledSet, rows: list[Row], peer: str, scratch: Path) -> Row:
    """Return the peer's metrics, and the CPU seconds of its `training` and `scoring`."""
    files = write_rows(scratch / "train.jsonl", rows), write_rows(scratch / "test.jsonl", dataset.test)
    measure_process(
        TORCH_PYTHON, ROOT / "benchmarks/peers/encoders.py", peer, *files, output_path=scratch / "peer.json"
    )
    output = json.loads((scratch / "peer.json").read_text())
    return dataset.score_classes(output.pop("classes")) | output


def run_with_unseen_categories(dataset: LabeledSet, method: str, scratch: Path) -> tuple[float, float]:
    """Hold out a quarter of the categories. Return the labelled fraction of their test rows, and of the others."""
    unseen = set(random.Random(0).sample(dataset.categories, len(dataset.categories) // 4))
    rows = write_rows(scratch / "seen.jsonl", (row for row in dataset.train if unseen.isdisjoint(row["labels"])))
    train_model([rows], ReadOptions(label_column="labels"), Settings(method=method), scratch / "seen")
    model, shares = load_model(scratch / "seen").model, []
    for is_seen in False, True:
        posts = [Post(id="", text=row["text"]) for row in dataset.test if unseen.isdisjoint(row["labels"]) == is_seen]
        shares.append(sum(map(bool, model.predict(posts).to_label_lists())) / len(posts))
    return shares[0], shares[1]
