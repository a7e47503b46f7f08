"""Which bags train a model, and which set its thresholds. A group is never on both sides."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow._runtime.cache import content, digest
from xraybow._runtime.parallel import parallel_map
from xraybow.core.scan import Scan
from xraybow.evaluation.folds import stratified_folds
from xraybow.screening.thresholds import allowed_cuts, bags_needed

MOST_HELD_THREATS = 250
_SMALL_SET, _FEWEST_OF_A_CLASS = 100, 5
_USUAL_SHARE, _LARGEST_SHARE = 0.55, 2 / 3  # of the clean bags, which set the thresholds
_WANTED_CUTS = 5  # so that a hidden threat or two leave some
_MOST_CUTS = 60  # the rate that is reached is then within a sixth of the one promised


class Split(NamedTuple):
    """`threats` are all the training scans that are not known to be clean."""

    threats: list[Scan]
    clean: list[Scan]
    held_threats: list[Scan]
    held_clean: list[Scan]


def split(
    scans: Sequence[Scan],
    classes: Sequence[str],
    rate: float | None,
    seed: int,
    seen: np.ndarray,
    n_jobs: int,
) -> Split:
    """Hold bags out of scans that all have a `group`; without a `rate`, none.

    Clean bags whose `fingerprints` were `seen` in earlier training are not held out.
    """
    threats = [scan for scan in scans if not scan.is_clean]
    clean = [scan for scan in scans if scan.is_clean]
    if rate is None:
        return Split(threats, clean, [], [])
    candidates = independent_clean(unseen(clean, seen, n_jobs), threats, seed)
    held_clean = candidates[: held_clean_count(len(candidates), rate)]
    held = _held_threat_groups(threats, classes, seed) | {scan.group for scan in held_clean}
    return Split(
        [scan for scan in threats if scan.group not in held],
        [scan for scan in clean if scan.group not in held],
        [scan for scan in threats if scan.group in held],
        held_clean,
    )


def independent_clean(clean: Sequence[Scan], others: Sequence[Scan], seed: int) -> list[Scan]:
    """In random order, one clean bag of each group that has none of the `others`.

    Copies are not independent, so only one of them may count in a statistic.
    """
    barred = {scan.group for scan in others}
    bags = list({scan.group: scan for scan in clean if scan.group not in barred}.values())
    return [bags[i] for i in np.random.default_rng(seed).permutation(len(bags))]


def held_clean_count(available: int, rate: float) -> int:
    """How many of these clean bags set the thresholds: about half, or none if that is too few.

    It is the least number for its cuts, since a few bags more would only raise the thresholds.

    >>> [held_clean_count(count, 0.05) for count in (67, 68, 500, 50_000)]
    [0, 45, 258, 1397]
    """
    usual = max(allowed_cuts(int(available * _USUAL_SHARE), rate), _WANTED_CUTS)
    cuts = min(usual, allowed_cuts(int(available * _LARGEST_SHARE), rate), _MOST_CUTS)
    return bags_needed(rate, cuts) if cuts else 0


def clean_bags_needed(rate: float) -> int:
    """The fewest clean bags with which training can promise this rate."""
    return int(np.ceil(bags_needed(rate) / _LARGEST_SHARE))


def grouped(scans: Sequence[Scan], n_jobs: int) -> list[Scan]:
    """The scans, each in a `group` with its copies. They are `surveyed` unless all have one."""
    if all(scan.group is not None for scan in scans):
        return list(scans)
    return [scan for scan in surveyed(scans, n_jobs) if scan]


def surveyed(scans: Sequence[Scan], n_jobs: int) -> list[Scan | None]:
    """Each scan in a `group` with its copies, or None for a clean bag that cannot be read."""
    from xraybow.datasets.duplicates import survey, with_groups

    found = survey(scans, n_jobs)
    faults = {number: fault for number, fault in found.faults.items() if scans[number].is_clean}
    if faults:
        first = next(iter(faults.values()))
        warnings.warn(f"{first}; this clean bag is left out ({len(faults):,} in all)", stacklevel=2)
    in_groups = with_own_groups(with_groups(scans, found.copies))
    return [None if number in faults else scan for number, scan in enumerate(in_groups)]


def with_own_groups(scans: Sequence[Scan]) -> list[Scan]:
    """The scans, where each that is in no group has one to itself."""
    return [
        replace(scan, group=f"{position}: {scan.name}") if scan.group is None else scan
        for position, scan in enumerate(scans)
    ]


def fingerprints(scans: Sequence[Scan], n_jobs: int) -> np.ndarray:
    """A number for each scan's first image, by which a model knows a bag that it has used."""
    return np.array(parallel_map(_fingerprint, scans, n_jobs), np.int64)


def unseen(scans: Sequence[Scan], seen: np.ndarray, n_jobs: int) -> list[Scan]:
    """The scans in whose group none has one of these `fingerprints`."""
    known = np.isin(fingerprints(scans, n_jobs), seen) if len(seen) else ()
    groups = {scan.group for scan, is_known in zip(scans, known) if is_known}
    return [scan for scan in scans if scan.group not in groups]


def _fingerprint(scan: Scan) -> int:
    first = scan.views[0]
    return int((content([first]) or digest(first.image().tobytes()))[:15], 16)


def _held_threat_groups(
    scans: Sequence[Scan], classes: Sequence[str], seed: int
) -> set[str | None]:
    """A tenth of the threat bags, or a fifth of a few; never the last examples of a class."""
    threats = [scan for scan in scans if any(map(scan.holds, classes))]
    count = max(5 if len(threats) < _SMALL_SET else 10, len(threats) // MOST_HELD_THREATS)
    folds = stratified_folds(threats, count, seed)
    held = {scan.group for scan, fold in zip(threats, folds) if fold == 0}
    for label in classes:
        boxed = [scan for scan in threats if any(len(view.boxes(label)) for view in scan.views)]
        examples = Counter(scan.group for scan in boxed or threats if scan.holds(label))
        kept = sum(size for group, size in examples.items() if group not in held)
        if len(examples) < _FEWEST_OF_A_CLASS or kept < examples.total() / 2:
            held -= examples.keys()
    return held
