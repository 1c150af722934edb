"""Bluesky's edits, which keep the post's id.

A deletion is permanent, so an edit deletes the stored version and is collected under the id `URI#MICROSECONDS`.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import compress

from tweetcat.control.store import StoredMap, make_json_codec
from tweetcat.log import Log
from tweetcat.log.fingerprints import compute_copy_fingerprints
from tweetcat.records import Deletion, Post, decode_records
from tweetcat_collector.steps import Step

#: By URI, the ids of an edited post's versions, oldest first. The first is the URI itself.
_VERSIONS = StoredMap("bluesky-edits/", make_json_codec(list[str]))


def add_version_deletions(log: Log, deletions: Sequence[Deletion]) -> list[Deletion]:
    """Return `deletions`, and one for the latest version of each edited post among them."""
    by_uri = {deletion.id: deletion for deletion in deletions if deletion.id and deletion.source == "bluesky"}
    # An edited post's URI has been erased, so the other posts need no look-up.
    tombstones = log.get_tombstones() if by_uri else None
    edited = {uri: _VERSIONS[uri].read(log) for uri in tombstones.get_erased_ids(by_uri)} if tombstones else {}
    return [*deletions, *(_copy_deletion(by_uri[uri], versions[-1]) for uri, versions in edited.items() if versions)]


def _copy_deletion(deletion: Deletion, post_id: str) -> Deletion:
    return Deletion(id=post_id, source=deletion.source, author_id=deletion.author_id, reason=deletion.reason)


def resolve_edits(log: Log, step: Step, is_live: bool) -> None:
    """Give each edit in `step` its own id, add the deletions of the earlier versions, and drop outdated versions.

    A live feed is in order, so there a `create` that changes a stored text is an edit too. Jetstream sends those when
    it resynchronises an account.
    """
    chunk = step.chunk
    candidates = [post for post in chunk.posts if post.source == "bluesky" and (is_live or post.edited_at)]
    deletions = add_version_deletions(log, chunk.deletions)
    if candidates:
        resolver = _EditResolver(log, {post.id for post in candidates}, is_live)
        reasons = [resolver.resolve(post, post.id in step.replayed_ids) for post in chunk.posts]
        chunk.skipped.update(filter(None, reasons))
        is_kept = [reason is None for reason in reasons]
        chunk.posts, chunk.languages = list(compress(chunk.posts, is_kept)), list(compress(chunk.languages, is_kept))
        deletions += resolver.deletions + [
            _copy_deletion(deletion, versions[-1])
            for deletion in chunk.deletions
            if (versions := resolver.new_versions.get(deletion.id or ""))
        ]
    chunk.deletions = deletions


class _EditResolver:
    def __init__(self, log: Log, uris: set[str], is_live: bool) -> None:
        self._log, self._uris, self._is_live, self._tombstones = log, uris, is_live, log.get_tombstones()
        self.deletions: list[Deletion] = []
        self.new_versions: dict[str, list[str]] = {}
        erased_uris = self._find_erased(list(uris))
        self._versions = {uri: _VERSIONS[uri].read(log) or [uri] for uri in erased_uris}
        self._deleted_ids = self._find_erased([versions[-1] for versions in self._versions.values()])
        values = log.find_posts([*(uris - erased_uris), *(versions[-1] for versions in self._versions.values())])
        self._can_find_posts = values is not None
        self._stored = {post.id: post for post in decode_records(values or (), Post)}

    def resolve(self, post: Post, is_replayed: bool) -> str | None:
        """Return the reason to drop `post`, or None. If it is an edit, this changes its id."""
        if post.id not in self._uris:
            return None
        versions = self._versions.get(post.id, [post.id])
        stored = self._stored.get(versions[-1])
        if versions[-1] in self._deleted_ids:
            return "deleted"
        if stored and stored.text == post.text:
            return "repeated"
        if not post.edited_at and stored:
            if not self._is_live or self._find_erased(compute_copy_fingerprints(post.text)):
                return "repeated"
            post.edited_at = datetime.now(UTC)
        if post.edited_at and (stored or len(versions) > 1 or not self._can_find_posts):
            version_id = _format_version_id(post.id, post.edited_at)
            latest_id = _format_version_id(post.id, stored.edited_at) if stored and stored.edited_at else versions[-1]
            if version_id < latest_id:
                return "repeated"
            self._add_version(post, versions, version_id)
        elif is_replayed:
            return "replayed by a resync"
        self._stored[post.id] = post
        return None

    def _add_version(self, post: Post, versions: list[str], version_id: str) -> None:
        if version_id != versions[-1]:
            versions = [*versions, version_id]
            # Written before the erasure, so that after a crash the post does not look deleted.
            _VERSIONS[post.id].write(self._log, versions)
        self._versions[post.id] = self.new_versions[post.id] = versions
        self.deletions += [
            Deletion(id=earlier_id, source="bluesky", author_id=post.author_id, reason="edited")
            for earlier_id in versions[:-1]
        ]
        post.id = version_id

    def _find_erased(self, ids: Sequence[str]) -> set[str]:
        return self._tombstones.get_erased_ids(ids) if self._tombstones and ids else set()


def _format_version_id(uri: str, edited_at: datetime) -> str:
    """The ids of one post's versions sort by time, after its URI."""
    return f"{uri}#{round(edited_at.timestamp() * 1e6):016}"
