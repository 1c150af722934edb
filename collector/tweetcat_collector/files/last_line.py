"""An unterminated last line, which may be complete or truncated.

The file does not show which. So the line is collected unless the file is seen to grow, and the checkpoint records its
post as provisional. If a later run finds the line longer, it deletes that post and collects the complete one.
"""

import dataclasses
import hashlib
import logging
from collections.abc import Iterator

from msgspec import UNSET
from msgspec.structs import replace

from tweetcat.io.sources.builder import ParsedChunk
from tweetcat.io.sources.chunks import Chunk
from tweetcat.records import Deletion, Post, encode
from tweetcat_collector.files.stored import StoredFile
from tweetcat_collector.steps import Step

logger = logging.getLogger(__name__)

#: A file that has not been modified for this long is considered complete.
_SETTLE_SECONDS = 2.0


def retract_truncated_posts(file: StoredFile) -> Iterator[Step]:
    """Delete the provisional posts whose line has grown since they were collected."""
    digests, position = file.checkpoint.provisional, file.checkpoint.provisional_position
    if not digests:
        return
    chunk = next(file.read(position, chunk_size=len(digests), quiet=True), Chunk())
    current_digests = {post.id: _hash_post(post) for post in chunk.posts}
    truncated_ids = [post_id for post_id, digest in digests.items() if current_digests.get(post_id) != digest]
    if not truncated_ids and chunk.unterminated:
        return
    source = chunk.posts[0].source if chunk.posts else "file"
    stored_ids = [file.checkpoint.provisional_ids.get(post_id, file.resolve_id(post_id)) for post_id in truncated_ids]
    deletions = [Deletion(id=post_id, source=source, reason="edited") for post_id in stored_ids]
    # A deletion is permanent, so the complete post needs another id, as an edited post has on X.
    new_ids = {post_id: f"{file.resolve_id(post_id)}+" for post_id in truncated_ids}
    if not truncated_ids and file.checkpoint.item_count == position:
        file.save(item_count=chunk.position)
    state = file.save(provisional={}, provisional_ids={}, replacement_ids=file.checkpoint.replacement_ids | new_ids)
    yield Step(Chunk(deletions=deletions), state)


def finish_file(file: StoredFile) -> Iterator[Step]:
    """Collect the last line, if it was deferred, and mark the file as finished."""
    if file.last_line and _is_growing(file):
        logger.info("%s is still being written, so its unfinished last line is left for the next run.", file.path)
        file.last_line.clear()
    for chunk in file.last_line:
        yield from _iter_provisional_steps(file, chunk)
        remainder = dataclasses.replace(chunk, posts=[], languages=[], unterminated=False)
        yield Step(remainder, file.save(reported_line=file.get_reported_line(chunk)))
    yield Step(state=file.save(finished=True, is_reread=False))


def _iter_provisional_steps(file: StoredFile, chunk: ParsedChunk) -> Iterator[Step]:
    digests = [(post.id, _hash_post(post)) for post in chunk.posts]
    new_rows = file.assign_ids(chunk)
    for (row_id, digest), post, language in zip(digests, chunk.posts, chunk.languages, strict=True):
        previous = file.checkpoint
        state = file.save(
            provisional=previous.provisional | {row_id: digest},
            provisional_ids=previous.provisional_ids | {row_id: post.id},
            provisional_position=chunk.position,
        )
        step = Step(Chunk([post], [language], unterminated=True), state)
        yield step
        if step.stored_count:
            file.id_assigner.add_rows([row for row in new_rows if row[0] == post.id])
        else:  # It was filtered out or is a duplicate, so there is nothing to retract later.
            yield Step(state=file.save(provisional=previous.provisional, provisional_ids=previous.provisional_ids))


def _is_growing(file: StoredFile) -> bool:
    age_seconds = file.clock.get_time() - file.path.stat().st_mtime
    if any(chunk.posts for chunk in file.last_line) and 0 <= age_seconds < _SETTLE_SECONDS:
        file.clock.wait(file.stopping, _SETTLE_SECONDS - age_seconds)
    return file.path.stat().st_size > file.checkpoint.size


def _hash_post(post: Post) -> str:
    """Fields that release 0.2.0 lacked are left out, so that its stored digests still match."""
    post = replace(post, original_id=UNSET, original_author_id=UNSET, edited_at=UNSET, fields=UNSET, file=UNSET)
    return hashlib.blake2b(encode(post), digest_size=8).hexdigest()
