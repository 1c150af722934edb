"""`tweetcat export`."""

from pathlib import Path
from typing import Any

import click

from tweetcat.io.files.output import OUTPUT_FORMATS, choose_output_format, write_records, write_table
from tweetcat.io.files.writing import open_output
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings import load_settings
from tweetcat.settings.flags import label_filter_options, log_options


@click.command()
@click.option("--out", type=Path, metavar="FILE", help="Its suffix selects the format.  [default: standard output]")
@click.option("--format", "requested_format", type=click.Choice(OUTPUT_FORMATS), help="[default: from --out, or jsonl]")
@label_filter_options
@log_options
def export(
    out: Path | None, requested_format: str | None, typed_names: tuple[str, ...], min_score: float | None, **flags: Any
) -> None:
    """Write the retained posts with their current labels and kept columns, as the dashboard shows them.

    Named categories come from the current model. `tweetcat tail` prints the labels that each post got on arrival.

    \b
    tweetcat export --out results.xlsx
    tweetcat export --category "health care" --min-score 0.8 --out health.parquet
    """
    from tweetcat.log.existing import open_existing_log
    from tweetcat.trends.result_rows import RESULT_COLUMNS
    from tweetcat.trends.results import Results

    output_format = choose_output_format(out, requested_format)
    with open_existing_log(load_settings(**flags)) as log:
        results = Results.read(log)
        label_filter = results.create_filter(typed_names, min_score)
        with open_output(out) as file, raise_gc_threshold():
            if output_format == "jsonl":
                write_records(results.iter_batches(label_filter), file)
            else:
                rows = results.iter_rows(label_filter, joins_lists=output_format != "parquet")
                write_table(rows, file, output_format, columns=RESULT_COLUMNS)
