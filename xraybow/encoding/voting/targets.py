"""A training view's objects on its canvas, and which of them a frame belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.scan import View
from xraybow.encoding.voting.canvas import OBJECT_SIZE, Placement
from xraybow.features import Frames

EDGE = 0.5
"""The offset of a box's outline."""
_SLACK = 4  # so that the thinnest box still holds points
_SIZE_PENALTY = 0.15  # per octave; a gun on a laptop takes the points of its own level
_OUTSIDE_PENALTY = 9  # so that any box that holds a point wins it


class Targets(NamedTuple):
    """`labels` index the detector's classes. `ignored` boxes are not background.

    `holds` is 1 for each class in the view, with or without a box, 0 for each that is not, and NaN
    for one that is only there as a difficult object.
    """

    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    holds: np.ndarray

    @classmethod
    def of(cls, view: View, classes: Sequence[str], placement: Placement) -> Targets:
        found = [view.boxes(label) for label in classes]
        labels = np.repeat(np.arange(len(classes)), list(map(len, found)))
        ignored = np.vstack([view.ignored(label) for label in classes])
        ignored = np.minimum(ignored, placement.shape[::-1] * 2)  # "anywhere" has no centre
        true, ignored = placement.to_canvas(np.vstack(found)), placement.to_canvas(ignored)
        return cls(true, labels, ignored, np.array(list(map(view.holds, classes)), float))

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's nearest object and its offset from it, which is NaN if it is ignored."""
        nearest, offset = np.zeros(len(frames), np.int32), np.full(len(frames), np.inf, np.float32)
        least_cost, octaves = offset.copy(), np.log2(OBJECT_SIZE * frames.scale)
        for number, (box, diagonal) in enumerate(zip(self.boxes, boxes.diagonals(self.boxes))):
            own = offsets(frames.xy, box)
            misfit = _SIZE_PENALTY * np.abs(np.log2(diagonal) - octaves)
            cost = own + np.where(own < EDGE, misfit, _OUTSIDE_PENALTY)
            better = cost < least_cost
            nearest[better], offset[better], least_cost[better] = number, own[better], cost[better]
        for region in self.ignored:
            offset[(offset >= EDGE) & (offsets(frames.xy, region) < EDGE)] = np.nan
        return nearest, offset


def offsets(xy: np.ndarray, box: np.ndarray) -> np.ndarray:
    """How far each point is from the box's centre, in box sizes along the farther axis."""
    x0, y0, x1, y1 = box.tolist()
    x = np.abs(xy[:, 0] - (x0 + x1) / 2) / (x1 - x0 + _SLACK)
    return np.maximum(x, np.abs(xy[:, 1] - (y0 + y1) / 2) / (y1 - y0 + _SLACK))
