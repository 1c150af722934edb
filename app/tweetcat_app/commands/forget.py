"""The command `forget`."""

from typing import Any

import click

from tweetcat.settings import load_settings
from tweetcat.settings.flags import log_options


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="ID|FILE...")
@click.option("--authors", is_flag=True, help="The ids are those of authors: delete all their posts.")
@log_options
def forget(arguments: tuple[str, ...], authors: bool, **flags: Any) -> None:
    """Delete posts, by id or from a file of ids or of X's compliance results. `-` is standard input.

    Their text, their retweets and the words that only they had leave every file in the home, and they are never
    collected again. Kafka's own copies expire by retention, and no reader sees them meanwhile.
    """
    from tweetcat_app.forgetting import forget_posts
    from tweetcat_collector.deletion import read_requested_deletions

    settings = load_settings(**flags)
    click.echo(forget_posts(settings, read_requested_deletions(arguments, authors)).format_text(), err=True)
