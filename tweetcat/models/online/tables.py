"""The tables of online statistics, and the kernels that add a post to them.

Every table has a fixed size, and a new key evicts the least recently used entry of its bucket, so memory is bounded.
"""

from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros, inlined, loop
from tweetcat.kernels.hashing import get_table_size
from tweetcat.kernels.simd import count_bits, load, reduce_sum, sqrt
from tweetcat.models.online.clock import CLOCK, advance_clock, create_clock, decay, get_tick
from tweetcat.models.online.lessons import HashedPosts
from tweetcat.text.characters import Characters, hash_span

# Half-lives, in ticks.
BURST_HALF_LIFE, SHORT_HALF_LIFE, LONG_HALF_LIFE = 30.0, 300.0, 5000.0
TAGS_PER_WORD, TAGS_PER_POST, POSTS_PER_TERM = 8, 24, 6
SIGNATURE_WORDS = 8
#: A word in more than this fraction of the posts is ignored in post similarity.
COMMON_SHARE = 0.06
#: A tag on this fraction of a word's posts is its main tag. On a feed of few topics, that keeps a common word
#: informative.
_MAIN_TAG_SHARE = 0.4
_REPEAT_WINDOW, _MAX_REPEATS = 16, 6
_NAME_WORDS, _MIN_SUBSTRING_LENGTH, _MAX_SUBSTRING_LENGTH = 11, 3, 16

#: A word's decayed post counts, in total and per top tag: FLWCD's `df` and `A`. Tag 0 means none.
WORD = np.dtype(
    [
        *[("key", "<u4"), ("tick", "<f4"), ("posts", "<f4"), ("fragment_words", "<f4")],
        *[("short", "<f4"), ("long", "<f4"), ("has_main_tag", "<u4"), ("padding", "<u4")],
        *[("tags", "<u4", TAGS_PER_WORD), ("tag_short", "<f4", TAGS_PER_WORD), ("tag_long", "<f4", TAGS_PER_WORD)],
    ]
)
#: The posting list of a word, a bigram or an author: its latest posts. Posts are numbered from 1.
TERM = np.dtype([("key", "<u4"), ("count", "<u4"), ("posts", "<u4", POSTS_PER_TERM)])
#: A retained post. `previous` links to its author's previous post and `skip_link` to the sixth previous, so that six
#: chains can be followed in parallel. `signature` is a Bloom filter of its rare words, with `bits` bits set. `tags` is
#: last, so that only a post with more than eight tags touches a third cache line.
POST = np.dtype(
    [
        ("signature", "<u8", SIGNATURE_WORDS),
        *[("tick", "<f4"), ("author", "<u4"), ("previous", "<u4"), ("skip_link", "<u4"), ("length", "<f4")],
        *[("bits", "<f4"), ("tag_count", "<u4"), ("padding", "<u4"), ("tags", "<u4", TAGS_PER_POST)],
    ]
)
#: A tag's counts; tag 0 holds the totals over all posts. `authors` counts its uses with each author's repeats
#: discounted, and `co_tags` sums its posts' tag counts. `name_key` is the hash key of its name as a word, and
#: `name_parts` is a Bloom filter of the name's substrings.
TAG = np.dtype(
    [
        *[("tick", "<f4"), ("first_tick", "<f4"), ("uses", "<f4"), ("authors", "<f4"), ("co_tags", "<f4")],
        *[("burst", "<f4"), ("short", "<f4"), ("long", "<f4"), ("recent_authors", "<f4"), ("name_key", "<u4")],
        ("name_parts", "<u8", _NAME_WORDS),
    ]
)


class Tables(NamedTuple):
    clock: np.ndarray
    words: np.ndarray
    terms: np.ndarray
    authors: np.ndarray
    posts: np.ndarray
    tags: np.ndarray


DTYPES = {"clock": CLOCK, "words": WORD, "terms": TERM, "authors": TERM, "posts": POST, "tags": TAG}


def create_tables(times: np.ndarray) -> Tables:
    """Allocate tables for a window of posts with these `times`, with spare capacity for later posts."""
    capacity = min(max(get_table_size(len(times)), 1 << 13), 1 << 17)
    return Tables(
        clock=create_clock(times),
        words=allocate_aligned_zeros(max(capacity, 1 << 15), WORD),
        terms=allocate_aligned_zeros(min(capacity * 16, 1 << 20), TERM),
        authors=allocate_aligned_zeros(capacity, TERM),
        posts=allocate_aligned_zeros(capacity, POST),
        tags=allocate_aligned_zeros(1024, TAG),
    )


@inlined
def get_first_slot(table: np.ndarray, key: Any) -> Any:
    """Return the first of the two slots in the bucket of `key`."""
    return np.uint64(key) & np.uint64(len(table) - 2)


@inlined
def find_slot(table: np.ndarray, key: Any) -> Any:
    """Return the slot that holds `key`, or the bucket's second slot if it is absent."""
    slot = get_first_slot(table, key)
    return slot + np.uint64(table[slot].key != key)


@inlined
def get_last_evicted(tables: Tables) -> int:
    """Return the number of the newest evicted post, or 0. Posts with higher numbers are in the table."""
    return max(0, tables.clock[0].posts - len(tables.posts))


@inlined
def get_post_slot(tables: Tables, number: int) -> Any:
    return np.uint64(number) & np.uint64(len(tables.posts) - 1)


@inlined
def compute_rarity(count: Any) -> Any:
    """Return a shared term's contribution to post similarity. `count` is a float32 scalar or vector."""
    return np.float32(1) / sqrt(count + np.float32(3))


@inlined
def get_common_threshold(tables: Tables) -> Any:
    """Return the document frequency below which a word counts towards post similarity."""
    return np.float32(10 + COMMON_SHARE * tables.clock[0].posts)


@inlined
def add_to_signature(signature: np.ndarray, key: Any, is_informative: bool) -> None:
    """Add a word to a post's Bloom filter."""
    signature[np.uint64(key >> 29)] |= np.uint64(is_informative) << np.uint64(key >> 23 & 63)


@inlined
def count_shared_bits(signature: np.ndarray, other: np.ndarray) -> Any:
    return np.int32(reduce_sum(count_bits(load(signature, 0, SIGNATURE_WORDS) & load(other, 0, SIGNATURE_WORDS))))


@inlined
def get_name_bits(key: Any) -> tuple[Any, Any]:
    """Return the index into `name_parts` for `key`, and a mask of up to four bits."""
    bits = np.uint64(0)
    for shift in range(0, 24, 6):
        bits |= np.uint64(1) << np.uint64(key >> shift & 63)
    return np.uint64((key >> 24) * _NAME_WORDS >> 8), bits


@loop
def index_tag_names(tags: np.ndarray, names: Characters) -> None:
    for tag in range(len(tags)):
        name_end = names.bounds[tag + 1] - 1
        tags[tag].name_key = np.uint32(hash_span(names, names.bounds[tag], name_end))
        for start in range(names.bounds[tag], name_end):
            for end in range(start + _MIN_SUBSTRING_LENGTH, min(name_end, start + _MAX_SUBSTRING_LENGTH) + 1):
                word_index, bits = get_name_bits(np.uint32(hash_span(names, start, end)))
                tags[tag].name_parts[word_index] |= bits


@loop
def add_posts(tables: Tables, hashed: HashedPosts, tags: np.ndarray, start: int, end: int) -> None:
    """Add the posts `start:end`. `tags` has a row of tag numbers per post, padded with 0."""
    for post in range(start, end):
        now = np.float32(get_tick(tables.clock, hashed.times[post]))
        advance_clock(tables.clock, hashed.times[post])
        number = tables.clock[0].posts
        record = tables.posts[get_post_slot(tables, number)]
        record.tick, record.author = now, hashed.authors[post]
        record.previous = record.skip_link = record.length = record.tag_count = 0
        record.signature[:] = 0
        for index in range(TAGS_PER_POST):
            record.tags[index] = tags[post, index]
            record.tag_count += tags[post, index] != 0
        if record.author:
            author = _upsert_entry(tables.authors, record.author)
            record.previous, record.skip_link = author.posts[0], author.posts[POSTS_PER_TERM - 1]
            _add_post(author, number)
        _count_tag(tables.tags[0], now, 1.0, record.tag_count)
        for tag in record.tags[: record.tag_count]:
            _count_tag(tables.tags[tag], now, _compute_use_weight(tables, record.previous, tag), record.tag_count)
        for term in range(hashed.offsets[post], hashed.offsets[post + 1]):
            key = hashed.keys[term]
            entry = _upsert_entry(tables.terms, key)
            record.length += compute_rarity(np.float32(entry.count))
            _add_post(entry, number)
            if term < hashed.splits[post]:
                document_frequency = _count_word(
                    tables.words, key, hashed.fragment_lengths[term], record.tags[: record.tag_count], now
                )
                add_to_signature(record.signature, key, document_frequency < get_common_threshold(tables))
        record.bits = count_shared_bits(record.signature, record.signature)


@inlined
def _upsert_entry(table: np.ndarray, key: Any) -> Any:
    """Return the entry of `key`. A new key evicts the less recently used entry of its bucket."""
    slot = find_slot(table, key)
    if table[slot].key != key:
        slot -= np.uint64(table[slot - np.uint64(1)].posts[0] < table[slot].posts[0])
        table[slot].key, table[slot].count = key, 0
        table[slot].posts[:] = 0
    return table[slot]


@inlined
def _add_post(entry: Any, number: int) -> None:
    entry.count += 1
    for index in range(POSTS_PER_TERM - 1, 0, -1):
        entry.posts[index] = entry.posts[index - 1]
    entry.posts[0] = number


@inlined
def _compute_use_weight(tables: Tables, number: int, tag: int) -> float:
    """Return the weight of one use of `tag`. It falls with the author's recent repeats, to 0 at `_MAX_REPEATS`."""
    repeats = 0
    for _ in range(_REPEAT_WINDOW):
        if number <= get_last_evicted(tables):
            break
        post = tables.posts[get_post_slot(tables, number)]
        for index in range(post.tag_count):
            repeats += post.tags[index] == tag
        number = post.previous
    return (repeats < _MAX_REPEATS) / (1 + repeats) ** 2


@inlined
def _count_tag(tag: Any, now: Any, weight: float, co_tags: int) -> None:
    age = now - tag.tick
    if not tag.uses:
        tag.first_tick = now
    tag.tick = max(now, tag.tick)
    tag.uses += 1
    tag.authors += weight
    tag.co_tags += co_tags
    tag.burst = tag.burst * decay(age, BURST_HALF_LIFE) + weight
    tag.recent_authors = tag.recent_authors * decay(age, SHORT_HALF_LIFE) + weight
    tag.short = tag.short * decay(age, SHORT_HALF_LIFE) + 1
    tag.long = tag.long * decay(age, LONG_HALF_LIFE) + 1


@inlined
def _count_word(words: np.ndarray, key: Any, fragment_length: int, tags: np.ndarray, now: Any) -> float:
    slot = find_slot(words, key)
    if words[slot].key != key:
        left, right = words[slot - np.uint64(1)], words[slot]
        slot -= np.uint64(
            left.long * decay(now - left.tick, LONG_HALF_LIFE) <= right.long * decay(now - right.tick, LONG_HALF_LIFE)
        )
        word = words[slot]
        word.key, word.posts, word.fragment_words, word.short, word.long = key, 0, 0, 0, 0
        word.tags[:] = 0
        word.tag_short[:] = word.tag_long[:] = 0
    word = words[slot]
    short_decay, long_decay = decay(now - word.tick, SHORT_HALF_LIFE), decay(now - word.tick, LONG_HALF_LIFE)
    word.tick = max(now, word.tick)
    word.posts += 1
    word.fragment_words += fragment_length
    word.short, word.long = word.short * short_decay + 1, word.long * long_decay + 1
    for index in range(TAGS_PER_WORD):
        # The lower bound avoids subnormal numbers, which are slow.
        word.tag_short[index] = max(word.tag_short[index] * short_decay, np.float32(1e-9))
        word.tag_long[index] = max(word.tag_long[index] * long_decay, np.float32(1e-9))
    for tag in tags:
        target, min_priority = 0, np.inf
        for index in range(TAGS_PER_WORD):
            priority = -1.0 if word.tags[index] == tag else word.tag_short[index] + 0.3 * word.tag_long[index]
            if priority < min_priority:
                target, min_priority = index, priority
        if min_priority >= 0:
            word.tags[target], word.tag_short[target], word.tag_long[target] = tag, 0, 0
        word.tag_short[target] += 1
        word.tag_long[target] += 1
    word.has_main_tag = (load(word.tag_long, 0, TAGS_PER_WORD) > word.long * _MAIN_TAG_SHARE) != 0
    return word.posts
