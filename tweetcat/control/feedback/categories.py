"""Named categories by stable id, and the resolution of their current and former names.

A category's id is its first name, folded, or a digest of that if another category has had the name. Stored definitions
and verdicts refer to the id, so a rename or a merge writes an `Identity` and rewrites no verdict or record.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import msgspec
from msgspec.structs import replace

from tweetcat.records import Label, LabeledPost, encode
from tweetcat.settings.categories import Definition, fold_name


class FormerName(msgspec.Struct, frozen=True, order=True):
    #: The number of the newest named model when the name was given up. Models up to it label with this name.
    last_model: int
    #: When the name was given up, in Unix seconds.
    at: float
    name: str


class Identity(msgspec.Struct, frozen=True, omit_defaults=True):
    """The stored state of a category that has been renamed, merged or deleted."""

    name: str
    former_names: tuple[FormerName, ...] = ()
    #: Its folded key in `[categories]`, which still defines it after a rename or merge.
    configured_as: str = ""
    deleted_at: float = 0.0
    #: The id of the category that it was merged into.
    merged_into: str = ""
    merged_at: float = 0.0
    #: Its definition is added to that of `merged_into`, until that is next saved.
    extends_target: bool = False


@dataclass(frozen=True)
class Category:
    id: str
    name: str
    #: The definition that applies, including those of the categories that were merged into it.
    definition: Definition
    identity: Identity
    #: Whether the feedback table holds a definition that has not been deleted.
    is_stored: bool
    #: Whether `[categories]` defines it, which takes precedence.
    is_configured: bool
    #: True also if it has been removed from `[categories]`.
    is_deleted: bool
    #: Including those of the categories that were merged into it.
    former_names: tuple[str, ...]
    #: When a category was last merged into it, or 0.
    last_merged_at: float


class CategoryIndex:
    """An immutable view of the categories in the feedback table and in the settings."""

    def __init__(
        self,
        stored: Mapping[str, Definition] | None = None,
        identities: Mapping[str, Identity] | None = None,
        configured: Mapping[str, Definition] | None = None,
    ) -> None:
        """`stored` is by the table's keys, `identities` by id, and `configured` by the keys of `[categories]`."""
        self.stored, self.identities, self.configured = stored or {}, identities or {}, configured or {}
        self._former_owners: dict[str, list[tuple[FormerName, str]]] = defaultdict(list)
        for former, category_id in sorted(
            (former, category_id)
            for category_id, identity in self.identities.items()
            for former in identity.former_names
        ):
            self._former_owners[fold_name(former.name)].append((former, category_id))
        self._stored_keys = {fold_name(key): key for key in self.stored}
        self._configured_keys = self._assign_configured_keys()
        self._source_ids: dict[str, list[str]] = defaultdict(list)
        for category_id in sorted(self.identities, key=lambda key: self.identities[key].merged_at):
            if (target_id := self.get_target_id(category_id)) != category_id:
                self._source_ids[target_id].append(category_id)
        category_ids = dict.fromkeys([*self._stored_keys, *self._configured_keys, *self.identities, *self._source_ids])
        self.by_id = {key: self._build_category(key) for key in category_ids if self.get_target_id(key) == key}
        self._by_name = {
            fold_name(category.name): category
            for category in sorted(self.by_id.values(), key=lambda category: not category.is_deleted)
        }
        self._current_names: dict[tuple[str, str | None], str] = {}

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """The definition of every category that is not deleted, by its current name."""
        return {category.name: category.definition for category in self._by_name.values() if not category.is_deleted}

    @property
    def has_renames(self) -> bool:
        return bool(self._former_owners)

    @cached_property
    def revision(self) -> str:
        """It changes with every rename and merge, and is empty before the first."""
        return compute_digest(encode(self._former_owners).decode()) if self.has_renames else ""

    def with_configured(self, configured: Mapping[str, Definition]) -> "CategoryIndex":
        return self if configured == self.configured else CategoryIndex(self.stored, self.identities, configured)

    def find(self, typed_name: str) -> Category | None:
        """Return the category, even a deleted one, that has this name, or else the one that had it last."""
        folded_name = fold_name(typed_name)
        if folded_name in self._by_name or not (owners := self._former_owners.get(folded_name)):
            return self._by_name.get(folded_name)
        return self.by_id[self.get_target_id(owners[-1][1])]

    def find_by_current_name(self, typed_name: str) -> Category | None:
        return self._by_name.get(fold_name(typed_name))

    def is_merged_name(self, typed_name: str) -> bool:
        """Return whether the last category with this name has been merged into one that has another name."""
        owners = self._former_owners.get(fold_name(typed_name), [])
        return bool(owners) and not self.find_by_current_name(typed_name) and owners[-1][1] not in self.by_id

    def get_id(self, typed_name: str) -> str:
        """Return the id of the category with this current or former name, or the id that it would get."""
        return category.id if (category := self.find(typed_name)) else self.generate_id(typed_name)

    def generate_id(self, name: str) -> str:
        """Return the id for a new category. It is deterministic, since a key in `[categories]` stores none."""
        category_id = fold_name(name)
        while category_id in self.identities or category_id in self._former_owners:
            category_id = compute_digest(category_id)
        return category_id

    def get_stored_key(self, category_id: str, name: str) -> str:
        """Return the key of a category's definition and verdicts. Where it can, it keeps the spelling of `name`."""
        return self._stored_keys.get(category_id) or (name if fold_name(name) == category_id else category_id)

    def get_id_of_key(self, key: str) -> str:
        """Return the id that a stored verdict's key refers to. A verdict can precede any category of its name."""
        folded_key = fold_name(key)
        if folded_key in self.identities or folded_key in self.by_id:
            return folded_key
        return owners[0][1] if (owners := self._former_owners.get(folded_key)) else self.get_id(key)

    def get_target_id(self, category_id: str, at: float = math.inf) -> str:
        """Follow the merges that were made before the Unix time `at`."""
        visited_ids = [category_id]
        while (identity := self.identities.get(visited_ids[-1])) and identity.merged_into and identity.merged_at < at:
            if identity.merged_into in visited_ids:  # Two processes merged two categories into each other at once.
                return min(visited_ids[visited_ids.index(identity.merged_into) :])
            visited_ids.append(identity.merged_into)
        return visited_ids[-1]

    def get_source_ids(self, category_id: str) -> Sequence[str]:
        """Return the ids of the categories that were merged into this one, oldest merge first."""
        return self._source_ids.get(category_id, ())

    def get_current_name_by_id(self, category_id: str) -> str | None:
        return category.name if (category := self.by_id.get(self.get_target_id(category_id))) else None

    def get_current_name(self, name: str, named_model: str | None = None) -> str:
        """Return the current name of the category that the version `named_model` called `name`, or else `name`."""
        if (current_name := self._current_names.get((name, named_model))) is None:
            digits = (named_model or "").removeprefix("n")
            model_number = int(digits) if digits.isdecimal() else math.inf
            owners = self._former_owners.get(fold_name(name), ())
            category_id = next((owner_id for former, owner_id in owners if model_number <= former.last_model), None)
            current_name = self.get_current_name_by_id(category_id or self.get_id(name)) or name
            self._current_names[name, named_model] = current_name
        return current_name

    def rename_labels(self, post: LabeledPost) -> bool:
        """Give the named labels of `post` their current names, in place, and return whether any changed.

        Of several labels with one name, the named one with the highest score remains.
        """
        named_model = post.named_model or None
        if all(self.get_current_name(label.label, named_model) == label.label for label in post.labels if label.named):
            return False
        labels: dict[str, Label] = {}
        for label in sorted(post.labels, key=lambda label: (not label.named, -label.score)):
            name = self.get_current_name(label.label, named_model) if label.named else label.label
            labels.setdefault(name, replace(label, label=name))
        post.labels = sorted(labels.values(), key=lambda label: -label.score)
        return True

    def _assign_configured_keys(self) -> dict[str, str]:
        """Return the keys of `[categories]` by the id that each defines.

        A key keeps its category through a rename, unless the settings also have a key for the new name.
        """
        keys = {fold_name(key): key for key in self.configured}
        previous_ids = {
            identity.configured_as: category_id
            for category_id, identity in self.identities.items()
            if identity.configured_as in keys
        }
        ids_by_name = {
            fold_name(identity.name): category_id
            for category_id, identity in self.identities.items()
            if not identity.merged_into
        }
        assigned_keys = {
            ids_by_name[folded_key]: key
            for folded_key, key in keys.items()
            if folded_key in ids_by_name and folded_key not in previous_ids
        }
        for folded_key, category_id in previous_ids.items():
            assigned_keys.setdefault(category_id, keys[folded_key])
        new_keys = [key for key in self.configured if key not in assigned_keys.values()]
        return assigned_keys | {self.generate_id(key): key for key in new_keys}

    def _get_own_definition(self, category_id: str) -> tuple[str, Definition]:
        """Return the name and definition of a category, apart from any merge."""
        identity = self.identities.get(category_id)
        if (key := self._configured_keys.get(category_id)) is not None:
            name = identity.name if identity else key
            return name, keep_subject(self.configured[key], key, name)
        key = self._stored_keys.get(category_id, category_id)
        return identity.name if identity else key, self.stored.get(key, Definition())

    def _build_category(self, category_id: str) -> Category:
        name, definition = self._get_own_definition(category_id)
        identity = self.identities.get(category_id) or Identity(name)
        if is_configured := category_id in self._configured_keys:
            identity = replace(identity, configured_as=fold_name(self._configured_keys[category_id]))
        sources = {source_id: self.identities[source_id] for source_id in self.get_source_ids(category_id)}
        for source_id, source in sources.items():
            if source.extends_target:
                definition = merge_definitions((name, definition), self._get_own_definition(source_id))
        is_stored = category_id in self._stored_keys and not identity.deleted_at
        has_configured_source = not identity.deleted_at and not self._configured_keys.keys().isdisjoint(sources)
        former_names = (former.name for part in (identity, *sources.values()) for former in part.former_names)
        return Category(
            id=category_id,
            name=name,
            definition=definition,
            identity=identity,
            is_stored=is_stored,
            is_configured=is_configured,
            is_deleted=not (is_stored or is_configured or has_configured_source),
            former_names=tuple(former_name for former_name in dict.fromkeys(former_names) if former_name != name),
            last_merged_at=max((source.merged_at for source in sources.values()), default=0.0),
        )


def keep_subject(definition: Definition, old_name: str, new_name: str) -> Definition:
    """Return the definition that means under `new_name` what `definition` meant under `old_name`.

    >>> keep_subject(Definition(), "health care", "H1").subject, keep_subject(Definition(), "nhs", "NHS").subject
    ('health care', '')
    """
    subject = definition.get_subject(old_name)
    return replace(definition, subject="" if fold_name(subject) == fold_name(new_name) else subject)


def merge_definitions(target: tuple[str, Definition], source: tuple[str, Definition]) -> Definition:
    """Return a definition that covers both categories, each given with its name.

    >>> merged = merge_definitions(("tea", Definition("Leaves", exclude=("Coffee",))), ("coffee", Definition()))
    >>> merged.description, merged.hashtags, merged.keywords, merged.exclude
    ('Leaves; coffee', ('coffee',), ('coffee',), ())
    """
    (target_name, first), (source_name, second) = target, source
    subject = second.get_subject(source_name)
    keywords = _join_distinct_items(first.keywords, [subject], second.keywords)
    included_terms = set(map(fold_name, [first.get_subject(target_name), *keywords]))
    return replace(
        first,
        description="; ".join(_join_distinct_items([first.description, second.description or subject])),
        hashtags=_join_distinct_items(first.hashtags, [subject] if subject.isalnum() else [], second.hashtags),
        keywords=keywords,
        examples=_join_distinct_items(first.examples, second.examples),
        exclude=tuple(
            text
            for text in _join_distinct_items(first.exclude, second.exclude)
            if fold_name(text) not in included_terms
        ),
    )


def _join_distinct_items(*lists: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct, non-empty items in order."""
    return tuple(dict.fromkeys(filter(None, chain(*lists))))


def compute_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
