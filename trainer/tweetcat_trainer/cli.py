"""`tweetcat serve trainer`."""

from typing import Any

import click

from tweetcat.settings.flags import hashtags_option, language_option, learning_options, llm_options, log_options


@click.command("trainer")
@log_options
@learning_options
@llm_options
@hashtags_option
@language_option
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Answer /metrics and /healthz on this port.")
def serve(port: int | None, **flags: Any) -> None:
    """Learn from the posts that workers have labelled, and publish models, until stopped.

    Run one trainer for each log. Its window of recent posts is kept in the home folder, and is rebuilt from the
    log if that is lost.
    """
    from tweetcat.settings import load_settings
    from tweetcat_trainer.service import run_trainer

    run_trainer(load_settings(**flags), port)
