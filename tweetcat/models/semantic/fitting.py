"""Fitting the student, which reads words, and the ridge regression, which reads a transformer's embeddings."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tweetcat.models.base import Progress
from tweetcat.models.encoders.static import Encoders
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.linear.model import TextModel
from tweetcat.models.linear.training import HeldOut, fit_on_examples, get_time_order
from tweetcat.models.semantic.features import VectorCache, embed_posts
from tweetcat.models.semantic.regression import EmbeddingRidge
from tweetcat.models.semantic.space import TextSpace
from tweetcat.models.semantic.student import fit_student
from tweetcat.models.semantic.supervision import MAX_LABELED, Supervision
from tweetcat.models.semantic.teacher import PseudoLabels, label_pool
from tweetcat.text.hashtags import remove_hashtags

if TYPE_CHECKING:
    from tweetcat.models.encoders.transformer import Encoder

#: Labelled rows are few below `clamp(_FEW_PER_CATEGORY * categories, _MIN_FEW_ROWS, _MAX_FEW_ROWS)`.
_MIN_FEW_ROWS, _FEW_PER_CATEGORY, _MAX_FEW_ROWS = 500, 20, 3000
#: With plenty of labels, the most rows that a transformer embeds.
_BASE_BUDGET, _BUDGET_PER_CATEGORY, _MAX_BUDGET = 3000, 50, 7000
#: The share of a fit's time that goes on the transformer.
_EMBEDDING_SHARE = 0.8
#: The cost of a judged text in the ridge regression.
_JUDGED_COST = 3.0


class Parts(NamedTuple):
    student: TextModel
    ridge: EmbeddingRidge
    #: The student's margins on texts that it did not learn from, and the ridge's on the same texts.
    held_out: HeldOut
    ridge_margins: np.ndarray
    cutoff_options: FitOptions


def has_few_labels(examples: Examples) -> bool:
    """Return whether names and the unlabelled pool are worth the risk of learning the teacher's mistakes."""
    category_count = len({*examples.list_categories(), *examples.definitions})
    return len(examples) < min(max(_MIN_FEW_ROWS, _FEW_PER_CATEGORY * category_count), _MAX_FEW_ROWS)


def needs_teacher(examples: Examples) -> bool:
    unseen = examples.definitions.keys() - examples.list_categories()
    lacks_rows = len(examples) < _MIN_FEW_ROWS / 5
    return bool(unseen or examples.verdicts or examples.llm_verdicts) or (
        has_few_labels(examples) and (bool(examples.unlabeled) or lacks_rows)
    )


def distill(
    examples: Examples,
    options: FitOptions,
    encoders: Encoders,
    progress: Progress | None = None,
    cache: VectorCache | None = None,
) -> TextModel:
    """Return a student that needs no encoder to score. Raises `InsufficientDataError`.

    With no encoder at all, the teacher knows only which words occur together.
    """
    if not needs_teacher(examples) and (len(examples) > MAX_LABELED or not encoders.static):
        return fit_on_examples(examples, options, progress)[0]
    return _teach_student(examples, options, encoders, progress, cache)[0]


def fit_from_teacher(examples: Examples, options: FitOptions, encoders: Encoders, progress: Progress | None) -> Parts:
    student, held_out, space, labels = _teach_student(examples, options, encoders, progress, None)
    supervision, rows = space.supervision, space.embedded_rows
    costs = labels.weights * np.where(supervision.is_judged, _JUDGED_COST, 1)
    ridge, margins = EmbeddingRidge.fit(space.embeddings, labels.scores[rows], costs[rows], options.seed)
    held_out = _select_held_out(held_out, np.flatnonzero(np.isin(held_out.rows, rows)))
    margins = margins[np.searchsorted(rows, held_out.rows)]
    return Parts(student, ridge, held_out, margins, _get_cutoff_options(supervision, options))


def fit_from_labels(examples: Examples, options: FitOptions, encoder: "Encoder", progress: Progress | None) -> Parts:
    """With plenty of labels, the student is exactly the `text` model."""
    student, held_out = fit_on_examples(examples, options, _scale_progress(progress, 0, 1 - _EMBEDDING_SHARE))
    budget = min(_BASE_BUDGET + _BUDGET_PER_CATEGORY * len(student.categories), _MAX_BUDGET)
    by_time = get_time_order(examples)
    random = np.random.default_rng(options.seed)
    if by_time is None:
        others = random.permutation(np.setdiff1d(np.arange(len(examples)), held_out.rows))
    else:
        others = by_time[: -len(held_out.rows)][::-1]
    held_out = _select_held_out(
        held_out, random.permutation(len(held_out.rows))[: budget // (1 + (by_time is not None))]
    )
    rows, held_out_count = np.append(held_out.rows, others)[:budget], len(held_out.rows)
    hidden_tags, posts = examples.hidden_tags, [examples.posts[row] for row in rows]
    texts = [remove_hashtags(post, hidden_tags) if hidden_tags else post.text for post in posts]
    embeddings = embed_posts(encoder, posts, texts, budget, None, _scale_progress(progress, 1 - _EMBEDDING_SHARE, 1))[1]
    label_sets = [set(examples.labels[row]) for row in rows]
    targets = np.array([[name in labels for name in student.categories] for labels in label_sets], np.float32)
    costs = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    ridge, margins = EmbeddingRidge.fit(embeddings, targets, costs, options.seed)
    if by_time is not None:
        # The student did not see the latest posts. A ridge that saw each one's contemporaries would seem better.
        earlier = slice(held_out_count, None)
        earlier_ridge, _ = EmbeddingRidge.fit(embeddings[earlier], targets[earlier], costs[earlier], options.seed)
        margins = earlier_ridge.score(embeddings[:held_out_count])[0]
    return Parts(student, ridge, held_out, margins[:held_out_count], options)


def _teach_student(
    examples: Examples, options: FitOptions, encoders: Encoders, progress: Progress | None, cache: VectorCache | None
) -> tuple[TextModel, HeldOut, TextSpace, PseudoLabels]:
    supervision = Supervision.gather(examples, options, match_descriptions=not encoders.static)
    space = TextSpace.build(supervision, encoders, options, cache, _scale_progress(progress, 0, _EMBEDDING_SHARE))
    labels = label_pool(space, options)
    options, progress = _get_cutoff_options(supervision, options), _scale_progress(progress, _EMBEDDING_SHARE, 1)
    return *fit_student(space, labels, examples.hidden_tags, options, progress), space, labels


def _get_cutoff_options(supervision: Supervision, options: FitOptions) -> FitOptions:
    """For open-ended categories, the teacher has already applied `beta`."""
    return replace(options, beta=1) if supervision.is_open_ended else options


def _select_held_out(held_out: HeldOut, indices: np.ndarray) -> HeldOut:
    return held_out._replace(
        rows=held_out.rows[indices], margins=held_out.margins[indices], truth=held_out.truth[indices]
    )


def _scale_progress(progress: Progress | None, start: float, end: float) -> Progress:
    return lambda share: progress and progress(start + share * (end - start))
