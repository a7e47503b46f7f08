"""Whether a scan's views belong together: in step along the belt, and in the right order.

Each image line is one slice of the bag in every view, so the views' profiles along the belt
correlate best at the lag that the geometry gives. Across the belt, the bag's places in the views
are projections of one place in the tunnel, so they follow a narrow joint distribution. A Gaussian
describes it, and a scan that fits it only once its views are reordered is refused.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xraybow.core.geometry import FanBeam, Geometry
from xraybow.screening.appearance import ImageStatistics

_NOISE = 10  # of 255, in attenuation
_LINE_STEP = 4
_LEAST_LAG, _LAG_MARGIN = 40.0, 2.0  # in lines, and as a factor
_LEAST_SCANS = 6
_LEAST_DEVIATION = 0.005  # in shares of the view's width
_LEAST_DISTANCE, _DISTANCE_MARGIN = 4.0, 1.5  # squared, for each feature, and as a factor
_CLEARLY_CLOSER = 0.5


class ViewAlignment(NamedTuple):
    """The most lines by which a view may lag, and the Gaussian of the views' `_placements`.

    `max_distance` limits the squared Mahalanobis distance from it.
    """

    max_lag: float
    mean: np.ndarray | None = None
    precision: np.ndarray | None = None
    max_distance: float = 0.0

    @classmethod
    def of(
        cls, scans: Sequence[Sequence[ImageStatistics]], geometry: Geometry
    ) -> ViewAlignment | None:
        """Fit to scans that all have the same number of views, unless they are too few."""
        if len(scans) < _LEAST_SCANS:
            return None
        lags = [np.abs(_lags(views, geometry)).max() for views in scans]
        max_lag = max(_LEAST_LAG, _LAG_MARGIN * float(np.quantile(lags, 0.99)))
        features = np.array([_placements(views, geometry).ravel() for views in scans])
        held_out = [
            _distance(own, *_gaussian(np.delete(features, number, axis=0)))
            for number, own in enumerate(features)
        ]
        usual = _DISTANCE_MARGIN * float(np.quantile(held_out, 0.9))
        return cls(max_lag, *_gaussian(features), max(usual, _LEAST_DISTANCE * features.shape[1]))

    @classmethod
    def from_geometry(cls, geometry: Geometry) -> ViewAlignment | None:
        """What holds without any training scans: a calibrated scanner's views are in step."""
        return cls(_LAG_MARGIN * _LEAST_LAG) if geometry.views else None

    def fault(self, views: Sequence[ImageStatistics], geometry: Geometry) -> str | None:
        """Why these views do not make one scan, if they do not."""
        if _widths_are_reordered(views, geometry) or self._fits_when_reordered(views, geometry):
            return "its views are in another order than the training scans'"
        lags = _lags(views, geometry)
        worst = int(np.abs(lags).argmax())
        if abs(lags[worst]) > self.max_lag:
            timing = "later" if lags[worst] > 0 else "earlier"
            return f"view {worst} shows the bag {abs(lags[worst]):.0f} lines {timing} than view 0"
        return None

    def _fits_when_reordered(self, views: Sequence[ImageStatistics], geometry: Geometry) -> bool:
        placements = _placements(views, geometry)
        if self.mean is None or self.precision is None or placements.size != self.mean.size:
            return False
        as_given = _distance(placements.ravel(), self.mean, self.precision)
        return as_given > self.max_distance and any(
            _distance(placements[order].ravel(), self.mean, self.precision)
            < _CLEARLY_CLOSER * as_given
            for order in _other_orders(len(views))
        )


def _on_belt(view: ImageStatistics, geometry: Geometry) -> tuple[np.ndarray, int, int]:
    """The attenuation with the belt running down it, and the image's lines and width."""
    attenuation = np.maximum(view.attenuation.astype(np.float32) - _NOISE, 0)
    if geometry.belt_axis == "rows":
        return attenuation, *view.shape
    return attenuation.T, view.shape[1], view.shape[0]


def _lags(views: Sequence[ImageStatistics], geometry: Geometry) -> np.ndarray:
    """By how many lines each view shows the bag later than the first, beyond its offset."""
    profiles = []
    for view in views:
        attenuation, lines, _ = _on_belt(view, geometry)
        sampled_at = np.arange(len(attenuation)) * lines / len(attenuation)
        # The root evens out what one view sees edge on and another face on.
        profile = np.sqrt(attenuation.mean(axis=1))
        profiles.append(np.interp(np.arange(0, lines, _LINE_STEP), sampled_at, profile))
    peaks = [np.correlate(profile, profiles[0], "full").argmax() for profile in profiles]
    offsets = np.array([geometry.offset(number) for number in range(len(views))])
    return _LINE_STEP * (np.array(peaks) - len(profiles[0]) + 1) - (offsets - offsets[0])


def _placements(views: Sequence[ImageStatistics], geometry: Geometry) -> np.ndarray:
    """For each view: the bag's centre and spread across the belt, and the log of the width."""
    rows = []
    for view in views:
        attenuation, _, width = _on_belt(view, geometry)
        weights = attenuation.sum(axis=0) + 1e-6
        across = np.linspace(0, 1, len(weights))
        centre = np.average(across, weights=weights)
        spread = np.sqrt(np.average((across - centre) ** 2, weights=weights))
        rows.append((centre, spread, np.log(width)))
    placements = np.array(rows)
    placements[:, 2] -= placements[:, 2].mean()
    return placements


def _gaussian(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and precision. The fewer the rows, the less their correlations are believed."""
    covariance = np.cov(features.T)
    doubt = features.shape[1] / len(features) ** 2
    covariance += np.diag(doubt * covariance.diagonal() + _LEAST_DEVIATION**2)
    return features.mean(axis=0), np.linalg.inv(covariance)


def _distance(features: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> float:
    return float((features - mean) @ precision @ (features - mean))


def _other_orders(count: int) -> Iterator[np.ndarray]:
    """Each swap of two views, each rotation, and the reversal."""
    views = np.arange(count)
    for first, second in combinations(views, 2):
        yield np.where(views == first, second, np.where(views == second, first, views))
    yield from (np.roll(views, shift) for shift in range(1, count))
    yield views[::-1]


def _widths_are_reordered(views: Sequence[ImageStatistics], geometry: Geometry) -> bool:
    expected = [beam.width for beam in geometry.views if isinstance(beam, FanBeam)]
    widths = [view.shape[geometry.belt_axis == "rows"] for view in views]
    return widths != expected and sorted(widths) == sorted(expected)
