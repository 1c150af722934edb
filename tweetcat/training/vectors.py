"""The transformer's vectors of buffered and judged posts, kept between fits."""

from collections import UserDict
from collections.abc import Callable, Mapping, MutableMapping
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np


class StoredVector(NamedTuple):
    encoder_checksum: str
    #: float16.
    values: np.ndarray


class VectorStore:
    """One thread calls `merge_and_evict`. Any thread may call `create_view` and use its result."""

    def __init__(self, saved_vectors: Mapping[str, StoredVector] | None = None) -> None:
        self._vectors = dict(saved_vectors or {})
        self._additions: SimpleQueue[tuple[str, StoredVector]] = SimpleQueue()
        #: By post id, the added vectors, and None for the evicted ones. The caller clears it after saving.
        self.unsaved_changes: dict[str, StoredVector | None] = {}

    def __len__(self) -> int:
        return len(self._vectors)

    def create_view(self, encoder_checksum: str) -> MutableMapping[str, np.ndarray]:
        """Return one encoder's vectors by post id. Additions reach the cache even if the fit is then cancelled."""
        view = _View(lambda post_id, values: self._additions.put((post_id, StoredVector(encoder_checksum, values))))
        for post_id, vector in self._vectors.copy().items():
            if vector.encoder_checksum == encoder_checksum:
                view.data[post_id] = vector.values
        return view

    def merge_and_evict(self, is_retained: Callable[[str], bool]) -> None:
        """Merge the views' additions, and evict the vectors whose post id fails `is_retained`."""
        while not self._additions.empty():
            post_id, vector = self._additions.get()
            self._vectors[post_id] = self.unsaved_changes[post_id] = vector
        for post_id in [post_id for post_id in self._vectors if not is_retained(post_id)]:
            del self._vectors[post_id]
            self.unsaved_changes[post_id] = None


class _View(UserDict[str, np.ndarray]):
    def __init__(self, on_add: Callable[[str, np.ndarray], None]) -> None:
        super().__init__()
        self._on_add = on_add

    def __setitem__(self, post_id: str, values: np.ndarray) -> None:
        self.data[post_id] = values = np.array(values, np.float16)
        self._on_add(post_id, values)
