"""How soon a new category and a verdict reach a worker, and what 20 named categories cost a worker and the trainer."""

import shutil
import tempfile
import time
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from statistics import median
from uuid import uuid4

import click
import msgspec

from benchmarks.common import data_option, find_month_files, log_progress, measure_tweetcat, print_table
from benchmarks.speed.probes import get_cpu_seconds, get_resident_megabytes, read_metric
from tests.dashboard.running import Process
from tests.support import wait_until
from tweetcat.control.feedback import FeedbackStore, Verdict
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.log import Topic, open_log
from tweetcat.records import Post, encode
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition

_ROUND_COUNT = 3
_SUBJECTS = (
    "veterans, climate, immigration, inflation, health care, education, guns, abortion, taxes, farming, policing, "
    "voting rights, infrastructure, housing, China, small business, vaccines, child care, Afghanistan, broadband"
)
_FIRST_CATEGORY, *_OTHER_CATEGORIES = _SUBJECTS.split(", ")
_FIRST_DEFINITION = Definition(description="People who have served in the armed forces, and their care")
#: The second of two verdicts comes this long after the first, while the refit for that one runs.
_VERDICT_INTERVAL_SECONDS = 0.3


class FeedbackTimer:
    """Starts a trainer and a worker on `home`, and times each change of the feedback until the worker has its model."""

    def __init__(self, home: Path, posts: list[Post], exit_stack: ExitStack) -> None:
        self._unjudged_posts = iter(posts)
        self._log = exit_stack.enter_context(open_log(Settings(home=home)))
        self._feedback = exit_stack.enter_context(FeedbackStore(self._log))
        self._worker = exit_stack.enter_context(Process("serve", "worker", "--home", home))
        self._trainer = exit_stack.enter_context(Process("serve", "trainer", "--home", home))
        self.trainer_megabytes = 0.0

    def time_definitions(self, definitions: dict[str, Definition]) -> float:
        for name, definition in definitions.items():
            self._feedback.define_category(name, definition)
        return self._time_propagation()

    def time_verdicts(self, count: int = 1) -> float:
        """Add `count` verdicts one after another, and time the last."""
        for index, post in enumerate(islice(self._unjudged_posts, count)):
            time.sleep(_VERDICT_INTERVAL_SECONDS * bool(index))
            self._feedback.add([Verdict(post, {_FIRST_CATEGORY: "veteran" in post.text.lower()})])
        return self._time_propagation()

    def _time_propagation(self) -> float:
        start, revision = time.perf_counter(), self._feedback.read().revision

        def find_version_number() -> int | None:
            self.trainer_megabytes = max(self.trainer_megabytes, get_resident_megabytes(self._trainer))
            versions = Registry(self._log, NAMED_MODELS).read_catalog().versions
            return next((version.number for version in versions if version.feedback_revision == revision), None)

        number = wait_until(find_version_number, "the trainer's model", timeout=900)
        wait_until(lambda: read_metric(self._worker, "tweetcat_named_model_version") >= number, "the worker's model")
        seconds = time.perf_counter() - start
        log_progress(f"Model n{number} reached the worker in {seconds:.1f} s.")
        return seconds


def measure_worker_rates(homes: list[Path], posts: list[Post]) -> list[float]:
    """Return the median posts per CPU-second of a worker on each home. The workers take turns."""
    with ExitStack() as exit_stack:
        workers = [exit_stack.enter_context(Process("serve", "worker", "--home", home)) for home in homes]
        rounds = [
            [_measure_rate(home, worker, posts) for home, worker in zip(homes, workers, strict=True)]
            for _ in range(_ROUND_COUNT)
        ]
    return [median(rates) for rates in zip(*rounds, strict=True)]


def _measure_rate(home: Path, worker: Process, posts: list[Post]) -> float:
    copies = [msgspec.structs.replace(post, id=uuid4().hex) for post in posts]
    expected_count, cpu_before = read_metric(worker, "tweetcat_posts_total") + len(posts), get_cpu_seconds(worker)
    with open_log(Settings(home=home)) as log, log.open_writer("benchmark") as writer:
        writer.append({Topic.POSTS: [(post.id, encode(post)) for post in copies]})
    while read_metric(worker, "tweetcat_posts_total") < expected_count:
        time.sleep(0.2)
    return len(posts) / (get_cpu_seconds(worker) - cpu_before)


@click.command(help=__doc__)
@data_option
@click.option("--posts", "post_count", default=50_000, show_default=True, help="The number of posts in the home.")
def main(data: Path, post_count: int) -> None:
    batches = read_selected_posts(find_month_files(data, "2021-05", "2021-10"), Settings(keep_untagged=True))
    posts = chain.from_iterable(batches)
    retained_posts, later_posts = list(islice(posts, post_count)), list(islice(posts, post_count))
    with tempfile.TemporaryDirectory() as scratch:
        home, baseline_home, posts_path = (Path(scratch, name) for name in ("home", "baseline", "posts.jsonl"))
        posts_path.write_bytes(b"".join(encode(post) + b"\n" for post in retained_posts))
        measure_tweetcat("run", posts_path, "--keep-untagged", "--no-dashboard", "--home", home)
        shutil.copytree(home, baseline_home)
        with ExitStack() as exit_stack:
            timer = FeedbackTimer(home, retained_posts, exit_stack)
            seconds = {
                "The first category, just after a start": timer.time_definitions({_FIRST_CATEGORY: _FIRST_DEFINITION}),
                "A verdict": timer.time_verdicts(),
                "19 more categories": timer.time_definitions(dict.fromkeys(_OTHER_CATEGORIES, Definition())),
                "A verdict, with 20 categories": timer.time_verdicts(),
                "The same, just after another": timer.time_verdicts(2),
            }
        rows = [(change, f"{value:.1f}") for change, value in seconds.items()]
        print_table(f"Until the worker has its model, on a home of {post_count:,} posts", ["Change", "Seconds"], rows)
        click.echo(f"The trainer's memory reached {timer.trainer_megabytes:,.0f} MB.\n")
        rows, tagged_posts = [], [post for post in later_posts if post.hashtags]
        for title, feed in ("all posts", later_posts), ("hashtagged posts", tagged_posts):
            baseline_rate, rate = measure_worker_rates([baseline_home, home], feed)
            rows.append((title, f"{baseline_rate:,.0f}", f"{rate:,.0f}", f"{rate / baseline_rate:.0%}"))
        print_table("A worker's posts per CPU-second", ["Feed", "No named category", "20 of them", "Ratio"], rows)


if __name__ == "__main__":
    main()
