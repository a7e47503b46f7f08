"""One reader for each layout. Each has a `NAME`, `recognises(tree)` and `read(tree, listing)`."""

from xraybow.datasets import multiview
from xraybow.datasets.layouts import coco, dvxray, folders, gdxray, opixray, table, voc, yolo

LAYOUTS = (multiview, opixray, dvxray, coco, yolo, voc, gdxray, table, folders)
"""In the order in which they are tried."""
