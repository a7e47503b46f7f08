"""Words that are learned from labels: up to two levels of part words, under soft words.

Examples are the columns of descriptors, of their context and of outputs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow._runtime.byte_simd import BYTE_GROUP, LARGEST_BYTE
from xraybow._runtime.jit import compiled_fastmath
from xraybow.encoding.part_words import ByteGrids, Matches, PartWords
from xraybow.encoding.soft_words import Encoded, SoftWords

LossGradient = Callable[[np.ndarray], np.ndarray]
"""From a batch's outputs to the gradient of its loss for them."""

_NEGLIGIBLE_GRADIENT = 0.01
_BYTE_SCALE = np.float32(1 / 16)  # gives a cell's values a spread of about 1
_CONTEXT_GAIN = np.float32(4)  # so that a few values are not lost among thousands


class GridLayout(NamedTuple):
    """A descriptor as `rows` x `columns` cells. `largest` bounds each of a cell's values."""

    rows: int
    columns: int
    largest: np.ndarray


class Batch(NamedTuple):
    """Examples to learn from. `context` is what is known beside the descriptors, such as size."""

    descriptors: np.ndarray
    context: np.ndarray
    loss_gradient: LossGradient


class WordModel(NamedTuple):
    """Without `parts`, `head` takes the descriptors as they are, and no context."""

    head: SoftWords
    parts: tuple[PartWords, ...] = ()
    layout: GridLayout | None = None

    @classmethod
    def initial(
        cls,
        sample: Batch,
        layout: GridLayout | None,
        part_words: Sequence[int],
        dimensions: int,
        n_words: int,
        n_outputs: int,
        rng: np.random.Generator,
    ) -> WordModel:
        """Before training. `part_words` gives the size of each level's vocabulary."""
        parts: list[PartWords] = []
        features = sample.descriptors
        if layout and part_words:
            grids = _byte_grids(sample.descriptors, layout)
            for size in part_words:
                parts.append(PartWords.initial(grids, size, rng))
                responses = parts[-1].match(grids).responses
                grids = ByteGrids.of(responses)
            features = _with_context(responses, sample.context)
        head = SoftWords.initial(features, dimensions, n_words, n_outputs, rng)
        return cls(head, tuple(parts), layout if parts else None)

    def parameters(self) -> list[np.ndarray]:
        """The arrays that are learned: the head's three, then each level's words and bias."""
        of_parts = (array for level in self.parts for array in (level.words, level.bias))
        return [self.head.projection, self.head.words, self.head.readout, *of_parts]

    def refreshed(self) -> WordModel:
        """The model to use once `parameters` have changed, since it keeps rounded copies."""
        return self._replace(parts=tuple(replace(level) for level in self.parts))

    def outputs(self, descriptors: np.ndarray, context: np.ndarray) -> np.ndarray:
        """May overwrite `descriptors`, as may the methods below."""
        return self.head.readout @ self._encode(descriptors, context)[0].features

    def gradients(self, batch: Batch) -> list[np.ndarray]:
        """Of the batch's loss, for each of `parameters`."""
        encoded, levels = self._encode(batch.descriptors, batch.context)
        grad_outputs = batch.loss_gradient(self.head.readout @ encoded.features)
        if not self.parts:
            return self.head.gradients(encoded, grad_outputs)[0]
        # Most background is soon learned, and then not worth the way back through the parts.
        chosen = np.flatnonzero(np.abs(grad_outputs).sum(axis=0) > _NEGLIGIBLE_GRADIENT)
        of_head, grad_projected = self.head.gradients(encoded.take(chosen), grad_outputs[:, chosen])
        grad_responses = self._grad_responses(grad_projected, levels[-1][1])
        of_parts: list[np.ndarray] = []
        for level, (grids, matches) in reversed(list(zip(self.parts, levels))):
            of_parts[:0] = level.gradients(grids, matches, grad_responses, chosen)
            if level is not self.parts[0]:
                grad_responses = level.grad_grids(matches, grad_responses, chosen)
        return of_head + of_parts

    def contributions(
        self, descriptors: np.ndarray, context: np.ndarray, weights: np.ndarray, cells: int
    ) -> np.ndarray:
        """`(cells, n)`: what each cell's departure from the mean adds to the weighted outputs."""
        encoded, levels = self._encode(descriptors, context)
        grad_projected = self.head.gradients(encoded, weights, on_sphere=False)[1]
        count = weights.shape[1]
        if not self.parts:
            shares = encoded.descriptors * (self.head.projection.T @ grad_projected)
            return shares.reshape(cells, len(shares) // cells, count).sum(axis=1)
        gradient = self._grad_responses(grad_projected, levels[-1][1])
        for level, (_, matches) in reversed(list(zip(self.parts, levels))):
            gradient = level.grad_grids(matches, gradient, np.arange(count))
        values = levels[0][0].cells[:, 1:-1, 1:-1] * _BYTE_SCALE
        departures = values - self.parts[0].mean[: values.shape[3]]
        return (gradient * departures).sum(axis=3).reshape(count, cells).T

    def multiply_adds(self) -> int:
        """For one example."""
        total = self.head.projection.size + self.head.words.size + self.head.readout.size
        windows = self.layout.rows * self.layout.columns if self.layout else 0
        return total + sum(each.words.size * windows // 4**k for k, each in enumerate(self.parts))

    def _encode(
        self, descriptors: np.ndarray, context: np.ndarray
    ) -> tuple[Encoded, list[tuple[ByteGrids, Matches]]]:
        levels: list[tuple[ByteGrids, Matches]] = []
        if self.layout is None:
            return self.head.encode(descriptors), levels
        for level in self.parts:
            if levels:
                grids = ByteGrids.of(levels[-1][1].responses)
            else:
                grids = _byte_grids(descriptors, self.layout)
            levels.append((grids, level.match(grids)))
        return self.head.encode(_with_context(levels[-1][1].responses, context)), levels

    def _grad_responses(self, grad_projected: np.ndarray, last: Matches) -> np.ndarray:
        shape = last.responses.shape[1:]
        gradient = grad_projected.T @ self.head.projection[:, : np.prod(shape)]
        return gradient.reshape(-1, *shape)


def _with_context(responses: np.ndarray, context: np.ndarray) -> np.ndarray:
    flat = responses.reshape(len(responses), math.prod(responses.shape[1:]))
    return np.hstack([flat, _CONTEXT_GAIN * context.T], dtype=np.float32).T


def _byte_grids(descriptors: np.ndarray, layout: GridLayout) -> ByteGrids:
    gains = (LARGEST_BYTE / layout.largest).astype(np.float32)
    groups = _pack_bytes(descriptors, layout.rows, layout.columns, gains)
    return ByteGrids(groups.view(np.uint8), np.full(len(groups), _BYTE_SCALE))


@compiled_fastmath
def _pack_bytes(descriptors: np.ndarray, rows: int, columns: int, gains: np.ndarray) -> np.ndarray:
    """Grids with a border, with four bytes to a uint32 so that transposing moves four at once."""
    depth, count = len(gains), descriptors.shape[1]
    groups = -(-depth // BYTE_GROUP)
    grids = np.zeros((count, rows + 2, columns + 2, groups), np.uint32)
    packed = np.empty((columns * groups, count), np.uint32)
    for row in range(rows):
        packed[:] = 0
        for column in range(columns):
            for channel in range(depth):
                source = descriptors[(row * columns + column) * depth + channel]
                target = packed[column * groups + channel // BYTE_GROUP]
                gain, shift = gains[channel], np.uint32(8 * (channel % BYTE_GROUP))
                for i in range(count):
                    value = min(source[i] * gain + np.float32(0.5), np.float32(LARGEST_BYTE))
                    target[i] |= np.uint32(np.int32(value)) << shift
        for i in range(count):
            line = grids[i, row + 1, 1:].reshape(-1)
            for k in range(len(packed)):
                line[k] = packed[k, i]
    return grids
