"""xraybow's own layout for any number of views; docs/data.md describes it."""

from dataclasses import asdict
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.core.dual_energy import Calibration
from xraybow.core.errors import WRONG_STRUCTURE, InputError, reading
from xraybow.core.geometry import Geometry
from xraybow.core.scan import ANYWHERE, Annotation, Dataset, Scan, View
from xraybow.datasets import images, names, parsing
from xraybow.datasets.parsing import field
from xraybow.datasets.records import Entry, Listing
from xraybow.datasets.tree import Tree

NAME = "xraybow's dataset.json"
FORMAT = 1
_BANDS = ("colour", "low", "high")
_TOP_FIELDS = {"version", "name", "simulated", "classes", "full_scale", "calibration", "scans"}


class _Scanner(NamedTuple):
    """What all scans of a set share."""

    geometry: Geometry
    full_scale: float | None
    calibration: Calibration | None


def recognises(tree: Tree) -> bool:
    index = tree.root / "dataset.json"
    start = parsing.head(index)
    is_coco = '"scans"' not in start and ('"images"' in start or '"annotations"' in start)
    return index.is_file() and not is_coco


def read_geometry(path: str | PathLike[str]) -> Geometry:
    """Read a geometry file.

    Parameters
    ----------
    path : str or path-like
        A `geometry.json`, as `xraybow calibrate` writes it.

    Returns
    -------
    Geometry
        How the scanner's views relate.
    """
    content = storage.read_json(Path(path))
    with reading(path, *WRONG_STRUCTURE):
        return Geometry.from_dict(content)


def read(tree: Tree, listing: Listing) -> None:
    read_folder(listing)


def read_folder(listing: Listing) -> None:
    """The index names every file, so the folder need not be listed."""
    index, geometry_file = listing.root / "dataset.json", listing.root / "geometry.json"
    content = storage.read_json(index)
    geometry = read_geometry(geometry_file) if geometry_file.exists() else Geometry()
    with reading(index):
        if parsing.number(field(content, "version", default=1), "'version'") > FORMAT:
            raise InputError("written by a newer xraybow; upgrade to read it")
        listing.name = str(field(content, "name", default=""))
        listing.simulated = parsing.flag(content.get("simulated"), "'simulated'")
        listing.classes = list(map(parsing.class_name, field(content, "classes", list, ())))
        scanner = _Scanner(geometry, _full_scale(content), _calibration(content))
        scans = field(content, "scans", list)
    for position, record in enumerate(scans, 1):
        stated = record if isinstance(record, dict) else {}
        source = f"{index}: scan {stated.get('name', position)}"
        with listing.scan_record(source, names.exact_split(str(stated.get("split")))):
            split = names.checked_split(field(record, "split", str, None))
            listing.entries.append(Entry(_scan(record, scanner, source, listing), split))


def _full_scale(content: dict[str, Any]) -> float | None:
    if (given := content.get("full_scale")) is None:
        return None
    if not (full_scale := parsing.number(given, "'full_scale'")) > 0:
        raise InputError(f"'full_scale' must be positive, not {given}")
    return full_scale


def _calibration(content: dict[str, Any]) -> Calibration | None:
    # Other fields are the user's own, but a misspelt one of ours would silently change colours.
    for name in content.keys() - _TOP_FIELDS:
        meant = get_close_matches(name.lower(), ["calibration", "full_scale"], cutoff=0.85)
        if meant and not name.startswith("_"):
            raise InputError(f"unknown field {name!r}; did you mean {meant[0]!r}?")
    if (curves := field(content, "calibration", dict, None)) is None:
        return None
    _refuse_unknown(curves, {"organic", "steel"})
    return Calibration(field(curves, "organic", list), field(curves, "steel", list))


def _scan(record: dict[str, Any], scanner: _Scanner, source: str, listing: Listing) -> Scan:
    _refuse_unknown(record, {"name", "split", "group", "subsets", "views", "boxes_3d"})
    views = tuple(_view(view, scanner, source, listing) for view in field(record, "views", list))
    expected = len(scanner.geometry.views or scanner.geometry.offsets or views)
    if not views or len(views) != expected:
        raise InputError(f"it has {len(views)} views, and the scanner has {expected or 'some'}")
    solids = field(record, "boxes_3d", dict, {})
    boxes_3d = {
        parsing.whole_number(number, "an object's number"): parsing.box_from_corners(
            field(solids, number, list), dimensions=3
        )
        for number in solids
    }
    subsets = frozenset(map(str, field(record, "subsets", list, ())))
    group = None if record.get("group") is None else str(record["group"])
    return Scan(str(field(record, "name")), views, scanner.geometry, boxes_3d, subsets, group)


def _view(record: Any, scanner: _Scanner, source: str, listing: Listing) -> View:
    stated = {band: field(record, band, str, None) for band in _BANDS}
    _refuse_unknown(record, {*_BANDS, "objects"})
    files = {band: name.replace("\\", "/") for band, name in stated.items() if name}
    if "colour" not in files and len(files) < 2:
        raise InputError("a view needs 'colour', or both 'low' and 'high'")
    file_name = next(iter(files.values()))
    items = field(record, "objects", list, None)
    objects: list[Annotation] = []
    for item in items or ():
        with listing.box_record(f"{source}, {file_name}", objects):
            objects.append(_object(item, f"{source}, {file_name}"))
    paths = {band: listing.root / name for band, name in files.items()}
    annotated = None if items is None else tuple(objects)
    return images.file_view(file_name, paths, annotated, scanner.full_scale, scanner.calibration)


def _object(record: Any, source: str) -> Annotation:
    label = parsing.class_name(field(record, "class"))
    _refuse_unknown(record, {"class", "box", "difficult", "object"})
    if "box" not in record:
        raise InputError("'box' is missing")
    corners = field(record, "box", list, None)
    box = ANYWHERE if corners is None else parsing.box_from_corners(corners)
    difficult = parsing.flag(record.get("difficult"), "'difficult'")
    link = record.get("object")
    number = None if link is None else parsing.whole_number(link, "'object'")
    return Annotation(label, box, difficult, number, corners is not None, source)


def _refuse_unknown(record: dict[str, Any], known: set[str]) -> None:
    """A misspelt field would silently lose labels. Users' own fields start with `_`."""
    for name in record.keys() - known:
        if not name.startswith("_"):
            raise InputError(f"unknown field {name!r}; expected {', '.join(sorted(known))}")


def write(dataset: Dataset, path: str | PathLike[str], n_jobs: int = -1) -> None:
    """Write a data set, with every band of every view as PNG.

    Parameters
    ----------
    dataset : Dataset
        Scans of one scanner.
    path : str or path-like
        The folder for `dataset.json`, `geometry.json` and `images/`.
    n_jobs : int, default -1
        Threads; -1 is one per core.
    """
    folder = Path(path)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    scans = list(dataset)
    entries = parallel_map(lambda scan: _write_scan(scan, folder), scans, n_jobs, "writing")
    for position, entry in enumerate(entries):
        entry["split"] = "train" if position < len(dataset.train) else "test"
    storage.write_json(folder / "geometry.json", scans[0].geometry.to_dict())
    first_view = scans[0].views[0]
    content: dict[str, Any] = {
        "version": FORMAT,
        "name": dataset.name,
        "simulated": dataset.simulated,
        "classes": dataset.classes,
        "full_scale": first_view.full_scale,
    }
    if first_view.calibration:
        content["calibration"] = asdict(first_view.calibration)
    content["scans"] = entries
    storage.write_json(folder / "dataset.json", content)  # last, so that a part is never a whole


def _write_scan(scan: Scan, folder: Path) -> dict[str, Any]:
    views = []
    for number, view in enumerate(scan.views):
        record: dict[str, Any] = {}
        loaded = view.load(view.bands)
        for band in view.bands:
            ending = "" if band == "colour" else f"_{band}"
            record[band] = f"images/{scan.name}_{number}{ending}.png"
            (folder / record[band]).write_bytes(images.encode_image(loaded[band], ".png"))
        if view.objects is not None:
            record["objects"] = list(map(_object_record, view.objects))
        views.append(record)
    group = {} if scan.group is None else {"group": scan.group}
    subsets = sorted(scan.subsets)
    return {
        "name": scan.name,
        **group,
        "subsets": subsets,
        "views": views,
        "boxes_3d": scan.boxes_3d,
    }


def _object_record(item: Annotation) -> dict[str, Any]:
    box = item.box if item.boxed else None
    return {"class": item.label, "box": box, "object": item.number, "difficult": item.difficult}
