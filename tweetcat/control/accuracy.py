"""The headline accuracy, which excludes a keyword feed's search tags."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Self

from tweetcat.control.reports import Report, select_latest_reports, sum_live_accuracy
from tweetcat.models.categories.search_tags import detect_search_tags
from tweetcat.models.counts import OTHER, Counts, select_largest, sum_counts
from tweetcat.runtime.terminal import format_table, make_printable


@dataclass(frozen=True)
class AccuracySummary:
    #: Without the search tags. It equals `overall` where there are none.
    headline: Counts
    overall: Counts
    #: By descending frequency.
    search_tags: list[str]
    #: Why even the headline is an overestimate, if the collector knows of a reason.
    caveat: str | None = None

    @classmethod
    def from_counts(cls, counts: Mapping[str, Counts], posts: float, caveat: str | None = None) -> Self:
        """Sum counts by category that came from `posts` hashtagged posts.

        Nearly every post of a keyword feed has one of the tags that were searched for. Predicting those is trivial,
        so they inflate accuracy.

        >>> counts = {"covid": Counts(90, 100, 90)} | {f"tag{n}": Counts(1, 2, 2) for n in range(30)}
        >>> summary = AccuracySummary.from_counts(counts, posts=100)
        >>> summary.search_tags, summary.headline.precision, summary.overall.precision
        (['covid'], 0.5, 0.75)
        """
        support_by_name = {
            name: category_counts.support
            for name, category_counts in counts.items()
            if category_counts.support and name != OTHER
        }
        tags = detect_search_tags(support_by_name, posts)
        headline = sum_counts(category_counts for name, category_counts in counts.items() if name not in tags)
        return cls(headline, sum_counts(counts.values()), tags, caveat)

    @classmethod
    def from_reports(cls, reports: Iterable[Report]) -> Self | None:
        """Return the workers' rolling accuracy with the collectors' caveat, or None if no post has been scored."""
        reports = list(reports)
        if not (counts := sum_live_accuracy(reports)):
            return None
        latest = select_latest_reports(reports)
        caveat = next((report.accuracy_caveat for report in latest if report.accuracy_caveat), None)
        return cls.from_counts(counts, sum(report.scored_posts for report in latest), caveat)


def merge_into_other(counts: Mapping[str, Counts], names: Set[str]) -> dict[str, Counts]:
    """Return `counts` with the categories in `names` added to `OTHER`, so that the totals stay."""
    kept_counts = {name: value for name, value in counts.items() if name not in names}
    return kept_counts | {OTHER: sum_counts(value for name, value in counts.items() if name in names or name == OTHER)}


def format_accuracy_table(title: str, counts: Mapping[str, Counts]) -> str:
    def format_metrics(category_counts: Counts) -> list[str]:
        metrics = (
            (category_counts.precision, category_counts.predicted),
            (category_counts.recall, category_counts.support),
            (category_counts.f05, category_counts.predicted + category_counts.support),
        )
        return [f"{value:.3f}" if denominator else "-" for value, denominator in metrics]

    rows = (
        (name, f"{category_counts.support:,.0f}", *format_metrics(category_counts))
        for name, category_counts in counts.items()
    )
    return format_table((title, "tags", "precision", "recall", "F0.5"), rows, numeric=range(1, 5))


def format_category_table(counts: Mapping[str, Counts], limit: int) -> str:
    return format_accuracy_table(
        "category",
        {name: category_counts for name, category_counts in select_largest(counts, limit).items() if name != OTHER},
    )


def format_accuracy_line(counts: Counts) -> str:
    if not counts.predicted:
        return "no label was given" if counts.support else "no hashtag to score against"
    return f"precision {counts.precision:.3f}, recall {counts.recall:.3f}, F0.5 {counts.f05:.3f}"


def format_accuracy_summary(prefix: str, summary: AccuracySummary) -> str:
    """Return a sentence that begins with `prefix` and gives the headline metrics, followed by any caveats."""
    lines = [f"{prefix}: {format_accuracy_line(summary.headline)}."]
    if summary.search_tags:
        tags, overall = make_printable(", ".join(summary.search_tags)), format_accuracy_line(summary.overall)
        lines.append(f"That leaves out the tags on over a tenth of the posts ({tags}). With them: {overall}.")
    if summary.caveat:
        lines.append(make_printable(summary.caveat))
    return "\n".join(lines)
