"""Random changes to training frames: of shape, of thickness and colour, and of clutter."""

from collections.abc import Sequence

import numpy as np

from xraybow.core import boxes
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.voting.stage import mirrored
from xraybow.encoding.voting.targets import Targets
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids
from xraybow.features.strips import Strip

_SHIFT, _TURN = 1.0, 0.06  # standard deviations
_GAIN, _COLOUR_GAIN = 0.15, 0.05  # standard deviations of the logarithm
_MOST_CLUTTER_GAIN, _CLUTTER_SHIFT = 0.8, 20
_CLUTTER_CLEARANCE = 40  # from any object, in the frame's units
_CLUTTER_SITES = 8  # in each batch: reading fewer places is much faster


class Augmenter:
    """Describes frames as if their contents were thicker or thinner, and lay in another bag.

    `sites` are, for each image, the frames around which it may lend clutter.
    """

    def __init__(
        self, pyramids: PackedPyramids, targets: Sequence[Targets], sites: Sequence[Frames]
    ) -> None:
        self._pyramids = pyramids
        clearances = np.concatenate([_clearance(f.xy, t) for f, t in zip(sites, targets)])
        usable = np.flatnonzero(clearances > _CLUTTER_CLEARANCE)
        self._clearances = clearances[usable]
        self._images = np.repeat(np.arange(len(sites)), list(map(len, sites)))[usable]
        self._xy = np.concatenate([frames.xy for frames in sites])[usable]

    def describe(
        self,
        strip: Strip,
        images: np.ndarray,
        maps: np.ndarray,
        clutter: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Background gets clutter too, or clutter would give the objects away."""
        count = len(images)
        log_gains = rng.normal(0, _GAIN, (count, 1)) + rng.normal(0, _COLOUR_GAIN, (count, 3))
        layers = [(images, maps, np.exp(log_gains))]
        if clutter and len(self._xy):
            layers.append(self._clutter(maps, clutter, rng))
        return strip.describe(self._pyramids, *map(np.stack, zip(*layers)))

    def _clutter(
        self, maps: np.ndarray, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(maps)
        sites = rng.integers(len(self._xy), size=_CLUTTER_SITES)
        sites = sites[rng.integers(_CLUTTER_SITES, size=count)]
        scales = np.hypot(maps[:, 0, 0], maps[:, 1, 0])
        used = (self._clearances[sites] > _CLUTTER_CLEARANCE * scales) & (rng.random(count) < share)
        angles = rng.uniform(0, 2 * np.pi, count)
        cos, sin = np.cos(angles)[:, None], np.sin(angles)[:, None]
        x, y = maps[:, 0, :2], maps[:, 1, :2]
        linear = np.stack([cos * x - sin * y, sin * x + cos * y], axis=1) * used[:, None, None]
        centres = self._xy[sites] + rng.normal(0, _CLUTTER_SHIFT, (count, 2))
        gains = used * rng.uniform(0, _MOST_CLUTTER_GAIN, count)
        return self._images[sites], np.dstack([linear, centres]), np.tile(gains[:, None], 3)


def jittered(maps: np.ndarray, config: StageConfig, rng: np.random.Generator) -> np.ndarray:
    """Each frame shifted, turned, stretched and mirrored at random."""
    count = len(maps)
    shift = rng.normal(0, config.jitter * _SHIFT, (2, count))
    turn = rng.normal(0, config.jitter * _TURN, count)
    log_size, log_aspect = rng.normal(0, config.stretch, (2, count))
    stretch = np.exp([log_size + log_aspect / 2, log_size - log_aspect / 2])
    return mirrored(distorted(maps, shift, turn, stretch), rng.integers(4, size=count))


def distorted(
    maps: np.ndarray, shift: np.ndarray, turn: np.ndarray, stretch: np.ndarray
) -> np.ndarray:
    """Shift, turn and stretch each frame in its own axes. `shift` and `stretch` are `(2, n)`."""
    along, across, centre = maps.T
    cos, sin = np.cos(turn), np.sin(turn)
    new_along = stretch[0] * (cos * along + sin * across)
    new_across = stretch[1] * (cos * across - sin * along)
    new_centre = centre + shift[0] * along + shift[1] * across
    return np.stack([new_along, new_across, new_centre], dtype=np.float32).T


def _clearance(xy: np.ndarray, targets: Targets) -> np.ndarray:
    """How far each point is from the nearest object's box."""
    corners = np.vstack([targets.boxes, targets.ignored])
    clearance = np.full(len(xy), np.inf, np.float32)
    for centre, half in zip(boxes.centres(corners), boxes.sizes(corners) / 2):
        clearance = np.minimum(clearance, np.maximum(*(np.abs(xy - centre) - half).T), dtype="f")
    return clearance
