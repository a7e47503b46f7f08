"""How every Numba function is compiled: serial, cached on disk and without the GIL.

With `NUMBA_DISABLE_JIT=1` they all run as plain Python, so that a debugger can step through them.
"""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numba
import numba.extending
import numpy as np

from xraybow._runtime.jit_cache import cache_folder

_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "nnan", "ninf"}
_ALWAYS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# A wrapper for Python takes as long to compile as a small helper does.
_HELPER = {"fastmath": _FASTMATH_FLAGS, "forceinline": True, "no_cpython_wrapper": True}
_MINSTD_MULTIPLIER, _MINSTD_MODULUS = 48271, 2**31 - 1
_CONFIG_LOCK = threading.Lock()

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _enable_caching(dispatcher: Any) -> None:
    """Cache in `cache_folder`, and leave Numba's setting as it was for other packages."""
    with _CONFIG_LOCK:
        users_folder = numba.config.CACHE_DIR
        folder = cache_folder(users_folder)
        if folder is None:  # compile on every run
            return
        numba.config.CACHE_DIR = str(folder)
        try:
            with contextlib.suppress(RuntimeError):  # the function has no source file
                dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_folder


def _compiler(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if numba.config.DISABLE_JIT:
            return function
        dispatcher = numba.njit(**_ALWAYS, **options)(function)
        if "forceinline" not in options:  # a helper is cached as a part of its callers
            _enable_caching(dispatcher)
        return dispatcher

    return decorate


compiled = _compiler()
"""Strict floating point."""

compiled_fastmath = _compiler(fastmath=_FASTMATH_FLAGS)
"""May reorder sums, so that loops vectorise. All values must be finite."""

allocating_inline = _compiler(**_HELPER, _nrt=True)
"""A helper that only other compiled functions can call.

A `compiled_fastmath` that is called instead is optimised twice, and a first run uses one copy and
a cached run the other. Their last bits differ, and k-means and the solvers amplify that.
"""

inline = _compiler(**_HELPER, _nrt=False)
"""The same, for a helper that neither makes nor returns an array.

It does not count references to its arguments, which costs an atomic operation for each.
"""


def intrinsic(python_version: Callable[..., Any]) -> Decorator:
    """Numba's `intrinsic`, which gives way to `python_version` when the JIT is disabled."""
    return (lambda _: python_version) if numba.config.DISABLE_JIT else numba.extending.intrinsic


@inline
def shuffle_step(order: np.ndarray, position: int, stop: int, state: int) -> int:
    """One step of Fisher-Yates: swap a random one of `order[position:stop]` to the front.

    The caller keeps the returned generator `state`, so the order is the same on any thread.
    """
    state = state * _MINSTD_MULTIPLIER % _MINSTD_MODULUS
    pick = position + state % (stop - position)
    order[pick], order[position] = order[position], order[pick]
    return state
