"""Training boxes for views that nobody annotated, from the bag's other views.

The annotated view gives an object's interval along the belt. A model trained without the
missing boxes then says where in that strip the object lies.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Annotation, Scan
from xraybow.detection.ess.locating import Locator
from xraybow.encoding import Words
from xraybow.search import SizeLimits, best_box


def impute(scan: Scan, words: Sequence[Words], locator: Locator) -> Scan:
    """The scan with boxes of the locator's class in every view."""
    if not scan.partly_annotated or scan.holds(locator.label) is None:
        return scan
    geometry, views = scan.geometry, list(scan.views)
    source = max(range(len(views)), key=lambda v: len(views[v].boxes(locator.label)))
    known = [item for item in views[source].objects or () if item.label == locator.label]
    narrowest = locator.limits[source].to_belt(geometry).width[0]
    for v, view in enumerate(views):
        if view.objects is not None:
            continue
        xy, weights, shape = locator.points(words[v])
        (across, along), side = geometry.to_belt(xy).T, geometry.to_belt(shape[::-1])[0]
        limits, objects = SizeLimits(width=(min(narrowest, side), np.inf)), []
        for item in known:
            top, bottom = geometry.on_belt(item.box, source)[1::2] + geometry.offset(v)
            strip = (along >= top) & (along < bottom)
            flat = np.column_stack([across[strip], 0 * across[strip]])
            found = best_box(flat, weights[strip], (1, side), limits=limits, cell=locator.cell)
            left, _, right, _ = found.box or (0, 0, side, 0)
            box = boxes.clip(geometry.to_belt([left, top, right, bottom]), shape)
            if boxes.sizes(box).all():
                objects.append(Annotation(item.label, box, item.difficult))
        views[v] = replace(view, objects=tuple(objects))
    return replace(scan, views=tuple(views))
