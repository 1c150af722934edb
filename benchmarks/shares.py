"""How often the intervals of `shares` hold the truth, and how wide they are: `python -m benchmarks.shares`."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.common import data_option, print_table, read_rows
from tests.trends.simulation import Outcome, average_outcomes, measure_outcome, simulate
from tweetcat.models import Examples, FitOptions, get_model_class
from tweetcat.records import Post
from tweetcat.trends.scoring import build_indicator_matrix

SETS = ("topics/tweet-topic", "topics/policy", "labelled/finance-topics", "labelled/health-rmht", "labelled/anes-5")
CODED_COUNTS = (5, 50, 200)
PERIOD_COUNT, POSTS_PER_PERIOD = 12, 2000


def score_test_rows(directory: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the `text` model's scores on a set's test rows, and their true labels."""
    train, test = (read_rows(directory / f"{part}.jsonl.gz") for part in ("train", "test"))
    train_posts, test_posts = ([Post(id="", text=row["text"]) for row in rows] for rows in (train, test))
    model = get_model_class("text").fit(Examples(train_posts, [row["labels"] for row in train]), FitOptions())
    return model.predict_probabilities(test_posts), build_indicator_matrix(
        [row["labels"] for row in test], model.categories
    )


def simulate_resampling(scores: np.ndarray, truths: np.ndarray, coded_count: int, seed: int) -> Outcome:
    """Draw periods from the test rows, with each category's weight rising and falling fourfold."""
    rng = np.random.default_rng(seed)
    phases, periods = rng.uniform(0, 7, truths.shape[1]), []
    for period in range(PERIOD_COUNT):
        weights = np.exp(truths @ (0.7 * np.sin(phases + period / 2)))
        rows = rng.choice(len(truths), POSTS_PER_PERIOD, p=weights / weights.sum())
        periods.append((scores[rows], truths[rows]))
    return measure_outcome(rng, periods, coded_count)


def iter_outcomes(data: Path, runs: int) -> Iterator[tuple[str, int, Outcome]]:
    for share in (0.2, 0.01):
        for coded_count in CODED_COUNTS:
            yield f"made up, share about {share}", coded_count, simulate(share, coded_count, runs=5 * runs)
    for name in SETS:
        scores, truths = score_test_rows(data / name)
        for coded_count in CODED_COUNTS:
            yield (
                name,
                coded_count,
                average_outcomes(simulate_resampling(scores, truths, coded_count, seed) for seed in range(runs)),
            )


@click.command()
@data_option
@click.option("--runs", default=10, help="Simulations for each row.")
def main(data: Path, runs: int) -> None:
    rows = [
        (
            name,
            coded_count,
            f"{result.coverage:.3f}",
            f"{result.width / result.coded_only_width:.2f}",
            f"{result.error:.4f}",
        )
        for name, coded_count, result in iter_outcomes(data, runs)
    ]
    print_table("Shares", ("Posts", "Coded a period", "Coverage", "Width / coded alone", "Mean error"), rows)


if __name__ == "__main__":
    main()
