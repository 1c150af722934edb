"""The teacher, which labels the unlabelled pool from the categories' definitions and any judged texts.

1. A text's logits are its relevance to each definition, plus a logistic regression on the judged texts.
2. They are smoothed over each text's nearest neighbours.
3. The categories' shares are set to those of a random sample of labels, or else estimated from the scores.

Scores are a softmax over the categories, with a last column for "none of these".
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from tweetcat.models.examples import FitOptions
from tweetcat.models.semantic.regression import fit_softmax
from tweetcat.models.semantic.space import TextSpace
from tweetcat.models.semantic.supervision import Supervision

#: Each pair has the value for a fit without coded rows, and for one with them.
_RELEVANCE_WEIGHT = (8.0, 5.5)
#: The weight of a category's estimated log share.
_SHARE_WEIGHT = (0.15, 0.4)
#: With coded rows, the relevance at which a category is as likely as none.
_CODED_RELEVANCE = 0.65
#: Without them, it is this far below the mean relevance of the category's best texts.
_BEST_COUNT, _BEST_GAP, _MIN_THRESHOLD = 30, 0.44, 0.52
#: A text that exceeds the threshold by this much is a mention: it has the category whatever its neighbours have.
_MENTION_MARGIN, _MIN_MENTION, _MENTION_SHARPNESS = 0.15, 0.62, 6.0
#: Shares of the median relevance of the texts that match a definition. With hashtags, which show a subject's breadth,
#: a mention needs at most the first. With only a name of several words, which each resemble it, at least the second.
_HASHTAG_SHARE, _PHRASE_SHARE, _MIN_MEMBERS = 0.5, 0.8, 3
#: Both thresholds are lower by this much for a text that has a cue from the description.
_CUE_DISCOUNT = 0.17
#: Each time that `beta` doubles from 0.5, the threshold falls by the first amount, and a mention's by the second.
_BETA_SHIFTS = np.array([0.16, 0.02], np.float32)
_MAX_RARITY_WEIGHT = 4.0
#: The probability of a label that the teacher is sure of, where no coded row can check it.
_OPEN_ENDED_PRECISION = 0.85
#: The regression's inverse penalty, and the weights of the words and of the intercept in its kernel.
_COST, _WORD_WEIGHT, _INTERCEPT_WEIGHT = 120.0, 0.5, 0.3
_SMOOTHING, _SMOOTHING_STEPS, _SHARPNESS = 0.5, 3, 2.0
#: The weight of a text's cosine with a category's estimated centre. It is low, since texts cluster by other things.
_CENTER_WEIGHT = 1.5
#: How closely the shares follow those of a random sample of labels.
_SAMPLE_WEIGHT = 0.9
_ROUND_COUNT, _SHARE_STEPS = 2, 12
_MAX_REGRESSION_ROWS = 3000
_IMPOSSIBLE_LOGIT = -1e4

#: The teacher is overconfident. This slope and intercept on its logits usually correct it, and held-out labels move
#: them as far as their number justifies.
_DEFAULT_CORRECTION, _CORRECTION_PENALTY = np.array([0.4, -0.4]), np.array([20.0, 4.0])
_MIN_SCORE = 0.01
_FOLD_COUNT, _MAX_CORRECTION_ROWS = 4, 1000


class PseudoLabels(NamedTuple):
    """Each has a row for every text, and the matrices a column for every category."""

    #: From 0 to 1, to train on.
    scores: np.ndarray
    #: The scores with their overconfidence corrected, to calibrate against.
    probabilities: np.ndarray
    #: How much each text counts in training.
    weights: np.ndarray


def label_pool(space: TextSpace, options: FitOptions) -> PseudoLabels:
    supervision, prior_logits = space.supervision, _compute_prior_logits(space, options.beta)
    with_none, logits = _compute_scores(space, supervision, prior_logits, options.seed)
    scores, weights = with_none[:, :-1], supervision.weights
    if supervision.is_open_ended:
        thresholds, mention_thresholds = _choose_thresholds(space, options.beta)
        margin = _RELEVANCE_WEIGHT[False] * (mention_thresholds - thresholds)
        mentions = expit(_MENTION_SHARPNESS * (logits[:, :-1] - logits[:, -1:] - margin))
        scores = (
            np.maximum(np.maximum(scores, mentions), _select_trusted_matches(supervision))
            * ~supervision.is_filler[:, None]
        )
        probabilities = _OPEN_ENDED_PRECISION * scores
    else:
        probabilities = _correct_scores(
            scores, _fit_correction(space, prior_logits, with_none.mean(axis=0), options.seed)
        )
        # Confident texts count for more, and so do those of a rare category, which would hardly ever be given.
        main_columns = with_none.argmax(axis=1)
        rarities = np.sqrt(len(main_columns) / with_none.shape[1] / np.bincount(main_columns)[main_columns])
        weights = (
            weights
            * np.minimum(rarities, _MAX_RARITY_WEIGHT)
            * np.where(supervision.is_judged, 1, with_none.max(axis=1))
        )
    is_known = supervision.positive | supervision.negative
    scores, probabilities = (np.where(is_known, supervision.positive, part) for part in (scores, probabilities))
    return PseudoLabels(scores.astype(np.float32), probabilities, weights)


def _select_trusted_matches(supervision: Supervision) -> np.ndarray:
    """Return the matches of the categories for which people have not mostly rejected matching texts."""
    rejected_counts = (supervision.matches & supervision.negative).sum(axis=0)
    return supervision.matches & (rejected_counts <= 2 + (supervision.matches & supervision.positive).sum(axis=0) / 2)


def _compute_scores(
    space: TextSpace, supervision: Supervision, prior_logits: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores, and the logits before smoothing."""
    answers = np.column_stack([supervision.positive, supervision.negative.all(axis=1)]).astype(np.float32)
    targets = answers / np.maximum(answers.sum(axis=1, keepdims=True), 1)
    has_target = targets.any(axis=1, keepdims=True)
    is_ruled_out = np.column_stack(
        [supervision.negative, supervision.positive.any(axis=1) | (not supervision.allows_none)]
    )
    is_ruled_out &= ~is_ruled_out.all(axis=1, keepdims=True)
    penalties = np.float32(_IMPOSSIBLE_LOGIT) * is_ruled_out
    base = prior_logits
    if supervision.is_judged.any():
        base = base + _regress_logits(space, supervision, targets, is_ruled_out, base, seed)
    sample_shares = _get_sample_shares(supervision, targets)

    def smooth_values(values: np.ndarray, is_fixed: np.ndarray | bool) -> np.ndarray:
        smoothed = values
        for _ in range(_SMOOTHING_STEPS):
            smoothed = np.where(is_fixed, values, values + _SMOOTHING * (space.neighbors @ smoothed - values))
        return smoothed

    logits = base
    for round_index in range(_ROUND_COUNT + 1):
        sharpened = _SHARPNESS * smooth_values(logits, False) + penalties
        if sample_shares is not None:
            sharpened += _fit_share_offsets(sharpened, sample_shares)
        scores = smooth_values(np.where(has_target, targets, softmax(sharpened, axis=1)), has_target)
        scores = (scores**2 + 1e-12) * ~is_ruled_out
        scores = np.where(has_target, targets, scores / scores.sum(axis=1, keepdims=True))
        if round_index < _ROUND_COUNT:
            centers = scores.T @ space.vectors
            # A text's own part in a centre is left out.
            logits = base + _CENTER_WEIGHT * (space.vectors @ centers.T - scores) / (
                np.linalg.norm(centers, axis=1) + 1
            )
            if sample_shares is None and not supervision.is_open_ended:
                shares = scores.mean(axis=0)[:-1] + 1e-4
                logits[:, :-1] += _SHARE_WEIGHT[supervision.has_coded_rows] * np.clip(
                    np.log(shares / shares.mean()), -1, 1
                )
    return scores, base


def _compute_prior_logits(space: TextSpace, beta: float) -> np.ndarray:
    """Return each text's relevance to each category less the category's threshold, and 0 for none, as logits."""
    relevance, supervision = space.relevance, space.supervision
    if supervision.is_open_ended:
        relevance = relevance - _choose_thresholds(space, beta)[0]
    elif supervision.allows_none:
        relevance = relevance - _CODED_RELEVANCE
    else:
        # A name that lies along a strong direction of the pool would otherwise win too many texts.
        deviations = relevance.std(axis=0) + 1e-6
        relevance = (relevance - relevance.mean(axis=0)) * np.sqrt(deviations.mean() / deviations)
    return _RELEVANCE_WEIGHT[supervision.has_coded_rows] * np.pad(relevance, [(0, 0), (0, 1)])


def _choose_thresholds(space: TextSpace, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the threshold for each text and open-ended category, and the higher one for a mention.

    Where a category's best texts fit it closely, so do many that do not belong.
    """
    supervision = space.supervision
    expected = np.sort(space.relevance[~supervision.is_definition], axis=0)[-_BEST_COUNT:].mean(axis=0) - _BEST_GAP
    for column, (name, definition) in enumerate(zip(supervision.categories, supervision.definitions, strict=True)):
        if len(members := space.relevance[supervision.matches[:, column], column]) < _MIN_MEMBERS:
            continue
        if definition.hashtags and not definition.keywords:  # Keywords match texts that are far narrower.
            expected[column] = min(expected[column], _HASHTAG_SHARE * np.median(members) - _MENTION_MARGIN)
        elif beta < 1 and " " in definition.get_subject(name) and not (definition.description or definition.keywords):
            expected[column] = max(expected[column], _PHRASE_SHARE * np.median(members) - _MENTION_MARGIN)
    expected = expected - np.float32(_CUE_DISCOUNT) * space.has_cue
    shift, mention_shift = _BETA_SHIFTS * math.log2(2 * beta)
    thresholds = np.maximum(expected, _MIN_THRESHOLD)
    return thresholds - shift, np.maximum(expected + _MENTION_MARGIN, _MIN_MENTION) - mention_shift


def _regress_logits(
    space: TextSpace,
    supervision: Supervision,
    targets: np.ndarray,
    is_ruled_out: np.ndarray,
    offsets: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return what a class-balanced regression adds to `offsets`. Each definition is one more example."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(supervision.is_judged))[:_MAX_REGRESSION_ROWS]
    definitions = np.eye(len(supervision.categories), targets.shape[1], dtype=np.float32)
    targets = np.vstack([targets[rows], definitions])
    weights = np.append(supervision.weights[rows], np.ones(len(definitions)))
    totals = weights @ targets
    weights *= np.where(targets.any(axis=1), targets @ (totals[totals > 0].mean() / np.maximum(totals, 1)), 1)
    text_count, vectors = len(space.vectors), np.vstack([space.vectors, space.definition_vectors])
    examples = np.append(rows, text_count + np.arange(len(definitions)))
    # Verdicts are given on doubtful texts, which say nothing of how common a category is.
    kernel = vectors @ vectors[examples].T + np.float32(0 if supervision.is_open_ended else _INTERCEPT_WEIGHT)
    kernel[:text_count, : len(rows)] += _WORD_WEIGHT * (space.words @ space.words[rows].T).toarray()
    is_allowed, offsets = np.vstack([~is_ruled_out[rows], definitions > 0]), np.vstack([offsets[rows], 0 * definitions])
    return kernel[:text_count] @ fit_softmax(kernel[examples], targets, is_allowed, _COST * weights, offsets)


def _get_sample_shares(supervision: Supervision, targets: np.ndarray) -> np.ndarray | None:
    """Return the coded rows' shares, or None if they are so even that they were picked by category, not sampled."""
    weights = supervision.weights * (supervision.is_sampled & supervision.is_complete)
    counts = weights @ targets * np.count_nonzero(weights) / max(weights.sum(), 1e-9)
    used = counts[: None if supervision.allows_none else -1]
    is_uneven = used.max() > 2 * max(np.median(used), 2) or used.var() > 5 * used.mean()
    return (counts + 2) / (counts + 2).sum() if is_uneven and not supervision.is_open_ended else None


def _fit_share_offsets(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(shares), np.float32)
    for _ in range(_SHARE_STEPS):
        offsets += np.log(shares / (softmax(logits + offsets, axis=1).mean(axis=0) + 1e-9))
        offsets *= _SAMPLE_WEIGHT
    return offsets


def _correct_scores(scores: np.ndarray, correction: np.ndarray) -> np.ndarray:
    slope, intercept = correction
    corrected = expit(slope * logit(np.clip(scores, _MIN_SCORE, 1 - _MIN_SCORE / 10)) + intercept)
    return corrected * np.minimum(scores / _MIN_SCORE, 1)


def _fit_correction(space: TextSpace, prior_logits: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Platt scaling, on coded rows that the teacher scores with their labels hidden."""
    supervision = space.supervision
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(supervision.is_complete))[:_MAX_CORRECTION_ROWS]
    if len(rows) < 2 * _FOLD_COUNT:
        return _DEFAULT_CORRECTION
    folds = np.array_split(rows, _FOLD_COUNT)
    scores = np.vstack(
        [_compute_scores(space, supervision.hide_labels(fold), prior_logits, seed)[0][fold, :-1] for fold in folds]
    )
    truth = supervision.positive[rows]
    # Rows that were picked by category are more evenly spread than the pool.
    main_columns = np.where(truth.any(axis=1), truth.argmax(axis=1), -1) % len(shares)
    weights = (shares[main_columns] * len(rows) / np.bincount(main_columns)[main_columns])[:, None] * (
        scores >= _MIN_SCORE
    )

    def compute_loss(correction: np.ndarray) -> float:
        probabilities = np.clip(_correct_scores(scores.astype(float), correction), 1e-9, 1 - 1e-9)
        penalty = _CORRECTION_PENALTY @ (correction - _DEFAULT_CORRECTION) ** 2
        return penalty - (weights * np.log(np.where(truth, probabilities, 1 - probabilities))).sum()

    return minimize(compute_loss, _DEFAULT_CORRECTION, bounds=[(0.1, 1.5), (-3, 3)]).x
