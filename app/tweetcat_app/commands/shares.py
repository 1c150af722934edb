"""`tweetcat shares`."""

import logging
import sys
from typing import Any

import click

from tweetcat_app.share_inputs import open_share_input, share_options

logger = logging.getLogger(__name__)


@click.command()
@share_options
def shares(**flags: Any) -> None:
    """Estimate each category's share of posts, as CSV. With no FILE, it reads the home.

    A share has a 95% interval once a random sample has been coded. In files, that is the rows with a code in
    --label-column. In the home, it is the review queue's sample, and --by takes the columns of --keep-columns.

    \b
    tweetcat shares --by week > shares.csv
    tweetcat shares survey.xlsx --model model --label-column code --by month --by region
    """
    from tweetcat.trends.shares import list_caveats
    from tweetcat.trends.table import write_shares

    with open_share_input(flags) as source:
        estimates = source.estimate_shares()
    write_shares(estimates, sys.stdout.buffer)
    for caveat in [*source.notes, *list_caveats(estimates)]:
        logger.warning(caveat)
