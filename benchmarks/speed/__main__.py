"""The command."""

import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks.common import compile_bytecode, data_option, log_progress
from benchmarks.speed import archives, calls, comparisons, fast_feed, growth, load, semantic, workers
from benchmarks.speed.workload import Workload

_COMPARISONS = {
    "scoring": comparisons.compare_scoring,
    "unlike-text": comparisons.compare_other_domains,
    "worker": comparisons.compare_worker,
    "classify": comparisons.compare_classify,
    "train": comparisons.compare_train,
    "collect": comparisons.compare_collect,
}
_MILLIONS = ("million-rows", "million-labeled")
_SERVICES = ("latency", "fast-feed", "two-workers", "user-topic")
_PARTS = (*_COMPARISONS, "run", "backtest", "calls", *_SERVICES, "tenfold", *_MILLIONS, "soak", "semantic")
_SLOW = ("train", *_MILLIONS, "soak", "semantic")


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@data_option
@click.option("--rate", default=5000, help="Posts a second, for latency and soak.")
@click.option("--seconds", default=40.0, help="How long latency and each fast feed are watched.")
@click.option("--minutes", default=20.0, help="The length of the soak.")
@click.option("--reuse", type=Path, metavar="DIR", help="Keep posts and models here, and use those already there.")
def main(parts: tuple[str, ...], data: Path, rate: int, seconds: float, minutes: float, reuse: Path | None) -> None:
    """Print tweetcat's speed and memory beside its peers', as Markdown. Run it on an idle machine.

    The parts train, million-rows, million-labeled, soak and semantic take long, and run only when they are named.
    """
    compile_bytecode()
    other_parts = {
        "run": archives.run_archive,
        "backtest": archives.time_backtest,
        "fast-feed": partial(fast_feed.measure_fast_feed, seconds=seconds),
        "calls": calls.time_calls,
        "semantic": semantic.compare_semantic,
        "latency": partial(load.measure_latency, rate=rate, seconds=seconds),
        "two-workers": workers.compare_two_workers,
        "user-topic": workers.compare_user_topic,
        "tenfold": growth.measure_tenfold,
        "million-rows": growth.measure_million_rows,
        "million-labeled": growth.measure_million_labeled,
        "soak": partial(load.run_soak, rate=rate, minutes=minutes),
    }
    selected_parts = [part for part in _PARTS if part in parts or not (parts or part in _SLOW)]
    with ExitStack() as exit_stack:
        scratch = Path(exit_stack.enter_context(tempfile.TemporaryDirectory()))
        workload, start = Workload(data, scratch, reuse.resolve() if reuse else scratch, exit_stack), time.monotonic()
        workload.compile_kernels()

        def run(part: str) -> list[comparisons.Comparison]:
            log_progress(f"{time.monotonic() - start:4.0f} s: {part}")
            return list((_COMPARISONS | other_parts)[part](workload) or ())

        if results := [comparison for part in selected_parts if part in _COMPARISONS for comparison in run(part)]:
            comparisons.print_comparisons(results)
        for part in selected_parts:
            if part in other_parts:
                run(part)


if __name__ == "__main__":
    main()
