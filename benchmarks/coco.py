"""Our COCO figures against pycocotools', for a file: `python -m benchmarks.coco DATA FILE`."""

import contextlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from xraybow import load_dataset
from xraybow.core.boxes import Box
from xraybow.core.scan import Scan
from xraybow.datasets.results import read_detections
from xraybow.evaluation import coco_metrics
from xraybow.evaluation.box_sets import Detections, by_scan

FIGURES = ("0.50:0.95", "0.50", "0.75", "small", "medium", "large")


def ours(scans: Sequence[Scan], found: Detections, classes: Sequence[str]) -> list[float | None]:
    """The mAP of each of `FIGURES`."""
    metrics = coco_metrics(scans, found, classes)
    figures = {FIGURES[0]: metrics["map_50_95"]} | metrics["map_by_iou"] | metrics["map_by_size"]
    return [figures[name] for name in FIGURES]


def theirs(scans: Sequence[Scan], found: Detections, classes: Sequence[str]) -> list[float | None]:
    """The same by pycocotools. Every view must be annotated."""

    def entry(image_id: int, label: str, box: Box) -> dict:
        x0, y0, x1, y1 = box
        size = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
        return {"image_id": image_id, "category_id": classes.index(label), **size}

    images, annotations, results = [], [], []
    for scan, own in zip(scans, by_scan(scans, found)):
        for number, view in enumerate(scan.views):
            images.append({"id": (image_id := len(images))})
            for item in view.objects:
                fields = {"id": len(annotations) + 1, "iscrowd": item.difficult}
                annotations.append(entry(image_id, item.label, item.box) | fields)
            results += (
                entry(image_id, each.label, each.boxes[number]) | {"score": each.score}
                for each in own
                if number in each.boxes
            )
    truth = COCO()
    categories = [{"id": number} for number in range(len(classes))]
    truth.dataset = dict(info={}, images=images, categories=categories, annotations=annotations)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return [None if value < 0 else float(value) for value in scorer.stats[: len(FIGURES)]]


if __name__ == "__main__":
    data = load_dataset(sys.argv[1])
    arguments = data.test, read_detections(Path(sys.argv[2]), data), data.classes
    for name, our_figure, their_figure in zip(FIGURES, ours(*arguments), theirs(*arguments)):
        print(f"{name}: {our_figure}, and {their_figure} by pycocotools")
