"""Validation of a stored model. A checksum proves only that a file is unchanged, not that it is valid."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import DTypeLike

Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e30)]


class Parameters(msgspec.Struct, kw_only=True):
    """The JSON parameters that every model stores. Each method adds its fields."""

    categories: list[str]
    cutoff: Annotated[float, msgspec.Meta(ge=0, le=1)]
    always_label: bool = False

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        parameters = msgspec.convert(stored, cls)
        require(len(set(parameters.categories)) == len(parameters.categories), "a category is listed twice")
        return parameters


def require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_array(arrays: Mapping[str, np.ndarray], name: str, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
    """Return a read-only, contiguous view of `arrays[name]`, validated against `dtype` and `shape`.

    None in `shape` allows any length.

    >>> require_array({"idf": np.ones(3, np.float32)}, "idf", np.float32, 4)
    Traceback (most recent call last):
    ValueError: idf has the shape (3,), not (4,)
    """
    require(name in arrays, f"{name} is missing")
    array = np.asarray(arrays[name], order="C")
    require(array.dtype == dtype, f"{name} has the type {array.dtype}, not {np.dtype(dtype)}")
    shape_matches = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    require(shape_matches, f"{name} has the shape {array.shape}, not {shape}")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} contains NaN or infinity")
    return make_read_only(array)


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view. Numba refuses to compile a kernel that writes to it."""
    view = array.view()
    view.flags.writeable = False
    return view
