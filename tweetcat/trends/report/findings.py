"""The facts that a report states, gathered in one pass over the posts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tweetcat.control.feedback import Feedback
from tweetcat.control.feedback.accuracy import SampleAccuracy
from tweetcat.errors import InsufficientDataError
from tweetcat.labeling import ActiveModels
from tweetcat.models.counts import Counts
from tweetcat.records import Post
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel
from tweetcat.trends.active import ActiveScorer, estimate_active_shares
from tweetcat.trends.breakdown import Breakdown
from tweetcat.trends.examples import PostSummary
from tweetcat.trends.rows import GroupedPost, RowScorer
from tweetcat.trends.shares import Share

#: How many of a hashtag model's categories are reported if none is named.
_DEFAULT_HASHTAG_COUNT = 8


@dataclass
class CategoryFindings:
    name: str
    model: StoredModel
    accuracy: SampleAccuracy
    examples: list[Post]
    definition: Definition | None = None
    #: The workers' rolling counts against posts' own hashtags.
    hashtag_counts: Counts | None = None


@dataclass
class Findings:
    breakdown: Breakdown
    shares: list[Share]
    #: Largest first.
    categories: list[CategoryFindings]
    time_range: tuple[datetime, datetime] | None
    #: Caveats about the input, and further sentences on the method.
    notes: list[str] = field(default_factory=list)
    method_notes: list[str] = field(default_factory=list)


def collect_active_findings(
    models: ActiveModels,
    batches: Iterable[Sequence[Post]],
    breakdown: Breakdown,
    feedback: Feedback,
    categories: Sequence[str] = (),
    notes: Sequence[str] = (),
    hashtag_counts: Mapping[str, Counts] | None = None,
) -> Findings:
    """With no `categories`, report the named ones, or else the main model's."""
    scorer, summary = ActiveScorer(models, feedback.categories), PostSummary()
    selected_names = categories or scorer.named_categories
    shares = estimate_active_shares(models, batches, breakdown, feedback, selected_names or scorer.categories, summary)
    names, shares, limit_notes = _select_largest(shares, None if selected_names else models.main)
    category_findings = []
    for name in names:
        is_named = name in scorer.named_categories
        category_findings.append(
            CategoryFindings(
                name,
                scorer.get_model(name),
                scorer.measure_accuracy(feedback, name),
                summary.get_examples(name),
                feedback.categories.definitions.get(name) if is_named else None,
                None if is_named else (hashtag_counts or {}).get(name),
            )
        )
    method_note = (
        "Checked posts were drawn at random, with a greater chance for those that the model labels or nearly labels, "
        "and are weighted by the inverse of that chance. People checked them, and no model learned from them."
    )
    has_sample = any(category.accuracy.checked for category in category_findings)
    return Findings(
        breakdown, shares, category_findings, summary.time_range, [*notes, *limit_notes], [method_note] * has_sample
    )


def collect_row_findings(
    scorer: RowScorer, batches: Iterable[Sequence[GroupedPost]], breakdown: Breakdown, categories: Sequence[str] = ()
) -> Findings:
    """With no `categories`, report the named and the coded ones, or else the largest hashtags."""
    categories, summary = categories or sorted(scorer.coded_categories), PostSummary()
    shares = scorer.estimate_shares(batches, categories, summary)
    names, shares, notes = _select_largest(shares, None if categories else scorer.stored)
    accuracy = scorer.measure_accuracy(names)
    category_findings = [
        CategoryFindings(name, scorer.stored, accuracy[name], summary.get_examples(name)) for name in names
    ]
    has_sample = any(category.accuracy.checked for category in category_findings)
    method_notes = ["The checked posts are the coded rows of the input, which are taken to be a random sample."]
    return Findings(
        breakdown, shares, category_findings, summary.time_range, notes, method_notes * has_sample + scorer.notes
    )


def _select_largest(shares: list[Share], model: StoredModel | None) -> tuple[list[str], list[Share], list[str]]:
    """Return the categories by size, their shares, and a note if `model` has too many hashtags to report all."""
    if not shares:
        raise InsufficientDataError("There is no post in this period.")
    sizes: Counter[str] = Counter()
    for share in shares:
        sizes[share.category] += round(share.share * share.posts * 1000)
    names = [name for name, _ in sizes.most_common()]
    if not (model and model.categories) or len(names) <= _DEFAULT_HASHTAG_COUNT:
        return names, shares, []
    note = f"These are the {_DEFAULT_HASHTAG_COUNT} largest of the model's {len(names):,} categories."
    names = names[:_DEFAULT_HASHTAG_COUNT]
    return names, [share for share in shares if share.category in names], [note]
