"""What the layouts with one annotation file for each image share: pairing and splitting."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, split_lists
from xraybow.datasets.records import Listing, Size
from xraybow.datasets.tree import Folder, Tree

_IMAGE_FOLDERS = ("jpegimages", "jpegimage", "images")
_BOX_FOLDERS = ("annotations", "json_bb")  # preferred to backups and to STCray's polygons


class ImageAnnotation(NamedTuple):
    """The content of one file. `image_name` serves if no image has the file's stem."""

    objects: list[Annotation]
    stated_size: Size | None = None
    image_name: str | None = None


Parser = Callable[[Path, Listing], ImageAnnotation]
"""Reads one file."""


def read_files(
    tree: Tree, listing: Listing, paths: Iterable[Path], parse: Parser
) -> dict[Path, ImageAnnotation]:
    """The annotation of each image that has one. An empty file marks a clean image."""
    annotations: dict[Path, ImageAnnotation] = {}
    ranks: dict[Path, tuple[bool, int, bool]] = {}
    for path in paths:
        has_namesake = tree.has_image(path.stem)
        annotation = ImageAnnotation([])
        with listing.box_record(None, annotation.objects):
            if not parsing.is_blank(path):
                annotation = parse(path, listing)
        folder = tree.folder_of(path)
        with listing.scan_record(path, tree.split_of(folder)):
            name = path.stem if has_namesake else annotation.image_name or path.stem
            image = tree.image(name, [*folder, *_IMAGE_FOLDERS])
            if len({tree.split_of(folder), tree.split_of(tree.folder_of(image))} - {None}) > 1:
                raise InputError(f"its split has no image named {name!r}")
            if not has_namesake and image in annotations:
                raise InputError(f"there is no image named {path.stem!r}")
            shared_folders = len(set(folder) & set(tree.folder_of(image)))
            rank = (has_namesake, shared_folders, any(part in _BOX_FOLDERS for part in folder))
            if image not in ranks or rank > ranks[image]:
                annotations[image], ranks[image] = annotation, rank
    return annotations


def add_scans(tree: Tree, listing: Listing, annotations: Mapping[Path, ImageAnnotation]) -> None:
    """Add the listed images; or, without lists, the annotated ones and those beside them."""
    listed = split_lists.resolve(split_lists.read_all(tree, listing), listing)
    annotated_folders = set(map(tree.folder_of, annotations))
    parents = {folder[:-1] for folder in annotated_folders}

    def holds_clean_bags(folder: Folder) -> bool:
        return bool(folder) and names.means_clean(folder[-1])

    splits: dict[Path, str | None] = dict(listed)
    if split_lists.unlisted_split(listed.values()):
        for folder in tree.image_folders:
            is_sibling = folder[:-1] in parents or folder[:-1] in annotated_folders
            if folder in annotated_folders or (is_sibling and holds_clean_bags(folder)):
                split = "train" if listed else tree.split_of(folder)
                splits |= {image: split for image in tree.images(folder) if image not in listed}
    for image, split in splits.items():
        if annotation := annotations.get(image):
            listing.add([(image, annotation.objects)], split, stated_size=annotation.stated_size)
        else:
            listing.add([(image, () if holds_clean_bags(tree.folder_of(image)) else None)], split)
