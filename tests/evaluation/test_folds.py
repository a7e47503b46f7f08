import numpy as np
import pytest

from xraybow.core.scan import Annotation, Scan, View
from xraybow.evaluation.folds import stratified_folds


def scan(label, group=None):
    objects = (Annotation(label, (0, 0, 9, 9)),) if label else ()
    return Scan("same", (View("", None, objects=objects),), group=group)


@pytest.mark.parametrize("series", [1, 3])
def test_groups_stay_whole_and_every_fold_has_every_class(series):
    labels = ["gun"] * 4 + ["knife"] * 20 + [""] * 40
    scans = [scan(c, str(k)) for k, c in enumerate(labels) for _ in range(1 + k % series)]
    folds = stratified_folds(scans, 4, 0)
    assert len({(each.group, fold) for each, fold in zip(scans, folds)}) == len(labels)
    assert {fold for each, fold in zip(scans, folds) if each.holds("gun")} == {0, 1, 2, 3}
    assert np.ptp(np.bincount(folds)) <= 2 * series
    assert (folds != stratified_folds(scans, 4, 1)).any()


@pytest.mark.parametrize("count", range(7))
def test_a_tiny_set_fills_the_first_folds(count):
    folds = stratified_folds([scan("ab"[k % 2]) for k in range(count)], 5, 0)
    assert set(folds) == set(range(min(count, 5)))
