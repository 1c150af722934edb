"""The state behind the API: the active models and, with a pipeline, its history. Background tasks update both."""

import logging
import math
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tweetcat.control.feedback import FeedbackStore
from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.control.follower import ModelFollower
from tweetcat.control.service import Service
from tweetcat.errors import TweetcatError
from tweetcat.labeling import ActiveModels, label_posts
from tweetcat.log import open_log
from tweetcat.records import Post
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel, load_model
from tweetcat.text.hashtags import extract_hashtags
from tweetcat.trends.results import Relabeler, find_category, make_unknown_category_error
from tweetcat_dashboard.alerts import AlertFollower
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.names import find_counted_labels
from tweetcat_dashboard.history.recorder import Recorder
from tweetcat_dashboard.metrics import LargestCategoriesCollector
from tweetcat_dashboard.named.directory import NamedDirectory
from tweetcat_dashboard.named.matcher import DraftMatcher
from tweetcat_dashboard.named.suggester import Suggester
from tweetcat_dashboard.shares import ShareCache
from tweetcat_dashboard.status import StatusPoller

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 2
#: Work can be deferred above this many posts a second, as when an archive is loaded, after this long with no request.
_MIN_DEFERRING_RATE, _MIN_IDLE_SECONDS = 200, 10


@dataclass(frozen=True)
class Pipeline:
    """The components that need a log."""

    settings: Settings
    history: History
    status: StatusPoller
    directory: NamedDirectory
    shares: ShareCache
    suggester: Suggester
    alerts: AlertFollower
    matcher: DraftMatcher


@dataclass(frozen=True)
class PollingTask:
    #: Completes the message "Cannot ...".
    description: str
    #: Returns True if more work is pending, which skips the interval.
    poll: Callable[[], bool | None]
    interval_seconds: float
    #: Called on the thread that called `poll`.
    close: Callable[[], None] = lambda: None
    join_timeout_seconds: float = 5
    #: The interval while `Backend.can_defer_work`, if it is longer.
    deferred_interval_seconds: float = 0


@dataclass
class Backend:
    service: Service
    models: ActiveModels = field(default_factory=ActiveModels)
    #: None if one model is served with `--model`.
    pipeline: Pipeline | None = None
    tasks: list[PollingTask] = field(default_factory=list)
    #: The monotonic time of the latest API request.
    requested_at: float = -math.inf

    def can_defer_work(self) -> bool:
        """Return whether posts arrive fast and no client is reading.

        Most models would then be replaced before they are used, and larger batches are cheaper to record. A named
        model is never deferred, because recording uses it.
        """
        if not (self.pipeline and self.models.main):
            return False
        status, idle_seconds = self.pipeline.status.latest, self.service.clock.get_monotonic_time() - self.requested_at
        has_named_model = self.models.named or status.named_catalog.current
        return (
            not has_named_model and status.posts_per_second > _MIN_DEFERRING_RATE and idle_seconds > _MIN_IDLE_SECONDS
        )

    def get_category_index(self) -> CategoryIndex:
        return self.pipeline.directory.store.latest.categories if self.pipeline else CategoryIndex()

    def get_relabeler(self) -> Relabeler:
        is_suspended = self.pipeline is not None and self.pipeline.status.latest.catalog.serves_user_model
        return Relabeler(self.models, self.get_category_index(), is_suspended)

    def get_named_categories(self) -> set[str]:
        """Return the current names of the defined categories, and of any deleted ones that the named model has."""
        return {*self.get_category_index().definitions, *self.get_relabeler().list_named_categories()}

    def resolve_category(self, typed_name: str) -> str:
        """Return the label that `typed_name` denotes. Raises `UnknownCategoryError` for an unknown or deleted one."""
        categories, main = self.get_category_index(), self.models.main
        other_names = list(main.model.categories) if main else []
        if self.pipeline and typed_name not in categories.definitions and typed_name not in other_names:
            with self.pipeline.history.open_snapshot() as db:
                other_names += find_counted_labels(db, typed_name)
        if (name := find_category(typed_name, categories, other_names)) is None:
            raise make_unknown_category_error(typed_name, categories)
        return name


@contextmanager
def open_model_backend(model_directory: Path, settings: Settings, stopping: threading.Event) -> Iterator[Backend]:
    stored = load_model(model_directory)
    _load_kernels(stored)
    with Service("dashboard", None, settings, stopping=stopping) as service:
        yield Backend(service, ActiveModels(stored))


@contextmanager
def open_pipeline_backend(
    settings: Settings, stopping: threading.Event, *, clock: Clock = SYSTEM_CLOCK, threaded: bool = True
) -> Iterator[Backend]:
    """With `threaded=False` no thread is started, and the caller polls and closes the backend's `tasks`."""
    with ExitStack() as stack:
        log = stack.enter_context(open_log(settings))
        history, status = History.from_settings(settings), StatusPoller(log, clock)
        service = stack.enter_context(
            Service("dashboard", log, settings, stopping=stopping, clock=clock, threaded=threaded)
        )
        follower = stack.enter_context(ModelFollower(log, clock=clock, threaded=False))
        service.registry.register(LargestCategoriesCollector(history))
        directory = NamedDirectory(log, stack.enter_context(FeedbackStore(log)), history)
        alerts, matcher = AlertFollower(log), DraftMatcher(history, settings, clock)
        shares, suggester = ShareCache(history), Suggester(history, settings)
        pipeline = Pipeline(settings, history, status, directory, shares, suggester, alerts, matcher)
        backend = Backend(service, pipeline=pipeline)
        recorder = Recorder(log, history, status, service, settings, backend.get_relabeler)

        def update_models() -> None:
            follower.poll()
            previous, models = backend.models, follower.get_active_models()
            if models.main and not previous.main:
                _load_kernels(models.main)
            backend.models = models
            named, version, stability = models.named, follower.named_version, directory.stability
            if named and version and (named is not previous.named or stability.is_sample_stale()):
                stability.observe_model(named, directory.store.latest, version.published_at)

        update_models()
        backend.tasks = [
            PollingTask("read the services' reports", status.poll, 1),
            PollingTask("read the feedback", directory.poll, 1, directory.close),
            PollingTask("load the model", update_models, 0.25, deferred_interval_seconds=30),
            PollingTask("record the history", recorder.poll, 0.25, recorder.close, deferred_interval_seconds=2),
            PollingTask("read the alerts", alerts.poll, 1, alerts.close),
            # A download of the encoder must not delay the exit.
            PollingTask("embed the posts", matcher.poll, 0.25, join_timeout_seconds=0.5),
        ]
        if threaded:
            stack.enter_context(_run_tasks(backend))
        yield backend


def _load_kernels(stored: StoredModel) -> None:
    """Load the compiled kernels, which the first request would otherwise wait for."""
    post = Post(id="0", text="warm up #now")
    extract_hashtags([post.text])
    label_posts(stored, [post])
    for category in stored.model.categories[:1]:
        stored.model.explain(post, category)


@contextmanager
def _run_tasks(backend: Backend) -> Iterator[None]:
    """Poll each task in a thread until the service stops. A failing task fails the health check, and is retried."""
    tasks, service = backend.tasks, backend.service
    errors: dict[PollingTask, str | None] = dict.fromkeys(tasks)

    def run_task(task: PollingTask) -> None:
        delay_seconds = deferred_until = 0.0
        while not service.stopping.wait(delay_seconds):
            now, message = service.clock.get_monotonic_time(), None
            if delay_seconds and now < deferred_until and backend.can_defer_work():
                continue
            deferred_until = now + task.deferred_interval_seconds
            try:
                delay_seconds = 0 if task.poll() else task.interval_seconds
            except Exception as error:
                delay_seconds, message = _RETRY_SECONDS, f"Cannot {task.description}: {error}"
                if message != errors[task]:
                    is_expected = isinstance(error, TweetcatError | OSError | sqlite3.Error)
                    logger.warning("%s", message, exc_info=not is_expected)
            errors[task] = message
            service.health_error = next(filter(None, errors.values()), None)
        task.close()

    with ExitStack() as stack:
        for task in tasks:
            thread = threading.Thread(target=run_task, args=[task], name=task.description, daemon=True)
            thread.start()
            stack.callback(thread.join, timeout=task.join_timeout_seconds)
            stack.callback(service.stopping.set)
        yield
