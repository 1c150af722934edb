"""Spike alerts on a backtest of early 2022, and with its times shuffled: `python -m benchmarks.alerts`."""

import random
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
import tomli_w

from benchmarks.common import BUILD, data_option, find_month_files, log_progress, measure_tweetcat, print_table
from tweetcat.records import LabeledPost
from tweetcat.settings import Settings
from tweetcat.trends.alerts import Alert, describe_alert
from tweetcat.trends.spikes import SpikeDetector

MONTH_COUNT, SHUFFLE_COUNT = 2, 10
NAMED = {
    "ukraine": "Russia's war on Ukraine",
    "inflation": "Inflation and rising prices",
    "voting rights": "Voting rights and election law",
    "border": "Immigration and the southern border",
    "supreme court": "The Supreme Court and its nominees",
    "health care": "Health insurance, Medicare, Medicaid and drug prices",
    "climate": "Climate change and clean energy",
    "covid": "The pandemic, vaccines and masks",
}


def run_backtest(data: Path, kind: str) -> list[LabeledPost]:
    """Return records with the labels of one kind of category."""
    BUILD.mkdir(parents=True, exist_ok=True)
    output_path, config = BUILD / f"alerts-{kind}.jsonl", BUILD / f"alerts-{kind}.toml"
    named = {"named_only": True, "categories": {name: {"description": text} for name, text in NAMED.items()}}
    config.write_text(tomli_w.dumps(named if kind == "named" else {}))
    measure_tweetcat(
        "backtest",
        *find_month_files(data, "2021-12", "2022-02"),
        "--from",
        "2022-01-01",
        "--config",
        config,
        output_path=output_path,
    )
    return msgspec.json.Decoder(LabeledPost).decode_lines(output_path.read_bytes())


def detect_alerts(posts: Sequence[LabeledPost]) -> list[Alert]:
    detector = SpikeDetector(Settings().alert_min_share)
    return detector.add(posts) + detector.check()


def shuffle_times(posts: Sequence[LabeledPost], seed: int) -> list[LabeledPost]:
    """Permute the timestamps. All posts get one model, so that the detector's check of words suppresses nothing."""
    shuffled = random.Random(seed).sample(posts, len(posts))
    return [
        msgspec.structs.replace(post, created_at=other.created_at, model="one", named_model=msgspec.UNSET)
        for post, other in zip(shuffled, posts, strict=True)
    ]


@click.command()
@data_option
@click.option("--kind", "kinds", type=click.Choice(["hashtag", "named"]), multiple=True, default=["hashtag", "named"])
def main(data: Path, kinds: Sequence[str]) -> None:
    rows = []
    for kind in kinds:
        posts = run_backtest(data, kind)
        alerts = detect_alerts(posts)
        log_progress("\n".join(map(describe_alert, alerts)))
        ukraine = ", ".join(f"{alert.at:%d %b %H:%M}" for alert in alerts if alert.category == "ukraine")
        false_alert_count = (
            sum(len(detect_alerts(shuffle_times(posts, seed))) for seed in range(SHUFFLE_COUNT)) / SHUFFLE_COUNT
        )
        rows.append(
            (kind, f"{len(posts):,}", ukraine or "never", len(alerts) / MONTH_COUNT, false_alert_count / MONTH_COUNT)
        )
    print_table("Alerts", ("Categories", "Posts", "Ukraine flagged (UTC)", "Alerts a month", "Shuffled"), rows)


if __name__ == "__main__":
    main()
