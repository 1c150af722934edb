"""The cost of a long history: `python -m benchmarks.history HOME [--baseline PROGRAM] [--keep DIRECTORY]`.

HOME is one that `tweetcat run FILE... --no-dashboard` has filled, and is not changed. The table has a column for a copy
of it, and one for a copy with ten times its posts. The part `recording` has a real dashboard record the copy, less the
CPU time of its start-up. `requests` times what the page asks for, and `commands` times `export`, `shares` and `report`.
"""

import shutil
import statistics
import tempfile
import time
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import click

from benchmarks.common import measure_tweetcat, print_table
from benchmarks.dashboard import read_metrics
from tests.dashboard.running import Process
from tests.support import COMMAND
from tweetcat.log import Topic, open_log
from tweetcat.records import LabeledPost, encode
from tweetcat.settings import Settings
from tweetcat.trends.retained import read_retained_posts

SEARCHES = ["ukraine", "zzzz", "the", "vaccin*", "ukraine -russia", "ukraine OR russia", '"voting rights"', '"of the"']
DRAFT = {"name": "health care", "description": "Insurance, hospitals and drug prices"}
COMMANDS = [
    ("export", "--out", "export.jsonl"),
    ("export", "--out", "export.csv"),
    ("export", "--out", "export.parquet"),
    ("shares",),
    ("report", "--out", "report.html"),
]
_IDLE_CPU_SHARE, _IDLE_SECONDS = 0.1, 2
_REPEATS = 5


def copy_home(home, destination):
    return shutil.copytree(home, destination, ignore=shutil.ignore_patterns("dashboard-*"))


def append_copies(home, copy_count):
    """Append the labelled posts again, with new ids and earlier times, until there are `copy_count` of each."""
    with open_log(Settings(home=home)) as log, log.open_writer("benchmark") as writer:
        posts = [post for batch in read_retained_posts(log, LabeledPost) for post in batch]
        times = [post.created_at for post in posts if post.created_at]
        shift = max(times) - min(times) + timedelta(seconds=1)
        for copy_index in range(1, copy_count):
            for post in posts:
                post.id, post.created_at = (
                    f"{post.id.partition('/')[0]}/{copy_index}",
                    post.created_at and post.created_at - shift,
                )
            for start in range(0, len(posts), 5000):
                writer.append({Topic.LABELED: [(post.id, encode(post)) for post in posts[start : start + 5000]]})


def start_dashboard(home, command=COMMAND):
    return Process("serve", "dashboard", "--home", home, command=command, env={"TWEETCAT_ENCODER": "none"})


def wait_until_idle(server):
    """Return the process's metrics once it has recorded, indexed and rescored everything."""
    metrics = read_metrics(server)
    while True:
        time.sleep(_IDLE_SECONDS)
        previous, metrics = metrics, read_metrics(server)
        cpu_seconds = metrics["process_cpu_seconds_total"] - previous["process_cpu_seconds_total"]
        if not metrics["tweetcat_lag_records"] and cpu_seconds < _IDLE_SECONDS * _IDLE_CPU_SHARE:
            return metrics


def measure_recording(home, command=COMMAND):
    """The second start has nothing to record, so it measures the start-up."""
    for path in home.glob("dashboard-*"):
        path.unlink()
    runs = []
    for _ in range(2):
        with start_dashboard(home, command) as server:
            runs.append(wait_until_idle(server))
            post_count = server.get_json("status")["posts"]
    cpu_seconds = runs[0]["process_cpu_seconds_total"] - runs[1]["process_cpu_seconds_total"]
    return {
        "Posts": post_count,
        "Recording and indexing, posts per CPU-second": post_count / cpu_seconds,
        "The dashboard's memory afterwards, MB": runs[0]["process_resident_memory_bytes"] / 1e6,
        "The history's file, MB": sum(path.stat().st_size for path in home.glob("dashboard-*.sqlite")) / 1e6,
    }


def list_requests(server):
    """Return the `(path, query)` of each GET request to time."""
    category = server.get_json("categories", limit=1)["categories"][0]["name"]
    post_id = server.get_json("posts", category=category, limit=1)["posts"][0]["id"]
    filters = [
        *({"search": search} for search in SEARCHES),
        {"span": "7d"},
        {"category": category},
        {"category": category, "mistake": "wrong"},
        {"category": category, "mistake": "missed"},
        {"predicted": "true"},
        {"untagged": "true"},
        {"min_score": 0.9},
    ]
    return [
        *((path, query) for query in filters for path in ("posts", "count")),
        *((path, {"span": span}) for path in ("trends", "categories", "alerts") for span in ("all", "30d")),
        *((path, {}) for path in ("status", "models", "activity", "dead-letters", "named")),
        *((path, {"category": category}) for path in ("trends", "terms")),
        ("evidence", {"id": post_id, "label": category}),
        ("feedback", {"id": post_id}),
    ]


def measure_requests(home):
    def time_request(method, path, body=None, **query):
        started = time.perf_counter()
        server.send(method, path, body, params=query).raise_for_status()
        return 1000 * (time.perf_counter() - started)

    def time_repeated_request(*arguments, **query):
        return statistics.median(time_request(*arguments, **query) for _ in range(_REPEATS))

    with start_dashboard(home) as server:
        wait_until_idle(server)
        figures = {}
        for path, query in list_requests(server):
            parameters = [f"{name}={value}" for name, value in query.items() if name != "id"]
            figures[f"`{' '.join([path, *parameters])}`, ms"] = time_repeated_request("GET", path, **query)
        figures["`matches`, ms"] = time_repeated_request("POST", "matches", DRAFT)
        server.send_json("PUT", "named", DRAFT)
        figures["`review`, the first, ms"] = time_request("GET", "review", category=DRAFT["name"])
        figures["`review`, ms"] = time_repeated_request("GET", "review", category=DRAFT["name"])
        server.send("DELETE", "named", params={"name": DRAFT["name"]}).raise_for_status()
        figures["`shares`, the first, ms"] = time_request("GET", "shares", by="day")
        figures["`shares`, ms"] = time_repeated_request("GET", "shares", by="day")
        figures["The dashboard's memory after these, MB"] = read_metrics(server)["process_resident_memory_bytes"] / 1e6
        return figures


def measure_commands(home):
    figures = {}
    with tempfile.TemporaryDirectory(dir=home) as directory:
        for arguments in COMMANDS:
            output_paths = [Path(directory, name) for name in arguments[2:]]
            cost = measure_tweetcat(*arguments[:2], *output_paths, "--home", home)
            name = f"`{' '.join(arguments)}`"
            figures |= {f"{name}, CPU seconds": cost.cpu_seconds, f"{name}, peak MB": cost.peak_megabytes}
    return figures


PARTS = {"recording": measure_recording, "requests": measure_requests, "commands": measure_commands}


def print_columns(title, columns):
    """`columns` maps each header to its figures by name."""
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    rows = [
        [name, *(f"{figures[name]:,.{1 if figures[name] < 10 else 0}f}" for figures in columns.values())]
        for name in names
    ]
    print_table(title, ["Work", *columns], rows)


@click.command(help=__doc__)
@click.argument("home", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--baseline", metavar="PROGRAM", help="Another release's `tweetcat` to record with. Let it write HOME.")
@click.option("--copies", "copy_counts", multiple=True, default=(1, 10), show_default=True, help="A column's size.")
@click.option("--part", "parts", multiple=True, type=click.Choice(list(PARTS)), default=list(PARTS), help="Only this.")
@click.option("--keep", type=Path, metavar="DIRECTORY", help="Keep the copies there, and reuse them in a later run.")
def main(home, baseline, copy_counts, parts, keep):
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as directory:
        if baseline:
            with tempfile.TemporaryDirectory() as baseline_directory:
                figures = measure_recording(copy_home(home, Path(baseline_directory, "home")), [baseline])
            print_columns("The baseline", {"1 copy": figures})
        columns = {}
        for copy_count in copy_counts:
            if not (copied_home := Path(directory, f"copies-{copy_count}")).exists():
                append_copies(copy_home(home, copied_home), copy_count)
            column = columns[f"{copy_count} {'copy' if copy_count == 1 else 'copies'}"] = {}
            for part in parts:
                column |= PARTS[part](copied_home)
        print_columns("This release", columns)


if __name__ == "__main__":
    main()
