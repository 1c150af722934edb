"""A trainer on a feed that is faster than it can learn. Records go straight to the labelled topic."""

import time
from itertools import cycle, islice

from benchmarks.common import print_table
from benchmarks.peers.cleaning import extract_hashtags
from benchmarks.speed.probes import read_metric
from benchmarks.speed.workload import Workload
from tests.dashboard.running import Process
from tweetcat.control.reports import TRAINER_GROUP
from tweetcat.log import Topic, open_log
from tweetcat.records import LabeledPost, encode

_RATES = (10_000, 40_000, 120_000)
#: Enough that a post has left the window before it is repeated.
_DISTINCT_POSTS = 1_000_000


def measure_fast_feed(workload: Workload, seconds: float) -> None:
    records = []
    for row in islice(workload.iter_posts(tagged=True), _DISTINCT_POSTS):
        fields = {name: row[name] for name in ("id", "text", "author_id")}
        post = LabeledPost(**fields, hashtags=tuple(extract_hashtags(row["text"])), model=None, labels=[])
        records.append((post.id, encode(post)))
    header = ["Hashtagged posts a second", "Trainer's greatest lag, s", "Posts learned a second"]
    print_table(
        f"A fast feed, for {seconds:.0f} s",
        header,
        [_measure_rate(workload, records, rate, seconds) for rate in _RATES],
    )


def _measure_rate(workload: Workload, records: list[tuple[str, bytes]], rate: int, seconds: float) -> list[str]:
    settings, flags = workload.configure_log("SQLite")
    feed, sent_count, lags = cycle(records), 0, []
    with (
        open_log(settings) as log,
        log.open_writer("benchmark") as writer,
        Process("serve", "trainer", *flags) as trainer,
    ):
        start = time.time()
        while (elapsed := time.time() - start) < seconds:
            due = list(islice(feed, min(int(elapsed * rate) - sent_count, rate // 10)))
            writer.append({Topic.LABELED: due})
            sent_count += len(due)
            lags.append(log.lag(Topic.LABELED, TRAINER_GROUP))
            time.sleep(0.02)
        learned_count = read_metric(trainer, "tweetcat_posts_total")
    return [
        f"{sent_count / elapsed:,.0f}",
        f"{max(lags) * elapsed / sent_count:.1f}",
        f"{learned_count / elapsed:,.0f}",
    ]
