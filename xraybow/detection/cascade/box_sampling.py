"""Batches for the box stage: true boxes and the voting stages' proposals, randomly moved."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from xraybow.core import boxes
from xraybow.detection.cascade.box_stage import BOX_DELTAS, SYMMETRIES, BoxFrames
from xraybow.detection.cascade.config import BoxStageConfig
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.encoding.voting.augmentation import Augmenter, distorted
from xraybow.encoding.voting.sampling import WeightedChoice, class_weights
from xraybow.encoding.voting.stage import softmax
from xraybow.encoding.voting.targets import Targets
from xraybow.encoding.word_model import Batch
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_TRUE_SHARE = 0.5
_SHIFT, _STRETCH, _TURN = 0.09, 0.17, 0.06  # standard deviations
_TRUE_JITTER, _PROPOSAL_JITTER = (0.3, 1.6), 0.4
_FADE_IOU = (0.3, 0.7)  # between these, a box's target goes from background to its object's class
_REGRESSED_IOU = 0.3
_HUBER_DELTA, _BOX_LOSS_WEIGHT = 0.05, 1.0


class BoxSampler:
    """Draws objects evenly, and proposals the more often the higher they scored."""

    n_box_outputs = BOX_DELTAS

    def __init__(
        self,
        config: BoxStageConfig,
        pyramids: PackedPyramids,
        targets: Sequence[Targets],
        proposals: Sequence[ScoredBoxes],
    ) -> None:
        proposals = list(map(_without_ignored, proposals, targets))
        sites = [Frames.circles(boxes.centres(each.boxes), 1.0) for each in proposals]
        self.config, self._augmenter = config, Augmenter(pyramids, targets, sites)
        counts = [len(each.boxes) for each in targets]
        self._first_objects = np.cumsum([0, *counts])
        self._labels = np.concatenate([each.labels for each in targets])
        # The true boxes come first, so that an object's index is also its box's.
        self._boxes = np.vstack([each[0] for each in (*targets, *proposals)])
        sizes = [*counts, *(len(each.boxes) for each in proposals)]
        self._images = np.tile(np.arange(len(targets)), 2).repeat(sizes)
        objects, others = np.split(np.arange(len(self._boxes)), [len(self._labels)])
        self._objects = WeightedChoice(objects, class_weights(self._labels))
        scores = np.concatenate([each.scores for each in proposals])
        self._proposals = WeightedChoice(others, np.sqrt(scores)) if len(others) else self._objects

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        objects = self._objects.draw(int(count * _TRUE_SHARE), rng)
        chosen = np.concatenate([objects, self._proposals.draw(count - len(objects), rng)])
        jitter = np.full((count, 1), _PROPOSAL_JITTER)
        jitter[: len(objects), 0] = rng.uniform(*_TRUE_JITTER, len(objects))
        sizes = boxes.sizes(self._boxes[chosen])
        centres = boxes.centres(self._boxes[chosen]) + rng.normal(0, _SHIFT * jitter * sizes)
        half = sizes / 2 * np.exp(jitter * rng.normal(0, _STRETCH, (count, 2)))
        corners, images = np.hstack([centres - half, centres + half]), self._images[chosen]

        frames = BoxFrames(corners, rng.integers(len(SYMMETRIES), size=count))
        turn, still = rng.normal(0, _TURN, count), np.zeros((2, count))
        maps = distorted(frames.maps, still, turn, still + 1)
        config = self.config
        descriptors = self._augmenter.describe(config.strip, images, maps, config.clutter, rng)
        context = frames.context + rng.normal(0, config.stretch, count)
        nearest, ious = self._match(images, corners)
        deltas = frames.encode(self._boxes[nearest])
        return Batch(
            descriptors, context, partial(_loss_gradient, deltas, self._labels[nearest], ious)
        )

    def _match(self, images: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The object that each box overlaps most, and their intersection over union."""
        first, stop = self._first_objects[images], self._first_objects[images + 1]
        objects = first[:, None] + np.arange(max((stop - first).max(), 1))
        present = objects < stop[:, None]
        objects = objects * present
        ious = boxes.iou(corners[:, None], self._boxes[objects]) * present
        best = np.arange(len(images)), ious.argmax(axis=1)
        return objects[best], ious[best]


def _without_ignored(proposals: ScoredBoxes, targets: Targets) -> ScoredBoxes:
    """Proposals on a difficult or unboxed object are neither right nor wrong."""
    kept = ~boxes.inside_any(boxes.centres(proposals.boxes), targets.ignored)
    return ScoredBoxes(proposals.boxes[kept], proposals.scores[kept])


def _loss_gradient(
    deltas: np.ndarray, labels: np.ndarray, ious: np.ndarray, outputs: np.ndarray
) -> np.ndarray:
    """Of a Huber loss on the deltas, and of the cross-entropy against soft labels."""
    gradient = np.empty_like(outputs)
    errors = ((outputs[:BOX_DELTAS] - deltas) / _HUBER_DELTA).clip(-1, 1)
    gradient[:BOX_DELTAS] = _BOX_LOSS_WEIGHT * errors * (ious > _REGRESSED_IOU)
    share = np.interp(ious, _FADE_IOU, (0, 1))
    gradient[BOX_DELTAS:] = softmax(outputs[BOX_DELTAS:])
    gradient[BOX_DELTAS] -= 1 - share
    gradient[BOX_DELTAS + 1 + labels, np.arange(len(labels))] -= share
    return gradient
