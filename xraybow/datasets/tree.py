"""The files under a folder, found whatever their letter case and without the system's litter."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from xraybow.core.errors import InputError, reading
from xraybow.datasets.images import SUFFIXES
from xraybow.datasets.names import exact_split, first_split, key, split_in

Folder = tuple[str, ...]
"""The keys of a folder's path from the root."""

_LITTER = ("__macosx", "thumbs.db", "desktop.ini")
_OUR_RESULTS = ("runs",)


def walk(folder: Path, _above: frozenset[str] = frozenset()) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' names, sorted. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    files, folders = _contents(folder)
    yield folder, files
    for name in folders:
        yield from walk(folder / name, _above | {real})


def unwrapped(folder: Path) -> Path:
    """The folder, or the single one inside it, as unpacking an archive leaves it."""
    files, folders = _contents(folder)
    if files or len(folders) != 1 or exact_split(folders[0]) or (folder / folders[0]).is_symlink():
        return folder
    return unwrapped(folder / folders[0])


def is_image(name: str) -> bool:
    """Whether a file's name has the suffix of an image."""
    return name.lower().endswith(SUFFIXES)


def _shared_start(*paths: Sequence[str]) -> int:
    """How many parts these paths begin with alike."""
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths)))


def _contents(folder: Path) -> tuple[list[str], list[str]]:
    files, folders = list[str](), list[str]()
    with reading(folder), os.scandir(folder) as listing:
        for entry in listing:
            if not entry.name.startswith(".") and entry.name.lower() not in _LITTER:
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(files), sorted(folders)


class Tree:
    """The files under `root`, by folder.

    `chosen` is the file or folder that the user picked, where several could describe the set.
    """

    def __init__(self, root: Path, chosen: Path | None = None) -> None:
        self.root, self.chosen = root, chosen
        self.folders: dict[Folder, list[Path]] = {}
        self._images: dict[Folder, list[Path]] = {}
        for path, names in walk(root):
            folder = self.parts(path)
            if names and folder[:1] != _OUR_RESULTS:
                files = [path / name for name in names]
                self.folders.setdefault(folder, []).extend(files)
                if images := [file for file, name in zip(files, names) if is_image(name)]:
                    self._images.setdefault(folder, []).extend(images)
        self._shared_depth = _shared_start(*self._images)

    @property
    def image_folders(self) -> Collection[Folder]:
        """The folders that directly hold an image."""
        return self._images.keys()

    def images(self, folder: Folder) -> list[Path]:
        """The images directly in a folder."""
        return self._images.get(folder, [])

    def all_images(self) -> list[Path]:
        """The images of every folder."""
        return [path for images in self._images.values() for path in images]

    def files(self, folder: Folder, *suffixes: str) -> list[Path]:
        """The files of these types directly in a folder."""
        return [
            path for path in self.folders.get(folder, ()) if path.name.lower().endswith(suffixes)
        ]

    def find(self, *suffixes: str, depth: int = 99) -> list[Path]:
        """The files of these types in every folder down to this depth."""
        near = (folder for folder in self.folders if len(folder) <= depth)
        return [path for folder in near for path in self.files(folder, *suffixes)]

    def parts(self, path: Path) -> Folder:
        """The keys of a path from the root."""
        return tuple(map(key, path.parts[len(self.root.parts) :]))

    def folder_of(self, path: Path) -> Folder:
        """The folder that holds a file."""
        return tuple(map(key, path.parts[len(self.root.parts) : -1]))

    def split_of(self, folder: Folder) -> str | None:
        """The split that a folder's path names, as `valid` or `test_data` do."""
        # A name such as `test bags`, above every image, tells nothing apart.
        below_shared = folder[self._shared_depth :]
        return first_split(map(exact_split, folder)) or first_split(map(split_in, below_shared))

    def has_image(self, name: str) -> bool:
        """Whether any image has this name or stem."""
        return key(name) in self._by_name

    def image(self, name: str, hints: Collection[str] = ()) -> Path:
        """The one image that an annotation means by `name`, with or without folders and type.

        Of several, it is the one that shares most of those folders, and then of `hints`.
        """
        *folders, last = key(name.strip()).split("/")
        found = self._by_name.get(last, [])
        if split := first_split(map(exact_split, reversed(folders))):
            # Splits may number their images alike, so a missing one has namesakes.
            found = [p for p in found if self.split_of(self.folder_of(p)) in (split, None)]
        if len(found) > 1:
            ranks = [self._likeness(path, folders, hints) for path in found]
            best = max(ranks)
            found = [path for path, rank in zip(found, ranks) if rank == best]
        if len(found) > 1:
            raise InputError(f"{name!r} could be {found[0]} or {found[1]}")
        if not found:
            raise InputError(f"there is no image named {name!r}")
        return found[0]

    def _likeness(self, path: Path, folders: list[str], hints: Collection[str]) -> tuple[int, ...]:
        own = self.folder_of(path)
        shared_ending = _shared_start(own[::-1], folders[::-1])
        return shared_ending, sum(hint in own for hint in hints), -len(own)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        named = defaultdict(list)
        for path in self.all_images():
            name = key(path.name)
            named[name].append(path)
            named[name.rpartition(".")[0]].append(path)
        return named


def by_stem(paths: Collection[Path]) -> dict[str, Path]:
    """Files by the keys of their stems."""
    return {key(path.name).rpartition(".")[0]: path for path in paths}
