"""Matches the verdicts in a file's rows to the stored categories and posts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.control.feedback.verdicts import Verdict, map_names
from tweetcat.io.sources.ids import is_local_id, iter_candidate_ids
from tweetcat.settings.categories import fold_name, normalize_name


def resolve_names(verdicts: Iterable[Verdict], categories: CategoryIndex) -> list[Verdict]:
    """Return `verdicts` under the categories' current names. A new name keeps its first spelling, without a `#`."""
    spellings: dict[str, str] = {}

    @cache
    def resolve_name(typed_name: str) -> str:
        if category := categories.find(typed_name):
            return category.name
        name = normalize_name(typed_name)
        return spellings.setdefault(fold_name(name), name.lstrip("# ") or name)

    return [map_names(verdict, resolve_name) for verdict in verdicts]


def remove_partial_negatives(verdict: Verdict, categories: CategoryIndex) -> Verdict:
    """Return `verdict` without any no under the name of a category that has been merged into another."""
    if not categories.has_renames:
        return verdict
    labels = {name: value for name, value in verdict.labels.items() if value or not categories.is_merged_name(name)}
    return replace(verdict, labels=labels)


def assign_post_ids(verdicts: Sequence[Verdict], stored_verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Qualify a row's id with its file's name where a post with another text has that id."""
    ids_by_text: dict[str, set[str]] = defaultdict(set)
    for stored in stored_verdicts:
        ids_by_text[stored.post.text].add(stored.post.id)
    used_ids: set[str] = set().union(*ids_by_text.values())
    assigned = []
    for verdict in verdicts:
        if is_local_id(post := verdict.post):
            known_ids = ids_by_text[post.text]
            post_id = post.id if post.id in known_ids else _find_qualified_id(known_ids, post.id)
            post_id = post_id or next(
                candidate for candidate in iter_candidate_ids(post.id, verdict.file) if candidate not in used_ids
            )
            known_ids.add(post_id)
            used_ids.add(post_id)
            verdict = replace(verdict, post=replace(post, id=post_id))
        assigned.append(verdict)
    return assigned


def _find_qualified_id(post_ids: Iterable[str], row_id: str) -> str | None:
    return min((post_id for post_id in post_ids if post_id.endswith(f":{row_id}")), default=None)
