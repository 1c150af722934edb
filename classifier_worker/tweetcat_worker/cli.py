"""`tweetcat serve worker`."""

from typing import Any

import click

from tweetcat.io.files.flags import pop_read_options, select_input_options
from tweetcat.io.sources.options import ReadOptions
from tweetcat.settings.flags import combine_options, log_options

_COLUMN_ROLES = ("text", "id", "time", "author", "language")

topic_options = combine_options(
    click.option("--input-topic", metavar="NAME", help="Label the JSON messages of this Kafka topic of your own."),
    click.option("--output-topic", metavar="NAME", help="Write each of them here, with a `tweetcat` object added."),
)

_message_options = select_input_options(
    *(f"--{role}-column" for role in _COLUMN_ROLES), "--keep-columns", "--day-first/--month-first"
)


def format_read_flags(options: ReadOptions) -> list[str]:
    """Return the flags that give a worker these options. `keep_columns` is a setting, so it needs none."""
    columns = {role: getattr(options, f"{role}_column") for role in _COLUMN_ROLES}
    day_order = {True: ["--day-first"], False: ["--month-first"], None: []}[options.day_first]
    return [f"--{role}-column={column}" for role, column in columns.items() if column] + day_order


@click.command("worker")
@log_options
@topic_options
@_message_options
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Answer /metrics and /healthz on this port.")
@click.option("--await-trainer", is_flag=True, hidden=True)
def serve(port: int | None, await_trainer: bool, **flags: Any) -> None:
    """Label posts with the current model, until stopped.

    Start as many workers as you need: they share the posts, and each post is labelled once. On a backlog they keep
    to the trainer's pace, so start the trainer first. With --input-topic, a column is a message's key or dotted path.

    \b
    tweetcat serve worker
    tweetcat serve worker --kafka HOST:9092 --input-topic tickets --output-topic labelled --text-column body
    """
    from tweetcat.settings import load_settings
    from tweetcat_worker.service import run_worker

    options = pop_read_options(flags)
    settings = load_settings(**flags)
    if not settings.input_topic and (format_read_flags(options) or flags["keep_columns"]):
        raise click.UsageError("The column flags describe the messages of --input-topic, which is not given.")
    run_worker(settings, port, await_trainer, options)
