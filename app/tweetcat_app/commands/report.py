"""`tweetcat report`."""

import logging
from pathlib import Path
from typing import Any

import click

from tweetcat.errors import SettingsError
from tweetcat.io.files import STDIN
from tweetcat.io.files.discovery import get_format_suffix
from tweetcat.io.files.output import check_output_is_not_input
from tweetcat.io.files.writing import open_output
from tweetcat_app.share_inputs import open_share_input, share_options

logger = logging.getLogger(__name__)


@click.command()
@click.option("-o", "--out", type=Path, required=True, metavar="FILE.html", help="The page to write, or - to print it.")
@click.option("--quotes/--no-quotes", default=True, help="Whether to quote example posts.  [default: quotes]")
@share_options
def report(out: Path, quotes: bool, **flags: Any) -> None:
    """Write one self-contained page: the shares, measured accuracy, example posts and the method.

    It takes the same input as `shares`. With no --category, it covers the named categories, or else the largest.

    \b
    tweetcat report --by day --from 2022-02-01 --until 2022-03-01 --out february.html
    tweetcat report survey.xlsx --model model --label-column code --by region --out regions.html
    """
    from tweetcat.trends.report import render_report
    from tweetcat.trends.shares import list_caveats

    path = None if out == STDIN else out
    if path and get_format_suffix(path) not in (".html", ".htm", ""):
        raise SettingsError("A report is a web page, so end --out in .html. `tweetcat shares` writes its table as CSV.")
    with open_output(path) as file, open_share_input(flags) as source:
        check_output_is_not_input(path, source.files)
        findings = source.collect_findings()
        file.write(render_report(findings, include_examples=quotes).encode())
    for caveat in [*findings.notes, *list_caveats(findings.shares)]:
        logger.warning(caveat)
    if path:
        logger.info(f"Wrote {path}.")
