"""The one level of parallelism: independent items on threads, results in order."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from operator import length_hint
from typing import Any

import cv2
import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from xraybow.core.errors import InputError, needing_extra, reading

_QUEUED = 8  # items for each worker
_CONNECT_SECONDS, _NO_WORKERS_SECONDS = 10, 20
_LOG_LINE_SECONDS = 30
_LOG_LINE = "{desc}: {n_fmt} of {total_fmt}, {elapsed} so far, {remaining} to go"
_LOG_LINE_WITHOUT_TOTAL = "{desc}: {n_fmt}, {elapsed} so far"
_client: ContextVar[Any] = ContextVar("client", default=None)
_progress_log: ContextVar[_ProgressLog | None] = ContextVar("progress_log", default=None)


class _ProgressLog:
    """Stands in for a terminal, and passes one of the bars' updates on to a log now and then."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def write(self, text: str) -> None:
        if text.strip() and time.monotonic() - self._last_line >= _LOG_LINE_SECONDS:
            self._last_line = time.monotonic()
            print(text.strip(), file=sys.stderr, flush=True)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show each long step on standard error: as a bar on a terminal, and otherwise as lines."""
    token = _progress_log.set(_ProgressLog())
    try:
        yield
    finally:
        _progress_log.reset(token)


def progress(title: str | None, total: int | None = None) -> tqdm:
    """A bar that shows only inside `progress_bars`, and only with a title."""
    log = _progress_log.get()
    if title is None or log is None or sys.stderr.isatty():
        return tqdm(desc=title, total=total, leave=False, disable=title is None or log is None)
    line = _LOG_LINE if total else _LOG_LINE_WITHOUT_TOTAL
    return tqdm(desc=title, total=total, leave=False, file=log, bar_format=line, position=0)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _ThreadLimits:
    """The limits hold for the whole process: the first user sets them, and the last lifts them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a collected generator may leave while another enters
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
                self._undo.enter_context(_thread_pools().select(user_api="blas").limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_thread_limits = _ThreadLimits()


def single_threaded_libraries() -> AbstractContextManager[None]:
    """Keep BLAS and OpenCV from starting threads beneath ours."""
    return _thread_limits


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
        _require_workers(client)
        yield
    finally:
        _client.reset(token)
        client.close()


def _require_workers(client: Any) -> None:
    """Without workers, Dask would wait for ever."""
    deadline = time.monotonic() + _NO_WORKERS_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            address = client.scheduler.address
            raise InputError(f"the cluster has no workers; start one with: dask worker {address}")
        time.sleep(0.1)


def _remote_result(client: Any, future: Any) -> Any:
    while not future.done():
        try:
            return future.result(timeout=1)
        except TimeoutError:
            _require_workers(client)
    return future.result()


def parallel_map[T, R](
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


def parallel_stream[T, R](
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
        queued = _QUEUED * max(sum(client.nthreads().values()), 1)
        return _ahead(submit, partial(_remote_result, client), items, queued, title)
    threads = min(joblib.effective_n_jobs(n_jobs), length_hint(items, 2**31))
    return _on_threads(function, items, threads if threads > 1 else 0, title)


def _on_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int, title: str | None
) -> Generator[R]:
    """With no threads, on the caller's. joblib's pool polls, which costs 10 ms a call."""
    with single_threaded_libraries():
        if not threads:
            yield from map(function, _counted(items, title))
            return
        pool = ThreadPoolExecutor(threads)

        def submit(item: T) -> Future[R]:
            return pool.submit(function, item)

        try:
            yield from _ahead(submit, Future.result, items, _QUEUED * threads, title)
        finally:
            pool.shutdown(cancel_futures=True)


def _ahead[T](
    submit: Callable[[T], Any],
    result: Callable[[Any], Any],
    items: Iterable[T],
    count: int,
    title: str | None,
) -> Generator[Any]:
    """The results of the submitted items, in order, with `count` more always under way."""
    futures: deque[Any] = deque()
    for item in _counted(items, title):
        futures.append(submit(item))
        if len(futures) > count:
            yield result(futures.popleft())
    yield from map(result, futures)


def _counted[T](items: Iterable[T], title: str | None) -> Iterator[T]:
    with progress(title, length_hint(items) or None) as bar:
        for item in items:
            yield item
            bar.update()


def _called[T, R](function: Callable[[T], R], item: T) -> R:
    return function(item)
