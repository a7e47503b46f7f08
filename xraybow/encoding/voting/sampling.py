"""Batches for a voting stage: randomly distorted copies of the frames that reach it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.core.errors import InputError
from xraybow.encoding.voting.augmentation import Augmenter, jittered
from xraybow.encoding.voting.box_coder import BOX_TERMS, BoxCoder
from xraybow.encoding.voting.canvas import OBJECT_SIZE
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.voting.stage import log_scales, softmax
from xraybow.encoding.voting.targets import EDGE, Targets
from xraybow.encoding.word_model import Batch
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_POSITIVE_SHARE = 0.4
_CENTRE, _FRINGE = 0.25, 0.4  # offsets between which a frame fades as an example of its object
_SCALE_TOLERANCE = 0.7  # octaves between a frame's size and that of an object that it learns


class Candidates(NamedTuple):
    """The frames of one image that reach a stage, and the last stage's objectness for each."""

    frames: Frames
    objectness: np.ndarray


class WeightedChoice:
    """Draws `members` with replacement, in proportion to their `weights`."""

    def __init__(self, members: np.ndarray, weights: np.ndarray) -> None:
        self._members, self._cdf = members, np.cumsum(weights, dtype=float)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._members[self._cdf.searchsorted(rng.random(count) * self._cdf[-1])]


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Of each object. Those of a rare class are drawn a little more often."""
    return np.bincount(labels)[labels] ** -0.5


class BatchSampler:
    """Draws objects evenly, and background the more often the likelier the last stage found it."""

    n_box_outputs = BOX_TERMS

    def __init__(
        self,
        config: StageConfig,
        pyramids: PackedPyramids,
        targets: Sequence[Targets],
        candidates: Sequence[Candidates],
    ) -> None:
        frames = [each.frames for each in candidates]
        self.config = config
        self._augmenter = Augmenter(pyramids, targets, frames)
        self._images = np.repeat(np.arange(len(targets), dtype=np.int32), list(map(len, frames)))
        self._maps = np.concatenate([each.maps for each in frames])
        self._boxes = np.vstack([each.boxes for each in targets]).astype(np.float32)
        self._labels = np.concatenate([each.labels for each in targets])
        nearest, offset = map(np.concatenate, zip(*map(Targets.match, targets, frames)))
        first_objects = np.cumsum([0, *(len(each.boxes) for each in targets)], dtype=np.int32)
        self._objects = first_objects[self._images] + nearest
        objectness = np.concatenate([each.objectness for each in candidates])

        positives, negatives = np.flatnonzero(offset < EDGE), np.flatnonzero(offset >= EDGE)
        if not (len(positives) and len(negatives)):
            where = "outside" if len(positives) else "inside"
            raise InputError(f"the training images show nothing {where} their boxes")
        objects = self._objects[positives]
        weights = ((_FRINGE - offset[positives]) / (_FRINGE - _CENTRE)).clip(0.02, 1)
        weights *= np.sqrt(objectness[positives] + 0.02)
        scales = np.hypot(*self._maps[positives, :, 0].T)
        octaves = np.log2(boxes.diagonals(self._boxes)[objects] / OBJECT_SIZE / scales)
        weights *= np.exp(-np.minimum((octaves / _SCALE_TOLERANCE) ** 2 / 2, 20))
        weights *= class_weights(self._labels)[objects] / np.bincount(objects, weights)[objects]
        self._positives = WeightedChoice(positives, weights)
        self._negatives = WeightedChoice(negatives, np.sqrt(objectness[negatives] + 1e-4))

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        """The positive frames come first."""
        config, positives = self.config, self._positives.draw(int(count * _POSITIVE_SHARE), rng)
        chosen = np.concatenate([positives, self._negatives.draw(count - len(positives), rng)])
        maps = jittered(self._maps[chosen], config, rng)
        images, objects = self._images[chosen], self._objects[positives]
        descriptors = self._augmenter.describe(config.strip, images, maps, config.clutter, rng)
        # A frame that grows shows what it would if its object shrank.
        context = log_scales(self._maps[chosen])
        coder = BoxCoder(maps[: len(positives)])
        truth = self._boxes[objects], self._labels[objects]
        gradient = partial(_loss_gradient, config.box_loss_weight, coder, *truth)
        return Batch(descriptors, context, gradient)


def _loss_gradient(
    box_weight: float,
    coder: BoxCoder,
    true_boxes: np.ndarray,
    labels: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """Of the classes' cross-entropy, and of the positive frames' box loss."""
    positives, gradient = len(labels), np.zeros_like(outputs)
    terms = outputs[:BOX_TERMS, :positives]
    gradient[:BOX_TERMS, :positives] = box_weight * coder.loss_gradient(terms, true_boxes)
    gradient[BOX_TERMS:] = softmax(outputs[BOX_TERMS:])
    gradient[BOX_TERMS + 1 + labels, np.arange(positives)] -= 1
    gradient[BOX_TERMS, positives:] -= 1
    return gradient
