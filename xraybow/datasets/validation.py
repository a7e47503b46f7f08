"""From what a reader listed to scans that agree with their images and with each other."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PIL import ExifTags, Image

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation, Scan, View
from xraybow.datasets.images import image_shape
from xraybow.datasets.parsing import class_key
from xraybow.datasets.records import (
    NORMALISED,
    UNREADABLE,
    Entry,
    Listing,
    Size,
    first_file,
)

_MAX_OVERHANG = 1.05  # boxes that reach further were not drawn on an image of the stated size
_EXIF_FLIPS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}
"""The orientations that transpose an image, and whether x and y are then reversed."""

Mendings = dict[str, list[str]]
"""For each kind of mending, the records that needed it."""


def validate(listing: Listing) -> None:
    """Fit boxes to their images, leave out bad records, and give each class one spelling."""
    spellings = _spellings(listing)
    mendings: Mendings = defaultdict(list)
    entries, listing.entries = listing.entries, []
    for entry in entries:
        with listing.scan_record(split=entry.split):
            scan = _validated(entry, spellings, listing, mendings)
            listing.entries.append(entry._replace(scan=scan))
    views = (view for entry in listing.entries for view in entry.scan.views)
    found = {item.label for view in views for item in view.objects or ()}
    named = (spellings[label] for label in listing.classes)
    listing.classes = list(dict.fromkeys([*named, *sorted(found)]))
    listing.coco_ids = [
        ids._replace(categories={spellings[c]: n for c, n in ids.categories.items()})
        for ids in listing.coco_ids
    ]
    for mending, sources in mendings.items():
        listing.note(f"{sources[0]}: {mending} ({len(sources):,} in all)")


def shorten_names(listing: Listing) -> None:
    """Drop the folders from the names of scans and of views, where they stay distinct."""

    def shortened(names: list[str]) -> list[str]:
        ends = [name.rpartition("/")[2] for name in names]
        return ends if len(set(ends)) == len(set(names)) else names

    scans = [entry.scan for entry in listing.entries]
    uses = Counter(scan.name for scan in scans)  # `a.png` and `a.jpg` keep their types
    names = shortened([s.name if uses[s.name] == 1 else s.views[0].file_name for s in scans])
    file_names = iter(shortened([view.file_name for scan in scans for view in scan.views]))
    for position, (entry, name) in enumerate(zip(listing.entries, names)):
        views = tuple(replace(view, file_name=next(file_names)) for view in entry.scan.views)
        listing.entries[position] = entry._replace(scan=replace(entry.scan, name=name, views=views))


def require_distinct_names(listing: Listing) -> None:
    """Refuse scans that files of results could not tell apart."""
    for name, count in Counter(entry.scan.name for entry in listing.entries).items():
        if count > 1:
            raise InputError(f"{listing.root}: {count} scans are named {name!r}")


def _validated(
    entry: Entry, spellings: dict[str, str], listing: Listing, mendings: Mendings
) -> Scan:
    shapes = [_shape(view) for view in entry.scan.views]
    if not entry.scan.annotated:
        if listing.unlabelled_clean:
            return _with_objects(entry.scan, [() for _ in shapes])
        advice = "if such images are clean, give --unlabelled-clean"
        kind = f"not annotated, so neither clean nor scored; {advice}"
        mendings[kind].append(str(first_file(entry.scan)))
        return entry.scan

    by_view: list[tuple[Annotation, ...] | None] = []
    any_unreadable = False
    for view, shape in zip(entry.scan.views, shapes):
        to_pixels = _box_transform(view, entry.stated_size, shape, mendings)
        objects: list[Annotation] = []
        for item in view.objects or ():
            if item is UNREADABLE:
                objects.append(item)
                continue
            with listing.box_record(item.source, objects):
                box = _clipped(
                    item, to_pixels(item.box) if item.boxed else item.box, shape, mendings
                )
                label = spellings[item.label]
                unchanged = (label, box) == (item.label, item.box)
                objects.append(item if unchanged else replace(item, label=label, box=box))
        readable = [item for item in objects if item is not UNREADABLE]
        any_unreadable |= len(readable) < len(objects)
        unknown = view.objects is None or (objects and not readable)
        by_view.append(None if unknown else _without_repeats(readable, mendings))
    # A bag whose only boxes were bad is not known to be clean.
    if any_unreadable and not any(by_view):
        by_view = [None for _ in by_view]
    return _with_objects(entry.scan, by_view)


def _with_objects(scan: Scan, by_view: list[tuple[Annotation, ...] | None]) -> Scan:
    if by_view == [view.objects for view in scan.views]:
        return scan
    views = (replace(view, objects=objects) for view, objects in zip(scan.views, by_view))
    return replace(scan, views=tuple(views))


def _shape(view: View) -> tuple[int, int]:
    shapes = {image_shape(path): path for path in view.files.values()}
    if len(shapes) > 1:
        raise InputError(" and ".join(map(str, shapes.values())) + " differ in size")
    return next(iter(shapes))


def _box_transform(
    view: View, stated: Size | None, shape: tuple[int, int], mendings: Mendings
) -> Callable[[Box], Box]:
    """From the coordinates of the size that the annotation states to those of the image."""
    height, width = shape
    if stated is None or stated == (width, height):
        return tuple
    gains = (width / stated[0], height / stated[1]) * 2

    def scaled(box: Box) -> Box:
        return tuple(round(at * gain * 100) / 100 for at, gain in zip(box, gains))

    drawn = [item.box for item in view.objects or () if item.boxed]
    if stated == NORMALISED or not drawn:
        return scaled if all(max(box) <= 2 for box in drawn) else tuple
    path = next(iter(view.files.values()))
    source = f"{path} ({width}x{height}, stated as {stated[0]:g}x{stated[1]:g})"
    fits = all(at <= side * _MAX_OVERHANG for box in drawn for at, side in zip(box[2:], stated))
    transposed = stated == (height, width)
    if fits and not transposed:
        mendings["the boxes are scaled from the stated size to the image's"].append(source)
        return scaled
    if fits and (flips := _EXIF_FLIPS.get(_exif_orientation(path))):
        mendings["the boxes are turned as the image's EXIF orientation says"].append(source)
        return lambda box: _turned(box, flips, shape)
    mendings["the stated size is wrong, and the boxes are taken as they stand"].append(source)
    return tuple


def _exif_orientation(path: Path) -> int:
    with reading(path):
        try:
            with Image.open(path) as image:
                return image.getexif().get(ExifTags.Base.Orientation, 1)
        except Image.UnidentifiedImageError:  # DICOS
            return 1


def _turned(box: Box, flips: tuple[bool, bool], shape: tuple[int, int]) -> Box:
    height, width = shape
    flip_x, flip_y = flips
    y0, x0, y1, x1 = box
    if flip_x:
        x0, x1 = width - x1, width - x0
    if flip_y:
        y0, y1 = height - y1, height - y0
    return x0, y0, x1, y1


def _clipped(item: Annotation, box: Box, shape: tuple[int, int], mendings: Mendings) -> Box:
    clipped = boxes.clip(box, shape)
    x0, y0, x1, y1 = clipped
    if x0 >= x1 or y0 >= y1:
        raise InputError(f"the box lies outside its {shape[1]}x{shape[0]} image")
    if item.boxed and max(clipped) <= 1:
        raise InputError("the box must be in pixels, not in fractions of the image")
    if item.boxed and clipped != box:
        mendings["the box overhangs the image and is clipped"].append(item.source)
    return clipped


def _without_repeats(objects: list[Annotation], mendings: Mendings) -> tuple[Annotation, ...]:
    distinct: dict[Annotation, None] = {}
    for item in objects:
        if item in distinct:
            mendings["repeats another label, and counts once"].append(item.source)
        distinct[item] = None
    return tuple(distinct)


def _spellings(listing: Listing) -> dict[str, str]:
    """For each spelling of a class, the commonest one."""
    views = (view for entry in listing.entries for view in entry.scan.views)
    items = [item for view in views for item in view.objects or () if item is not UNREADABLE]
    sources = {item.label: item.source for item in reversed(items)}
    chosen: dict[str, str] = {}
    for label, _ in Counter(item.label for item in items).most_common():
        usual = chosen.setdefault(class_key(label), label)
        if usual != label:
            listing.note(
                f"{sources[label]}: {label!r} differs only in case, and is read as {usual!r}"
            )
    labels = [*sources, *listing.classes]
    return {label: chosen.setdefault(class_key(label), label) for label in labels}
