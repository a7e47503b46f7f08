"""The sizes that a class takes in each view. A scanner's fixed geometry keeps them narrow."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Scan
from xraybow.encoding import BagOfWords
from xraybow.search import SizeLimits

_PERCENTILES = (10, 98)
_VOTED_PERCENTILES = (1, 99.5)  # votes know their object's size
_FEW_BOXES = 10


def learn_limits(scans: Sequence[Scan], label: str, encoder: BagOfWords) -> list[SizeLimits]:
    """Limits for each view, in whole cells.

    A view with too few boxes of its own takes those of all views along the belt, and any
    size up to theirs across it.
    """
    n_views = max(len(scan.views) for scan in scans)
    sizes = []
    for v in range(n_views):
        true_boxes = [scan.views[v].boxes(label) for scan in scans if v < len(scan.views)]
        sizes.append(boxes.sizes(np.vstack(true_boxes)))
    percentiles = _VOTED_PERCENTILES if encoder.voter_ else _PERCENTILES
    limits = partial(_limits, cell=encoder.cell_, percentiles=percentiles)
    pooled = limits(np.vstack(sizes))
    geometry = scans[0].geometry
    across = (0, max(pooled.width[1], pooled.height[1]))
    along = pooled.to_belt(geometry).height
    fallback = SizeLimits(width=across, height=along).to_belt(geometry)
    enough = min(_FEW_BOXES, max(map(len, sizes)))
    return [limits(each) if len(each) >= enough else fallback for each in sizes]


def _limits(sizes: np.ndarray, cell: int, percentiles: tuple[float, float]) -> SizeLimits:
    least, most = np.percentile(sizes / cell, percentiles, axis=0)
    width, height = (
        (max(math.floor(low), 1) * cell, math.ceil(high) * cell) for low, high in zip(least, most)
    )
    ratios = np.percentile(sizes[:, 0] / sizes[:, 1], percentiles)
    # Some box of whole cells must satisfy the aspect, however alike the training boxes are.
    slack = 1 + cell / min(width[1], height[1])
    return SizeLimits(width, height, (float(ratios[0] / slack), float(ratios[1] * slack)))
