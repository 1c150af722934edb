"""Erasing what was derived from deleted posts: words in kept models, hashtags in counts, examples in definitions."""

import logging
import math
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec

from tweetcat.control.accuracy import merge_into_other
from tweetcat.control.checkpoints import get_detector_hour_store
from tweetcat.control.erased_hashtags import (
    CANDIDATE_HASHTAGS,
    ErasedHashtags,
    add_candidate_hashtags,
    hash_hashtag,
    publish_erased_hashtags,
)
from tweetcat.control.erasure import exclude_deleted_examples
from tweetcat.control.registry import NAMED_MODELS, Registry, Version
from tweetcat.control.reports import HEARTBEATS, Tally, read_reports
from tweetcat.control.store import Changes, write_changes
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES
from tweetcat.errors import LogError, ModelError
from tweetcat.log import Log, Topic
from tweetcat.log.reading import read_values
from tweetcat.models.weighting.languages import stem_words
from tweetcat.records import Label, Post, decode_records, encode
from tweetcat.runtime.clock import Clock
from tweetcat.storage.directory import read_manifest
from tweetcat.storage.lesson_records import redact_lesson_record
from tweetcat.storage.redaction import Vocabulary, extract_words, find_removed_categories, redact_model

logger = logging.getLogger(__name__)

_MODELS_INTERVAL_SECONDS = 600
#: The trainer does not read a larger log without interruption, since that would stall it.
_MAX_SCANNED_POSTS = 200_000
#: A sweep runs in slices, and is followed by a cooldown of `_SWEEP_COOLDOWN_FACTOR` times their total duration.
_SWEEP_SLICE_SECONDS, _SWEEP_COOLDOWN_FACTOR, _MIN_SWEEP_COOLDOWN_SECONDS = 0.05, 20, 5


class _Labeled(msgspec.Struct, gc=False):
    labels: list[Label]
    hashtags: tuple[str, ...] = ()


class _Tagged(msgspec.Struct, gc=False):
    hashtags: tuple[str, ...] = ()


def redact_derived_data(log: Log, deleted_posts: Collection[Post], scratch_directory: Path) -> None:
    """Remove the words and hashtags that `deleted_posts` had and no post in the log has."""
    _redact_models(log, _find_unique_vocabulary(log, deleted_posts, _read_labeled_posts(log)), scratch_directory)
    add_candidate_hashtags(log, deleted_posts)
    _run_steps(_iter_sweep_steps(log))


class DeferredRedactor:
    """Redacts for the trainer. A live feed deletes continuously, so redaction is periodic."""

    def __init__(
        self, log: Log, get_buffered_posts: Callable[[], list[Post]], scratch_directory: Path, clock: Clock
    ) -> None:
        self._log, self._get_buffered_posts = log, get_buffered_posts
        self._scratch_directory, self._clock = scratch_directory, clock
        self._pending_posts: list[Post] = []
        self._models_due_at = self._sweep_due_at = -math.inf
        self._sweep_steps: Generator[None] | None = None
        self._sweep_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        """The candidates of a sweep that does not end here stay in the log, for the next trainer or `forget`."""
        if self._sweep_steps:
            self._sweep_steps.close()
        if self._pending_posts and not isinstance(error, LogError):  # An unreachable log would block the exit.
            self._redact_pending_posts()
            if self._is_log_small():
                _run_steps(_iter_sweep_steps(self._log))

    def add(self, removed_posts: Iterable[Post]) -> None:
        self._pending_posts += removed_posts

    def step(self) -> None:
        """Call it only while no refit is running, since that may have begun with a post that is now deleted."""
        if self._pending_posts and self._clock.get_monotonic_time() >= self._models_due_at:
            self._redact_pending_posts()
        # Until the models are redacted, workers can give a candidate to more posts.
        if not (self._sweep_steps or self._pending_posts) and self._clock.get_monotonic_time() >= self._sweep_due_at:
            self._sweep_steps, self._sweep_seconds = _iter_sweep_steps(self._log), 0.0
        if self._sweep_steps:
            self._run_sweep_slice(self._sweep_steps)

    def _run_sweep_slice(self, steps: Iterator[None]) -> None:
        started_at = self._clock.get_monotonic_time()
        is_interrupted = any(self._clock.get_monotonic_time() - started_at >= _SWEEP_SLICE_SECONDS for _ in steps)
        now = self._clock.get_monotonic_time()
        self._sweep_seconds += now - started_at
        if not is_interrupted:
            self._sweep_steps = None
            self._sweep_due_at = now + max(_MIN_SWEEP_COOLDOWN_SECONDS, _SWEEP_COOLDOWN_FACTOR * self._sweep_seconds)

    def _redact_pending_posts(self) -> None:
        remaining = _read_labeled_posts(self._log) if self._is_log_small() else [self._get_buffered_posts()]
        vocabulary = _find_unique_vocabulary(self._log, self._pending_posts, remaining)
        _redact_models(self._log, vocabulary, self._scratch_directory)
        self._pending_posts = []
        self._models_due_at = self._clock.get_monotonic_time() + _MODELS_INTERVAL_SECONDS

    def _is_log_small(self) -> bool:
        with self._log.reader(Topic.LABELED) as reader:
            return reader.lag() <= _MAX_SCANNED_POSTS


def _iter_sweep_steps(log: Log) -> Generator[None]:
    """Erase the candidate hashtags that no post in the log has. Each iteration takes a few milliseconds."""
    if not (candidates := CANDIDATE_HASHTAGS.read(log)):
        return
    digests = set(candidates)
    with closing(read_values(log, Topic.LABELED)) as batches:
        for values in batches:
            digests -= {hash_hashtag(name) for post in decode_records(values, _Tagged) for name in post.hashtags}
            if not digests:
                break
            yield
    if digests and (digests := digests - set(map(hash_hashtag, _read_category_names(log)))):
        erased = publish_erased_hashtags(log, digests)  # Workers stop giving these labels.
        _redact_state(log, erased)
        yield from log.iter_rewrite_steps(Topic.LESSONS, partial(redact_lesson_record, select_erased=erased.select))
        yield from log.iter_rewrite_steps(Topic.LABELED, partial(_redact_labels, erased))
        yield from log.iter_rewrite_steps(Topic.TALLIES, partial(_redact_tally, erased))
        publish_erased_hashtags(log, digests)  # For the services that read a record before it was rewritten.
    checked_digests = [digest for digest, _ in candidates.items() & CANDIDATE_HASHTAGS.read(log).items()]
    write_changes(log, CANDIDATE_HASHTAGS.encode(dict.fromkeys(checked_digests)))


def _run_steps(steps: Iterable[None]) -> None:
    for _ in steps:
        pass


def _read_labeled_posts(log: Log) -> Iterator[list[Post]]:
    return (list(decode_records(values, Post)) for values in read_values(log, Topic.LABELED))


def _find_unique_vocabulary(log: Log, deleted_posts: Collection[Post], remaining: Iterable[list[Post]]) -> Vocabulary:
    """The names of the user's own categories are never included."""
    versions = [version for _, version in _iter_versions(log)]
    stem_languages = {version.facts.get("language", "en") for version in versions if version.method == "paper"}
    prefixes = {word[:2] for word in extract_words(post.text for post in deleted_posts)}

    def get_vocabulary(posts: Collection[Post]) -> Vocabulary:
        words = extract_words(post.text for post in posts)
        related_words = [word for word in words if word[:2] in prefixes] if stem_languages else []
        stems = [stem_words(related_words, language) for language in stem_languages]
        return Vocabulary(words.union(*stems), {tag for post in posts for tag in post.hashtags})

    words, hashtags = get_vocabulary(deleted_posts)
    for posts in remaining if deleted_posts else ():
        remaining_vocabulary = get_vocabulary(posts)
        words -= remaining_vocabulary.words
        hashtags -= remaining_vocabulary.hashtags
        if not (words or hashtags):
            break
    return Vocabulary(words, hashtags and hashtags - _read_category_names(log))


def _read_category_names(log: Log) -> set[str]:
    """Return the names of the user's own categories in the kept models."""
    versions = [version for _, version in _iter_versions(log)]
    return {name for version in versions for name in (*version.definitions, *_read_named_hashtags(log, version))}


def _read_named_hashtags(log: Log, version: Version) -> Collection[str]:
    try:
        categories = read_manifest(log.get_artifact(version.artifact)).categories
    except (ModelError, LogError):
        return ()
    return categories.rules.named if categories else ()


def _iter_versions(log: Log) -> Iterator[tuple[Registry, Version]]:
    """Yield the trainer's versions. A model that the user published was not fitted on the log's posts."""
    for registry in (Registry(log), Registry(log, NAMED_MODELS)):
        yield from ((registry, version) for version in registry.read_catalog().versions)


def _redact_models(log: Log, vocabulary: Vocabulary, scratch_directory: Path) -> None:
    configured = CONFIGURED_CATEGORIES.read(log) or {}
    if (definitions := exclude_deleted_examples(log, configured)) != configured:
        CONFIGURED_CATEGORIES.write(log, definitions)
    for registry, version in _iter_versions(log):
        if (definitions := exclude_deleted_examples(log, version.definitions)) != version.definitions:
            registry.replace_definitions(version, definitions)
    for registry, version in _iter_versions(log) if any(vocabulary) else ():
        _redact_version(registry, version, vocabulary, scratch_directory)


def _redact_version(registry: Registry, version: Version, vocabulary: Vocabulary, scratch_directory: Path) -> None:
    try:
        stored = registry.load(version)
    except (ModelError, LogError) as error:
        if version in registry.read_catalog().versions:  # Otherwise the trainer has just deleted it.
            logger.warning("Model %s may still hold words of the deleted posts: %s", version.name, error)
        return
    if len(find_removed_categories(stored, vocabulary)) == len(stored.model.categories) > 0:
        registry.delete_version(version)
    elif redacted := redact_model(stored, vocabulary):
        registry.replace_model(version, redacted, scratch_directory)


def _redact_state(log: Log, erased: ErasedHashtags) -> None:
    """Remove `erased` from stopped workers' accuracy and from the spike detector's hourly counts."""
    changes: Changes = {}
    live_names = {report.name for report in read_reports(log) if report.alive}
    for name, report in HEARTBEATS.read(log).items():
        if name not in live_names and (hashtags := erased.select(report.accuracy)):
            report.accuracy = merge_into_other(report.accuracy, hashtags)
            changes |= HEARTBEATS[name].encode(report)
    hours = get_detector_hour_store(dict[str, Any])
    for hour, counts in hours.read(log).items():
        if hashtags := erased.select(labels := counts.get("labels", {})):
            remaining_labels = {name: count for name, count in labels.items() if name not in hashtags}
            changes |= hours[hour].encode(counts | {"labels": remaining_labels})
    write_changes(log, changes)


def _redact_labels(erased: ErasedHashtags, value: bytes) -> bytes:
    """The `stream` method can predict a hashtag for other posts after one use."""
    record = next(decode_records([value], _Labeled), None)
    if not record or not (hashtags := erased.select(label.label for label in record.labels) - set(record.hashtags)):
        return value
    labels = [label for label in record.labels if label.named or label.label not in hashtags]
    return encode(msgspec.json.decode(value, type=dict[str, msgspec.Raw]) | {"labels": labels})


def _redact_tally(erased: ErasedHashtags, value: bytes) -> bytes:
    tally = next(decode_records([value], Tally), None)
    if not tally or not (hashtags := erased.select([*tally.categories, *(name for _, name in tally.missed)])):
        return value
    tally.categories = merge_into_other(tally.categories, hashtags)
    tally.missed = [miss for miss in tally.missed if miss[1] not in hashtags]
    return encode(tally)
