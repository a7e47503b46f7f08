from dataclasses import replace

import cv2
import numpy as np

from xraybow.core.scan import as_scans
from xraybow.datasets import duplicates
from xraybow.datasets.duplicates import survey, with_groups


def test_copies_and_given_groups_are_joined(rng):
    first, second, third, fourth = (
        cv2.resize(rng.integers(0, 256, (5, 10, 3), np.uint8), (400, 200)) for _ in range(4)
    )
    smaller = cv2.resize(first, (300, 150), interpolation=cv2.INTER_AREA)
    deeper = cv2.cvtColor(first, cv2.COLOR_RGB2GRAY).astype(np.uint16) * 16
    scans = as_scans([first, second, smaller, third, deeper, fourth])
    scans[2:4] = (replace(scan, group="series") for scan in scans[2:4])
    groups = [scan.group for scan in with_groups(scans, survey(scans, n_jobs=1).copies)]
    assert groups[0] is not None
    assert groups == [groups[0], None, groups[0], groups[0], groups[0], None]
    assert with_groups([], survey([]).copies) == []


def test_the_search_finds_what_comparing_all_pairs_does(rng):
    """Even among trays that look alike, where every image is a candidate for every other."""
    trays = np.full((300, 48, 48), 200, np.uint8)
    for tray in trays:
        for y, x in rng.integers(0, 48, (6, 2)):
            tray[y, x] = 150
    copies = trays[rng.integers(0, 300, 100)] - 1 + rng.integers(0, 3, (100, 48, 48), np.uint8)
    thumbnails = np.vstack([trays, copies, trays[:1].repeat(40, axis=0)])
    flat = thumbnails.reshape(len(thumbnails), -1).astype(np.int16)
    alike = [np.abs(flat - row).max(axis=1) <= duplicates._PIXEL_TOLERANCE for row in flat]
    found = duplicates._components(duplicates._alike(thumbnails), len(flat))
    assert np.array_equal(found[:, None] == found, alike)
