"""How every Numba kernel is compiled: serial, cached on disk and without the GIL."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_FAST = {"reassoc", "contract", "arcp", "nsz", "nnan", "ninf"}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _compiler(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile on every run
            compiled.enable_caching()
        return compiled

    return decorate


compiled = _compiler()
"""Strict floating point."""

compiled_fastmath = _compiler(fastmath=_FAST)
"""May reorder sums, so that loops vectorise. All values must be finite."""

allocating_inline = _compiler(fastmath=_FAST, forceinline=True, _nrt=True)
"""A helper that other kernels call.

A `compiled_fastmath` that is called instead is optimised twice, and a first run uses one copy and
a cached run the other. Their last bits differ, and k-means and the solvers amplify that.
"""

inline = _compiler(fastmath=_FAST, forceinline=True, _nrt=False)
"""The same, for a helper that neither makes nor returns an array.

It does not count references to its arguments, which costs an atomic operation for each.
"""


@inline
def draw_next(order: np.ndarray, position: int, stop: int, state: int) -> int:
    """One step of a shuffle: swap a random one of `order[position:stop]` to the front.

    The caller keeps the returned `state`, so the order is the same on any thread.
    """
    state = state * 48271 % 2147483647
    pick = position + state % (stop - position)
    order[pick], order[position] = order[position], order[pick]
    return state
