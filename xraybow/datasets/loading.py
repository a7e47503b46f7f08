"""From a folder to a data set: recognise the layout, read it, check it and split it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xraybow.core.coco_ids import Id
from xraybow.core.errors import InputError
from xraybow.core.scan import Dataset, Scan
from xraybow.datasets import duplicates, labels, multiview, split_lists, tolerance, validation
from xraybow.datasets.layouts import LAYOUTS, sixray, yolo_config
from xraybow.datasets.records import Listing, Problem, first_file
from xraybow.datasets.tree import Tree, unwrapped
from xraybow.evaluation.folds import stratified_folds

_TEST_FOLDS = 5  # one of which is the test split, where the data has none
_PROBLEMS_SHOWN = 5


class Inspection(NamedTuple):
    """As much of a data set as could be read, and all that is wrong with it.

    Parameters
    ----------
    dataset : Dataset
        The scans that could be read.
    layout : str
        The name of the layout that was recognised.
    problems : list of Problem
        Each has a `message`, and is `fatal` if it stops training.
    """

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

    Parameters
    ----------
    path : str or path-like
        The data set's folder, or a YOLO set's YAML file.
    seed : int, default 0
        Draws the test split, if the data has none.
    check_images : bool, default False
        Also decode every image, to find damaged ones and copies.
    n_jobs : int, default -1
        Threads for decoding; -1 is one per core.
    split : bool, default True
        Without it, all scans are training scans, for cross-validation.
    unlabelled_clean : bool, default False
        Take images that have no annotation for clean bags.

    Returns
    -------
    Dataset
        Its `notes` name the records that were left out, and what was assumed or mended.

    Raises
    ------
    InputError
        If the layout is unknown, or more than 5% of the scans or boxes cannot be read.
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
    """Read a data set as `load_dataset` does, but return its problems instead of raising.

    Parameters
    ----------
    path : str or path-like
        The data set's folder, or a YOLO set's YAML file.
    seed : int, default 0
        Draws the test split, if the data has none.
    check_images : bool, default True
        Also decode every image, to find damaged ones and copies.
    n_jobs : int, default -1
        Threads for decoding; -1 is one per core.
    split : bool, default True
        Without it, all scans are training scans.
    unlabelled_clean : bool, default False
        Take images that have no annotation for clean bags.

    Returns
    -------
    Inspection
        The data set, the name of its layout and its problems, the worst first.

    Raises
    ------
    InputError
        If there is no such folder, or its layout is unknown.
    """
    tree = _tree(Path(path))
    listing = Listing(tree.root, unlabelled_clean)
    layout = _read(tree, listing)
    if check_images or (split and _needs_drawing(listing)):
        copies = _leave_out_undecodable(listing, n_jobs)
    else:
        copies = duplicates.copies_by_name([entry.scan for entry in listing.entries])
    scans = duplicates.with_groups([entry.scan for entry in listing.entries], copies)
    tested = _tested(listing, scans, seed) if split else [False] * len(scans)
    train = tuple(scan for scan, is_tested in zip(scans, tested) if not is_tested)
    test = tuple(scan for scan, is_tested in zip(scans, tested) if is_tested)
    _note_leaks(listing, train, test)

    problems = tolerance.judged(listing)
    if any(problem.fatal for problem in problems) and (message := tolerance.lfs_message(tree)):
        problems = [Problem(message, fatal=True)]
    dataset = Dataset(
        name=listing.name or Path(path if Path(path).is_dir() else tree.root).resolve().name,
        classes=tuple(listing.classes),
        train=train,
        test=test,
        simulated=listing.simulated,
        notes=tuple(problem.message for problem in problems if not problem.fatal),
        class_ids=_class_ids(listing, test),
        coco_ids=tuple(listing.coco_ids),
    )
    return Inspection(dataset, layout, problems)


def _tree(path: Path) -> Tree:
    if path.is_dir():
        root = sixray.root_of(path)
        return Tree(root, chosen=path) if root else Tree(unwrapped(path))
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    if path.suffix.lower() not in yolo_config.YAML_SUFFIXES:
        raise InputError(f"{path}: give the data set's folder, not a file")
    return Tree(yolo_config.root_of(path), chosen=path)


def _read(tree: Tree, listing: Listing) -> str:
    """Fill the listing with validated scans. Returns the name of the layout."""
    layout = next((each for each in LAYOUTS if each.recognises(tree)), None)
    if layout is None:
        known = ", ".join(each.NAME for each in LAYOUTS)
        unknown = f"{tree.root}: not a known layout; xraybow reads {known}"
        raise InputError(tolerance.lfs_message(tree) or unknown)
    try:
        layout.read(tree, listing)
        if layout is not multiview:
            split_lists.apply(tree, listing)
            labels.read_manifest(tree, listing)
            _note_unused_images(tree, listing)
            validation.shorten_names(listing)
        validation.require_distinct_names(listing)
        if not listing.entries and not any(problem.left_out for problem in listing.problems):
            raise InputError(f"{tree.root}: looks like {layout.NAME}, but has no scans")
    except InputError as error:
        listing.problems.append(Problem(str(error), fatal=True))
    validation.validate(listing)
    return layout.NAME


def _note_unused_images(tree: Tree, listing: Listing) -> None:
    views = (view for entry in listing.entries for view in entry.scan.views)
    used = {path for view in views for path in view.files.values()}
    if unused := [path for path in tree.all_images() if path not in used]:
        listing.note(
            f"{unused[0]}: no annotation or split names this image, so it is not used "
            f"({len(unused):,} in all)"
        )


def _leave_out_undecodable(listing: Listing, n_jobs: int) -> np.ndarray:
    """Decode every image. Returns a number for each remaining scan, which its copies share."""
    copies, faults = duplicates.survey([entry.scan for entry in listing.entries], n_jobs)
    for position, error in faults.items():
        listing.problems.append(Problem(str(error), False, "scan", listing.entries[position].split))
    kept = [position for position in range(len(copies)) if position not in faults]
    listing.entries = [listing.entries[position] for position in kept]
    return copies[kept]


def _annotated_splits(listing: Listing) -> set[str | None]:
    return {entry.split for entry in listing.entries if entry.scan.annotated}


def _needs_drawing(listing: Listing) -> bool:
    annotated = _annotated_splits(listing)
    return bool(annotated) and not annotated & {"val", "test"}


def _tested(listing: Listing, scans: Sequence[Scan], seed: int) -> list[bool]:
    """Whether each scan is in the test split."""
    stated = [entry.split for entry in listing.entries]
    if _needs_drawing(listing):
        listing.note(
            f"{listing.root}: has no test split, so a fifth of the scans were drawn for one, with "
            f"seed {seed}; a bag's views and copies stay together"
        )
        folds = stratified_folds(scans, _TEST_FOLDS, seed)
        return [bool(fold == 0) or split == "test" for fold, split in zip(folds, stated)]
    annotated = _annotated_splits(listing)
    if "val" in annotated:
        role = "joins the training split" if "test" in annotated else "is the test split"
        listing.note(f"{listing.root}: the validation split {role}")
    test_splits = {"test"} if "test" in annotated else {"test", "val"}
    return [split in test_splits for split in stated]


def _note_leaks(listing: Listing, train: Sequence[Scan], test: Sequence[Scan]) -> None:
    trained = {scan.group: scan for scan in train if scan.group is not None}
    for scan in test:
        if scan.group in trained:
            listing.note(
                f"{first_file(scan)}: a duplicate of the training image "
                f"{first_file(trained[scan.group])}, or of its series, so scores are optimistic"
            )


def _class_ids(listing: Listing, test: Sequence[Scan]) -> dict[str, Id]:
    """The ids of the COCO file that lists the test images. Other classes count on from those."""
    probe = first_file(test[0]).absolute() if test else None
    files = [ids for ids in listing.coco_ids if probe in ids.images] or listing.coco_ids
    ids = dict(files[0].categories) if files else {}
    last = max((number for number in ids.values() if isinstance(number, int)), default=0)
    others = [label for label in listing.classes if label not in ids]
    return ids | {label: number for number, label in enumerate(others, last + 1)}
