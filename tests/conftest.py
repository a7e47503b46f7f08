import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from xraybow.datasets import multiview
from xraybow.simulation import simulate_dataset, simulate_scan

_UNCOMPRESSED = [
    cv2.IMWRITE_PNG_COMPRESSION,
    0,
    cv2.IMWRITE_PNG_FILTER,
    cv2.IMWRITE_PNG_FILTER_NONE,
]


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("XRAYBOW_REAL_DATA"):
        pytest.skip("XRAYBOW_REAL_DATA does not name a folder of real scans")
    return Path(os.environ["XRAYBOW_REAL_DATA"])


@pytest.fixture(scope="session")
def bag():
    """The colour, low and high images of one simulated view."""
    view = simulate_scan(3).views[1]
    return view.load(view.bands)


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    """A folder of a few simulated bags. Tests must not change it."""
    folder = tmp_path_factory.mktemp("bags")
    with pytest.MonkeyPatch.context() as patch:  # they are read many times, and this is 5x as fast
        patch.setattr(cv2, "imencode", partial(cv2.imencode, params=_UNCOMPRESSED))
        multiview.write(simulate_dataset(20, 8, seed=1), folder)
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The command line must not touch the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
