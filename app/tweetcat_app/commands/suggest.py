"""`tweetcat suggest`."""

import logging
import sys
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

import click

from tweetcat.io.files.flags import input_options, pop_read_options
from tweetcat.settings.flags import language_option, log_options

logger = logging.getLogger(__name__)


@click.command()
@click.argument("paths", metavar="[FILE...]", nargs=-1)
@click.option(
    "--limit", type=click.IntRange(1), default=20, metavar="N", help="The maximum number to print.  [default: 20]"
)
@click.option("--seed", type=int, help="The same posts and seed give the same suggestions.  [default: 0]")
@language_option
@input_options
@log_options
def suggest(paths: tuple[str, ...], limit: int, **flags: Any) -> None:
    """Print [categories] for the largest subjects that no category covers yet. With no FILE, it reads the home.

    \b
    tweetcat suggest posts.jsonl.gz > categories.toml
    """
    from tweetcat.control.feedback import read_categories
    from tweetcat.io.files.selection import read_selected_posts
    from tweetcat.log.existing import open_existing_log
    from tweetcat.settings import load_settings
    from tweetcat.suggestions.sampling import sample_posts
    from tweetcat.suggestions.suggesting import load_suggestion_encoder, suggest_categories
    from tweetcat.suggestions.toml import format_toml
    from tweetcat.trends.retained import read_retained_posts

    options, settings = pop_read_options(flags), load_settings(**flags)
    definitions = settings.definitions
    with ExitStack() as exit_stack:
        if paths:
            batches = read_selected_posts(paths, replace(settings, keep_untagged=True), options)
        else:
            log = exit_stack.enter_context(open_existing_log(settings))
            categories = read_categories(log)
            definitions = categories.with_configured({**categories.configured, **definitions}).definitions
            batches = read_retained_posts(log)
        sample = sample_posts(chain.from_iterable(batches), settings.seed)
    encoder = load_suggestion_encoder(settings.encoder, settings.language)
    suggestions = suggest_categories(sample, encoder, definitions, settings.language, settings.seed)
    # TOML is UTF-8 whatever the locale.
    sys.stdout.buffer.write(format_toml(suggestions[:limit]).encode())
    if not suggestions:
        logger.warning("No subject stands out that a category does not cover already.")
