"""How well `run` labels the open feeds from the categories' descriptions alone.

The posts have no true labels. Recall is measured on the posts that match a category's pattern in keywords.toml. For
precision, 200 random labels are written to a file, to be judged.
"""

import tempfile
from pathlib import Path

import click

from benchmarks.common import BUILD, Row, data_option, log_progress, print_table, read_rows, write_rows
from benchmarks.named.keywords import (
    filter_matching_records,
    format_label_share,
    read_keyword_patterns,
    run_pipeline,
    sample_labels,
)

_FEEDS = ("london", "crypto")


def label_feed(data: Path, feed: str, stride: int) -> tuple[str, list[Row]]:
    """Run the pipeline on every `stride`th post, and return a title for its table and the labelled records."""
    directory = data / "feeds" / feed
    config = directory / "categories.toml" if feed == "london" else Path(__file__).with_name(f"{feed}.toml")
    with tempfile.TemporaryDirectory() as scratch:
        posts_path = write_rows(Path(scratch, "posts.jsonl"), read_rows(directory / "posts.jsonl.gz")[::stride])
        cost, records = run_pipeline([posts_path], config)
    subset = "the whole feed" if stride == 1 else f"one post in {stride}"
    return f"`{feed}`, {subset}: {cost.wall_seconds:.0f} s, {cost.cpu_seconds:.0f} CPU-seconds", records


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("feeds", nargs=-1, type=click.Choice(_FEEDS))
@data_option
@click.option("--every", "strides", type=click.IntRange(1), multiple=True, default=(30, 1), help="Use every Nth post.")
@click.option("--print-labels", is_flag=True, help="Also print the labels to judge.")
def main(feeds: tuple[str, ...], data: Path, strides: tuple[int, ...], print_labels: bool) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    for feed in feeds or _FEEDS:
        for stride in strides:
            title, records = label_feed(data, feed, stride)
            rows = [
                [
                    category,
                    format_label_share(filter_matching_records(records, pattern), category),
                    format_label_share(records, category, ".1%"),
                ]
                for category, pattern in read_keyword_patterns(feed).items()
            ]
            print_table(title, ["Category", "Keyword matches labelled", "All posts labelled"], rows)
            labels = sample_labels(records)
            log_progress(f"Labels to judge: {write_rows(BUILD / f'{feed}-{stride}-labels.jsonl', labels)}")
            for number, label in enumerate(labels if print_labels else (), 1):
                click.echo(f"{number}. [{label['label']}] {label['text']!r}")


if __name__ == "__main__":
    main()
