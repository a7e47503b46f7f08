"""Our AP against pycocotools', for a detections file: `python -m benchmarks.coco DATA FILE`."""

import contextlib
import io
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from xraybow import load_dataset
from xraybow.core import boxes
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.results import entries, read_detections
from xraybow.evaluation import rank_detections


def coco_ap(
    scans: Sequence[Scan], found: Sequence[Detection], classes: Sequence[str]
) -> list[float]:
    """Each class's AP at an overlap of 0.5, in single views."""
    objects = [(i, item) for i, scan in enumerate(scans, 1) for item in scan.views[0].objects]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i + 1} for i in range(len(scans))],
        "categories": [{"id": k + 1} for k in range(len(classes))],
        "annotations": [
            {"id": k, "image_id": i, "category_id": classes.index(item.label) + 1, "iscrowd": 0}
            | {"bbox": [*item.box[:2], *boxes.sizes(item.box)], "area": 1}
            for k, (i, item) in enumerate(objects, 1)
        ],
    }
    by_scan = defaultdict(list)
    for each in found:
        by_scan[each.scan].append(each)
    named = ((scan.name, [scan.name], by_scan[scan.name]) for scan in scans)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(list(entries(named, classes))), "bbox")
        scorer.params.iouThrs, scorer.params.maxDets = [0.5], [100]
        scorer.params.areaRng = scorer.params.areaRng[:1]
        scorer.evaluate()
        scorer.accumulate()
    return scorer.eval["precision"][0, :, :, 0, -1].mean(axis=0).tolist()


if __name__ == "__main__":
    data = load_dataset(sys.argv[1])
    detections = read_detections(Path(sys.argv[2]), data)
    for label, theirs in zip(data.classes, coco_ap(data.test, detections, data.classes)):
        ours = rank_detections(data.test, detections, label).average_precision(points=101)
        print(f"{label}: {ours:.9f}, and {theirs:.9f} by pycocotools")
