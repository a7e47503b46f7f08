"""A trained cascade, applied to one view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.scan import View
from xraybow.detection.cascade.box_stage import BoxStage
from xraybow.detection.cascade.box_voting import box_voting
from xraybow.detection.cascade.guided_search import best_box_in_band
from xraybow.detection.cascade.rescoring import best_candidates, rescore
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.encoding.voting.box_coder import BOX_TERMS
from xraybow.encoding.voting.canvas import Placement, Scales, canvas
from xraybow.encoding.voting.keypoints import KeypointDetector
from xraybow.encoding.voting.stage import Stage, Votes, log_scales, run_stages
from xraybow.features.drawing import splat
from xraybow.features.packed_pyramids import PackedPyramids

_EXPLAINED_IOU = 0.3


class CascadeModel(NamedTuple):
    """The canvas's scales, the keypoints, the voting stages, and the box stage.

    `label_shift` is how far the training labels lay from their objects, in canvas pixels.
    """

    scales: Scales
    keypoints: KeypointDetector
    stages: list[Stage]
    box_stage: BoxStage | None = None
    label_shift: tuple[float, ...] = (0.0, 0.0)

    def search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        """Each class's boxes in the user's pixels with their scores, and the view's shape."""
        pyramids, placement = self._canvas(view)
        found = self._voted_boxes(self._votes(pyramids))
        if self.box_stage:
            found = rescore(self.box_stage, pyramids, 0, found)
        shift = np.tile(self.label_shift, 2)
        placed = [ScoredBoxes(placement.to_image(own + shift), scores) for own, scores in found]
        return placed, placement.shape

    def search_bands(
        self, view: View, along: int, bands: Sequence[tuple[int, np.ndarray]]
    ) -> list[tuple[np.ndarray, float]]:
        """For each class's index and interval on the image's axis `along`, a box and its score."""
        assert self.box_stage
        (pyramids, placement), shift, found = self._canvas(view), np.tile(self.label_shift, 2), []
        for label, interval in bands:
            on_canvas = (placement.to_canvas(interval.repeat(2)) - shift)[along::2]
            box, score = best_box_in_band(
                self.stages, self.box_stage, pyramids, label, along, on_canvas
            )
            found.append((placement.to_image(box + shift), score))
        return found

    def explain(self, view: View, label: int, box: Box) -> np.ndarray:
        """What each part of the image adds to the class's odds, in the last votes for this box."""
        pyramids, placement = self._canvas(view)
        votes, (config, words) = self._votes(pyramids)[-1], self.stages[-1]
        votes = votes.take(boxes.iou(placement.to_image(votes.boxes), box) > _EXPLAINED_IOU)
        maps, probabilities = votes.frames.maps, votes.probabilities[:, label]
        log_odds = np.zeros((len(words.head.readout), len(maps)), np.float32)
        log_odds[BOX_TERMS], log_odds[BOX_TERMS + 1 + label] = -probabilities, probabilities
        cells, descriptors = (
            config.strip.cell_centres(),
            config.strip.describe_one(pyramids, 0, maps),
        )
        by_cell = words.contributions(descriptors, log_scales(maps), log_odds, len(cells))
        on_canvas = np.einsum("nij,cj->cni", maps[:, :, :2], cells) + maps[:, :, 2]
        xy = placement.to_image(on_canvas.reshape(-1, 2))
        return splat(xy, by_cell.reshape(-1), placement.shape, box)

    def cost(self, view: View) -> tuple[int, int]:
        """The parameters, and the multiply-adds of the words on this view."""
        pyramids = self._canvas(view)[0]
        votes = self._votes(pyramids)
        counts = [len(self.keypoints.detect(pyramids, 0)[0]), *(len(v.boxes) for v in votes[1:])]
        models = [stage.words for stage in self.stages]
        if self.box_stage:
            config = self.box_stage.config
            candidates = best_candidates(self._voted_boxes(votes), config.candidates)[0]
            counts.append(len(candidates) * (config.moves + config.looks))
            models.append(self.box_stage.words)
        parameters = sum(array.size for model in models for array in model.parameters())
        return parameters, sum(n * model.multiply_adds() for n, model in zip(counts, models))

    def _canvas(self, view: View) -> tuple[PackedPyramids, Placement]:
        pyramid, placement = canvas(view, self.scales)
        return PackedPyramids.of([pyramid]), placement

    def _votes(self, pyramids: PackedPyramids) -> list[Votes]:
        return run_stages(self.stages, pyramids, 0, self.keypoints.detect(pyramids, 0)[0])

    def _voted_boxes(self, votes: list[Votes]) -> list[ScoredBoxes]:
        return box_voting([stage.config for stage in self.stages], votes)
