"""Whether to keep the posts that have no hashtag."""

from dataclasses import replace

from tweetcat.control.feedback import HAS_DEFINITIONS
from tweetcat.control.registry import Registry
from tweetcat.control.trainer_status import NEEDS_UNTAGGED
from tweetcat.log import Log
from tweetcat.models.categories.named import has_table_form
from tweetcat.settings import Settings


class UntaggedPolicy:
    """By default they are kept if a model is meant to label them, except on X, which bills for each post."""

    def __init__(self, log: Log, settings: Settings) -> None:
        self._log, self._settings = log, settings

    def resolve_settings(self) -> Settings:
        """Return the settings with `keep_untagged` resolved from the log's current state."""
        if self._settings.keep_untagged is not None:
            return self._settings
        return replace(self._settings, keep_untagged=self._settings.source != "x" and self._needs_untagged())

    def _needs_untagged(self) -> bool:
        return bool(
            has_table_form(self._settings)
            or NEEDS_UNTAGGED.read(self._log)
            or Registry(self._log).read_catalog().serves_user_model
            or HAS_DEFINITIONS.read(self._log)
        )
