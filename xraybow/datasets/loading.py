"""From a folder to a data set: recognise the layout, read it, check it and split it."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Dataset, Scan
from xraybow.datasets import multiview, validation
from xraybow.datasets.duplicates import survey, with_groups
from xraybow.datasets.layouts import LAYOUTS
from xraybow.datasets.records import Listing, Problem
from xraybow.datasets.tree import Tree
from xraybow.evaluation.folds import stratified_folds

_TEST_FOLDS = 5  # one of which is the test split, where the data has none
_PROBLEMS_SHOWN = 5


class Inspection(NamedTuple):
    """As much of a data set as could be read, and all that is wrong with it."""

    dataset: Dataset
    layout: str
    problems: list[Problem]


def load_dataset(
    path: str | PathLike[str],
    seed: int = 0,
    check_images: bool = False,
    n_jobs: int = -1,
    split: bool = True,
    unlabelled_clean: bool = False,
) -> Dataset:
    """Read a data set in any known layout. Images are read when they are used.

    Problems that would lose or corrupt a label raise `InputError`. The others are in the
    data set's `notes`.

    Parameters
    ----------
    seed : draws the test split, if the data has none.
    check_images : also decode every image, to find broken ones and duplicates.
    split : without it, all scans are training scans, for cross-validation.
    """
    dataset, _, problems = inspect_dataset(
        path, seed, check_images, n_jobs, split, unlabelled_clean
    )
    fatal = [problem.message for problem in problems if problem.fatal]
    if len(fatal) > _PROBLEMS_SHOWN:
        more = f"and {len(fatal) - _PROBLEMS_SHOWN:,} more; `xraybow inspect` lists them all"
        fatal[_PROBLEMS_SHOWN:] = [more]
    if fatal:
        raise InputError("\n  ".join(fatal))
    return dataset


def inspect_dataset(
    path: str | PathLike[str],
    seed: int = 0,
    check_images: bool = True,
    n_jobs: int = -1,
    split: bool = True,
    unlabelled_clean: bool = False,
) -> Inspection:
    """Like `load_dataset`, but returns the problems instead of raising."""
    listing, layout = _read(Path(path))
    if unlabelled_clean:
        listing.entries = [entry._replace(scan=_as_clean(entry.scan)) for entry in listing.entries]
    scans, groups = [replace(e.scan, group=e.group) for e in listing.entries], {}
    splits = _given_splits(listing) if split else ["train"] * len(scans)
    if check_images or splits is None:
        copies, faults = survey(scans, n_jobs)
        listing.problems += [Problem(str(fault), True) for fault in faults.values()]
        scans = with_groups(scans, copies)
        numbers = np.unique([scan.group or scan.name for scan in scans], return_inverse=True)[1]
        groups = {scan.name: number for scan, number in zip(scans, numbers.tolist())}
        if splits is None:
            splits = np.where(stratified_folds(scans, _TEST_FOLDS, seed, numbers), "train", "test")
            listing.note(
                f"{path}: has no test split, so a fifth of the scans were drawn for one, with "
                f"seed {seed}; a bag's views and duplicate images stay together"
            )
        _note_leaks(listing, splits, copies)
    train, test = (tuple(s for s, at in zip(scans, splits) if at == n) for n in ("train", "test"))
    name, classes = listing.name or listing.root.resolve().name, tuple(listing.classes)
    problems = list(dict.fromkeys(listing.problems))
    notes = tuple(problem.message for problem in problems if not problem.fatal)
    dataset = Dataset(
        name, classes, train, test, listing.simulated, notes, listing.class_ids, groups
    )
    return Inspection(dataset, layout, problems)


def _read(path: Path) -> tuple[Listing, str]:
    if not path.is_dir():
        advice = "give the data set's folder, not a file" if path.exists() else "no such folder"
        raise InputError(f"{path}: {advice}")
    with reading(path):
        tree = Tree(path)
    layout = next((each for each in LAYOUTS if each.recognises(tree)), None)
    if layout is None:
        names = ", ".join(each.NAME for each in LAYOUTS)
        raise InputError(f"{path}: not a known layout; xraybow reads {names}")
    listing = Listing(path)
    with listing.record():
        layout.read(tree, listing)
    if not listing.entries and not listing.problems:
        raise InputError(f"{path}: looks like {layout.NAME}, but has no scans")
    validation.require_distinct_names(listing)
    if layout is not multiview:
        validation.shorten_names(listing)
    validation.mend(listing)
    return listing, layout.NAME


def _given_splits(listing: Listing) -> Sequence[str] | np.ndarray | None:
    """`train` or `test` for each scan, unless there is nothing to test on."""
    annotated = {
        entry.split
        for entry in listing.entries
        if any(view.objects is not None for view in entry.scan.views)
    }
    if not annotated & {"val", "test"}:
        return None if annotated else [entry.split or "train" for entry in listing.entries]
    if "val" in annotated:
        role = "joins the training split" if "test" in annotated else "is the test split"
        listing.note(f"{listing.root}: the validation split {role}")
    tested = {"test"} if "test" in annotated else {"test", "val"}
    return ["test" if entry.split in tested else "train" for entry in listing.entries]


def _as_clean(scan: Scan) -> Scan:
    if any(view.objects is not None for view in scan.views):
        return scan
    return replace(scan, views=tuple(replace(view, objects=()) for view in scan.views))


def _note_leaks(listing: Listing, splits: Sequence[str] | np.ndarray, copies: np.ndarray) -> None:
    def file(scan: Scan) -> Path:
        return next(iter(scan.views[0].files.values()))

    rows = list(zip((entry.scan for entry in listing.entries), splits, copies))
    trained = {copy: scan for scan, split, copy in rows if split == "train"}
    for scan, split, copy in rows:
        if split == "test" and copy in trained:
            listing.note(f"{file(scan)}: a duplicate of the training image {file(trained[copy])}")
