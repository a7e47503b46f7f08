"""Whether an image's histogram is like the training images', or like a distortion of them.

The training histograms are averaged into one density. An image's surprise is its mean negative
log-likelihood under that density. Its gain is the log-likelihood ratio, per pixel, of the best
distortion against none: a permutation of the histogram's last axis, such as a turn of the hues.
A bag of unusual contents is surprising under every distortion too, so the gain stays low.
"""

from typing import NamedTuple

import numpy as np

_FLOOR = 0.003  # of the uniform density, for the bins that no training image reaches
_NEIGHBOUR_WEIGHT = 0.1
_QUANTILE = 0.995
# In nats per pixel: the lowest limit, and the margin beyond the training images.
_LEAST_SURPRISE, _SURPRISE_MARGIN = 0.8, 1.0
_LEAST_GAIN, _GAIN_MARGIN = 1.0, 0.3
_FEW_IMAGES_MARGIN = 6.0  # divided by their number


class HistogramTest(NamedTuple):
    """The log of the density over that of a uniform one, and the limits of surprise and gain."""

    log_density: np.ndarray
    max_surprise: float
    max_gain: float

    @classmethod
    def of(cls, histograms: np.ndarray, distortions: np.ndarray) -> HistogramTest:
        """Fit to histograms that each sum to 1. `distortions` has a permutation in each row."""
        density = _smoothed(histograms.mean(axis=0))
        log_density = np.log(density * density.size + _FLOOR).astype(np.float32)
        measured = [_measure(log_density, each, distortions) for each in histograms]
        surprise, gain = np.quantile(measured, _QUANTILE, axis=0).tolist()
        slack = _FEW_IMAGES_MARGIN / len(histograms)
        return cls(
            log_density,
            max(surprise + _SURPRISE_MARGIN, _LEAST_SURPRISE) + slack,
            max(gain + _GAIN_MARGIN, _LEAST_GAIN) + min(slack, 0.3),
        )

    def exceeded(self, histogram: np.ndarray, distortions: np.ndarray) -> tuple[bool, bool]:
        """Whether the surprise, and whether the gain, is beyond its limit."""
        surprise, gain = _measure(self.log_density, histogram, distortions)
        return surprise > self.max_surprise, gain > self.max_gain


def _measure(
    log_density: np.ndarray, histogram: np.ndarray, distortions: np.ndarray
) -> tuple[float, float]:
    bins = histogram.shape[-1]
    moved = histogram.reshape(-1, bins).T @ log_density.reshape(-1, bins)  # from bin, to bin
    as_it_is = float(moved.trace())
    return -as_it_is, float(moved[np.arange(bins), distortions].sum(axis=1).max()) - as_it_is


def _smoothed(density: np.ndarray) -> np.ndarray:
    for axis, bins in enumerate(density.shape):
        kernel = np.eye(bins) + _NEIGHBOUR_WEIGHT * (np.eye(bins, k=1) + np.eye(bins, k=-1))
        kernel /= kernel.sum(axis=1, keepdims=True)
        density = np.moveaxis(np.moveaxis(density, axis, -1) @ kernel, -1, axis)
    return density
