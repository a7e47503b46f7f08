"""Soft visual words: a kernel machine with a small set of words in place of support vectors.

A descriptor is projected onto a sphere, where it counts towards each word by a Gaussian of
their distance. The outputs are linear in those counts. The projection starts as the principal
components and the words as examples. Stochastic gradient descent then moves both to where the
loss needs them, as in reduced-set SVMs and learning vector quantisation, so that few suffice.

Examples are the columns of every array here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled_fastmath

_SHARPNESS = np.float32(8)
_RATES = (0.05, 0.05, 0.2)  # of the projection, the words and the readout
_WARM_UP = 0.04

Slope = Callable[[np.ndarray], np.ndarray]
"""From a batch's outputs to the gradient of its loss."""


class SoftWords(NamedTuple):
    """`readout` has a column for each word, each projected dimension, and a constant."""

    projection: np.ndarray
    words: np.ndarray
    readout: np.ndarray
    mean: np.ndarray

    @classmethod
    def start(
        cls, sample: np.ndarray, dimensions: int, words: int, outputs: int, seed: Sequence[int]
    ) -> "SoftWords":
        """Before training, from a sample of at least `words` descriptors."""
        from sklearn.utils.extmath import randomized_svd

        random = np.random.default_rng(seed)
        mean = sample.mean(axis=1, keepdims=True)
        sample = sample - mean
        state = int(random.integers(2**31))
        axes, spread, _ = randomized_svd(sample, dimensions, n_iter=1, random_state=state)
        projection = (axes / np.sqrt(spread + 1e-3 * spread[0] + 1e-9)).T.copy()
        projection /= np.sqrt(np.mean(projection**2) * len(mean))
        chosen = sample[:, random.choice(sample.shape[1], words, replace=False)]
        readout = np.zeros((outputs, words + len(projection) + 1), np.float32)
        return cls(projection, _on_sphere(projection @ chosen)[0].T.copy(), readout, mean)

    def outputs(self, descriptors: np.ndarray) -> np.ndarray:
        """Overwrites `descriptors`, as do the methods below."""
        return self.readout @ self._counts(descriptors)[0]

    def gradients(self, descriptors: np.ndarray, slope: Slope) -> list[np.ndarray]:
        """Of the loss, for the projection, the words (up to a factor) and the readout."""
        counts, lengths = self._counts(descriptors)
        of_outputs = slope(self.readout @ counts)
        of_projected, of_nearness = self._backwards(counts, lengths, of_outputs)
        place = counts[len(self.words) : -1]
        return [of_projected @ descriptors.T, of_nearness @ place.T, of_outputs @ counts.T]

    def contributions(self, descriptors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What each value's departure from the mean adds to a weighted sum of the outputs."""
        counts, lengths = self._counts(descriptors)
        of_projected = self._backwards(counts, lengths, weights, on_sphere=False)[0]
        return descriptors * (self.projection.T @ of_projected)

    def _counts(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        descriptors -= self.mean
        counts = np.empty((self.readout.shape[1], descriptors.shape[1]), np.float32)
        place, lengths = _on_sphere(self.projection @ descriptors)
        near, counts[len(self.words) : -1], counts[-1] = counts[: len(self.words)], place, 1
        np.matmul(self.words, _SHARPNESS * place, out=near)
        near -= _SHARPNESS / 2
        np.exp(near, out=near)
        return counts, lengths

    def _backwards(
        self,
        counts: np.ndarray,
        lengths: np.ndarray,
        of_outputs: np.ndarray,
        on_sphere: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        near, place = np.split(counts[:-1], [len(self.words)])
        of_nearness, of_place = np.split(self.readout[:, :-1].T @ of_outputs, [len(self.words)])
        of_nearness *= near
        of_place += _SHARPNESS * (self.words.T @ of_nearness)
        if on_sphere:
            of_place -= place * np.einsum("ij,ij->j", of_place, place)
        return of_place / lengths, of_nearness


class AdamW:
    """Adam (Kingma and Ba, 2015) on a model's arrays, in place, for a known number of steps."""

    def __init__(self, model: SoftWords, steps: int, decay: float) -> None:
        self._model, self._steps, self._taken, self._decay = model, steps, 0, decay
        self._moments = [np.zeros((2, array.size), np.float32) for array in model[: len(_RATES)]]

    def step(self, gradients: list[np.ndarray]) -> None:
        self._taken += 1
        done = self._taken / (self._steps + 1)
        pace = min(done / _WARM_UP, 1 - done)
        unbiased = np.sqrt(1 - 0.99**self._taken) / (1 - 0.9**self._taken)
        keep = np.float32(1 - self._decay * pace)
        for array, gradient, moments, rate in zip(self._model, gradients, self._moments, _RATES):
            stride = np.float32(rate * pace * unbiased / np.sqrt(array.shape[1]))
            _adam(array.reshape(-1), gradient.reshape(-1), *moments, stride, keep)
        words = self._model.words
        words /= np.sqrt(np.einsum("ij,ij->i", words, words))[:, None] + np.float32(1e-12)


def _on_sphere(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors)) + np.float32(1e-6)
    return vectors / lengths, lengths


@compiled_fastmath
def _adam(
    values: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: np.float32,
    keep: np.float32,
) -> None:
    for i in range(len(values)):
        mean[i] += np.float32(0.1) * (gradient[i] - mean[i])
        square[i] += np.float32(0.01) * (gradient[i] * gradient[i] + np.float32(1e-16) - square[i])
        values[i] = keep * values[i] - rate * mean[i] / np.sqrt(square[i])
