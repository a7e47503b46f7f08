"""xraybow's own layout for any number of views; docs/data.md describes it."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from xraybow import storage
from xraybow.datasets import images, records
from xraybow.errors import InputError, choose, reading
from xraybow.geometry import Geometry
from xraybow.parallel import parallel_map
from xraybow.scan import Annotation, Dataset, Scan, View, class_names

EXPECTED = "dataset.json"
FORMAT = 1
_BANDS = ("colour", "low", "high")


def recognises(folder: Path) -> bool:
    return (folder / "dataset.json").is_file()


def read_geometry(path: str | PathLike[str]) -> Geometry:
    """Read a geometry file."""
    content = storage.read_json(Path(path))
    with reading(path):
        return Geometry.from_dict(content)


def read(folder: Path) -> Dataset:
    index, scanner = folder / "dataset.json", folder / "geometry.json"
    content = storage.read_json(index)
    geometry = read_geometry(scanner) if scanner.exists() else Geometry()
    splits: dict[str, list[Scan]] = {"train": [], "test": []}
    with reading(index):
        if content.get("version", 1) > FORMAT:
            raise InputError("written by a newer xraybow; upgrade to read it")
        for number, entry in enumerate(content["scans"], 1):
            with reading(f"scan {entry.get('name', number)}"):
                scan = _read_scan(entry, folder, geometry, content.get("full_scale"))
                choose("split", entry["split"].lower(), splits).append(scan)
        train, test = map(tuple, splits.values())
        for name, count in Counter(scan.name for scan in train + test).most_common(1):
            if count > 1:
                raise InputError(f"{count} scans are named {name!r}")
        classes = tuple(dict.fromkeys([*content.get("classes", ()), *class_names(train + test)]))
    name = content.get("name", folder.resolve().name)
    return Dataset(name, classes, train, test, bool(content.get("simulated")))


def _read_scan(entry: Any, folder: Path, geometry: Geometry, full_scale: float | None) -> Scan:
    _refuse_unknown(entry, {"name", "split", "subsets", "views", "boxes_3d"})
    views = tuple(_read_view(view, folder, full_scale) for view in entry["views"])
    expected = len(geometry.views or geometry.offsets or views)
    if not views or len(views) != expected:
        raise InputError(f"it has {len(views)} views, and the scanner has {expected or 'some'}")
    solids = {int(n): records.checked_box(box, 3) for n, box in entry.get("boxes_3d", {}).items()}
    subsets = entry.get("subsets", [])
    if not isinstance(subsets, list):
        raise InputError("'subsets' must be a list of names")
    return Scan(str(entry["name"]), views, geometry, solids, frozenset(subsets))


def _read_view(entry: Any, folder: Path, full_scale: float | None) -> View:
    _refuse_unknown(entry, {*_BANDS, "objects"})
    names = {band: entry[band].replace("\\", "/") for band in _BANDS if band in entry}
    if "colour" not in names and len(names) < 2:
        raise InputError("a view needs 'colour', or both 'low' and 'high'")
    for name in names.values():
        if not (folder / name).is_file():
            raise InputError(f"{name} does not exist")
    listed = entry.get("objects")
    objects = None if listed is None else tuple(map(_read_object, listed))
    paths = {band: folder / name for band, name in names.items()}
    return images.file_view(next(iter(names.values())), paths, objects, full_scale)


def _read_object(entry: Any) -> Annotation:
    _refuse_unknown(entry, {"class", "box", "difficult", "object"})
    number = None if entry.get("object") is None else int(entry["object"])
    if entry.get("difficult") not in (None, False, True):
        raise InputError("'difficult' must be true or false")
    box = records.checked_box(entry["box"])
    return Annotation(str(entry["class"]), box, bool(entry.get("difficult")), number)


def _refuse_unknown(entry: dict[str, Any], known: set[str]) -> None:
    """A misspelt field would silently lose labels. Users' own fields start with `_`."""
    for name in entry.keys() - known:
        if not name.startswith("_"):
            raise InputError(f"unknown field {name!r}; expected {', '.join(sorted(known))}")


def write(dataset: Dataset, path: str | PathLike[str], n_jobs: int = -1) -> None:
    """Write a data set, with every band of every view as PNG."""
    folder = Path(path)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    scans = list(dataset)
    entries = parallel_map(lambda scan: _write_scan(scan, folder), scans, n_jobs, "writing")
    for number, entry in enumerate(entries):
        entry["split"] = "train" if number < len(dataset.train) else "test"
    storage.write_json(folder / "geometry.json", scans[0].geometry.to_dict())
    content = {
        "version": FORMAT,
        "name": dataset.name,
        "simulated": dataset.simulated,
        "classes": dataset.classes,
        "full_scale": scans[0].views[0].full_scale,
        "scans": entries,
    }
    storage.write_json(folder / "dataset.json", content)  # last, so that a part is never a whole


def _write_scan(scan: Scan, folder: Path) -> dict[str, Any]:
    views = []
    for number, view in enumerate(scan.views):
        entry: dict[str, Any] = {}
        loaded = view.load(view.bands)
        for band in view.bands:
            entry[band] = f"images/{scan.name}_{number}{'' if band == 'colour' else '_' + band}.png"
            (folder / entry[band]).write_bytes(images.encode_image(loaded[band], ".png"))
        if view.objects is not None:
            entry["objects"] = [
                {"class": o.label, "box": o.box, "object": o.number, "difficult": o.difficult}
                for o in view.objects
            ]
        views.append(entry)
    subsets = sorted(scan.subsets)
    return {"name": scan.name, "subsets": subsets, "views": views, "boxes_3d": scan.boxes_3d}
