"""Loading the encoders on first use, and retrying after a failure."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tweetcat.errors import EncoderError
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat.settings.learning import NO_ENCODER

if TYPE_CHECKING:
    from tweetcat.models.encoders.static import Encoders, StaticEncoder
    from tweetcat.models.encoders.transformer import Encoder

logger = logging.getLogger(__name__)

_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 30.0, 3600.0


class EncoderLoader:
    """It takes no lock, so that loading the static encoder never waits for the transformer's download."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        #: Whether every encoder that the settings select is loaded.
        self.is_complete = settings.encoder == NO_ENCODER
        self._static: StaticEncoder | None = None
        self._transformer: Encoder | None = None
        self._backoff_seconds, self._retry_at = 0.0, -math.inf

    @property
    def is_missing(self) -> bool:
        """Whether encoders are disabled, or one failed to load."""
        return self._settings.encoder == NO_ENCODER or (bool(self._backoff_seconds) and not self.is_complete)

    @property
    def can_retry(self) -> bool:
        return self.is_complete or self._clock.get_monotonic_time() >= self._retry_at

    def load(self, static_only: bool) -> "Encoders":
        """Return the encoders that are available. With `static_only`, the transformer only if it is already loaded."""
        from tweetcat.models.encoders.static import Encoders, load_static_encoder, select_encoders

        if not self.is_complete and self.can_retry:
            with self._back_off_on_error():
                static_name, transformer_name = select_encoders(self._settings.encoder, self._settings.language)
                if static_name:
                    with self._back_off_on_error():
                        self._static = load_static_encoder(static_name)
                if transformer_name and not static_only:
                    from tweetcat.models.encoders.transformer import load_encoder  # onnxruntime is slow to import.

                    self._transformer = load_encoder(transformer_name)
                self.is_complete = bool(
                    (self._static or not static_name) and (self._transformer or not transformer_name)
                )
        return Encoders(self._static, self._transformer)

    @contextmanager
    def _back_off_on_error(self) -> Iterator[None]:
        try:
            yield
        except EncoderError as error:
            if not self._backoff_seconds:
                logger.warning("Named categories are learned without this encoder until it is available. %s", error)
            if self.can_retry:
                self._backoff_seconds = min(max(2 * self._backoff_seconds, _MIN_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS)
                self._retry_at = self._clock.get_monotonic_time() + self._backoff_seconds
