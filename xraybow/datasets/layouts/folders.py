"""One folder for each class, under `train` and `test` or not. There are no boxes."""

from xraybow.core.scan import Annotation
from xraybow.datasets import records
from xraybow.datasets.records import Listing
from xraybow.datasets.tree import Tree

NAME = "one folder per class"
CLEAN = ("background", "benign", "clean", "negative", "negatives", "none", "normal")


def recognises(tree: Tree) -> bool:
    return len({folder[depth] for folder, depth in _class_depths(tree).items()}) > 1


def read(tree: Tree, listing: Listing) -> None:
    for folder, depth in _class_depths(tree).items():
        for path in tree.files(*folder):
            label = path.relative_to(tree.root).parts[depth]
            item = Annotation(label, records.ANYWHERE, boxed=False, source=str(path))
            objects = [] if folder[depth] in CLEAN else [item]
            listing.add([(path, objects)], records.split_named(folder[:1]))


def _class_depths(tree: Tree) -> dict[tuple[str, ...], int]:
    """For each folder of images, which part of its path names the class."""
    depths = {f: int(bool(records.split_named(f[:1]))) for f in tree.folders if tree.files(*f)}
    return {folder: depth for folder, depth in depths.items() if depth < len(folder)}
