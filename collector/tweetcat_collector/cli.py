"""The commands `collect` and `replay`."""

from typing import Any

import click

from tweetcat.io.files.flags import input_options, pop_hashtag_read_options
from tweetcat.settings import load_settings
from tweetcat.settings.flags import combine_options, format_tail_command, language_option, log_options
from tweetcat.settings.sources import SOURCES

_FILTER_FLAGS = ("language", "keep_untagged", "detector")

_filter_options = combine_options(
    click.option(
        "--keep-untagged/--no-keep-untagged",
        default=None,
        help="Also keep posts that have no hashtag.  [default: only for named categories or your own model]",
    ),
    click.option(
        "--detector",
        type=click.Choice(["fast", "langdetect"]),
        help="The detector for posts that declare no language.  [default: fast]",
    ),
)

#: Each of these is a setting of the same name.
feed_options = combine_options(
    click.option("--source", type=click.Choice(list(SOURCES)), help="A live feed or the sample, in place of files."),
    click.option("--speed", type=float, metavar="N", help="Replay files at N times their recorded pace."),
    _filter_options,
    click.option(
        "--rule",
        "rules",
        multiple=True,
        metavar="RULE",
        callback=lambda _context, _option, rules: rules or None,
        help="A rule for X's filtered stream, in place of those made from --hashtags. May be repeated.",
    ),
    click.option(
        "--budget",
        type=int,
        metavar="N",
        help="The maximum number of posts to buy from X, over all runs.  [default: 1000]",
    ),
)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@feed_options
@click.option("--hashtags", metavar="A,B,C", help="The tags to ask X for.")
@language_option
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve /metrics and /healthz on this port.")
@log_options
@input_options
def collect(files: tuple[str, ...], port: int | None, **flags: Any) -> None:
    """Put posts from files, directories or a live feed into the log. `-` is standard input.

    It keeps the posts in --language that have a hashtag, each once, and resumes where it last stopped. A broken
    line goes to the dead letters. X needs TWEETCAT_X_BEARER_TOKEN and bills for every post; Bluesky needs nothing.

    \b
    tweetcat collect archive/*.jsonl.gz
    tweetcat collect --source bluesky --keep-untagged
    tweetcat collect --source x --hashtags golf,nba --budget 2000
    """
    from tweetcat_collector.service import run_collector

    options = pop_hashtag_read_options(flags)
    summary = run_collector(load_settings(**flags), files, options, port=port)
    click.echo(summary.format_text(format_tail_command(flags)), err=True)


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@_filter_options
@language_option
@log_options
def replay(files: tuple[str, ...], **flags: Any) -> None:
    """Put dead letters that can now be read back into the pipeline. Doing so twice adds nothing.

    They pass the filter that they were collected under, unless a flag here changes it.
    With no FILE it tries the dead-letters topic again, as after an upgrade. To correct them yourself:

    \b
    tweetcat tail --topic dead-letters --from-start --no-follow > letters.jsonl
    (correct each "payload")
    tweetcat replay letters.jsonl
    """
    from tweetcat_collector.replay import replay_dead_letters

    settings = load_settings(**flags)
    overrides = {name: getattr(settings, name) for name in _FILTER_FLAGS if flags[name] is not None}
    click.echo(replay_dead_letters(settings, files, overrides).format_text(format_tail_command(flags)), err=True)
