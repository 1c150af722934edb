"""`tweetcat tail`."""

import os
import select
import stat
import sys
import threading
from typing import Any

import click

from tweetcat.settings.flags import label_filter_options, log_options

_BATCH_SIZE = 5_000


@click.command()
@click.option(
    "--topic",
    type=click.Choice(["posts", "labeled", "deletions", "dead-letters", "alerts"]),
    default="labeled",
    show_default=True,
)
@click.option("--from-start", is_flag=True, help="Start at the oldest retained record, not at the next new one.")
@click.option("--follow/--no-follow", default=True, help="Whether to wait for more at the end.  [default: follow]")
@label_filter_options
@log_options
def tail(
    topic: str, from_start: bool, follow: bool, typed_names: tuple[str, ...], min_score: float | None, **flags: Any
) -> None:
    """Print a topic as JSON Lines.

    Posts have the labels that they got on arrival. `tweetcat export` gives those of the current model.

    \b
    tweetcat tail --from-start --no-follow > labeled.jsonl
    tweetcat tail --category "health care" --min-score 0.8
    """
    from tweetcat.log import Topic
    from tweetcat.log.existing import open_existing_log, open_log_preserving_retention
    from tweetcat.runtime.signals import stop_on_signals
    from tweetcat.settings import load_settings
    from tweetcat_app.record_filter import RecordFilter, create_label_filter

    has_categories = topic in (Topic.LABELED, Topic.ALERTS)
    if typed_names and not has_categories:
        raise click.UsageError("--category needs the topic labeled or alerts.")
    if min_score is not None and topic != Topic.LABELED:
        raise click.UsageError("--min-score needs the topic labeled.")
    if not from_start and not follow:
        click.echo("Nothing to print: with --no-follow, add --from-start.", err=True)
        return
    settings, stopping = load_settings(**flags), threading.Event()
    # With --follow, the command may start before the pipeline.
    with stop_on_signals(stopping), (open_log_preserving_retention if follow else open_existing_log)(settings) as log:
        end = log.get_end_position(Topic(topic))
        is_filtered = typed_names or min_score is not None
        label_filter = create_label_filter(log, settings, typed_names, min_score) if is_filtered else None
        record_filter = RecordFilter(log, Topic(topic), label_filter) if has_categories else None
        with log.reader(Topic(topic), None if from_start else end) as reader:
            while not stopping.is_set() and not (follow and _is_stdout_closed()):
                values = reader.read(_BATCH_SIZE, 0.2).values
                _print_values(record_filter.apply(values) if record_filter else values)
                position = reader.position
                is_at_end = all(position.get(partition, 0) >= offset for partition, offset in end.items())
                if not follow and (is_at_end or not reader.lag()):
                    break


def _is_stdout_closed() -> bool:
    """Return whether standard output is a pipe with no reader, as after `| head`.

    An idle topic causes no write that would fail. The write end of a closed pipe selects as readable. Windows cannot
    select on a pipe, so there the next write ends the command.
    """
    is_pipe = os.name == "posix" and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return is_pipe and bool(select.select([sys.stdout], [], [], 0)[0])


def _print_values(values: list[bytes | None]) -> None:
    """Print each value as one line of JSON. Another program may have written values that are not JSON."""
    import msgspec

    lines = []
    for value in values:
        try:
            (value or b"").decode()
            lines.append(msgspec.json.format(value or b"", indent=-1) + b"\n")
        except (ValueError, RecursionError):
            click.echo("Skipped a record that is not JSON.", err=True)
    sys.stdout.buffer.write(b"".join(lines))
    sys.stdout.buffer.flush()
