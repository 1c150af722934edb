"""The coded rows of `--examples` as named categories and verdicts, which are then corrected like any others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from tweetcat.control.feedback.categories import CategoryIndex
from tweetcat.control.feedback.rows import assign_post_ids, remove_partial_negatives, resolve_names
from tweetcat.control.feedback.store import FeedbackStore
from tweetcat.control.feedback.verdicts import Feedback, Verdict, get_post_key, is_text_id
from tweetcat.errors import InsufficientDataError
from tweetcat.io.sources.ids import is_generated_id
from tweetcat.log import Log
from tweetcat.records import Post
from tweetcat.settings.categories import Definition, check_category_count, fold_name


def create_example_feedback(posts: Sequence[Post], labels: Sequence[Iterable[str]], path: str | PurePath) -> Feedback:
    """Return a category for each label. A row is a yes for its own labels, and a no for the others."""
    label_sets = list(map(set, labels))
    if not (names := sorted(set().union(*label_sets))):
        raise InsufficientDataError("No example has a label. Check --label-column.")
    check_category_count(len(set(map(fold_name, names))))
    rows = (
        Verdict(post, {name: name in label_set for name in names}, file=PurePath(path).name, is_example=True)
        for post, label_set in zip(posts, label_sets, strict=True)
        if post.text.strip()
    )
    verdicts = resolve_names(rows, CategoryIndex())
    definitions = dict.fromkeys(verdicts[0].labels if verdicts else (), Definition())
    return Feedback("examples", definitions, {str(index): verdict for index, verdict in enumerate(verdicts)})


def store_examples(log: Log, examples: Feedback, configured: Mapping[str, Definition] | None = None) -> int:
    """Store the rows that are new or have changed since they were last given, and return their number.

    An unchanged row never overrides a later verdict, and a deleted post is left out.
    """
    with FeedbackStore(log, configured=configured) as store:
        feedback = store.refresh()
        stored_verdicts = list(feedback.verdicts.values())
        categories = feedback.categories
        rows = resolve_names(
            (remove_partial_negatives(row, categories) for row in examples.verdicts.values()), categories
        )
        rows = assign_post_ids(_reuse_stored_posts(rows, stored_verdicts), stored_verdicts)
        histories = defaultdict(list)
        for verdict in stored_verdicts:
            histories[get_post_key(verdict.post)].append(verdict)
        changed_rows = [
            replace(row, labels=labels)
            for key, row in {get_post_key(row.post): row for row in rows}.items()
            if (labels := _select_changed_labels(row, histories[key], categories))
        ]
        store.create_categories(examples.definitions)
        return len(store.add(changed_rows))


def _reuse_stored_posts(rows: Sequence[Verdict], stored_verdicts: Sequence[Verdict]) -> list[Verdict]:
    """An edit can change a row's id, so a row takes over the post with its text that no other row has claimed."""
    row_keys, files = {get_post_key(row.post) for row in rows}, {row.file for row in rows}
    unclaimed_posts: dict[str, dict[str, Post]] = defaultdict(dict)
    for stored in stored_verdicts:
        has_unstable_id = stored.file in files or is_text_id(stored.post.id) or is_generated_id(stored.post.id)
        if has_unstable_id and get_post_key(stored.post) not in row_keys:
            unclaimed_posts[stored.post.text][stored.post.id] = stored.post
    stored_keys = {get_post_key(stored.post) for stored in stored_verdicts}
    reused = []
    for row in rows:
        if get_post_key(row.post) not in stored_keys and (posts := unclaimed_posts[row.post.text]):
            row = replace(row, post=posts.pop(next(iter(posts))))
        reused.append(row)
    return reused


def _select_changed_labels(row: Verdict, history: Sequence[Verdict], categories: CategoryIndex) -> dict[str, bool]:
    """Return the labels in which `row` differs from the earlier examples among its post's verdicts."""
    if not (earlier_rows := [verdict for verdict in history if verdict.is_example]):
        # A row that release 0.2.0 stored with a single label is not marked.
        return {} if any(verdict.labels == row.labels for verdict in history) else row.labels
    # A merge has dropped each earlier no that was for only part of the category.
    previous_labels = {
        name: False
        for name in row.labels
        if (category := categories.find(name)) and earlier_rows[0].at <= category.last_merged_at
    }
    previous_labels |= {name: is_about for earlier in earlier_rows for name, is_about in earlier.labels.items()}
    # A label that no row of the file has any more is a no.
    labels = {name: False for earlier in earlier_rows if earlier.file == row.file for name in earlier.labels}
    return {name: value for name, value in (labels | row.labels).items() if previous_labels.get(name) != value}
