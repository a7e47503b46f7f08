"""A voting stage: it describes frames, votes for a class and a box, and passes the best on."""

from typing import NamedTuple

import numpy as np

from xraybow.core import boxes
from xraybow.encoding.voting.box_coder import BOX_TERMS, BoxCoder, long_axes
from xraybow.encoding.voting.canvas import OBJECT_SIZE
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.word_model import WordModel
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids
from xraybow.features.strips import Strip

_BLOCK = 256  # frames whose descriptors stay in cache
_SPOT_SIZE = 16
_SPOT_STRIDES = np.array([2**26, 2**6, 1])  # of its column, row and octave, in one number
_CONFIDENT = 0.5
_MOST_OVERDRAFT = 16  # times `keep`, for an image that is full of objects
_MIRROR_SIGNS = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1)], np.float32)


class Votes(NamedTuple):
    """Each frame's `(n, classes)` probabilities, and its object's box and long axis."""

    frames: Frames
    probabilities: np.ndarray
    boxes: np.ndarray
    angles: np.ndarray

    def take(self, indices: np.ndarray) -> Votes:
        return Votes(*(part[indices] for part in self))  # type: ignore[arg-type, index]

    @property
    def objectness(self) -> np.ndarray:
        """The probability of any class."""
        return self.probabilities.sum(axis=1)

    def next_frames(self, align: bool) -> Frames:
        """The frames, moved to their objects' centres, and to `align`, turned and scaled too."""
        centres = boxes.centres(self.boxes)
        if not align:
            return Frames(centres, self.frames.shape)
        return Frames.circles(centres, boxes.diagonals(self.boxes) / OBJECT_SIZE, self.angles)


class Stage(NamedTuple):
    """The outputs of `words` are a `BoxCoder`'s terms, then the background and each class."""

    config: StageConfig
    words: WordModel

    def vote(
        self, pyramids: PackedPyramids, image: int, frames: Frames
    ) -> tuple[Votes, np.ndarray]:
        """The votes of all these frames, and the indices of those that go on, best first."""
        # Frames take turns at the four mirror images, so that their mean sees them all.
        maps = mirrored(frames.maps, np.arange(len(frames)))
        outputs = predict(self.words, self.config.strip, pyramids, image, maps, log_scales(maps))
        terms, probabilities = outputs[:BOX_TERMS], softmax(outputs[BOX_TERMS:])[1:].T
        votes = Votes(frames, probabilities, BoxCoder(maps).decode(terms), long_axes(maps, terms))
        return votes, self._shortlist(votes)

    def _shortlist(self, votes: Votes) -> np.ndarray:
        objectness, config = votes.objectness, self.config
        likely = np.flatnonzero(objectness >= config.min_objectness)
        likely = likely[np.argsort(-objectness[likely], kind="stable")]
        scale = votes.frames.scale[likely, None]
        cells = boxes.centres(votes.boxes[likely]) / (_SPOT_SIZE * scale)
        spots = np.floor(np.hstack([cells, np.log2(scale) + 0.5])).astype(np.int64)
        spread = likely[_uncrowded(spots, config.crowd)]
        confident = int((objectness[spread] > _CONFIDENT).sum())
        count = max(config.keep, confident + config.keep // 2)
        return spread[: min(count, _MOST_OVERDRAFT * config.keep)]


def run_stages(
    stages: list[Stage], pyramids: PackedPyramids, image: int, frames: Frames
) -> list[Votes]:
    """The votes that count, for every stage: of the first, only those that go on."""
    votes, kept = stages[0].vote(pyramids, image, frames)
    counted = [votes.take(kept)]
    for stage in stages[1:]:
        votes, kept = stage.vote(pyramids, image, votes.take(kept).next_frames(stage.config.align))
        counted.append(votes)
    return counted


def predict(
    words: WordModel,
    strip: Strip,
    pyramids: PackedPyramids,
    image: int,
    maps: np.ndarray,
    context: np.ndarray,
) -> np.ndarray:
    """The `(outputs, n)` of frames in one image."""
    outputs = np.empty((len(words.head.readout), len(maps)), np.float32)
    for start in range(0, len(maps), _BLOCK):
        block = slice(start, start + _BLOCK)
        descriptors = strip.describe_one(pyramids, image, maps[block])
        outputs[:, block] = words.outputs(descriptors, context[:, block])
    return outputs


def log_scales(maps: np.ndarray) -> np.ndarray:
    """A frame's context, as `(1, n)`: its descriptor alone does not show an object's size."""
    return np.log(np.hypot(maps[:, 0, 0], maps[:, 1, 0]))[None]


def mirrored(maps: np.ndarray, variants: np.ndarray) -> np.ndarray:
    """The maps, mirrored along if bit 0 of their variant is set, and across if bit 1 is."""
    return maps * _MIRROR_SIGNS[variants % 4, None]


def softmax(scores: np.ndarray) -> np.ndarray:
    """Of each column."""
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))  # denormals are slow
    return odds / odds.sum(axis=0)


def _uncrowded(spots: np.ndarray, crowd: int) -> np.ndarray:
    """Which rows are among the first `crowd` on their spot."""
    keys = spots @ _SPOT_STRIDES
    by_spot, allowed = np.argsort(keys, kind="stable"), np.ones(len(keys), bool)
    allowed[by_spot[crowd:]] = keys[by_spot[crowd:]] != keys[by_spot[:-crowd]]
    return allowed
