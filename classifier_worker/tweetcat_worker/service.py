"""The worker's loop: read a batch, label it, and commit the output together with the position."""

from collections import Counter

from tweetcat.control.erased_hashtags import ErasedHashtagsFollower
from tweetcat.control.follower import ModelFollower
from tweetcat.control.pacing import BacklogPacer
from tweetcat.control.reports import format_warm_up_message, read_reports
from tweetcat.control.service import Service
from tweetcat.io.sources.chunks import LABELING_BATCH_SIZE
from tweetcat.io.sources.options import ReadOptions
from tweetcat.labeling import ActiveModels
from tweetcat.log import Batch, Log, Outputs, Topic, open_log
from tweetcat.log.dead_letters import encode_letter
from tweetcat.records import encode
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings import Settings
from tweetcat_worker.accuracy import RollingAccuracy
from tweetcat_worker.channels import Channel, open_channel
from tweetcat_worker.metrics import WorkerMetrics
from tweetcat_worker.scoring import BatchLabeler

_READ_TIMEOUT_SECONDS = 0.1
_MAX_REPORTED_CATEGORIES = 100


def run_worker(
    settings: Settings, port: int | None = None, await_trainer: bool = False, options: ReadOptions | None = None
) -> None:
    """Label posts until stopped. `options` describe the messages of `settings.input_topic`."""
    settings.check_user_topics()
    with (
        open_log(settings) as log,
        Service("worker", log, settings, port) as service,
        ModelFollower(log) as models,
        open_channel(log, settings, service.report, options or ReadOptions()) as channel,
        raise_gc_threshold(),
    ):
        worker = Worker(log, channel, models, service, BacklogPacer(log, models, service, settings, await_trainer))
        while not service.stopping.is_set():
            worker.step()


class Worker:
    def __init__(
        self, log: Log, channel: Channel, models: ModelFollower, service: Service, pacer: BacklogPacer
    ) -> None:
        self._log, self._channel, self._models, self._service = log, channel, models, service
        self._consumer = channel.consumer
        self._pacer, self._clock = pacer, service.clock
        #: Read, and not yet committed.
        self._batch = Batch()
        self._erased_hashtags = ErasedHashtagsFollower(log)
        self._accuracy = _resume_accuracy(log)
        self._metrics = WorkerMetrics(service.registry, models, self._accuracy)
        service.before_report = self._update_report

    def step(self, timeout_seconds: float = _READ_TIMEOUT_SECONDS) -> None:
        is_waiting = self._awaits_user_model() or not self._pacer.can_read()
        if not (is_waiting or self._batch):
            self._batch = self._consumer.read(self._pacer.get_batch_size(), timeout_seconds)
            self._pacer.record_read(self._batch)
            self._metrics.oldest_unread.set(self._get_age_seconds(self._batch) if self._batch else 0)
        models = self._refresh_models()
        if is_waiting or (self._batch and not self._pacer.can_label(self._batch)):
            self._service.sample_lag(self._consumer.lag, progressed=True)  # Waiting for the trainer is healthy.
            self._pacer.wait()
            return
        batch, self._batch = self._batch, Batch()
        is_committed = bool(batch) and self._label_and_commit(batch, models)
        self._service.sample_lag(self._consumer.lag, progressed=is_committed)

    def _awaits_user_model(self) -> bool:
        """No other model may substitute for one that the user published, so posts wait until that is loaded."""
        is_waiting = self._models.is_awaiting_user_model
        unusable = is_waiting and self._models.unusable
        self._service.health_error = (
            f"waiting, since the published model {unusable} cannot be loaded" if unusable else None
        )
        return is_waiting

    def _refresh_models(self) -> ActiveModels:
        models, report = self._models.get_active_models(), self._service.report
        names = models.name, models.named.stored.name if models.named else None
        if names != (report.model, report.named_model):
            report.model, report.named_model = names
            self._service.report_now()
        return models

    def _label_and_commit(self, batch: Batch, models: ActiveModels) -> bool:
        labeler, records, dead_letters, forwarded = BatchLabeler(models, self._clock), [], [], []
        for chunk in batch.split(LABELING_BATCH_SIZE):
            posts, chunk_dead_letters = self._channel.decode_posts(chunk)
            # Encoded chunk by chunk, while the objects are still in the processor's cache.
            labeled_posts = labeler.label_posts(posts)
            records += [(record.id, encode(record)) for record in labeled_posts]
            forwarded += self._channel.encode_forwarded(chunk, labeled_posts, chunk_dead_letters)
            dead_letters += chunk_dead_letters
        tally = labeler.create_tally()
        outputs: Outputs = {
            Topic.LABELED: records,
            Topic.DEAD_LETTERS: [(None, encode_letter(dead_letter)) for dead_letter in dead_letters],
            Topic.TALLIES: [(None, encode(tally))] if tally else [],
        }
        if not self._channel.commit(outputs, forwarded):
            return False
        # Counted after the commit, so that a batch which is read again is not counted twice.
        report = self._service.report
        self._service.count_posts(len(records), len(dead_letters))
        report.posts_without_model += 0 if models else len(records)
        if labeler.named_counts:  # Replaced whole, since other threads read it.
            report.named_counts = dict(labeler.named_counts + Counter(report.named_counts))
        self._metrics.latency.observe(self._get_age_seconds(batch))
        self._metrics.count_named_labels(labeler.named_counts)
        if tally:
            self._accuracy.add(tally)
        self._pacer.record_commit(batch)
        return True

    def _get_age_seconds(self, batch: Batch) -> float:
        return max(self._clock.get_time() - batch.appended_at, 0)

    def _update_report(self) -> None:
        report, unusable = self._service.report, self._models.unusable
        # On Kafka a read waits for open transactions, which must not delay every heartbeat.
        if self._models.erasure_position > self._erased_hashtags.position and (erased := self._erased_hashtags.poll()):
            self._accuracy.remove_hashtags(erased)
        report.accuracy = self._accuracy.get_counts(_MAX_REPORTED_CATEGORIES)
        report.accuracy_posts, report.unusable_model = self._accuracy.post_count, unusable
        if report.held_until:
            report.message = "waiting for the trainer before labelling a backlog"
        elif report.model:
            report.warming = None
            names = " and ".join(dict.fromkeys(filter(None, [report.model, report.named_model])))
            report.message = f"labelling with model {names}" + (", pinned" if self._models.pinned else "")
        else:
            trainers = [trainer for trainer in read_reports(self._log, "trainer", self._clock) if trainer.alive]
            report.warming = trainers[-1].warming if trainers else None
            report.message = format_warm_up_message(report.warming) + (
                "" if trainers else ", and no trainer is running"
            )
        if unusable:
            report.message += f"; model {unusable} cannot be loaded"


def _resume_accuracy(log: Log) -> RollingAccuracy:
    """Start from the latest counts that any worker has reported, so that a restart does not reset the figures."""
    reports = [report for report in read_reports(log, "worker") if report.accuracy]
    latest = max(reports, key=lambda report: report.updated_at, default=None)
    return RollingAccuracy(latest.accuracy, latest.scored_posts) if latest else RollingAccuracy({})
