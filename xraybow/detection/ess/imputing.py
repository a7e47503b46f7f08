"""How the structural SVM's weights place an object in a view that nobody annotated."""

from collections.abc import Sequence

import numpy as np

from xraybow.core.scan import Scan
from xraybow.detection.ess.locating import Locator
from xraybow.detection.pseudo_labels import ViewSearch, pseudo_label
from xraybow.encoding import Words
from xraybow.search import SizeLimits, best_box


def impute(scan: Scan, words: Sequence[Words], locator: Locator) -> Scan:
    """The scan with the locator's class in every view."""
    geometry = scan.geometry

    def search(view: int) -> ViewSearch:
        xy, weights, shape = locator.points(words[view])
        across, along = geometry.to_belt(xy).T
        along = along - geometry.offset(view)
        side = geometry.to_belt(shape[::-1])[0]
        narrowest = max(each.to_belt(geometry).width[0] for each in locator.limits)
        limits = SizeLimits(width=(min(narrowest, side), np.inf))

        def best_span(_label: str, start: float, stop: float) -> tuple[float, float] | None:
            within = (along >= start) & (along < stop)
            line = np.column_stack([across[within], np.zeros(within.sum())])
            box = best_box(line, weights[within], (1, side), limits=limits, cell=locator.cell).box
            return (box[0], box[2]) if box else None

        return ViewSearch(shape, best_span)

    return pseudo_label(scan, [locator.label], search)
