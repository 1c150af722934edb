"""Named categories: detecting them in the settings, and their hashtags."""

from collections.abc import Iterable

from tweetcat.records import fold_tag
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition


def has_table_form(settings: Settings) -> bool:
    """Return whether any category is defined by a table, as opposed to a list of hashtags."""
    return any(isinstance(category, Definition) for category in settings.categories.values())


def get_category_tags(name: str, definition: Definition, ignored: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the hashtags that imply the category, including its `name`, without those in `ignored`.

    >>> get_category_tags("Sports", Definition(hashtags=("#Golf", "nba")), ignored=["nba"])
    ('golf', 'sports')
    """
    ignored_tags = {fold_tag(tag.strip()) for tag in ignored}
    return tuple(
        tag
        for tag in dict.fromkeys([*definition.tags, fold_tag(definition.get_subject(name))])
        if tag not in ignored_tags
    )
