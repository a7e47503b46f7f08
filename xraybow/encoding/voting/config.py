"""A voting stage's settings. Lengths are canvas pixels, in which objects are about 80 across."""

from typing import NamedTuple

from xraybow.features.strips import LUMA, STRIP, Axis, Strip

LARGE_SET = 6000  # objects


class StageConfig(NamedTuple):
    """One stage, and how it is trained.

    Attributes
    ----------
    strip : Strip
        The descriptor.
    dimensions, words : int
        The size of the projection, and the number of soft words.
    examples : int
        How many distorted frames it learns from, on a large data set.
    keep, crowd : int
        It passes on its best `keep` frames, at most `crowd` of them from one spot.
    votes : int
        An object's score is the mean of its best `votes`.
    weight : float
        Its weight in the geometric mean of the stages' scores.
    part_words : tuple of int
        The size of each level's vocabulary of parts, for up to two levels.
    min_objectness : float
        It rejects the frames that are less likely than this to show any object.
    align : bool
        Whether it turns and scales each frame to the object that the last stage voted for.
    jitter : float
        Scales the random shift and turn of the training frames.
    stretch : float
        The standard deviation of the logarithm of their random stretch.
    clutter : float
        The share of training frames that are projected onto part of another bag.
    decay : float
        The share by which the weights shrink at each step, on a large data set.
    batch : int
        The examples of each step.
    large_set, growth : float
        With fewer objects than `large_set`, the examples fall as the power `growth` of them.
    box_loss_weight : float
        Against the classes' loss.
    """

    strip: Strip
    dimensions: int
    words: int
    examples: int
    keep: int
    crowd: int
    votes: int
    weight: float
    part_words: tuple[int, ...] = ()
    min_objectness: float = 0.0
    align: bool = False
    jitter: float = 1.0
    stretch: float = 0.1
    clutter: float = 0.7
    decay: float = 1.2e-3
    batch: int = 256
    large_set: float = LARGE_SET
    growth: float = 0.5
    box_loss_weight: float = 1.5


_COARSE = Strip(Axis(8, 2, 3.2, 42), Axis(4, 3, 2.0, 22), (LUMA,))

PROPOSE = StageConfig(
    strip=_COARSE, part_words=(32, 64), dimensions=48, words=128, examples=4_000_000, keep=160,
    crowd=12, votes=8, weight=0.02, stretch=0.06, clutter=0, batch=1024,
)  # fmt: skip
CLASSIFY = StageConfig(
    strip=STRIP, part_words=(32, 64), dimensions=96, words=384, examples=4_000_000, keep=64,
    crowd=10, votes=12, weight=0.3, align=True, min_objectness=0.01, box_loss_weight=2.5,
)  # fmt: skip
