"""This release beside another, whose `tweetcat` command is OTHER. Run it on an idle machine.

The part `hashtags` times `run` on the year's archive, `named` times it on January to March 2022 with five named
categories, and `live` scores `backtest` on the live task. The releases take turns, and each figure is a median.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import click

from benchmarks.accuracy.scoring import read_truth, score_records
from benchmarks.common import (
    Cost,
    compile_bytecode,
    data_option,
    find_month_files,
    log_progress,
    measure_process,
    print_table,
    read_rows,
)
from benchmarks.named.accuracy import CONFIG
from benchmarks.named.keywords import filter_matching_records, get_named_labels, read_keyword_patterns, run_pipeline
from tests.support import COMMAND
from tweetcat_collector.sample import SAMPLE

Command = Sequence[str | Path]
Figures = dict[str, float]


def _get_cost_figures(cost: Cost) -> Figures:
    return {"Seconds": cost.wall_seconds, "CPU seconds": cost.cpu_seconds, "Peak MB": cost.peak_megabytes}


def _time_run(command: Command, files: Sequence[Path]) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        return _get_cost_figures(measure_process(*command, "run", *files, "--home", home))


def measure_hashtags(command: Command, data: Path) -> Figures:
    return _time_run(command, find_month_files(data, "2021-05", "2022-04"))


def measure_named(command: Command, data: Path) -> Figures:
    cost, records = run_pipeline(find_month_files(data, "2022-01", "2022-03"), CONFIG, command)
    figures, untagged = _get_cost_figures(cost), [record for record in records if not record["hashtags"]]
    for category, pattern in read_keyword_patterns("congress").items():
        hits = [category in get_named_labels(record) for record in filter_matching_records(untagged, pattern)]
        figures[f"Keyword recall, {category}"] = sum(hits) / max(len(hits), 1)
    return figures


def measure_live_task(command: Command, data: Path) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        files, output_path = find_month_files(data, "2021-12", "2022-02"), Path(scratch, "predictions.jsonl")
        period = "--from", "2022-02-01", "--until", "2022-02-11"
        cost = measure_process(*command, "backtest", *files, *period, output_path=output_path)
        truth = read_truth(data / "stream" / "live-truth.jsonl.gz")
        metrics = score_records(truth, read_rows(output_path))
    accuracy = {"Micro-F0.5": metrics["f05"], "Precision": metrics["precision"], "Recall": metrics["recall"]}
    return accuracy | _get_cost_figures(cost)


_PARTS: dict[str, tuple[str, Callable[[Command, Path], Figures]]] = {
    "hashtags": ("`run` on the year's archive", measure_hashtags),
    "named": ("`run` on January to March 2022, with five named categories", measure_named),
    "live": ("The live task", measure_live_task),
}


@click.command(help=__doc__)
@click.argument("other", type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@data_option
@click.option("--rounds", type=click.IntRange(1), default=1, show_default=True, help="Runs of each release.")
def main(other: Path, parts: tuple[str, ...], data: Path, rounds: int) -> None:
    compile_bytecode()
    commands = [COMMAND, [other.absolute()]]
    for command in commands:
        _time_run(command, [SAMPLE])  # Compiles the kernels, which is part of no figure.
    for part in parts or _PARTS:
        title, measure = _PARTS[part]
        log_progress(title)
        this_runs, other_runs = zip(
            *([measure(command, data) for command in commands] for _ in range(rounds)), strict=True
        )
        rows = []
        for name in this_runs[0]:
            this_value, other_value = (median(run[name] for run in runs) for runs in (this_runs, other_runs))
            spec = ".3f" if max(this_value, other_value) <= 1 else ",.1f"
            ratio = f"{this_value / other_value:.3f}" if other_value else "-"
            rows.append([name, format(this_value, spec), format(other_value, spec), ratio])
        print_table(title, ["", "This release", "The other", "Ratio"], rows)


if __name__ == "__main__":
    main()
