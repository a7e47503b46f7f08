"""Running a model over any number of scans, with a journal that lets a killed run carry on."""

import hashlib
import json
import math
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from xraybow._runtime.parallel import parallel_stream
from xraybow.core.errors import InputError
from xraybow.core.scan import Detection
from xraybow.screening.grouping import Item
from xraybow.screening.verdict import NOT_SCREENED, OPAQUE, Verdict, screen_scan

# `position` orders the results of the present inputs, and is null for those that are outdated.
_SCHEMA = """
    pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = normal;
    create table if not exists results (
        id integer primary key, scan text, digest text, screened integer, position integer,
        published integer default 0, result text, checksum integer
    );
    create index if not exists by_scan on results (scan);
    create index if not exists in_order on results (position);
"""
_DISK_ERRORS = (
    sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY,
)  # fmt: skip


class Result(NamedTuple):
    """A bag's verdict, with the files of each view by band."""

    verdict: Verdict
    files: list[dict[str, str]]

    @property
    def paths(self) -> list[Path]:
        """The first file of each view."""
        return [Path(next(iter(bands.values()))) for bands in self.files]


class Screened(NamedTuple):
    """An item's new result, the digest of its files, whether it `replaces` an earlier verdict,
    and how long it took."""

    item: Item
    result: Result
    digest: str
    replaces: bool
    seconds: float


@dataclass(frozen=True)
class Screener:
    """A model with the settings of a run. Boxes below `min_score` are dropped, but for alarms."""

    model: Any
    thresholds: Mapping[str, float | None]
    scale: float | None = None
    min_score: float = -math.inf

    def __call__(self, item: Item) -> Result:
        scan = item.scan
        files = [{b: str(p) for b, p in view.files.items()} for view in scan.views]
        if item.fault:
            names = tuple(view.file_name for view in scan.views)
            return Result(Verdict(scan.name, names, NOT_SCREENED, item.fault), files)
        verdict = screen_scan(self.model, scan, self.thresholds, self.scale)
        kept = [d for d in verdict.detections if d.score >= self.min_score or self.is_alarm(d)]
        return Result(replace(verdict, detections=kept), files)

    def is_alarm(self, found: Detection) -> bool:
        """Whether this box is a reason to stop its bag."""
        threshold = self.thresholds.get(found.label)
        return found.label == OPAQUE or (threshold is not None and found.score > threshold)


class _Task(NamedTuple):
    """An item, its place in the run, and what the journal last said of it."""

    item: Item
    position: int
    row: int | None = None
    digest: str | None = None
    screened: bool = False


class Journal:
    """Results by scan, in an SQLite file that one run at a time can use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._base = sqlite3.connect(path, timeout=0, isolation_level=None)
            try:
                self._base.executescript(_SCHEMA)
            except sqlite3.Error:
                self._base.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._base.close()

    def run(
        self, screen: Callable[[Item], Result], items: Iterable[Item], n_jobs: int = -1
    ) -> Iterator[Screened]:
        """Screen the items whose files have no verdict yet; other results become outdated.

        Each is yielded before it is recorded, so what the caller does with it is not lost either.
        """
        self._execute("update results set position = null")
        tasks = (self._task(item, position) for position, item in enumerate(items))
        for task, new in _screened(screen, tasks, n_jobs, "screening", retry=True):
            if new is None:
                self._execute(
                    "update results set position = ? where id = ?", task.position, task.row
                )
                continue
            yield new
            if not task.screened and new.digest == task.digest:  # another try at the same files
                self._execute("delete from results where id = ?", task.row)
            self.record(new, task.position)

    def changed(
        self, screen: Callable[[Item], Result], items: Sequence[Item], n_jobs: int = -1
    ) -> Iterator[Screened]:
        """Screen the items whose files differ from those last recorded. Records nothing."""
        tasks = [self._task(item, 0) for item in items]
        return (new for _, new in _screened(screen, tasks, n_jobs, None, retry=False) if new)

    def record(self, new: Screened, position: int = 0) -> None:
        """Keep a result. Those of one position stay in the order of their recording."""
        verdict, files = new.result
        found = [(d.label, d.score, [*d.boxes.items()], d.box_3d) for d in verdict.detections]
        text = json.dumps([vars(verdict) | {"detections": found}, files])
        self._execute(
            "insert into results (scan, digest, screened, position, result, checksum) "
            "values (?, ?, ?, ?, ?, ?)",
            _key(new.item),
            new.digest,
            verdict.status != NOT_SCREENED,
            position,
            text,
            zlib.crc32(text.encode()),
        )

    def results(self, latest: bool = False) -> Iterator[Result]:
        """Those that are not outdated, in order; with `latest`, only the last of each name."""
        last = "and id in (select max(id) from results group by scan)" * latest
        return self._select(f"position is not null {last} order by position, id")

    def outdated(self, published: bool) -> Iterator[Result]:
        """The results of files that are gone or have changed, that were published or never were."""
        return self._select(f"position is null and published = {int(published)} order by id")

    def mark_published(self) -> None:
        """Note that every result is now in a table, and forget those that are outdated."""
        self._execute("delete from results where position is null")
        self._execute("update results set published = 1 where not published")

    def _task(self, item: Item, position: int) -> _Task:
        query = "select id, digest, screened from results where scan = ? order by id desc limit 1"
        with self._errors():
            return _Task(item, position, *self._base.execute(query, [_key(item)]).fetchone() or ())

    def _select(self, condition: str) -> Iterator[Result]:
        with self._errors():
            query = f"select cast(result as blob), checksum from results where {condition}"
            for text, checksum in self._base.execute(query):
                if text is None or zlib.crc32(text) != checksum:
                    raise sqlite3.DatabaseError("a checksum is wrong")
                yield _result(*json.loads(text))

    def _execute(self, statement: str, *values: Any) -> None:
        with self._errors():
            self._base.execute(statement, values)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                cause = "in use by another run"
            elif code in _DISK_ERRORS:
                cause = f"cannot be written ({error}); repeat the command once there is room"
            else:
                cause = f"damaged ({error}); delete it, and the scans are screened again"
            raise InputError(f"{self._path}: {cause}") from error


def _screened(
    screen: Callable[[Item], Result],
    tasks: Iterable[_Task],
    n_jobs: int,
    title: str | None,
    retry: bool,
) -> Iterator[tuple[_Task, Screened | None]]:
    def work(task: _Task) -> tuple[_Task, Screened | None]:
        # First the digest: a file that changes in between is then screened again next time.
        digest = _digest(task.item)
        if digest == task.digest and (task.screened or not retry):
            return task, None
        start = time.monotonic()
        result = screen(task.item)
        return task, Screened(task.item, result, digest, task.screened, time.monotonic() - start)

    return parallel_stream(work, tasks, n_jobs, title, remote=True)


def _key(item: Item) -> str:
    return ascii(item.scan.name)


def _digest(item: Item) -> str:
    """Of all that the verdict depends on. A file's size and time would not show every change."""
    scan = item.scan
    settings = [(view.file_name, view.full_scale, view.calibration) for view in scan.views]
    state = hashlib.sha256(ascii([item.fault, scan.geometry, settings]).encode())
    for path in (path for view in scan.views for path in view.files.values()):
        try:
            with path.open("rb") as file:
                state.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            state.update(ascii(error.errno).encode())
    return state.hexdigest()


def _result(fields: dict[str, Any], files: list[dict[str, str]]) -> Result:
    detections = [
        Detection(fields["name"], label, score, dict(boxes), box_3d)
        for label, score, boxes, box_3d in fields["detections"]
    ]
    fields.update(
        files=tuple(fields["files"]), alarms=tuple(fields["alarms"]), detections=detections
    )
    return Result(Verdict(**fields), files)
