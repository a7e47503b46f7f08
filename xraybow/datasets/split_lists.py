"""Text files that list the images of a split, such as `train.txt` or `ImageSets/Main/val.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from xraybow.datasets import names, parsing
from xraybow.datasets.records import Listing, first_file
from xraybow.datasets.tree import Tree

_DEPTH = 3
_PRECEDENCE = ("train", "val", "test")  # a later split takes an image from an earlier one
_FIELD_SEPARATOR = re.compile(r"[\s,;#]")


class Member(NamedTuple):
    """An image, a split that it is stated to be in, and the file that says so."""

    image: Path
    split: str
    source: Path


def find(tree: Tree) -> dict[Path, str]:
    """The lists in a folder, with the split of each."""
    named = [path for path in tree.find(".txt", ".csv", depth=_DEPTH) if names.split_in(path.stem)]
    lists = [path for path in named if not tree.has_image(path.stem)]
    in_main = [path for path in lists if path.parent.name.lower() == "main"]
    # Outside VOC's folder for lists, a file called `test.txt` could be anything.
    lists = in_main or [path for path in lists if _names_an_image(tree, path)]
    plain = {path: split for path in lists if (split := names.exact_split(path.stem))}
    # VOC's lists by class, such as `gun_val.txt`, repeat the plain ones where there are any.
    by_class = {path: split for path in lists if (split := names.split_in(path.stem))}
    return plain | {path: split for path, split in by_class.items() if split not in plain.values()}


def read(tree: Tree, listing: Listing, path: Path, split: str) -> list[Member]:
    """The images that a list names, one to a line. Labels may follow the name."""
    members = []
    hints = [*tree.folder_of(path), split, "jpegimages", "jpegimage", "images"]
    for position, (source, line) in enumerate(parsing.lines(path)):
        if position == 0 and _is_table(path) and not _image_name(tree, line):
            continue  # the header
        with listing.scan_record(source, split):
            members.append(Member(tree.image(_image_name(tree, line) or line, hints), split, path))
    return members


def read_all(tree: Tree, listing: Listing) -> list[Member]:
    """The members of every list that `find` gives."""
    return [each for path, split in find(tree).items() for each in read(tree, listing, path, split)]


def resolve(members: Iterable[Member], listing: Listing) -> dict[Path, str]:
    """One split for each image. What is stated to be tested never trains."""
    stated: dict[str, dict[Path, Path]] = defaultdict(dict)
    for image, split, source in members:
        # `trainval` repeats the validation images by design.
        if image not in stated[split] or is_trainval(stated[split][image]):
            stated[split][image] = source
    train = stated["train"]
    for split in ("val", "test"):
        repeated = [image for image in stated[split] if image in train]
        if repeated and len(repeated) == len(train):
            source = stated.pop(split)[repeated[0]]
            listing.note(
                f"{source}: the {split} split repeats every training image, and is ignored"
            )
        elif unexpected := [i for i in repeated if split == "test" or not is_trainval(train[i])]:
            listing.note(
                f"{unexpected[0]}: listed for both train and {split}, and read as {split} only "
                f"({len(unexpected):,} in all)"
            )
    return {image: split for split in _PRECEDENCE for image in stated[split]}


def apply(tree: Tree, listing: Listing) -> None:
    """Where the annotations state no test split, take it from the folder's lists."""
    if any(entry.split in ("val", "test") for entry in listing.entries):
        return
    if set(find(tree).values()) <= {"train"}:
        return
    if splits := resolve(read_all(tree, listing), listing):
        unlisted = unlisted_split(splits.values())
        listing.entries = [
            entry._replace(split=split)
            for entry in listing.entries
            if (split := splits.get(first_file(entry.scan), unlisted))
        ]


def unlisted_split(listed: Iterable[str]) -> str | None:
    """Where only the test images are listed, the others train. Otherwise they are left out."""
    return None if "train" in listed else "train"


def is_trainval(source: Path) -> bool:
    """Whether a file lists the training and validation images together."""
    return "trainval" in re.sub(r"[\W_]", "", source.stem.lower())


def _is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _image_name(tree: Tree, line: str) -> str | None:
    known = (name for name in _readings(line) if tree.has_image(re.split(r"[/\\]", name)[-1]))
    return next(known, None)


def _readings(line: str) -> Iterator[str]:
    """The whole line, and then its start up to each separator: a name may hold spaces."""
    yield line.strip('"')
    for separator in _FIELD_SEPARATOR.finditer(line):
        yield line[: separator.start()].strip('"')


def _names_an_image(tree: Tree, path: Path) -> bool:
    first_lines = parsing.head(path).splitlines()[:10]
    return any(_image_name(tree, line.strip()) for line in first_lines)
