"""The status that the trainer publishes, through its writer so that a fenced trainer cannot."""

from tweetcat.control.store import StoredFlag, StoredValue, make_json_codec
from tweetcat.log import Log
from tweetcat.settings.categories import Definition

#: The trainer sets these before it commits the offsets of the posts that triggered the refit.
IS_REFITTING = StoredFlag("trainer/refitting")
IS_REFITTING_NAMED = StoredFlag("trainer/refitting-named")
CONFIGURED_CATEGORIES = StoredValue("categories/configured", make_json_codec(dict[str, Definition]))
#: Whether named categories need the collectors to keep posts that have no hashtag.
NEEDS_UNTAGGED = StoredFlag("categories/wants-untagged")


def read_configured_categories(log: Log) -> dict[str, Definition]:
    """Return the categories in the settings of the trainer that started last. They override the dashboard's."""
    return CONFIGURED_CATEGORIES.read(log) or {}
