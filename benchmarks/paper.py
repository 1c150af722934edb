"""The tables of docs/paper.md, from `tweetcat compare` on six real data sets."""

import json
import subprocess
from pathlib import Path
from typing import Any

import click

from benchmarks.common import print_table
from tests.support import COMMAND
from tweetcat.evaluation.methods import CLASSIFIERS, SVMS, TWEETCAT_METHODS, Method

BOUNDS = ("--sample", "3000", "--splits", "5")
_COLUMN = ("--label-column", "labels")
#: The paper's hashtag sets had 52 categories.
RUNS = {
    ("HT", "RMHT"): ("stream/congress-2022-03.jsonl.gz", "--max-categories", "52"),
    ("Finance",): ("labelled/finance-topics/train.jsonl.gz", *_COLUMN),
    ("ANES 1",): ("labelled/anes-1/train.jsonl.gz", *_COLUMN),
    ("ANES 3",): ("labelled/anes-3/train.jsonl.gz", *_COLUMN),
    ("Finnish",): ("labelled/finnish-ministries/train.jsonl.gz", *_COLUMN, "--language", "fi"),
}
_FACTS = {
    "Documents": ("documents", ","),
    "Categories": ("categories", ","),
    "Words a document": ("words_per_document", ".1f"),
    "Labels a document": ("categories_per_document", ".2f"),
    "Term frequency": ("term_frequency", ".2f"),
}

Results = dict[str, dict[str, Any]]


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def main(data: Path, flags: tuple[str, ...]) -> None:
    """Print the tables for the files in the directory DATA. FLAGS, such as `--only text`, go to `compare`."""
    results: Results = {}
    for titles, (file, *set_flags) in RUNS.items():
        results |= zip(titles, _compare(data / file, *set_flags, *flags), strict=True)
    facts = [
        [title, *(format(result[key], spec) for result in results.values())] for title, (key, spec) in _FACTS.items()
    ]
    _print_table("Data", facts, results)
    _print_table("Classifier", _make_rows(CLASSIFIERS | TWEETCAT_METHODS, results, "f"), results)
    _print_table("Weighting", _make_rows(SVMS, results, "f"), results)
    _print_table("Weighting, best threshold", _make_rows(SVMS, results, "best_f"), results)
    _print_table("Standard deviation", _make_rows(SVMS | CLASSIFIERS | TWEETCAT_METHODS, results, "f_spread"), results)


def _compare(file: Path, *flags: str) -> list[dict[str, Any]]:
    command = [*COMMAND, "compare", str(file), *BOUNDS, "--json", "-", *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["datasets"]


def _make_rows(methods: dict[str, Method], results: Results, metric: str) -> list[list[str]]:
    return [
        [method.title, *(f"{result['methods'][name][metric] or 0:.3f}" for result in results.values())]
        for name, method in methods.items()
        if all(name in result["methods"] for result in results.values())
    ]


def _print_table(title: str, rows: list[list[str]], results: Results) -> None:
    print_table(title, [title, *results], rows)


if __name__ == "__main__":
    main()
