"""One reader for each layout. Each has a `NAME`, `recognises(tree)` and `read(tree, listing)`."""

from xraybow.datasets import multiview
from xraybow.datasets.layouts import (
    coco,
    cvat,
    dvxray,
    folders,
    gdxray,
    labelme,
    opixray,
    sixray,
    table,
    voc,
    yolo,
)

LAYOUTS = (
    multiview, opixray, dvxray, sixray, coco, cvat, yolo, voc, labelme, gdxray, table, folders,
)  # fmt: skip
"""In the order in which they are tried."""
