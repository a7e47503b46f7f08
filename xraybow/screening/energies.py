"""Checks of a raw pair of low- and high-energy images.

Every material stops the soft beam more than the hard one, by a factor of at most about three. And
empty belt reads the same in every scan of one machine.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow import imaging

_SAMPLE_SIDE = 96
_VISIBLE = 0.15  # attenuation, well above the noise of air
_LEAST_VISIBLE_SAMPLES = 20
_LEAST_RATIO, _MOST_RATIO = 0.98, 5.0
_LEAST_AIR, _MOST_AIR = 0.6, 1.3  # shares of the expected level
_MEASURED_AIR_FACTOR = 3.0


class EnergyLevels(NamedTuple):
    """The value of `air` in the low and the high image, and the `ratio` of their attenuations."""

    air: tuple[float, float]
    ratio: float | None

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray) -> EnergyLevels:
        """Measure one pair. The ratio is `None` if neither image shows anything."""
        step = max(min(low.shape) // _SAMPLE_SIDE, 1)
        samples = [band[::step, ::step].astype(np.float32) for band in (low, high)]
        airs = [max(imaging.air_level(each), 1e-6) for each in samples]
        soft, hard = (-np.log(np.clip(s / air, 1e-3, 1)) for s, air in zip(samples, airs))
        visible = np.maximum(soft, hard) > _VISIBLE
        if visible.sum() < _LEAST_VISIBLE_SAMPLES:
            return cls((airs[0], airs[1]), None)
        ratio = np.median(soft[visible] / np.maximum(hard[visible], 1e-3))
        return cls((airs[0], airs[1]), float(ratio))

    @classmethod
    def typical(cls, pairs: Sequence[EnergyLevels]) -> EnergyLevels:
        """The medians over the training pairs."""
        low, high = np.median([pair.air for pair in pairs], axis=0).tolist()
        ratios = [pair.ratio for pair in pairs if pair.ratio is not None]
        return cls((low, high), float(np.median(ratios)) if ratios else None)

    def fault(self, expected: EnergyLevels | None, air_is_measured: bool) -> str | None:
        """How this pair differs from what physics and the training pairs lead one to expect.

        Where `air_is_measured` in each image, and not stated, its level matters much less.
        """
        least, most = _LEAST_AIR, _MOST_AIR
        if air_is_measured:
            least, most = 1 / _MEASURED_AIR_FACTOR, _MEASURED_AIR_FACTOR
        for air, usual in zip(self.air, expected.air if expected else ()):
            if not least * usual <= air <= most * usual:
                return f"has another depth or gain: air reads {air:.5g}, not about {usual:.5g}"
        # A model may have been trained on pairs that were the wrong way round throughout.
        usual_ratio = expected.ratio if expected else None
        if self.ratio is None or (usual_ratio is not None and usual_ratio < _LEAST_RATIO):
            return None
        if not 1 / _MOST_RATIO < self.ratio < _MOST_RATIO:
            return "its low and high energy images do not show the same bag"
        return "its low and high energy images are swapped" if self.ratio < _LEAST_RATIO else None
