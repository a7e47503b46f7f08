"""Where a command writes. No two runs share a folder, and what an earlier run wrote is kept."""

import itertools
import os
import shutil
import sqlite3
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from xraybow.core.errors import InputError, reading
from xraybow.screening.listing import MARKER

_LOCK = ".xraybow-lock"
_claims: ContextVar[ExitStack] = ContextVar("claims")


@contextmanager
def claims() -> Iterator[None]:
    """Hold the folders that `output_folder` gives within the block, until it ends."""
    with ExitStack() as stack:
        token = _claims.set(stack)
        stack.callback(_claims.reset, token)
        yield


def output_folder(options: Namespace, results: Sequence[str], resume: str | None = None) -> Path:
    """`--out`, or else the first folder in runs/ that no other run is using.

    That folder holds none of these results, unless it holds the file to `resume` from.
    """
    if options.out:
        if not _claim(options.out):
            raise InputError(f"{options.out}: another run is writing to this folder")
        return options.out
    numbered = (Path("runs", f"{options.command}-{n}") for n in itertools.count(1))
    free = (p for p in numbered if not _present(p, results) or (resume and (p / resume).exists()))
    return next(filter(_claim, free))


class Shelf:
    """Numbered folders under `earlier`, for the results that a run would overwrite."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        numbered = (folder / "earlier" / str(n) for n in itertools.count(1))
        self._free = (path for path in numbered if not path.exists())
        self._current: Path | None = None

    def place(self, name: str | Path) -> Path:
        """Where a result of this name can be kept."""
        if self._current is None or (self._current / name).exists():
            self._current = made(next(self._free))
        (self._current / name).parent.mkdir(parents=True, exist_ok=True)
        return self._current / name

    def put(self, names: Sequence[str | Path]) -> Path | None:
        """Move these results, if there are any, and return where to."""
        earlier = _present(self._folder, names)
        for path in earlier:
            path.rename(self.place(path.relative_to(self._folder)))
        return self._current if earlier else None


def set_aside(folder: Path, results: Sequence[str]) -> None:
    """Move what this run would overwrite into a numbered folder under `earlier`."""
    if shelf := Shelf(folder).put(results):
        print(f"Moved the earlier results to {shelf}")


def made(folder: Path) -> Path:
    """Make a folder, and mark it as xraybow's own, so that its images are never taken for scans."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    return folder


@contextmanager
def checkpoints(folder: Path) -> Iterator[Path]:
    """A place in `folder` for a training run's checkpoints, deleted once the block succeeds.

    The marker tells a killed run's checkpoints from a user's folder of the same name.
    """
    names = (".checkpoints" + f"-{n}" * (n > 1) for n in itertools.count(1))
    places = (folder / name for name in names)
    place = made(next(path for path in places if (path / MARKER).exists() or not path.exists()))
    try:
        yield place
    except BaseException:
        with suppress(OSError):
            if os.listdir(place) == [MARKER]:  # there is nothing to resume from
                shutil.rmtree(place)
        raise
    shutil.rmtree(place, ignore_errors=True)


def _claim(folder: Path) -> bool:
    """Lock the folder, unless another run has. SQLite's locks are portable, and end with a kill."""
    new = list(itertools.takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    if not (new[-1].parent if new else folder).is_dir():
        raise InputError(f"{folder}: a file is in the way of this folder")
    with reading(f"{folder}: cannot be written to", sqlite3.OperationalError):
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # SQLite would not say why it cannot make the file
            (folder / _LOCK).touch(exist_ok=False)
        lock = sqlite3.connect(folder / _LOCK, timeout=0, isolation_level=None)
        try:
            lock.executescript("pragma journal_mode = off; begin exclusive")
        except sqlite3.OperationalError as error:
            lock.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return False
            raise
    _claims.get(ExitStack()).callback(_release, lock, folder, new)
    return True


def _release(lock: sqlite3.Connection, folder: Path, new: Sequence[Path]) -> None:
    lock.close()
    with suppress(OSError):
        (folder / _LOCK).unlink()
        for path in new:  # a run that wrote nothing leaves nothing
            path.rmdir()


def _present(folder: Path, names: Sequence[str | Path]) -> list[Path]:
    return [folder / name for name in names if (folder / name).exists()]
