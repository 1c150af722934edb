"""The whole pipeline: the collector in this process, and the other services as its children."""

import logging
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import click

from tweetcat.control.feedback import Feedback, FeedbackStore
from tweetcat.control.feedback.examples import store_examples
from tweetcat.control.pacing import wait_for_append
from tweetcat.control.registry import Registry
from tweetcat.errors import InputError, LogError
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.reading import is_stored
from tweetcat.log import Log, open_log
from tweetcat.log.existing import open_existing_log
from tweetcat.models.categories.hashtags import HashtagRules
from tweetcat.runtime.signals import stop_on_signals
from tweetcat.settings import Settings, load_settings
from tweetcat.training.llm.endpoint import check_llm_settings
from tweetcat_app.children import Children
from tweetcat_app.monitor import RunMonitor
from tweetcat_app.precompiling import precompile_kernels
from tweetcat_app.summary import format_summary
from tweetcat_app.untagged_files import iter_due_inputs, register_files
from tweetcat_collector.intake import CollectionSummary
from tweetcat_collector.service import check_feed, run_collector
from tweetcat_worker.cli import format_read_flags

logger = logging.getLogger(__name__)

DASHBOARD_PORT = 8000
#: Long enough for the summary, and then for the children to stop.
_GRACE_SECONDS = 25
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Plan:
    files: Sequence[str] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    workers: int = 1
    dashboard: bool = True
    #: The dashboard's. None is `DASHBOARD_PORT` or, if that is taken, any free one.
    port: int | None = None
    #: The first of consecutive ports: the collector's, the trainer's, each worker's, then the alert service's.
    metrics_port: int | None = None
    #: A saved model to publish. No trainer is started then.
    model: Path | None = None
    #: Categories and verdicts to store first.
    examples: Feedback | None = None


#: Takes the log and the dashboard's address, if there is one.
FinishCallback = Callable[[Log, str | None], None]


def run_pipeline(plan: Plan, flags: Mapping[str, Any], on_finish: FinishCallback | None = None) -> None:
    """Label the input, and call `on_finish`. With no input, or a dashboard and a terminal, go on until a signal."""
    settings = load_settings(**flags)
    if settings.categories:
        HashtagRules.from_settings(settings)
    if not plan.model:
        check_llm_settings(settings)
    has_input = bool(plan.files or settings.source)
    settings.check_user_topics()
    if has_input and settings.input_topic:
        raise InputError("--input-topic is the input, so name no file and give no --source.")
    files = check_feed(settings, plan.files) if has_input else []
    if not has_input:
        _check_home(settings)
    if not plan.model:
        precompile_kernels(settings)
    stopping = threading.Event()
    with (
        stop_on_signals(stopping, _GRACE_SECONDS),
        open_log(settings) as log,
        Children(flags, stopping) as children,
    ):
        monitor = RunMonitor(log, plan.workers, stopping, has_trainer=not plan.model)
        has_named_categories = _prepare_log(log, plan, settings)
        ports = [plan.port] if plan.port else [DASHBOARD_PORT, 0]
        address = children.start_dashboard(settings.host, ports) if plan.dashboard else None
        _start_services(children, plan, format_read_flags(plan.options) if settings.input_topic else [])
        pace = partial(wait_for_append, log, settings, plan.workers, stopping)
        collect = partial(run_collector, port=plan.metrics_port, pace=pace, stopping=stopping)
        stays_open = not has_input or bool(address and sys.stdout.isatty())
        if has_input:
            # Workers hold a backlog until its model exists, but label a live feed at once.
            if has_named_categories and (settings.speed or not files or not all(map(is_stored, files))):
                monitor.wait_for_named_model()
            register_files(log, settings, files, plan.options)
            collected = collect(settings, plan.files, plan.options)
            monitor.wait_for_end()
            monitor.wait_for_alerts(has_webhook=bool(settings.alert_webhook))
            if not children.failed:
                click.echo(format_summary(log, collected, monitor, flags, is_interrupted=stopping.is_set()))
        if on_finish and not stopping.is_set():
            on_finish(log, address)
        if stays_open and not stopping.is_set():
            subject = f"The dashboard stays up at {address}" if address else "The services run"
            click.echo(f"{subject} until you press Ctrl-C.")
            _serve_until_stopped(log, settings, collect, stopping)


def _check_home(settings: Settings) -> None:
    try:
        open_existing_log(settings).close()
    except LogError:
        if settings.kafka or settings.home.exists():
            raise
        raise InputError(f"Name some files, or give --source. There is no home in {settings.home} to serve.") from None


def _serve_until_stopped(
    log: Log, settings: Settings, collect: Callable[..., CollectionSummary], stopping: threading.Event
) -> None:
    while not stopping.wait(_POLL_SECONDS):
        for arguments in iter_due_inputs(log, settings):
            summary = collect(*arguments)
            if summary.stopped:
                return
            logger.info("Collected %s for the named categories.", format_count(summary.kept_count, "untagged post"))


def _prepare_log(log: Log, plan: Plan, settings: Settings) -> bool:
    """Publish the plan's model or store its examples, and return whether the trainer has named categories to learn."""
    registry = Registry(log)
    if plan.model:
        registry.publish_user_model(plan.model, settings.home)
    if (catalog := registry.read_catalog()).serves_user_model:
        logger.info("Your model %s labels every post, until `tweetcat models unpin`.", catalog.pinned)
    if plan.examples:
        stored_count = store_examples(log, plan.examples, settings.definitions)
        logger.info("Stored %s as verdicts.", format_count(stored_count, "new example"))
    with FeedbackStore(log) as feedback:
        has_categories = bool(settings.categories or feedback.read().definitions)
    if not has_categories and not catalog.serves_user_model:
        HashtagRules.from_settings(settings)  # Raises for `named_only` with no category.
    return has_categories and not catalog.serves_user_model


def _start_services(children: Children, plan: Plan, worker_flags: Sequence[str]) -> None:
    def get_port_flags(index: int) -> list[object]:
        return ["--port", plan.metrics_port + index] if plan.metrics_port else []

    if not plan.model:
        children.start("trainer", *get_port_flags(1))
    for index in range(plan.workers):
        children.start(
            "worker", *worker_flags, *([] if plan.model else ["--await-trainer"]), *get_port_flags(2 + index)
        )
    children.start("alerts", *get_port_flags(2 + plan.workers))
