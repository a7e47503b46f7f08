"""The one level of parallelism: independent items on threads, results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import cv2
import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from xraybow.errors import needing_extra, reading

T = TypeVar("T")
R = TypeVar("R")

_ROUND = 32  # items for each worker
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
    with reading(f"the scheduler {address}"):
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
    if remote and _client.get():
        return list(parallel_stream(function, items, n_jobs, title))
    with progress(title, len(items)) as bar:
        return _apply(function, items, n_jobs, bar)


def parallel_stream(
    function: Callable[[T], R], items: Iterable[T], n_jobs: int = -1, title: str | None = None
) -> Iterator[R]:
    """A `remote` `parallel_map` in constant memory."""
    remaining = iter(items)
    with progress(title, len(items) if isinstance(items, Sized) else None) as bar:
        if client := _client.get():
            # A task, unlike scattered data, is run again when the worker that holds it dies.
            shared = client.submit(lambda: function, pure=False)
            submit = partial(client.submit, _called, shared, pure=False)
            yield from _ahead(
                submit, remaining, _ROUND * max(sum(client.nthreads().values()), 1), bar
            )
        else:
            while chunk := list(islice(remaining, _ROUND * joblib.effective_n_jobs(n_jobs))):
                yield from _apply(function, chunk, n_jobs, bar)


def prefetched(
    function: Callable[[T], R], items: Sequence[T], n_jobs: int = -1, title: str | None = None
) -> Iterator[R]:
    """Results for a caller that keeps one core busy, made a little ahead on the other cores."""
    helpers = min(joblib.effective_n_jobs(n_jobs) - 1, _MOST_HELPERS)
    with (
        single_threaded_libraries(),
        progress(title, len(items)) as bar,
        ThreadPoolExecutor(max(helpers, 1)) as pool,
    ):
        yield from _ahead(lambda item: pool.submit(function, item), items, 3 * helpers, bar)


def _ahead(submit: Callable[[T], Any], items: Iterable[T], count: int, bar: tqdm) -> Iterator[Any]:
    """The results of the submitted items, in order, with `count` more always under way."""
    futures: deque[Any] = deque()
    for item in items:
        futures.append(submit(item))
        if len(futures) > count:
            yield futures.popleft().result()
            bar.update()
    yield from (future.result() for future in futures)


def _called(function: Callable[[T], R], item: T) -> R:
    return function(item)


def _apply(function: Callable[[T], R], items: Sequence[T], n_jobs: int, bar: tqdm) -> list[R]:
    results = []
    with single_threaded_libraries():
        # joblib's pool takes longer to start than one scan takes to search.
        jobs = n_jobs if len(items) > 1 else 1
        workers = joblib.Parallel(jobs, prefer="threads", return_as="generator")
        for result in workers(joblib.delayed(function)(item) for item in items):
            results.append(result)
            bar.update()
    return results
