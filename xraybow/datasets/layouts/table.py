"""A CSV with one box to a row, such as `predict`'s detections; docs/data.md lists the headings."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation
from xraybow.datasets import names, parsing, records, split_lists, tables
from xraybow.datasets.layouts import indexed
from xraybow.datasets.records import Listing, Size
from xraybow.datasets.split_lists import Member
from xraybow.datasets.tables import Row
from xraybow.datasets.tree import Tree, is_image

NAME = "a CSV of boxes"
FILE_HEADINGS = (
    "file", "file_name", "filename", "image", "image_name", "image_path", "file_path", "filepath",
    "path", "image_id",
)  # fmt: skip
CLASS_HEADINGS = ("class", "class_name", "label", "label_name", "category", "name")
_CORNERS = (
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("left", "top", "right", "bottom"),
)
_SIZES = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
    ("bbox_x", "bbox_y", "bbox_width", "bbox_height"),
)
_RETINANET = ("file", "x0", "y0", "x1", "y1", "class")  # the one common order without a header
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?")

Cells = dict[str, str]


@dataclass
class _Image:
    """What the rows of one image say."""

    bag: str | None
    view: str
    objects: list[Annotation] = field(default_factory=list)
    stated_size: Size | None = None


def recognises(tree: Tree) -> bool:
    return bool(_tables(tree))


def read(tree: Tree, listing: Listing) -> None:
    images: dict[Path, _Image] = {}
    members: list[Member] = []
    model_labelled = False
    for path, rows in _tables(tree).items():
        folder = tree.folder_of(path)
        stated_by_name = names.split_in(path.stem) or tree.split_of(folder)
        for row in rows:
            with listing.scan_record(row.source, stated_by_name):
                cells = dict.fromkeys(row.header, "") | dict(zip(row.header, row.cells))
                split = names.checked_split(cells.get("split")) or stated_by_name
                file = _image_file(tree, cells, [*folder, names.key(path.stem), split or ""])
                if split := split or tree.split_of(tree.folder_of(file)):
                    members.append(Member(file, split, path))
                bag = _cell(cells, ("scan", "bag")) or None
                image = images.setdefault(file, _Image(bag, cells.get("view") or file.name))
                with listing.box_record(row.source, image.objects):
                    _add_row(image, row)
                if "score" in cells and not model_labelled:
                    model_labelled = True
                    listing.note(f"{path}: holds detections, so these boxes are model-labelled")
    splits = split_lists.resolve(members, listing)
    # Detections name only the views that have a box, so each is a scan of its own.
    _add_scans(images, splits, listing, as_views=not model_labelled)
    indexed.add_unlisted(tree, listing)


def _add_scans(
    images: dict[Path, _Image], splits: dict[Path, str], listing: Listing, as_views: bool
) -> None:
    def view_order(file: Path) -> tuple[int, str]:
        view = images[file].view
        return len(view) if view.isdecimal() else 0, view

    scans: dict[tuple[str | None, str | Path], list[Path]] = {}
    for file, image in images.items():
        scans.setdefault((splits.get(file), (as_views and image.bag) or file), []).append(file)
    for (split, _), files in scans.items():
        first = images[files[0]]
        listing.add(
            [(file, images[file].objects) for file in sorted(files, key=view_order)],
            split,
            stated_size=first.stated_size if len(files) == 1 else None,
            name=first.bag if as_views else None,
            group=None if as_views else first.bag,
        )


def _tables(tree: Tree) -> dict[Path, Iterator[Row]]:
    """The tables of labels, or else a table of detections."""
    paths = tree.find(".csv", ".tsv", depth=1)
    labels = {path: rows for path in paths if (rows := _label_rows(path))}
    # Passing over a split's table would lose that split.
    if labels and all(names.split_in(path.stem) for path in labels):
        read = {names.split_in(path.stem) for path in labels}
        for path in paths:
            is_split = names.exact_split(path.stem) not in (None, *read)
            if is_split and not tables.rows(path, _is_header):
                raise InputError(f"{path}: a header such as file,class,x0,y0,x1,y1 is missing")
    return labels or {
        path: rows
        for path in paths
        if path.parent == tree.root and (rows := tables.rows(path, _is_detections_header))
    }


def _label_rows(path: Path) -> Iterator[Row] | None:
    if rows := tables.rows(path, lambda headings: _is_header(headings) and "score" not in headings):
        return rows
    if rows := tables.rows_without_header(path, _RETINANET, _is_retinanet_row):
        table = list(rows)
        corners = [row.cells[1:5] for row in table if _is_retinanet_row(row.cells) and row.cells[1]]
        ordered = [min(_sides(values)) > 0 for values in corners]
        if sum(ordered) < 0.9 * len(ordered):
            raise InputError(
                f"{path}: the header is missing, and the boxes are not x0, y0, x1, y1; "
                "add a first line such as file,x,y,width,height,class"
            )
        return iter(table)
    return None


def _sides(corners: list[str]) -> tuple[float, float]:
    x0, y0, x1, y1 = map(parsing.number, corners)
    return x1 - x0, y1 - y0


def _is_header(headings: list[str]) -> bool:
    labelled = set(headings) & set(CLASS_HEADINGS) or _box_columns(headings)
    return bool(set(headings) & set(FILE_HEADINGS) and labelled)


def _is_detections_header(headings: list[str]) -> bool:
    return _is_header(headings) and bool(_box_columns(headings))


def _is_retinanet_row(cells: list[str]) -> bool:
    if len(cells) < len(_RETINANET) or any(cells[len(_RETINANET) :]) or not is_image(cells[0]):
        return False
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells[1:6]]
    return not any(cells[1:]) or numeric == [True, True, True, True, False]


def _box_columns(headings: Collection[str]) -> tuple[str, ...]:
    return next((each for each in _CORNERS + _SIZES if all(h in headings for h in each)), ())


def _cell(cells: Cells, headings: tuple[str, ...]) -> str:
    return next((cells[heading] for heading in headings if heading in cells), "")


def _image_file(tree: Tree, cells: Cells, hints: list[str]) -> Path:
    name = _cell(cells, FILE_HEADINGS)
    if "score" not in cells:
        return tree.image(name, hints)
    # Beside `predict`'s table lie its overlays, and the scans are where it found them.
    if tree.has_image(names.key(name).rpartition("/")[2]):
        file = tree.image(name, hints)
        if "overlays" not in tree.folder_of(file):
            return file
    if not (file := Path(cells.get("path") or name)).is_absolute():
        raise InputError(f"there is no image named {name!r}; put the table in the images' folder")
    return file


def _add_row(image: _Image, row: Row) -> None:
    cells = row.values()
    label, columns = _cell(cells, CLASS_HEADINGS), _box_columns(cells)
    if not columns and any(each[k] in cells for each in _CORNERS + _SIZES for k in (0, 1)):
        raise InputError("a box needs four columns, such as x0, y0, x1, y1 or x, y, width, height")
    values = [cells[heading] for heading in columns]
    # A detection below its threshold is neither an example nor background.
    doubtful = not parsing.flag(cells.get("confident", True), "'confident'")
    difficult = parsing.flag(cells.get("difficult"), "'difficult'") or doubtful
    if not any(values):
        if label and not names.means_clean(label):
            image.objects.append(records.unboxed(parsing.class_name(label), row.source, difficult))
        return
    if not label:
        raise InputError("the box has no class")
    box = parsing.box_from_size(values) if columns in _SIZES else parsing.box_from_corners(values)
    image.objects.append(Annotation(parsing.class_name(label), box, difficult, source=row.source))
    image.stated_size = parsing.stated_size(cells.get("image_width"), cells.get("image_height"))
    if image.stated_size is None and columns in _CORNERS:
        # TensorFlow's tables give the image's size under these headings, and others the box's.
        size = parsing.stated_size(cells.get("width"), cells.get("height"))
        if size and abs(size[0] - (box[2] - box[0])) + abs(size[1] - (box[3] - box[1])) > 2:
            image.stated_size = size
