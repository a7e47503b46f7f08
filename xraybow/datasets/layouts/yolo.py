"""YOLO, as Ultralytics, Darknet, Roboflow, CVAT, Label Studio and labelImg write it.

data.yaml, obj.data, classes.txt    the splits and the class names; see `yolo_config`
.../images/.../<stem>.jpg           or in JPEGImages/
.../labels/.../<stem>.txt           or beside the image. Per line: a class, then a centre and
                                    size or a polygon, in fractions of the image
"""

import re
from collections import Counter
from functools import cache
from itertools import islice
from pathlib import Path

from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, records, split_lists
from xraybow.datasets.layouts import voc, yolo_config
from xraybow.datasets.layouts.yolo_config import Config
from xraybow.datasets.records import Listing, Objects
from xraybow.datasets.tree import Folder, Tree, by_stem

NAME = "YOLO"
_IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
_LABEL_FOLDERS = ("labels", "label", "annotations")
_MAX_FRACTION = 2  # beyond this the numbers are pixels, not an overhang
_LINE = re.compile(r"\s*\d+(?:\.0*)?(?:[\s,]+[-\d.e]+){4}")
_FILES_SAMPLED = 20


def recognises(tree: Tree) -> bool:
    paired = [
        path
        for folder in tree.image_folders
        for stem, path in _label_files(tree, folder).items()
        if tree.has_image(stem)
    ]
    in_labels = any("labels" in tree.folder_of(path) for path in paired)
    if in_labels and any("images" in folder for folder in tree.image_folders):
        return True
    # Elsewhere a text file could be anything, and VOC's converters leave labels beside the XML.
    starts = (start for path in paired if (start := parsing.head(path, 256).strip()))
    return any(map(_LINE.match, islice(starts, _FILES_SAMPLED))) and not voc.recognises(tree)


def read(tree: Tree, listing: Listing) -> None:
    config = yolo_config.find(tree)
    stated_names, names_files = yolo_config.class_names(tree, config), yolo_config.names_files(tree)
    has_keypoints = config is not None and "kpt_shape" in config.settings
    label_files = {folder: _label_files(tree, folder) for folder in tree.image_folders}

    @cache
    def classes_of(folder: Folder) -> dict[int, str]:
        """labelImg numbers the classes anew in each folder."""
        above = (folder[:depth] for depth in range(len(folder), -1, -1))
        nearest = next((at for at in above if at in names_files), next(iter(names_files), None))
        if stated_names or nearest is None:
            return stated_names
        return yolo_config.read_names(names_files[nearest])

    splits = _splits(tree, config, label_files, listing)
    files = {
        image: label_files[tree.folder_of(image)].get(names.key(image.stem)) for image in splits
    }
    backgrounds = _backgrounds(splits, files, listing)
    for image, split in splits.items():
        objects: Objects = () if image in backgrounds else None
        if path := files[image]:
            objects = _objects(path, classes_of(tree.folder_of(path)), has_keypoints, listing)
        listing.add([(image, objects)], split, stated_size=records.NORMALISED)
    label_folders = dict.fromkeys(tree.folder_of(path) for path in files.values() if path)
    listing.classes = [name for at in label_folders or [()] for name in classes_of(at).values()]
    _report_orphans(tree, label_files, listing)


def _label_files(tree: Tree, image_folder: Folder) -> dict[str, Path]:
    """The text files of the folder that holds these images' labels, by stem."""
    depths = [at for at, part in enumerate(image_folder) if part in _IMAGE_FOLDERS]
    mirrors = [
        (*image_folder[:at], name, *image_folder[at + 1 :])
        for at in reversed(depths)
        for name in _LABEL_FOLDERS
    ]
    for folder in (*mirrors, (*image_folder, "labels")):
        if files := tree.files(folder, ".txt"):
            return by_stem(files)
    beside = by_stem(tree.files(image_folder, ".txt"))
    stems = (names.key(image.stem) for image in tree.images(image_folder))
    return beside if beside and any(stem in beside for stem in stems) else {}


def _splits(
    tree: Tree, config: Config | None, label_files: dict[Folder, dict[str, Path]], listing: Listing
) -> dict[Path, str | None]:
    """The images of the set, each with its split: as stated, or else as its folder is named."""
    members = yolo_config.stated_members(tree, config, listing) if config else []
    stated = split_lists.resolve(members or split_lists.read_all(tree, listing), listing)
    stated_splits = set(stated.values())
    splits: dict[Path, str | None] = {}
    for folder in tree.image_folders:
        split = tree.split_of(folder)
        of_the_set = bool(label_files[folder]) or any(part in _IMAGE_FOLDERS for part in folder)
        # Beside stated splits, only a folder named for a further one is read.
        wanted = of_the_set and (split or "train") not in stated_splits
        for image in tree.images(folder):
            if image in stated or wanted:
                splits[image] = stated.get(image, split)
    return splits


def _backgrounds(
    splits: dict[Path, str | None], files: dict[Path, Path | None], listing: Listing
) -> set[Path]:
    """YOLO takes an image without labels for background. If most lack them, they are missing."""
    unlabelled = [image for image in splits if files[image] is None]
    sizes, missing = Counter(splits.values()), Counter(splits[image] for image in unlabelled)
    if 2 * len(unlabelled) > len(splits):
        return set()
    clean = [image for image in unlabelled if 2 * missing[splits[image]] <= sizes[splits[image]]]
    if clean:
        listing.note(
            f"{clean[0]}: has no label file, which in YOLO marks a clean image "
            f"({len(clean):,} in all)"
        )
    return set(clean)


def _report_orphans(
    tree: Tree, label_files: dict[Folder, dict[str, Path]], listing: Listing
) -> None:
    """Labels without an image are scans that were lost."""
    paired: set[Path | None] = set()
    candidates: dict[Path, str | None] = {}
    for folder, files in label_files.items():
        paired |= {files.get(names.key(image.stem)) for image in tree.images(folder)}
        candidates |= dict.fromkeys(files.values(), tree.split_of(folder))
    for path, split in candidates.items():
        if path not in paired and _LINE.match(parsing.head(path, 256)):
            with listing.scan_record(path, split):
                raise InputError("it has no image")
    for folder in tree.folders:
        texts = tree.files(folder, ".txt") if "labels" in folder else []
        if len(texts) > 1 and texts[0] not in candidates:
            listing.note(f"{texts[0].parent}: these labels have no folder of images")


def _objects(
    path: Path, classes: dict[int, str], has_keypoints: bool, listing: Listing
) -> list[Annotation]:
    objects: list[Annotation] = []
    with listing.box_record(None, objects):
        for source, line in parsing.lines(path):
            with listing.box_record(source, objects):
                cells = line.replace(", ", " ").split()
                index, *values = map(parsing.number, cells if cells[1:] else line.split(","))
                if not index.is_integer() or index < 0 or (classes and index not in classes):
                    raise InputError(f"there is no class number {index:g}")
                label = classes.get(int(index), f"{index:g}")
                objects.append(Annotation(label, _box(values, has_keypoints), source=source))
    return objects


def _box(values: list[float], has_keypoints: bool) -> Box:
    """A confidence, a track's number or keypoints may follow a box, and a confidence a polygon."""
    if len(values) < 4:
        raise InputError("expected a class, then a centre and size or a polygon")
    extra = values[4:]
    visibilities = extra[2::3]
    is_pose = len(extra) % 3 == 0 and set(visibilities) <= {0, 1, 2} and 2 in visibilities
    is_tracked = len(extra) == 2 and extra[1] > 1 and extra[1].is_integer()
    if len(extra) < 2 or has_keypoints or is_pose or is_tracked:
        x, y, width, height = used = values[:4]
        box = parsing.box_from_corners(
            [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        )
    else:
        used = values[: len(values) // 2 * 2]
        box = parsing.box_around(used)
    if max(map(abs, [*used, *box])) > _MAX_FRACTION:
        raise InputError("coordinates must be fractions of the image, from 0 to 1")
    return box
