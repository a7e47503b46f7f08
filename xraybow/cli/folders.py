"""Where a command writes. What an earlier run wrote there is kept."""

import itertools
import os
import shutil
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from xraybow.core.errors import InputError

_MARKER = ".xraybow"


def output_folder(options: Namespace, results: Sequence[str]) -> Path:
    """`--out`, or else the first folder in runs/ that holds none of these results."""
    numbered = (Path("runs", f"{options.command}-{n}") for n in itertools.count(1))
    folder = options.out or next(path for path in numbered if not _present(path, results))
    if next(path for path in (folder, *folder.parents) if path.exists()).is_file():
        raise InputError(f"{folder}: a file is in the way of this folder")
    return folder


def set_aside(folder: Path, results: Sequence[str]) -> None:
    """Move what this run would overwrite into a numbered folder under `earlier`."""
    if earlier := _present(folder, results):
        numbered = (folder / "earlier" / str(n) for n in itertools.count(1))
        shelf = next(path for path in numbered if not path.exists())
        shelf.mkdir(parents=True)
        for path in earlier:
            path.rename(shelf / path.name)
        print(f"Moved the earlier results to {shelf}")


@contextmanager
def checkpoints(folder: Path) -> Iterator[Path]:
    """A place in `folder` for a training run's checkpoints, deleted once the block succeeds.

    A marker file tells a killed run's checkpoints from a user's folder of the same name.
    """
    names = (".checkpoints" + f"-{n}" * (n > 1) for n in itertools.count(1))
    places = (folder / name for name in names)
    place = next(path for path in places if (path / _MARKER).exists() or not path.exists())
    place.mkdir(parents=True, exist_ok=True)
    (place / _MARKER).touch()
    try:
        yield place
    except BaseException:
        if os.listdir(place) == [_MARKER]:  # there is nothing to resume from
            shutil.rmtree(place)
        raise
    shutil.rmtree(place, ignore_errors=True)


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).exists()]
