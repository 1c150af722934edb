"""The steps of fitting a `stream` model: its SVMs, a replay of the latest posts, and the reranker with its cut-off."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tweetcat.models.base import Progress
from tweetcat.models.categories.search_tags import detect_search_tags
from tweetcat.models.cutoffs import choose_probability_cutoff
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.linear.corpus import FeatureWeights, build_corpus
from tweetcat.models.linear.fitting import TrainingFold, compute_recency_costs, fit_svms, get_category_members
from tweetcat.models.linear.scorer import Svms
from tweetcat.models.online.candidates import CandidateTags, Replay
from tweetcat.models.online.lessons import HashedPosts
from tweetcat.models.online.reranker import Reranker
from tweetcat.models.online.reranker_fitting import fit_reranker
from tweetcat.models.online.statistics import OnlineStatistics
from tweetcat.models.online.workspace import MIN_MARGIN
from tweetcat.text.hashtags import get_visible_texts
from tweetcat.text.tokens import ALL_TAGS

_FEATURE_WEIGHTS = FeatureWeights(bigram=1.0, ngram=0.0)
_COST = 0.5
#: The SVMs train on the latest `_SVM_POSTS` posts, whose sample weights halve every `_SVM_HALF_LIFE` posts.
_SVM_POSTS, _SVM_HALF_LIFE = 20_000, 8000
#: Rarer bigrams are used only by the neighbour search.
_MAX_BIGRAMS = 30_000
#: The reranker trains on a replay of the latest `_REPLAYED_SHARE` of the posts, at most `_MAX_REPLAYED_POSTS`.
_REPLAYED_SHARE, _MAX_REPLAYED_POSTS, _REPLAY_FOLDS = 0.75, 12_000, 2
#: The replay predicts a batch before learning it. Batch sizes are drawn from these, since live workers' lag varies.
_REPLAY_STEPS = (1, 1, 2, 2, 4, 4, 8, 32)
#: The replay masks the author and time of this fraction of posts, so that the reranker can also score text alone.
_TEXT_ONLY_SHARE = 0.1


def fit_recent_svms(
    examples: Examples, categories: Sequence[str], options: FitOptions, progress: Progress | None, with_margins: bool
) -> tuple[Svms, np.ndarray]:
    """Return the SVMs and, if `with_margins`, the replayed posts' margins, each from SVMs trained on earlier posts."""
    posts, members = examples.posts[-_SVM_POSTS:], get_category_members(categories, examples.labels[-_SVM_POSTS:])
    post_count = len(posts)
    replay_count = min(int(post_count * _REPLAYED_SHARE), _MAX_REPLAYED_POSTS)
    boundaries = (
        np.linspace(post_count - replay_count, post_count, _REPLAY_FOLDS + 1, dtype=int).tolist()
        if with_margins
        else [post_count]
    )
    folds = [
        TrainingFold(
            np.pad(compute_recency_costs(start, _SVM_HALF_LIFE, _COST), (0, post_count - start)), np.arange(start, end)
        )
        for start, end in pairwise([*boundaries, post_count])
    ]
    corpus = build_corpus(get_visible_texts(posts), ALL_TAGS, _FEATURE_WEIGHTS, _MAX_BIGRAMS)
    svms, margins = fit_svms(corpus, members, folds, options, progress)
    # The categories were selected on the whole window. A live model would have had no SVM for a tag that was still
    # rare.
    min_uses = np.quantile([len(texts) for texts in members], 0.1) if members else 0
    for start, end in pairwise(boundaries):
        is_rare = [np.searchsorted(texts, start) < max(2, min_uses * start / post_count) for texts in members]
        margins[start - boundaries[0] : end - boundaries[0], np.array(is_rare, bool)] = MIN_MARGIN - 1
    return svms, margins


def replay_latest(
    statistics: OnlineStatistics,
    hashed: HashedPosts,
    tags: np.ndarray,
    margins: np.ndarray,
    svm_tags: np.ndarray,
    seed: int,
) -> CandidateTags:
    """Add every post to `statistics`. Return the candidates of those with `margins`, found before each is added."""
    start, random = len(tags) - len(margins), np.random.default_rng(seed)
    batch_sizes = random.choice(_REPLAY_STEPS, len(margins))
    learned_counts = np.repeat(start + np.cumsum(batch_sizes) - batch_sizes, batch_sizes)[: len(margins)]
    is_text_only = random.random(len(tags)) < _TEXT_ONLY_SHARE
    queries = hashed._replace(
        authors=hashed.authors * ~is_text_only, times=np.where(is_text_only, np.nan, hashed.times)
    )
    return statistics.replay(
        queries.slice_posts(start, len(tags)), margins, svm_tags, Replay(hashed, tags, learned_counts)
    )


def fit_reranker_and_cutoff(
    candidates: CandidateTags, true_tags: np.ndarray, options: FitOptions
) -> tuple[Reranker, float]:
    """Return the reranker, and a cut-off tuned on the second half of the replay, which is closest to future posts."""
    training_rows = np.arange(len(true_tags))
    validation_rows = training_rows[len(training_rows) // 2 :]
    if options.min_precision:
        # `min_precision` must be measured on held-out posts. The best F-beta barely overfits without them.
        validation_rows = validation_rows[::2]
        training_rows = np.setdiff1d(training_rows, validation_rows)
    training_candidates = candidates.take_posts(training_rows)
    reranker = fit_reranker(training_candidates, training_candidates.match_tags(true_tags[training_rows]), options.seed)
    return reranker, _choose_cutoff(
        reranker, candidates.take_posts(validation_rows), true_tags[validation_rows], options
    )


def _choose_cutoff(reranker: Reranker, candidates: CandidateTags, true_tags: np.ndarray, options: FitOptions) -> float:
    """Search tags are excluded: they are so predictable that they would make the cut-off too high for other tags."""
    tags, counts = np.unique(true_tags[true_tags > 0], return_counts=True)
    excluded_tags = detect_search_tags(dict(zip(tags.tolist(), counts.tolist(), strict=True)), len(true_tags))
    is_included, support = ~np.isin(candidates.tags, excluded_tags), counts[~np.isin(tags, excluded_tags)].sum()
    scores = reranker.predict_probabilities(candidates)[is_included]
    targets = candidates.match_tags(true_tags)[is_included]
    return choose_probability_cutoff(scores, targets, support, options.beta, options.min_precision)
