"""A sequence that computes its items on access, so that a large collection is never in memory twice."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

Item = TypeVar("Item")

_BATCH_SIZE = 1024


class LazySequence(Sequence[Item]):
    """`convert` maps any slice of `source` to an equal number of items. Results are not cached.

    >>> squares = LazySequence(range(5), lambda numbers: [number**2 for number in numbers])
    >>> len(squares), squares[-1], squares[1:3], list(squares)
    (5, 16, [1, 4], [0, 1, 4, 9, 16])
    """

    def __init__(self, source: Sequence[Any], convert: Callable[[Sequence[Any]], list[Item]]) -> None:
        self._source, self._convert = source, convert

    def __len__(self) -> int:
        return len(self._source)

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        return (
            self._convert(self._source[index]) if isinstance(index, slice) else self._convert([self._source[index]])[0]
        )

    def __iter__(self) -> Iterator[Item]:
        for start in range(0, len(self), _BATCH_SIZE):
            yield from self[start : start + _BATCH_SIZE]
