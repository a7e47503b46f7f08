"""Training boxes for a view that nobody annotated, from what a rough cascade finds in it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Annotation, Scan
from xraybow.detection.view_fusion import SAME_STRETCH, ScoredBoxes

_LEAST_FIT = 0.03


def complete(
    scan: Scan, view: int, found: Mapping[str, ScoredBoxes], shape: tuple[int, int]
) -> tuple[Annotation, ...]:
    """Model-labelled boxes for a view that nobody annotated, from the objects of the others.

    Where nothing was found on an object's stretch of the belt, it stays without a box.
    """
    source = max(range(len(scan.views)), key=lambda v: len(scan.views[v].objects or ()))
    geometry, objects = scan.geometry, []
    for item in (each for each in scan.views[source].objects or () if each.label in found):
        _, start, _, stop = geometry.on_belt(item.box, source)
        corners, scores = found[item.label]
        corners = geometry.on_belt(corners, view)
        agreement = boxes.iou((start, stop), corners[:, 1::2])
        fits = scores * agreement * (agreement > SAME_STRETCH)
        boxed = item.boxed and bool(fits.max(initial=0) > _LEAST_FIT)
        left, right = corners[fits.argmax(), ::2] if boxed else (0, np.inf)
        box = boxes.clip(geometry.in_image([left, start, right, stop], view), shape)
        if boxes.sizes(box).all():
            objects.append(replace(item, box=box, boxed=boxed))
    return tuple(objects)
