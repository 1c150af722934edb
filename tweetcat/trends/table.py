"""Shares as CSV."""

from collections.abc import Iterable
from typing import IO, Any

from tweetcat.io.files.writing import write_csv
from tweetcat.trends.shares import Share


def write_shares(shares: Iterable[Share], file: IO[bytes]) -> None:
    """Write CSV in which a spreadsheet evaluates no cell as a formula."""
    write_csv(map(_format_row, shares), file)


def _format_row(share: Share) -> dict[str, Any]:
    fractions = {"share": share.share, "low": share.low, "high": share.high}
    return (
        {"period": share.period, "category": share.category, "posts": share.posts}
        | {name: None if value is None else f"{value:.6f}" for name, value in fractions.items()}
        | {"basis": share.basis}
        | ({} if share.group is None else {"group": share.group})
    )
