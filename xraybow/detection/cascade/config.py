"""The cascade's settings. Lengths are canvas pixels, in which objects are about 80 across."""

from typing import NamedTuple

from xraybow.encoding.voting.config import CLASSIFY, LARGE_SET, PROPOSE, StageConfig
from xraybow.features.strips import LUMA, MATERIAL, Axis, Strip


class BoxStageConfig(NamedTuple):
    """The stage that sees each whole box.

    Attributes
    ----------
    candidates : int
        How many boxes it looks at, and more in an image that is full of objects.
    moves : int
        How often it moves each box before it scores it.
    looks : int
        Under how many of a square's symmetries it then scores the box and moves it again.
    proposals_from : int
        The number of the voting stage whose boxes it learns from. Later stages make too few
        mistakes on their own training images.

    `StageConfig` describes the others.
    """

    strip: Strip
    dimensions: int
    words: int
    examples: int
    part_words: tuple[int, ...]
    candidates: int
    moves: int
    looks: int
    weight: float
    proposals_from: int = 2
    stretch: float = 0.1
    clutter: float = 0.7
    decay: float = 1.2e-3
    batch: int = 256
    large_set: float = LARGE_SET
    growth: float = 0.5


_FINE = Strip(Axis(16, 3, 1.3, 56), Axis(12, 3, 0.9, 32), (LUMA, MATERIAL))
_SQUARE = Strip(Axis(16, 3, 1.0, 24), Axis(16, 3, 1.0, 24), (LUMA, MATERIAL))

VERIFY = StageConfig(
    strip=_FINE, part_words=(64, 128), dimensions=128, words=512, examples=4_000_000, keep=64,
    crowd=10, votes=8, weight=0.68, align=True, large_set=1770, growth=0.75, box_loss_weight=4,
)  # fmt: skip
REFINE = BoxStageConfig(
    strip=_SQUARE, part_words=(32, 96), dimensions=128, words=512, examples=3_000_000,
    candidates=8, moves=1, looks=4, weight=0.35,
)  # fmt: skip
_QUICK_REFINE = REFINE._replace(candidates=3, moves=0, examples=2_000_000)

PRESETS: dict[str, tuple[StageConfig | BoxStageConfig, ...]] = {
    "default": (PROPOSE, CLASSIFY, VERIFY, REFINE),
    "fast": (PROPOSE._replace(keep=64), CLASSIFY, _QUICK_REFINE),
}
