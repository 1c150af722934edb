"""Reads dead letters again, and collects those that can now be parsed."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any

import msgspec

from tweetcat.control.erasure import SETTLED_LETTERS
from tweetcat.errors import InputError
from tweetcat.io.sources import parse_lines
from tweetcat.log import Log, Topic, Writer
from tweetcat.log.dead_letters import format_letter_origin, get_letter_id
from tweetcat.log.existing import open_existing_log
from tweetcat.log.reading import read_values
from tweetcat.records import SCHEMA, DeadLetter, decode_records, encode
from tweetcat.settings import Settings
from tweetcat_collector.filters import LATEST, read_filter_settings
from tweetcat_collector.intake import CollectionSummary, Intake
from tweetcat_collector.lines import read_numbered_lines
from tweetcat_collector.steps import Step
from tweetcat_collector.untagged import UntaggedPolicy

logger = logging.getLogger(__name__)

_BATCH_SIZE = 500
_MAX_WARNINGS = 10
_DROP_REASON = "still broken"


class _EditedDeadLetter(DeadLetter, kw_only=True):
    """A dead letter that a user may have edited: its payload can be the post's object in place of a string."""

    reason: str = ""
    payload: Any


#: Letters, each with its location for messages.
_Letters = Iterator[tuple[str, _EditedDeadLetter]]


def replay_dead_letters(
    settings: Settings, paths: Sequence[str], overrides: Mapping[str, Any] | None = None
) -> CollectionSummary:
    """Collect the payloads that can now be read, and record their letters as settled. No new letter is written.

    A payload passes the filter under which it was first read, except for the settings in `overrides`.
    """
    with open_existing_log(settings) as log, log.open_writer("replay") as writer:
        replayer = _Replayer(log, writer, UntaggedPolicy(log, settings).resolve_settings(), overrides or {})
        letters = _read_files(paths) if paths else _read_unsettled_letters(log)
        for origin, group in groupby(letters, lambda item: item[1].file or LATEST):
            while batch := list(islice(group, _BATCH_SIZE)):
                replayer.replay_batch(origin, batch)
        return replayer.intake.summary


class _Replayer:
    def __init__(self, log: Log, writer: Writer, settings: Settings, overrides: Mapping[str, Any]) -> None:
        self._log, self._settings, self._overrides = log, settings, overrides
        self.intake = Intake(log, writer, settings)
        self._failure_count = 0

    def replay_batch(self, origin: str, letters: Sequence[tuple[str, _EditedDeadLetter]]) -> None:
        settings = replace(self._settings, **read_filter_settings(self._log, origin) | dict(self._overrides))
        self.intake.set_filter(settings)
        step = Step()
        for location, letter in letters:
            if reason := self._add_payload(step, location, letter, settings.keep_columns):
                step.chunk.skipped[_DROP_REASON] += 1
                self._failure_count += 1
                if self._failure_count <= _MAX_WARNINGS:
                    logger.warning("%s is still broken: %s.", location, reason)
        self.intake.commit(step)

    def _add_payload(
        self, step: Step, location: str, letter: _EditedDeadLetter, keep_columns: tuple[str, ...]
    ) -> str | None:
        """Add the letter's posts and its settlement to `step`, or return the reason why its payload is invalid."""
        if letter.topic not in (None, Topic.POSTS):
            return f"it came from the topic {letter.topic}, so produce the corrected message there"
        if not letter.payload:
            return "it has no payload"
        payload = letter.payload.encode() if isinstance(letter.payload, str) else encode(letter.payload)
        chunk = parse_lines([payload], location, keep_columns)
        failures, chunk.dead_letters = chunk.dead_letters, []
        step.extend(Step(chunk))
        if failures:
            return failures[0].reason
        if letter_id := letter.id or self._find_letter_id(letter):
            step.state |= SETTLED_LETTERS[letter_id].encode([post.id for post in chunk.posts])
        return None

    def _find_letter_id(self, letter: _EditedDeadLetter) -> str | None:
        """A letter from an earlier release has no id. If its payload was edited, its reason and origin identify it."""
        ids = self._ids_by_location.get((letter.reason, format_letter_origin(letter)), set())
        if len(ids) == 1:
            return next(iter(ids))
        return get_letter_id(letter) if get_letter_id(letter) in ids else None

    @cached_property
    def _ids_by_location(self) -> dict[tuple[str, str], set[str]]:
        ids = defaultdict(set)
        for values in read_values(self._log, Topic.DEAD_LETTERS):
            for letter in decode_records(values, DeadLetter):
                ids[letter.reason, format_letter_origin(letter)].add(get_letter_id(letter))
        return ids


def _read_files(paths: Sequence[str]) -> _Letters:
    for path in paths:
        yield from ((location, _decode_letter(location, line)) for location, line in read_numbered_lines(Path(path)))


def _read_unsettled_letters(log: Log) -> _Letters:
    settled_ids, numbers = SETTLED_LETTERS.read(log), count(1)
    for values in read_values(log, Topic.DEAD_LETTERS):
        for value in filter(None, values):
            location = f"Dead letter {next(numbers)}"
            if get_letter_id(letter := _decode_letter(location, value)) not in settled_ids:
                yield location, letter


def _decode_letter(location: str, raw: bytes) -> _EditedDeadLetter:
    try:
        letter = msgspec.json.decode(raw, type=_EditedDeadLetter)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{location} is not a dead letter as `tail --topic dead-letters` prints it: {error}."
        ) from error
    if letter.schema > SCHEMA:
        raise InputError(f"{location} is from a later release; upgrade tweetcat.")
    return letter
