"""The stage that sees each whole box at one size, scores it, and refines it.

An upright lattice is stretched over the box and its surroundings, as in R-CNN (Girshick et al.,
2014). The score of a class stands for the box's overlap with an object of that class.
"""

from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.detection.cascade.config import BoxStageConfig
from xraybow.encoding.voting.stage import predict, softmax
from xraybow.encoding.word_model import WordModel
from xraybow.features.packed_pyramids import PackedPyramids

BOX_DELTAS = 4
SYMMETRIES = np.array(
    [
        [(1, 0), (0, 1)], [(0, -1), (-1, 0)], [(-1, 0), (0, -1)], [(0, 1), (1, 0)],
        [(-1, 0), (0, 1)], [(0, 1), (-1, 0)], [(1, 0), (0, -1)], [(0, -1), (1, 0)],
    ],
    np.float32,
)  # fmt: skip
"""Those of a square."""
_BOX_SPAN = 34  # in the strip's units
_MOST_ASPECT = 3  # of the lattice, so that a thin box keeps some surroundings
_USUAL_SIDE = 60


class BoxFrames:
    """Lattices over `(n, 4)` boxes, each under one of the `SYMMETRIES`."""

    def __init__(self, corners: np.ndarray, symmetries: np.ndarray) -> None:
        self._centres, self._sizes = boxes.centres(corners), boxes.sizes(corners).clip(2)
        self._axes = SYMMETRIES[symmetries]
        spans = np.maximum(self._sizes, self._sizes.max(axis=1, keepdims=True) / _MOST_ASPECT)
        linear = spans[:, :, None] / _BOX_SPAN * self._axes
        self.maps = np.dstack([linear, self._centres]).astype(np.float32)
        self.context = np.einsum("nij,ni->jn", abs(self._axes), np.log(self._sizes / _USUAL_SIDE))

    def encode(self, corners: np.ndarray) -> np.ndarray:
        """The `(4, n)` shifts and log stretches, in each lattice's axes, that give these boxes."""
        shift = 2 * (boxes.centres(corners) - self._centres) / self._sizes
        stretch = np.log(boxes.sizes(corners).clip(1) / self._sizes)
        own_shift = np.einsum("nij,ni->jn", self._axes, shift)
        return np.vstack([own_shift, np.einsum("nij,ni->jn", abs(self._axes), stretch)])

    def decode(self, deltas: np.ndarray) -> np.ndarray:
        """The reverse of `encode`."""
        shift = np.einsum("nij,jn->ni", self._axes, deltas[:2])
        stretch = np.einsum("nij,jn->ni", abs(self._axes), deltas[2:].clip(-1, 1))
        centres, half = self._centres + shift * self._sizes / 2, self._sizes * np.exp(stretch) / 2
        return np.hstack([centres - half, centres + half])


class BoxStage(NamedTuple):
    """The outputs of `words` are a box's deltas, then the background and each class."""

    config: BoxStageConfig
    words: WordModel

    def refine(
        self, pyramids: PackedPyramids, image: int, corners: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Better boxes, and their `(n, classes)` probabilities."""
        for move in range(self.config.moves):
            corners = self.look(pyramids, image, corners, np.array([-1 - move]))[0]
        return self.look(pyramids, image, corners, np.arange(self.config.looks))

    def look(
        self, pyramids: PackedPyramids, image: int, corners: np.ndarray, symmetries: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`refine` in one step, as the means over these symmetries."""
        looks, count = len(symmetries), len(corners)
        frames = BoxFrames(np.tile(corners, (looks, 1)), symmetries.repeat(count))
        outputs = predict(
            self.words, self.config.strip, pyramids, image, frames.maps, frames.context
        )
        moved = frames.decode(outputs[:BOX_DELTAS]).reshape(looks, count, 4)
        probabilities = softmax(outputs[BOX_DELTAS:])[1:].T
        by_look = probabilities.reshape(looks, count, probabilities.shape[1])
        return moved.mean(axis=0), by_look.mean(axis=0)
