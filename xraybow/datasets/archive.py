"""The scans in users' files and folders, one at a time, with no annotations needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from xraybow.datasets.images import file_view
from xraybow.datasets.tree import is_image, walk
from xraybow.errors import InputError
from xraybow.intake import Intake
from xraybow.scan import Scan

_BAND = re.compile(r"(.+)[_-](low|high)", re.IGNORECASE)
_VIEW = re.compile(r"(.+)[_-](?:view)?(\d+|ol|sd)", re.IGNORECASE)
_OTHER_PICTURES = (".gif", ".webp", ".heic", ".jp2", ".dcm", ".dcs", ".pgm", ".ppm")


class Item(NamedTuple):
    """A scan, or with a `fault`, files that cannot make one."""

    scan: Scan
    fault: str | None = None


def scans_in(inputs: Sequence[Path], intake: Intake, skip: Path | None = None) -> Iterator[Item]:
    """Files named `<bag>_<view>` make one scan for a model of several views, and files named
    `<view>_low` and `<view>_high` one view. A folder with `dataset.json` says so itself."""
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    loose = sorted({path for path in inputs if not path.is_dir()})
    for folder, members in groupby(loose, lambda path: path.parent):
        yield from _grouped(folder, [path.name for path in members], folder, intake)
    for root in dict.fromkeys(filter(Path.is_dir, inputs)):
        shown = root if len(inputs) > 1 else Path()
        if (root / "dataset.json").is_file():
            yield from _listed(root, intake)
            continue
        # Only results that lie within the input are passed over, never the input itself.
        within = None if skip is None or root.resolve().is_relative_to(skip) else skip
        for folder, names in walk(root):
            if within is None or not folder.resolve().is_relative_to(within):
                # A picture of a type that we cannot read must be reported, not passed over.
                pictures = [n for n in names if is_image(n) or n.lower().endswith(_OTHER_PICTURES)]
                yield from _grouped(folder, pictures, shown / folder.relative_to(root), intake)


def _listed(root: Path, intake: Intake) -> Iterator[Item]:
    from xraybow.datasets import multiview
    from xraybow.datasets.records import Listing

    listing = Listing(root)
    multiview.read_folder(listing)
    for problem in listing.problems:
        yield Item(Scan(problem.message, ()), problem.message)
    for scan, *_ in listing.entries:
        if intake.views[1] > 1 or len(scan.views) == 1:
            yield Item(scan.select_views(range(min(intake.views[1], len(scan.views)))))
        else:
            singles = (scan.select_views([v]) for v in range(len(scan.views)))
            yield from (Item(replace(each, name=each.views[0].file_name)) for each in singles)


def _grouped(folder: Path, names: list[str], shown: Path, intake: Intake) -> Iterator[Item]:
    several = intake.views[1] > 1
    # A lone `x_low.png` is an ordinary image unless the model has seen raw energies.
    present = {name.lower() for name in names if _BAND.fullmatch(name.rpartition(".")[0])}

    def parts(name: str) -> tuple[str, str, str]:
        stem, band = name.rpartition(".")[0] or name, "colour"
        if (pair := _BAND.fullmatch(stem)) and (intake.raw or _partner(name) in present):
            stem, band = pair[1], pair[2].lower()
        if several and (view := _VIEW.fullmatch(stem)):
            return view[1], view[2].lower().zfill(9), band
        return stem, "", band

    names.sort(key=parts)
    for stem, members in groupby(names, lambda name: parts(name)[0]):
        files = list(members)
        # Files that differ only in their type are different scans.
        distinct = len({parts(name) for name in files}) == len(files)
        for group in [files] if distinct or several else [[name] for name in files]:
            views = []
            for _, of_view in groupby(group, lambda name: parts(name)[1]):
                bands = {parts(name)[2]: name for name in of_view}
                paths = {band: folder / name for band, name in bands.items()}
                first = (shown / next(iter(bands.values()))).as_posix()
                views.append(file_view(first, paths, None, intake.full_scale))
            name = (shown / stem).as_posix() if several else views[0].file_name
            fault = None
            if any("colour" not in view.files and len(view.files) < 2 for view in views):
                fault = f"{name}: needs both a low and a high energy image"
            elif several and not distinct:
                fault = f"{name}: has two images of one view"
            yield Item(Scan(name, tuple(views), intake.geometry), fault)


def _partner(name: str) -> str:
    swap = {"low": "high", "high": "low"}
    return re.sub(r"(low|high)(?=\.\w+$)", lambda found: swap[found[1]], name.lower())
