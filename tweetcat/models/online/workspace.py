"""The scratch buffers in which a post's evidence is accumulated. They are cleared after every post."""

from typing import Any, NamedTuple

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros, inlined
from tweetcat.kernels.vectors import MAX_RANKED, SIMD_WIDTH
from tweetcat.models.online.tables import POSTS_PER_TERM, SIGNATURE_WORDS, TAGS_PER_POST, TAGS_PER_WORD, Tables

#: A post's words, and its bigrams, beyond this many are used only by the SVMs.
MAX_TERMS = 128
#: The minimum SVM margin that counts as evidence for its category.
MIN_MARGIN = -0.9
MAX_SVM_TAGS = 256
HISTORY_LENGTH, MAX_NEIGHBOURS = 40, 12
_MAX_EVIDENCE_ROWS = 1 + MAX_TERMS * TAGS_PER_WORD + (HISTORY_LENGTH + MAX_NEIGHBOURS) * TAGS_PER_POST + MAX_SVM_TAGS
assert max(_MAX_EVIDENCE_ROWS, 2 * MAX_TERMS * POSTS_PER_TERM) + SIMD_WIDTH <= MAX_RANKED

#: The evidence per tag. "near" is similarity to earlier posts by shared rare terms, "overlap" is similarity by shared
#: words, and "history" refers to the author's earlier posts.
EVIDENCE = (
    *("margin", "words_short", "words_long", "word_best"),
    *("near_best", "near_sum", "near_recent", "overlap_best", "overlap_recent"),
    *("history_recent", "history_all", "history_latest", "history_fresh"),
    *("history_overlap", "history_overlap_sum", "history_near"),
)
_EVIDENCE_ROW = np.dtype([(name, "f4") for name in EVIDENCE])


def _define_buffers(integer_names: tuple[str, ...], float_names: tuple[str, ...]) -> list[tuple[str, str, int]]:
    # The padding keeps the buffers' starts from all mapping to the same CPU cache set.
    return [
        (name, "u4" if name in integer_names else "f4", MAX_RANKED + SIMD_WIDTH) for name in integer_names + float_names
    ]


#: Each stage of the search fills buffers for the next. Long, flat loops have few branch mispredictions.
_BUFFERS = np.dtype(
    [
        ("signature", "u8", SIGNATURE_WORDS),
        # For each informative word, its bits in a name's Bloom filter. For each known word, its slot and decay.
        ("name_bits", "u8", MAX_TERMS + 8),
        *_define_buffers(("name_part", "word"), ("short", "long")),
        # For each main tag of each known word.
        *_define_buffers(("word_tag",), ("short_share", "long_share")),
        # For each earlier post that is being compared.
        *_define_buffers(("post", "nearest"), ("overlap", "bits", "age", "near")),
        # `item` holds the tags of those posts, or the posts of each term, and `source` the post or term it came from.
        *_define_buffers(("item", "source", "neighbour", "ranked", "tag"), ("weight", "score")),
        *[("tag_count", "i8"), ("informative_words", "i8"), ("known_words", "i8"), ("now", "f4"), ("query_bits", "f4")],
        # The slot of a retained post to exclude from the evidence, or -1.
        ("ignored_slot", "i8"),
        # The minimum and maximum number of candidates per post.
        ("candidate_bounds", "i8", 2),
    ]
)


class TagWorkspace(NamedTuple):
    buffers: np.ndarray
    #: One row per tag with evidence, from row 1. `cells` is a flat float32 view of it.
    evidence: np.ndarray
    cells: np.ndarray
    #: Each tag's row in `evidence`, or 0.
    rows: np.ndarray
    #: Per retained post, the weight of the terms that it shares with the query post.
    shared: np.ndarray
    columns: np.ndarray


def create_workspace(tables: Tables) -> TagWorkspace:
    evidence = allocate_aligned_zeros(_MAX_EVIDENCE_ROWS + 1, _EVIDENCE_ROW)
    return TagWorkspace(
        buffers=allocate_aligned_zeros(1, _BUFFERS),
        evidence=evidence,
        cells=evidence.view(np.float32),
        rows=np.zeros(len(tables.tags), np.uint16),
        shared=np.zeros(len(tables.posts), np.float32),
        columns=np.zeros(1 << 16, np.uint32),
    )


@inlined
def get_evidence_row(workspace: TagWorkspace, tag: Any) -> Any:
    """Return the evidence row of `tag`, which starts as zeros. It is branchless, to avoid mispredictions."""
    buffers, row = workspace.buffers[0], np.uint64(workspace.rows[tag])
    is_new = np.uint64(row == 0)
    buffers.tag_count += is_new
    row += is_new * np.uint64(buffers.tag_count)
    workspace.rows[tag], buffers.tag[row] = row, tag
    return workspace.evidence[row]
