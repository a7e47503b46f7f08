"""Soft visual words: a kernel machine with a small set of words in place of support vectors.

A descriptor is projected onto a sphere, where it counts towards each word by a Gaussian of
their distance. The outputs are linear in those counts:

    z = normalise(projection @ (descriptor - mean))
    outputs = readout @ [exp(sharpness * (words @ z - 1/2)), z, 1]

The projection starts as the principal components and the words as k-means centres. Gradient
descent then moves both to where the loss needs them, as in reduced-set SVMs (Burges, 1996) and
learning vector quantisation, so that few suffice.

Examples are the columns of every array here.
"""

from typing import NamedTuple

import numpy as np

from xraybow.encoding.k_means import lloyd

_SHARPNESS = np.float32(8)


class Encoded(NamedTuple):
    """Centred descriptors, the `features` that `readout` weighs, and the projections' lengths."""

    descriptors: np.ndarray
    features: np.ndarray
    lengths: np.ndarray

    def take(self, columns: np.ndarray) -> Encoded:
        return Encoded(*(_take_columns(part, columns) for part in self))


class SoftWords(NamedTuple):
    """`readout` has a column for each word, each projected dimension, and a constant."""

    projection: np.ndarray
    words: np.ndarray
    readout: np.ndarray
    mean: np.ndarray

    @classmethod
    def initial(
        cls,
        sample: np.ndarray,
        dimensions: int,
        n_words: int,
        n_outputs: int,
        rng: np.random.Generator,
    ) -> SoftWords:
        """Before training, from a sample of at least `n_words` descriptors."""
        from sklearn.utils.extmath import randomized_svd

        mean = sample.mean(axis=1, keepdims=True)
        sample = sample - mean
        seed = int(rng.integers(2**31))
        axes, spread, _ = randomized_svd(sample, dimensions, n_iter=1, random_state=seed)
        projection = (axes / np.sqrt(spread + 1e-3 * spread[0] + 1e-9)).T.copy()
        projection /= np.sqrt(np.mean(projection**2) * len(mean))
        points = _normalised(projection @ sample)[0].T
        centres = lloyd(points, points[rng.choice(len(points), n_words, replace=False)])
        words = _normalised(centres.T)[0].T.copy()
        readout = np.zeros((n_outputs, n_words + len(projection) + 1), np.float32)
        return cls(projection, words, readout, mean)

    def encode(self, descriptors: np.ndarray) -> Encoded:
        """Centres `descriptors` in place."""
        descriptors -= self.mean
        features = np.empty((self.readout.shape[1], descriptors.shape[1]), np.float32)
        embedded, lengths = _normalised(self.projection @ descriptors)
        counts = features[: len(self.words)]
        features[len(self.words) : -1], features[-1] = embedded, 1
        np.matmul(self.words, _SHARPNESS * embedded, out=counts)
        counts -= _SHARPNESS / 2
        np.exp(counts, out=counts)
        return Encoded(descriptors, features, lengths)

    def gradients(
        self, encoded: Encoded, grad_outputs: np.ndarray, on_sphere: bool = True
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Of a loss, for `projection`, `words` and `readout`; and for the projected descriptors.

        Unless `on_sphere`, the projections' lengths count as constants.
        """
        n_words = len(self.words)
        counts, embedded = encoded.features[:n_words], encoded.features[n_words:-1]
        grad_features = self.readout[:, :-1].T @ grad_outputs
        grad_exponents, grad_embedded = grad_features[:n_words], grad_features[n_words:]
        grad_exponents *= counts
        grad_embedded += _SHARPNESS * (self.words.T @ grad_exponents)
        if on_sphere:
            grad_embedded -= embedded * np.einsum("ij,ij->j", grad_embedded, embedded)
        grad_projected = grad_embedded / encoded.lengths
        of_parameters = [
            grad_projected @ encoded.descriptors.T,
            grad_exponents @ (_SHARPNESS * embedded.T),
            grad_outputs @ encoded.features.T,
        ]
        return of_parameters, grad_projected


def _normalised(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->j", vectors, vectors))[None] + np.float32(1e-6)
    return vectors / lengths, lengths


def _take_columns(array: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Keeps the array's order in memory, which is several times faster."""
    return array.take(columns, axis=1) if array.flags.c_contiguous else array.T[columns].T
