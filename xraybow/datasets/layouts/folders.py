"""One folder for each class, under `train` and `test` or not. There are no boxes.

This layout is tried last, and any folders of images would fit it. So it is refused wherever
something suggests annotations that no other reader knows.
"""

import re
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.datasets import names, parsing, records, split_lists
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Folder, Tree

NAME = "one folder per class"
_NOT_A_CLASS = re.compile(
    r"(?:.*[ _-])?(?:(?:jpeg)?images?|imgs?|labels?|masks|annotations?|segmentation\w*|gt"
    r"|ground[ _-]?truth|overlays)"
)
_ANNOTATION_SUFFIXES = (".json", ".jsonl", ".xml", ".mat")
_TEXT_SUFFIXES = (*_ANNOTATION_SUFFIXES, ".csv", ".tsv", ".txt", ".yaml", ".yml")
_BOX = re.compile(r"(?:[ \t,;]+-?[\d.]+){4}")
_SAMPLED_BYTES = 2**16


def recognises(tree: Tree) -> bool:
    if not tree.image_folders:
        return False
    if unknown := _unknown_annotations(tree):
        advice = "if the folders are the classes, move that file away"
        if unknown.suffix.lower() in (".csv", ".tsv"):
            advice = "a CSV needs a header such as file,class,x0,y0,x1,y1, which is missing"
        raise InputError(
            f"{tree.root}: not a known layout: {unknown} seems to hold annotations in a format "
            f"that xraybow does not read; {advice}"
        )
    classes = {folder[depth] for folder, depth in _class_depths(tree).items()}
    return len(classes) > 1 and not any(map(_NOT_A_CLASS.fullmatch, classes))


def read(tree: Tree, listing: Listing) -> None:
    for folder, depth in _class_depths(tree).items():
        around_class = (*folder[:depth], *folder[depth + 1 :])
        split = names.first_split(map(names.split_in, around_class))
        for path in tree.images(folder):
            label = parsing.class_name(path.relative_to(tree.root).parts[depth])
            objects = [] if names.means_clean(label) else [records.unboxed(label, str(path))]
            listing.add([(path, objects)], split)


def _class_depths(tree: Tree) -> dict[Folder, int]:
    """For each folder of images, which part of its path names the class."""
    folders = [folder for folder in tree.image_folders if folder]
    tops = {folder[0] for folder in folders}
    # Among names that mention no split, one such as `test tube` is a class.
    is_split = names.split_in if all(map(names.split_in, tops)) else names.exact_split
    depths = {folder: 1 if is_split(folder[0]) else 0 for folder in folders}
    return {folder: depth for folder, depth in depths.items() if depth < len(folder)}


def _unknown_annotations(tree: Tree) -> Path | None:
    """A file that is named after an image, or names one, or is JSON or XML among the images."""
    lists = {path for path in split_lists.find(tree) if not _BOX.search(parsing.head(path))}
    for folder, files in tree.folders.items():
        for path in files:
            name = path.name.lower()
            if name.endswith(_TEXT_SUFFIXES) and path not in lists:
                among_images = bool(folder and tree.images(folder)) and name.endswith(
                    _ANNOTATION_SUFFIXES
                )
                if among_images or tree.has_image(path.stem) or _names_an_image(tree, path):
                    return path
    return None


def _names_an_image(tree: Tree, path: Path) -> bool:
    words = re.findall(r"[\w.-]+", parsing.head(path, _SAMPLED_BYTES))
    # A bare number or word could be a stem by chance.
    return any(tree.has_image(word) for word in words if not (word.isdecimal() or word.isalpha()))
