"""`tweetcat feedback`: exports verdicts from the log, and imports them."""

from pathlib import Path
from typing import Any

import click

from tweetcat.formatting import format_count
from tweetcat.io.files.flags import pop_read_options, select_input_options
from tweetcat.settings.flags import log_options

_FORMATS = ("jsonl", "csv", "tsv", "xlsx")


@click.group()
def feedback() -> None:
    """Export or import people's verdicts on posts."""


@feedback.command()
@click.option("-o", "--out", type=Path, metavar="FILE", help="Write here, in the format of the file's suffix.")
@click.option("--format", "output_format", type=click.Choice(_FORMATS), help="The output.  [default: jsonl]")
@log_options
def export(out: Path | None, output_format: str | None, **flags: Any) -> None:
    """Write the latest verdict on each post and category, with the post's text and who gave the verdict.

    \b
    tweetcat feedback export --out verdicts.csv
    """
    from tweetcat.control.feedback import FeedbackStore
    from tweetcat.control.feedback.annotators import list_llm_verdicts
    from tweetcat.control.feedback.exporting import iter_verdict_rows, write_rows
    from tweetcat.control.llm.store import AnswerStore
    from tweetcat.control.trainer_status import read_configured_categories
    from tweetcat.io.files import STDIN
    from tweetcat.io.files.discovery import get_format_suffix
    from tweetcat.io.files.writing import open_output
    from tweetcat.log.existing import open_existing_log
    from tweetcat.settings import load_settings

    out = None if out == STDIN else out
    output_format = output_format or (get_format_suffix(out).lstrip(".") if out else "") or "jsonl"
    if output_format not in (*_FORMATS, "json", "ndjson"):
        raise click.UsageError(
            f"Cannot write .{output_format}. End --out in .jsonl, .csv, .tsv or .xlsx, or give --format."
        )
    settings = load_settings(**flags)
    with open_existing_log(settings) as log:
        # `train` stores an LLM's answers but no categories, so without a trainer's those of the settings apply.
        configured = read_configured_categories(log) or settings.definitions
        with FeedbackStore(log, configured=configured) as store, AnswerStore(log) as answers:
            stored = store.refresh()
            rows = list(iter_verdict_rows([*list_llm_verdicts(stored, answers.refresh()), *stored.verdicts.values()]))
    with open_output(out) as file:
        write_rows(rows, file, output_format)
    click.echo(f"Exported {format_count(len(rows), 'verdict')}.", err=True)


@feedback.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@select_input_options(
    *("--text-column", "--id-column", "--time-column", "--author-column"),
    *("--day-first/--month-first", "--sheet", "--encoding"),
)
@log_options
def import_(paths: tuple[str, ...], **flags: Any) -> None:
    """Add the verdicts in FILE..., as `export` writes them. If any row is wrong, none is added.

    A row needs `text`, `category` and `verdict` (yes or no). In JSON Lines, an object of `labels` can stand for the
    last two. A category that gets a yes and does not exist is created.

    \b
    tweetcat feedback import verdicts.csv
    """
    from tweetcat.control.feedback.importing import import_verdicts
    from tweetcat.control.feedback.reading import read_verdicts
    from tweetcat.log.existing import open_existing_log, open_log_preserving_retention
    from tweetcat.settings import load_settings

    verdicts = list(read_verdicts(paths, pop_read_options(flags)))
    settings = load_settings(**flags)
    with (open_existing_log if settings.home.exists() else open_log_preserving_retention)(settings) as log:
        summary = import_verdicts(log, verdicts, settings.definitions or None)
    click.echo(f"Imported {format_count(summary.added, 'verdict')} into {settings.kafka or settings.home}.")
    for reason, count in summary.skipped.items():
        click.echo(f"Left out {count:,}: {reason}.")
    if summary.created:
        click.echo(f"New categories: {', '.join(summary.created)}.")
