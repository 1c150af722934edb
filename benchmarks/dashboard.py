"""The dashboard under load: `python -m benchmarks.dashboard [--seconds N] [--rate N] [--history N]`.

Synthetic posts go through a real worker to a real dashboard, first with Chromium using the page, then with that page
frozen and twenty clients that have stopped reading. Last, it times POST /v1/classify with the feed stopped.

With --history it instead times a new category on that many retained posts, with no encoder.
"""

import http.client
import json
import random
import socket
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families

from tests.dashboard.running import Process, launch_chromium, make_dashboard_process, make_labeled_record
from tests.support import run_process, wait_until
from tweetcat.log import Topic, open_log
from tweetcat.records import Post, encode
from tweetcat.settings import Settings

TOPIC_COUNT = 200
TRAINING_POSTS = 3000
STALLED_CLIENTS = 20
#: Each view, and what shows that its data has arrived.
VIEWS = {"Stream": ".post", "Categories": "tbody tr", "Accuracy": "canvas", "Health": "canvas", "Overview": ".post"}

_WATCH_FRAMES = """() => {
    window.gaps = [];
    let last = performance.now();
    const frame = (now) => { gaps.push(now - last); last = now; requestAnimationFrame(frame); };
    requestAnimationFrame(frame);
}"""
_TIME_VIEW = """async ([title, ready]) => {
    const started = performance.now();
    const changed = new Promise((done) => addEventListener("hashchange", done, { once: true }));
    [...document.querySelectorAll("nav a")].find((link) => link.textContent === title).click();
    await changed;
    do await new Promise(requestAnimationFrame); while (!document.querySelector(ready));
    return performance.now() - started;
}"""


def generate_posts():
    """Thirty words each, a few of them about the post's topic. One post in ten also has a tag never seen before."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=5)) for _ in range(20_000)]
    for number in count():
        topic = int(TOPIC_COUNT * generator.random() ** 2)
        tags = (f"topic{topic}",) + (f"new{number}",) * (number % 10 == 0)
        tokens = generator.choices(words[topic * 6 : topic * 6 + 6], k=4) + generator.choices(words, k=26)
        text = " ".join(tokens + [f"#{tag}" for tag in tags])
        author = str(generator.randrange(10**6))
        yield Post(id=str(number), text=text, hashtags=tags, author_id=author, created_at=datetime.now(UTC))


@contextmanager
def start_feed(home, posts, rate):
    def append_posts():
        with open_log(Settings(home=home)) as log, log.open_writer("collector-benchmark", is_live_feed=True) as writer:
            started, sent = time.monotonic(), 0
            while not stopping.wait(0.05):
                due = int((time.monotonic() - started) * rate) - sent
                writer.append({Topic.POSTS: [(post.id, encode(post)) for post in islice(posts, due)]})
                sent += due

    stopping = threading.Event()
    thread = threading.Thread(target=append_posts)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def read_metrics(service):
    families = text_string_to_metric_families(service.get("/metrics").text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def measure(worker, server, seconds, callback):
    started, before = time.monotonic(), {service: read_metrics(service) for service in (worker, server)}
    lags = []
    while time.monotonic() < started + seconds:
        callback()
        lags.append(read_metrics(server)["tweetcat_lag_records"])
    elapsed, after = time.monotonic() - started, {service: read_metrics(service) for service in (worker, server)}

    def get_increase(service, name):
        return after[service][name] - before[service][name]

    latency = get_increase(worker, "tweetcat_label_latency_seconds_sum") / get_increase(
        worker, "tweetcat_label_latency_seconds_count"
    )
    return {
        "posts labelled a second": get_increase(worker, "tweetcat_posts_total") / elapsed,
        "worker's mean latency, ms": 1000 * latency,
        "posts recorded a second": get_increase(server, "tweetcat_posts_total") / elapsed,
        "dashboard's greatest lag, posts": max(lags),
        "dashboard's CPU, % of a core": 100 * get_increase(server, "process_cpu_seconds_total") / elapsed,
        "dashboard's memory, MB": after[server]["process_resident_memory_bytes"] / 1e6,
    }


def measure_with_reader(page, worker, server, seconds):
    views, latencies = cycle(VIEWS.items()), []

    def open_next_view():
        latencies.append(page.evaluate(_TIME_VIEW, next(views)))
        time.sleep(1.5)

    page.evaluate(_WATCH_FRAMES)
    figures = measure(worker, server, seconds, open_next_view)
    return figures | {
        "opening a view, median ms": statistics.median(latencies),
        "opening a view, slowest ms": max(latencies),
        "time between frames, p99 ms": statistics.quantiles(page.evaluate("gaps"), n=100)[-1],
    }


def measure_with_stalled_clients(page, worker, server, seconds):
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    with ExitStack() as clients:
        for path in islice(cycle(["stream", "export.csv"]), STALLED_CLIENTS):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            client.sendall(f"GET /v1/{path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return measure(worker, server, seconds, lambda: time.sleep(1))


def time_classify(server, posts):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def call(size):
        body = json.dumps({"texts": [post.text for post in islice(posts, size)]})
        started = time.perf_counter()
        connection.request("POST", "/v1/classify", body.encode())
        response = connection.getresponse()
        assert response.read() and response.status == 200
        return 1000 * (time.perf_counter() - started)

    return {
        "one text, median ms": statistics.median(call(1) for _ in range(500)),
        "1,000 texts, median ms": statistics.median(call(1000) for _ in range(20)),
    }


def time_action(action):
    started = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - started)


def time_new_category(home, size):
    posts = list(islice(generate_posts(), size))
    with open_log(Settings(home=home)) as log, log.open_writer("collector-files") as writer:
        writer.append({Topic.POSTS: [(post.id, encode(post)) for post in posts[:TRAINING_POSTS]]})
        records = [make_labeled_record(post.id, post.text, post.hashtags, hashtags=post.hashtags) for post in posts]
        writer.append({Topic.LABELED: records})
    draft = {"name": "first", "description": posts[0].text, "hashtags": ["topic0"]}
    trainer = Process("serve", "trainer", "--home", home, env={"TWEETCAT_ENCODER": "none"})
    with trainer, make_dashboard_process("--home", home) as server:
        server.wait_for_posts(size)
        wait_until(lambda: server.get_json("status")["model"], "the trainer to start")
        figures = {"matches for a draft, ms": time_action(lambda: server.send_json("POST", "matches", draft))}
        server.send_json("PUT", "named", draft)
        stages = {
            "until its model is in use, ms": lambda: server.get_named_category("first")["learned"],
            "then until posts have it, ms": lambda: server.get_json("posts", category="first", limit=1)["posts"],
            "then until all are rescored, ms": lambda: not server.get_json("named")["rescoring"],
            "first review queue, ms": lambda: server.get_json("review", category="first"),
            "next review queue, ms": lambda: server.get_json("review", category="first"),
            "a verdict, ms": lambda: server.send_json("POST", "feedback", {"id": "1", "labels": {"first": False}}),
        }
        return figures | {name: time_action(partial(wait_until, condition, name)) for name, condition in stages.items()}


def print_figures(title, figures):
    click.echo(title)
    for name, value in figures.items():
        click.echo(f"  {name:<34}{value:>9,.{1 if value < 10 else 0}f}")


def run_under_load(seconds, rate):
    posts = generate_posts()
    with tempfile.TemporaryDirectory() as directory:
        home, training = Path(directory, "home"), Path(directory, "training.jsonl")
        training.write_bytes(b"".join(encode(post) + b"\n" for post in islice(posts, TRAINING_POSTS)))
        one_fit = {"TWEETCAT_WARM_UP_POSTS": str(TRAINING_POSTS * 9 // 10)}
        run_process("run", training, "--home", home, "--no-dashboard", env=one_fit)
        with Process("serve", "worker", "--home", home) as worker, make_dashboard_process("--home", home) as server:
            with launch_chromium() as browser, start_feed(home, posts, rate):
                page = browser.new_page()
                page.goto(server.url)
                page.wait_for_selector("canvas")
                time.sleep(5)
                print_figures(
                    f"{rate:,} posts a second, with the page in use", measure_with_reader(page, worker, server, seconds)
                )
                stalled = measure_with_stalled_clients(page, worker, server, seconds)
                print_figures(f"The same, with the page frozen and {STALLED_CLIENTS} stalled clients", stalled)
            print_figures("POST /v1/classify", time_classify(server, posts))


@click.command(help=__doc__)
@click.option("--seconds", default=60, show_default=True, help="The length of each phase.")
@click.option("--rate", default=5000, show_default=True, help="Posts a second.")
@click.option("--history", type=int, help="Time a new category on this many retained posts.")
def main(seconds, rate, history):
    if history:
        with tempfile.TemporaryDirectory() as directory:
            print_figures(f"A new category on {history:,} posts", time_new_category(Path(directory), history))
    else:
        run_under_load(seconds, rate)


if __name__ == "__main__":
    main()
