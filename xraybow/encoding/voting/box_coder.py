"""An upright box from a turned frame.

A stage sees an object in the frame's own axes, so it cannot know the box. It predicts the
object's centre and width in every direction instead, each as the coefficients of a few basis
functions of the direction. The image's two axes then read the box off.
"""

import numpy as np

_CENTRE_TERMS, _WIDTH_TERMS = 4, 6
BOX_TERMS = _CENTRE_TERMS + _WIDTH_TERMS
_USUAL_SHIFT, _USUAL_WIDTH = 20, 45
_HUBER_DELTA = 0.1  # errors beyond this share of the box count linearly: many true boxes are loose
_DIRECTIONS = np.linspace(0, np.pi, 12, endpoint=False, dtype=np.float32)


class BoxCoder:
    """The basis functions at the image's axes, for frames given as `(n, 2, 3)` affine maps."""

    def __init__(self, maps: np.ndarray) -> None:
        axes = maps[:, :, :2].T
        unit = np.hypot(*axes)
        cos, sin = axes / unit
        self._origin, self._log_width = maps[:, :, 2].T, np.log(_USUAL_WIDTH * unit)
        odd = [cos, sin, cos * abs(sin) / 2, sin * abs(cos) / 2]
        self._centre_basis = np.stack(odd) * (_USUAL_SHIFT * unit)
        self._width_basis = _width_basis(cos, sin)

    def decode(self, terms: np.ndarray) -> np.ndarray:
        """The `(n, 4)` boxes of `(BOX_TERMS, n)` predictions."""
        centre, log_size = self._centre_and_log_size(terms)
        half = np.exp(log_size.clip(0, 10)) / 2
        return np.vstack([centre - half, centre + half]).T

    def loss_gradient(self, terms: np.ndarray, true_boxes: np.ndarray) -> np.ndarray:
        """Of a Huber loss on the errors relative to the `(n, 4)` true boxes."""
        centre, log_size = self._centre_and_log_size(terms)
        start, stop = true_boxes.T[:2], true_boxes.T[2:]
        size = stop - start
        grad_centre = ((2 * centre - start - stop) / size / _HUBER_DELTA).clip(-1, 1) * 2 / size
        grad_size = ((log_size - np.log(size)) / _HUBER_DELTA).clip(-1, 1)
        of_centre = (self._centre_basis * grad_centre).sum(axis=1)
        return np.vstack([of_centre, (self._width_basis * grad_size).sum(axis=1)])

    def _centre_and_log_size(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = (self._centre_basis * terms[:_CENTRE_TERMS, None]).sum(axis=0)
        stretch = (self._width_basis * terms[_CENTRE_TERMS:, None]).sum(axis=0)
        return self._origin + shift, self._log_width + stretch


def long_axes(maps: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The direction in the image, in radians, in which each predicted object is longest."""
    basis = _width_basis(np.cos(_DIRECTIONS), np.sin(_DIRECTIONS))
    squared_widths = np.exp(2 * (terms[_CENTRE_TERMS:].T @ basis).clip(-10, 10))
    # An ellipse's squared width is a sinusoid of twice the direction.
    own = np.angle(squared_widths @ np.exp(2j * _DIRECTIONS)) / 2
    x, y = (maps[:, :, 0] * np.cos(own)[:, None] + maps[:, :, 1] * np.sin(own)[:, None]).T
    return np.arctan2(y, x)


def _width_basis(cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    # A thin object's log width dips sharply across it.
    dips = (np.log(abs(each) + 0.25) + 0.25 for each in (cos, sin))
    skews = cos * sin, 0.4 * np.tanh(5 * cos * sin)
    return np.stack([np.ones_like(cos), *dips, 0.3 * (cos**2 - sin**2), *skews])
