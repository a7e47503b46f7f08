"""Training boxes for views that nobody annotated, from the bag's other views.

An annotated view gives an object's interval along the belt. A rough model, trained without the
missing boxes, then says where across the belt the object lies.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import Scan


class ViewSearch(NamedTuple):
    """A rough model's look at a view of this `(height, width)`.

    `across` takes a class and an interval along the belt, and gives the object's interval across
    the belt, or None if it finds none.
    """

    shape: tuple[int, int]
    across: Callable[[str, float, float], tuple[float, float] | None]


def pseudo_label(scan: Scan, classes: Collection[str], search: Callable[[int], ViewSearch]) -> Scan:
    """The scan with model-labelled objects of these classes in each view that had no annotation.

    An object that is not found stays without a box, somewhere on its stretch of the belt.
    """
    if not scan.partly_annotated:
        return scan
    known = [[item for item in view.objects or () if item.label in classes] for view in scan.views]
    source = int(np.argmax(list(map(len, known))))
    geometry, views = scan.geometry, list(scan.views)
    for number, view in enumerate(views):
        if view.objects is not None:
            continue
        (shape, across), objects = search(number), []
        for item in known[source]:
            _, start, _, stop = geometry.on_belt(item.box, source)
            span = across(item.label, start, stop) if item.boxed else None
            left, right = span or (0, np.inf)
            box = boxes.clip(geometry.in_image([left, start, right, stop], number), shape)
            if boxes.sizes(box).all():
                objects.append(replace(item, box=box, boxed=span is not None))
        views[number] = replace(view, objects=tuple(objects))
    return replace(scan, views=tuple(views))
