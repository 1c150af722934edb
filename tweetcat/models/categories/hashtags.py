"""Which hashtags are categories, and which labels they give a post."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import msgspec

from tweetcat.errors import SettingsError
from tweetcat.models import Examples, FitOptions
from tweetcat.models.counts import OTHER
from tweetcat.records import Post, fold_tag
from tweetcat.settings import Settings

Tags = tuple[str, ...]

MAX_TAG_LENGTH = 140
#: Ranking counts at most this many uses of a tag per account, so that one account cannot create categories.
_MAX_USES_PER_ACCOUNT = 25
#: For the same reason, the limit on categories whose tag only one account uses. It rises on feeds with few accounts.
_MAX_SINGLE_ACCOUNT_CATEGORIES = 10


class HashtagRules(msgspec.Struct, frozen=True, dict=True):
    """The user's hashtag settings, with every tag case-folded."""

    requested: Tags = msgspec.field(default=(), name="wanted")
    groups: dict[str, Tags] = {}
    ignored: Tags = ()
    named_only: bool = False
    min_uses: int = 5
    max_categories: int = 300

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        groups = {name: definition.tags for name, definition in settings.definitions.items()}
        if settings.named_only and not groups and not settings.hashtags:
            raise SettingsError("named_only is set, but no category is named. Add [categories] or --hashtags.")
        if OTHER in groups:
            raise SettingsError("A category in [categories] has an empty name. Give it one.")
        requested, ignored = _fold_tags(settings.hashtags), _fold_tags(settings.ignore)
        return cls(requested, groups, ignored, settings.named_only, settings.min_uses, settings.max_categories)

    @cached_property
    def labels_by_tag(self) -> dict[str, Tags]:
        """The labels of each tag that is grouped or ignored. Any other tag is its own label."""
        labels_by_tag: dict[str, Tags] = {}
        for name, tags in self.groups.items():
            for tag in _fold_tags([*tags, name]):
                labels_by_tag[tag] = (*labels_by_tag.get(tag, ()), name)
        return labels_by_tag | dict.fromkeys(self.ignored, ())

    @cached_property
    def named(self) -> Tags:
        return tuple(dict.fromkeys([*self.groups, *self._map_tags(self.requested)]))

    @property
    def is_restrictive(self) -> bool:
        """Whether a hashtag that is not a category is off-topic, as opposed to rare."""
        return self.named_only or bool(self.requested)

    def map_hashtags(self, posts: Sequence[Post]) -> list[Tags]:
        """Return each post's tags mapped to labels, without ignored or over-long tags. () means untagged."""
        tags = [post.hashtags for post in posts]
        distinct_tags = set().union(*tags)
        special_tags = (distinct_tags & self.labels_by_tag.keys()) | {
            tag for tag in distinct_tags if not 0 < len(tag) <= MAX_TAG_LENGTH
        }
        return (
            [post_tags if special_tags.isdisjoint(post_tags) else self._map_tags(post_tags) for post_tags in tags]
            if special_tags
            else tags
        )

    def _map_tags(self, tags: Tags) -> Tags:
        names = (name for tag in tags if 0 < len(tag) <= MAX_TAG_LENGTH for name in self.labels_by_tag.get(tag, (tag,)))
        return tuple(dict.fromkeys(names))

    def choose_categories(self, posts: Sequence[Post]) -> "Categories":
        """Select the named categories, and the most frequent other tags that qualify."""
        named = set(self.named)
        uses: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        for post, labels in zip(posts, self.map_hashtags(posts), strict=True):
            if not self.requested or not named.isdisjoint(labels):
                for label in labels:
                    uses[label][post.author_id] += 1
        frequent = {
            name: author_counts
            for name, author_counts in uses.items()
            if name not in named and author_counts.total() >= self.min_uses
        }
        account_count = len({post.author_id for post in posts})
        discovered = [] if self.named_only else _rank_tags(frequent, self.max_categories, account_count)
        return Categories(self, (*(name for name in self.named if name in uses), *discovered))


class Categories(msgspec.Struct, frozen=True, dict=True):
    """The categories that `rules` selected from a set of posts. A model trained on hashtags stores them."""

    rules: HashtagRules
    names: Tags

    @cached_property
    def members(self) -> frozenset[str]:
        """`names`, and the named categories that no post has used yet."""
        return frozenset((*self.names, *self.rules.named))

    @cached_property
    def tags(self) -> frozenset[str]:
        """The hashtags that map to one of these categories, which RMHT masks."""
        labels_by_tag = self.rules.labels_by_tag
        grouped = {tag for tag, names in labels_by_tag.items() if not self.members.isdisjoint(names)}
        return frozenset(grouped | (self.members - self.rules.groups.keys()))

    def filter_labels(self, usable: Iterable[Tags]) -> list[Tags]:
        """Remove the labels that are not categories. A post with no remaining label is a negative example."""
        members = self.members
        return [tuple(name for name in names if name in members) for names in usable]

    def get_true_labels(self, usable: list[Tags]) -> list[Tags]:
        """Return the ground-truth labels, including tags that are too new or rare to be categories."""
        return self.filter_labels(usable) if self.rules.is_restrictive else usable

    def build_examples(self, posts: Sequence[Post], online: bool) -> Examples:
        """Label `posts` by their hashtags. With `online`, tags that are not yet categories are labels too."""
        usable = self.rules.map_hashtags(posts)
        return Examples(posts, self.get_true_labels(usable) if online else self.filter_labels(usable), self.tags)


def make_fit_options(settings: Settings, categories: Categories | None = None) -> FitOptions:
    return FitOptions(
        language=settings.language,
        beta=settings.beta,
        min_precision=settings.min_precision,
        always_label=settings.always_label,
        seed=settings.seed,
        categories=categories.names if categories else None,
        min_uses=settings.min_uses,
        encoder=settings.encoder,
        ignored_tags=frozenset(_fold_tags(settings.ignore)),
        distill=settings.distill,
    )


def _fold_tags(tags: Iterable[str]) -> Tags:
    return tuple(dict.fromkeys(fold_tag(tag.strip().lstrip("#＃")) for tag in tags))


def _rank_tags(uses: dict[str, Counter[str | None]], limit: int, account_count: int) -> list[str]:
    """Return the `limit` top tags, ranked so that one account cannot dominate unless there are few accounts."""

    def get_sort_key(name: str) -> tuple[int, int, str]:
        capped = sum(
            count if author is None else min(count, _MAX_USES_PER_ACCOUNT) for author, count in uses[name].items()
        )
        return -capped, -uses[name].total(), name

    max_per_account = max(_MAX_SINGLE_ACCOUNT_CATEGORIES, 2 * limit // max(account_count, 1))
    counts_by_owner: Counter[str | None] = Counter()
    selected = []
    for name in sorted(uses, key=get_sort_key):
        owner = next(iter(uses[name])) if len(uses[name]) == 1 else None
        counts_by_owner[owner] += 1
        if owner is None or counts_by_owner[owner] <= max_per_account:
            selected.append(name)
    return selected[:limit]
