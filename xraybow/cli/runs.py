"""What the commands that train or score share: the data, its splits and the settings."""

import itertools
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xraybow.core.errors import InputError, require_known
from xraybow.core.scan import Dataset, Scan
from xraybow.datasets import load_dataset
from xraybow.evaluation.folds import group_numbers, stratified_folds

_NOTES_SHOWN = 4
_DEMONSTRATION_EFFORT = 0.15  # without data, so that a first try takes under three minutes


def given(**settings: Any) -> dict[str, Any]:
    """The settings that the user gave, so that the library's defaults fill in the rest."""
    return {name: value for name, value in settings.items() if value is not None}


def common_settings(options: Namespace) -> dict[str, Any]:
    """The parameters of every estimator."""
    return given(
        classes=options.classes,
        false_alarm_rate=getattr(options, "false_alarm_rate", None),
        n_jobs=options.jobs,
        random_state=options.seed,
    )


def word_settings(options: Namespace) -> dict[str, Any]:
    """The parameters that the user gave for the paper's bags of words."""
    vocabulary = options.vocabulary
    return given(
        feature=options.feature,
        n_words=options.words,
        per_class=vocabulary and vocabulary == "per-class",
        learned=vocabulary and vocabulary == "learned",
        C=options.C,
        spacing=options.spacing,
    )


def effort(options: Namespace) -> float:
    """That of `--effort`, or the default."""
    return options.effort or (1.0 if options.data else _DEMONSTRATION_EFFORT)


def cache_folder(options: Namespace) -> Path | None:
    """Where features are kept between runs."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return None if options.no_cache else (options.cache or Path(home, "xraybow")).absolute()


def open_data(options: Namespace, training: bool = True) -> Dataset:
    """The data set of `--data`, with the views of `--views`.

    With `--folds`, every scan is in both splits.
    """
    return chosen_part(options, load_data(options, training), training)


def load_data(options: Namespace, training: bool) -> Dataset:
    """The data set of `--data` with all its views, or else simulated bags."""
    if options.data is None:
        from xraybow.simulation import simulate_dataset

        return simulate_dataset(seed=options.seed)
    return load_dataset(
        options.data,
        options.seed,
        check_images=training,
        n_jobs=options.jobs,
        split=not getattr(options, "folds", None),
        unlabelled_clean=getattr(options, "unlabelled_clean", False),
    )


def chosen_part(options: Namespace, data: Dataset, training: bool) -> Dataset:
    """Apply `--views` and `--folds` to the data set, and describe it."""
    pooled = bool(getattr(options, "folds", None))
    data = data.select_views(range(options.views)) if options.views else data
    views = max(len(scan.views) for scan in data)
    sizes = f"{len(data.train):,} training and {len(data.test):,} test scans"
    if pooled:
        sizes = f"{len(data):,} scans in {options.folds} folds"
        data = replace(data, train=tuple(data), test=tuple(data))
    if not data.test or (training and not data.train):
        raise InputError(
            f"{options.data}: there are no {'training' if data.test else 'test'} scans"
        )
    print(f"{title(data)}: {sizes}, {views} view{'s' * (views > 1)}", flush=True)
    for note in data.notes[:_NOTES_SHOWN]:
        print(f"note: {note}", flush=True)
    if len(data.notes) > _NOTES_SHOWN:
        print(f"note: {len(data.notes) - _NOTES_SHOWN:,} more; `xraybow inspect` lists them all")
    return data


def class_ids(classes: Sequence[str], data: Dataset) -> dict[str, int | str]:
    """The data set's number for each class, so that `predict` writes what `detect` does."""
    ids = dict(data.class_ids) or {label: n for n, label in enumerate(data.classes, 1)}
    unused = (number for number in itertools.count(1) if number not in ids.values())
    return {label: ids[label] if label in ids else next(unused) for label in classes}


def scored_classes(options: Namespace, data: Dataset) -> Sequence[str]:
    """Those of `--classes`, or all."""
    for label in options.classes or ():
        require_known("class", label, data.classes)
    return options.classes or data.classes


def folds(options: Namespace, data: Dataset) -> Iterator[tuple[list[Scan], list[Scan]]]:
    """The training and test scans of each of `--folds`. Copies and series share a fold."""
    if (distinct := len(set(group_numbers(data.test)))) < options.folds:
        raise InputError(f"{distinct} distinct scans cannot make {options.folds} folds")
    numbers = stratified_folds(data.test, options.folds, options.seed)
    for fold in range(options.folds):
        print(f"Fold {fold + 1} of {options.folds}", flush=True)
        yield (
            [scan for scan, number in zip(data.test, numbers) if number != fold],
            [scan for scan, number in zip(data.test, numbers) if number == fold],
        )


def title(data: Dataset) -> str:
    """The data set's name, which says so if it is simulated."""
    unsaid = data.simulated and "simulated" not in data.name
    return data.name + " (simulated)" * unsaid
