"""The one level of parallelism: independent items on threads, results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from operator import length_hint
from typing import Any, TypeVar

import cv2
import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from xraybow.core.errors import needing_extra, reading

T = TypeVar("T")
R = TypeVar("R")

_QUEUED = 8  # items for each worker
_MOST_HELPERS = 3
_CONNECT_SECONDS = 10
_client: ContextVar[Any] = ContextVar("client", default=None)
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


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the work on scans to the Dask scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    with needing_extra("dask", "a cluster"):
        from distributed import Client
    with reading(f"the scheduler {address}", ValueError):
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)
        client.close()


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    n_jobs: int = -1,
    title: str | None = None,
    remote: bool = False,
) -> list[R]:
    """Apply `function` to each item, on `n_jobs` threads (-1: one per core).

    Work that is `remote` needs little but files, and goes to the `cluster` if there is one.
    """
    return list(parallel_stream(function, items, n_jobs, title, remote))


def parallel_stream(
    function: Callable[[T], R],
    items: Iterable[T],
    n_jobs: int = -1,
    title: str | None = None,
    remote: bool = False,
) -> Generator[R]:
    """`parallel_map` in constant memory."""
    if remote and (client := _client.get()):
        # A task, unlike scattered data, is run again when the worker that holds it dies.
        shared = client.submit(lambda: function, pure=False)
        submit = partial(client.submit, _called, shared, pure=False)
        return _ahead(submit, items, _QUEUED * max(sum(client.nthreads().values()), 1), title)
    threads = min(joblib.effective_n_jobs(n_jobs), length_hint(items, 2**31))
    return _on_threads(function, items, threads if threads > 1 else 0, title)


def prefetched(
    function: Callable[[T], R], items: Sequence[T], n_jobs: int = -1, title: str | None = None
) -> Iterator[R]:
    """Results for a caller that keeps one core busy, made a little ahead on the other cores."""
    helpers = min(joblib.effective_n_jobs(n_jobs) - 1, _MOST_HELPERS)
    return _on_threads(function, items, helpers, title)


def _on_threads(
    function: Callable[[T], R], items: Iterable[T], threads: int, title: str | None
) -> Generator[R]:
    """With no threads, on the caller's. joblib's pool polls, which costs 10 ms a call."""
    with single_threaded_libraries():
        if not threads:
            yield from map(function, _counted(items, title))
            return
        pool = ThreadPoolExecutor(threads)
        try:
            yield from _ahead(lambda x: pool.submit(function, x), items, _QUEUED * threads, title)
        finally:
            pool.shutdown(cancel_futures=True)


def _ahead(
    submit: Callable[[T], Any], items: Iterable[T], count: int, title: str | None
) -> Generator[Any]:
    """The results of the submitted items, in order, with `count` more always under way."""
    futures: deque[Any] = deque()
    for item in _counted(items, title):
        futures.append(submit(item))
        if len(futures) > count:
            yield futures.popleft().result()
    yield from (future.result() for future in futures)


def _counted(items: Iterable[T], title: str | None) -> Iterator[T]:
    with progress(title, length_hint(items) or None) as bar:
        for item in items:
            yield item
            bar.update()


def _called(function: Callable[[T], R], item: T) -> R:
    return function(item)
