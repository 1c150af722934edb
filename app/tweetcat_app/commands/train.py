"""`tweetcat train`."""

from pathlib import Path
from typing import Any

import click

from tweetcat.io.files.flags import infer_label_column, input_options, pop_read_options
from tweetcat.settings.flags import (
    config_option,
    hashtags_option,
    language_option,
    learning_options,
    llm_options,
    semantic_options,
)


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The directory for the model."
)
@learning_options
@semantic_options
@llm_options
@hashtags_option
@language_option
@input_options
@config_option
def train(files: tuple[str, ...], out: Path, **flags: Any) -> None:
    """Fit a model on a column of labels, on the [categories] of the settings, or else on the posts' hashtags.

    The semantic method also learns from the rows whose label is blank.

    \b
    tweetcat train posts.jsonl.gz --out model
    tweetcat train answers.csv --label-column code --out model
    tweetcat train posts.csv --config categories.toml --method semantic --out model
    """
    from tweetcat.settings import load_settings
    from tweetcat.training.batch.training import train_model

    options = pop_read_options(flags)
    if options.label_column and flags["hashtags"]:
        raise click.UsageError("Give --label-column or --hashtags, but not both.")
    train_model(
        files, options if flags["hashtags"] else infer_label_column(files, options), load_settings(**flags), out
    )
