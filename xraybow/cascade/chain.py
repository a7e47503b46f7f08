"""A trained cascade, applied to one view."""

from typing import NamedTuple

import numpy as np

from xraybow import boxes
from xraybow.boxes import Box
from xraybow.cascade.canvas import Placement, Scales, canvas
from xraybow.cascade.outline import TERMS
from xraybow.cascade.points import salient_frames
from xraybow.cascade.stage import Stage, Votes, run
from xraybow.cascade.tally import tally
from xraybow.features.drawing import splat
from xraybow.features.sheets import Sheets
from xraybow.scan import View

_EXPLAINED_OVERLAP = 0.3


class Chain(NamedTuple):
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
        cast, sheets, placement = self.vote(view)
        votes, (recipe, words) = cast[-1], self.stages[-1]
        near = boxes.overlap(placement.to_image(votes.boxes), box) > _EXPLAINED_OVERLAP
        maps = votes.frames[near].maps
        odds = np.zeros((len(words.readout), len(maps)), np.float32)
        odds[TERMS], odds[TERMS + 1 + label] = (
            -votes.chances[near, label],
            votes.chances[near, label],
        )
        shares = words.contributions(recipe.strip.describe_one(sheets, 0, maps), odds)
        cells = recipe.strip.cell_centres()
        xy = placement.to_image(
            (maps @ np.vstack([cells.T, np.ones(len(cells))])).transpose(2, 0, 1)
        )
        by_cell = shares.reshape(len(cells), recipe.strip.depth, -1).sum(axis=1)
        return splat(xy.reshape(-1, 2), by_cell.reshape(-1), placement.shape, box)

    def vote(self, view: View) -> tuple[list[Votes], Sheets, Placement]:
        """Every stage's votes, on the view's canvas."""
        pyramid, placement = canvas(view, self.scales)
        sheets = Sheets.of([pyramid])
        frames = salient_frames(sheets, 0, self.floor)[0]
        return run(self.stages, sheets, 0, frames), sheets, placement
