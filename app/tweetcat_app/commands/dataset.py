"""`tweetcat dataset`."""

from typing import Any

import click

from tweetcat.io.files.flags import input_options, pop_hashtag_read_options
from tweetcat.settings.flags import config_option, hashtags_option, language_option


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--variant",
    type=click.Choice(["ht", "rmht"], case_sensitive=False),
    default="rmht",
    show_default=True,
    help="ht keeps the label hashtags in the text, and rmht cuts them out.",
)
@click.option("--skip-unlabeled", is_flag=True, help="Leave out the posts whose hashtags match no category.")
@click.option("--max-categories", type=int, metavar="N", help="How many hashtags are labels.  [default: 300]")
@hashtags_option
@language_option
@input_options
@config_option
def dataset(files: tuple[str, ...], variant: str, skip_unlabeled: bool, **flags: Any) -> None:
    """Print what `train` would learn from, as JSON Lines of id, text and labels.

    Posts come oldest first, with retweets and copies once.
    """
    from tweetcat.models.categories.hashtags import HashtagRules
    from tweetcat.runtime.terminal import print_records
    from tweetcat.settings import load_settings
    from tweetcat.training.batch.dataset import iter_dataset_rows, read_hashtagged
    from tweetcat.training.fitting import select_categories

    options = pop_hashtag_read_options(flags)
    settings = load_settings(**flags)
    posts = read_hashtagged(files, settings, options)
    rows = iter_dataset_rows(posts, select_categories(posts, HashtagRules.from_settings(settings)), variant)
    print_records(row for row in rows if row["labels"] or not skip_unlabeled)
