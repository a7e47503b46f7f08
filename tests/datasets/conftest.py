import json
from functools import cache

import cv2
import numpy as np
import pytest


@cache
def _encoded(seed, suffix):
    blotches = np.random.default_rng(seed).integers(0, 256, (5, 10, 3), np.uint8)
    image = cv2.resize(blotches, (200, 100), interpolation=cv2.INTER_CUBIC)
    return cv2.imencode(suffix, image)[1].tobytes()


@pytest.fixture
def build(tmp_path):
    """Writes a set: distinct 200x100 `images`, and `files` of text, bytes or JSON."""

    def write(images="", files=(), folder="set"):
        contents = dict(files)
        for seed, name in enumerate(images.split() if isinstance(images, str) else images):
            name = name if name.lower().endswith((".png", ".jpg", ".tiff")) else f"{name}.png"
            contents.setdefault(name, _encoded(seed, "." + name.rpartition(".")[2].lower()))
        for name, content in contents.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / folder

    return write


@pytest.fixture
def labels_of():
    """Each scan's first view as a list of (class, box), with None for what is unknown."""

    def read(scans):
        views = {scan.name: scan.views[0].objects for scan in scans}
        return {
            name: objects and [(o.label, o.box if o.boxed else None) for o in objects]
            for name, objects in views.items()
        }

    return lambda scans: {k: [] if v == () else v for k, v in read(scans).items()}


@pytest.fixture
def splits_of():
    """The names of the training scans and of the test scans, each as one sorted string."""
    return lambda data: tuple(" ".join(sorted(s.name for s in x)) for x in (data.train, data.test))


@pytest.fixture
def voc_xml():
    def text(*objects, start=""):
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        items = (
            f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>"
            for name, *box in objects
        )
        return f"<annotation>{start}{''.join(items)}</annotation>"

    return text


@pytest.fixture
def coco_json():
    """A COCO file from {file name: [(class, x, y, width, height)]}."""

    def content(images, categories=(("gun", 1), ("knife", 2)), first_id=1):
        ids = dict(categories)
        boxes = [(n, box) for n, own in enumerate(images.values(), first_id) for box in own]
        return {
            "info": {},
            "images": [{"id": n, "file_name": name} for n, name in enumerate(images, first_id)],
            "annotations": [
                {"id": k, "image_id": n, "category_id": ids[label], "bbox": bbox}
                | {"area": 1, "iscrowd": 0}
                for k, (n, (label, *bbox)) in enumerate(boxes, 1)
            ],
            "categories": [{"id": number, "name": name} for name, number in categories],
        }

    return content
