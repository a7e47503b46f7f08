"""The scans in users' files and folders, one at a time, with no annotations needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from xraybow.core.errors import InputError
from xraybow.core.scan import Scan
from xraybow.datasets.images import file_view
from xraybow.datasets.tree import is_image, walk
from xraybow.screening.input_spec import InputSpec

_BAND = re.compile(r"(.+)[_-](low|high)", re.IGNORECASE)
_VIEW = re.compile(r"(.+)[_-](?:view)?(\d+|ol|sd)", re.IGNORECASE)
_OTHER_PICTURES = (".gif", ".webp", ".heic", ".jp2", ".dcm", ".dcs", ".pgm", ".ppm")


class Item(NamedTuple):
    """A scan, or with a `fault`, files that cannot make one."""

    scan: Scan
    fault: str | None = None


def scans_in(
    inputs: Sequence[Path], input_spec: InputSpec, skip: Path | None = None
) -> Iterator[Item]:
    """Files named `<bag>_<view>` make one scan for a model of several views, and files named
    `<view>_low` and `<view>_high` one view. A folder with `dataset.json` says so itself."""
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    loose = sorted({path for path in inputs if not path.is_dir()})
    for folder, members in groupby(loose, lambda path: path.parent):
        yield from _grouped(folder, [path.name for path in members], folder, input_spec)
    for root in dict.fromkeys(filter(Path.is_dir, inputs)):
        shown = root if len(inputs) > 1 else Path()
        if (root / "dataset.json").is_file():
            yield from _listed(root, input_spec)
            continue
        # Only results that lie within the input are passed over, never the input itself.
        within = None if skip is None or root.resolve().is_relative_to(skip) else skip
        for folder, names in walk(root):
            if within is None or not folder.resolve().is_relative_to(within):
                # A picture of a type that we cannot read must be reported, not passed over.
                pictures = [n for n in names if is_image(n) or n.lower().endswith(_OTHER_PICTURES)]
                yield from _grouped(folder, pictures, shown / folder.relative_to(root), input_spec)


def clean_scans(folders: Sequence[Path], like: "Sequence[Scan] | InputSpec") -> list[Scan]:
    """The bags in these folders, annotated as clean, with views and bands as `like` has them."""
    if not isinstance(like, InputSpec):
        counts, first = [len(scan.views) for scan in like], like[0].views[0]
        views, raw = (min(counts), max(counts)), "low" in first.bands
        like = InputSpec([], views, like[0].geometry.to_dict(), raw, first.full_scale)
    scans = []
    for scan, fault in scans_in([Path(folder) for folder in folders], like):
        if fault:
            raise InputError(fault)
        scans.append(replace(scan, views=tuple(replace(v, objects=()) for v in scan.views)))
    return scans


def _listed(root: Path, input_spec: InputSpec) -> Iterator[Item]:
    from xraybow.datasets import multiview
    from xraybow.datasets.records import Listing

    listing = Listing(root)
    multiview.read_folder(listing)
    for problem in listing.problems:
        yield Item(Scan(problem.message, ()), problem.message)
    for scan, *_ in listing.entries:
        if input_spec.views[1] > 1 or len(scan.views) == 1:
            yield Item(scan.select_views(range(min(input_spec.views[1], len(scan.views)))))
        else:
            singles = (scan.select_views([v]) for v in range(len(scan.views)))
            yield from (Item(replace(each, name=each.views[0].file_name)) for each in singles)


class _File(NamedTuple):
    """What a file's name says. Files sort by bag, then view, then band."""

    bag: str
    view: str
    band: str
    name: str


def _parsed(names: list[str], input_spec: InputSpec) -> Iterator[_File]:
    # A lone `x_low.png` is an ordinary image unless the model has seen raw energies.
    present = {name.lower() for name in names}
    for name in names:
        stem, view, band = name.rpartition(".")[0] or name, "", "colour"
        if (pair := _BAND.fullmatch(stem)) and (input_spec.raw or _partner(name) in present):
            stem, band = pair[1], pair[2].lower()
        if input_spec.views[1] > 1 and (numbered := _VIEW.fullmatch(stem)):
            stem, view = numbered[1], numbered[2].lower().zfill(9)
        yield _File(stem, view, band, name)


def _grouped(folder: Path, names: list[str], shown: Path, input_spec: InputSpec) -> Iterator[Item]:
    for _, members in groupby(sorted(_parsed(names, input_spec)), attrgetter("bag")):
        files = list(members)
        if input_spec.views[1] > 1 or _distinct(files):
            yield _item(files, folder, shown, input_spec)
        else:  # files that differ only in their type are different scans
            yield from (_item([file], folder, shown, input_spec) for file in files)


def _distinct(files: list[_File]) -> bool:
    return len({(file.view, file.band) for file in files}) == len(files)


def _item(files: list[_File], folder: Path, shown: Path, input_spec: InputSpec) -> Item:
    views = []
    for _, of_view in groupby(files, attrgetter("view")):
        paths = {file.band: folder / file.name for file in of_view}
        first = shown / next(iter(paths.values())).name
        views.append(file_view(first.as_posix(), paths, None, input_spec.full_scale))
    name = (shown / files[0].bag).as_posix() if input_spec.views[1] > 1 else views[0].file_name
    scan = Scan(name, tuple(views), input_spec.geometry)
    if any("colour" not in view.files and len(view.files) < 2 for view in views):
        return Item(scan, f"{name}: needs both a low and a high energy image")
    return Item(scan, None if _distinct(files) else f"{name}: has two images of one view")


def _partner(name: str) -> str:
    swap = {"low": "high", "high": "low"}
    return re.sub(r"(low|high)(?=\.\w+$)", lambda found: swap[found[1]], name.lower())
