"""`tweetcat status`."""

from typing import Any

import click

from tweetcat.settings.flags import log_options


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@log_options
def status(as_json: bool, **flags: Any) -> None:
    """Show each service, the lag, the model in force and live accuracy."""
    from tweetcat.control.status import Status
    from tweetcat.log.existing import open_existing_log
    from tweetcat.runtime.terminal import print_records
    from tweetcat.settings import load_settings

    settings = load_settings(**flags)
    with open_existing_log(settings) as log:
        pipeline_status = Status.read(log)
    if as_json:
        print_records([pipeline_status.to_json()])
    else:
        click.echo(pipeline_status.to_text(settings))
