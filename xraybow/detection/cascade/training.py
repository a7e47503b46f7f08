"""Training a cascade: its voting stages, and then its box stage on their proposals."""

from collections.abc import Sequence
from functools import partial

from xraybow.core.scan import View
from xraybow.detection.cascade.box_sampling import BoxSampler
from xraybow.detection.cascade.box_stage import BoxStage
from xraybow.detection.cascade.config import BoxStageConfig
from xraybow.detection.cascade.model import CascadeModel
from xraybow.detection.cascade.rescoring import nms
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.encoding.voting.canvas import Scales
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.voting.stage import Votes
from xraybow.encoding.voting.training import StageTrainer, TrainingOptions

_PROPOSALS, _PROPOSAL_IOU = 32, 0.7  # for the box stage, from each image


def train_cascade(
    views: Sequence[View],
    classes: Sequence[str],
    configs: Sequence[StageConfig | BoxStageConfig],
    options: TrainingOptions,
) -> CascadeModel:
    """Learn from annotated views. Only the last of `configs` may be a box stage's."""
    scales, last = Scales.of(views, classes), configs[-1]
    trainer = StageTrainer(views, classes, scales, len(configs), options)
    voting = [config for config in configs if isinstance(config, StageConfig)]
    for number, config in enumerate(voting, 1):
        trainer.add_stage(config)
        if isinstance(last, BoxStageConfig) and number == min(last.proposals_from, len(voting)):
            proposals = list(map(_proposals, trainer.votes()))
    box_stage = None
    if isinstance(last, BoxStageConfig):
        sampler = partial(BoxSampler, last, *trainer.data, proposals)
        box_stage = BoxStage(last, trainer.train(last, sampler))
    shift = tuple(trainer.label_shift.tolist())
    return CascadeModel(scales, trainer.keypoints, trainer.stages, box_stage, shift)


def _proposals(votes: Votes) -> ScoredBoxes:
    best = nms(votes.boxes, votes.objectness, _PROPOSAL_IOU, _PROPOSALS)[0]
    return ScoredBoxes(votes.boxes[best], votes.objectness[best])
