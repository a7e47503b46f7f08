"""The clean bags of `--clean` and `--clean-test`, kept apart from each other and the test split."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from xraybow.cli import runs
from xraybow.core.labels import as_clean
from xraybow.core.scan import Dataset, Scan
from xraybow.screening import hold_out
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.inputs import clean_scans

FEWEST_TEST_BAGS = 20
"""Fewer clean test bags than this measure no false-alarm rate."""
_ENOUGH_TEST_BAGS, _MOST_SET_ASIDE, _SET_ASIDE_SHARE = 45, 1000, 0.2
_SIMULATED_BAGS, _SIMULATED_TEST_BAGS = 120, 48


class Bags(NamedTuple):
    """A data set, more `clean` bags to learn from, and more that are only measured.

    Every scan has a `group`.
    """

    data: Dataset
    clean: tuple[Scan, ...]
    clean_test: tuple[Scan, ...]


def open_bags(options: Namespace, training: bool = True) -> Bags:
    """The scans of `--data`, `--clean` and `--clean-test`, or else simulated ones."""
    whole = runs.load_data(options, training)
    data = runs.chosen_part(options, whole, training)
    clean, clean_test = read_folders(options, list(whole))
    if options.data is None and not options.clean:
        from xraybow.simulation import simulate_clean

        clean = simulate_clean(_SIMULATED_BAGS, "train", options.seed)
        clean_test = clean_test or simulate_clean(_SIMULATED_TEST_BAGS, "test", options.seed)
    if options.views:
        clean, clean_test = (
            tuple(scan.select_views(range(options.views)) for scan in scans)
            for scans in (clean, clean_test)
        )
    needed = hold_out.clean_bags_needed(options.false_alarm_rate)
    return separated(options, Bags(data, clean, clean_test), needed)


def read_folders(
    options: Namespace, like: Sequence[Scan] | InputSpec
) -> tuple[tuple[Scan, ...], tuple[Scan, ...]]:
    """The bags of `--clean`, and those of `--clean-test`."""
    clean, clean_test = (
        tuple(map(as_clean, clean_scans(folders, like))) if folders else ()
        for folders in (options.clean, options.clean_test)
    )
    return clean, clean_test


def separated(options: Namespace, bags: Bags, needed: int) -> Bags:
    """With no clean bag on both sides, and if `needed` are left, some set aside for the test."""
    pooled = bool(getattr(options, "folds", None))
    data, clean, clean_test = _grouped(options, bags, pooled)
    if not pooled:
        tested = {scan.group for scan in (*data.test, *clean_test)}
        clean = _without(clean, tested, "of the clean bags are copies of test scans")
    trained = {scan.group for scan in data.train}
    clean_test = _without(
        clean_test, trained, "of the clean test bags are copies of training scans"
    )
    bags = Bags(data, clean, clean_test)
    if not (pooled or clean_test) and _count_clean(data.test) < _ENOUGH_TEST_BAGS:
        bags = _set_aside(bags, needed, options.seed)
    if bags.clean or bags.clean_test:
        fitting = _count_clean(bags.data.train) + len(bags.clean)
        measuring = _count_clean(bags.data.test) * (not pooled) + len(bags.clean_test)
        print(
            f"clean bags: {fitting:,} to fit the model, {measuring:,} only to test it", flush=True
        )
    return bags


def _grouped(options: Namespace, bags: Bags, pooled: bool) -> Bags:
    """The data set's own copies were found when it was read, and simulated bags have none."""
    parts = bags.data.train, () if pooled else bags.data.test, bags.clean, bags.clean_test
    scans = [scan for part in parts for scan in part]
    given = options.clean or options.clean_test
    each = iter(
        hold_out.surveyed(scans, options.jobs) if given else hold_out.with_own_groups(scans)
    )
    train, test, clean, clean_test = (
        tuple(scan for scan in islice(each, len(part)) if scan) for part in parts
    )
    return Bags(replace(bags.data, train=train, test=train if pooled else test), clean, clean_test)


def _without(scans: Sequence[Scan], groups: set[str | None], what: str) -> tuple[Scan, ...]:
    if copies := [scan.name for scan in scans if scan.group in groups]:
        print(f"note: {len(copies):,} {what}, and are left out, such as {copies[0]}")
    return tuple(scan for scan in scans if scan.group not in groups)


def _set_aside(bags: Bags, needed: int, seed: int) -> Bags:
    data, clean, _ = bags
    threats = [scan for scan in data.train if not scan.is_clean]
    pool = [scan for scan in (*data.train, *clean) if scan.is_clean]
    candidates = hold_out.independent_clean(pool, threats, seed)
    count = max(int(len(candidates) * _SET_ASIDE_SHARE), FEWEST_TEST_BAGS)
    count = min(count, _MOST_SET_ASIDE, len(candidates) - needed)
    if count < FEWEST_TEST_BAGS:
        return bags
    groups = {scan.group for scan in candidates[:count]}
    train, clean = (tuple(s for s in part if s.group not in groups) for part in (data.train, clean))
    return Bags(replace(data, train=train), clean, tuple(candidates[:count]))


def _count_clean(scans: Sequence[Scan]) -> int:
    return sum(scan.is_clean for scan in scans)
