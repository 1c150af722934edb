"""Follow the active model versions, and the online updates that the trainer has written since."""

import logging
import math
import threading
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, cast

from tweetcat.control.erased_hashtags import LAST_PUBLICATION, read_erased_hashtags
from tweetcat.control.registry import NAMED_MODELS, Catalog, Registry, Version
from tweetcat.control.store import get_table_version
from tweetcat.errors import TweetcatError
from tweetcat.labeling import ActiveModels
from tweetcat.log import Log, Reader, Topic
from tweetcat.models import OnlineModel
from tweetcat.records import Post
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.runtime.memory import release_freed_memory
from tweetcat.storage.lesson_records import decode_lesson, decode_lesson_number, redact_lesson_record
from tweetcat.storage.named_model import NamedModel

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 15.0
_LESSON_BATCH_SIZE = 100
#: The delay before freed memory is released, so that any batch or request that holds the old model has ended.
_RELEASE_DELAY_SECONDS = 1.0


class _LoadedModel:
    """One loaded version with its online updates applied. A pinned version takes no updates."""

    def __init__(self, log: Log, version: Version, pinned: bool) -> None:
        self.version, self.pinned = version, pinned
        self.stored = Registry(log).load(version)
        self.named = NamedModel(self.stored, version.definitions, version.feedback_revision)
        # The first call loads the compiled kernels, which would otherwise delay a real post.
        self.stored.model.predict([Post(id="0", text="warm up")])
        self._last_lesson = version.last_lesson
        self._lesson_reader: Reader | None = None
        if isinstance(self.stored.model, OnlineModel) and not pinned:
            # Kafka's lessons keep an erased hashtag, and the embedded log's do until they are rewritten.
            self._erased = read_erased_hashtags(log, 0)
            self._erased_at = self._erased.last_position / 1e6 if self._erased else 0
            self._lesson_reader = log.reader(Topic.LESSONS, version.lessons_from)
            while self._lesson_reader.lag() > _LESSON_BATCH_SIZE:
                self.apply_lessons(timeout=0.1)
            self.apply_lessons(timeout=1.0 if self._lesson_reader.lag() else 0)

    def apply_lessons(self, timeout: float = 0) -> None:
        while self._lesson_reader and (batch := self._lesson_reader.read(_LESSON_BATCH_SIZE, timeout)):
            for record in filter(None, batch.values):
                if self._erased and batch.appended_at < self._erased_at:
                    record = redact_lesson_record(record, partial(self._erased.select, erased_after=batch.appended_at))
                self._apply_lesson(record)
            # A batch is bounded in bytes too, so a short one need not be the last.
            if len(batch) < _LESSON_BATCH_SIZE and not self._lesson_reader.lag():
                return

    def _apply_lesson(self, record: bytes) -> None:
        if decode_lesson_number(record) <= self._last_lesson:
            return
        try:
            lesson = decode_lesson(record)
        except TweetcatError as error:
            logger.warning("Skipped a lesson that cannot be read: %s", error)
            return
        cast(OnlineModel, self.stored.model).apply_lesson(lesson)
        self._last_lesson = decode_lesson_number(record)

    def close(self) -> None:
        if self._lesson_reader:
            self._lesson_reader.close()


class _NamespaceFollower:
    """Follows one namespace. One thread calls `load_preferred`, and another `swap`."""

    def __init__(self, log: Log, clock: Clock) -> None:
        self.active: _LoadedModel | None = None
        #: The active version, if it could not be loaded.
        self.unusable: str | None = None
        self.load_failures = 0
        self._log, self._clock = log, clock
        self._ready: SimpleQueue[_LoadedModel | None] = SimpleQueue()
        self._loaded: tuple[str, bool, int] | None = None
        self._retry_at: dict[str, float] = {}
        self._release_at = math.inf

    def swap(self) -> None:
        while not self._ready.empty():
            if self.active:
                self.active.close()
            self.active = self._ready.get()
            self._release_at = self._clock.get_monotonic_time() + _RELEASE_DELAY_SECONDS

    def load_preferred(self, catalog: Catalog, erasure_position: int = 0) -> None:
        """A new `erasure_position` reloads the version, which drops the erased hashtags that lessons gave it."""
        if self._clock.get_monotonic_time() > self._release_at:
            self._release_at = math.inf
            release_freed_memory()
        if not self._ready.empty():
            return
        preferred = catalog.list_by_preference()
        self._retry_at = {
            candidate.name: self._retry_at[candidate.name]
            for candidate in preferred
            if candidate.name in self._retry_at
        }
        for version in preferred:
            pinned = version.name == catalog.pinned
            key = version.artifact, pinned, 0 if pinned else erasure_position
            if self._loaded == key or self._load(version, pinned):
                self._loaded = key
                break
        if self._loaded and not preferred:
            self._loaded = None
            self._ready.put(None)
        self.unusable = preferred[0].name if preferred and preferred[0].name in self._retry_at else None

    def _load(self, version: Version, pinned: bool) -> bool:
        if self._clock.get_monotonic_time() < self._retry_at.get(version.name, 0):
            return False
        try:
            self._ready.put(_LoadedModel(self._log, version, pinned))
        except Exception as error:  # Whatever the new model's error, the old model stays usable.
            if version.name not in self._retry_at:
                logger.warning("Model %s is not used: %s", version.name, error)
            self.load_failures += 1
            self._retry_at[version.name] = self._clock.get_monotonic_time() + _RETRY_SECONDS
            return False
        self._retry_at.pop(version.name, None)
        return True


class ModelFollower:
    """Loads new versions on a background thread, and keeps the old one if the new one is corrupt.

    Use it as a context manager. Only one thread may get the active models, but any thread may then use them.
    With `threaded=False` it starts no thread, and loads new versions only on entry and in `poll`.
    """

    def __init__(self, log: Log, *, clock: Clock = SYSTEM_CLOCK, threaded: bool = True) -> None:
        self._log = log
        self._main, self._named = _NamespaceFollower(log, clock), _NamespaceFollower(log, clock)
        self._cached_catalogs: tuple[int, tuple[Catalog, Catalog]] | None = None
        self._user_model_name: str | None = None
        #: The last publication of erased hashtags, as the loader has read it.
        self.erasure_position = 0
        self._closing = threading.Event()
        self._loader = threading.Thread(target=self._run_loader, name="model loader", daemon=True) if threaded else None

    def __enter__(self) -> Self:
        self._load_preferred()  # Loaded synchronously, so that no post is left unlabelled at start-up.
        if self._loader:
            self._loader.start()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._closing.set()
        if self._loader:
            self._loader.join(timeout=2)
        for namespace in (self._main, self._named):
            namespace.swap()
            if namespace.active:
                namespace.active.close()

    @property
    def version(self) -> Version | None:
        active = self._main.active
        return active.version if active else None

    @property
    def named_version(self) -> Version | None:
        active, main = self._named.active, self.version
        return active.version if active and not (main and main.is_user_model) else None

    @property
    def pinned(self) -> bool:
        """Whether every model in use is pinned, so that training cannot change a label."""
        loaded_models = [self._main.active, self.named_version and self._named.active]
        return any(loaded_models) and all(active.pinned for active in loaded_models if active)

    @property
    def unusable(self) -> str | None:
        """An active version that could not be loaded."""
        return self._main.unusable or self._named.unusable

    @property
    def load_failures(self) -> int:
        return self._main.load_failures + self._named.load_failures

    @property
    def is_awaiting_user_model(self) -> bool:
        """Whether the user has published a model that is not in use here yet."""
        version = self.version
        return self._user_model_name is not None and self._user_model_name != (version and version.name)

    def is_current(self) -> bool:
        """Return whether each namespace's active version is in use here, or is known to be unusable."""
        for namespace, catalog in zip((self._main, self._named), self._read_catalogs(), strict=True):
            current, active = catalog.current, namespace.active
            if current and current.name not in (active and active.version.name, namespace.unusable):
                return False
        return True

    def get_active_models(self) -> ActiveModels:
        """Return the models to use now. A user-published model excludes the named model."""
        self._main.swap()
        self._named.swap()
        main, named = self._main.active, self._named.active
        if main:
            main.apply_lessons()
        return ActiveModels(main.stored if main else None, named.named if named and self.named_version else None)

    def poll(self) -> None:
        """Load and activate any new version. Call it only with `threaded=False`."""
        for namespace in self._main, self._named:
            namespace.swap()  # No version is loaded while the previous one awaits activation.
        self._load_preferred()
        self.get_active_models()

    def _run_loader(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            try:
                self._load_preferred()
            except TweetcatError as error:
                logger.warning("Cannot look for a new model: %s", error)
                self._closing.wait(_RETRY_SECONDS)

    def _read_catalogs(self) -> tuple[Catalog, Catalog]:
        version, cached = get_table_version(self._log), self._cached_catalogs
        if cached is None or cached[0] != version:
            catalogs = Registry(self._log).read_catalog(), Registry(self._log, NAMED_MODELS).read_catalog()
            self.erasure_position = LAST_PUBLICATION.read(self._log) or 0
            self._cached_catalogs = cached = version, catalogs
        return cached[1]

    def _load_preferred(self) -> None:
        main, named = self._read_catalogs()
        self._user_model_name = main.pinned if main.serves_user_model else None
        self._main.load_preferred(main, self.erasure_position)
        self._named.load_preferred(named)
