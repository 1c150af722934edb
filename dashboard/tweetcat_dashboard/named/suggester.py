"""Computes category suggestions in a background thread, since that can take a minute."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from tweetcat.errors import TweetcatError
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.suggestions.sampling import sample_posts
from tweetcat.suggestions.suggesting import Suggestion, load_suggestion_encoder, suggest_categories
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.sensitive import is_sensitive
from tweetcat_dashboard.named.pool import sample_retained_posts

logger = logging.getLogger(__name__)

_SAMPLE_SIZE, _MAX_SUGGESTIONS = 10_000, 30

SearchState = Literal["unasked", "working", "ready", "failed"]


@dataclass(frozen=True)
class SuggestionSearch:
    state: SearchState = "unasked"
    #: Their definitions have no examples, because a deletion could not remove a post's text from them.
    suggestions: list[Suggestion] = field(default_factory=list)
    problem: str | None = None


class Suggester:
    def __init__(self, history: History, settings: Settings) -> None:
        self.latest = SuggestionSearch()
        self._history, self._settings = history, settings
        self._lock = threading.Lock()

    def start(self, existing: Mapping[str, Definition]) -> None:
        """Start a search, unless one is running."""
        with self._lock:
            if self.latest.state != "working":
                self.latest = SuggestionSearch("working")
                threading.Thread(target=self._run_search, args=[existing], name="suggest", daemon=True).start()

    def _run_search(self, existing: Mapping[str, Definition]) -> None:
        try:
            self.latest = SuggestionSearch("ready", self._compute_suggestions(existing))
        except Exception as error:
            if not isinstance(error, TweetcatError):
                logger.exception("Cannot suggest categories.")
            self.latest = SuggestionSearch("failed", problem=str(error))

    def _compute_suggestions(self, existing: Mapping[str, Definition]) -> list[Suggestion]:
        with self._history.open_snapshot() as db:
            sample = sample_posts(
                (post for post in sample_retained_posts(db, _SAMPLE_SIZE) if not is_sensitive(post)), seed=0
            )
        encoder = load_suggestion_encoder(self._settings.encoder, self._settings.language)
        suggestions = suggest_categories(sample, encoder, existing, self._settings.language)[:_MAX_SUGGESTIONS]
        return [
            replace(suggestion, definition=replace(suggestion.definition, examples=())) for suggestion in suggestions
        ]
