"""How well `run` gives five named categories to the untagged posts of the Congress feed.

The posts have no true labels. Recall is measured on those that contain a keyword which the settings lack. For
precision, a random sample of labels is written to a file, to be judged.
"""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import click

from benchmarks.common import BUILD, Row, data_option, find_month_files, log_progress, print_table, write_rows
from benchmarks.named.keywords import (
    filter_matching_records,
    format_label_share,
    read_keyword_patterns,
    run_pipeline,
    sample_labels,
)

CONFIG = Path(__file__).with_name("policy.toml")


def format_recall_by_period(matches: list[Row], category: str, get_period: Callable[[Row], str]) -> dict[str, str]:
    matches_by_period = defaultdict(list)
    for record in matches:
        matches_by_period[get_period(record)].append(record)
    return {period: format_label_share(records, category) for period, records in sorted(matches_by_period.items())}


def _get_month(record: Row) -> str:
    return record["created_at"][:7]


def _get_week_start(record: Row) -> str:
    day = date.fromisoformat(record["created_at"][:10])
    return str(day - timedelta(days=day.weekday()))


def print_recall(records: list[Row]) -> None:
    periods, rows = sorted(set(map(_get_month, records))), []
    patterns = read_keyword_patterns("congress")
    matches = {category: filter_matching_records(records, pattern) for category, pattern in patterns.items()}
    for category in patterns:
        recalls = format_recall_by_period(matches[category], category, _get_month)
        share = format_label_share(records, category, ".1%")
        rows.append([category, *(recalls.get(period, "") for period in periods), share])
    print_table("Recall on untagged posts with a held-out keyword", ["Category", *periods, "Share of posts"], rows)
    weekly_recalls = format_recall_by_period(matches["Ukraine"], "Ukraine", _get_week_start)
    print_table("Ukraine, by week", ["Week of", "Recall"], weekly_recalls.items())


@click.command(help=__doc__)
@data_option
@click.option("--first", default="2022-01", show_default=True, help="The first month.")
@click.option("--last", default="2022-03", show_default=True, help="The last month.")
def main(data: Path, first: str, last: str) -> None:
    cost, records = run_pipeline(find_month_files(data, first, last), CONFIG)
    log_progress(f"`run` took {cost.wall_seconds:.0f} s, and {cost.cpu_seconds:.0f} s of CPU.")
    untagged = [record for record in records if not record["hashtags"]]
    print_recall(untagged)
    BUILD.mkdir(parents=True, exist_ok=True)
    log_progress(f"Labels to judge: {write_rows(BUILD / 'named-labels.jsonl', sample_labels(untagged))}")


if __name__ == "__main__":
    main()
