"""Macro-F1 from names alone or from a few labelled rows, on five English sets and four in other languages.

The sets in other languages have only the task 0. The peers' results are cached in build/benchmarks/peers.
"""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean

import click

from benchmarks.accuracy.topic_sets import (
    AT_RANDOM,
    ENGLISH_SETS,
    MULTILINGUAL_SETS,
    NAMES_ONLY,
    PER_CATEGORY,
    SEEDS,
    TORCH_PYTHON,
    LabeledSet,
    run_torch_peer,
    run_tweetcat,
)
from benchmarks.common import Row, data_option, get_cached_result, log_progress, print_table
from benchmarks.peers import minilm

_TASK_TITLES = {NAMES_ONLY: "Names only", PER_CATEGORY: "8 a category", AT_RANDOM: "200 at random"}
#: The tasks that each system can do.
_SYSTEM_TASKS = {
    "semantic": tuple(_TASK_TITLES),
    "distill": tuple(_TASK_TITLES),
    "text": (PER_CATEGORY, AT_RANDOM),
    "minilm": tuple(_TASK_TITLES),
} | ({"setfit": (PER_CATEGORY,)} if TORCH_PYTHON else {})
TWEETCAT_SYSTEMS = ("semantic", "distill", "text")
SYSTEMS = tuple(_SYSTEM_TASKS)
_SET_NAMES = tuple(Path(path).name for path in (*ENGLISH_SETS, *MULTILINGUAL_SETS))


def run_minilm(dataset: LabeledSet, rows: list[Row]) -> Row:
    texts = [row["text"] for row in dataset.test]
    if labeled_rows := [row for row in rows if row["labels"] is not None]:
        classes = [min(row["labels"], default="") for row in labeled_rows]
        return dataset.score_classes(
            minilm.predict_by_regression([row["text"] for row in labeled_rows], classes, texts)
        )
    classes = dataset.categories + [""] * any(not row["labels"] for row in dataset.train)
    return dataset.score_classes(minilm.predict_nearest_name(classes, texts))


def run_system(system: str, dataset: LabeledSet, task: int, seed: int, scratch: Path) -> Row:
    rows = dataset.mask_labels(task, seed)
    if system in TWEETCAT_SYSTEMS:
        return run_tweetcat(dataset, rows, scratch, "text" if system == "text" else "semantic", system == "distill")
    if system == "minilm":
        compute = partial(run_minilm, dataset, rows)
    else:
        compute = partial(run_torch_peer, dataset, rows, system, scratch)
    name = f"{dataset.directory.name}-{task}-{seed}-{system}"
    return get_cached_result(name, sorted(dataset.directory.iterdir()), compute)


def average_metrics(runs: Collection[Row]) -> Row:
    return {key: mean(run[key] for run in runs) for key in next(iter(runs))}


def print_metric_by_set(title: str, results: Mapping[str, Mapping[str, Row]], metric: str) -> None:
    """`results` holds the metrics by row title, and then by set."""
    rows = [
        [row_title, *(f"{metrics[metric]:.3f}" for metrics in (*by_set.values(), average_metrics(by_set.values())))]
        for row_title, by_set in results.items()
        if all(metric in metrics for metrics in by_set.values())
    ]
    if rows:
        print_table(title, ["", *next(iter(results.values())), "Mean"], rows)


def run_few_shot(
    data: Path,
    scratch: Path,
    systems: Collection[str],
    set_names: Collection[str] = _SET_NAMES,
    tasks: Collection[int] = tuple(_TASK_TITLES),
    seeds: Collection[int] = SEEDS,
) -> None:
    groups = {"English": (ENGLISH_SETS, tasks), "Other languages": (MULTILINGUAL_SETS, {NAMES_ONLY} & set(tasks))}
    for group_title, (paths, group_tasks) in groups.items():
        results: dict[str, dict[str, Row]] = defaultdict(dict)
        for dataset in (LabeledSet(data / path) for path in paths if Path(path).name in set_names):
            for task, system in product(group_tasks, systems):
                if task not in _SYSTEM_TASKS[system]:
                    continue
                # The seed selects the labelled rows, of which task 0 has none. SetFit takes minutes for each seed.
                task_seeds = [min(seeds)] if task == NAMES_ONLY or system == "setfit" else seeds
                metrics = average_metrics([run_system(system, dataset, task, seed, scratch) for seed in task_seeds])
                title = f"{_TASK_TITLES[task]}, `{system}`"
                results[title][dataset.directory.name] = metrics
                log_progress(f"{dataset.directory.name}: {title}: {metrics['macro_f1']:.3f}")
        print_metric_by_set(f"{group_title}: macro-F1", results, "macro_f1")
        print_metric_by_set(f"{group_title}: calibration error", results, "calibration_error")


@click.command(help=__doc__, context_settings={"show_default": True})
@data_option
@click.option("--set", "set_names", multiple=True, type=click.Choice(_SET_NAMES), help="[default: all]")
@click.option("--task", "tasks", multiple=True, type=click.Choice(_TASK_TITLES), default=tuple(_TASK_TITLES))
@click.option("--system", "systems", multiple=True, type=click.Choice(SYSTEMS), default=SYSTEMS)
@click.option("--seed", "seeds", multiple=True, type=int, default=SEEDS)
def main(
    data: Path, set_names: tuple[str, ...], tasks: tuple[int, ...], systems: tuple[str, ...], seeds: tuple[int, ...]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_few_shot(data, Path(scratch), systems, set_names or _SET_NAMES, tasks, seeds)


if __name__ == "__main__":
    main()
