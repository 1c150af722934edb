"""A stored model of named categories, with the definitions that it was fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from tweetcat.models.categories.named import get_category_tags
from tweetcat.records import fold_tag
from tweetcat.settings.categories import Definition
from tweetcat.storage.directory import StoredModel


@dataclass(frozen=True)
class NamedModel:
    stored: StoredModel
    definitions: Mapping[str, Definition]
    #: The revision of the feedback that it was fitted on.
    feedback_revision: str = ""

    @cached_property
    def categories_by_tag(self) -> dict[str, list[str]]:
        by_tag: dict[str, list[str]] = {}
        for name, definition in self.definitions.items():
            for tag in get_category_tags(name, definition, self.stored.facts.get("ignore", ())):
                by_tag.setdefault(tag, []).append(name)
        return by_tag

    @cached_property
    def reserved_names(self) -> frozenset[str]:
        """The names that no hashtag label may have, so that a name in a record is unambiguous."""
        names = [*self.definitions, *self.stored.facts.get("configured_names", ())]
        return frozenset([*names, *map(fold_tag, names)])
