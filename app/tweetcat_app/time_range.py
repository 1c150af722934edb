"""The `--from` and `--until` options."""

from datetime import UTC, datetime

import click

from tweetcat.settings.flags import combine_options


def parse_datetime(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        timestamp = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 2022-02-01 or 2022-02-01T14:30:00Z.") from None
    return timestamp and timestamp.replace(tzinfo=timestamp.tzinfo or UTC)


time_range_options = combine_options(
    click.option("--from", "since", callback=parse_datetime, metavar="DATE", help="The first date or time, in UTC."),
    click.option("--until", callback=parse_datetime, metavar="DATE", help="Where to stop; it is not included."),
)
