"""One self-contained page: the shares, their basis, measured accuracy, example posts and the method."""

from tweetcat.trends.report.findings import collect_active_findings, collect_row_findings
from tweetcat.trends.report.page import render_report

__all__ = ["collect_active_findings", "collect_row_findings", "render_report"]
