"""What describes a YOLO set: Ultralytics' `data.yaml`, Darknet's `obj.data`, and class names."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from xraybow._runtime import storage
from xraybow.core.errors import InputError, reading
from xraybow.datasets import names, parsing, split_lists
from xraybow.datasets.records import Listing
from xraybow.datasets.split_lists import Member
from xraybow.datasets.tree import Folder, Tree

YAML_SUFFIXES = (".yaml", ".yml")
_USUAL_STEMS = ("data", "dataset", "obj")
_NAMES_SUFFIXES = ("classes.txt", ".names", ".labels")
_DEPTH = 2


class Config(NamedTuple):
    """The settings of a set, and their file. Every value is text, or a list or mapping of it."""

    path: Path
    settings: dict[str, Any]


def find(tree: Tree) -> Config | None:
    """The file that describes the set: the user's choice, or the one nearest the root."""
    if tree.chosen:
        return _read(tree.chosen)
    candidates = tree.find(*YAML_SUFFIXES, ".data", depth=_DEPTH)
    describing = [path for path in candidates if _describes_data(path)]
    if not describing:
        return None

    def rank(path: Path) -> tuple[int, bool, bool]:
        return len(path.parts), path.suffix == ".data", path.stem.lower() not in _USUAL_STEMS

    best = min(map(rank, describing))
    first, *others = (_read(path) for path in describing if rank(path) == best)
    for other in others:
        if other.settings != first.settings:
            raise InputError(
                f"{first.path} and {other.path} both describe the set; give the one to read"
            )
    return first


def root_of(path: Path) -> Path:
    """The folder of the set that a YAML file describes."""
    stated = _read(path).settings.get("path")
    folder = path.parent / stated if isinstance(stated, str) else path.parent
    return folder if folder.is_dir() else path.parent


def class_names(tree: Tree, config: Config | None) -> dict[int, str]:
    """The names that the settings give, by class index."""
    if config is None or not (stated := config.settings.get("names")):
        return {}
    if isinstance(stated, str):
        if isinstance(file := _locate(tree, config, stated), Path):
            return read_names(file)
        stated = [] if stated.endswith((".txt", ".names")) else stated.split(",")
    with reading(config.path):
        pairs = stated.items() if isinstance(stated, dict) else enumerate(stated)
        return {
            parsing.whole_number(index, "a class's number"): parsing.class_name(name)
            for index, name in pairs
        }


def names_files(tree: Tree) -> dict[Folder, Path]:
    """Each folder's list of class names, such as labelImg's `classes.txt`."""
    files = tree.find(*_NAMES_SUFFIXES)
    return {tree.folder_of(path): path for path in files if not tree.has_image(path.stem)}


def read_names(path: Path) -> dict[int, str]:
    """A file of one class name to a line."""
    return dict(enumerate(parsing.class_name(line) for _, line in parsing.lines(path)))


def stated_members(tree: Tree, config: Config, listing: Listing) -> list[Member]:
    """The images of each split, which the settings give as folders or as lists."""
    members = []
    for setting, value in config.settings.items():
        if not (split := names.exact_split(setting)):
            continue
        for place in value if isinstance(value, list) else [value]:
            if not isinstance(place, str) or place.lower() in ("", "null", "none", "~"):
                continue
            found = _locate(tree, config, place)
            if found is None:
                listing.note(f"{config.path}: {place!r}, of the {split} split, is not there")
            elif isinstance(found, Path):
                members += split_lists.read(tree, listing, found, split)
            else:
                below = (each for each in tree.image_folders if each[: len(found)] == found)
                images = (image for folder in below for image in tree.images(folder))
                members += [Member(image, split, config.path) for image in images]
    return members


def _describes_data(path: Path) -> bool:
    """Training runs leave other YAML files about, such as `args.yaml`."""
    keys = {line.partition(":")[0].partition("=")[0] for line in parsing.head(path).splitlines()}
    settings = {key.strip(" \t\"'{") for key in keys}
    return "names" in settings or ("train" in settings and "epochs" not in settings)


def _read(path: Path) -> Config:
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for _, line in parsing.lines(path))
        return Config(path, {name.strip(): value.strip() for name, _, value in pairs})
    text = storage.read_text(path)
    try:  # every value stays text, so that a class may be called `no` or `010`
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected settings such as `train` and `names`")
    return Config(path, content)


def _locate(tree: Tree, config: Config, place: str) -> Path | Folder | None:
    """The file or folder of images that a setting means.

    Paths are often those of another machine, so the longest ending that exists here counts.
    """
    inside = config.path.is_relative_to(tree.root)
    base = tree.folder_of(config.path) if inside else ()
    prefix = config.settings.get("path")
    full = f"{prefix if isinstance(prefix, str) else ''}/{place}"
    parts = [part for part in names.key(full).split("/") if part not in ("", ".", "..")]
    if not parts:
        return base
    for start in range(len(parts)):
        for candidate in ((*base, *parts[start:]), tuple(parts[start:])):
            if any(folder[: len(candidate)] == candidate for folder in tree.image_folders):
                return candidate
            for file in tree.files(candidate[:-1], ".txt", ".names", ".list"):
                if names.key(file.name) == candidate[-1]:
                    return file
        if names.exact_split(parts[start]):  # `test/images` is not the `images` of another split
            break
    return None
