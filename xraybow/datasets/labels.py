"""Detections written as a labelled data set, for people to correct in an annotation tool."""

import csv
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import yaml
from lxml.builder import E
from lxml.etree import tostring

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, choose
from xraybow.core.scan import Detection, Scan, View
from xraybow.datasets import images, tables
from xraybow.datasets.records import Listing, first_file
from xraybow.datasets.tree import Tree

MANIFEST = "model-labelled.csv"
"""Marks such a set, and gives the scan and the source of each of its images."""
_MANIFEST_HEADER = ["labelled_image", "scan", "source"]
_DESCRIPTION = "Model-labelled by xraybow. Nobody has checked these boxes."
_COPIED_SUFFIXES = (".jpg", ".jpeg", ".png")  # which every annotation tool opens
_MAX_STEM_BYTES = 200


class _LabelledImage(NamedTuple):
    """An image that has been written, and the class and box of each of its objects."""

    name: str
    width: int
    height: int
    objects: list[tuple[str, Box]]


class _Format(NamedTuple):
    """Where a format keeps its images, and what writes its other files."""

    image_folder: str
    write: Callable[[Path, Iterable[_LabelledImage], Sequence[str]], None]


def write_labels(
    folder: str | os.PathLike[str],
    format: str,
    labelled: Iterable[tuple[Scan, Sequence[Detection]]],
    classes: Sequence[str],
) -> int:
    """Write scans and their detections as a data set that `load_dataset` reads back.

    Each view becomes one image. JPEG and PNG files are copied; other views are saved as PNG, or
    as TIFF if their pixels are floats. The folder appears whole or not at all.

    Parameters
    ----------
    folder : str or path-like
        A new or empty folder.
    format : {"yolo", "voc", "coco"}
        The layout.
    labelled : iterable of (Scan, sequence of Detection)
        Read once, a scan at a time. A scan without detections is written as clean.
    classes : sequence of str
        In the order of their numbers.

    Returns
    -------
    int
        The number of images.
    """
    target = Path(folder)
    image_folder, write = choose("label format", format, _FORMATS)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target}: already exists; choose a new folder for the labels")
    temporary = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
    (temporary / image_folder).mkdir(parents=True)
    stems: set[str] = set()
    try:
        with _text_file(temporary / MANIFEST) as manifest:
            written = _write_images(temporary / image_folder, labelled, manifest, stems)
            write(temporary, written, classes)
        if target.exists():
            target.rmdir()
        temporary.rename(target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
    return len(stems)


def read_manifest(tree: Tree, listing: Listing) -> None:
    """Note that a set is model-labelled, and keep the views of each of its bags together."""
    for path in tree.find(MANIFEST, depth=1):
        listing.note(f"{path}: these boxes are model-labelled, unless someone has corrected them")
        rows = tables.rows(path, lambda headings: headings == _MANIFEST_HEADER) or ()
        bags = dict(row.cells[:2] for row in rows if len(row.cells) > 1)
        listing.entries = [
            entry._replace(scan=replace(entry.scan, group=bags.get(first_file(entry.scan).name)))
            for entry in listing.entries
        ]


def _write_images(
    folder: Path,
    labelled: Iterable[tuple[Scan, Sequence[Detection]]],
    manifest: TextIO,
    stems: set[str],
) -> Iterator[_LabelledImage]:
    table = csv.writer(manifest)
    table.writerow(_MANIFEST_HEADER)
    for scan, detections in labelled:
        for number, view in enumerate(scan.views):
            path = _write_image(view, folder, _new_stem(view.file_name, stems))
            shape = images.image_shape(path)
            found = (each for each in detections if number in each.boxes)
            clipped = ((each.label, boxes.clip(each.boxes[number], shape)) for each in found)
            objects = [(label, box) for label, box in clipped if boxes.sizes(box).min() > 0]
            table.writerow(map(tables.inert, [path.name, scan.name, view.file_name]))
            yield _LabelledImage(path.name, shape[1], shape[0], objects)


def _new_stem(file_name: str, taken: set[str]) -> str:
    """A stem without folders, spaces or dots, on which the tools' lists and pairing would trip."""
    path = Path(file_name)
    name = path.stem if path.is_absolute() else path.with_suffix("").as_posix()
    plain = re.sub(r"[^\w-]+", "_", name).strip("_")
    base = plain.encode()[-_MAX_STEM_BYTES:].decode(errors="ignore") or "image"
    stem, serial = base, len(taken)
    while stem.lower() in taken or stem.lower() in ("classes", "default"):
        serial += 1
        stem = f"{base}-{serial}"
    taken.add(stem.lower())
    return stem


def _write_image(view: View, folder: Path, stem: str) -> Path:
    source = view.files.get("colour")
    if source and source.suffix.lower() in _COPIED_SUFFIXES:
        # A link would change when the scanner reuses the name, and would not survive a zip file.
        return Path(shutil.copyfile(source, folder / f"{stem}{source.suffix.lower()}"))
    image = view.image()
    suffix = ".png" if image.dtype in (np.uint8, np.uint16) else ".tif"
    path = folder / f"{stem}{suffix}"
    path.write_bytes(images.encode_image(image, suffix))
    return path


def _text_file(path: Path) -> TextIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with _text_file(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def _write_yolo(folder: Path, written: Iterable[_LabelledImage], classes: Sequence[str]) -> None:
    """CVAT needs a split's folder, and Label Studio `images` and `labels` side by side."""
    settings = {"train": "train/images", "names": dict(enumerate(classes))}
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    _write_lines(folder / "data.yaml", [f"# {_DESCRIPTION}", text.rstrip()])
    _write_lines(folder / "train/classes.txt", classes)  # for Label Studio
    _write_lines(folder / "train/labels/classes.txt", classes)  # for labelImg
    for image in written:
        lines, sides = [], (image.width, image.height) * 2
        for label, box in image.objects:
            fractions = np.r_[boxes.centres(box), boxes.sizes(box)] / sides
            numbers = " ".join(f"{value:.6f}" for value in fractions)
            lines.append(f"{classes.index(label)} {numbers}")
        _write_lines(folder / "train/labels" / f"{Path(image.name).stem}.txt", lines)


def _write_voc(folder: Path, written: Iterable[_LabelledImage], classes: Sequence[str]) -> None:
    labelmap = (f"{label}:::" for label in classes)
    _write_lines(folder / "labelmap.txt", ["# label:color_rgb:parts:actions", *labelmap])
    (folder / "Annotations").mkdir()
    with _text_file(folder / "ImageSets/Main/default.txt") as index:
        for image in written:
            root = E.annotation(
                E.folder("JPEGImages"),
                E.filename(image.name),
                E.source(E.annotation(_DESCRIPTION)),
                E.size(E.width(str(image.width)), E.height(str(image.height)), E.depth("3")),
                *(_voc_object(label, box) for label, box in image.objects),
            )
            stem = Path(image.name).stem
            content = tostring(root, encoding="utf-8", pretty_print=True)
            (folder / "Annotations" / f"{stem}.xml").write_bytes(content)
            index.write(f"{stem}\n")


def _voc_object(label: str, box: Box) -> object:
    x0, y0, x1, y1 = map(round, box)  # many readers take only whole numbers
    if x0 == x1:
        x0, x1 = int(box[0]), int(box[0]) + 1
    if y0 == y1:
        y0, y1 = int(box[1]), int(box[1]) + 1
    corners = E.bndbox(E.xmin(str(x0)), E.ymin(str(y0)), E.xmax(str(x1)), E.ymax(str(y1)))
    return E.object(E.name(label), E.truncated("0"), E.difficult("0"), corners)


def _write_coco(folder: Path, written: Iterable[_LabelledImage], classes: Sequence[str]) -> None:
    categories = [
        {"id": number, "name": label, "supercategory": ""}
        for number, label in enumerate(classes, 1)
    ]
    with (
        _text_file(folder / "annotations/instances_default.json") as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder) as annotations,
    ):
        file.write(f'{{"info": {json.dumps({"description": _DESCRIPTION})}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"images": [')
        count = 0
        for image_id, (name, width, height, objects) in enumerate(written, 1):
            record = {"id": image_id, "file_name": name, "width": width, "height": height}
            file.write(f"{',' * (image_id > 1)}\n{json.dumps(record)}")
            for label, box in objects:
                count += 1
                bbox = np.r_[box[:2], boxes.sizes(box)].round(2).tolist()
                record = {
                    "id": count,
                    "image_id": image_id,
                    "category_id": classes.index(label) + 1,
                    "bbox": bbox,
                    "area": round(bbox[2] * bbox[3], 2),
                    "iscrowd": 0,
                    "segmentation": [],
                }
                annotations.write(f"{',' * (count > 1)}\n{json.dumps(record)}")
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("\n]}\n")


_FORMATS = {
    "yolo": _Format("train/images", _write_yolo),
    "voc": _Format("JPEGImages", _write_voc),
    "coco": _Format("images/default", _write_coco),
}
