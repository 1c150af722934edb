"""Runs the collector and reads what it wrote."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.support import COMMAND, FakeClock, wait_until
from tweetcat.log import Topic, open_log
from tweetcat.settings import Settings
from tweetcat_collector.service import run_collector


class RecordingClock(FakeClock):
    """Records each wait in `waits`. After `max_waits` of them, it blocks until the collector stops."""

    def __init__(self):
        super().__init__()
        self.waits, self.max_waits = [], None

    def wait(self, event, timeout_seconds):
        self.waits.append(timeout_seconds)
        return event.wait() if len(self.waits) == self.max_waits else super().wait(event, timeout_seconds)


def collect(settings, *arguments, clock=None, **options):
    """Run the collector to the end of its input, with a fake clock."""
    return run_collector(settings, *arguments, clock=clock or FakeClock(), **options)


def collect_until(settings, expected_ids, clock=None):
    """Run a live collector until the log has `expected_ids`, and return its summary."""
    with start_collector(settings, clock=clock) as summaries:
        wait_for_ids(settings, expected_ids)
    return summaries[0]


def make_line(number, text=None, **fields):
    post = {"id": str(number), "text": text or f"Post number {number} #golf", "lang": "en", "author_id": "7"}
    return json.dumps(post | fields) + "\n"


def make_lines(*bounds):
    return "".join(map(make_line, range(*bounds)))


def read_records(settings, topic=Topic.POSTS):
    records = []
    with open_log(settings) as log, log.reader(topic) as reader:
        while (batch := reader.read(10_000, 0.01)) or reader.lag():
            records += map(json.loads, batch.values)
    return records


def read_ids(settings, topic=Topic.POSTS):
    return [record["id"] for record in read_records(settings, topic)]


def wait_for_ids(settings, expected_ids, topic=Topic.POSTS):
    wait_until(lambda: set(expected_ids) <= set(read_ids(settings, topic)), f"{len(expected_ids)} records in {topic}")


def make_settings(home, **values):
    """Return settings whose feed URLs are a closed loopback port."""
    return Settings(**{"home": home, "bluesky_url": "ws://127.0.0.1:1/", "x_url": "http://127.0.0.1:1"} | values)


@contextmanager
def start_collector(settings, **options):
    """Run a live collector in a thread. Yields a list that holds its summary once the block has ended."""
    stopping, summaries = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(collect, settings, stopping=stopping, **options)
        try:
            yield summaries
        finally:
            stopping.set()
            summaries.append(future.result())


def get_parent_pid(pid):
    """Return None once the process has ended."""
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (OSError, ValueError):
        return None
    return None if state == "Z" else int(parent)


def kill_and_wait_for_children(process):
    """The services of `run` stop by themselves, and hold their locks until they have."""
    children = [path.name for path in Path("/proc").glob("[0-9]*") if get_parent_pid(path.name) == process.pid]
    os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: all(get_parent_pid(child) is None for child in children), "the services to end")


@contextmanager
def start_process(*arguments, output, env=None, **options):
    """Run the command in its own process group, which is killed at the end of the block."""
    with output.open("ab") as output_file:
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            env=os.environ | (env or {}),
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
            **options,
        )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_and_wait_for_children(process)
    assert "Traceback" not in output.read_text(), output.read_text()
