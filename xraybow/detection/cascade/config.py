"""The cascade's settings. Lengths are working pixels, in which objects are about 80 across."""

from typing import NamedTuple

from xraybow.features.strips import COLOURS, LUMA, STRIP, Axis, Strip


class StageConfig(NamedTuple):
    """One stage, and how it is trained.

    Attributes
    ----------
    examples : how many distorted frames it learns from, on a large data set.
    keep, crowd : it passes on its best `keep` frames, at most `crowd` of them from one spot.
    votes, weight : a detection's score is the geometric mean, with these weights, of each
        stage's mean of its best `votes`.
    jitter : scales the random shift, turn and stretch of the training frames.
    clutter : the share of training frames that are projected onto part of another bag.
    decay : the share by which the weights shrink at each step.
    """

    strip: Strip
    dimensions: int
    words: int
    examples: int
    keep: int
    crowd: int
    votes: int
    weight: float
    jitter: float = 1.0
    clutter: float = 0.7
    decay: float = 2e-3
    batch: int = 256


_COARSE = Strip(Axis(6, 3, 3.0, 40), Axis(6, 2, 2.0, 20), (LUMA,))
_FINE = Strip(Axis(16, 3, 0.9, 56), Axis(14, 2, 0.8, 28), COLOURS)

PROPOSE = StageConfig(
    _COARSE, 64, 384, 5_000_000, 224, 32, 16, 0.15, clutter=0, decay=1e-4, batch=512
)
CLASSIFY = StageConfig(STRIP, 128, 1000, 4_000_000, 96, 16, 24, 0.35, decay=5e-4)
VERIFY = StageConfig(_FINE, 128, 1500, 4_000_000, 96, 16, 16, 0.5, jitter=0.8)

PRESETS = {
    "default": (PROPOSE, CLASSIFY, VERIFY),
    "fast": (PROPOSE._replace(keep=128), CLASSIFY._replace(votes=16)),
}
