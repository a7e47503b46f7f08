"""The one level of parallelism: independent items on threads, results in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import cv2
import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")

_show_progress = ContextVar("show_progress", default=False)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw a progress bar for each long step, when standard error is a terminal."""
    token = _show_progress.set(True)
    try:
        yield
    finally:
        _show_progress.reset(token)


def progress(title: str | None, total: int | None = None) -> tqdm:
    """A bar that draws only inside `progress_bars`, and only with a title."""
    shown = title is not None and _show_progress.get()
    return tqdm(desc=title, total=total, leave=False, disable=None if shown else True)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Keep BLAS and OpenCV from starting threads beneath ours."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


def without_openmp() -> AbstractContextManager:
    """Keep scikit-learn on this thread, where its sums do not depend on the number of cores."""
    # The pools are listed afresh: OpenMP loads with scikit-learn, maybe after `_thread_pools`.
    return ThreadpoolController().limit(limits=1, user_api="openmp")


def parallel_map(
    function: Callable[[T], R], items: Sequence[T], n_jobs: int = -1, title: str | None = None
) -> list[R]:
    """Apply `function` to each item, on `n_jobs` threads (-1: one per core)."""
    results = []
    with single_threaded_libraries(), progress(title, len(items)) as bar:
        workers = joblib.Parallel(n_jobs, prefer="threads", return_as="generator")
        for result in workers(joblib.delayed(function)(item) for item in items):
            results.append(result)
            bar.update()
    return results
