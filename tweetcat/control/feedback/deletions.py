"""Which verdicts a deletion covers."""

from collections.abc import Mapping

from tweetcat.control.erasure import erase_missing_ids, exclude_deleted_copies, exclude_deleted_posts, get_erased_ids
from tweetcat.control.feedback.categories import compute_digest
from tweetcat.control.feedback.verdicts import Verdict, is_text_id
from tweetcat.io.sources.ids import is_generated_id, is_local_id
from tweetcat.log import Log
from tweetcat.log.deletions import collect_fingerprints


def find_deleted_verdicts(log: Log, verdicts: Mapping[str, Verdict]) -> set[str]:
    """Return the keys of the verdicts on deleted posts, and on their copies.

    A post with a deleted post's text is taken for a copy, unless it is known to be another post.
    """
    kept_posts = set(map(id, exclude_deleted_copies(log, [verdict.post for verdict in verdicts.values()])))
    matches = {key: verdict for key, verdict in verdicts.items() if id(verdict.post) not in kept_posts}
    text_matches = set(map(id, exclude_deleted_posts(log, [verdict.post for verdict in matches.values()])))
    deleted_keys = {key for key, verdict in matches.items() if id(verdict.post) not in text_matches}
    # Where a file has had the deleted row under its own id, the file's other rows with that text are other posts.
    erase_missing_ids(log, {name for key in deleted_keys for name in _list_file_fingerprints(matches[key])})
    return deleted_keys | {key for key in matches.keys() - deleted_keys if not _is_distinct_post(log, matches[key])}


def _is_distinct_post(log: Log, verdict: Verdict) -> bool:
    if is_text_id(verdict.post.id):
        return False
    is_on_collected_post = not (verdict.file or verdict.is_example)
    return is_on_collected_post or bool(get_erased_ids(log, _list_file_fingerprints(verdict)))


def _list_file_fingerprints(verdict: Verdict) -> list[str]:
    is_row = verdict.file and (is_local_id(verdict.post) or is_generated_id(verdict.post.id))
    fingerprints = collect_fingerprints([verdict.post]) if is_row and not is_text_id(verdict.post.id) else ()
    return [f"{fingerprint}:{compute_digest(verdict.file)}" for fingerprint in fingerprints]
