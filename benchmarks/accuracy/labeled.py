"""The labelled sets: `train`, then `classify`."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy.scoring import find_best_cutoff, make_truth_matrix, read_truth, score_matrix, score_records
from benchmarks.common import Row, get_cached_result, measure_tweetcat, read_rows
from benchmarks.peers.batch import Scorer, score_with_fasttext, score_with_plain_svm, score_with_tuned_svm
from tweetcat.storage import read_manifest

#: Each peer, and whether it searches for a cut-off.
PEERS = {
    "fasttext": (score_with_fasttext, True),
    "plain": (score_with_plain_svm, False),
    "tuned": (score_with_tuned_svm, True),
}
_HELD_OUT_FRACTION = 0.15
_LANGUAGES = {"finnish-ministries": "fi"}


def find_sets(data: Path) -> list[Path]:
    return sorted(path.parent for path in data.glob("labelled/*/train.jsonl.gz"))


def run_tweetcat(directory: Path, method: str, scratch: Path, *extra_flags: str) -> Row:
    train, test = _get_files(directory)
    model, output_path = scratch / f"{directory.name}-{method}", scratch / "predictions.jsonl"
    flags = (
        *([] if method == "default" else ["--method", method]),
        "--language",
        _LANGUAGES.get(directory.name, "en"),
        *extra_flags,
    )
    cost = measure_tweetcat("train", train, "--label-column", "labels", "--out", model, *flags)
    measure_tweetcat("classify", test, "--model", model, output_path=output_path)
    truth = read_truth(test)
    return score_records(truth, read_rows(output_path)) | {
        "method": read_manifest(model).method,
        "cpu_seconds": cost.cpu_seconds,
        "rows": len(truth),
    }


def run_peer(directory: Path, peer: str, compute: bool) -> Row | None:
    evaluate = partial(_evaluate_peer, directory, *PEERS[peer])
    return get_cached_result(f"{directory.name}-{peer}", _get_files(directory), evaluate if compute else None)


def run_fasttext(directory: Path, epochs: int) -> Row:
    """As `run_peer`, with a number of epochs."""
    evaluate = partial(_evaluate_peer, directory, partial(score_with_fasttext, epochs=epochs), True)
    result = get_cached_result(f"{directory.name}-fasttext-{epochs}", _get_files(directory), evaluate)
    assert result
    return result


def _get_files(directory: Path) -> list[Path]:
    return [directory / "train.jsonl.gz", directory / "test.jsonl.gz"]


def _evaluate_peer(directory: Path, scorer: Scorer, tunes_cutoff: bool) -> Row:
    train, test = map(read_rows, _get_files(directory))
    categories = sorted({label for row in train for label in row["labels"]})

    def compute_scores(train_rows: list[Row], test_rows: list[Row]) -> np.ndarray:
        truth = make_truth_matrix([row["labels"] for row in train_rows], categories)
        return scorer([row["text"] for row in train_rows], truth, [row["text"] for row in test_rows])

    cutoff = 0.0
    if tunes_cutoff:
        # Rows with timestamps are in time order, and a cut-off for future posts is best chosen on the latest.
        order = train if "created_at" in train[0] else list(np.random.default_rng(0).permutation(np.array(train)))
        split = round(len(train) * (1 - _HELD_OUT_FRACTION))
        held_out = order[split:]
        cutoff = find_best_cutoff(
            compute_scores(order[:split], held_out), [row["labels"] for row in held_out], categories
        )
    return score_matrix([row["labels"] for row in test], compute_scores(train, test) >= cutoff, categories)
