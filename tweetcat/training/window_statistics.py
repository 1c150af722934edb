"""The paper's term statistics for a sliding window."""

from collections.abc import Iterable

from tweetcat.models import Examples
from tweetcat.models.categories.hashtags import Tags
from tweetcat.models.weighting.statistics import TermStatistics
from tweetcat.models.weighting.terms import Analyzer
from tweetcat.text.hashtags import extract_hashtags, get_visible_texts

#: All that decides what a post adds to the statistics: its text, its labels and which of its tags are hidden.
_PostKey = tuple[str, Tags, frozenset[str]]


class WindowStatistics:
    """Updates incrementally for added posts, removed posts, and posts whose tags gained or lost a category."""

    def __init__(self) -> None:
        self._statistics = TermStatistics()
        self._post_keys: set[_PostKey] = set()
        self._analyzer: Analyzer | None = None

    def update(self, examples: Examples, language: str) -> TermStatistics:
        """Return the statistics of exactly these examples, of which no two have the same text."""
        tags = examples.hidden_tags
        texts = get_visible_texts(examples.posts, tags)
        hidden_tags = [
            tags.intersection([*post.hashtags, *text_tags])
            for post, text_tags in zip(examples.posts, extract_hashtags(texts), strict=True)
        ]
        post_keys = set(zip(texts, map(tuple, examples.labels), hidden_tags, strict=True))
        if self._analyzer:
            self._statistics -= _compute_statistics(self._post_keys - post_keys, self._analyzer)
        self._analyzer = Analyzer.from_language(language, tags)
        self._statistics += _compute_statistics(post_keys - self._post_keys, self._analyzer)
        self._post_keys = post_keys
        return self._statistics


def _compute_statistics(posts: Iterable[_PostKey], analyzer: Analyzer) -> TermStatistics:
    keys = list(posts)
    return TermStatistics.from_documents(
        analyzer.analyze_texts([text for text, _, _ in keys]), [labels for _, labels, _ in keys]
    )
