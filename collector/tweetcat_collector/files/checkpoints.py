"""The read position in each file. Files are identified by content, since names change and are reused."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tweetcat.control.checkpoints import CollectorCheckpoint, get_file_checkpoint_store
from tweetcat.control.store import Changes
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.streams import compute_fingerprint
from tweetcat.settings import Settings
from tweetcat.settings.languages import ALL_LANGUAGES
from tweetcat_collector.files import upgrade

_HEAD_BYTES = 4096
#: The `ReadOptions` that do not change which posts a file holds. The others' names are part of the stored digests.
_IGNORED_OPTIONS = ("chunk_size", "digest_rows", "keep_columns", "keep_rows", "known_labels", "skip_untagged", "quiet")


class CollectFilter(msgspec.Struct, frozen=True):
    #: Space-separated language tags, or `*`. Release 0.2.0 kept no post under `all` or a comma-separated list, so
    #: those spellings must cover nothing.
    language: str
    detector: str
    keep_untagged: bool

    @classmethod
    def from_settings(cls, settings: Settings) -> "CollectFilter":
        language = "*" if settings.language == ALL_LANGUAGES else settings.language.replace(",", " ")
        return cls(language, settings.detector, bool(settings.keep_untagged))

    def covers(self, other: "CollectFilter") -> bool:
        """Return whether this filter keeps every post that `other` keeps."""
        has_languages = self.language == "*" or set(other.language.split()) <= set(self.language.split())
        return has_languages and self.detector == other.detector and self.keep_untagged >= other.keep_untagged


class FileCheckpoint(CollectorCheckpoint, kw_only=True):
    path: str
    size: int
    #: The digest of the first `size` bytes, a hyphen, and the digest of the read options.
    digest: str
    #: The CRC-32 of the first `_HEAD_BYTES` bytes, which identifies a file that was both moved and appended to.
    head_checksum: int = msgspec.field(name="head")
    filter: CollectFilter
    #: The number of lines or rows that have been collected.
    item_count: int = msgspec.field(default=0, name="items")
    #: The number of posts after `item_count` that a timed replay has already collected.
    replayed_count: int = msgspec.field(default=0, name="ahead")
    #: If the rest of the file is being collected in time order, the number of those records that are collected.
    sorted_count: int = msgspec.field(default=0, name="sorted_done")
    finished: bool = False
    #: Whether a post or a deletion has been read from it.
    has_posts: bool = False
    #: The last line that was a dead letter, so that a second reading does not report it again.
    reported_line: int = -1
    #: The arguments of `RowIds`. They stay the same as the file changes, and so do its rows' ids.
    id_seed: str = ""
    numbered_rows: int = 0
    #: Whether the unfinished reading began at the start of a file that had been read before.
    is_reread: bool = False
    #: The digests, by id, of the posts from an unterminated last line, and the number of items before that line.
    provisional: dict[str, str] = msgspec.field(default_factory=dict)
    provisional_position: int = msgspec.field(default=0, name="provisional_at")
    #: The id under which each of those posts was stored, by its id in the file.
    provisional_ids: dict[str, str] = msgspec.field(default_factory=dict)
    #: The new id of each post that replaced a truncated one.
    replacement_ids: dict[str, str] = msgspec.field(default_factory=dict, name="renamed")
    #: Set only in a checkpoint from release 0.1.0.
    position: upgrade.LegacyPosition | None = None

    @property
    def options_digest(self) -> str:
        return self.digest.partition("-")[2]


_STORE = get_file_checkpoint_store(FileCheckpoint)


class FileCheckpoints:
    def __init__(self, state: Mapping[str, bytes], settings: Settings, options: ReadOptions) -> None:
        self._filter = CollectFilter.from_settings(settings)
        option_values = sorted(
            (name, value) for name, value in vars(options).items() if value is not None and name not in _IGNORED_OPTIONS
        )
        self._options_digest = f"{zlib.crc32(ascii(option_values).encode()):08x}"
        self._by_path: dict[str, list[FileCheckpoint]] = defaultdict(list)
        self._by_head_checksum: dict[int, list[FileCheckpoint]] = defaultdict(list)
        #: Maps a new checkpoint's digest to the digest of the checkpoint to delete when it is saved.
        self._replaced_digests: dict[str, str] = {}
        self._saved = _STORE.decode(state)
        for checkpoint in self._saved.values():
            self._by_path[checkpoint.path].append(checkpoint)
            self._by_head_checksum[checkpoint.head_checksum].append(checkpoint)

    def open(self, path: Path) -> FileCheckpoint:
        """Return the checkpoint to resume from. It is at the start if the content is new or the filter keeps more."""
        size, name = path.stat().st_size, ascii(str(path.resolve()))
        with path.open("rb") as file:
            head_checksum = zlib.crc32(file.read(_HEAD_BYTES))
        content_digest = compute_fingerprint(path, size)
        digest = f"{content_digest}-{self._options_digest}"
        initial = FileCheckpoint(
            path=name,
            size=size,
            digest=digest,
            head_checksum=head_checksum,
            filter=self._filter,
            id_seed=content_digest,
        )
        if (previous := self._find_previous_version(path, initial)) is None:
            return self._inherit_id_seed(initial)
        if (
            previous.options_digest == self._options_digest
            and previous.digest != digest
            and (previous.path == name or previous.size == size)
        ):
            self._replaced_digests[digest] = previous.digest
        return _resume_checkpoint(previous if previous.id_seed else _upgrade_checkpoint(previous, path), initial)

    def encode_changes(self, checkpoint: FileCheckpoint) -> Changes:
        """Return the changes that store `checkpoint` and delete the one that it replaces."""
        replaced = self._replaced_digests.get(checkpoint.digest)
        return _STORE.encode({replaced: None} if replaced else {}) | _STORE[checkpoint.digest].encode(checkpoint)

    def is_unsaved(self, checkpoint: FileCheckpoint) -> bool:
        """Return whether the log lacks this checkpoint, as it does for a large file that release 0.1.0 collected."""
        return checkpoint.digest not in self._saved

    def _find_previous_version(self, path: Path, initial: FileCheckpoint) -> FileCheckpoint | None:
        """Return the checkpoint of the longest prefix of the file, preferring one with the same options."""
        compute_digest = cache(partial(compute_fingerprint, path))

        def is_prefix(saved: FileCheckpoint) -> bool:
            if not saved.id_seed:
                return saved.digest.startswith(upgrade.compute_legacy_fingerprint(path, saved.size))
            digest = initial.id_seed if saved.size == initial.size else compute_digest(saved.size)
            return saved.digest.startswith(digest)

        short_versions = [saved for saved in self._by_path[initial.path] if saved.size < _HEAD_BYTES]
        versions = self._by_head_checksum[initial.head_checksum] + short_versions
        candidates = [saved for saved in versions if saved.size <= initial.size]
        candidates.sort(
            key=lambda saved: (saved.options_digest != self._options_digest, -saved.size, not saved.id_seed)
        )
        return next(filter(is_prefix, candidates), None)

    def _inherit_id_seed(self, initial: FileCheckpoint) -> FileCheckpoint:
        """Keep the `id_seed` of earlier content at the same path, so that unchanged rows are duplicates."""
        for saved in self._by_path[initial.path]:
            if saved.id_seed and not saved.numbered_rows:
                return replace(initial, id_seed=saved.id_seed, replacement_ids=saved.replacement_ids, is_reread=True)
        return initial


def _resume_checkpoint(previous: FileCheckpoint, initial: FileCheckpoint) -> FileCheckpoint:
    """Return the checkpoint of a file that is unchanged or was appended to."""
    checkpoint = replace(
        previous,
        path=initial.path,
        size=initial.size,
        digest=initial.digest,
        head_checksum=initial.head_checksum,
        filter=initial.filter,
    )
    if previous.options_digest != initial.options_digest:
        checkpoint = replace(checkpoint, reported_line=-1, has_posts=False, provisional={})
    if previous.options_digest != initial.options_digest or not previous.filter.covers(initial.filter):
        return replace(checkpoint, item_count=0, replayed_count=0, sorted_count=0, finished=False, is_reread=True)
    return checkpoint if previous.size == initial.size else replace(checkpoint, sorted_count=0, finished=False)


def _upgrade_checkpoint(legacy: FileCheckpoint, path: Path) -> FileCheckpoint:
    position = legacy.position or upgrade.LegacyPosition(legacy.digest.partition("-")[0])
    numbered_rows = position.items if legacy.finished else upgrade.ALL_ROWS
    item_count = position.count_collected_items(path)
    return replace(legacy, item_count=item_count, id_seed=position.digest, numbered_rows=numbered_rows, position=None)
