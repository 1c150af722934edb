"""Scores named labels on feeds that have no true labels: recall on keyword matches, and a random sample to judge."""

import random
import re
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import Cost, Row, measure_process, read_rows
from tests.support import COMMAND

_SAMPLE_SIZE = 200


def read_keyword_patterns(feed: str) -> dict[str, re.Pattern[str]]:
    patterns = tomllib.loads(Path(__file__).with_name("keywords.toml").read_text("utf-8"))[feed]
    return {category: re.compile(pattern, re.IGNORECASE) for category, pattern in patterns.items()}


def run_pipeline(
    files: Sequence[Path], config: Path, command: Sequence[str | Path] = COMMAND
) -> tuple[Cost, list[Row]]:
    """Return the cost of `run` in a new home, and the records that `tail` then prints."""
    with tempfile.TemporaryDirectory() as scratch:
        flags, output_path = ("--home", Path(scratch, "home"), "--config", config), Path(scratch, "labeled.jsonl")
        cost = measure_process(*command, "run", *files, "--no-dashboard", *flags)
        measure_process(*command, "tail", "--from-start", "--no-follow", *flags, output_path=output_path)
        return cost, read_rows(output_path)


def get_named_labels(record: Row) -> list[str]:
    return [label["label"] for label in record["labels"] if label.get("named")]


def filter_matching_records(records: Sequence[Row], pattern: re.Pattern[str]) -> list[Row]:
    return [record for record in records if pattern.search(record["text"])]


def format_label_share(records: Sequence[Row], category: str, spec: str = ".0%") -> str:
    """Format the fraction of `records` that have the label `category`, and their count."""
    labeled_count = sum(category in get_named_labels(record) for record in records)
    return f"{labeled_count / len(records):{spec}} of {len(records):,}" if records else "-"


def sample_labels(records: Sequence[Row]) -> list[Row]:
    """Return a seeded random sample of the named labels, which does not depend on the order of `records`."""
    labels = [
        {"id": record["id"], "label": category, "text": record["text"]}
        for record in sorted(records, key=lambda record: record["id"])
        for category in sorted(get_named_labels(record))
    ]
    return random.Random(0).sample(labels, min(len(labels), _SAMPLE_SIZE))
