"""Two voting stages, as the learned vocabulary of a bag of words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.core.scan import View
from xraybow.encoding.voting.canvas import Scales, canvas
from xraybow.encoding.voting.config import CLASSIFY, PROPOSE
from xraybow.encoding.voting.keypoints import SPACING, KeypointDetector
from xraybow.encoding.voting.stage import Stage, run_stages
from xraybow.encoding.voting.training import StageTrainer, TrainingOptions
from xraybow.features.packed_pyramids import PackedPyramids

_LEVELS_WITHOUT_BOXES = 2


class ImageVotes(NamedTuple):
    """In a view of this `shape`: each voter's point, `(n, classes)` probabilities, and box."""

    xy: np.ndarray
    probabilities: np.ndarray
    boxes: np.ndarray
    shape: tuple[int, int]


class VotingModel(NamedTuple):
    """The fields are those of a cascade."""

    scales: Scales
    keypoints: KeypointDetector
    stages: list[Stage]
    label_shift: tuple[float, ...]

    @classmethod
    def fit(
        cls,
        views: Sequence[View],
        classes: Sequence[str],
        n_words: int,
        spacing: int | None,
        from_boxes: bool,
        options: TrainingOptions,
    ) -> VotingModel:
        """`spacing` is that of the keypoints, in the user's pixels. Boxes can give it."""
        configs = [PROPOSE, CLASSIFY._replace(words=n_words, align=from_boxes)]
        scales = Scales.of(views, classes) if from_boxes else Scales(1, _LEVELS_WITHOUT_BOXES, True)
        if spacing:
            scales = scales._replace(zoom=SPACING / spacing)
        trainer = StageTrainer(views, classes, scales, len(configs), options, from_boxes)
        for config in configs:
            trainer.add_stage(config)
        return cls(scales, trainer.keypoints, trainer.stages, tuple(trainer.label_shift.tolist()))

    def vote(self, view: View) -> ImageVotes:
        """The last stage's votes."""
        pyramid, placement = canvas(view, self.scales)
        pyramids = PackedPyramids.of([pyramid])
        votes = run_stages(self.stages, pyramids, 0, self.keypoints.detect(pyramids, 0)[0])[-1]
        corners = placement.to_image(votes.boxes + np.tile(self.label_shift, 2))
        xy = placement.to_image(votes.frames.xy)
        return ImageVotes(xy, votes.probabilities, corners, placement.shape)
