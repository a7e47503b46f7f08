"""Every file under a folder, sorted into those to screen and known litter."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from xraybow.datasets.images import SUFFIXES

MARKER = ".xraybow"
"""A file by this name marks a folder that xraybow made for its own output."""
_MARKERS = (MARKER, "model-labelled.csv")
_LITTER_SUFFIXES = (
    ".txt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".names", ".cache",
    ".md", ".html", ".svg", ".log", ".ini", ".cfg", ".py", ".ipynb", ".md5", ".sha256",
    ".db", ".sqlite", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal", ".xbow",
)  # fmt: skip
_LITTER_FILES = ("readme", "license", "licence", "icon\r", "dicomdir")
_LITTER_FOLDERS = (
    "__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found",
    ".appledouble", ".cache", ".fseventsd", ".git", ".hg", ".ipynb_checkpoints", ".spotlight-v100",
    ".svn", ".thumbnails", ".trash", ".trashes", ".venv",
)  # fmt: skip


class Folder(NamedTuple):
    """A folder and the names of its files to screen, or why it cannot be listed."""

    path: Path
    names: list[str]
    fault: str | None = None


def walk(
    root: Path, litter: Counter[str], _above: frozenset[str] = frozenset()
) -> Iterator[Folder]:
    """Each folder, in order. Links are followed, but not in circles. `litter` counts the rest."""
    real = os.path.realpath(root)
    if real in _above:
        return
    files, folders = list[str](), list[str]()
    try:
        with os.scandir(root) as entries:
            for entry in entries:
                (folders if _is_folder(entry) else files).append(entry.name)
    except OSError as error:
        yield Folder(root, [], error.strerror)
        return
    wanted = sorted(name for name in files if not is_litter(name))
    litter["file"] += len(files) - len(wanted)
    below = [root / name for name in sorted(folders) if not is_litter_folder(root / name)]
    litter["folder"] += len(folders) - len(below)
    yield Folder(root, wanted)
    for folder in below:
        yield from walk(folder, litter, _above | {real})


def is_litter(name: str) -> bool:
    """Whether a file's name shows it to be an annotation, a note or the system's own."""
    name = name.lower()
    if name.startswith("."):
        return name.startswith("._") or not name.endswith(SUFFIXES)
    return name.endswith(_LITTER_SUFFIXES) or name in _LITTER_FILES


def is_litter_folder(path: Path) -> bool:
    """Whether a folder is the system's own, or holds xraybow's output."""
    return path.name.lower() in _LITTER_FOLDERS or is_output(path)


def is_output(path: Path) -> bool:
    """Whether xraybow made this folder for overlays, labels, reports or checkpoints."""
    if any(os.path.isfile(path / marker) for marker in _MARKERS):
        return True
    if path.name != "overlays":
        return False
    # Those of a report are not marked, nor those of xraybow 0.2, whose journals had shorter names.
    old_journals = path.parent.glob(f"journal-{'?' * 12}.sqlite")
    return os.path.isfile(path.parent / "report.html") or any(old_journals)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed is reported when it is opened
        return False
