"""Translates the labels of verdicts between the categories' stored keys and their current names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cache

from msgspec.structs import replace

from tweetcat.control.feedback.categories import Category, CategoryIndex
from tweetcat.control.feedback.table import IDENTITIES
from tweetcat.control.feedback.verdicts import Draw, Verdict, get_post_key, map_names
from tweetcat.control.store import Changes
from tweetcat.settings.categories import fold_name


def encode_category_keys(verdicts: Sequence[Verdict], categories: CategoryIndex) -> tuple[list[Verdict], Changes]:
    """Return `verdicts` as they are stored, and the identities that hold the names which their keys do not."""
    changes: Changes = {}

    @cache
    def get_key(name: str) -> str:
        if (category := categories.find(name)) is None:
            return name
        if category.id != fold_name(category.name) and category.id not in categories.identities:
            changes.update(IDENTITIES[category.id].encode(category.identity))
        return categories.get_stored_key(category.id, category.name)

    return [map_names(verdict, get_key) for verdict in verdicts], changes


def remove_category(stored: Verdict, categories: CategoryIndex, name: str) -> Verdict:
    """Return a stored verdict without its labels and draw for the category `name`, or for any merged into that."""
    category_id = categories.get_id(name)
    labels = {
        key: is_about
        for key, is_about in stored.labels.items()
        if categories.get_target_id(categories.get_id_of_key(key)) != category_id
    }
    return replace(stored, labels=labels, draw=stored.draw if stored.draw and stored.draw.category in labels else None)


def rename_verdicts(stored_verdicts: Mapping[str, Verdict], categories: CategoryIndex) -> dict[str, Verdict]:
    """Return `stored_verdicts`, which are oldest first, under the current names. The latest on a post still applies.

    A post is about a merged category if the latest verdict for any of its parts says so, and is not about it only if
    every part has a no. Otherwise its verdicts lose that label. A draw that precedes the merge is dropped: its verdict
    answered a narrower question, and would bias the estimates.
    """
    spellings: dict[str, str] = {}
    #: By the post's key and the merged category's name, the latest answer for each part, or None if it has none.
    answers_by_part: dict[tuple[str, str], dict[str, bool | None]] = defaultdict(dict)

    @cache
    def resolve_key(key: str) -> tuple[str, str, Category | None]:
        category_id = categories.get_id_of_key(key)
        category = categories.by_id.get(categories.get_target_id(category_id))
        return category_id, category.name if category else spellings.setdefault(category_id, key), category

    @cache
    def is_current(keys: tuple[str, ...]) -> bool:
        resolved = zip(keys, map(resolve_key, keys), strict=True)
        return all(key == name and not (category and category.last_merged_at) for key, (_, name, category) in resolved)

    def rename_verdict(verdict: Verdict) -> Verdict:
        labels = {}
        for key, is_about in verdict.labels.items():
            category_id, name, category = resolve_key(key)
            if category and verdict.at <= category.last_merged_at:
                answers = answers_by_part[get_post_key(verdict.post), name]
                for part_id in category.id, *categories.get_source_ids(category.id):
                    if category_id in (part_id, categories.get_target_id(part_id, verdict.at)):
                        answers[part_id] = is_about
                    else:
                        answers.setdefault(part_id, None)
                is_about = any(answers.values())
            labels[name] = is_about
        draw = None
        if verdict.draw:
            _, name, category = resolve_key(verdict.draw.category)
            draw = None if category and verdict.at <= category.last_merged_at else Draw(name, verdict.draw.weight)
        return replace(verdict, labels=labels, draw=draw)

    renamed = {
        verdict_id: verdict if is_current(tuple(verdict.labels)) else rename_verdict(verdict)
        for verdict_id, verdict in stored_verdicts.items()
    }
    unknown = {
        key for key, answers in answers_by_part.items() if None in answers.values() and not any(answers.values())
    }
    return _remove_unknown_labels(renamed, unknown, categories) if unknown else renamed


def _remove_unknown_labels(
    verdicts: Mapping[str, Verdict], unknown: Set[tuple[str, str]], categories: CategoryIndex
) -> dict[str, Verdict]:
    """Remove the labels that precede a merge and are in `unknown`, which has posts' keys with categories' names."""
    merge_times = {category.name: category.last_merged_at for category in categories.by_id.values()}

    def remove_labels(verdict: Verdict) -> Verdict:
        post_key = get_post_key(verdict.post)
        labels = {
            name: is_about
            for name, is_about in verdict.labels.items()
            if (post_key, name) not in unknown or verdict.at > merge_times[name]
        }
        return replace(verdict, labels=labels)

    return {verdict_id: remove_labels(verdict) for verdict_id, verdict in verdicts.items()}
