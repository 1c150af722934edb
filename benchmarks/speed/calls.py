"""The latency of one command or call."""

import http.client
import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from statistics import median

import click

from benchmarks.common import measure_tweetcat, print_table
from benchmarks.speed.workload import Workload
from tests.dashboard.running import make_dashboard_process
from tweetcat.labeling import label_posts
from tweetcat.records import Post
from tweetcat.storage import load_model

_START_COUNT = 5
#: Texts in a call, and how many calls are timed.
_CALLS = {1: 500, 1000: 20}


def time_calls(workload: Workload) -> None:
    line, rows = workload.get_posts_file(1), [_time_command("`tweetcat --help`", "--help")]
    for method in ("text", "stream"):
        rows.append(
            _time_command(
                f"`classify` of one line, `{method}`", "classify", line, "--model", workload.get_model(method)
            )
        )
    print_table(f"Start-up, median of {_START_COUNT}", ["Command", "Seconds", "CPU seconds", "Peak MB"], rows)

    texts, stored = (row["text"] for row in workload.unseen_rows), load_model(workload.get_model("text"))
    rows = [["Python", *_time_batches(lambda batch: label_posts(stored, [Post(id="", text=t) for t in batch]), texts)]]
    with (
        make_dashboard_process("--model", workload.get_model("text")) as server,
        closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection,
    ):
        rows.append(["HTTP", *_time_batches(lambda batch: _send_request(connection, batch), texts)])
    print_table("One call with a `text` model, median ms", ["Through", "One text", "1,000 texts"], rows)


def _time_command(title: str, *arguments: object) -> list[str]:
    measure_tweetcat(*arguments)
    costs = [vars(measure_tweetcat(*arguments)) for _ in range(_START_COUNT)]
    wall, cpu, memory = (
        median(cost[key] for cost in costs) for key in ("wall_seconds", "cpu_seconds", "peak_megabytes")
    )
    return [title, f"{wall:.2f}", f"{cpu:.2f}", f"{memory:.0f}"]


def _send_request(connection: http.client.HTTPConnection, texts: list[str]) -> None:
    connection.request("POST", "/v1/classify", json.dumps({"texts": texts}).encode())
    response = connection.getresponse()
    body = json.load(response)
    if response.status != 200:
        raise click.ClickException(f"The server answered {body}.")


def _time_batches(call: Callable[[list[str]], object], texts: Iterator[str]) -> list[str]:
    def time_call(batch: list[str]) -> float:
        start = time.perf_counter()
        call(batch)
        return 1000 * (time.perf_counter() - start)

    return [
        f"{median(time_call(list(islice(texts, size))) for _ in range(call_count)):.2f}"
        for size, call_count in _CALLS.items()
    ]
