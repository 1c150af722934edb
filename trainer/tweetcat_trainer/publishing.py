"""Publishes a strategy's models in the registry."""

import logging
from collections.abc import Callable
from pathlib import Path

import msgspec

from tweetcat.control.registry import Registry, Version
from tweetcat.errors import TweetcatError
from tweetcat.formatting import format_count
from tweetcat.log import Log, Topic
from tweetcat.storage import StoredModel
from tweetcat.training.fitting import format_model_size
from tweetcat.training.scheduler import Snapshot
from tweetcat_trainer.intake import WindowFeeder

logger = logging.getLogger(__name__)


class RegistryPublisher:
    def __init__(
        self, log: Log, registry: Registry, feeder: WindowFeeder, scratch_directory: Path, keep_count: int
    ) -> None:
        self._log, self._registry, self._feeder = log, registry, feeder
        self._scratch_directory, self._keep_count = scratch_directory, keep_count
        #: The newest published version.
        self.latest: Version | None = next(reversed(registry.read_catalog().versions), None)

    def load_latest(self) -> StoredModel | None:
        try:
            return self._registry.load(self.latest) if self.latest else None
        except TweetcatError as error:
            logger.warning("Model %s will be replaced: %s", self.latest and self.latest.name, error)
            return None

    def prepare_upload(self, snapshot: Snapshot) -> Callable[[StoredModel], Version]:
        fields = {
            "posts_seen": snapshot.posts_seen,
            "definitions": snapshot.definitions,
            "feedback_revision": snapshot.feedback_revision,
            "last_lesson": self._feeder.checkpoint.last_lesson,
            "lessons_from": self._log.get_end_position(Topic.LESSONS),
        }
        return lambda stored: msgspec.structs.replace(self._registry.upload(stored, self._scratch_directory), **fields)

    def publish(self, uploaded: Version, duration_seconds: float) -> None:
        self.latest = version = self._registry.publish(uploaded, self._feeder.writer, self._keep_count)
        size = format_model_size(version.facts)
        if version.definitions:
            size = f"{size.replace(' ', ' named ', 1)} and {format_count(version.facts['verdicts'], 'verdict')}"
        if answer_count := version.facts.get("llm_answers"):
            size += f", with {format_count(answer_count, 'answer')} of the LLM"
        logger.info("Published model %s: %s, in %.1f s.", version.name, size, duration_seconds)

    def withdraw(self) -> None:
        if self.latest:
            self._registry.withdraw(self._feeder.writer)
            self.latest = None
