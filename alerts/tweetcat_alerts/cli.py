"""`tweetcat serve alerts`."""

from typing import Any

import click

from tweetcat.settings.flags import log_options


@click.command("alerts")
@log_options
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="Answer /metrics and /healthz on this port.")
def serve(port: int | None, **flags: Any) -> None:
    """Raise an alert when a category's share jumps, until stopped.

    Each alert goes to the alerts topic. If TWEETCAT_ALERT_WEBHOOK holds the address of a Slack, Teams or Discord
    webhook, alerts about the last six hours go there too.
    """
    from tweetcat.settings import load_settings
    from tweetcat_alerts.service import run_alerts

    run_alerts(load_settings(**flags), port)
