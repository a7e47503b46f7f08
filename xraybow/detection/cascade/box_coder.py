"""An upright box from a turned frame.

A stage sees an object in the frame's own axes, so it cannot know the box. It predicts the
object's centre and width in every direction instead, each as a few basis functions of the
direction. The image's two axes then read the box off.
"""

import numpy as np

_CENTRE_TERMS, _WIDTH_TERMS = 4, 6
TERMS = _CENTRE_TERMS + _WIDTH_TERMS
_USUAL_SHIFT, _USUAL_WIDTH = 20, 45
_TOLERANCE = 0.1  # errors beyond this share of the box count linearly: many true boxes are loose


class BoxCoder:
    """The basis functions at the image's axes, for frames given as `(n, 2, 3)` affine maps."""

    def __init__(self, maps: np.ndarray) -> None:
        axes = maps[:, :, :2].T
        unit = np.hypot(*axes)
        cos, sin = axes / unit
        self._origin, self._log_width = maps[:, :, 2].T, np.log(_USUAL_WIDTH * unit)
        odd = [cos, sin, cos * abs(sin) / 2, sin * abs(cos) / 2]
        self._odd = np.stack(odd) * (_USUAL_SHIFT * unit)
        # A thin object's log width dips sharply across it.
        dips = (np.log(abs(each) + 0.25) + 0.25 for each in (cos, sin))
        skews = cos * sin, 0.4 * np.tanh(5 * cos * sin)
        self._even = np.stack([np.ones_like(cos), *dips, 0.3 * (cos**2 - sin**2), *skews])

    def boxes(self, terms: np.ndarray) -> np.ndarray:
        """The `(n, 4)` boxes of `(TERMS, n)` predictions."""
        centre, log_size = self._read(terms)
        half = np.exp(log_size.clip(0, 10)) / 2
        return np.vstack([centre - half, centre + half]).T

    def slope(self, terms: np.ndarray, true: np.ndarray) -> np.ndarray:
        """The gradient of a Huber loss on the errors relative to the `(n, 4)` true boxes."""
        (centre, log_size), (start, stop) = self._read(terms), np.split(true.T, 2)
        size = stop - start
        shift = ((2 * centre - start - stop) / size / _TOLERANCE).clip(-1, 1) * 2 / size
        stretch = ((log_size - np.log(size)) / _TOLERANCE).clip(-1, 1)
        return np.vstack([(self._odd * shift).sum(axis=1), (self._even * stretch).sum(axis=1)])

    def _read(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = (self._odd * terms[:_CENTRE_TERMS, None]).sum(axis=0)
        stretch = (self._even * terms[_CENTRE_TERMS:, None]).sum(axis=0)
        return self._origin + shift, self._log_width + stretch
