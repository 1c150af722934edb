"""The statistics that every post updates, and the mapping between tag names and numbers."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Self

import numpy as np

from tweetcat.kernels import allocate_aligned_zeros
from tweetcat.kernels.hashing import get_table_size
from tweetcat.models.base import Arrays
from tweetcat.models.examples import Labels
from tweetcat.models.online.candidates import (
    MAX_CANDIDATES,
    MIN_CANDIDATES,
    Z_SCORE_COUNT,
    CandidateTags,
    Replay,
    compute_z_scores,
    find_candidate_tags,
)
from tweetcat.models.online.lessons import HashedPosts
from tweetcat.models.online.tables import (
    DTYPES,
    POSTS_PER_TERM,
    TAGS_PER_POST,
    Tables,
    add_posts,
    create_tables,
    index_tag_names,
)
from tweetcat.models.online.workspace import create_workspace
from tweetcat.models.threads import WorkspacePool
from tweetcat.models.validation import make_read_only, require, require_array
from tweetcat.text.characters import read_characters

#: Further tags are ignored until the next refit, which rebuilds the tables from the window.
MAX_TAGS = 1 << 19
#: A retained post is still recognised after this fraction of its terms has been evicted.
_MAX_EVICTED_SHARE = 0.2


class OnlineStatistics:
    """Reads may be concurrent. `add_posts`, `replay`, `encode_tags` and `encode_labels` need exclusive access."""

    def __init__(self, tables: Tables, names: Sequence[str], z_table: np.ndarray, candidate_bounds: np.ndarray) -> None:
        self._tables, self._z_table, self._bounds = tables, make_read_only(z_table), make_read_only(candidate_bounds)
        self._workspaces = WorkspacePool(partial(create_workspace, tables))
        #: Indexed by tag number. Number 0 means no tag.
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(names) if number}

    @classmethod
    def create_empty(cls, times: np.ndarray) -> Self:
        return cls(create_tables(times), [""], compute_z_scores(), np.array([MIN_CANDIDATES, MAX_CANDIDATES], np.int64))

    def encode_tags(self, names: Iterable[str]) -> np.ndarray:
        """Return each tag's number. A new tag gets the next number, or 0 if the table is full."""
        names = list(names)
        new_names = [name for name in dict.fromkeys(names) if name not in self._numbers][: MAX_TAGS - len(self.names)]
        if new_names:
            start, end = len(self.names), len(self.names) + len(new_names)
            if end > len(self._tables.tags):
                tags = allocate_aligned_zeros(min(get_table_size(end), MAX_TAGS), self._tables.tags.dtype)
                tags[:start] = self._tables.tags[:start]
                self._tables = self._tables._replace(tags=tags)
                self._workspaces = WorkspacePool(partial(create_workspace, self._tables))
            index_tag_names(self._tables.tags[start:end], read_characters(new_names))
            self._numbers.update(zip(new_names, range(start, end), strict=True))
            self.names += new_names
        return np.array([self._numbers.get(name, 0) for name in names], np.uint32)

    def encode_labels(self, labels: Labels) -> np.ndarray:
        """Return a row of tag numbers per post, padded with 0."""
        truncated = [post_labels[:TAGS_PER_POST] for post_labels in labels]
        rows = np.zeros((len(truncated), TAGS_PER_POST), np.uint32)
        is_filled = np.arange(TAGS_PER_POST) < np.fromiter(map(len, truncated), int, len(truncated))[:, None]
        rows[is_filled] = self.encode_tags(name for post_labels in truncated for name in post_labels)
        return np.sort(rows)[:, ::-1].copy()

    def add_posts(self, hashed: HashedPosts, tags: np.ndarray) -> None:
        add_posts(self._tables, hashed, tags, 0, len(tags))

    def replay(self, hashed: HashedPosts, margins: np.ndarray, svm_tags: np.ndarray, replay: Replay) -> CandidateTags:
        """Find the candidates of `hashed`, interleaved with adding every post of `replay`."""
        with self._workspaces.acquire() as workspace:
            workspace.buffers["ignored_slot"], workspace.buffers["candidate_bounds"] = -1, self._bounds
            candidates = find_candidate_tags(self._tables, workspace, hashed, margins, svm_tags, self._z_table, replay)
        add_posts(self._tables, replay.hashed, replay.tags, int(replay.learned_counts.max(initial=0)), len(replay.tags))
        return candidates

    def find_candidate_tags(
        self, hashed: HashedPosts, margins: np.ndarray, svm_tags: np.ndarray, ignored_slot: int = -1
    ) -> CandidateTags:
        with self._workspaces.acquire() as workspace:
            workspace.buffers["ignored_slot"], workspace.buffers["candidate_bounds"] = ignored_slot, self._bounds
            return find_candidate_tags(self._tables, workspace, hashed, margins, svm_tags, self._z_table)

    def find_post_slot(self, hashed: HashedPosts) -> int:
        """Return the slot of a single learned post, or -1. It is found through its rare terms' posting lists."""
        terms, posts = _lookup_entries(self._tables.terms, hashed.keys), self._tables.posts
        rare_postings = terms["posts"][terms["count"] <= POSTS_PER_TERM]
        if not len(rare_postings) or (terms["key"] != hashed.keys).mean() > _MAX_EVICTED_SHARE:
            return -1
        numbers, posting_counts = np.unique(rare_postings[rare_postings > 0], return_counts=True)
        slots = numbers[posting_counts >= (1 - _MAX_EVICTED_SHARE) * len(rare_postings)] % len(posts)
        matching_slots = slots[(posts["author"][slots] == hashed.authors[0]) | (hashed.authors[0] == 0)]
        return int(matching_slots[-1]) if len(matching_slots) else -1

    def count_uses(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each tag's post count, and that count with each author's repeats discounted."""
        numbers, tags = np.array([self._numbers.get(name, 0) for name in names], int), self._tables.tags
        return tags["uses"][numbers] * (numbers > 0), tags["authors"][numbers] * (numbers > 0)

    def compute_word_shares(self, keys: np.ndarray, name: str) -> np.ndarray:
        """Return, per word in `keys`, the fraction of its recent posts that had the tag `name`."""
        entries = _lookup_entries(self._tables.words, keys)
        tag_counts = (entries["tag_long"] * (entries["tags"] == self._numbers.get(name, -1))).sum(axis=1)
        return (entries["key"] == keys) * tag_counts / (entries["long"] + 1)

    def export(self) -> dict[str, np.ndarray]:
        tables = {f"fast_{name}": table.view(np.uint8).copy() for name, table in self._tables._asdict().items()}
        return tables | {"z_scores": self._z_table, "candidate_bounds": self._bounds}

    @classmethod
    def restore(cls, names: Sequence[str], arrays: Arrays) -> Self:
        tables = Tables(**{name: _restore_table(arrays, f"fast_{name}", dtype) for name, dtype in DTYPES.items()})
        _check_tables(tables, len(names))
        z_table = require_array(arrays, "z_scores", np.float32, Z_SCORE_COUNT)
        bounds = require_array(arrays, "candidate_bounds", np.int64, 2)
        require(0 < bounds[0] <= bounds[1] <= MAX_CANDIDATES, "candidate_bounds is out of range")
        return cls(tables, names, z_table, bounds)


def _lookup_entries(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each key's entry. An absent key gets an entry with a different `key` field."""
    slots = keys & (len(table) - 2)
    return table[slots + (table["key"][slots] != keys)]


def _restore_table(arrays: Arrays, name: str, dtype: np.dtype) -> np.ndarray:
    stored = require_array(arrays, name, np.uint8, None)
    entry_count, remainder = divmod(len(stored), dtype.itemsize)
    require(entry_count and not remainder, f"{name} is empty or not a multiple of its entry size")
    table = allocate_aligned_zeros(entry_count, dtype)
    table.view(np.uint8)[:] = stored
    return table


def _check_tables(tables: Tables, tag_count: int) -> None:
    """Reject any value from which a kernel would compute an out-of-bounds index."""
    clock = tables.clock[0]
    require(len(tables.clock) == 1 and clock["typical_gap"] > 0, "the clock is invalid")
    require(
        all(0 <= clock[name] < 1e15 for name in ("tick", "timed_posts", "posts", "used_gap_budget")),
        "the clock is invalid",
    )
    for table in tables.words, tables.terms, tables.authors, tables.posts:
        require(len(table) > 1 and len(table).bit_count() == 1, "a hash table's size is not a power of two")
    require(0 < tag_count <= len(tables.tags), "the number of tag names does not fit the tag table")
    require(
        max(tables.words["tags"].max(), tables.posts["tags"].max()) < tag_count,
        "a table contains an unknown tag number",
    )
    require(tables.posts["tag_count"].max() <= TAGS_PER_POST, "a post has too many tags")
    for table in tables.words, tables.posts, tables.tags:
        for counts in (table[name] for name in table.dtype.names or () if table[name].dtype.kind == "f"):
            require(counts.min() >= 0 and counts.max() < 1e15, "a count is out of range")
