"""Serialised posts for a fit. As objects, a million would take a gigabyte, which is more than the fit needs."""

import threading
import weakref
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from tempfile import SpooledTemporaryFile

import msgspec
import numpy as np

from tweetcat.errors import InputError
from tweetcat.models.lazy import LazySequence
from tweetcat.records import Post

_MAX_BYTES_IN_MEMORY = 64 << 20


class PostSpool:
    """Holds posts as bytes, and moves them to a nameless temporary file once they are many."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._bounds = array("q", [0])
        self._read_lock = threading.Lock()
        self._encode, self._decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Post).decode

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def extend(self, posts: Iterable[Post]) -> None:
        """Add posts. They must all be added before any is read."""
        packed = list(map(self._encode, posts))
        try:
            self._file.write(b"".join(packed))
            self._file.flush()
        except OSError as error:
            with suppress(OSError):  # Closing tries the write again.
                self._file.close()
            raise InputError(
                f"Cannot keep the posts in a temporary file: {error.strerror}. Set TMPDIR to a larger directory."
            ) from error
        self._bounds.extend(self._bounds[-1] + np.cumsum(list(map(len, packed)), dtype=np.int64))

    def get_posts(self, indices: np.ndarray | None = None) -> Sequence[Post]:
        """Return the posts at `indices`, or all of them."""
        return LazySequence(range(len(self)) if indices is None else indices.data, self._read)

    def _read(self, indices: Sequence[int]) -> list[Post]:
        first, last = min(indices, default=0), max(indices, default=-1)
        if last - first > 2 * len(indices):  # Too scattered for one read.
            return [post for index in indices for post in self._read([index])]
        bounds, start = self._bounds, self._bounds[first]
        with self._read_lock:
            self._file.seek(start)
            span = self._file.read(bounds[last + 1] - start)
        return [self._decode(span[bounds[index] - start : bounds[index + 1] - start]) for index in indices]
