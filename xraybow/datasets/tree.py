"""The files under a folder, found whatever their letter case and without the system's litter."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.datasets.images import SUFFIXES

_LITTER = ("__macosx", "thumbs.db", "desktop.ini")


def walk(folder: Path, _above: frozenset[str] = frozenset()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names, sorted. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    files, folders = list[str](), list[str]()
    with os.scandir(folder) as listing:
        for entry in listing:
            if not entry.name.startswith(".") and entry.name.lower() not in _LITTER:
                (folders if entry.is_dir() else files).append(entry.name)
    yield folder, sorted(files)
    for name in sorted(folders):
        yield from walk(folder / name, _above | {real})


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def key(name: str) -> str:
    """Names that Windows or macOS would take for the same file have one key."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).lower()


class Tree:
    """`folders` lists each folder's files, under the keys of its path from `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders = {
            self.parts(at): [at / n for n in names] for at, names in walk(root) if names
        }

    def files(self, *folder: str, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
        """The images, or the files of these types, directly in a folder."""
        return [p for p in self.folders.get(folder, ()) if p.suffix.lower() in suffixes]

    def by_stem(self, *folder: str, suffixes: Collection[str] = SUFFIXES) -> dict[str, Path]:
        """`files` by the keys of their stems."""
        return {key(path.stem): path for path in self.files(*folder, suffixes=suffixes)}

    def everywhere(self, suffixes: Collection[str], depth: int = 99) -> list[Path]:
        """`files` of every folder down to this depth."""
        near = (folder for folder in self.folders if len(folder) <= depth)
        return [path for folder in near for path in self.files(*folder, suffixes=suffixes)]

    def parts(self, path: Path) -> tuple[str, ...]:
        """The keys of a path from the root."""
        return tuple(map(key, path.parts[len(self.root.parts) :]))

    def image(self, name: str, hints: Collection[str] = ()) -> Path:
        """The one image that an annotation means by `name`, with or without folders and type.

        Of several, it is the one that shares most of those folders, and then of `hints`.
        """
        *folders, last = key(name.strip()).split("/")
        found = self._images.get(last, [])
        if len(found) > 1:

            def likeness(path: Path) -> tuple[int, int, int]:
                parts = self.parts(path)[:-1]
                hinted = sum(hint in parts for hint in hints)
                return (
                    sum(takewhile(bool, map(str.__eq__, parts[::-1], folders[::-1]))),
                    hinted,
                    -len(parts),
                )

            best = max(map(likeness, found))
            found = [path for path in found if likeness(path) == best]
        if len(found) > 1:
            raise InputError(f"{name!r} could be {found[0]} or {found[1]}")
        if not found:
            raise InputError(f"there is no image named {name!r}")
        return found[0]

    @cached_property
    def _images(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in self.everywhere(SUFFIXES):
            named[key(path.name)].append(path)
            named[key(path.stem)].append(path)
        return named
