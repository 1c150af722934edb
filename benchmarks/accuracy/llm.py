"""Macro-F1 from names and an LLM's recorded answers, on five English sets.

`replay_llm.py`, beside the data directory, serves the answers on loopback. They are model-labelled, and the replay
ignores the prompt, so this measures how well answers are chosen and used. The pool is the 1,200 recorded rows.
"""

import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import click

from benchmarks.accuracy.few_shot import print_metric_by_set
from benchmarks.accuracy.topic_sets import ENGLISH_SETS, LabeledSet
from benchmarks.common import Row, data_option, log_progress, write_rows
from tweetcat.io.files import ReadOptions
from tweetcat.settings import Settings
from tweetcat.storage import load_model
from tweetcat.training.batch.training import train_model

#: Each row's title, whether its model is distilled, and its budget. None is no LLM.
_ROWS = {
    "names": ("`--distill`, names alone", True, None),
    "distill-0": ("`--distill`, budget 0", True, 0),
    "distill-300": ("`--distill`, budget 300", True, 300),
    "distill-1200": ("`--distill`, budget 1,200", True, 1_200),
    "semantic-1200": ("`semantic`, budget 1,200", False, 1_200),
}
_SET_NAMES = tuple(Path(path).name for path in ENGLISH_SETS)


@contextmanager
def serve_recording(data: Path, dataset: LabeledSet) -> Iterator[tuple[str, list[Row]]]:
    """Yield the replay server's URL, and the rows that it has answers for."""
    sys.path.append(str(data.resolve().parent))
    replay = import_module("replay_llm")
    recording = replay.Recording(dataset.directory, data / "llm" / f"{dataset.directory.name}.json.gz")
    with replay.create_server(recording) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", recording.pool
        finally:
            server.shutdown()


def run_row(dataset: LabeledSet, url: str, pool: list[Row], distill: bool, budget: int | None, seed: int) -> Row:
    objective = {"always_label": True} if dataset.is_single_label else {"optimize": "f1"}
    categories = {name: [] for name in dataset.categories}
    settings = Settings(
        method="semantic", distill=distill, categories=categories, named_only=True, seed=seed, **objective
    )
    with tempfile.TemporaryDirectory() as directory:  # A new home, so that no row reuses another's answers.
        scratch = Path(directory)
        if budget is not None:
            settings = replace(settings, home=scratch / "home", llm_url=url, llm_model="replay", llm_budget=budget)
        train_model([write_rows(scratch / "pool.jsonl", pool)], ReadOptions(), settings, scratch / "model")
        return dataset.score_model(load_model(scratch / "model"))


@click.command(help=__doc__, context_settings={"show_default": True})
@data_option
@click.option("--set", "set_names", multiple=True, type=click.Choice(_SET_NAMES), help="[default: all]")
@click.option("--row", "row_names", multiple=True, type=click.Choice(_ROWS), help="[default: all]")
@click.option("--seed", type=int, default=0)
def main(data: Path, set_names: tuple[str, ...], row_names: tuple[str, ...], seed: int) -> None:
    results: dict[str, dict[str, Row]] = defaultdict(dict)
    for dataset in (LabeledSet(data / path) for path in ENGLISH_SETS if Path(path).name in (set_names or _SET_NAMES)):
        with serve_recording(data, dataset) as (url, pool):
            for title, distill, budget in (_ROWS[name] for name in row_names or _ROWS):
                metrics = results[title][dataset.directory.name] = run_row(dataset, url, pool, distill, budget, seed)
                log_progress(f"{dataset.directory.name}: {title}: {metrics['macro_f1']:.3f}")
    print_metric_by_set("An LLM as teacher: macro-F1", results, "macro_f1")


if __name__ == "__main__":
    main()
