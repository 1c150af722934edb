"""How kernels are compiled with Numba, and cached on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_compile: Any = numba.njit
# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
#: A private option, for which Numba is pinned to a minor version. Without it every slice of an array updates a
#: reference count, and scoring is three to seven times slower.
_NO_REFERENCE_COUNTS = {"_nrt": False}
#: Where the functions and constants that kernels use are defined.
_KERNEL_DIRECTORIES = ("kernels", "text", "models/linear", "models/online", "models/subwords")


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use and cache the result on disk. The kernel releases the GIL while it runs."""
    # Numba watches only a kernel's own file, so after an upgrade it would run stale versions of its callees.
    # Its cache files are named after the function, so a new name invalidates the cache.
    function.__qualname__ += f"_{_get_source_digest()}"
    return _compile(cache=True, **options, **_OPTIONS)(function)


def loop(function: Function) -> Function:
    """Compile a kernel that only writes to its arguments. It cannot allocate, so it needs no reference counting."""
    return kernel(function, **_NO_REFERENCE_COUNTS)


def inlined(function: Function) -> Function:
    """Compile a helper that is inlined into a `loop`. Python cannot call it: wrappers would take long to compile."""
    return _compile(forceinline=True, no_cpython_wrapper=True, **_NO_REFERENCE_COUNTS, **_OPTIONS)(function)


def inlined_early(function: Function) -> Function:
    """As `inlined`, for a large helper with one caller. It is inlined before typing, so it is optimised only once."""
    return _compile(inline="always", **_NO_REFERENCE_COUNTS, **_OPTIONS)(function)


def is_cached(compiled_kernel: Any) -> bool:
    """Return whether the disk cache has an entry for a kernel's current source."""
    return any(Path(compiled_kernel.stats.cache_path).glob(f"*.{compiled_kernel.__qualname__}-*.nbi"))


@cache
def announce_compilation() -> None:
    """On a terminal, explain the delay, once per process."""
    if sys.stderr and sys.stderr.isatty():
        logger.info("Compiling the kernels for this machine. That takes up to a minute, and happens only once.")


class _CompileListener(event.Listener):
    def on_start(self, _: event.Event) -> None:
        announce_compilation()

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileListener())


@cache
def _get_source_digest() -> str:
    package = Path(__file__).parents[1]
    sources = sorted(source for directory in _KERNEL_DIRECTORIES for source in (package / directory).glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:8]
