"""The changes to the feedback table that define, delete, restore, rename and merge categories."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from tweetcat.control.feedback import limits
from tweetcat.control.feedback.categories import Category, CategoryIndex, FormerName, Identity, keep_subject
from tweetcat.control.feedback.table import DEFINITIONS, IDENTITIES
from tweetcat.control.store import Changes
from tweetcat.errors import InputError
from tweetcat.settings.categories import MAX_CATEGORIES, Definition, fold_name


class UnknownCategoryError(InputError):
    """No category has the name, or it has been deleted."""


class CategoryConflictError(InputError):
    """The change conflicts with another category, or with the settings."""


def require_category(categories: CategoryIndex, typed_name: str) -> Category:
    """Return the category with this current or former name, unless it has been deleted."""
    if (category := categories.find(typed_name)) is None:
        raise UnknownCategoryError(f"There is no named category “{typed_name}”.")
    if category.is_deleted:
        raise UnknownCategoryError(f"The category “{category.name}” has been deleted.")
    return category


def _check_capacity(categories: CategoryIndex, added_count: int) -> None:
    if added_count and (total := len(categories.definitions) + added_count) > MAX_CATEGORIES:
        raise limits.FeedbackFullError(
            f"That would make {total:,} named categories, and there can be at most {MAX_CATEGORIES}."
        )


class CategoryEditor:
    """Each method returns its changes in an order in which an interrupted write leaves a valid table."""

    def __init__(self, categories: CategoryIndex, now: float, last_model: int) -> None:
        """`now` is later than every stored verdict and merge, and `last_model` is the newest named model's number."""
        self._categories, self._now, self._last_model = categories, now, last_model

    def define(self, name: str, definition: Definition) -> Changes:
        limits.check_definition(name, definition)
        category = self._categories.find_by_current_name(name)
        _check_capacity(self._categories, category is None or category.is_deleted)
        if category is None:
            category_id = self._categories.generate_id(name)
            identity = IDENTITIES.encode({category_id: Identity(name)} if category_id != fold_name(name) else {})
            return identity | self._encode_definition(category_id, name, definition)
        changes = self._encode_definition(category.id, name, definition)
        if category.is_deleted:
            changes |= self._encode_identity(category, replace(self._set_name(category, name), deleted_at=0))
        elif category.identity.deleted_at:
            changes |= self._encode_identity(category, replace(category.identity, deleted_at=0))
        sources = {key: self._categories.identities[key] for key in self._categories.get_source_ids(category.id)}
        return changes | IDENTITIES.encode(
            {key: replace(source, extends_target=False) for key, source in sources.items()}
        )

    def create(self, names: Sequence[str]) -> Changes:
        """Define each of `names` by its name alone, or restore the deleted category that has it."""
        _check_capacity(self._categories, len(names))
        changes: Changes = {}
        for name in names:
            changes |= self.restore(name) if self._categories.find(name) else self.define(name, Definition())
        return changes

    def delete(self, typed_name: str) -> Changes:
        category = require_category(self._categories, typed_name)
        if category.is_configured and not category.is_stored:
            raise CategoryConflictError(f"“{category.name}” is defined in the trainer's settings. Remove it there.")
        return self._encode_identity(category, replace(category.identity, deleted_at=self._now))

    def restore(self, typed_name: str) -> Changes:
        if (category := self._categories.find(typed_name)) is None:
            raise UnknownCategoryError(f"There is no deleted category “{typed_name}”.")
        if not category.is_deleted:
            return {}
        _check_capacity(self._categories, 1)
        definition = self._get_stored_definition(category) or Definition()
        changes = self._encode_definition(category.id, category.name, definition)
        return changes | self._encode_identity(category, replace(category.identity, deleted_at=0))

    def rename(self, typed_name: str, new_name: str) -> Changes:
        category = require_category(self._categories, typed_name)
        limits.check_definition(new_name, Definition())
        changes: Changes = {}
        if (holder := self._categories.find_by_current_name(new_name)) and holder is not category:
            if not holder.is_deleted:
                raise CategoryConflictError(
                    f"There is already a category named “{holder.name}”. To make one of the two, merge them."
                )
            changes |= self._encode_rename(holder, self._generate_deleted_name(holder.name))
        return changes | self._encode_rename(category, new_name)

    def merge(self, source_name: str, target_name: str) -> Changes:
        source, target = (require_category(self._categories, name) for name in (source_name, target_name))
        if source is target:
            raise InputError(f"“{source_name}” and “{target_name}” are already one category.")
        identity = replace(
            source.identity,
            former_names=(*source.identity.former_names, FormerName(self._last_model, self._now, source.name)),
            merged_into=target.id,
            merged_at=self._now,
            extends_target=True,
        )
        return self._encode_identity(source, identity)

    def _encode_rename(self, category: Category, new_name: str) -> Changes:
        changes = self._encode_identity(category, self._set_name(category, new_name))
        if (definition := self._get_stored_definition(category)) is None:
            return changes
        definition = keep_subject(definition, category.name, new_name)
        return self._encode_definition(category.id, category.name, definition) | changes

    def _set_name(self, category: Category, name: str) -> Identity:
        if name == category.name:
            return category.identity
        former_name = FormerName(self._last_model, self._now, category.name)
        return replace(category.identity, name=name, former_names=(*category.identity.former_names, former_name))

    def _generate_deleted_name(self, name: str) -> str:
        suffixes = (" (deleted)" if number == 1 else f" (deleted {number})" for number in count(1))
        names = (name[: limits.MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
        return next(candidate for candidate in names if not self._categories.find(candidate))

    def _get_stored_definition(self, category: Category) -> Definition | None:
        return self._categories.stored.get(self._categories.get_stored_key(category.id, category.name))

    def _encode_definition(self, category_id: str, name: str, definition: Definition) -> Changes:
        return DEFINITIONS[self._categories.get_stored_key(category_id, name)].encode(definition)

    def _encode_identity(self, category: Category, identity: Identity) -> Changes:
        """A key of `[categories]` defines one category, so any other that it has defined releases it."""
        released = {
            key: replace(other, configured_as="")
            for key, other in self._categories.identities.items()
            if category.is_configured and other.configured_as == identity.configured_as
        }
        return IDENTITIES.encode(released | {category.id: identity})
