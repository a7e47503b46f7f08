"""Where the cascade looks: the darkest or busiest spot of each small cell, along its structure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core.boxes import diagonals
from xraybow.encoding.voting.canvas import OBJECT_SIZE
from xraybow.encoding.voting.targets import Targets, offsets
from xraybow.features import Frames
from xraybow.features.blurring import blur
from xraybow.features.packed_pyramids import PackedPyramids
from xraybow.features.strips import LUMA

SPACING = 6
"""In the pixels of a level."""
_NOISE = 1.0  # the salience of an empty belt
_EDGE_WEIGHT = 1.5
_STRONG_EDGE = 8  # beyond this an edge's weight in the direction grows only slowly
_SURVEYED_OBJECTS = 200  # of each class
_CENTRAL_OFFSET, _CENTRAL_POINTS = 0.25, 2


class KeypointDetector(NamedTuple):
    """One point in each cell of `spacing` pixels, at `levels` sizes, unless it is too faint."""

    levels: int
    spacing: int
    min_salience: float

    @classmethod
    def fit(
        cls, levels: int, pyramids: PackedPyramids, targets: Sequence[Targets]
    ) -> KeypointDetector:
        """With half the salience that leaves nearly every object a few central points."""
        lenient, needed = cls(levels, SPACING, _NOISE), defaultdict[int, list[float]](list)
        for image, (corners, labels, *_) in enumerate(targets):
            if all(len(needed[label]) >= _SURVEYED_OBJECTS for label in labels):
                continue
            frames, salience = lenient.detect(pyramids, image)
            own_levels = np.log2(diagonals(corners) / OBJECT_SIZE).round().clip(0, levels - 1)
            frame_levels = np.log2(frames.scale).round()
            for box, label, level in zip(corners, labels, own_levels):
                central = (offsets(frames.xy, box) < _CENTRAL_OFFSET) & (frame_levels == level)
                strongest = np.sort(salience[central])[-_CENTRAL_POINTS:]
                needed[label].append(strongest[0] if len(strongest) else 0)
        weakest = min((np.percentile(each, 1) for each in needed.values()), default=0)
        return cls(levels, SPACING, float(max(weakest / 2, _NOISE)))

    def detect(self, pyramids: PackedPyramids, image: int) -> tuple[Frames, np.ndarray]:
        """The frames, whose scale is the size of their level's pixels, and their salience."""
        found = []
        for level in range(self.levels):
            halved = pyramids.image(image, level + 1).astype(np.float32)
            grey = cv2.transform(halved, np.array([LUMA]))
            dx, dy = (cv2.Sobel(grey, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
            edge = np.sqrt(dx * dx + dy * dy)  # OpenCV's last bit depends on the array's address
            salience = grey - blur(grey, 3) + _EDGE_WEIGHT * blur(edge, 2)
            x, y = _best_of_cells(salience, self.spacing // 2, self.min_salience)
            edge += _STRONG_EDGE
            # The structure tensor gives twice the angle of the gradient.
            cos = blur((dx * dx - dy * dy) / edge, 2.5)[y, x]
            sin = blur(2 * dx * dy / edge, 2.5)[y, x]
            angle, scale = (np.arctan2(sin, cos) + np.pi) / 2, 2**level
            found.append(
                [2 * scale * x, 2 * scale * y, np.full(len(x), scale), angle, salience[y, x]]
            )
        x, y, scale, angle, salience = np.hstack(found)
        return Frames.circles(np.column_stack([x, y]), scale, angle), salience


@compiled
def _best_of_cells(salience: np.ndarray, side: int, min_salience: float) -> np.ndarray:
    """The x and y of the best pixel in each square cell."""
    found, count = np.empty((2, salience.size // side**2), np.int64), 0
    for top in range(0, salience.shape[0] - side + 1, side):
        for left in range(0, salience.shape[1] - side + 1, side):
            x, y = left, top
            for row in range(top, top + side):
                for column in range(left, left + side):
                    if salience[row, column] > salience[y, x]:
                        x, y = column, row
            if salience[y, x] > min_salience:
                found[0, count], found[1, count] = x, y
                count += 1
    return found[:, :count]
