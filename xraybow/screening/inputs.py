"""The scans in users' files and folders, one at a time, with no annotations needed."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Scan
from xraybow.screening import listing
from xraybow.screening.grouping import Grouper, Item
from xraybow.screening.input_spec import InputSpec


def scans_in(
    inputs: Sequence[Path], spec: InputSpec, litter: Counter[str] | None = None
) -> Iterator[Item]:
    """Every file under the inputs is in one item, or is counted in `litter` as a file or folder."""
    litter = Counter() if litter is None else litter
    require_present(inputs)
    grouper = Grouper(spec)
    loose = sorted({path for path in inputs if not path.is_dir()}, key=lambda p: (p.parent, p.name))
    for folder, members in groupby(loose, lambda path: path.parent):
        names = [path.name for path in members]
        wanted = [name for name in names if not listing.is_litter(name)]
        litter["file"] += len(names) - len(wanted)
        yield from grouper.items(folder, wanted, folder, litter)
    for root in dict.fromkeys(filter(Path.is_dir, inputs)):
        shown = root if len(inputs) > 1 else Path()
        listed: set[str] = set()
        for item in _listed(root, spec, shown) if (root / "dataset.json").is_file() else ():
            listed.update(map(_key, item.paths))
            yield item
        for folder, names, fault in listing.walk(root, litter):
            shown_as = shown / folder.relative_to(root)
            if fault:
                yield Item(Scan(shown_as.as_posix(), ()), fault=f"{folder}: {fault}")
            unlisted = [name for name in names if not listed or _key(folder / name) not in listed]
            yield from grouper.items(folder, unlisted, shown_as, litter)


def require_present(inputs: Sequence[Path]) -> None:
    """Refuse a mistyped path. A link to nothing is reported among the results instead."""
    for path in inputs:
        with reading(path):
            path.lstat()


def clean_scans(
    folders: Sequence[str | os.PathLike[str]], like: Sequence[Scan] | InputSpec
) -> list[Scan]:
    """The bags in these folders, annotated as clean, with views and bands as `like` has them.

    A bag that a `dataset.json` annotates keeps its objects. Files that make no whole bag are left
    out with a warning, unless that leaves nothing.
    """
    spec = like if isinstance(like, InputSpec) else InputSpec.layout_of(like)
    paths = [Path(folder) for folder in folders]
    scans, faults = [], []
    for scan, _, fault in scans_in(paths, spec):
        try:
            if fault:
                raise InputError(fault)
            spec.require_views(scan)
        except InputError as error:
            faults.append(str(error))
            continue
        views = tuple(replace(view, objects=view.objects or ()) for view in scan.views)
        scans.append(replace(scan, views=views))
    if paths and not scans:
        raise InputError(faults[0] if faults else f"{paths[0]}: there are no images")
    if faults:
        warnings.warn(f"{faults[0]}; it is left out ({len(faults):,} in all)", stacklevel=2)
    return scans


def _listed(root: Path, spec: InputSpec, shown: Path) -> Iterator[Item]:
    """The scans of a `dataset.json`. A model of several views takes the first that it knows."""
    from xraybow.datasets import multiview
    from xraybow.datasets.records import Listing

    index = Listing(root.absolute())
    try:
        multiview.read_folder(index)
    except InputError as error:
        yield Item(Scan((shown / "dataset.json").as_posix(), ()), fault=str(error))
    for problem in index.problems:
        if problem.left_out == "scan":
            yield Item(Scan(problem.message, ()), fault=problem.message)
    for scan, *_ in index.entries:
        paths = tuple(path for view in scan.views for path in view.files.values())
        if 1 < spec.views[1] < len(scan.views):
            scan = scan.select_views(range(spec.views[1]))
        name = (shown / scan.name).as_posix() if shown.parts else scan.name
        yield Item(replace(scan, name=name), paths)


def _key(path: Path) -> str:
    return os.path.normcase(os.path.abspath(path))
