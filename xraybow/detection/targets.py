"""A training view's objects on its canvas, and which of them a frame belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import diagonals
from xraybow.core.scan import View
from xraybow.detection.canvas import OBJECT_SIZE, Placement
from xraybow.features import Frames

EDGE = 0.5
"""The offset of a box's outline."""
_SLACK = 4  # so that the thinnest box still holds points
_SIZE_PENALTY = 0.15  # per octave; a gun on a laptop takes the points of its own level


class Targets(NamedTuple):
    """`labels` index the detector's classes. `ignored` boxes are not background."""

    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray

    @classmethod
    def of(cls, view: View, classes: Sequence[str], placement: Placement) -> "Targets":
        found = [view.boxes(label) for label in classes]
        labels = np.repeat(np.arange(len(classes)), list(map(len, found)))
        ignored = np.vstack([view.ignored(label) for label in classes])
        return cls(placement.to_canvas(np.vstack(found)), labels, placement.to_canvas(ignored))

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's nearest object and its offset from it, which is NaN if it is ignored."""
        nearest, offset = np.zeros(len(frames), int), np.full(len(frames), np.inf)
        if len(self.boxes):
            each = offsets(frames.xy, self.boxes)
            misfit = np.abs(np.log2(diagonals(self.boxes) / OBJECT_SIZE / frames.scale[:, None]))
            nearest = np.where(each < EDGE, each + _SIZE_PENALTY * misfit, each + 9).argmin(axis=1)
            offset = each[np.arange(len(frames)), nearest]
        offset[(offset >= EDGE) & (offsets(frames.xy, self.ignored) < EDGE).any(axis=1)] = np.nan
        return nearest, offset


def offsets(xy: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """How far each point is from each box's centre, in box sizes along the farther axis."""
    x, y = (np.abs(xy[:, None] - boxes.centres(corners)) / (boxes.sizes(corners) + _SLACK)).T
    return np.maximum(x, y).T
