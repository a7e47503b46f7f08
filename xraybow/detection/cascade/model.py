"""A trained cascade, applied to one view."""

from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.scan import View
from xraybow.detection.canvas import Placement, Scales, canvas
from xraybow.detection.cascade.box_coder import TERMS
from xraybow.detection.cascade.keypoints import salient_frames
from xraybow.detection.cascade.stage import Stage, Votes, run
from xraybow.detection.cascade.voting import tally
from xraybow.features.drawing import splat
from xraybow.features.packed_pyramids import PackedPyramids

_EXPLAINED_OVERLAP = 0.3


class CascadeModel(NamedTuple):
    """The working size, the least salience of a point, and the stages."""

    scales: Scales
    floor: float
    stages: list[Stage]

    def search(self, view: View) -> tuple[list[tuple[np.ndarray, np.ndarray]], tuple[int, int]]:
        """Each class's boxes in the user's pixels with their scores, and the view's shape."""
        cast, _, placement = self.vote(view)
        found = tally([stage.recipe for stage in self.stages], cast)
        return [(placement.to_image(corners), scores) for corners, scores in found], placement.shape

    def explain(self, view: View, label: int, box: Box) -> np.ndarray:
        """What each part of the image adds to the class's odds, in the votes for this box."""
        cast, pyramids, placement = self.vote(view)
        votes, (recipe, words) = cast[-1], self.stages[-1]
        near = boxes.iou(placement.to_image(votes.boxes), box) > _EXPLAINED_OVERLAP
        maps = votes.frames[near].maps
        odds = np.zeros((len(words.readout), len(maps)), np.float32)
        odds[TERMS], odds[TERMS + 1 + label] = (
            -votes.probabilities[near, label],
            votes.probabilities[near, label],
        )
        shares = words.contributions(recipe.strip.describe_one(pyramids, 0, maps), odds)
        cells = recipe.strip.cell_centres()
        xy = placement.to_image(
            (maps @ np.vstack([cells.T, np.ones(len(cells))])).transpose(2, 0, 1)
        )
        by_cell = shares.reshape(len(cells), recipe.strip.depth, -1).sum(axis=1)
        return splat(xy.reshape(-1, 2), by_cell.reshape(-1), placement.shape, box)

    def vote(self, view: View) -> tuple[list[Votes], PackedPyramids, Placement]:
        """Every stage's votes, on the view's canvas."""
        pyramid, placement = canvas(view, self.scales)
        pyramids = PackedPyramids.of([pyramid])
        frames = salient_frames(pyramids, 0, self.floor)[0]
        return run(self.stages, pyramids, 0, frames), pyramids, placement
