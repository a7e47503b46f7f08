"""xraybow's own layout for any number of views; docs/data.md describes it."""

from os import PathLike
from pathlib import Path
from typing import Any

from xraybow._runtime import storage
from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError, reading
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Annotation, Dataset, Scan, View
from xraybow.datasets import images, records
from xraybow.datasets.records import Entry, Listing
from xraybow.datasets.tree import Tree

NAME = "xraybow's dataset.json"
FORMAT = 1
_BANDS = ("colour", "low", "high")


def recognises(tree: Tree) -> bool:
    return (tree.root / "dataset.json").is_file()


def read_geometry(path: str | PathLike[str]) -> Geometry:
    """Read a geometry file."""
    content = storage.read_json(Path(path))
    with reading(path):
        return Geometry.from_dict(content)


def read(tree: Tree, listing: Listing) -> None:
    read_folder(listing)


def read_folder(listing: Listing) -> None:
    """The index names every file, so the folder need not be listed."""
    index, scanner = listing.root / "dataset.json", listing.root / "geometry.json"
    content = storage.read_json(index)
    geometry = read_geometry(scanner) if scanner.exists() else Geometry()
    with reading(index):
        if content.get("version", 1) > FORMAT:
            raise InputError("written by a newer xraybow; upgrade to read it")
        listing.name, listing.simulated = content.get("name"), bool(content.get("simulated"))
        listing.classes = list(map(str, content.get("classes", ())))
        for number, entry in enumerate(content["scans"], 1):
            source = f"{index}: scan {entry.get('name', number)}"
            with listing.record(source):
                _refuse_unknown(entry, {"name", "split", "subsets", "views", "boxes_3d"})
                views = [
                    _view(v, content.get("full_scale"), source, listing) for v in entry["views"]
                ]
                split = records.checked_split(entry.get("split"))
                listing.entries.append(Entry(_scan(entry, tuple(views), geometry), split))


def _scan(entry: Any, views: tuple[View, ...], geometry: Geometry) -> Scan:
    expected = len(geometry.views or geometry.offsets or views)
    if not views or len(views) != expected:
        raise InputError(f"it has {len(views)} views, and the scanner has {expected or 'some'}")
    solids = {int(n): records.checked_box(box, 3) for n, box in entry.get("boxes_3d", {}).items()}
    subsets = entry.get("subsets", [])
    if not isinstance(subsets, list):
        raise InputError("'subsets' must be a list of names")
    return Scan(str(entry["name"]), views, geometry, solids, frozenset(subsets))


def _view(entry: Any, full_scale: float | None, source: str, listing: Listing) -> View:
    _refuse_unknown(entry, {*_BANDS, "objects"})
    names = {band: entry[band].replace("\\", "/") for band in _BANDS if band in entry}
    if "colour" not in names and len(names) < 2:
        raise InputError("a view needs 'colour', or both 'low' and 'high'")
    name, objects = next(iter(names.values())), []
    for item in entry.get("objects") or ():
        with listing.record(f"{source}, {name}"):
            objects.append(_object(item, f"{source}, {name}"))
    paths = {band: listing.root / name for band, name in names.items()}
    annotated = entry.get("objects") is not None
    return images.file_view(name, paths, tuple(objects) if annotated else None, full_scale)


def _object(entry: Any, source: str) -> Annotation:
    _refuse_unknown(entry, {"class", "box", "difficult", "object"})
    number = None if entry.get("object") is None else int(entry["object"])
    difficult = records.flag(entry.get("difficult"), "'difficult'")
    boxed = entry["box"] is not None
    box = records.checked_box(entry["box"]) if boxed else records.ANYWHERE
    return Annotation(str(entry["class"]), box, difficult, number, boxed, source)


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
                {"class": o.label, "box": o.box if o.boxed else None}
                | {"object": o.number, "difficult": o.difficult}
                for o in view.objects
            ]
        views.append(entry)
    subsets = sorted(scan.subsets)
    return {"name": scan.name, "subsets": subsets, "views": views, "boxes_3d": scan.boxes_3d}
