"""The student: per-category SVMs on n-grams and static embeddings, fitted to the teacher's labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tweetcat.models.base import Progress
from tweetcat.models.examples import FitOptions
from tweetcat.models.linear.corpus import VectorizedTexts, build_corpus, count_features
from tweetcat.models.linear.fitting import FLWCD_GAIN, NEGLIGIBLE_MARGIN, find_top_terms
from tweetcat.models.linear.model import TextModel
from tweetcat.models.linear.scorer import Svms
from tweetcat.models.linear.training import FEATURE_WEIGHTS, HeldOut
from tweetcat.models.semantic.features import factorize_ngrams
from tweetcat.models.semantic.solver import PRIOR_MARGIN, Features, solve_svms
from tweetcat.models.semantic.space import TextSpace
from tweetcat.models.semantic.supervision import list_keywords
from tweetcat.models.semantic.teacher import PseudoLabels
from tweetcat.models.subwords.weights import StaticWeights
from tweetcat.models.weighting.formulas import compute_flwcd
from tweetcat.models.weighting.languages import get_stop_words
from tweetcat.text.tokens import make_hashtag_filter

#: The costs of an error: on a pseudo-labelled text, on a judged one, and on a part of a definition.
_POOL_COST, _JUDGED_COST, _DEFINITION_COST = 1.0, 6.0, 6.0
#: A category's positives are weighted by the ratio of its negatives to its positives, to this power.
_BALANCE_EXPONENT = 0.1
_INTERCEPT_SCALE = 0.3
#: Each keyword is added to this many unrelated texts, since real texts have several cues that share the weight.
_HOSTS_PER_KEYWORD, _MAX_KEYWORDS = 8, 50
_FOLD_COUNT, _MIN_HELD_OUT = 4, 400


class _Rows(NamedTuple):
    """The student's training texts. The matrices have a column for each category."""

    texts: list[str]
    scores: np.ndarray
    probabilities: np.ndarray
    costs: np.ndarray


def fit_student(
    space: TextSpace,
    labels: PseudoLabels,
    hidden_tags: frozenset[str],
    options: FitOptions,
    progress: Progress,
) -> tuple[TextModel, HeldOut]:
    """Return the model, and its held-out margins on the rows of `space`."""
    supervision, text_count = space.supervision, len(space.vectors)
    rows = _collect_rows(space, labels, options.seed)
    corpus = build_corpus(rows.texts, make_hashtag_filter(hidden_tags), FEATURE_WEIGHTS)
    # A feature of a single pseudo-labelled text could only memorise that text's label.
    is_trusted = np.append(supervision.is_judged, np.ones(len(rows.texts) - text_count, bool))
    feature_ids = np.flatnonzero((corpus.frequencies > 1) | (_count_texts(corpus, is_trusted) > 0))
    terms, expansion = factorize_ngrams(corpus)
    dense = np.full((len(rows.texts), 1), _INTERCEPT_SCALE, np.float32)
    if static := space.static:
        dense = np.hstack([dense, static.transform(rows.texts)])
    features = Features(terms, expansion[:, feature_ids], _compute_gains(corpus, feature_ids, rows.scores), dense)
    ratios = ((1 - rows.scores).sum(axis=0) + 1) / (rows.scores.sum(axis=0) + 1)
    positive_costs = rows.costs * rows.scores * np.maximum(ratios, 1) ** _BALANCE_EXPONENT
    negative_costs = rows.costs * (1 - rows.scores)

    folds = np.array_split(np.random.default_rng(options.seed).permutation(text_count), _FOLD_COUNT)
    folds = folds[: -(-_MIN_HELD_OUT // len(folds[0]))]
    margins = []
    for index, fold in enumerate(folds):
        progress(index / (len(folds) + 1))
        is_used = ~np.isin(np.arange(len(rows.texts)), fold)[:, None]
        duals = solve_svms(features, positive_costs * is_used, negative_costs * is_used)
        margins.append(PRIOR_MARGIN + features.apply_kernel(duals)[fold])
    progress(len(folds) / (len(folds) + 1))
    duals = solve_svms(features, positive_costs, negative_costs)
    held_out_rows, shares = np.concatenate(folds), np.maximum(rows.scores.sum(axis=0), 1) / len(rows.texts)
    held_out = HeldOut(held_out_rows, np.vstack(margins), rows.probabilities[held_out_rows], shares)
    # The definitions are calibrated on too, since a small pool may have no text of any category.
    calibration, cutoff = held_out._replace(
        margins=np.vstack([held_out.margins, PRIOR_MARGIN + features.apply_kernel(duals)[text_count:]]),
        truth=np.vstack([held_out.truth, rows.probabilities[text_count:]]),
    ).calibrate(options)

    sparse_weights, dense_weights = features.compute_weights(duals)
    columns, min_weight = [], NEGLIGIBLE_MARGIN / 10 / np.median(corpus.vectors.text_scales)
    for weights, intercept in zip(sparse_weights.T, PRIOR_MARGIN + _INTERCEPT_SCALE * dense_weights[0], strict=True):
        is_kept = np.abs(weights) > min_weight
        columns.append((np.append(feature_ids[is_kept], len(corpus.idf)), np.append(weights[is_kept], intercept)))
    svms = Svms.from_columns(corpus, columns, find_top_terms(corpus, columns, get_stop_words(options.language)))
    table = StaticWeights.from_projection(static.encoder, static.mean, dense_weights[1:]) if static else None
    model = TextModel(supervision.categories, cutoff, options.always_label, hidden_tags, svms, calibration, table)
    return model, held_out


def _collect_rows(space: TextSpace, labels: PseudoLabels, seed: int) -> _Rows:
    """Return the texts of `space`, followed by the definitions' parts, alone and added to unrelated texts."""
    supervision, random = space.supervision, np.random.default_rng(seed)
    is_known = supervision.positive | supervision.negative
    costs = np.where(is_known, _JUDGED_COST, _POOL_COST) * labels.weights[:, None]
    unrelated = np.flatnonzero(labels.scores.max(axis=1) < 0.1)
    host_count = _HOSTS_PER_KEYWORD if supervision.is_open_ended and len(unrelated) else 0

    def add_to_hosts(phrases: Sequence[str]) -> list[str]:
        return [
            f"{phrase} {supervision.texts[row]}"
            for phrase in phrases[:_MAX_KEYWORDS]
            for row in random.choice(unrelated, host_count)
        ]

    texts, columns, added_costs = [], [], []
    for column, (name, definition) in enumerate(zip(supervision.categories, supervision.definitions, strict=True)):
        phrases = [
            *list_keywords(name, definition),
            *filter(None, [definition.description]),
            *(f"#{tag}" for tag in definition.tags),
        ]
        members = add_to_hosts(list_keywords(name, definition, split_description=True))
        exclusions = add_to_hosts(definition.exclude)
        texts += [*phrases, *members, *exclusions]
        added_costs += [_DEFINITION_COST] * len(phrases) + [_POOL_COST] * len(members + exclusions)
        columns += [column] * len(phrases + members) + [-1] * len(exclusions)
    is_member = np.array(columns)[:, None] == np.arange(len(supervision.categories))
    # A phrase of one category may also fit another, so it is only a weak negative for those.
    more_costs = np.where(is_member, np.array(added_costs)[:, None], _POOL_COST)
    return _Rows(
        [*supervision.texts, *texts],
        np.vstack([labels.scores, is_member]),
        np.vstack([labels.probabilities, is_member]),
        np.vstack([costs, more_costs]).astype(np.float32),
    )


def _count_texts(corpus: VectorizedTexts, is_counted: np.ndarray) -> np.ndarray:
    return count_features(corpus.vectors, np.flatnonzero(is_counted), np.zeros(0, np.uint8), len(corpus.idf))[0]


def _compute_gains(corpus: VectorizedTexts, feature_ids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the square of each feature's IDF x (1 + `FLWCD_GAIN` x FLWCD), by category."""
    gains = np.empty((len(feature_ids), scores.shape[1]), np.float32)
    gains[:] = corpus.idf[feature_ids, None]
    for column, is_member in enumerate(scores.T > 0.5):
        counts, member_count = _count_texts(corpus, is_member)[feature_ids], is_member.sum()
        seen = np.flatnonzero(counts)
        inside, outside = counts[seen], corpus.frequencies[feature_ids[seen]] - counts[seen]
        lengths = corpus.inverse_fragment_lengths[feature_ids[seen]]
        weights = compute_flwcd(inside, outside, member_count - inside, len(scores) - member_count - outside, lengths)
        gains[seen, column] *= 1 + FLWCD_GAIN * weights
    return gains**2
