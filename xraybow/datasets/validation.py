"""From what a reader listed to scans that agree with their images and with each other."""

from collections import Counter
from dataclasses import replace

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, View
from xraybow.datasets.images import image_shape
from xraybow.datasets.records import Listing


def mend(listing: Listing) -> None:
    """Clip boxes to their images, and give each class one spelling."""
    views = [view for entry in listing.entries for view in entry.scan.views]
    spellings = _spellings([item for view in views for item in view.objects or ()], listing)
    overhangs: list[str] = []

    def fitted(view: View) -> View:
        objects = []
        with listing.record():
            shape = _shape(view)
            for item in view.objects or ():
                with listing.record(item.source):
                    box = boxes.clip(item.box, shape)
                    if box[0] >= box[2] or box[1] >= box[3]:
                        raise InputError(f"the box lies outside its {shape[1]}x{shape[0]} image")
                    if max(box) <= 1:
                        raise InputError("the box must be in pixels, not in shares of the image")
                    overhangs.extend([item.source] * (item.boxed and box != item.box))
                    objects.append(replace(item, label=spellings[item.label.casefold()], box=box))
        return view if view.objects is None else replace(view, objects=tuple(objects))

    listing.entries = [
        entry._replace(scan=replace(entry.scan, views=tuple(map(fitted, entry.scan.views))))
        for entry in listing.entries
    ]
    named = (spellings.get(label.casefold(), label) for label in listing.classes)
    listing.classes = list(dict.fromkeys([*named, *sorted(spellings.values())]))
    if overhangs:
        listing.note(
            f"{overhangs[0]}: the box overhangs the image and is clipped "
            f"({len(overhangs):,} in all)"
        )
    bare = [e.scan for e in listing.entries if all(v.objects is None for v in e.scan.views)]
    if bare:
        listing.note(
            f"{bare[0].views[0].file_name}: not annotated, so neither clean nor scored "
            f"({len(bare):,} in all)"
        )


def shorten_names(listing: Listing) -> None:
    """Drop the folders from the names of scans and of views, where they stay distinct."""

    def short(names: list[str]) -> dict[str, str]:
        ends = {name: name.rpartition("/")[2] for name in names}
        return ends if len(set(ends.values())) == len(ends) else dict(zip(names, names))

    scans = [entry.scan for entry in listing.entries]
    names = short([scan.name for scan in scans])
    files = short([view.file_name for scan in scans for view in scan.views])
    for number, scan in enumerate(scans):
        views = tuple(replace(view, file_name=files[view.file_name]) for view in scan.views)
        renamed = replace(scan, name=names[scan.name], views=views)
        listing.entries[number] = listing.entries[number]._replace(scan=renamed)


def require_distinct_names(listing: Listing) -> None:
    """Results are kept by a scan's name."""
    for name, count in Counter(entry.scan.name for entry in listing.entries).items():
        if count > 1:
            with listing.record(listing.root):
                raise InputError(f"{count} scans are named {name!r}")


def _shape(view: View) -> tuple[int, int]:
    shapes = {image_shape(path): path for path in view.files.values()}
    if len(shapes) > 1:
        raise InputError(" and ".join(map(str, shapes.values())) + " differ in size")
    return next(iter(shapes))


def _spellings(items: list[Annotation], listing: Listing) -> dict[str, str]:
    """The commonest spelling of each class, by its case-folded name."""
    chosen: dict[str, str] = {}
    sources = {item.label: item.source for item in reversed(items)}
    for label, _ in Counter(item.label for item in items).most_common():
        usual = chosen.setdefault(label.casefold(), label)
        if usual != label:
            listing.note(
                f"{sources[label]}: {label!r} differs only in case, and is read as {usual!r}"
            )
    return chosen
