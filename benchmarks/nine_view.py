"""Calibrates a real nine-view scanner, and boxes a pair of scissors from the metal alone.

Usage: python -m benchmarks.nine_view PICTURE.png
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import real_data, timed
from xraybow.core.calibration import calibrate
from xraybow.core.scan import Detection, Scan
from xraybow.datasets.images import encode_image, file_view
from xraybow.datasets.markers import read_markers
from xraybow.report.overlays import overlay
from xraybow.search import Points, best_linked_boxes

_CELL = 2  # pixels a point
_COST_OF_AREA = 0.06  # a box must be at least this much metal to grow


def metal_points(image: np.ndarray) -> Points:
    """This scanner shows everything but metal with much red in it."""
    metal = cv2.blur((image[..., 0] < 90).astype(np.float32), (_CELL, _CELL))[::_CELL, ::_CELL]
    y, x = np.indices(metal.shape).reshape(2, -1) * _CELL
    return Points(np.column_stack([x, y]), metal.reshape(-1) - _COST_OF_AREA, image.shape[:2])


def main(picture: Path) -> None:
    folder = real_data() / "nine-view"
    geometry, residuals = calibrate(read_markers(folder / "beads.csv"))
    print("Left-out RMS in pixels:", *(f"{each.left_out:.2f}" for each in residuals))
    paths = sorted((folder / "35671").glob("view*.png"))
    scan = Scan("35671", tuple(file_view(p.name, {"colour": p}, None) for p in paths), geometry)
    views = [metal_points(view.image()) for view in scan.views]
    ms, (found,) = timed(lambda: best_linked_boxes(views, geometry, cell=4), 2, 60)
    print(f"3D box {np.round(found.box_3d).tolist()}, in {ms:.0f} ms")
    detection = Detection(scan.name, "metal", found.score, dict(enumerate(found.boxes)))
    rows = np.hsplit(overlay(scan, [detection]), 3)
    picture.write_bytes(encode_image(np.vstack(rows), picture.suffix))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
