"""Each post's candidate tags, with the features that the reranker scores."""

from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import inlined, inlined_early, loop
from tweetcat.kernels.compiling import is_cached
from tweetcat.kernels.simd import broadcast, load, sqrt, store
from tweetcat.kernels.vectors import rank_best
from tweetcat.models.online.clock import decay, get_tick
from tweetcat.models.online.evidence import (
    add_author_evidence,
    add_neighbour_evidence,
    add_svm_evidence,
    add_word_evidence,
    fill_author_histories,
    find_neighbours,
    list_words,
    prefetch_post_inputs,
)
from tweetcat.models.online.lessons import HashedPosts
from tweetcat.models.online.surges import is_burst_false_positive
from tweetcat.models.online.tables import (
    BURST_HALF_LIFE,
    LONG_HALF_LIFE,
    POSTS_PER_TERM,
    SHORT_HALF_LIFE,
    TAGS_PER_WORD,
    Tables,
    add_posts,
    get_name_bits,
)
from tweetcat.models.online.workspace import EVIDENCE, HISTORY_LENGTH, MAX_TERMS, TagWorkspace

#: A post's candidates are the tags whose heuristic evidence score exceeds `_STRONG_EVIDENCE`, clamped to these counts.
#: A model stores its bounds, since its reranker is fitted to that number of candidates.
MIN_CANDIDATES, MAX_CANDIDATES = 4, 32
_STRONG_EVIDENCE = np.float32(0.5)
#: A word's keyword score for a tag is P(word | tag) - `_KEYWORD_PENALTY` * P(word | other posts).
_KEYWORD_PENALTY = np.float32(4)
#: One entry per multiple of BNS's minimum rate, from 0 to 1.
Z_SCORE_COUNT = 2001
#: A stored reranker identifies features by index, so append new ones. The count must be a multiple of four.
FEATURES = (
    *EVIDENCE,
    *("flwcd_short", "flwcd_long", "name"),
    *("burst", "short", "long", "recent_authors", "author_share", "co_tags", "uses", "age", "idle"),
    *("length", "history_posts", "history_tags", "elapsed"),
    *("word_key_short", "word_key_long", "name_exact", "distinct_words"),
)
_FEATURES = np.dtype([(name, "f4") for name in FEATURES])
_EVIDENCE_COUNT, _FEATURE_COUNT = len(EVIDENCE), len(FEATURES)
_IS_NON_AUTHOR_FEATURE = np.array([not name.startswith("history_") for name in FEATURES])


class CandidateTags(NamedTuple):
    """The candidates of a batch. Those of post `i` are at `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray
    tags: np.ndarray
    #: Of shape (candidates, len(FEATURES)). All values are non-negative.
    features: np.ndarray

    def get_post_indices(self) -> np.ndarray:
        """Return the index of each candidate's post."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def get_indices(self, posts: np.ndarray) -> np.ndarray:
        """Return the indices of the candidates of `posts`."""
        counts = np.diff(self.offsets)[posts]
        return np.arange(counts.sum()) + np.repeat(self.offsets[posts] + counts - np.cumsum(counts), counts)

    def take_posts(self, posts: np.ndarray) -> "CandidateTags":
        indices, offsets = self.get_indices(posts), np.append(0, np.cumsum(np.diff(self.offsets)[posts]))
        return CandidateTags(offsets, self.tags[indices], self.features[indices])

    def match_tags(self, true_tags: np.ndarray) -> np.ndarray:
        """Return whether each candidate is in its post's row of `true_tags`."""
        return (self.tags[:, None] == true_tags[self.get_post_indices()]).any(axis=1)

    def mask_author_features(self) -> "CandidateTags":
        return self._replace(features=self.features * _IS_NON_AUTHOR_FEATURE)


class Replay(NamedTuple):
    """Posts to learn during a candidate search. The first `learned_counts[i]` are learned before query post `i`."""

    hashed: HashedPosts
    tags: np.ndarray
    learned_counts: np.ndarray


def is_search_compiled() -> bool:
    return is_cached(_find_candidates)


def compute_z_scores() -> np.ndarray:
    """Return BNS against a rate of 0, for evenly spaced rates. Any BNS value is a difference of two entries."""
    from tweetcat.models.weighting.formulas import compute_bns

    return compute_bns(np.linspace(0, 1, Z_SCORE_COUNT), 0).astype(np.float32)


def find_candidate_tags(
    tables: Tables,
    workspace: TagWorkspace,
    hashed: HashedPosts,
    margins: np.ndarray,
    svm_tags: np.ndarray,
    z_table: np.ndarray,
    replay: Replay | None = None,
) -> CandidateTags:
    """With a `replay`, this mutates `tables`."""
    post_count, capacity = len(margins), len(margins) * MAX_CANDIDATES
    offsets, features = np.zeros(post_count + 1, np.int64), np.empty((capacity, len(FEATURES)), np.float32)
    candidates = CandidateTags(offsets, np.empty(capacity, np.uint32), features)
    histories = np.empty((post_count, HISTORY_LENGTH + 2 * POSTS_PER_TERM), np.uint32)
    replay = replay or Replay(hashed, np.zeros((0, 0), np.uint32), np.zeros(post_count, np.int64))
    records = features.view(_FEATURES)[:, 0]
    _find_candidates(tables, workspace, histories, hashed, margins, svm_tags, z_table, replay, candidates, records)
    return CandidateTags(offsets, candidates.tags[: offsets[-1]], features[: offsets[-1]])


@loop
def _find_candidates(
    tables: Tables,
    workspace: TagWorkspace,
    histories: np.ndarray,
    hashed: HashedPosts,
    margins: np.ndarray,
    svm_tags: np.ndarray,
    z_table: np.ndarray,
    replay: Replay,
    candidates: CandidateTags,
    records: np.ndarray,
) -> None:
    """`records` is a structured view of `candidates.features`."""
    learned_count = traced_count = 0
    for post in range(len(margins)):
        if post == traced_count:
            add_posts(tables, replay.hashed, replay.tags, learned_count, replay.learned_counts[post])
            learned_count = replay.learned_counts[post]
            while traced_count < len(margins) and replay.learned_counts[traced_count] == learned_count:
                traced_count += 1
            fill_author_histories(tables, hashed.authors[post:traced_count], histories[post:traced_count])
        next_post = min(post + 1, traced_count - 1)
        words, bigrams = _get_post_terms(hashed, next_post)
        prefetch_post_inputs(tables, words, bigrams, histories[next_post])
        _add_candidates(
            tables, workspace, histories[post], hashed, post, margins[post], svm_tags, z_table, candidates, records
        )


@inlined_early
def _add_candidates(
    tables: Tables,
    workspace: TagWorkspace,
    history: np.ndarray,
    hashed: HashedPosts,
    post: int,
    margins: np.ndarray,
    svm_tags: np.ndarray,
    z_table: np.ndarray,
    candidates: CandidateTags,
    records: np.ndarray,
) -> None:
    buffers, start = workspace.buffers[0], candidates.offsets[post]
    words, bigrams = _get_post_terms(hashed, post)
    buffers.now, buffers.tag_count = get_tick(tables.clock, hashed.times[post]), 0

    list_words(tables, buffers, words)
    neighbours, length = find_neighbours(tables, workspace, words, bigrams)
    add_svm_evidence(workspace, margins, svm_tags)
    add_word_evidence(tables, workspace)
    history_posts, history_tags = add_author_evidence(tables, workspace, history)
    add_neighbour_evidence(tables, workspace, neighbours, length, hashed.authors[post])

    end = start + _rank_candidates(workspace, history_posts)
    for index in range(start, end):
        row, features = buffers.ranked[index - start] + 1, records[index]
        candidates.tags[index] = buffers.tag[row]
        store(candidates.features[index], 0, load(workspace.cells, row * _EVIDENCE_COUNT, _EVIDENCE_COUNT))
        _fill_tag_features(tables.tags[buffers.tag[row]], buffers, features)
        features.length = length
        features.history_posts = history_posts
        features.history_tags = history_tags / (history_posts + 0.1)
        features.elapsed, features.distinct_words = max(buffers.now - tables.clock[0].tick, 0), len(words)
        features.flwcd_short = features.flwcd_long = features.word_key_short = features.word_key_long = 0
    for row in range(1, buffers.tag_count + 1):
        workspace.rows[buffers.tag[row]] = 0
        store(workspace.cells, row * _EVIDENCE_COUNT, broadcast(np.float32(0), _EVIDENCE_COUNT))

    totals = tables.tags[0]
    total_short = totals.short * decay(buffers.now - totals.tick, SHORT_HALF_LIFE)
    total_long = totals.long * decay(buffers.now - totals.tick, LONG_HALF_LIFE)
    _add_flwcd(tables, workspace, z_table, candidates.tags[start:end], records[start:end], total_short, total_long)
    write_index = start
    for index in range(start, end):
        candidates.tags[write_index] = candidates.tags[index]
        store(candidates.features[write_index], 0, load(candidates.features[index], 0, _FEATURE_COUNT))
        is_suppressed = is_burst_false_positive(records[index], buffers.now, total_short, totals.uses)
        write_index += (candidates.tags[index] > 0) & ~is_suppressed
    candidates.offsets[post + 1] = write_index


@inlined
def _get_post_terms(hashed: HashedPosts, post: int) -> tuple[np.ndarray, np.ndarray]:
    start, split, end = hashed.offsets[post], hashed.splits[post], hashed.offsets[post + 1]
    return hashed.keys[start : min(split, start + MAX_TERMS)], hashed.keys[split : min(end, split + MAX_TERMS)]


@inlined_early
def _rank_candidates(workspace: TagWorkspace, history_posts: int) -> int:
    """Rank the tags by a heuristic weighted sum of their evidence, and return the number of candidates."""
    buffers, history_scale, half = workspace.buffers[0], np.float32(1 / (history_posts + 1)), np.float32(0.5)
    strong_count = 0
    for index in range(buffers.tag_count):
        evidence = workspace.evidence[index + 1]
        evidence.history_all *= history_scale
        by_text = np.float32(1.5) * (evidence.margin + evidence.near_best) + half * evidence.near_recent
        by_words = half * sqrt(evidence.words_short + half * evidence.words_long)
        by_author = (
            evidence.history_recent
            + evidence.history_all
            + evidence.history_overlap
            + np.float32(0.3) * evidence.history_fresh
        )
        buffers.score[index] = by_text + by_words + by_author
        strong_count += buffers.score[index] > _STRONG_EVIDENCE
    limit = min(max(strong_count, buffers.candidate_bounds[0]), buffers.candidate_bounds[1])
    return rank_best(buffers.score, buffers.tag_count, limit, buffers.ranked)


@inlined_early
def _fill_tag_features(tag: Any, buffers: Any, features: Any) -> None:
    idle, use_scale = max(buffers.now - tag.tick, np.float32(0)), np.float32(1) / max(tag.uses, np.float32(1))
    short_decay = decay(idle, SHORT_HALF_LIFE)
    features.burst, features.long = tag.burst * decay(idle, BURST_HALF_LIFE), tag.long * decay(idle, LONG_HALF_LIFE)
    features.short, features.recent_authors = tag.short * short_decay, tag.recent_authors * short_decay
    features.author_share, features.co_tags = tag.authors * use_scale, tag.co_tags * use_scale
    features.uses, features.age, features.idle = tag.uses, max(buffers.now - tag.first_tick, np.float32(0)), idle
    words_in_name, is_name, full_name_bits = 0, False, get_name_bits(tag.name_key)[1]
    for word in range(buffers.informative_words):
        words_in_name += buffers.name_bits[word] & ~tag.name_parts[buffers.name_part[word]] == 0
        is_name |= buffers.name_bits[word] == full_name_bits
    features.name, features.name_exact = words_in_name, is_name


@inlined_early
def _add_flwcd(
    tables: Tables,
    workspace: TagWorkspace,
    z_table: np.ndarray,
    tags: np.ndarray,
    records: np.ndarray,
    total_short: Any,
    total_long: Any,
) -> None:
    """Sum each candidate's FLWCD over the post's words, from decayed counts, and record its best keyword score."""
    buffers, count = workspace.buffers[0], np.uint64(0)
    for position, tag in enumerate(tags):
        workspace.rows[tag] = position + 1
    for index in range(buffers.known_words * TAGS_PER_WORD):
        buffers.ranked[count] = index
        count += np.uint64(workspace.rows[buffers.word_tag[index]] != 0)
    for index in buffers.ranked[:count]:
        word_index = np.uint64(index // TAGS_PER_WORD)
        features = records[np.uint64(workspace.rows[buffers.word_tag[index]] - 1)]
        word = tables.words[buffers.word[word_index]]
        ifl = word.posts / word.fragment_words
        df_short = word.short * buffers.short[word_index]
        df_long = word.long * buffers.long[word_index]
        positive_rate, negative_rate = _compute_rates(buffers.short_share[index], df_short, features.short, total_short)
        features.flwcd_short += _lookup_bns(z_table, positive_rate, negative_rate) * buffers.short_share[index] * ifl
        features.word_key_short = max(features.word_key_short, positive_rate - _KEYWORD_PENALTY * negative_rate)
        positive_rate, negative_rate = _compute_rates(buffers.long_share[index], df_long, features.long, total_long)
        features.flwcd_long += _lookup_bns(z_table, positive_rate, negative_rate) * buffers.long_share[index] * ifl
        features.word_key_long = max(features.word_key_long, positive_rate - _KEYWORD_PENALTY * negative_rate)
    for tag in tags:
        workspace.rows[tag] = 0


@inlined
def _compute_rates(share: Any, df: Any, tag_posts: Any, total_posts: Any) -> tuple[Any, Any]:
    """Return P(word | tag) and P(word | other posts). Add-one smoothing gives fully decayed counts no weight."""
    zero, one = np.float32(0), np.float32(1)
    a = share * (df + one)
    return min(a / (tag_posts + one), one), min(max(df - a, zero) / (max(total_posts - tag_posts, zero) + one), one)


@inlined
def _lookup_bns(z_table: np.ndarray, positive_rate: Any, negative_rate: Any) -> Any:
    steps = np.float32(len(z_table) - 1)
    return abs(z_table[np.uint32(positive_rate * steps)] - z_table[np.uint32(negative_rate * steps)])
