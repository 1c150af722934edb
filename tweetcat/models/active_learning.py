"""Active learning: selecting the posts whose verdicts would improve a model most."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

#: Candidates drawn per selected post, and the limit on candidates in excess of `count`.
_CANDIDATES_PER_POST, _MAX_EXTRA_CANDIDATES = 24, 240
#: With fewer positive verdicts than this, the candidates are the highest-scoring posts.
_MIN_POSITIVE_VERDICTS = 2
#: A candidate is compared with this many highest-scoring posts (its peers), and this many most recently judged texts.
_MAX_PEERS, _MAX_JUDGED_TEXTS = 1500, 500
#: A lower cosine similarity is treated as noise.
_MIN_COSINE = 0.1
#: A candidate's gain sums over at most `_MAX_COVERED_PEERS` peers, each of which adds at most `_MAX_GAIN`.
_MAX_COVERED_PEERS, _MAX_GAIN = 30, 0.3


def select_posts_to_judge(
    scores: np.ndarray,
    cutoff: float,
    count: int,
    random: np.random.Generator,
    get_texts: Callable[[np.ndarray], Sequence[str]],
    judged: Mapping[str, bool],
) -> np.ndarray:
    """Return the indices of `count` posts to judge next, given one category's `scores` on posts with no verdict.

    Candidates are sampled with a bias towards uncertain scores. Those selected are similar to many posts that no
    judged text is similar to. `judged` maps each judged text to its verdict, oldest first.
    """
    by_score = np.argsort(-scores, kind="stable")
    candidate_count = min(_CANDIDATES_PER_POST * count, count + _MAX_EXTRA_CANDIDATES)
    distances = np.abs(scores - 0.85 * np.clip(cutoff, 0.5, 0.6)) + (scores < 0.05)
    sampled = np.argsort(np.log(random.exponential(size=len(scores))) + (distances / 0.14) ** 2)
    candidates = (by_score if sum(judged.values()) < _MIN_POSITIVE_VERDICTS else sampled)[:candidate_count]
    # A confident negative must not be selected for being representative.
    candidates = candidates[(distances[candidates] < 1) | (np.arange(len(candidates)) < count)]
    if len(candidates) <= count:
        return candidates
    texts = get_texts(candidates), get_texts(by_score[:_MAX_PEERS]), list(judged)[-_MAX_JUDGED_TEXTS:]
    return candidates[_select_representatives(*texts, count)]


def _select_representatives(
    candidates: Sequence[str], peers: Sequence[str], judged: Sequence[str], count: int
) -> list[int]:
    """Return `count` indices into `candidates`, by greedy facility location over `peers`."""
    cosines = _compute_cosines([*candidates, *judged], peers)
    cosines, coverage = cosines[: len(candidates)], cosines[len(candidates) :].max(axis=0, initial=_MIN_COSINE)
    selected: list[int] = []
    for _ in range(count):
        gains = np.sort(np.clip(cosines - coverage, 0, _MAX_GAIN), axis=1)[:, -_MAX_COVERED_PEERS:].sum(axis=1)
        gains[selected] = -1
        selected.append(int(gains.argmax()))
        coverage = np.maximum(coverage, cosines[selected[-1]])
    return selected


def _compute_cosines(texts: Sequence[str], peers: Sequence[str]) -> np.ndarray:
    """Return TF-IDF cosine similarities over words and bigrams, of shape (len(texts), len(peers))."""
    # The dashboard imports this module, and starts without SciPy or Numba.
    from scipy import sparse

    from tweetcat.models.linear.corpus import FeatureWeights, build_corpus
    from tweetcat.text.tokens import NO_TAGS

    corpus = build_corpus([*peers, *texts], NO_TAGS, FeatureWeights(bigram=0.5, ngram=0))
    vectors = corpus.vectors
    values = corpus.idf[vectors.terms] * np.repeat(vectors.text_scales, np.diff(vectors.offsets))
    tf_idf = sparse.csr_array((values, vectors.terms, vectors.offsets), (len(peers) + len(texts), len(corpus.idf)))
    return (tf_idf[len(peers) :] @ tf_idf[: len(peers)].T).toarray()
