"""Running a model over any number of scans, with a journal that lets a killed run carry on."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from xraybow._runtime.parallel import parallel_stream
from xraybow.core.errors import InputError
from xraybow.core.scan import Detection, Scan
from xraybow.screening.inputs import Item


class Result(NamedTuple):
    """One scan's detections and best score for each class, or why it was not screened."""

    name: str
    files: list[str]
    scores: list[float | None]
    detections: list[Detection]
    fault: str | None = None


def screen(model: Any, min_score: float, item: Item) -> Result:
    """Apply a detector or a classifier to one scan."""
    scan, files = item.scan, [view.file_name for view in item.scan.views]
    try:
        if item.fault:
            raise InputError(item.fault)
        model.input_spec_.require_views(scan)
        if not hasattr(model, "detect"):
            return Result(scan.name, files, model.decision_function([scan])[0].tolist(), [])
        (found,) = model.detect(model.input_spec_.validated(scan))
    except InputError as error:
        return Result(scan.name, files, [], [], str(error))
    scores = [max((d.score for d in found if d.label == c), default=None) for c in model.classes_]
    return Result(scan.name, files, scores, [each for each in found if each.score >= min_score])


class Journal:
    """Results by scan, in an SQLite file that one run at a time can use."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._base = sqlite3.connect(path, timeout=0, isolation_level=None)
        try:
            self._base.executescript(
                """pragma locking_mode = exclusive; pragma journal_mode = wal;
                pragma synchronous = normal;
                create table if not exists results
                    (scan text primary key, position integer, done integer, result text);
                create index if not exists in_order on results (position);"""
            )
        except sqlite3.DatabaseError as error:
            self._base.close()
            raise InputError(f"{path}: in use by another run, or damaged ({error})") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._base.close()

    def run(
        self, model: Any, items: Iterable[Item], min_score: float = -math.inf, n_jobs: int = -1
    ) -> Iterator[tuple[Scan, Result]]:
        """Screen and record the items that have no good result yet. Yields each before it is
        recorded, so whatever the caller does with it is not lost either."""
        self._base.execute("update results set position = null")

        def unfinished() -> Iterator[tuple[str, int, Item]]:
            for position, item in enumerate(items):
                key, renumber = _key(item.scan), "update results set position = ?"
                found = self._base.execute(f"{renumber} where scan = ? and done", [position, key])
                if not found.rowcount:
                    yield key, position, item

        work = partial(_screen_numbered, model, min_score)
        for key, position, scan, result in parallel_stream(
            work, unfinished(), n_jobs, "screening", remote=True
        ):
            yield scan, result
            found = [(d.label, d.score, [*d.boxes.items()], d.box_3d) for d in result.detections]
            text = json.dumps(result._replace(detections=found))  # type: ignore[arg-type]
            self._base.execute(
                "insert or replace into results values (?, ?, ?, ?)",
                [key, position, not result.fault, text],
            )

    def results(self) -> Iterator[Result]:
        """Those of the last `run`'s items, in their order."""
        query = "select result from results where position is not null order by position"
        for (text,) in self._base.execute(query):
            name, files, scores, found, fault = json.loads(text)
            detections = [Detection(name, c, s, dict(boxes), solid) for c, s, boxes, solid in found]
            yield Result(name, files, scores, detections, fault)


def _screen_numbered(
    model: Any, min_score: float, task: tuple[str, int, Item]
) -> tuple[str, int, Scan, Result]:
    key, position, item = task
    return key, position, item.scan, screen(model, min_score, item)


def _key(scan: Scan) -> str:
    """A file that has changed since it was screened is another scan."""
    paths = [path for view in scan.views for path in view.files.values()]
    return json.dumps([scan.name, [str(path) for path in paths[:1]], scan.stamps()])
