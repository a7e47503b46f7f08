"""A data set of any size in each layout, for timing the readers. Every image is the same file."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from xraybow._runtime import storage
from xraybow.datasets.images import encode_image

_BOX = (10, 20, 50, 60)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

Files = Iterator[tuple[str, str | None]]
"""Each file's path, and its text or `None` for an image."""
Bags = list[tuple[str, str, int]]
"""Each bag's split, stem and class."""


def _opixray(bags: Bags) -> Files:
    for split, stem, k in bags:
        yield f"{split}/{split}_image/{stem}.jpg", None
        yield f"{split}/{split}_annotation/{stem}.txt", f"{stem}.jpg c{k} 10 20 50 60\n"


def _voc(bags: Bags) -> Files:
    box = "".join(f"<{name}>{value}</{name}>" for name, value in zip(_CORNERS, _BOX))
    for split, stem, k in bags:
        yield f"{split}/{stem}.jpg", None
        item = f"<object><name>c{k}</name><bndbox>{box}</bndbox></object>"
        yield f"{split}/{stem}.xml", f"<annotation>{item}</annotation>"


def _coco(bags: Bags) -> Files:
    yield from ((f"{split}/{stem}.jpg", None) for split, stem, _ in bags)
    for wanted in ("train", "test"):
        own = [(stem, k) for split, stem, k in bags if split == wanted]
        content = {
            "categories": [{"id": k, "name": f"c{k}"} for k in {k for _, k in own}],
            "images": [{"id": stem, "file_name": f"{stem}.jpg"} for stem, _ in own],
            "annotations": [{"image_id": s, "category_id": k, "bbox": _BOX} for s, k in own],
        }
        yield f"{wanted}.json", json.dumps(content)


def _yolo(bags: Bags) -> Files:
    for split, stem, k in bags:
        yield f"{split}/images/{stem}.jpg", None
        yield f"{split}/labels/{stem}.txt", f"{k} 0.5 0.5 0.2 0.3\n"


def _labelme(bags: Bags) -> Files:
    for split, stem, k in bags:
        yield f"{split}/{stem}.jpg", None
        shapes = [{"label": f"c{k}", "points": [_BOX[:2], _BOX[2:]]}]
        yield f"{split}/{stem}.json", json.dumps({"shapes": shapes})


def _cvat(bags: Bags) -> Files:
    yield from ((f"images/{stem}.jpg", None) for _, stem, _ in bags)
    corners = 'xtl="10" ytl="20" xbr="50" ybr="60"'
    images = (
        f'<image name="{stem}.jpg" subset="{split}"><box label="c{k}" {corners}/></image>'
        for split, stem, k in bags
    )
    yield "annotations.xml", f"<annotations>{''.join(images)}</annotations>"


def _sixray(bags: Bags) -> Files:
    yield from ((f"JPEGImage/{stem}.jpg", None) for _, stem, _ in bags)
    for wanted in ("train", "test"):
        rows = (f"{stem},{-1 if k else 1}\n" for split, stem, k in bags if split == wanted)
        yield f"ImageSet/10/{wanted}.csv", "name,Gun\n" + "".join(rows)


def _dvxray(bags: Bags) -> Files:
    for split, stem, k in bags:
        yield from ((f"{split}/{stem}_{side}.jpg", None) for side in ("OL", "SD"))
        objects = [{"label": f"c{k}", "ol_bb": _BOX, "sd_bb": _BOX}]
        yield f"{split}/{stem}.json", json.dumps({"objects": objects})


def _gdxray(bags: Bags) -> Files:
    for split, stem, _ in bags[::10]:
        yield from ((f"{split}/B{stem}/B{stem}_{n:04}.jpg", None) for n in range(1, 11))
        lines = (f"{n} 10 50 20 60\n" for n in range(1, 11))
        yield f"{split}/B{stem}/ground_truth.txt", "".join(lines)


def _table(bags: Bags) -> Files:
    yield from ((f"{stem}.jpg", None) for _, stem, _ in bags)
    rows = (f"{stem}.jpg,c{k},10,20,50,60,{split}\n" for split, stem, k in bags)
    yield "boxes.csv", "file,class,x0,y0,x1,y1,split\n" + "".join(rows)


def _folders(bags: Bags) -> Files:
    return ((f"{split}/c{k}/{stem}.jpg", None) for split, stem, k in bags)


def _own(bags: Bags) -> Files:
    yield from ((f"{stem}.jpg", None) for _, stem, _ in bags)
    scans = [
        {"name": stem, "split": split}
        | {"views": [{"colour": f"{stem}.jpg", "objects": [{"class": f"c{k}", "box": _BOX}]}]}
        for split, stem, k in bags
    ]
    yield "dataset.json", json.dumps({"scans": scans})


LAYOUTS: dict[str, Callable[[Bags], Files]] = {
    "OPIXray": _opixray,
    "VOC": _voc,
    "COCO": _coco,
    "YOLO": _yolo,
    "LabelMe": _labelme,
    "CVAT": _cvat,
    "SIXray": _sixray,
    "DvXray": _dvxray,
    "GDXray": _gdxray,
    "CSV": _table,
    "folders": _folders,
    "dataset.json": _own,
}


def write(layout: str, count: int, folder: Path) -> Path:
    """`count` bags of five classes, in a new folder within `folder`."""
    root, image = folder / f"{layout}-{count}", folder / f"{layout}-{count}.jpg"
    image.write_bytes(encode_image(np.zeros((96, 128, 3), np.uint8), ".jpg"))
    bags = [("test" if n % 3 == 0 else "train", f"{n:06}", n % 5) for n in range(count)]
    for name, text in LAYOUTS[layout](bags):
        if text is None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(image, root / name)
        else:
            storage.write_text(root / name, text)
    return root
