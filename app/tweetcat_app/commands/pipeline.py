"""The commands that join services: `run`, `demo` and `backtest`."""

from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tweetcat.io.files import ReadOptions
from tweetcat.io.files.flags import infer_label_column, input_options, pop_hashtag_read_options, read_labeled
from tweetcat.settings.flags import (
    combine_options,
    config_option,
    hashtags_option,
    language_option,
    learning_options,
    llm_options,
    log_options,
)
from tweetcat_app.time_range import parse_datetime
from tweetcat_collector.cli import feed_options
from tweetcat_worker.cli import topic_options

if TYPE_CHECKING:
    from tweetcat.control.feedback import Feedback

_PORT = click.IntRange(1, 65535)
_PLAN_FLAGS = ("workers", "dashboard", "port", "metrics_port")

_plan_options = combine_options(
    click.option("--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="How many.  [default: 1]"),
    click.option("--dashboard/--no-dashboard", default=True, help="Whether to serve the dashboard.  [default: yes]"),
    click.option("--port", type=_PORT, metavar="N", help="The dashboard's port.  [default: 8000, or a free one]"),
    click.option(
        "--metrics-port",
        type=click.IntRange(1, 65_000),
        metavar="N",
        help="Answer /metrics and /healthz: the collector on N, the trainer on N+1, the workers from N+2, and then "
        "the alert service.",
    ),
)


_examples_options = combine_options(
    click.option("--examples", metavar="FILE", help="Coded rows, whose --label-column seeds named categories."),
    click.option("--examples-text-column", metavar="NAME", help="The examples' column of texts, if it is not found."),
)


def _read_examples(flags: dict[str, Any]) -> "Feedback | None":
    """Take the examples' flags out of `flags`. The other flags about columns describe the posts' files."""
    from tweetcat.control.feedback.examples import create_example_feedback

    path, text_column = flags.pop("examples"), flags.pop("examples_text_column")
    if not path:
        if flags["label_column"] or text_column:
            raise click.UsageError(
                "This command takes coded rows only through --examples FILE. For a model alone, use `tweetcat train`."
            )
        return None
    labels = {key: flags[key] for key in ("label_column", "label_separator")}
    flags |= dict.fromkeys(labels)
    options = infer_label_column([path], ReadOptions(text_column=text_column or flags["text_column"], **labels))
    if not options.label_column:
        raise click.UsageError("Name the examples' column of labels with --label-column.")
    return create_example_feedback(*read_labeled([path], options), path)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--model", type=click.Path(path_type=Path), metavar="DIR", help="Label with this saved model alone.")
@_examples_options
@feed_options
@topic_options
@hashtags_option
@language_option
@_plan_options
@log_options
@learning_options
@llm_options
@input_options
def run(files: tuple[str, ...], model: Path | None, **flags: Any) -> None:
    """Collect posts, learn your named categories and their hashtags, and label them all.

    On files it ends with a summary once every post is labelled. Run it again to carry on after a stop. On a
    terminal the dashboard then stays up until Ctrl-C. With no FILE and no --source, it serves the existing home.

    \b
    tweetcat run posts.jsonl.gz
    tweetcat run --source bluesky --keep-untagged
    tweetcat run --source bluesky --examples coded.csv --label-column topic
    tweetcat run posts.jsonl.gz --model model
    tweetcat run --kafka HOST:PORT --input-topic tickets --output-topic tickets-labelled
    """
    from tweetcat_app.running import Plan, run_pipeline

    if model and flags["examples"]:
        raise click.UsageError("A model from --model learns nothing more. Give --model or --examples, but not both.")
    examples = _read_examples(flags)
    plan_fields = {name: flags.pop(name) for name in _PLAN_FLAGS}
    run_pipeline(Plan(files, pop_hashtag_read_options(flags), model=model, examples=examples, **plan_fields), flags)


@click.command()
@_plan_options
@click.option("--home", metavar="DIR", help="Directory for the log.  [default: .tweetcat-demo, emptied first]")
@click.option("--kafka", metavar="HOST:PORT", help="Use Apache Kafka, with topics of the demo's own.")
@click.option("--config", metavar="FILE", help="Settings file.  [default: none]")
@learning_options
@llm_options
def demo(**flags: Any) -> None:
    """Run the whole pipeline on a small bundled sample of model-written posts.

    On a terminal the dashboard stays up afterwards, until Ctrl-C.
    """
    from tweetcat_app.demo import run_demo
    from tweetcat_app.running import Plan

    run_demo(Plan(**{name: flags.pop(name) for name in _PLAN_FLAGS}), flags)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--from", "start", callback=parse_datetime, metavar="DATE", help="The first date or time to label, in UTC."
)
@click.option("--until", "end", callback=parse_datetime, metavar="DATE", help="Where to stop; it is not included.")
@click.option(
    "--delay",
    type=float,
    default=60,
    metavar="SECONDS",
    help="How long after a post its hashtags may be learned.  [default: 60]",
)
@click.option("--explain", is_flag=True, help="Add the evidence for each label.")
@click.option(
    "--keep-untagged/--no-keep-untagged",
    default=None,
    help="Label the posts with no hashtag too.  [default: only for named categories]",
)
@_examples_options
@learning_options
@llm_options
@hashtags_option
@language_option
@input_options
@config_option
def backtest(
    files: tuple[str, ...], start: datetime | None, end: datetime | None, delay: float, explain: bool, **flags: Any
) -> None:
    """Replay an archive in its own time, and label each post from what was known by then.

    Earlier posts are learned from but not printed. A post's own hashtags are hidden, and the summary on standard
    error says how many of them the labels named, and which spike alerts they would have raised.
    """
    from tweetcat.io.files.selection import read_selected_posts
    from tweetcat.models.categories.named import has_table_form
    from tweetcat.runtime.terminal import print_records, show_progress_bar
    from tweetcat.settings import load_settings
    from tweetcat_app.backtest import Backtest
    from tweetcat_app.precompiling import precompile_kernels

    if start and end and start >= end:
        raise click.UsageError("--from must come before --until.")
    if not 0 <= delay < 1e10:
        raise click.UsageError("--delay must be a number of seconds, 0 or more.")
    examples = _read_examples(flags)
    options = pop_hashtag_read_options(flags)
    settings = load_settings(**flags)
    if settings.keep_untagged is None:
        settings = replace(settings, keep_untagged=bool(examples) or has_table_form(settings))
    precompile_kernels(settings)
    replay = Backtest(
        chain.from_iterable(read_selected_posts(files, settings, options)), settings, start, end, delay, examples
    )
    with show_progress_bar("Replaying", len(replay), unit=" posts") as bar:
        for records in replay.iter_batches(explain):
            print_records(records)
            bar.update(len(records))
    click.echo(replay.format_summary(), err=True)
