"""A pipeline's results: its retained posts, with the labels that the dashboard shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import msgspec

from tweetcat.control.feedback import Feedback, FeedbackStore
from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.control.feedback.editing import UnknownCategoryError
from tweetcat.control.registry import NAMED_MODELS, Registry
from tweetcat.errors import InputError
from tweetcat.labeling import ActiveModels, merge_labels, predict_named_labels
from tweetcat.log import Log
from tweetcat.log.existing import open_existing_log
from tweetcat.records import Label, LabeledPost
from tweetcat.settings import load_settings
from tweetcat.settings.categories import fold_name
from tweetcat.trends.result_rows import RESULT_COLUMNS, to_result_row
from tweetcat.trends.retained import load_active_models, read_retained_posts

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Relabeler:
    """Gives labelled posts the named categories of the active named model, under their current names."""

    models: ActiveModels
    categories: CategoryIndex
    #: True while a user-published model is active. Posts then keep the named categories that they have.
    is_suspended: bool = False

    def list_named_categories(self) -> list[str]:
        """Return the current names of the named model's categories."""
        if not (named := self.models.named):
            return []
        return sorted({self.categories.get_current_name(name, named.stored.name) for name in named.definitions})

    def find_stale_indices(self, posts: Sequence[LabeledPost]) -> list[int]:
        """Return the indices of the posts that `relabel_posts` might change."""
        version = self.models.named.stored.name if self.models.named else msgspec.UNSET
        can_score, has_changes = not self.is_suspended, bool(self.categories.identities)
        return [
            index
            for index, post in enumerate(posts)
            if (can_score and post.named_model != version) or (has_changes and self._has_obsolete_name(post))
        ]

    def relabel_posts(self, posts: Sequence[LabeledPost], main_labels: Sequence[list[Label]] | None = None) -> None:
        """Update `posts` in place. `main_labels` are each post's labels from the main model, if it lacks some."""
        named = self.models.named
        label_lists = main_labels or [[label for label in post.labels if not label.named] for post in posts]
        if named and not self.is_suspended:
            merged_lists = merge_labels(named, predict_named_labels(named, posts), label_lists)
            for post, labels in zip(posts, merged_lists, strict=True):
                post.labels, post.named_model = labels, named.stored.name
                # With no main model, `model` repeats `named_model`.
                if post.model and post.model.startswith(NAMED_MODELS.name_prefix):
                    post.model = named.stored.name
        elif not self.is_suspended:
            for post, labels in zip(posts, label_lists, strict=True):
                # With no named model to score it, a post keeps its labels while all of their categories exist.
                categories = [self.categories.find(label.label) for label in post.labels if label.named]
                if not categories or any(category is None or category.is_deleted for category in categories):
                    post.labels, post.named_model = labels, msgspec.UNSET
        if self.categories.has_renames:
            for post in posts:
                self.categories.rename_labels(post)

    def _has_obsolete_name(self, post: LabeledPost) -> bool:
        for label in post.labels:
            if label.named and (category := self.categories.find(label.label)):
                current_name = self.categories.get_current_name(label.label, post.named_model or None)
                if category.is_deleted or current_name != label.label:
                    return True
        return False


@dataclass(frozen=True)
class LabelFilter:
    """Selects the posts that have any of `categories`, or any label at all, with a score of at least `min_score`."""

    categories: frozenset[str] = frozenset()
    min_score: float | None = None

    def __post_init__(self) -> None:
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"The minimum score must be from 0 to 1, but is {self.min_score}.")

    def __bool__(self) -> bool:
        return bool(self.categories) or self.min_score is not None

    def matches_post(self, post: LabeledPost) -> bool:
        return not self or any(
            label.score >= (self.min_score or 0) and (not self.categories or label.label in self.categories)
            for label in post.labels
        )


@dataclass(frozen=True)
class Results:
    """A snapshot of a log's models and feedback, with which its posts are read."""

    log: Log
    relabeler: Relabeler
    feedback: Feedback

    @classmethod
    def read(cls, log: Log) -> Self:
        # Relabelling needs only the named model, and the main one takes seconds to load.
        models = load_active_models(log) if Registry(log, NAMED_MODELS).read_catalog().current else ActiveModels()
        with FeedbackStore(log) as store:
            feedback = store.read()
        is_suspended = Registry(log).read_catalog().serves_user_model
        return cls(log, Relabeler(models, feedback.categories, is_suspended), feedback)

    def create_filter(self, typed_names: Iterable[str], min_score: float | None = None) -> LabelFilter:
        """Raises `UnknownCategoryError` for a name that no category, model or retained post has."""
        names = list(typed_names)
        main = (self.relabeler.models or load_active_models(self.log)).main if names else None
        main_categories = main.model.categories if main else ()
        return LabelFilter(frozenset(self._resolve_name(name, main_categories) for name in names), min_score)

    def iter_batches(self, label_filter: LabelFilter | None = None) -> Iterator[list[LabeledPost]]:
        for posts in read_retained_posts(self.log, LabeledPost):
            if stale_indices := self.relabeler.find_stale_indices(posts):
                self.relabeler.relabel_posts([posts[index] for index in stale_indices])
            yield list(filter(label_filter.matches_post, posts)) if label_filter else posts

    def iter_rows(self, label_filter: LabelFilter, joins_lists: bool) -> Iterator[dict[str, Any]]:
        for posts in self.iter_batches(label_filter):
            yield from (to_result_row(post, self.feedback, joins_lists) for post in posts)

    def _resolve_name(self, typed_name: str, main_categories: Iterable[str]) -> str:
        if name := find_category(typed_name, self.feedback.categories, main_categories):
            return name
        # A hashtag can be a label without being in the latest fitted model.
        for posts in read_retained_posts(self.log, LabeledPost):
            names = {label.label for post in posts for label in post.labels if not label.named}
            if name := find_category(typed_name, self.feedback.categories, names):
                return name
        raise make_unknown_category_error(typed_name, self.feedback.categories)


def find_category(typed_name: str, categories: CategoryIndex, other_names: Iterable[str]) -> str | None:
    """Return the label that `typed_name` denotes: a named category, or else one of `other_names`.

    A named category's former name counts only if it is not exactly one of `other_names`.
    """
    folded_name, category = fold_name(typed_name), categories.find(typed_name)
    named = category.name if category and not category.is_deleted else None
    if named and fold_name(named) == folded_name:
        return named
    matches = [name for name in other_names if fold_name(name) == folded_name]
    return typed_name if typed_name in matches else named or min(matches, default=None)


def make_unknown_category_error(typed_name: str, categories: CategoryIndex) -> UnknownCategoryError:
    if (category := categories.find(typed_name)) and category.is_deleted:
        return UnknownCategoryError(f"The category “{category.name}” has been deleted.")
    return UnknownCategoryError(f"There is no category “{typed_name[:100]}”.")


def read_results(
    home: str | PathLike[str] | None = None,
    *,
    category: str | Iterable[str] = (),
    min_score: float | None = None,
    **settings: Any,
) -> "pa.Table":
    """Return a home's retained posts, with their current labels and kept columns, as an Arrow table.

    Parameters
    ----------
    home : path, optional
        The pipeline's directory. The default is the `home` setting.
    category : str or iterable of str, optional
        Only the posts with one of these labels. An unknown name raises `ValueError`.
    min_score : float, optional
        Only the posts on which that label, or with no `category` any label, has at least this score.
    **settings
        Other settings that select the log, such as `kafka`.
    """
    from tweetcat.io.files.arrow import iter_record_batches

    with open_existing_log(load_settings(home=None if home is None else str(home), **settings)) as log:
        results = Results.read(log)
        label_filter = results.create_filter([category] if isinstance(category, str) else category, min_score)
        return iter_record_batches(results.iter_rows(label_filter, joins_lists=False), RESULT_COLUMNS).read_all()
