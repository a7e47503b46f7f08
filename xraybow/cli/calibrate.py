"""`xraybow calibrate`."""

from argparse import Namespace

from xraybow._runtime import storage
from xraybow.core.calibration import calibrate
from xraybow.core.errors import InputError, reading
from xraybow.datasets.markers import read_markers
from xraybow.report import table


def run(options: Namespace) -> None:
    markers = read_markers(options.markers)
    with reading(options.markers):
        geometry, residuals = calibrate(
            markers, options.belt_axis, options.mm_per_line, options.tunnel
        )
    if options.out.exists():
        raise InputError(f"{options.out} already exists; remove it, or choose another --out")
    storage.write_json(options.out, geometry.to_dict())
    rows = [["view", "markers", "fit RMS px", "left-out RMS px", "belt offset px"]]
    for view, (count, fitted, left_out) in enumerate(residuals):
        figures = (fitted, left_out, geometry.offset(view))
        rows.append([str(view), str(count), *(f"{figure:.2f}" for figure in figures)])
    print(f"{table.text(rows)}\n\nWrote {options.out}")
