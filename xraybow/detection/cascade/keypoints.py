"""Where the cascade looks: the darkest or busiest spot of each small cell, along its structure."""

from collections.abc import Sequence

import cv2
import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core.boxes import diagonals
from xraybow.detection.canvas import OBJECT_SIZE
from xraybow.detection.targets import Targets, offsets
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids
from xraybow.features.strips import LUMA

FAINTEST = 1.0
"""The salience of the noise on an empty belt."""
_EDGE_WEIGHT = 1.5
_STRONG_EDGE = 8  # beyond this an edge's say in the direction grows only slowly
_SURVEYED = 200


def salient_frames(pyramids: PackedPyramids, image: int, floor: float) -> tuple[Frames, np.ndarray]:
    """The frames of every level whose salience is above `floor`, and that salience.

    A frame's scale is the size of its level's pixels.
    """
    found = []
    for level in range(pyramids.table.shape[1] - 1):
        grey = cv2.transform(pyramids.image(image, level + 1).astype(np.float32), np.array([LUMA]))
        dx, dy = (cv2.Sobel(grey, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        edge = np.sqrt(dx * dx + dy * dy)  # OpenCV's last bit depends on the array's address
        salience = grey - _blur(grey, 3) + _EDGE_WEIGHT * _blur(edge, 2)
        x, y = _best_of_cells(salience, floor)
        edge += _STRONG_EDGE
        cos, sin = (_blur(t / edge, 2.5)[y, x] for t in (dx * dx - dy * dy, 2 * dx * dy))
        angle = (np.arctan2(sin, cos) + np.pi) / 2
        found.append([x << level + 1, y << level + 1, 0 * x + 2**level, angle, salience[y, x]])
    x, y, scale, angle, salience = np.hstack(found)
    return Frames.circles(np.column_stack([x, y]), scale, angle), salience


def choose_floor(pyramids: PackedPyramids, truths: Sequence[Targets]) -> float:
    """Half the salience that leaves nearly every object of every class three central points."""
    thirds: dict[int, list[float]] = {}
    for image, truth in enumerate(truths):
        if all(len(thirds.get(label, ())) >= _SURVEYED for label in truth.labels):
            continue
        frames, salience = salient_frames(pyramids, image, FAINTEST)
        scales = np.log2(diagonals(truth.boxes) / OBJECT_SIZE).round()
        scales = 2 ** scales.clip(0, pyramids.table.shape[1] - 2)
        for label, scale, offset in zip(truth.labels, scales, offsets(frames.xy, truth.boxes).T):
            central = np.sort(salience[(offset < 0.25) & np.isclose(frames.scale, scale, 0.01)])
            thirds.setdefault(label, []).append(central[-3] if len(central) > 2 else 0)
    return float(max(min(np.percentile(each, 1) for each in thirds.values()) / 2, FAINTEST))


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """OpenCV's, whose last bits decide the ties in what saved models return."""
    size = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(image, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)


@compiled
def _best_of_cells(salience: np.ndarray, floor: float) -> np.ndarray:
    """The x and y of the best pixel in each 2x2 cell."""
    found, count = np.empty((2, salience.size // 4), np.int64), 0
    for top in range(0, salience.shape[0] - 1, 2):
        for left in range(0, salience.shape[1] - 1, 2):
            x, y = left, top
            for column, row in ((left + 1, top), (left, top + 1), (left + 1, top + 1)):
                if salience[row, column] > salience[y, x]:
                    x, y = column, row
            if salience[y, x] > floor:
                found[0, count], found[1, count] = x, y
                count += 1
    return found[:, :count]
