"""The command, and its tables."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean

import click

from benchmarks.accuracy import feeds, few_shot, labeled, layers, live, review, topic_sets
from benchmarks.common import Row, data_option, log_progress, print_table

_LIVE_TITLES = {
    "fasttext": "fastText, trained once",
    "once": "scikit-learn, trained once",
    "daily": "scikit-learn, retrained daily",
    "vowpal": "Vowpal Wabbit, online, with the author",
}
_SET_TITLES = {"fasttext": "fastText", "plain": "scikit-learn, plain", "tuned": "scikit-learn, tuned"}
_LIVE_METRICS = {"Micro-F0.5": "f05", "Precision": "precision", "Recall": "recall"}
_SPEEDUP = 1000


@dataclass
class AccuracyBenchmark:
    data: Path
    scratch: Path
    methods: Sequence[str]
    run_peers: bool

    def run_live_task(self) -> None:
        task = live.Task(self.data, live.MAIN_MONTH)
        rows = [
            _make_live_row(title, metrics)
            for title, metrics in self._compare_on_live_task(task, [m for m in self.methods if m != "default"]).items()
        ]
        _print_live(f"The live task: {len(task.truth):,} posts of 1-10 {task.start:%B %Y}", rows)

    def run_dense_task(self) -> None:
        metrics = live.run_tweetcat(live.Task(self.data, live.MAIN_MONTH), "stream", self.scratch, _SPEEDUP)
        _print_live(f"The live task, {_SPEEDUP:,} times as dense", [_make_live_row("tweetcat `stream`", metrics)])

    def run_layers(self) -> None:
        steps = layers.evaluate_layers(live.Task(self.data, live.MAIN_MONTH))
        rows = [[title, *(_format_cell(metrics, key) for key in _LIVE_METRICS.values())] for title, metrics in steps]
        print_table("The live task: what each kind of evidence adds", ["Evidence", *_LIVE_METRICS], rows)

    def run_months(self) -> None:
        tasks = [live.Task(self.data, month) for month in live.OTHER_MONTHS]
        results = [self._compare_on_live_task(task, ["stream"]) for task in tasks]
        rows = [[title, *(_format_cell(result[title], "f05") for result in results)] for title in results[0]]
        rows.append(
            [
                "Its calibration error",
                *(_format_cell(result["tweetcat `stream`"], "calibration_error") for result in results),
            ]
        )
        rows.append(["Posts", *(f"{len(task.truth):,}" for task in tasks)])
        print_table("The live task in other months: micro-F0.5", ["System", *(f"{t.start:%B %Y}" for t in tasks)], rows)

    def _compare_on_live_task(self, task: live.Task, methods: Sequence[str]) -> dict[str, Row | None]:
        log_progress(f"The live task, {task.month}")
        peers = {title: live.run_peer(task, peer, self.run_peers) for peer, title in _LIVE_TITLES.items()}
        return peers | {f"tweetcat `{method}`": live.run_tweetcat(task, method, self.scratch) for method in methods}

    def run_open_feeds(self) -> None:
        rows = []
        for name in feeds.SCORED_DAYS:
            feed = feeds.open_feed(self.data, name)
            results = {
                "Vowpal Wabbit": feeds.run_vowpal(feed, self.scratch, self.run_peers),
                "tweetcat": feeds.run_tweetcat(feed, self.scratch),
            }
            keys = *_LIVE_METRICS.values(), "all"
            rows += [[name, title, *(_format_cell(result, key) for key in keys)] for title, result in results.items()]
        header = ["Feed", "System", *_LIVE_METRICS, "Micro-F0.5 with search tags"]
        print_table("Open feeds, without their search tags", header, rows)

    def run_sampling(self) -> None:
        task = live.Task(self.data, live.MAIN_MONTH)
        congress = feeds.Feed(task.files, self.data / "stream/live-truth.jsonl.gz", task.start, task.start + live.DAYS)
        congress.search_tags = set()
        feeds_by_name = {"Congress": congress} | {name: feeds.open_feed(self.data, name) for name in feeds.SCORED_DAYS}
        samples = {"All": (1, False), "A tenth, keeping rare tags": (0.1, True), "A tenth at random": (0.1, False)}
        rows = [
            [title, *(_format_cell(feeds.run_on_sample(feed, *sample), "f05") for feed in feeds_by_name.values())]
            for title, sample in samples.items()
        ]
        print_table("Learning from a sample: micro-F0.5 without search tags", ["Posts learned", *feeds_by_name], rows)

    def run_sets(self) -> None:
        results = {directory.name: self._compare_on_set(directory) for directory in labeled.find_sets(self.data)}
        titles = list(next(iter(results.values())))
        rows = [[name, *(_format_cell(result[title], "f05") for title in titles)] for name, result in results.items()]
        columns = [[result[title] for result in results.values()] for title in titles]
        rows.append(["**Mean**", *(_format_mean(column) for column in columns)])
        print_table("Labelled sets: micro-F0.5", ["Set", *titles], rows)
        for title in {"`text`", "`default`"}.intersection(titles):
            header = [
                "Set",
                "Method",
                "Test rows",
                "Lead over tuned",
                "Calibration error",
                "Sample-F1",
                "Training CPU seconds",
            ]
            print_table(
                f"Labelled sets: {title}",
                header,
                [_make_detail_row(name, title, result) for name, result in results.items()],
            )

    def _compare_on_set(self, directory: Path) -> dict[str, Row | None]:
        log_progress(directory.name)
        peers = {title: labeled.run_peer(directory, peer, self.run_peers) for peer, title in _SET_TITLES.items()}
        methods = [method for method in self.methods if method != "stream"]
        return peers | {f"`{method}`": labeled.run_tweetcat(directory, method, self.scratch) for method in methods}

    def run_surveys(self) -> None:
        directories = [directory for directory in labeled.find_sets(self.data) if directory.name.startswith("anes")]
        scores = [
            labeled.run_tweetcat(directory, "text", self.scratch, "--optimize", "f1")["sample_f1"]
            for directory in directories
        ]
        row = ["`text`", *(f"{score:.3f}" for score in (*scores, mean(scores)))]
        print_table(
            "Survey answers: sample-F1 with `--optimize f1`",
            ["", *(directory.name for directory in directories), "Mean"],
            [row],
        )

    def run_few_examples(self) -> None:
        few_shot.run_few_shot(
            self.data, self.scratch, few_shot.SYSTEMS if self.run_peers else few_shot.TWEETCAT_SYSTEMS
        )
        dataset = self._load_topic_sets()[0]
        metrics = topic_sets.run_tweetcat(dataset, dataset.train, self.scratch)
        row = [_format_cell(metrics, "recall"), _format_cell(metrics, "macro_f1")]
        print_table("All of `tweet-topic`", ["Accuracy", "Macro-F1"], [row])

    def run_unseen_categories(self) -> None:
        rows = []
        for dataset, method in product(self._load_topic_sets()[2:4], ("text", "semantic")):
            shares = topic_sets.run_with_unseen_categories(dataset, method, self.scratch)
            rows.append([dataset.directory.name, method, *(f"{share:.1%}" for share in shares)])
        print_table("Rows that get a label", ["Set", "Method", "Of held-out categories", "Of the others"], rows)

    def run_review(self) -> None:
        baselines, reviewed = {}, {}
        for dataset in self._load_topic_sets():
            name, seeds = dataset.directory.name, topic_sets.SEEDS
            runs = [few_shot.run_system("distill", dataset, topic_sets.AT_RANDOM, seed, self.scratch) for seed in seeds]
            baselines[name] = few_shot.average_metrics(runs)
            reviewed[name] = few_shot.average_metrics([review.simulate(dataset, seed) for seed in seeds])
        results = {"200 random labels": baselines, f"{review.VERDICT_COUNT} verdicts": reviewed}
        few_shot.print_metric_by_set("Reviewing, with distilled models: macro-F1", results, "macro_f1")

    def _load_topic_sets(self) -> list[topic_sets.LabeledSet]:
        return [topic_sets.LabeledSet(self.data / path) for path in topic_sets.ENGLISH_SETS]

    def cache_peer_results(self) -> None:
        """The strongest first, so that an interrupted run has the figures that matter most."""
        for live_peers, set_peers in (["vowpal"], ["tuned"]), (live.PEERS, labeled.PEERS):
            for month, peer in product((live.MAIN_MONTH, *live.OTHER_MONTHS), live_peers):
                live.run_peer(live.Task(self.data, month), peer, True)
            for peer, directory in product(set_peers, labeled.find_sets(self.data)):
                labeled.run_peer(directory, peer, True)


def _format_cell(metrics: Row | None, key: str, spec: str = ".3f") -> str:
    return format(metrics[key], spec) if metrics and key in metrics else "-"


def _format_mean(column: list[Row | None]) -> str:
    return f"{mean(result['f05'] for result in column if result):.3f}" if all(column) else "-"


def _make_live_row(title: str, metrics: Row | None) -> list[str]:
    cells = [_format_cell(metrics, key) for key in (*_LIVE_METRICS.values(), "calibration_error")]
    return [title, *cells, _format_cell(metrics, "cpu_seconds", ".0f"), _format_cell(metrics, "peak_megabytes", ".0f")]


def _print_live(title: str, rows: list[list[str]]) -> None:
    print_table(title, ["System", *_LIVE_METRICS, "Calibration error", "CPU seconds", "Peak MB"], rows)


def _make_detail_row(name: str, title: str, results: dict[str, Row | None]) -> list[str]:
    result, tuned = results[title], results[_SET_TITLES["tuned"]]
    lead = f"{result['f05'] - tuned['f05']:+.3f}" if result and tuned else "-"
    cells = (
        _format_cell(result, "calibration_error"),
        _format_cell(result, "sample_f1"),
        _format_cell(result, "cpu_seconds", ".1f"),
    )
    return [name, _format_cell(result, "method", ""), _format_cell(result, "rows", ","), lead, *cells]


_PARTS = {
    "live": AccuracyBenchmark.run_live_task,
    "squeezed": AccuracyBenchmark.run_dense_task,
    "months": AccuracyBenchmark.run_months,
    "layers": AccuracyBenchmark.run_layers,
    "feeds": AccuracyBenchmark.run_open_feeds,
    "sampling": AccuracyBenchmark.run_sampling,
    "sets": AccuracyBenchmark.run_sets,
    "surveys": AccuracyBenchmark.run_surveys,
    "few": AccuracyBenchmark.run_few_examples,
    "unseen": AccuracyBenchmark.run_unseen_categories,
    "review": AccuracyBenchmark.run_review,
}
_METHODS = ("paper", "text", "stream", "default")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*_PARTS, "peers"]))
@data_option
@click.option("--method", "methods", multiple=True, type=click.Choice(_METHODS), help="Only this method. Repeatable.")
@click.option("--quick", is_flag=True, help="Leave a gap where a peer's result is not yet known.")
def main(parts: tuple[str, ...], data: Path, methods: tuple[str, ...], quick: bool) -> None:
    """Print tweetcat's accuracy beside its peers', as Markdown.

    The peers take most of an hour, so their results are cached in build/benchmarks/peers. The part `peers` only
    computes those.
    """
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = AccuracyBenchmark(data, Path(scratch), methods or _METHODS, not quick)
        for part in parts or _PARTS:
            _PARTS.get(part, AccuracyBenchmark.cache_peer_results)(benchmark)


if __name__ == "__main__":
    main()
