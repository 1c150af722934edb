"""The sources of evidence: SVMs, words, similar posts and the author. Each fills its columns of `EVIDENCE`."""

from typing import Any

import numpy as np

from tweetcat.kernels import inlined, inlined_early
from tweetcat.kernels.simd import broadcast, count_bits, load, prefetch, sqrt, store
from tweetcat.kernels.vectors import SIMD_WIDTH, find_above, rank_best
from tweetcat.models.online.clock import decay
from tweetcat.models.online.tables import (
    LONG_HALF_LIFE,
    POSTS_PER_TERM,
    SHORT_HALF_LIFE,
    SIGNATURE_WORDS,
    TAGS_PER_POST,
    TAGS_PER_WORD,
    Tables,
    add_to_signature,
    compute_rarity,
    count_shared_bits,
    find_slot,
    get_common_threshold,
    get_first_slot,
    get_last_evicted,
    get_name_bits,
    get_post_slot,
)
from tweetcat.models.online.workspace import (
    HISTORY_LENGTH,
    MAX_NEIGHBOURS,
    MAX_SVM_TAGS,
    MIN_MARGIN,
    TagWorkspace,
    get_evidence_row,
)

_NEIGHBOUR_HALF_LIFE = 1000.0
_MIN_WORD_SHARE = 0.08
#: Weights for an author's earlier posts, most recent first.
_RECIPROCAL_RANK_WEIGHTS = 1 / np.arange(1, HISTORY_LENGTH + 1, dtype=np.float32)
_EXPONENTIAL_WEIGHTS = np.float32(0.2) * np.float32(0.8) ** np.arange(HISTORY_LENGTH, dtype=np.float32)
_TYPICAL_TAG_COUNT = 8
_ONE = np.float32(1)


@inlined_early
def prefetch_post_inputs(tables: Tables, words: np.ndarray, bigrams: np.ndarray, history: np.ndarray) -> None:
    for index in range(HISTORY_LENGTH):
        _prefetch_post(tables, get_post_slot(tables, history[index]))
    for key in words:
        slot = get_first_slot(tables.words, key)
        prefetch(tables.words, slot)
        prefetch(tables.words, slot + np.uint64(1))
        prefetch(tables.terms, get_first_slot(tables.terms, key))
    for key in bigrams:
        prefetch(tables.terms, get_first_slot(tables.terms, key))


@inlined_early
def add_svm_evidence(workspace: TagWorkspace, margins: np.ndarray, svm_tags: np.ndarray) -> None:
    for column in workspace.columns[: min(find_above(margins, MIN_MARGIN, workspace.columns), MAX_SVM_TAGS)]:
        get_evidence_row(workspace, svm_tags[column]).margin = margins[column] - np.float32(MIN_MARGIN)


@inlined_early
def add_word_evidence(tables: Tables, workspace: TagWorkspace) -> None:
    """Accumulate, per tag, the fraction of each word's recent posts that had the tag."""
    buffers = workspace.buffers[0]
    for index in range(0, buffers.known_words, SIMD_WIDTH):
        ages = load(buffers.long, index, SIMD_WIDTH)
        store(buffers.short, index, decay(ages, SHORT_HALF_LIFE))
        store(buffers.long, index, decay(ages, LONG_HALF_LIFE))
    for index in range(buffers.known_words):
        word, first = tables.words[buffers.word[index]], index * TAGS_PER_WORD
        short = load(word.tag_short, 0, TAGS_PER_WORD) * (
            buffers.short[index] / (word.short * buffers.short[index] + _ONE)
        )
        long = load(word.tag_long, 0, TAGS_PER_WORD) * (buffers.long[index] / (word.long * buffers.long[index] + _ONE))
        store(buffers.word_tag, first, load(word.tags, 0, TAGS_PER_WORD))
        store(buffers.short_share, first, short)
        store(buffers.long_share, first, long)
        store(buffers.score, first, short + long)
    scores = buffers.score[: buffers.known_words * TAGS_PER_WORD]
    for index in buffers.ranked[: find_above(scores, _MIN_WORD_SHARE, buffers.ranked)]:
        row = get_evidence_row(workspace, buffers.word_tag[index])
        short_share = buffers.short_share[index]
        long_share = buffers.long_share[index]
        row.words_short += short_share * short_share
        row.words_long += long_share * long_share
        row.word_best = max(row.word_best, long_share)


@inlined_early
def list_words(tables: Tables, buffers: Any, keys: np.ndarray) -> None:
    """List the post's informative words, which are rare or have a main tag, and build its Bloom filter signature."""
    informative_count, known_count, common_threshold = np.uint64(0), np.uint64(0), get_common_threshold(tables)
    buffers.signature[:] = 0
    for key in keys:
        slot = find_slot(tables.words, key)
        word = tables.words[slot]
        is_rare = (word.key != key) | (word.posts < common_threshold)
        is_informative = is_rare | (word.has_main_tag != 0)
        add_to_signature(buffers.signature, key, is_rare)
        prefetch(word.tag_long, 0)
        buffers.name_part[informative_count], buffers.name_bits[informative_count] = get_name_bits(key)
        buffers.word[known_count], buffers.long[known_count] = slot, buffers.now - word.tick
        informative_count = informative_count + np.uint64(is_informative)
        known_count = known_count + np.uint64(is_informative & (word.key == key))
    buffers.informative_words, buffers.known_words = informative_count, known_count
    buffers.query_bits = count_shared_bits(buffers.signature, buffers.signature)


@inlined
def _compare_posts(tables: Tables, buffers: Any, post_count: int) -> int:
    """Compute each listed post's age, and estimate the cosine between its rare words and the query post's.

    Also list the tags of those posts, and return their number.
    """
    tag_count = 0
    for index in range(post_count):
        post = tables.posts[buffers.post[index]]
        buffers.overlap[index], buffers.bits[index] = count_shared_bits(buffers.signature, post.signature), post.bits
        buffers.age[index] = buffers.now - post.tick
        store(buffers.item, tag_count, load(post.tags, 0, _TYPICAL_TAG_COUNT))
        store(buffers.source, tag_count, broadcast(np.uint32(index), _TYPICAL_TAG_COUNT))
        if post.tag_count > _TYPICAL_TAG_COUNT:
            store(buffers.item, tag_count, load(post.tags, 0, TAGS_PER_POST))
            store(buffers.source, tag_count, broadcast(np.uint32(index), TAGS_PER_POST))
        tag_count += post.tag_count * (buffers.post[index] != buffers.ignored_slot)
    for index in range(0, post_count, SIMD_WIDTH):
        bits = load(buffers.bits, index, SIMD_WIDTH)
        excess_bits = load(buffers.overlap, index, SIMD_WIDTH) - bits * (buffers.query_bits / (64 * SIGNATURE_WORDS))
        store(buffers.overlap, index, max(excess_bits, 0) / sqrt((bits + 2) * (buffers.query_bits + 2)))
    return tag_count


@inlined
def _list_term_posts(tables: Tables, buffers: Any, keys: np.ndarray, term_offset: int, count: int) -> int:
    """Record each term's document frequency, and append the rare terms' latest posts. Return the new `count`."""
    last_evicted, common_threshold = get_last_evicted(tables), np.int64(get_common_threshold(tables) / 4)
    for index, key in enumerate(keys):
        term = tables.terms[find_slot(tables.terms, key)]
        posts, is_known = load(term.posts, 0, POSTS_PER_TERM), term.key == key
        buffers.weight[np.uint64(term_offset + index)] = term.count * is_known
        store(buffers.item, count, posts)
        store(buffers.source, count, broadcast(np.uint32(term_offset + index), 8))
        count += count_bits(posts > last_evicted) * (is_known & (term.count <= common_threshold))
    return count


@inlined_early
def _score_neighbours(
    tables: Tables, workspace: TagWorkspace, words: np.ndarray, bigrams: np.ndarray
) -> tuple[Any, Any]:
    """Score the posts that share rare terms with the query. Return their number and the query's total term weight."""
    buffers, term_count = workspace.buffers[0], len(words) + len(bigrams)
    posting_count = _list_term_posts(
        tables, buffers, bigrams, len(words), _list_term_posts(tables, buffers, words, 0, 0)
    )
    for index in range(0, term_count, SIMD_WIDTH):
        store(buffers.weight, index, compute_rarity(load(buffers.weight, index, SIMD_WIDTH)))
    count, length = np.uint64(0), np.float32(0)
    for index in range(term_count):
        length += buffers.weight[index]
    for index in range(posting_count):
        buffers.neighbour[count] = slot = get_post_slot(tables, buffers.item[index])
        count += np.uint64(workspace.shared[slot] == 0)
        workspace.shared[slot] += buffers.weight[buffers.source[index]]
    for index in range(count):
        buffers.score[index], workspace.shared[buffers.neighbour[index]] = workspace.shared[buffers.neighbour[index]], 0
    return np.int64(count), length


@inlined_early
def find_neighbours(tables: Tables, workspace: TagWorkspace, words: np.ndarray, bigrams: np.ndarray) -> tuple[int, Any]:
    """Select the posts that share most rare terms with the query. Return their number and its total term weight."""
    buffers = workspace.buffers[0]
    count, length = _score_neighbours(tables, workspace, words, bigrams)
    count = rank_best(buffers.score, count, MAX_NEIGHBOURS, buffers.ranked)
    for index in range(count):
        buffers.nearest[index] = buffers.neighbour[buffers.ranked[index]]
        buffers.near[index] = buffers.score[buffers.ranked[index]]
        _prefetch_post(tables, buffers.nearest[index])
    return count, length


@inlined
def _prefetch_post(tables: Tables, slot: Any) -> None:
    prefetch(tables.posts, slot)
    prefetch(tables.posts[slot].tags, 0)


@inlined_early
def add_neighbour_evidence(
    tables: Tables, workspace: TagWorkspace, neighbour_count: int, length: Any, author: Any
) -> None:
    buffers = workspace.buffers[0]
    store(buffers.post, 0, load(buffers.nearest, 0, SIMD_WIDTH))
    tag_count = _compare_posts(tables, buffers, neighbour_count)
    store(buffers.age, 0, decay(load(buffers.age, 0, SIMD_WIDTH), _NEIGHBOUR_HALF_LIFE))
    for index in range(tag_count):
        row, source = get_evidence_row(workspace, buffers.item[index]), buffers.source[index]
        post, overlap, recency = tables.posts[buffers.post[source]], buffers.overlap[source], buffers.age[source]
        similarity = buffers.near[source] / sqrt((length + _ONE) * (post.length + _ONE))
        row.near_best = max(row.near_best, similarity)
        row.near_sum += similarity * overlap
        row.near_recent += similarity * recency
        row.overlap_best = max(row.overlap_best, overlap)
        row.overlap_recent = max(row.overlap_recent, overlap * recency)
        row.history_near = max(row.history_near, similarity * np.float32((post.author == author) & (author != 0)))


@inlined_early
def fill_author_histories(tables: Tables, authors: np.ndarray, histories: np.ndarray) -> None:
    """Fill each author's row of `histories` with the numbers of their latest posts, padded with 0.

    The loop over authors is innermost, so that their memory accesses overlap.
    """
    last_evicted = get_last_evicted(tables)
    for row, author in enumerate(authors):
        entry = tables.authors[find_slot(tables.authors, author)]
        store(
            histories[row], 0, load(entry.posts, 0, POSTS_PER_TERM) * np.uint32((entry.key == author) & (author != 0))
        )
    for first in range(0, HISTORY_LENGTH, POSTS_PER_TERM):
        for history in histories:
            for index in range(first, first + POSTS_PER_TERM):
                history[index] *= history[index] > last_evicted
                history[index + POSTS_PER_TERM] = tables.posts[get_post_slot(tables, history[index])].skip_link * (
                    history[index] > 0
                )


@inlined_early
def add_author_evidence(tables: Tables, workspace: TagWorkspace, history: np.ndarray) -> tuple[int, int]:
    """Accumulate the tags of the author's latest posts. Return the number of posts and the number of tags on them."""
    buffers, post_count = workspace.buffers[0], 0
    for index in range(HISTORY_LENGTH):
        buffers.post[index] = get_post_slot(tables, history[index])
        post_count += history[index] > 0
    tag_count = _compare_posts(tables, buffers, post_count)
    for index in range(0, post_count, SIMD_WIDTH):
        store(buffers.age, index, 1 / sqrt(sqrt(1 + max(load(buffers.age, index, SIMD_WIDTH), 0))))
    for index in range(tag_count):
        row, source = get_evidence_row(workspace, buffers.item[index]), buffers.source[index]
        overlap = buffers.overlap[source]
        row.history_recent += _EXPONENTIAL_WEIGHTS[source]
        row.history_all += _ONE
        row.history_latest = max(row.history_latest, _RECIPROCAL_RANK_WEIGHTS[source])
        row.history_fresh = max(row.history_fresh, buffers.age[source])
        row.history_overlap = max(row.history_overlap, overlap)
        row.history_overlap_sum += overlap * overlap
    return post_count, tag_count
