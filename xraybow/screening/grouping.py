"""Which files of one folder are the views and the energy bands of one bag."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Scan
from xraybow.datasets import dicos
from xraybow.datasets.images import file_view, is_colour
from xraybow.screening.input_spec import InputSpec

_BAND = re.compile(r"(.+)[_-](low|high)", re.IGNORECASE)
_VIEW = re.compile(r"(.+)[_-](?:view)?(\d+|ol|sd)", re.IGNORECASE)
# A bare number may count bags, so it names a view only for a model of several.
_PLAINLY_A_VIEW = re.compile(r"(.+)[_-](?:view(?=\d)|(?=\D))(\d+|ol|sd)", re.IGNORECASE)


class Item(NamedTuple):
    """A scan and all of its files; or with a `fault`, files that cannot make one."""

    scan: Scan
    paths: tuple[Path, ...] = ()
    fault: str | None = None


class _File(NamedTuple):
    """What a file's name or header says. Files sort by bag, then view, then band."""

    bag: str
    view: str
    band: str
    name: str


class Grouper:
    """Files named `<bag>_<view>` make one scan, and grey files named `<view>_low` and
    `<view>_high` one view. DICOS files state their bag and their energy themselves.

    Without `join_views`, a single-view model gets each view as a scan of its own.
    """

    def __init__(self, spec: InputSpec, join_views: bool = True) -> None:
        self._spec = spec
        self._geometry = spec.geometry
        self._multi_view = spec.views[1] > 1
        self._join_views = join_views or self._multi_view
        self._takes_pairs = spec.raw or not any(kind.startswith("grey") for kind in spec.kinds)

    def items(
        self, folder: Path, names: Iterable[str], shown: Path, litter: Counter[str]
    ) -> Iterator[Item]:
        """The scans that these files make, named as if they lay in `shown`."""
        folder = folder.absolute()  # for a cluster's workers
        files, headers = [], {}
        for name in names:
            path = folder / name
            if not path.is_file():
                cause = "a link to nothing" if path.is_symlink() else "not an ordinary file"
                yield Item(Scan((shown / name).as_posix(), ()), (path,), f"{path}: {cause}")
            elif (header := dicos.header_of(path)) is None:
                files.append(self._named(path))
            elif header.sop_class == dicos.TDR_CLASS:
                litter["file"] += 1
            elif header.bag is None:
                named = self._named(path)
                files.append(named._replace(band=self._band(header) or named.band))
            else:
                headers[name] = header
        files += self._by_bag_id(folder, headers)
        for _, members in groupby(sorted(files), attrgetter("bag")):
            for scan_files in self._scans(list(members)):
                yield self._item(scan_files, folder, shown)

    def _named(self, path: Path) -> _File:
        stem, view, band = path.stem, "", "colour"
        if self._takes_pairs and (pair := _BAND.fullmatch(stem)) and not _is_colour(path):
            stem, band = pair[1], pair[2].lower()
        if numbered := (_VIEW if self._multi_view else _PLAINLY_A_VIEW).fullmatch(stem):
            stem, view = numbered[1], numbered[2].lower().zfill(9)
        return _File(stem, view, band, path.name)

    def _band(self, header: dicos.Header) -> str | None:
        return header.band if self._takes_pairs and not header.colour else None

    def _by_bag_id(self, folder: Path, headers: dict[str, dicos.Header]) -> Iterator[_File]:
        """The views of a bag are its images of each band, in the order of their numbers."""
        # A tray's id comes round again. But some writers give every file a study of its own.
        passes = Counter((header.bag, header.study) for header in headers.values())
        with_studies = {bag for (bag, _), count in passes.items() if count > 1}
        studies = Counter(bag for bag, _ in passes)
        bands = defaultdict(list)
        for name, header in headers.items():
            named = self._named(folder / name)
            repeated = header.bag in with_studies and studies[header.bag] > 1
            bag = f"{header.bag} {header.study}" if repeated else str(header.bag)
            bands[bag, self._band(header) or named.band].append((header.order, named.view, name))
        for (bag, band), images in bands.items():
            for view, (*_, name) in enumerate(sorted(images)):
                yield _File(bag, f"{view:09d}", band, name)

    def _scans(self, files: list[_File]) -> list[list[_File]]:
        if self._multi_view:
            return [files]
        if not _distinct(files):  # files that differ only in their type are different scans
            return [[file] for file in files]
        if self._join_views:
            return [files]
        return [list(of_view) for _, of_view in groupby(files, attrgetter("view"))]

    def _item(self, files: list[_File], folder: Path, shown: Path) -> Item:
        views = []
        for _, of_view in groupby(files, attrgetter("view")):
            paths = {file.band: folder / file.name for file in of_view}
            first = (shown / next(iter(paths.values())).name).as_posix()
            views.append(
                file_view(first, paths, None, self._spec.full_scale, self._spec.calibration)
            )
        name = views[0].file_name
        if self._multi_view or len(views) > 1:
            name = (shown / files[0].bag.replace("/", "_")).as_posix()
        geometry = self._geometry if self._multi_view or len(views) == 1 else Geometry()
        fault = None
        if any("colour" not in view.files and len(view.files) < 2 for view in views):
            fault = f"{name}: needs both a low and a high energy image"
        elif not _distinct(files):
            fault = f"{name}: has two images of one view"
        return Item(
            Scan(name, tuple(views), geometry), tuple(folder / f.name for f in files), fault
        )


def _distinct(files: list[_File]) -> bool:
    return len({(file.view, file.band) for file in files}) == len(files)


def _is_colour(path: Path) -> bool:
    with suppress(InputError):  # an unreadable file is reported when it is screened
        return is_colour(path)
    return False
