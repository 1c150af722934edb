"""The main jobs on whole archives, in wall time, with both sides free to use every core."""

import msgspec

from benchmarks.accuracy.feeds import open_feed
from benchmarks.common import Cost, find_month_files, measure_tweetcat, print_table
from benchmarks.speed.workload import Workload
from tweetcat.control.reports import Tally
from tweetcat.log import Topic, open_log
from tweetcat.models.counts import sum_counts
from tweetcat.models.f_score import compute_f_beta
from tweetcat.settings import Settings

_HEADER = ["", "Seconds", "CPU seconds", "Peak MB"]


def run_archive(workload: Workload) -> None:
    year = find_month_files(workload.data, "2021-05", "2022-04")
    measure_tweetcat("run", year[0], *workload.configure_log("SQLite")[1])  # Compiles the kernels.
    settings, flags = workload.configure_log("SQLite")
    rows = [["tweetcat", *_format_cost(measure_tweetcat("run", *year, *flags)), f"{_read_live_accuracy(settings):.3f}"]]
    print_table("`run` on the year's archive", [*_HEADER, "Live micro-F0.5"], rows)


def time_backtest(workload: Workload) -> None:
    feed, output_path = open_feed(workload.data, "london"), workload.scratch / "predictions.jsonl"
    cost = sorted((feed.run_backtest(output_path) for _ in range(3)), key=lambda cost: cost.wall_seconds)[1]
    rows = [
        ["tweetcat", *_format_cost(cost)],
        ["A Vowpal Wabbit script", *_format_cost(feed.run_vowpal_backtest(output_path))],
    ]
    print_table("`backtest` on `london`, whole process", _HEADER, rows)


def _read_live_accuracy(settings: Settings) -> float:
    """Over every post that a model labelled, from the workers' tallies."""
    counts = []
    with open_log(settings) as log, log.reader(Topic.TALLIES) as reader:
        while reader.lag():
            tallies = (msgspec.json.decode(value, type=Tally) for value in reader.read(1000, 1).values)
            counts += [sum_counts(tally.categories.values()) for tally in tallies]
    total_counts = sum_counts(counts)
    return float(compute_f_beta(total_counts.true_positives, total_counts.predicted, total_counts.support, 0.5))


def _format_cost(cost: Cost) -> list[str]:
    return [f"{cost.wall_seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.peak_megabytes:,.0f}"]
