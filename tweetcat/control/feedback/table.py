"""The feedback table's layout, and a decoded copy of it that is updated incrementally.

Verdicts are grouped into buckets by the first characters of their random ids. Every write also replaces the tokens of
the buckets that it changes, so a reader rescans only those.
"""

import logging
import math
import secrets
from collections.abc import Mapping
from itertools import chain, groupby
from typing import NamedTuple, TypeVar

import msgspec

from tweetcat.control.feedback.categories import CategoryIndex, Identity, compute_digest
from tweetcat.control.feedback.verdicts import Verdict
from tweetcat.control.store import (
    TEXT_CODEC,
    Changes,
    StoredMap,
    get_table_version,
    make_json_codec,
    read_snapshot,
    write_changes,
)
from tweetcat.control.trainer_status import read_configured_categories
from tweetcat.log import Log, TableName
from tweetcat.records import encode
from tweetcat.runtime.clock import Clock
from tweetcat.settings.categories import Definition

logger = logging.getLogger(__name__)

T = TypeVar("T")

#: By `CategoryIndex.get_stored_key`, as are the labels of stored verdicts.
DEFINITIONS = StoredMap("category/", make_json_codec(Definition), TableName.FEEDBACK)
IDENTITIES = StoredMap("category-identity/", make_json_codec(Identity), TableName.FEEDBACK)
VERDICTS = StoredMap("verdict/", make_json_codec(Verdict), TableName.FEEDBACK)
_BUCKET_TOKENS = StoredMap("changed/", TEXT_CODEC, TableName.FEEDBACK)
#: The common prefix of `DEFINITIONS` and `IDENTITIES`, which are read in one snapshot.
_CATEGORIES_PREFIX = "category"
_BUCKET_NAME_LENGTH = 2
_FULL_SCAN_INTERVAL_SECONDS = 60


class _Bucket(NamedTuple):
    #: Sorted by id.
    verdicts: dict[str, Verdict]
    byte_count: int


class FeedbackTable:
    """It is not thread-safe. `reload` replaces the attributes that have changed, and never mutates one."""

    def __init__(self, log: Log, clock: Clock) -> None:
        self.definitions: dict[str, Definition] = {}
        self.identities: dict[str, Identity] = {}
        #: By id, oldest first.
        self.verdicts: dict[str, Verdict] = {}
        #: It changes whenever `verdicts` changes other than by gaining entries at its end.
        self.rewrite_count = 0
        #: Depends only on the contents, and is empty when they are.
        self.revision = ""
        self._log, self._clock = log, clock
        self._full_scan_at = -math.inf
        self._version: int | None = None
        self._category_entries: dict[str, bytes] = {}
        self._buckets: dict[str, _Bucket] = {}
        self._tokens: dict[str, str] = {}

    @property
    def byte_count(self) -> int:
        verdict_bytes = sum(bucket.byte_count for bucket in self._buckets.values())
        return verdict_bytes + sum(map(len, self._category_entries.values()))

    def write(self, changes: Changes) -> None:
        bucket_names = {_get_bucket_name(key) for key in changes if key.startswith(VERDICTS.prefix)}
        tokens = _BUCKET_TOKENS.encode(dict.fromkeys(bucket_names, secrets.token_hex(8)))
        write_changes(self._log, changes | tokens, TableName.FEEDBACK)

    def reload(self) -> None:
        if (version := get_table_version(self._log, TableName.FEEDBACK)) == self._version:
            return
        tokens = _BUCKET_TOKENS.read(self._log)
        category_entries = read_snapshot(self._log, _CATEGORIES_PREFIX, TableName.FEEDBACK)
        bucket_names = {name for name, _ in tokens.items() ^ self._tokens.items()}
        has_new_categories = category_entries != self._category_entries
        # A write that was interrupted before its tokens changes only the version, as do other stores' writes.
        now = self._clock.get_monotonic_time()
        if self._version is None or (not (bucket_names or has_new_categories) and now >= self._full_scan_at):
            self._reload_verdicts({""})
            self._full_scan_at = now + _FULL_SCAN_INTERVAL_SECONDS
        elif bucket_names:
            self._reload_verdicts(bucket_names)
        if has_new_categories:
            self.definitions = _decode_entries(DEFINITIONS, category_entries, {})
            self.identities = _decode_entries(IDENTITIES, category_entries, {})
        self._version, self._tokens, self._category_entries = version, tokens, category_entries
        verdict_ids = list(chain.from_iterable(self._buckets[name].verdicts for name in sorted(self._buckets)))
        contents = [self.definitions, verdict_ids, *filter(None, [self.identities])]
        self.revision = compute_digest(encode(contents).decode()) if any(contents) else ""

    def _reload_verdicts(self, id_prefixes: set[str]) -> None:
        """Rescan the buckets whose names start with one of `id_prefixes`."""
        prefixes = tuple(id_prefixes)
        buckets = {name: bucket for name, bucket in self._buckets.items() if not name.startswith(prefixes)}
        added: dict[str, Verdict] = {}
        for prefix in prefixes:
            snapshot = read_snapshot(self._log, VERDICTS.prefix + prefix, TableName.FEEDBACK)
            for name, items in groupby(snapshot.items(), lambda item: _get_bucket_name(item[0])):
                entries = dict(items)
                verdicts = _decode_entries(VERDICTS, entries, self.verdicts)
                buckets[name] = _Bucket(verdicts, sum(map(len, entries.values())))
                added |= {key: verdict for key, verdict in verdicts.items() if key not in self.verdicts}
        has_removals = sum(len(bucket.verdicts) for bucket in buckets.values()) < len(self.verdicts) + len(added)
        latest = next(reversed(self.verdicts.values()), None)
        if has_removals or (latest and any(verdict.at <= latest.at for verdict in added.values())):
            self.verdicts = _sort_verdicts(
                dict(chain.from_iterable(bucket.verdicts.items() for bucket in buckets.values()))
            )
            self.rewrite_count += 1
        elif added:
            self.verdicts = self.verdicts | _sort_verdicts(added)
        self._buckets = buckets


def read_categories(log: Log) -> CategoryIndex:
    """Return the categories of the feedback table and of the trainer's settings, without loading the verdicts."""
    entries = read_snapshot(log, _CATEGORIES_PREFIX, TableName.FEEDBACK)
    return CategoryIndex(
        _decode_entries(DEFINITIONS, entries, {}),
        _decode_entries(IDENTITIES, entries, {}),
        read_configured_categories(log),
    )


def mark_legacy_examples(entries: Mapping[str, bytes]) -> Changes:
    """Return the changes that set `is_example`, which release 0.2.0 lacked, in its `entries`.

    Its dashboard and its imports gave a verdict one label. A row of `--examples` had all of its file's labels.
    """
    first_names: dict[str, set[str]] = {}
    examples = {}
    for key, verdict in _sort_verdicts(_decode_entries(VERDICTS, entries, {})).items():
        names = set(verdict.labels)
        if first_names.setdefault(verdict.post.id, names) <= names and len(names) > 1 and not verdict.draw:
            examples[key] = msgspec.structs.replace(verdict, is_example=True)
    return VERDICTS.encode(examples)


def _get_bucket_name(key: str) -> str:
    return key.removeprefix(VERDICTS.prefix)[:_BUCKET_NAME_LENGTH]


def _sort_verdicts(verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
    return dict(sorted(verdicts.items(), key=lambda item: (item[1].at, item[0])))


def _decode_entries(stored_map: StoredMap[T], entries: Mapping[str, bytes], decoded: Mapping[str, T]) -> dict[str, T]:
    """Return the values of `stored_map` among `entries`. Those in `decoded` are reused."""
    values = {}
    for key, data in entries.items():
        if key.startswith(stored_map.prefix):
            name = key.removeprefix(stored_map.prefix)
            try:
                values[name] = decoded[name] if name in decoded else stored_map.codec.decode(data)
            except msgspec.DecodeError as error:
                logger.warning("Skipped %s, which may be from a later release: %s", key, error)
    return values
