"""A distilled model's scoring from Python, beside model2vec's `encode` and a matrix product.

MODEL2VEC_PYTHON must name an interpreter that has model2vec. Each run is a new process that scores the posts twice:
first with empty caches, and then with every word cached.
"""

import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from benchmarks.common import (
    ROOT,
    data_option,
    find_month_files,
    measure_process,
    measure_tweetcat,
    print_table,
    read_rows,
)
from benchmarks.named.accuracy import CONFIG
from tweetcat.records import Post
from tweetcat.storage import load_model

_PEER_SCRIPT = ROOT / "benchmarks" / "peers" / "static_embeddings.py"
_FEEDS = ("stream/congress-2022-04.jsonl.gz", "feeds/london/posts.jsonl.gz", "feeds/crypto/posts.jsonl.gz")


def time_scoring(model_directory: Path, texts: list[str]) -> list[float]:
    """Return the CPU seconds of the first pass and of the second."""
    model, seconds = load_model(model_directory).model, []
    model.predict([Post(id="", text="start")])  # Loads the compiled kernels.
    for _ in range(2):
        start = time.process_time()
        model.predict([Post(id="", text=text) for text in texts])
        seconds.append(time.process_time() - start)
    return seconds


def time_peer(python: str, texts: list[str], category_count: int, scratch: Path) -> list[float]:
    texts_path, output_path = scratch / "texts.json", scratch / "seconds"
    texts_path.write_text(json.dumps(texts))
    measure_process(python, _PEER_SCRIPT, texts_path, category_count, output_path=output_path)
    return list(map(float, output_path.read_text().split()))


@click.command(help=__doc__)
@data_option
@click.option("--python", envvar="MODEL2VEC_PYTHON", required=True, metavar="PATH", show_envvar=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True, help="Runs of each side.")
def main(data: Path, python: str, rounds: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"  # Idle threads would spin, and count against the peer.
    rows = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes,
    ):
        model_directory, files = Path(scratch, "model"), find_month_files(data, "2022-03", "2022-03")
        measure_tweetcat("train", *files, "--config", CONFIG, "--distill", "--out", model_directory)
        category_count = len(load_model(model_directory).model.categories)
        for feed in _FEEDS:
            texts, seconds, peer_seconds = [row["text"] for row in read_rows(data / feed)], [], []
            for _ in range(rounds):
                seconds.append(processes.submit(time_scoring, model_directory, texts).result())
                peer_seconds.append(time_peer(python, texts, category_count, Path(scratch)))
            rates, peer_rates = len(texts) / np.median([seconds, peer_seconds], axis=1)
            for cache, rate, peer_rate in zip(("cold", "warm"), rates, peer_rates, strict=True):
                rows.append([feed, cache, f"{rate:,.0f}", f"{peer_rate:,.0f}", f"{rate / peer_rate:.1f}×"])
    print_table("Distilled scoring: posts per CPU-second", ["Feed", "Cache", "tweetcat", "model2vec", "Ratio"], rows)


if __name__ == "__main__":
    main()
