"""tweetcat and a peer on the same work."""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import click

from benchmarks.accuracy import labeled
from benchmarks.common import (
    Cost,
    find_month_files,
    measure_process,
    measure_tweetcat,
    print_table,
    read_rows,
    write_rows,
)
from benchmarks.speed.workers import drain, measure_log_share
from benchmarks.speed.workload import MILLION, Workload
from tweetcat.log import Topic, open_log

_SCRIPTS = "benchmarks.peers.scripts"
_WORKER_POSTS = 200_000
_ROUND_COUNT = 5
_FASTTEXT_EPOCHS = (10, 25, 50, 100)
_F_SCORE_TOLERANCE = 0.005
#: Every collection of over 5,000 posts in `labelled` and `feeds` that is not from Congress.
_OTHER_DOMAINS = (
    "labelled/banking77",
    "labelled/finance-topics",
    "labelled/finnish-ministries",
    "labelled/health-rmht",
    "labelled/tweeteval-rmht",
    "feeds/crypto",
    "feeds/london",
)


class Throughput(NamedTuple):
    #: Posts per CPU-second.
    rate: float
    peak_megabytes: float | None

    @classmethod
    def from_cost(cls, posts: float, cost: Cost) -> "Throughput":
        return cls(posts / cost.cpu_seconds, cost.peak_megabytes)


class Comparison(NamedTuple):
    work: str
    peer: str
    result: Throughput
    peer_result: Throughput | None
    remark: str = ""


def take_median_of_rounds(
    part: Callable[[Workload], Iterator[Comparison]],
) -> Callable[[Workload], Iterator[Comparison]]:
    """Report each side's median of several rounds, since a run of a few seconds varies by a tenth."""

    @wraps(part)
    def run_rounds(workload: Workload) -> Iterator[Comparison]:
        for rounds in zip(*[list(part(workload)) for _ in range(_ROUND_COUNT)], strict=True):
            result = median_low(comparison.result for comparison in rounds)
            peer_result = median_low(comparison.peer_result for comparison in rounds)
            yield rounds[-1]._replace(result=result, peer_result=peer_result)

    return run_rounds


def print_comparisons(comparisons: list[Comparison]) -> None:
    header = ["Work", "Peer", "Posts per CPU-second", "The peer's", "Ratio", "Peak MB", "The peer's", "Remarks"]
    print_table("Beside the peers", header, map(_format_comparison, comparisons))


def _format_comparison(comparison: Comparison) -> list[str]:
    result, peer_result = comparison.result, comparison.peer_result
    rates = [f"{peer_result.rate:,.0f}", f"{result.rate / peer_result.rate:.1f}×"] if peer_result else ["-", "-"]
    memory = [f"{side.peak_megabytes:,.0f}" if side and side.peak_megabytes else "-" for side in (result, peer_result)]
    return [comparison.work, comparison.peer, f"{result.rate:,.0f}", *rates, *memory, comparison.remark]


def _time_script(workload: Workload, *arguments: object) -> Throughput:
    cost, (posts, seconds) = workload.run_module(_SCRIPTS, *arguments)
    return Throughput(posts / seconds, cost.peak_megabytes)


def score_with(workload: Workload, model: Path, posts: int | Path) -> tuple[Throughput, str]:
    """`posts` is a file, or how many of the workload's own to take."""
    file = posts if isinstance(posts, Path) else workload.get_posts_file(posts)
    cost, (count, seconds, misses) = workload.run_module("benchmarks.speed.scorer", model, file)
    return Throughput(count / seconds, cost.peak_megabytes), f"{misses:.2%} of words miss the cache"


@take_median_of_rounds
def compare_scoring(workload: Workload) -> Iterator[Comparison]:
    posts = len(workload.unseen_rows)
    peer = _time_script(workload, "score", workload.fasttext, workload.get_posts_file(posts))
    for method in ("text", "stream"):
        throughput, misses = score_with(workload, workload.get_model(method), posts)
        yield Comparison(
            f"Scoring raw text, `{method}`", "fastText", throughput, peer, f"{posts:,} unseen posts; {misses}"
        )


@take_median_of_rounds
def compare_other_domains(workload: Workload) -> Iterator[Comparison]:
    """The Congress models on other collections, whose words a new process has yet to cache."""
    for name in _OTHER_DOMAINS:
        rows = read_rows(
            *sorted(path for path in (workload.data / name).iterdir() if not path.name.startswith("truth"))
        )
        file = write_rows(workload.scratch / "unlike.jsonl", ({"text": row["text"]} for row in rows))
        peer = _time_script(workload, "score", workload.fasttext, file)
        throughput, misses = score_with(workload, workload.get_model("text"), file)
        yield Comparison(f"Scoring `{name}`, `text`", "fastText", throughput, peer, f"{len(rows):,} posts; {misses}")


@take_median_of_rounds
def compare_worker(workload: Workload) -> Iterator[Comparison]:
    for client, library, script in (
        ("librdkafka", "confluent-kafka", "run_confluent_worker"),
        ("kafka-python", "kafka-python", "run_kafka_python_worker"),
    ):
        drained = drain(workload, "Kafka", workload.get_model("stream"), _WORKER_POSTS, kafka_client=client)
        throughput, prefix = Throughput.from_cost(_WORKER_POSTS, drained.cost), drained.settings.topic_prefix
        remark = f"reading and committing take {measure_log_share(drained):.0%} of its CPU time"
        topics = f"{prefix}.{Topic.POSTS}", f"{prefix}.{Topic.LABELED}"
        peer = _time_script(workload, script, workload.fasttext, workload.broker, *topics, _WORKER_POSTS)
        yield Comparison(
            f"Worker, Kafka to Kafka, `stream`, on {client}", f"fastText and {library}", throughput, peer, remark
        )


@take_median_of_rounds
def compare_classify(workload: Workload) -> Iterator[Comparison]:
    posts = workload.get_posts_file(MILLION)
    model = workload.get_model("text")
    output_path = workload.scratch / "classified.jsonl"
    result = measure_tweetcat("classify", posts, "--model", model, output_path=output_path)
    peer_result = measure_process(
        sys.executable, "-m", _SCRIPTS, "classify", workload.fasttext, posts, output_path=output_path
    )
    throughputs = (Throughput.from_cost(MILLION, cost) for cost in (result, peer_result))
    (_, misses) = score_with(workload, model, MILLION)
    remark = f"{result.wall_seconds:.1f} s of wall time, against {peer_result.wall_seconds:.1f}; {misses}"
    yield Comparison("`classify`, a million posts, whole process", "a fastText script", *throughputs, remark)


def compare_train(workload: Workload) -> Iterator[Comparison]:
    """Each side fits twice, once to choose its cut-off. fastText's epochs are the fewest that reach its best F0.5."""
    directory = workload.data / "labelled" / "congress-future"
    result = labeled.run_tweetcat(directory, "text", workload.scratch)
    runs = {epochs: labeled.run_fasttext(directory, epochs) for epochs in _FASTTEXT_EPOCHS}
    best_score = max(run["f05"] for run in runs.values())
    epochs, peer = next(item for item in runs.items() if item[1]["f05"] >= best_score - _F_SCORE_TOLERANCE)
    post_count = len(read_rows(directory / "train.jsonl.gz"))
    yield Comparison(
        "`train` on `congress-future`",
        f"fastText, {epochs} epochs",
        *(Throughput(post_count / run["cpu_seconds"], None) for run in (result, peer)),
        " against ".join(f"F0.5 {run['f05']:.3f} in {run['cpu_seconds']:.0f} CPU seconds" for run in (result, peer)),
    )


@take_median_of_rounds
def compare_collect(workload: Workload) -> Iterator[Comparison]:
    year = find_month_files(workload.data, "2021-05", "2022-04")
    for title, files, posts in (
        ("the year's compressed files", year, len(read_rows(*year))),
        ("a million posts", [workload.get_posts_file(MILLION)], MILLION),
    ):
        settings, flags = workload.configure_log("Kafka")
        with open_log(settings) as log:  # Creates the topics, which neither side then has to do.
            result = measure_tweetcat("collect", *files, *flags)
            kept_count = log.lag(Topic.POSTS, "nobody")
        topic = f"{settings.topic_prefix}.{Topic.POSTS}"
        peer_result, (peer_kept_count,) = workload.run_module(_SCRIPTS, "collect", workload.broker, topic, *files)
        if abs(kept_count - peer_kept_count) > 0.01 * peer_kept_count:
            raise click.ClickException(
                f"tweetcat kept about {kept_count:,} posts, and its peer {peer_kept_count:,.0f}."
            )
        throughputs = (Throughput.from_cost(posts, cost) for cost in (result, peer_result))
        work = f"`collect` to Kafka, {title}, whole process"
        yield Comparison(
            work, "`json.loads` and kafka-python", *throughputs, f"{peer_kept_count:,.0f} of {posts:,} kept"
        )
