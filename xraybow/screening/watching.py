"""Screening files as a scanner writes them.

File events say at once what has changed. Network shares send none, so the folders are also listed
now and then. A bag is screened once it is whole and its files are closed and still. If it cannot
be read then, its files may be unfinished: it is reported only once they have not changed for
`patience` seconds.
"""

import os
import queue
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

from xraybow.core.errors import InputError
from xraybow.core.scan import Scan
from xraybow.datasets.images import read_image
from xraybow.screening import listing
from xraybow.screening.grouping import Grouper, Item
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.journal import Journal, Result, Screened
from xraybow.screening.verdict import NOT_SCREENED

# In seconds: how long a file must be still after an event, and after a listing showed it changed.
_STILL_AFTER_EVENT, _STILL_AFTER_LISTING = 0.05, 1.0
_TICK = 0.02
_LISTING_INTERVAL, _REST_PER_FILE = 1.0, 0.0005
_PARTIAL_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".tmp", ".temp")


@dataclass
class _Pending:
    """When a file without a verdict last changed, and when to look at it next."""

    changed: float
    due: float
    tried: bool = False


class _Events(FileSystemEventHandler):
    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[FileSystemEvent] = queue.SimpleQueue()

    def dispatch(self, event: FileSystemEvent) -> None:
        if not event.is_directory:
            self.queue.put(event)


class Inbox:
    """The files under some folders that wait for a verdict."""

    def __init__(self, roots: Sequence[Path], spec: InputSpec, patience: float) -> None:
        self._roots = [root.absolute() for root in roots]
        self._shown = list(roots) if len(roots) > 1 else [Path()]
        self._views = spec.views[1]
        # A single-view model cannot know how many views to wait for.
        self._grouper = Grouper(spec, join_views=False)
        self._patience = patience
        self._pending: dict[Path, dict[str, _Pending]] = defaultdict(dict)
        self._open: Counter[Path] = Counter()
        self._events = _Events()
        self._unreadable: list[Item] = []
        self._next_listing = 0.0
        # On disk, so that memory does not grow with the number of files.
        self._stamps = sqlite3.connect("", isolation_level=None)
        self._stamps.executescript(
            "pragma journal_mode = off; create table stamps (path blob primary key, stamp text)"
        )

    def screened(
        self,
        journal: Journal,
        screen: Callable[[Item], Result],
        stop: threading.Event,
        n_jobs: int = -1,
    ) -> Generator[Screened]:
        """Each bag's result, until `stop` is set. It is recorded once the caller has taken it."""
        observer = Observer()
        with suppress(OSError):  # where the system is out of watches, listing alone serves
            for root in self._roots:
                observer.schedule(self._events, str(root), recursive=True)
            observer.start()
        try:
            with closing(self._stamps):
                steps = self._listing()
                while not stop.is_set():
                    self._take_events(_TICK)
                    until = time.monotonic() + _TICK  # a long listing must not hold up a new file
                    while self._next_listing <= time.monotonic() < until:
                        next(steps)
                    yield from self._screen_ready(journal, screen, stop, n_jobs)
        finally:
            observer.stop()

    def _screen_ready(
        self, journal: Journal, screen: Callable[[Item], Result], stop: threading.Event, n_jobs: int
    ) -> Iterator[Screened]:
        started = time.monotonic()
        ready, self._unreadable = [*self._unreadable, *self._ready(started)], []
        held: set[Path] = set()
        for new in journal.changed(screen, ready, n_jobs) if ready else ():
            self._take_events()
            if self._may_be_unfinished(new, started):
                held.update(new.item.paths)
            else:
                yield new
                journal.record(new)
            if stop.is_set():
                return
        for path in (path for item in ready for path in item.paths):
            state = self._pending[path.parent].get(path.name)
            if state is None or state.changed > started:
                continue
            if path in held:
                state.tried, state.due = True, state.changed + self._patience
            else:
                del self._pending[path.parent][path.name]
                self._open.pop(path, None)

    def _may_be_unfinished(self, new: Screened, started: float) -> bool:
        paths = new.item.paths
        if any([self._restamp(path, _STILL_AFTER_EVENT) for path in paths]):
            return True
        if (changed := self._last_change(paths)) > started:
            return True
        if new.result.verdict.status != NOT_SCREENED or started >= changed + self._patience:
            return False
        return not all(map(_is_readable, paths))

    def _ready(self, now: float) -> Iterator[Item]:
        """The bags that are whole and still, or that have used up our patience."""
        for folder, states in list(self._pending.items()):
            if not states:
                del self._pending[folder]
            elif any(state.due <= now for state in states.values()):
                yield from self._ready_in(folder, states, now)

    def _ready_in(self, folder: Path, states: dict[str, _Pending], now: float) -> Iterator[Item]:
        for name in [name for name in states if not os.path.lexists(folder / name)]:
            del states[name]
        items = list(self._items(folder, list(states)))
        for name in states.keys() - {path.name for item in items for path in item.paths}:
            del states[name]  # litter, by its content
        overdue: set[Path] = set()
        for item in items:
            own = [states[path.name] for path in item.paths]
            deadline = self._last_change(item.paths) + self._patience
            if now >= deadline and not self._is_whole(item):
                overdue.update(item.paths)
            elif now >= deadline:
                yield item
            elif not self._is_whole(item) or all(state.tried for state in own):
                for state in own:
                    state.due = deadline
            elif all(s.tried or s.due <= now for s in own) and not self._in_use(item):
                yield item
        if overdue:
            yield from self._with_earlier_files(folder, overdue, states)

    def _with_earlier_files(
        self, folder: Path, overdue: set[Path], states: dict[str, _Pending]
    ) -> Iterator[Item]:
        """A view that comes very late, or is written anew, belongs with its bag's other views."""
        names = next(listing.walk(folder, Counter())).names or list(states)
        return (item for item in self._items(folder, names) if overdue.intersection(item.paths))

    def _items(self, folder: Path, names: list[str]) -> Iterator[Item]:
        return self._grouper.items(folder, names, self._shown_as(folder), Counter())

    def _shown_as(self, folder: Path) -> Path:
        pairs = zip(self._roots, self._shown)
        return next(shown / folder.relative_to(r) for r, shown in pairs if folder.is_relative_to(r))

    def _is_whole(self, item: Item) -> bool:
        to_be_renamed = any(path.name.lower().endswith(_PARTIAL_SUFFIXES) for path in item.paths)
        return not item.fault and len(item.scan.views) >= self._views and not to_be_renamed

    def _in_use(self, item: Item) -> bool:
        return any(self._open[path] > 0 for path in item.paths)

    def _last_change(self, paths: Sequence[Path]) -> float:
        states = (self._pending[path.parent].get(path.name) for path in paths)
        return max((state.changed for state in states if state), default=-self._patience)

    def _take_events(self, wait: float = 0) -> None:
        with suppress(queue.Empty):
            self._take(self._events.queue.get(timeout=wait))
            for _ in range(self._events.queue.qsize()):
                self._take(self._events.queue.get_nowait())

    def _take(self, event: FileSystemEvent) -> None:
        path, kind = Path(os.fsdecode(event.src_path)), event.event_type
        if listing.is_litter(path.name) and kind != "moved":
            return
        if kind == "opened":
            self._open[path] += 1
            return
        if kind.startswith("closed") and self._open[path] > 1:
            self._open[path] -= 1
        elif kind not in ("created", "modified"):
            self._open.pop(path, None)
        if kind in ("moved", "deleted"):
            self._stamps.execute("delete from stamps where path = ?", [os.fsencode(path)])
            path = Path(os.fsdecode(event.dest_path or path))
        if kind != "closed_no_write" and self._is_wanted(path):
            self._restamp(path, _STILL_AFTER_EVENT)

    def _is_wanted(self, path: Path) -> bool:
        root = next((root for root in self._roots if path.is_relative_to(root)), None)
        if root is None or listing.is_litter(path.name):
            return False
        folders = path.parents[: len(path.parts) - len(root.parts) - 1]
        return not any(map(listing.is_litter_folder, folders))

    def _listing(self) -> Iterator[None]:
        """List the folders again and again, a file at each step, with rests between the rounds."""
        while True:
            count = 0
            for root in self._roots:
                for folder, names, fault in listing.walk(root, Counter()):
                    if fault:
                        scan = Scan(self._shown_as(folder).as_posix(), ())
                        self._unreadable.append(Item(scan, fault=f"{folder}: {fault}"))
                    count += len(names)
                    for name in names:
                        self._restamp(folder / name, _STILL_AFTER_LISTING)
                        yield
            self._next_listing = time.monotonic() + max(_LISTING_INTERVAL, count * _REST_PER_FILE)
            yield

    def _restamp(self, path: Path, still_for: float) -> bool:
        """Whether the file has changed since it was last seen. If so, it waits for a verdict."""
        try:
            status = path.stat() if path.exists() else path.lstat()
        except OSError:
            return False
        stamp = str((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        changed = self._stamps.execute(
            "insert into stamps values (:path, :stamp) "
            "on conflict (path) do update set stamp = :stamp where stamp != :stamp",
            {"path": os.fsencode(path), "stamp": stamp},
        ).rowcount
        now, states = time.monotonic(), self._pending[path.parent]
        if changed:
            states[path.name] = _Pending(now, now + still_for)
        elif path.name in states and not states[path.name].tried:
            states[path.name].due = min(states[path.name].due, now + still_for)
        return bool(changed)


def _is_readable(path: Path) -> bool:
    try:
        read_image(path)
    except InputError:
        return False
    return True
