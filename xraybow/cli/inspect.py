"""`xraybow inspect`."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from xraybow._runtime import storage
from xraybow.cli import folders
from xraybow.core import boxes
from xraybow.core.scan import Dataset, Scan
from xraybow.datasets import inspect_dataset
from xraybow.datasets.images import encode_image
from xraybow.report import table

_SHEET = "contact-sheet.jpg"


def run(options: Namespace) -> int:
    data, layout, problems = inspect_dataset(
        options.data, options.seed, n_jobs=options.jobs, unlabelled_clean=options.unlabelled_clean
    )
    splits = {"train": _counts(data.train, data), "test": _counts(data.test, data)}
    sizes = _sizes(data)
    if options.json:
        listed = [{"message": problem.message, "fatal": problem.fatal} for problem in problems]
        content = {"layout": layout, "splits": splits, "box_sizes": sizes, "problems": listed}
        print(json.dumps(content, indent=1, ensure_ascii=False))
    else:
        print(f"{data.name}: {layout}\n\n{table.text(_rows(splits, sizes, data))}\n")
        for problem in sorted(problems, key=lambda each: each.fatal):
            print(f"{'error' if problem.fatal else 'note'}: {problem.message}")
        errors = sum(problem.fatal for problem in problems)
        print(f"Errors, which stop training: {errors:,}. Notes: {len(problems) - errors:,}.")
    annotated = any(view.objects for scan in data for view in scan.views)
    if annotated and (options.out or not options.json):
        from xraybow.report.class_labels import legend
        from xraybow.report.sheet import contact_sheet

        folder = folders.output_folder(options, [_SHEET])
        storage.write_bytes(folder / _SHEET, encode_image(contact_sheet(data), ".jpg"))
        if not options.json:
            print(f"Examples of each class are in {folder / _SHEET}")
        if explanation := legend(data.classes):
            print(explanation, file=sys.stderr if options.json else sys.stdout)
    return int(any(problem.fatal for problem in problems))


def _counts(scans: Sequence[Scan], data: Dataset) -> dict[str, Any]:
    views = [view for scan in scans for view in scan.views]
    items = [item for view in views for item in view.objects or ()]
    return {
        "scans": len(scans),
        "images": len(views),
        "clean": sum(view.objects == () for view in views),
        "unannotated": sum(view.objects is None for view in views),
        "difficult": sum(item.difficult for item in items),
        "boxes": dict(Counter(item.label for item in items if item.boxed)),
        "bags": {label: sum(bool(scan.holds(label)) for scan in scans) for label in data.classes},
        "subsets": dict(sorted(Counter(name for s in scans for name in s.subsets).items())),
    }


def _sizes(data: Dataset) -> dict[str, dict[str, list[float]]]:
    """The least, median and greatest width and height of each class."""
    views = [view for scan in data for view in scan.views]
    sizes = {}
    for label in data.classes if views else ():
        sides = boxes.sizes(np.vstack([view.boxes(label) for view in views]))
        if len(sides):
            width, height = np.percentile(sides, [0, 50, 100], axis=0).T.round(1).tolist()
            sizes[label] = {"width": width, "height": height}
    return sizes


def _rows(splits: dict[str, Any], sizes: dict[str, Any], data: Dataset) -> list[list[str]]:
    rows = [["", *splits, "width: least, median, most", "height"]]
    for name in ("scans", "images", "clean", "unannotated", "difficult"):
        rows.append([name, *(f"{each[name]:,}" for each in splits.values()), "", ""])
    for label in data.classes:
        unit = "boxes" if label in sizes else "bags"
        counts = (f"{each[unit].get(label, 0):,}" for each in splits.values())
        ranges = (sizes.get(label, {}).get(side, ()) for side in ("width", "height"))
        cells = (", ".join(f"{pixels:.0f}" for pixels in each) for each in ranges)
        rows.append([f"{label} {unit}", *counts, *cells])
    return rows
