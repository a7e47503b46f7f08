"""The ids in COCO files, for those who need no boxes: screening, and reading results."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow.core.coco_ids import CocoIds, Id
from xraybow.core.errors import InputError
from xraybow.datasets import names, parsing
from xraybow.datasets.parsing import field
from xraybow.datasets.tree import is_image, walk

_LISTS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "labels_")
_LEVELS_ABOVE = 2


def coco_ids_near(inputs: Sequence[Path]) -> list[CocoIds]:
    """The ids of the COCO files that list images of these files and folders.

    Parameters
    ----------
    inputs : sequence of pathlib.Path
        Annotation files are sought in each folder, in the two above it, and in their
        `annotations` folders.

    Returns
    -------
    list of CocoIds
        Those of test files first. Files that cannot be read are passed over.
    """
    by_folder = defaultdict(list)
    for path in inputs:
        by_folder[path if path.is_dir() else path.parent].append(path.absolute())
    found = []
    for folder, paths in by_folder.items():
        with suppress(OSError, InputError):
            indexes = instance_files(_json_files_near(Path(os.path.abspath(folder))))
            images = [image for path in paths for image in _images_in(path)] if indexes else []
            for index in indexes:
                with suppress(InputError):
                    found.append(_ids_of(index, images))
    order = {"test": 0, "val": 1, None: 2, "train": 3}
    listing = (ids for ids in found if ids.images)
    return sorted(listing, key=lambda ids: order[names.split_in(ids.source.stem)])


def instance_files(paths: Sequence[Path]) -> list[Path]:
    """Those of these JSON files that are COCO's and hold boxes, not captions or keypoints."""
    indexes = list(filter(_is_index, paths))
    instances = [path for path in indexes if not path.name.startswith(_OTHER_TASKS)]
    if any(path.name.startswith("instances_") for path in instances):
        return instances
    return [path for path in indexes if not path.name.startswith("captions_")]


def identifier(record: Any, name: str) -> Id:
    """An id. Spreadsheets and data frames turn 7 into 7.0."""
    value = field(record, name)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, int | str):
        raise InputError(f"{name!r} must be a whole number or text, not {value!r:.40}")
    return value


def category_ids(content: Any) -> dict[str, Id]:
    """The id of each class of a file."""
    categories = field(content, "categories", list, ())
    return {parsing.class_name(field(each, "name")): identifier(each, "id") for each in categories}


def file_name(image: Any) -> str:
    """The name of an image, which LVIS gives only in its address."""
    return field(image, "file_name", str, None) or field(image, "coco_url", str, None) or ""


def subsets_of(path: Path) -> list[str]:
    """The subset of the test split that a file's name gives, if any."""
    found = re.findall("test[-_]([a-z0-9]+)$", names.key(path.stem))
    return [name for name in found if name not in ("annotations", "coco", "data", "set")]


def _is_index(path: Path) -> bool:
    start = parsing.head(path)
    lists = set(_LISTS.findall(start)) if start.lstrip().startswith("{") else set()
    # Label Studio's `notes.json` has only categories, but a long list of them can come first.
    is_whole = bool(lists) and len(start.encode()) + 4 >= path.stat().st_size
    return bool(lists & {"images", "annotations"} or (lists and not is_whole))


def _json_files_near(folder: Path) -> list[Path]:
    above = [folder, *folder.parents[:_LEVELS_ABOVE]]
    places = (each for at in above for each in (at, at / "annotations", at / "Annotations"))
    return sorted({path for place in places for path in place.glob("*.json")})


def _images_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [folder / name for folder, files in walk(path) for name in files if is_image(name)]


def _ids_of(index: Path, images: Sequence[Path]) -> CocoIds:
    """A file's ids for those images that it names, unless their folder is another split's."""
    content = storage.read_json(index)
    by_name: dict[str, list[tuple[str, Id]]] = {}
    for record in field(content, "images", list):
        name = names.key(file_name(record))
        by_name.setdefault(name.rpartition("/")[2], []).append((name, identifier(record, "id")))
    split = names.split_in(index.stem)
    root = index.parent.parent if index.parent.name.lower() == "annotations" else index.parent
    ids = {}
    for image in images:
        listed = by_name.get(names.key(image.name), [])
        if len(listed) > 1:
            whole = names.key(image.as_posix())
            listed = [(name, number) for name, number in listed if whole.endswith("/" + name)]
        if listed:
            folders = Path(os.path.abspath(image)).parts[len(root.parts) : -1]
            own_split = names.first_split(map(names.split_in, folders))
            if None in (split, own_split) or split == own_split:
                ids[image] = listed[0][1]
    return CocoIds(index, ids, category_ids(content))
