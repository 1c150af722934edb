"""Feedback in its own table, which never expires.

It is not on an ordinary topic, because Kafka cannot remove one record from that, and a deleted post's text must go.
Each verdict is a separate entry, so writers never overwrite each other, and undoing one restores the previous one.
"""

import math
import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

import msgspec
from msgspec.structs import replace

from tweetcat.control.erasure import DeletionBatch, DeletionFollower, exclude_deleted_examples
from tweetcat.control.feedback import limits
from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.control.feedback.deletions import find_deleted_verdicts
from tweetcat.control.feedback.editing import CategoryConflictError, CategoryEditor
from tweetcat.control.feedback.renaming import encode_category_keys, remove_category, rename_verdicts
from tweetcat.control.feedback.table import DEFINITIONS, VERDICTS, FeedbackTable, mark_legacy_examples
from tweetcat.control.feedback.verdicts import Feedback, Verdict
from tweetcat.control.store import Changes, StoredFlag, StoredValue, make_json_codec, read_snapshot, write_changes
from tweetcat.control.trainer_status import read_configured_categories
from tweetcat.log import Log, Position
from tweetcat.log.base import Closeable
from tweetcat.log.deletions import get_post_subjects
from tweetcat.records import Post
from tweetcat.runtime.clock import SYSTEM_CLOCK, Clock
from tweetcat.settings.categories import Definition, normalize_name

#: It is in the state table, so that a feed's deletions do not change the feedback table's version.
_DELETIONS_POSITION = StoredValue("feedback/deletions-read", make_json_codec(Position))
#: Whether the table holds a definition. Collectors read this from the state table, so they never load the verdicts.
HAS_DEFINITIONS = StoredFlag("categories/has-definitions")
#: Release 0.2.0 kept the entries in the state table under this prefix, with a change token under the other key.
_LEGACY_PREFIX, _LEGACY_TOKEN_KEY = "feedback/entries/", "feedback/changed"
#: A deleted post's fingerprint is recorded by the store that held its text, which can be after this one has read the
#: deletion. So copies are checked again.
_RECHECK_INTERVAL_SECONDS = 60
_TICK_SECONDS = 1e-6


class FeedbackStore(Closeable):
    """Reads and writes feedback. Any number of threads and processes may do both."""

    def __init__(
        self, log: Log, clock: Clock = SYSTEM_CLOCK, configured: Mapping[str, Definition] | None = None
    ) -> None:
        """`configured` is `[categories]`. By default it is that of the trainer that started last."""
        self._log, self._clock, self._configured = log, clock, configured
        self._lock = threading.RLock()
        self._feedback = Feedback()
        self._table = FeedbackTable(log, clock)
        self._is_migrated = False
        self._deletions, self._recheck_at = DeletionFollower(log, self), -math.inf
        self._subjects: tuple[Mapping[str, Verdict], set[str]] = {}, set()

    @property
    def latest(self) -> Feedback:
        """The last feedback that was read, with this store's changes. It never waits for the log."""
        return self._feedback

    def refresh(self) -> Feedback:
        """Erase the verdicts on deleted posts, and return the current feedback."""
        with self._lock:
            self.read()
            removed_posts, now = self._deletions.apply(), self._clock.get_monotonic_time()
            if removed_posts or now >= self._recheck_at:
                self._erase_verdicts()
                self._erase_examples()
                self._recheck_at = now + _RECHECK_INTERVAL_SECONDS
            return self._feedback

    def read(self) -> Feedback:
        """Return the current feedback. While the table is unchanged, that is the same object and costs no scan."""
        with self._lock:
            if not self._is_migrated:
                self._migrate_legacy_entries()
                self._is_migrated = True
            return self._reload()

    def define_category(self, name: str, definition: Definition, must_be_new: bool = False) -> None:
        """Create a category, or replace its definition. One that has been deleted regains its verdicts."""
        with self._lock:
            category = self.read().categories.find_by_current_name(name)
            if must_be_new and category and not category.is_deleted:
                raise CategoryConflictError(f"There is already a category named “{category.name}”.")
            kept = exclude_deleted_examples(self._log, {name: definition})[name]
            self._edit_categories(lambda editor: editor.define(normalize_name(name), kept))

    def create_categories(self, names: Iterable[str]) -> list[str]:
        """Create or restore those of `names` that are not a category's current or former name, and return them."""
        with self._lock:
            categories = self.read().categories
            missing_names = [
                name for name in names if (category := categories.find(name)) is None or category.is_deleted
            ]
            if missing_names:
                self._edit_categories(lambda editor: editor.create(missing_names))
            return missing_names

    def delete_category(self, name: str) -> None:
        """Delete a category. Its definition and verdicts stay, for `restore_category`."""
        self._edit_categories(lambda editor: editor.delete(name))

    def restore_category(self, name: str) -> None:
        self._edit_categories(lambda editor: editor.restore(name))

    def rename_category(self, name: str, new_name: str) -> None:
        """A deleted category that has `new_name` is renamed too, so it can still be restored."""
        self._edit_categories(lambda editor: editor.rename(name, normalize_name(new_name)))

    def merge_categories(self, source_name: str, target_name: str) -> None:
        self._edit_categories(lambda editor: editor.merge(source_name, target_name))

    def add(self, verdicts: Sequence[Verdict]) -> list[str]:
        """Store the verdicts whose posts are not deleted, and return their ids. If any is invalid, none is stored."""
        for verdict in verdicts:
            limits.check_verdict(verdict)
        with self._lock:
            stored_verdicts, changes = encode_category_keys(verdicts, self.read().categories)
            start = self._get_write_time()
            new_verdicts = {
                _generate_verdict_id(): replace(
                    verdict,
                    post=replace(verdict.post, fields=msgspec.UNSET),
                    at=verdict.at or start + index * _TICK_SECONDS,
                )
                for index, verdict in enumerate(stored_verdicts)
            }
            for verdict_id in find_deleted_verdicts(self._log, new_verdicts):
                del new_verdicts[verdict_id]
            changes |= VERDICTS.encode(new_verdicts)
            self._check_capacity(len(new_verdicts), changes)
            self._write(changes)
            # A deletion that another process applied between the check and the write has missed them.
            self._write(VERDICTS.encode(dict.fromkeys(find_deleted_verdicts(self._log, new_verdicts))))
            return [verdict_id for verdict_id in new_verdicts if verdict_id in self._table.verdicts]

    def add_once(self, verdict: Verdict) -> str | None:
        """Store `verdict` unless it repeats its post's latest one, and return its id. None means a deleted post.

        The labels must have the categories' current names.
        """
        with self._lock:
            verdict_id, latest = next(reversed(self.read().find_verdicts(verdict.post).items()), (None, None))
            # Undoing the request must not delete a file's row, and a new draw must be recorded.
            if latest and latest.labels == verdict.labels and not latest.file and (latest.draw or not verdict.draw):
                return verdict_id
            return next(iter(self.add([verdict])), None)

    def withdraw(self, post: Post, name: str) -> None:
        """Delete every verdict on `post` for the category `name`, and keep their other labels."""
        with self._lock:
            feedback = self.read()
            changes: dict[str, Verdict | None] = {}
            for verdict_id in feedback.find_verdicts(post):
                stored = self._table.verdicts[verdict_id]
                if (remainder := remove_category(stored, feedback.categories, name)) != stored:
                    if remainder.labels:  # Readers cache a verdict by its id, so a changed one needs a new id.
                        changes[_generate_verdict_id()] = remainder
                    changes[verdict_id] = None
            self._write(VERDICTS.encode(changes))

    def undo(self, verdict_id: str) -> bool:
        """Delete a verdict, and return whether it existed. A verdict that it overrode applies again."""
        with self._lock:
            if exists := verdict_id in self.read().verdicts:
                self._write(VERDICTS[verdict_id].encode(None))
            return exists

    def get_deletions_position(self) -> Position | None:
        return _DELETIONS_POSITION.read(self._log)

    def erase(self, deletions: DeletionBatch) -> list[Post]:
        """Erase the verdicts on deleted posts, and the definitions' examples that quote one."""
        with self._lock:
            self.read()
            removed_posts = []
            # A live feed deletes posts continuously, so most batches must not cost a pass over the verdicts.
            if deletions.needs_full_check or not self._get_subjects().isdisjoint([*deletions.ids, *deletions.authors]):
                removed_posts = self._erase_verdicts()
            self._erase_examples()
            _DELETIONS_POSITION.write(self._log, deletions.position)
            return removed_posts

    def close(self) -> None:
        with self._lock:
            self._deletions.close()

    def _reload(self) -> Feedback:
        table, previous, rewrite_count = self._table, self._feedback, self._table.rewrite_count
        configured = read_configured_categories(self._log) if self._configured is None else self._configured
        table.reload()
        categories, sources = previous.categories, (table.definitions, table.identities, configured)
        if sources != (categories.stored, categories.identities, categories.configured):
            categories = CategoryIndex(*sources)
        elif table.revision == previous.revision:
            return previous
        elif table.rewrite_count == rewrite_count:
            appended = dict(islice(table.verdicts.items(), len(previous.verdicts), None))
            # A verdict that precedes a merge is combined with earlier ones.
            merged_at = max((identity.merged_at for identity in table.identities.values()), default=0)
            if all(verdict.at > merged_at for verdict in appended.values()):
                self._feedback = previous.extend(table.revision, rename_verdicts(appended, categories))
                return self._feedback
        definitions = {
            category.name: category.definition for category in categories.by_id.values() if category.is_stored
        }
        self._feedback = Feedback(table.revision, definitions, rename_verdicts(table.verdicts, categories), categories)
        return self._feedback

    def _get_write_time(self) -> float:
        """Return a time after every stored verdict and change of name, even if another machine's clock is ahead."""
        latest = next(reversed(self._table.verdicts.values()), None)
        times = [self._clock.get_time(), latest.at if latest else 0]
        times += [former.at for identity in self._table.identities.values() for former in identity.former_names]
        return max(times) + _TICK_SECONDS

    def _edit_categories(self, build_changes: Callable[[CategoryEditor], Changes]) -> None:
        from tweetcat.control.registry import NAMED_MODELS, Registry  # It imports NumPy, which readers do not need.

        versions = Registry(self._log, NAMED_MODELS).read_catalog().versions
        with self._lock:
            categories = self.read().categories
            editor = CategoryEditor(categories, self._get_write_time(), versions[-1].number if versions else 0)
            changes = build_changes(editor)
            HAS_DEFINITIONS.write(self._log, True)  # After a crash, it is better to keep too many posts than too few.
            self._write(changes)
            if not self._feedback.definitions:
                HAS_DEFINITIONS.write(self._log, False)

    def _migrate_legacy_entries(self) -> None:
        """Copy the entries, and then delete the originals. After a crash, the next store repeats both steps."""
        if not (legacy_entries := read_snapshot(self._log, "feedback/")).keys() - {_DELETIONS_POSITION.key}:
            return
        keys = [key for key in legacy_entries if key.startswith(_LEGACY_PREFIX)]
        entries = {key.removeprefix(_LEGACY_PREFIX): legacy_entries[key] for key in keys}
        self._table.write({**entries, **mark_legacy_examples(entries)})
        flag_change = HAS_DEFINITIONS.encode(bool(self._reload().definitions))
        write_changes(self._log, flag_change | dict.fromkeys([*keys, _LEGACY_TOKEN_KEY]))
        # Since the snapshot, another process may have migrated too and erased verdicts, which the copy has restored.
        self._erase_verdicts()

    def _check_capacity(self, added_count: int, changes: Changes) -> None:
        byte_count = self._table.byte_count + sum(len(data or b"") for data in changes.values())
        if len(self._table.verdicts) + added_count > limits.MAX_VERDICTS or byte_count > limits.MAX_TOTAL_BYTES:
            raise limits.FeedbackFullError(
                f"The log can hold at most {limits.MAX_VERDICTS:,} verdicts, of {limits.MAX_TOTAL_BYTES >> 20} MiB in "
                "all. To learn from more rows than that, use `tweetcat train`."
            )

    def _write(self, changes: Changes) -> None:
        if changes:
            with self._lock:
                self._table.write(changes)
                self._reload()

    def _get_subjects(self) -> set[str]:
        """Return the ids of the posts and authors whose deletion may cover a verdict."""
        if (verdicts := self._table.verdicts) is not self._subjects[0]:
            subjects = (get_post_subjects(verdict.post) for verdict in verdicts.values())
            self._subjects = verdicts, {name for subject in subjects for name in (*subject.ids, *subject.authors)}
        return self._subjects[1]

    def _erase_verdicts(self) -> list[Post]:
        verdicts = self._table.verdicts
        deleted_posts = {key: verdicts[key].post for key in sorted(find_deleted_verdicts(self._log, verdicts))}
        self._write(VERDICTS.encode(dict.fromkeys(deleted_posts)))
        return list(deleted_posts.values())

    def _erase_examples(self) -> None:
        definitions = self._table.definitions
        kept = exclude_deleted_examples(self._log, definitions)
        self._write(
            DEFINITIONS.encode({key: definition for key, definition in kept.items() if definition != definitions[key]})
        )


def _generate_verdict_id() -> str:
    return secrets.token_hex(12)
